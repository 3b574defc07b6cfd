/* The functions of one or two numbers that ops apply to their elements. */
#ifndef CUDA_JOBS_FUNCTION_H
#define CUDA_JOBS_FUNCTION_H

#include "job.h"

/* Unlike fmaxf and fminf, these keep a NaN. */
JOB_INLINE float larger(float x, float y) {
    return x > y || x != x ? x : y;
}
JOB_INLINE float smaller(float x, float y) {
    return x < y || x != x ? x : y;
}

/* `high` wins where the bounds cross. */
JOB_INLINE float clamp(float x, float low, float high) {
    const float raised = x < low ? low : x;
    return raised > high ? high : raised;
}

/* X(constant, its value for the elements x and y) */
#define FUNCTIONS(X)                                                                               \
    X(COPY, x)                                                                                     \
    X(ABS, fabsf(x))                                                                               \
    X(NEG, -x)                                                                                     \
    X(SIGN, x > 0 ? 1 : x < 0 ? -1 : x)                                                            \
    X(CEIL, ceilf(x))                                                                              \
    X(FLOOR, floorf(x))                                                                            \
    X(ROUND, rintf(x))                                                                             \
    X(RECIPROCAL, 1 / x)                                                                           \
    X(SQRT, sqrtf(x))                                                                              \
    X(EXP, expf(x))                                                                                \
    X(LOG, logf(x))                                                                                \
    X(SIN, sinf(x))                                                                                \
    X(COS, cosf(x))                                                                                \
    X(ERF, erff(x))                                                                                \
    X(CLIP, clamp(x, alpha, beta))                                                                 \
    X(SQUARE, (x * x))                                                                             \
    X(DIVIDE_BY_ALPHA, x / alpha)                                                                  \
    X(AFFINE, beta + alpha * x)                                                                    \
    X(TANH, tanhf(x))                                                                              \
    X(SCALED_TANH, (alpha * tanhf(beta * x)))                                                      \
    X(SIGMOID, 1 / (1 + expf(-x)))                                                                 \
    X(HARD_SIGMOID, clamp(beta + alpha * x, 0, 1))                                                 \
    X(HARD_SWISH, clamp(0.5F + x / 6, 0, 1) * x)                                                   \
    X(RELU, x < 0 ? 0 : x)                                                                         \
    X(LEAKY_RELU, x < 0 ? alpha * x : x)                                                           \
    X(THRESHOLDED_RELU, x <= alpha ? 0 : x)                                                        \
    X(ELU, x < 0 ? alpha * expm1f(x) : x)                                                          \
    X(GELU, x == -INFINITY ? 0 : 0.5F * x * erfcf(-0.70710678F * x))                               \
    X(GELU_TANH, x == -INFINITY ? 0 : x / (1 + expf(-1.59576912F * (x + 0.044715F * x * x * x))))  \
    X(SOFTSIGN, x / (1 + fabsf(x)))                                                                \
    X(SOFTPLUS, larger(x, 0) + log1pf(expf(-fabsf(x))))                                            \
    X(ADD, x + y)                                                                                  \
    X(SUB, x - y)                                                                                  \
    X(MUL, (x * y))                                                                                \
    X(DIV, x / y)                                                                                  \
    X(MAX, larger(x, y))                                                                           \
    X(MIN, smaller(x, y))                                                                          \
    X(EXP_OF_DIFFERENCE, expf(x - y))                                                              \
    X(ADD_LOG_UNLESS_INFINITE, fabsf(y) == INFINITY ? y : logf(x) + y)                             \
    /* For gradients: x is that of an op's result, and y the op's input */                         \
    X(ABS_GRAD, y > 0 ? x : y < 0 ? -x : 0)                                                        \
    X(SIN_GRAD, (x * cosf(y)))                                                                     \
    X(COS_GRAD, (-x * sinf(y)))                                                                    \
    X(ERF_GRAD, (x * 1.12837917F * expf(-y * y)))                                                  \
    X(LEAKY_RELU_GRAD, y > 0 ? x : alpha * x)                                                      \
    X(SOFTPLUS_GRAD, x / (1 + expf(-y)))                                                           \
    X(HARD_SWISH_GRAD, y <= -3 ? 0 : y >= 3 ? x : x * (2 * y + 3) / 6)                             \
    X(DIVISOR_GRAD, -x / y / y)                                                                    \
    /* Likewise, where y is the op's result */                                                     \
    X(RECIPROCAL_GRAD, (-x * y * y))                                                               \
    X(SQRT_GRAD, x / (2 * y))                                                                      \
    X(TANH_GRAD, (x * (1 - y * y)))                                                                \
    X(SIGMOID_GRAD, (x * y * (1 - y)))                                                             \
    X(HARD_SIGMOID_GRAD, y > 0 && y < 1 ? alpha * x : 0)                                           \
    X(RELU_GRAD, y <= 0 ? 0 : x)                                                                   \
    X(TIMES_EXP, (x * expf(y)))

#define FUNCTION_CONSTANT(constant, value) FUNCTION_##constant,
typedef enum function_kind { FUNCTIONS(FUNCTION_CONSTANT) } function_kind;
#undef FUNCTION_CONSTANT

typedef struct function {
    function_kind kind;
    float alpha, beta;
} function;

/* All threads of a launch take the same branch, so one kernel serves every function. */
JOB_OUT_OF_LINE float apply(function applied, float x, float y) {
    const float alpha = applied.alpha, beta = applied.beta;
    switch (applied.kind) {
#define FUNCTION_CASE(constant, value)                                                             \
    case FUNCTION_##constant: return value;
        FUNCTIONS(FUNCTION_CASE)
#undef FUNCTION_CASE
    }
    return NAN;
}

#endif
