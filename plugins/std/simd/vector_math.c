/* Sends each array function to the processor's level, and converts single float16 values. */
#include "vector_math.h"

#include <math.h>
#include <string.h>

#include "level.h"

#define DISPATCH(name)                                                                             \
    void vector_##name(const float *x, float *y, int64_t count) {                                  \
        simd_level_in_use()->name(x, y, count);                                                    \
    }
SIMD_FUNCTIONS(DISPATCH)

void vector_float_from_half(const uint16_t *x, float *y, int64_t count) {
    simd_level_in_use()->float_from_half(x, y, count);
}

void vector_half_from_float(const float *x, uint16_t *y, int64_t count) {
    simd_level_in_use()->half_from_float(x, y, count);
}

enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, HALF_LEAST_NORMAL = 0x0400 };

float float_from_half(uint16_t half) {
    const uint32_t magnitude = half & ~(uint32_t)HALF_SIGN;
    float value = (float)magnitude * 0x1p-24f;
    if (magnitude >= HALF_LEAST_NORMAL) {
        const uint32_t added_bias = magnitude >= HALF_INFINITY ? 255 - 31 : 127 - 15;
        const uint32_t bits = (magnitude << 13) + (added_bias << 23);
        memcpy(&value, &bits, sizeof value);
    }
    return half & HALF_SIGN ? -value : value;
}

uint16_t half_from_double(double value) {
    const uint16_t sign = signbit(value) ? HALF_SIGN : 0;
    const double magnitude = fabs(value);
    if (isnan(value)) return sign | HALF_NAN;
    if (magnitude >= 65520) return sign | HALF_INFINITY;
    if (magnitude < 0x1p-14) return sign | (uint16_t)lrint(magnitude * 0x1p24);

    /* 42 bits of the fraction go. A carry out of the rest raises the exponent, as it should. */
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    bits += (UINT64_C(1) << 41) - 1 + ((bits >> 42) & 1);
    return sign | (uint16_t)((bits >> 42) - ((1023 - 15) << 10));
}
