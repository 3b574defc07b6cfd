/* Reads and writes single elements of numeric tensors. */
#include "common/elements.h"

#include <math.h>
#include <string.h>

/* A 16-bit float. Its numbers are whole multiples of a step, which is at least 2^least_step. */
struct short_float {
    int fraction_bits;
    int least_step;
    int infinity; /* its bits */
};
enum { SHORT_SIGN = 0x8000 };

static struct short_float short_float_of(oph_dtype dtype) {
    int fraction_bits = dtype_traits(dtype).fraction_bits, bias = dtype_exponent_bias(dtype);
    return (struct short_float){fraction_bits, 1 - bias - fraction_bits,
                                (2 * bias + 1) << fraction_bits};
}

static uint16_t short_from_double(struct short_float format, double number) {
    int sign = signbit(number) ? SHORT_SIGN : 0;
    double magnitude = fabs(number);
    if (isnan(number)) return (uint16_t)(format.infinity | (1 << format.fraction_bits) / 2);
    if (isinf(number)) return (uint16_t)(sign | format.infinity);
    int step = magnitude == 0 ? format.least_step : ilogb(magnitude) - format.fraction_bits;
    if (step < format.least_step) step = format.least_step;
    /* The leading bit of the multiple carries into the exponent, as the format intends. */
    int multiple = (int)rint(ldexp(magnitude, -step));
    int bits = ((step - format.least_step) << format.fraction_bits) + multiple;
    return (uint16_t)(sign | (bits < format.infinity ? bits : format.infinity));
}

static double short_to_double(struct short_float format, uint16_t bits) {
    int rest = bits & ~SHORT_SIGN;
    if (rest > format.infinity) return NAN;
    int shift = rest >> format.fraction_bits ? (rest >> format.fraction_bits) - 1 : 0;
    double magnitude = rest == format.infinity ? INFINITY
                                               : ldexp(rest - (shift << format.fraction_bits),
                                                       shift + format.least_step);
    return bits & SHORT_SIGN ? -magnitude : magnitude;
}

double round_to_dtype(oph_dtype dtype, double number) {
    if (!dtype_is_short_float(dtype)) return dtype == OPH_FLOAT32 ? (float)number : number;
    struct short_float format = short_float_of(dtype);
    return short_to_double(format, short_from_double(format, number));
}

double element_float(const oph_tensor *tensor, int64_t index) {
    if (tensor->dtype == OPH_FLOAT32) return oph_f32(tensor)[index];
    if (tensor->dtype == OPH_FLOAT64) return oph_f64(tensor)[index];
    return short_to_double(short_float_of(tensor->dtype), ((uint16_t *)tensor->data)[index]);
}

void element_set_float(const oph_tensor *tensor, int64_t index, double number) {
    if (tensor->dtype == OPH_FLOAT32)
        oph_f32(tensor)[index] = (float)number;
    else if (tensor->dtype == OPH_FLOAT64)
        oph_f64(tensor)[index] = number;
    else
        ((uint16_t *)tensor->data)[index] =
            short_from_double(short_float_of(tensor->dtype), number);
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
