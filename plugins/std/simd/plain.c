/* The level without vectors: it serves any processor, and tests hold the other levels to it. */
#include <math.h>

#include "level.h"

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return (x < 0 ? 0 : x) + log1p(exp(-fabs(x)));
}

static double gelu(double x) {
    return x == -INFINITY ? 0 : x * erfc(-x * M_SQRT1_2) / 2;
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel. */
static double gelu_tanh(double x) {
    return x == -INFINITY ? 0 : x * sigmoid(M_SQRT2 * M_2_SQRTPI * (x + 0.044715 * x * x * x));
}

#define DEFINE_ARRAY_FUNCTION(name)                                                                \
    static void name##_array(const float *x, float *y, int64_t count) {                            \
        for (int64_t i = 0; i < count; i++) y[i] = (float)name((double)x[i]);                      \
    }
SIMD_FUNCTIONS(DEFINE_ARRAY_FUNCTION)

static void float_from_half_array(const uint16_t *x, float *y, int64_t count) {
    for (int64_t i = 0; i < count; i++) y[i] = float_from_half(x[i]);
}

static void half_from_float_array(const float *x, uint16_t *y, int64_t count) {
    for (int64_t i = 0; i < count; i++) y[i] = half_from_double(x[i]);
}

const simd_level simd_plain = {.name = "plain",
                               .float_from_half = float_from_half_array,
                               .half_from_float = half_from_float_array,
                               SIMD_FUNCTIONS(SIMD_ARRAY_ENTRY)};
