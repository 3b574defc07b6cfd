/* Elementary functions over the primitives of a vector level.
 *
 * Polynomials list their highest power first. Those that are not series are least-squares fits of
 * the relative error on Chebyshev nodes, over the range that the comment gives. */
#include <math.h>

typedef int32_t integers __attribute__((vector_size(sizeof(floats))));

/* A vector from a row that has `left` elements to go. Past its end, lanes hold `rest`. */
INLINE floats load_up_to(const float *x, int64_t left, float rest) {
    return left >= LANES ? load(x) : load_first(x, left, rest);
}
INLINE void store_up_to(float *y, int64_t left, floats x) {
    if (left >= LANES)
        store(y, x);
    else
        store_first(y, left, x);
}

INLINE floats magnitude(floats x) {
    return (floats)((integers)x & INT32_MAX);
}

/* For a `positive` whose sign bit is clear. */
INLINE floats with_sign_of(floats x, floats positive) {
    return (floats)((integers)positive | ((integers)x & INT32_MIN));
}

INLINE floats polynomial(floats x, const float *coefficients, int count) {
    floats sum = splat(coefficients[0]);
    UNROLLED
    for (int i = 1; i < count; i++) sum = multiply_add(sum, x, splat(coefficients[i]));
    return sum;
}
#define POLYNOMIAL(x, ...)                                                                         \
    polynomial(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* log(2) in two parts; the first is short, so its product with an exponent is exact. */
static const float LOG_2_HIGH = 0.693145751953125f, LOG_2_LOW = 1.42860682e-6f;

/* exp(x) is (1 + fraction) * 2^exponent. */
typedef struct exp_parts {
    floats fraction, exponent;
} exp_parts;

INLINE exp_parts split_exp(floats x) {
    const floats rounder = splat(0x1.8p23f);
    const floats exponent = multiply_add(x, splat((float)M_LOG2E), rounder) - rounder;
    floats r = multiply_add(exponent, splat(-LOG_2_HIGH), x);
    r = multiply_add(exponent, splat(-LOG_2_LOW), r);
    /* (expm1(r) - r) / r^2, for |r| up to log(2) / 2 */
    const floats rest =
        POLYNOMIAL(r, 0.0013862433f, 0.00836668f, 0.041667525f, 0.16666542f, 0.49999997f);
    return (exp_parts){multiply_add(r * r, rest, r), exponent};
}

INLINE floats exp_of(floats x) {
    const exp_parts parts = split_exp(smaller(splat(89), larger(splat(-104), x)));
    return times_power_of_two(parts.fraction + 1, parts.exponent);
}

/* log(1 + f) is 2 atanh(s), with s = f / (2 + f). The series serves for f from -1/2 to 1. */
INLINE floats log_1_plus(floats f) {
    const floats s = f / (f + 2);
    const floats z = s * s;
    const floats rest = POLYNOMIAL(z, 2.0f / 13, 2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3);
    return multiply_add(s, multiply_add(z, rest, -f), f);
}

INLINE floats log_of(floats x) {
    const floats least_normal = splat(0x1p-126f);
    const floats normal = magnitude(if_less(x, least_normal, x * 0x1p23f, x));
    /* Measuring the bits from those of sqrt(1/2) leaves a fraction between it and sqrt(2). */
    const int32_t root_of_half = 0x3f3504f3;
    const integers distance = (integers)normal - root_of_half;
    const floats fraction = (floats)((distance & 0x7fffff) + root_of_half);
    const floats exponent = __builtin_convertvector(distance >> 23, floats) -
                            if_less(x, least_normal, splat(23), splat(0));
    floats y = multiply_add(exponent, splat(LOG_2_LOW), log_1_plus(fraction - 1));
    y = multiply_add(exponent, splat(LOG_2_HIGH), y);
    y = if_less(splat(0), x, y, if_less(x, splat(0), splat(NAN), splat(-INFINITY)));
    return if_less(x, splat(INFINITY), y, x);
}

/* t / (t + 2) with t = expm1(2 |x|), which keeps its precision near zero. */
INLINE floats tanh_of(floats x) {
    const exp_parts parts = split_exp(smaller(splat(10), magnitude(x)) * 2);
    const floats scale = times_power_of_two(splat(1), parts.exponent);
    const floats t = multiply_add(parts.fraction, scale, scale - 1);
    return with_sign_of(x, t / (t + 2));
}

INLINE floats sigmoid_of(floats x) {
    const floats small = exp_of(-magnitude(x));
    return if_less(x, splat(0), small, splat(1)) / (small + 1);
}

INLINE floats softplus_of(floats x) {
    return larger(splat(0), x) + log_1_plus(exp_of(-magnitude(x)));
}

INLINE floats erf_of(floats x) {
    const floats a = smaller(splat(4), magnitude(x));
    /* erf(a) / a, for a up to 1 */
    const floats near = POLYNOMIAL(a * a, 6.184928e-05f, -0.00074621465f, 0.0051189656f,
                                   -0.026811559f, 0.11282329f, -0.37612465f, 1.1283791f);
    /* log(erfc(a)), for a from 1 to 4, weighted by erfc(a) */
    const exp_parts far = split_exp(POLYNOMIAL(a - 1, -0.0011603215f, 0.009053243f, -0.041051324f,
                                               -0.8432174f, -2.63896f, -1.8496056f));
    const floats complement = times_power_of_two(far.fraction + 1, far.exponent);
    return with_sign_of(x, if_less(a, splat(1), a * near, 1 - complement));
}

/* max(x, 0) - |x| P(Z > |x|) for a standard normal Z, which does not cancel below zero. */
INLINE floats gelu_of(floats x) {
    const floats a = smaller(splat(15), magnitude(x));
    const floats t = 1 / multiply_add(a, splat(0.25f), splat(1));
    /* P(Z > a) exp(a^2 / 2) / t, for a up to 15 */
    const floats ratio =
        POLYNOMIAL(t, 0.01748711f, -0.06778508f, 0.063564785f, 0.012289442f, 0.026388194f,
                   0.07916345f, 0.0746507f, 0.0949325f, 0.09956485f, 0.09974406f);
    /* The exponential would magnify the rounding of a^2, so what that lost is put back. */
    const floats square = a * a;
    const floats lost = multiply_add(a, a, -square);
    floats factor = a * t * ratio;
    factor = multiply_add(factor, lost * -0.5f, factor);
    return multiply_add(-factor, exp_of(square * -0.5f), larger(splat(0), x));
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u). */
INLINE floats gelu_tanh_of(floats x) {
    const double slope = M_SQRT2 * M_2_SQRTPI;
    x = larger(splat(-15), x);
    return x * sigmoid_of(x * POLYNOMIAL(x * x, (float)(slope * 0.044715), (float)slope));
}

#define DEFINE_ARRAY_FUNCTION(name)                                                                \
    KERNEL void name##_array(const float *x, float *y, int64_t count) {                            \
        for (int64_t i = 0; i < count; i += LANES)                                                 \
            store_up_to(y + i, count - i, name##_of(load_up_to(x + i, count - i, 1)));             \
    }
SIMD_FUNCTIONS(DEFINE_ARRAY_FUNCTION)

KERNEL void float_from_half_array(const uint16_t *x, float *y, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) store(y + i, load_halves(x + i));
    for (; i < count; i++) y[i] = oph_float16_load(x[i]);
}

KERNEL void half_from_float_array(const float *x, uint16_t *y, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) store_halves(y + i, load(x + i));
    for (; i < count; i++) y[i] = oph_float16_store(x[i]);
}
