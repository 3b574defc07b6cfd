/* Random tensors, and the examples that are derived from others. */
#include "example.h"

#include <stdio.h>
#include <string.h>

#include "child.h"
#include "common/elements.h"

enum { MOST_ELEMENTS = 1 << 22 };

oph_tensor *tensor_new(oph_dtype dtype, int32_t rank, const int64_t *shape) {
    int64_t *dims = child_keep((size_t)rank * sizeof *dims), count = 1;
    for (int32_t i = 0; i < rank; i++) {
        dims[i] = shape[i];
        if (__builtin_mul_overflow(count, shape[i], &count) || count > MOST_ELEMENTS) return NULL;
    }
    oph_tensor *tensor = child_keep(sizeof *tensor);
    *tensor = (oph_tensor){.data = child_keep((size_t)(count * oph_dtype_size(dtype))),
                           .device_type = OPH_DEVICE_CPU,
                           .rank = rank,
                           .dtype = dtype,
                           .shape = dims};
    return tensor;
}

/* One stream for the process (SplitMix64), so an op's inputs depend on the seed and the op alone.
 */
static uint64_t next_random(uint64_t seed) {
    static uint64_t position;
    uint64_t bits = seed + ++position * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static void set_element(const oph_tensor *tensor, int64_t index, uint64_t bits, bool wide) {
    static const oph_string words[] = {{"a", 1}, {"", 0}, {"two words", 9}, {"caf\xc3\xa9", 5}};
    if (dtype_is_float(tensor->dtype))
        element_set_float(tensor, index, (double)(bits >> 11) * 0x1p-51 - 2); /* in [-2, 2) */
    else if (tensor->dtype == OPH_STRING)
        oph_strings(tensor)[index] = words[bits % 4];
    else if (tensor->dtype == OPH_BOOL)
        element_set_integer(tensor, index, bits % 2);
    else if (wide)
        element_set_integer(tensor, index, bits % 41 - (dtype_is_signed(tensor->dtype) ? 20 : 0));
    else
        element_set_integer(tensor, index, bits % 3);
}

oph_tensor *tensor_random(const struct subject *subject, oph_dtype dtype, int32_t rank,
                          const int64_t *shape, bool wide_integers) {
    oph_tensor *tensor = tensor_new(dtype, rank, shape);
    for (int64_t i = 0, count = tensor ? oph_count(tensor) : 0; i < count; i++)
        set_element(tensor, i, next_random(subject->settings->seed), wide_integers);
    return tensor;
}

const char *example_label(const struct example *example) {
    static char label[320];
    size_t length = (size_t)snprintf(label, sizeof label, "%s", example->origin);
    const char *separator = ": ";
    for (int i = 0; i < example->input_count && length < sizeof label; i++) {
        if (!example->inputs[i].tensor) continue;
        char type[128];
        oph_tensor_format(example->inputs[i].tensor, type, sizeof type);
        length += (size_t)snprintf(label + length, sizeof label - length, "%s%s %s", separator,
                                   example->inputs[i].name, type);
        separator = ", ";
    }
    return label;
}

static struct example *derive(const struct example *example, const char *change) {
    struct example *copy = child_keep(sizeof *copy);
    *copy = *example;
    copy->origin = child_text("%s, %s", example->origin, change);
    copy->is_sample = false;
    copy->next = NULL;
    return copy;
}

/* Fills `to` with the elements of `from`, starting at `first` and going round. */
static void repeat_elements(const oph_tensor *to, const oph_tensor *from, int64_t first) {
    int64_t size = oph_dtype_size(from->dtype), available = oph_count(from);
    for (int64_t i = 0, count = available ? oph_count(to) : 0; i < count; i++)
        memcpy(oph_u8(to) + i * size, oph_u8(from) + (first + i) % available * size, (size_t)size);
}

struct example *example_resize(const struct example *example, int64_t from, int64_t to) {
    struct example *copy = derive(example, "resized");
    for (int i = 0; i < copy->input_count; i++) {
        const oph_tensor *old = copy->inputs[i].tensor;
        if (!old) continue;
        int64_t shape[OPH_MAX_RANK];
        for (int32_t axis = 0; axis < old->rank; axis++)
            shape[axis] = old->shape[axis] == from ? to : old->shape[axis];
        copy->inputs[i].tensor = tensor_new(old->dtype, old->rank, shape);
        if (!copy->inputs[i].tensor) return NULL;
        repeat_elements(copy->inputs[i].tensor, old, 0);
    }
    return copy;
}

struct example *example_vary(const struct example *example) {
    struct example *copy = derive(example, "with other elements");
    for (int i = 0; i < copy->input_count; i++) {
        const oph_tensor *old = copy->inputs[i].tensor;
        if (!old) continue;
        oph_tensor *varied = tensor_new(old->dtype, old->rank, old->shape);
        if (!varied) break;
        repeat_elements(varied, old, 1);
        for (int64_t j = 0, count = oph_count(old); dtype_is_float(old->dtype) && j < count; j++)
            element_set_float(varied, j, element_float(varied, j) / 2);
        copy->inputs[i].tensor = varied;
        break;
    }
    return copy;
}
