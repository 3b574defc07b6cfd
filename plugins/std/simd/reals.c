/* The plain versions of the kernels on rows, each behind the choice of its vector version. */
#include "reals.h"

#include <math.h>

void reals_multiply(oph_dtype dtype, const void *a, const void *b, void *y, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        real_set(dtype, y, i, real_get(dtype, a, i) * real_get(dtype, b, i));
}

void reals_add_product(oph_dtype dtype, const void *a, const void *b, void *y, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        real_set(dtype, y, i,
                 real_get(dtype, y, i) + real_get(dtype, a, i) * real_get(dtype, b, i));
}

double reals_sum(const simd_level *level, oph_dtype dtype, const void *x, int64_t count) {
    if (dtype == OPH_FLOAT32 && level->sum) return level->sum(x, count);
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += real_get(dtype, x, i);
    return sum;
}

void reals_standardize(const simd_level *level, oph_dtype dtype, const void *x, void *y,
                       int64_t count, double mean, double factor, double bias) {
    if (dtype == OPH_FLOAT32 && level->standardize) {
        level->standardize(x, y, count, (float)mean, (float)factor, (float)bias);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        real_set(dtype, y, i, (real_get(dtype, x, i) - mean) * factor + bias);
}

void reals_normalize(const simd_level *level, oph_dtype dtype, const void *x, const void *scale,
                     const void *bias, void *y, int64_t count, float epsilon, double *out_mean,
                     double *out_factor) {
    if (dtype == OPH_FLOAT32 && level->normalize) {
        level->normalize(x, scale, bias, y, count, epsilon, out_mean, out_factor);
        return;
    }
    const double mean = reals_sum(level, dtype, x, count) / (double)count;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const double centred = real_get(dtype, x, i) - mean;
        squares += centred * centred;
    }
    const double factor = 1 / sqrt(squares / (double)count + epsilon);
    for (int64_t i = 0; i < count; i++) {
        const double gain = scale ? real_get(dtype, scale, i) : 1;
        const double scaled = (real_get(dtype, x, i) - mean) * factor * gain;
        real_set(dtype, y, i, bias ? scaled + real_get(dtype, bias, i) : scaled);
    }
    *out_mean = mean;
    *out_factor = factor;
}

void reals_softmax(const simd_level *level, oph_dtype dtype, const void *x, void *y, int64_t count,
                   bool logarithm) {
    if (dtype == OPH_FLOAT32 && level->softmax) {
        level->softmax(x, y, count, logarithm);
        return;
    }
    double peak = -INFINITY, of_peaks = 0, of_others = 0;
    for (int64_t i = 0; i < count; i++) peak = fmax(peak, real_get(dtype, x, i));
    for (int64_t i = 0; i < count; i++) {
        const double gap = real_get(dtype, x, i) - peak, term = exp(gap);
        if (!logarithm) real_set(dtype, y, i, term);
        *(gap < 0 ? &of_others : &of_peaks) += term;
    }
    if (logarithm)
        reals_standardize(level, dtype, x, y, count, peak, 1, -log1p(of_peaks - 1 + of_others));
    else
        reals_standardize(level, dtype, y, y, count, 0, 1 / (of_peaks + of_others), 0);
}
