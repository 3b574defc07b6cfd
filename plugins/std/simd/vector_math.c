/* Sends each array function to the processor's level, and converts single 16-bit floats. */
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

/* Of the two floats around a number, the odd one. That is never a tie between two shorter floats,
 * so rounding it again gives what rounding the number once would. */
static float rounded_to_odd(double value) {
    float nearest = (float)value;
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    if (nearest != value) bits = (bits - (fabs(value) < fabsf(nearest))) | 1;
    memcpy(&nearest, &bits, sizeof bits);
    return nearest;
}

uint16_t half_from_double(double value) {
    return oph_float16_store(rounded_to_odd(value));
}

uint16_t bfloat16_from_double(double value) {
    return oph_bfloat16_store(rounded_to_odd(value));
}
