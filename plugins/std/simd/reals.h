/* Rows of float32 or float64, as `dtype` says, so that one op serves both.
 *
 * Where a function takes a level, float32 goes to that level's vector kernel if it has one. All
 * else goes to a plain loop that computes in float64. An output may be the very same row as an
 * input. */
#ifndef STD_SIMD_REALS_H
#define STD_SIMD_REALS_H

#include <ophost/tensor.h>

#include "level.h"

static inline double real_get(oph_dtype dtype, const void *x, int64_t index) {
    return dtype == OPH_FLOAT32 ? ((const float *)x)[index] : ((const double *)x)[index];
}

static inline void real_set(oph_dtype dtype, void *y, int64_t index, double value) {
    if (dtype == OPH_FLOAT32)
        ((float *)y)[index] = (float)value;
    else
        ((double *)y)[index] = value;
}

/* y = a * b, and y += a * b. */
void reals_multiply(oph_dtype dtype, const void *a, const void *b, void *y, int64_t count);
void reals_add_product(oph_dtype dtype, const void *a, const void *b, void *y, int64_t count);

double reals_sum(const simd_level *level, oph_dtype dtype, const void *x, int64_t count);

/* y = (x - mean) * factor + bias. */
void reals_standardize(const simd_level *level, oph_dtype dtype, const void *x, void *y,
                       int64_t count, double mean, double factor, double bias);

/* y = (x - mean) * factor * scale + bias, with the row's own mean, and a factor of
 * 1 / sqrt(variance + epsilon). `scale` and `bias` may be NULL. */
void reals_normalize(const simd_level *level, oph_dtype dtype, const void *x, const void *scale,
                     const void *bias, void *y, int64_t count, float epsilon, double *out_mean,
                     double *out_factor);

/* The softmax, or its logarithm. One NaN makes the whole row NaN. The peak's term of 1 is summed
 * apart from the rest, so that a logarithm near zero keeps its precision. */
void reals_softmax(const simd_level *level, oph_dtype dtype, const void *x, void *y, int64_t count,
                   bool logarithm);

#endif
