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
    for (int64_t i = 0; i < count; i++) y[i] = oph_float16_load(x[i]);
}

static void half_from_float_array(const float *x, uint16_t *y, int64_t count) {
    for (int64_t i = 0; i < count; i++) y[i] = oph_float16_store(x[i]);
}

static float clamp(float x, float low, float high) {
    if (x < low) x = low;
    return x > high ? high : x;
}

static float activate(simd_activation activation, float x) {
    const float alpha = activation.alpha, beta = activation.beta;
    switch (activation.kind) {
    case SIMD_IDENTITY: break;
    case SIMD_CLAMP: return clamp(x, alpha, beta);
    case SIMD_LEAKY_RELU: return x < 0 ? x * alpha : x;
    case SIMD_SIGMOID: return (float)sigmoid(x);
    case SIMD_HARD_SIGMOID: return clamp(x * alpha + beta, 0, 1);
    case SIMD_HARD_SWISH: return clamp(x * (1.0f / 6) + 0.5f, 0, 1) * x;
    case SIMD_SILU: return (float)(x * sigmoid(x));
    case SIMD_GELU: return (float)gelu(x);
    case SIMD_GELU_TANH: return (float)gelu_tanh(x);
    }
    return x;
}

static void finish(const simd_epilogue *epilogue, const float *x, int64_t x_stride, int64_t rows,
                   int64_t columns, float *y, int64_t y_stride) {
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j++) {
            float sum = x[i * x_stride + j];
            if (epilogue->scale) sum *= epilogue->scale[i];
            if (epilogue->shift) sum += epilogue->shift[i];
            if (epilogue->addend) sum += epilogue->addend[i * y_stride + j];
            y[i * y_stride + j] = activate(epilogue->activation, sum);
        }
    }
}

const simd_level simd_plain = {.name = "plain",
                               .float_from_half = float_from_half_array,
                               .half_from_float = half_from_float_array,
                               .finish = finish,
                               SIMD_FUNCTIONS(SIMD_ARRAY_ENTRY)};
