/* Values of attributes and constants, as numbers. */
#include "compile/rewrite/values.h"

#include <math.h>

static oph_dtype dtype_of(const oph_attribute *value) {
    switch (value->kind) {
    case OPH_ATTRIBUTE_INT:
    case OPH_ATTRIBUTE_INTS: return OPH_INT64;
    case OPH_ATTRIBUTE_FLOAT:
    case OPH_ATTRIBUTE_FLOATS: return OPH_FLOAT32;
    case OPH_ATTRIBUTE_TENSOR: return value->tensor->dtype;
    default: return OPH_STRING;
    }
}

static int64_t values_count(const oph_attribute *value) {
    return value->kind == OPH_ATTRIBUTE_TENSOR ? oph_count(value->tensor) : value->count;
}

/* A long double holds each number of each type exactly. */
static long double number_at(const oph_attribute *value, int64_t i) {
    oph_dtype dtype = dtype_of(value);
    const void *data = value->kind == OPH_ATTRIBUTE_TENSOR ? value->tensor->data
                       : dtype == OPH_INT64                ? (const void *)value->ints
                                                           : value->floats;
    switch (dtype) {
    case OPH_BFLOAT16: return oph_bfloat16_load(((const uint16_t *)data)[i]);
    case OPH_FLOAT16: return oph_float16_load(((const uint16_t *)data)[i]);
    case OPH_FLOAT32: return ((const float *)data)[i];
    case OPH_FLOAT64: return ((const double *)data)[i];
    case OPH_INT8: return ((const int8_t *)data)[i];
    case OPH_INT16: return ((const int16_t *)data)[i];
    case OPH_INT32: return ((const int32_t *)data)[i];
    case OPH_INT64: return ((const int64_t *)data)[i];
    case OPH_UINT16: return ((const uint16_t *)data)[i];
    case OPH_UINT32: return ((const uint32_t *)data)[i];
    case OPH_UINT64: return ((const uint64_t *)data)[i];
    default: return ((const uint8_t *)data)[i];
    }
}

static long double rounded(long double number, oph_dtype dtype) {
    switch (dtype) {
    case OPH_BFLOAT16: return oph_bfloat16_load(oph_bfloat16_store((float)number));
    case OPH_FLOAT16: return oph_float16_load(oph_float16_store((float)number));
    case OPH_FLOAT32: return (float)number;
    default: return number;
    }
}

bool values_equal(const oph_attribute *expected, const oph_attribute *actual, int32_t rank) {
    if (!expected->kind || !actual->kind) return expected->kind == actual->kind;
    if (!dtype_is_plain(dtype_of(expected)) || !dtype_is_plain(dtype_of(actual)))
        return attribute_equal(expected, actual);
    int64_t count = values_count(expected);
    if (count != values_count(actual)) return false;
    for (int64_t i = 0; i < count; i++) {
        long double a = rounded(number_at(expected, i), dtype_of(actual));
        long double b = number_at(actual, i);
        if ((a < 0 ? a + rank : a) != (b < 0 ? b + rank : b)) return false;
        if (!rank && !signbit(a) != !signbit(b)) return false;
    }
    return true;
}

static oph_error *convert_numbers(struct arena *arena, const oph_attribute *value, bool to_ints,
                                  oph_attribute *converted, bool *out_exact) {
    int64_t *ints = ARENA_NEW(arena, int64_t, to_ints ? converted->count : 0);
    float *floats = ARENA_NEW(arena, float, to_ints ? 0 : converted->count);
    NEED(ints && floats);
    *out_exact = true;
    for (int64_t i = 0; *out_exact && i < converted->count; i++) {
        long double number = number_at(value, i);
        if (to_ints)
            *out_exact =
                number >= INT64_MIN && number <= INT64_MAX && (ints[i] = (int64_t)number) == number;
        else
            *out_exact = (floats[i] = (float)number) == number;
    }
    converted->ints = to_ints ? ints : NULL;
    converted->floats = to_ints ? NULL : floats;
    return NULL;
}

oph_error *values_convert(struct arena *arena, const oph_attribute *value,
                          const oph_attribute_info *wanted, oph_attribute **out_attribute) {
    int64_t kind = wanted->kind;
    bool is_single = kind == OPH_ATTRIBUTE_INT || kind == OPH_ATTRIBUTE_FLOAT;
    bool to_ints = kind == OPH_ATTRIBUTE_INT || kind == OPH_ATTRIBUTE_INTS;
    oph_attribute converted = *value;
    converted.size = sizeof converted;
    converted.name = wanted->name;
    bool is_exact = value->kind == kind;
    *out_attribute = NULL;
    if (!is_exact && (is_single || to_ints || kind == OPH_ATTRIBUTE_FLOATS) &&
        dtype_is_plain(dtype_of(value)) && (!is_single || values_count(value) == 1)) {
        converted = (oph_attribute){.size = sizeof converted,
                                    .name = wanted->name,
                                    .kind = kind,
                                    .count = values_count(value)};
        TRY(convert_numbers(arena, value, to_ints, &converted, &is_exact));
    }
    return is_exact ? attribute_copy(arena, &converted, out_attribute) : NULL;
}
