/* Makes tensors and their elements. */
#include "tensors.h"

#include <string.h>

#include "common/elements.h"
#include "keep.h"

/* ---- Random numbers (SplitMix64) ---- */

#define GOLDEN_GAMMA UINT64_C(0x9e3779b97f4a7c15)

static uint64_t state;

static uint64_t scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

uint64_t seed_with(uint64_t seed, uint64_t number) {
    return scramble(scramble(seed) + (number + 1) * GOLDEN_GAMMA);
}

uint64_t seed_with_name(uint64_t seed, const char *name) {
    for (; *name; name++) seed = seed_with(seed, (unsigned char)*name);
    return seed;
}

uint64_t random_restart(uint64_t seed) {
    const uint64_t before = state;
    state = seed;
    return before;
}

static uint64_t random_bits(void) {
    return scramble(state += GOLDEN_GAMMA);
}

int64_t random_below(int64_t bound) {
    return (int64_t)(random_bits() % (uint64_t)bound);
}

bool random_chance(int percent) {
    return random_below(100) < percent;
}

/* ---- Tensors ---- */

oph_tensor *tensor_new(oph_dtype dtype, int32_t rank, const int64_t *shape, int64_t most_elements) {
    int64_t count = 1;
    for (int32_t i = 0; i < rank; i++)
        if (__builtin_mul_overflow(count, shape[i], &count)) return NULL;
    if (count > most_elements) return NULL;
    oph_tensor *tensor = keep(sizeof *tensor + (size_t)rank * sizeof *shape);
    int64_t *dims = (int64_t *)(tensor + 1);
    for (int32_t i = 0; i < rank; i++) dims[i] = shape[i];
    *tensor = (oph_tensor){.data = keep((size_t)(count * oph_dtype_size(dtype))),
                           .device_type = OPH_DEVICE_CPU,
                           .rank = rank,
                           .dtype = dtype,
                           .shape = dims};
    for (int64_t i = 0; dtype == OPH_STRING && i < count; i++) oph_strings(tensor)[i].data = "";
    return tensor;
}

oph_tensor *tensor_copy(const oph_tensor *tensor) {
    oph_tensor *copy = tensor_new(tensor->dtype, tensor->rank, tensor->shape, INT64_MAX);
    if (oph_count(tensor)) memcpy(copy->data, tensor->data, (size_t)oph_bytes(tensor));
    for (int64_t i = 0; tensor->dtype == OPH_STRING && i < oph_count(tensor); i++) {
        oph_string *string = &oph_strings(copy)[i];
        char *bytes = keep((size_t)string->length + 1);
        if (string->length) memcpy(bytes, string->data, (size_t)string->length);
        string->data = bytes;
    }
    return copy;
}

void tensor_set_number(const oph_tensor *tensor, int64_t index, long double number) {
    if (dtype_is_float(tensor->dtype))
        element_set_float(tensor, index, (double)number);
    else if (tensor->dtype == OPH_BOOL)
        element_set_integer(tensor, index, number != 0);
    else
        element_set_integer(tensor, index,
                            number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number);
}

static double random_float(enum values values, int64_t index) {
    const double fraction = (double)(random_bits() >> 11) * 0x1p-53;
    if (values == VALUES_PLAIN) return 4 * fraction - 2;
    return values == VALUES_RISING ? (double)index + fraction / 2 : 0.05 + 0.9 * fraction;
}

static uint64_t random_integer(enum values values, int64_t index) {
    if (values == VALUES_PLAIN) return (uint64_t)random_below(3);
    return values == VALUES_RISING ? (uint64_t)index : values == VALUES_POSITIVE;
}

void tensor_randomize(const oph_tensor *tensor, enum values values) {
    static const oph_string words[] = {{"a", 1}, {"two words", 9}, {"caf\xc3\xa9", 5}, {"", 0}};
    static const oph_string digits[] = {{"1", 1}, {"2", 1}, {"3", 1}};
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++) {
        if (dtype_is_float(tensor->dtype))
            element_set_float(tensor, i, random_float(values, i));
        else if (tensor->dtype == OPH_STRING && values == VALUES_ZERO)
            oph_strings(tensor)[i] = digits[random_below(3)];
        else if (tensor->dtype == OPH_STRING)
            oph_strings(tensor)[i] = words[random_below(values == VALUES_PLAIN ? 4 : 3)];
        else if (tensor->dtype == OPH_BOOL)
            element_set_integer(tensor, i, (uint64_t)random_below(2));
        else
            element_set_integer(tensor, i, random_integer(values, i));
    }
}

const oph_string *string_new(const char *text) {
    oph_string *string = keep(sizeof *string);
    *string = (oph_string){text, (int64_t)strlen(text)};
    return string;
}

oph_string string_of_length(int64_t length, uint64_t variant) {
    char *letters = keep((size_t)length + 1);
    for (int64_t i = 0; i < length; i++)
        letters[i] = (char)('a' + seed_with(variant, (uint64_t)i) % 26);
    return (oph_string){letters, length};
}
