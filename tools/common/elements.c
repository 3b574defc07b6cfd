/* Reads and writes single elements of numeric tensors. */
#include "common/elements.h"

#include <math.h>
#include <string.h>

/* The low byte of a dtype is DLPack's kind. */
enum { KIND_MASK = 0xff, KIND_SIGNED = 0, KIND_FLOAT = 2 };

/* IEEE 754 binary16. Its numbers are whole multiples of a step, which is at least 2^-24. */
enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7c00,
    HALF_NAN = 0x7e00,
    HALF_FRACTION_BITS = 10,
    HALF_LEAST_STEP = -24,
    HALF_OVERFLOW = 65520
};

bool dtype_is_float(oph_dtype dtype) {
    return (dtype & KIND_MASK) == KIND_FLOAT;
}

bool dtype_is_signed(oph_dtype dtype) {
    return dtype != OPH_DTYPE_UNKNOWN && (dtype & KIND_MASK) == KIND_SIGNED;
}

static uint16_t half_from_double(double number) {
    int sign = signbit(number) ? HALF_SIGN : 0;
    double magnitude = fabs(number);
    if (isnan(number)) return HALF_NAN;
    if (magnitude >= HALF_OVERFLOW) return (uint16_t)(sign | HALF_INFINITY);
    int step = magnitude == 0 ? HALF_LEAST_STEP : ilogb(magnitude) - HALF_FRACTION_BITS;
    if (step < HALF_LEAST_STEP) step = HALF_LEAST_STEP;
    /* The leading bit of the multiple carries into the exponent, as the format intends. */
    int multiple = (int)rint(ldexp(magnitude, -step));
    return (uint16_t)(sign | (((step - HALF_LEAST_STEP) << HALF_FRACTION_BITS) + multiple));
}

static double half_to_double(uint16_t bits) {
    int rest = bits & ~HALF_SIGN;
    if (rest > HALF_INFINITY) return NAN;
    int shift = rest >> HALF_FRACTION_BITS ? (rest >> HALF_FRACTION_BITS) - 1 : 0;
    double magnitude = rest == HALF_INFINITY
                           ? INFINITY
                           : ldexp(rest - (shift << HALF_FRACTION_BITS), shift + HALF_LEAST_STEP);
    return bits & HALF_SIGN ? -magnitude : magnitude;
}

double round_to_dtype(oph_dtype dtype, double number) {
    if (dtype == OPH_FLOAT16) return half_to_double(half_from_double(number));
    return dtype == OPH_FLOAT32 ? (float)number : number;
}

double element_float(const oph_tensor *tensor, int64_t index) {
    if (tensor->dtype == OPH_FLOAT16) return half_to_double(((uint16_t *)tensor->data)[index]);
    return tensor->dtype == OPH_FLOAT32 ? oph_f32(tensor)[index] : oph_f64(tensor)[index];
}

void element_set_float(const oph_tensor *tensor, int64_t index, double number) {
    if (tensor->dtype == OPH_FLOAT16)
        ((uint16_t *)tensor->data)[index] = half_from_double(number);
    else if (tensor->dtype == OPH_FLOAT32)
        oph_f32(tensor)[index] = (float)number;
    else
        oph_f64(tensor)[index] = number;
}

/* The ABI is little-endian, so a narrow integer is the first bytes of a wide one. */
uint64_t element_integer(const oph_tensor *tensor, int64_t index) {
    int64_t size = oph_dtype_size(tensor->dtype);
    const uint8_t *bytes = oph_u8(tensor) + index * size;
    bool negative = dtype_is_signed(tensor->dtype) && bytes[size - 1] > INT8_MAX;
    uint64_t bits = negative ? UINT64_MAX : 0;
    memcpy(&bits, bytes, (size_t)size);
    return bits;
}

void element_set_integer(const oph_tensor *tensor, int64_t index, uint64_t bits) {
    int64_t size = oph_dtype_size(tensor->dtype);
    memcpy(oph_u8(tensor) + index * size, &bits, (size_t)size);
}
