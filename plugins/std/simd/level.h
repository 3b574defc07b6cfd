/* The kernels of one instruction set, and the choice between the sets. */
#ifndef STD_SIMD_LEVEL_H
#define STD_SIMD_LEVEL_H

#include <stdbool.h>
#include <stdint.h>

#include "tasks.h"
#include "vector_math.h"

#define SIMD_FUNCTIONS(X) X(exp) X(log) X(tanh) X(sigmoid) X(erf) X(softplus) X(gelu) X(gelu_tanh)

typedef struct simd_level {
    const char *name;

#define SIMD_MEMBER(name) vector_function name;
    SIMD_FUNCTIONS(SIMD_MEMBER)
#undef SIMD_MEMBER
    void (*float_from_half)(const uint16_t *x, float *y, int64_t count);
    void (*half_from_float)(const float *x, uint16_t *y, int64_t count);
    /* Applies an epilogue to `rows` of `columns` elements. y may be x. */
    void (*finish)(const simd_epilogue *epilogue, const float *x, int64_t x_stride, int64_t rows,
                   int64_t columns, float *y, int64_t y_stride);

    /* The rest is zero in the plain level, whose work OpenBLAS and plain loops do. */

    /* reals.h describes these, and has their plain versions. */
    double (*sum)(const float *x, int64_t count);
    void (*standardize)(const float *x, float *y, int64_t count, float mean, float factor,
                        float bias);
    void (*normalize)(const float *x, const float *scale, const float *bias, float *y,
                      int64_t count, float epsilon, double *out_mean, double *out_factor);
    void (*softmax)(const float *x, float *y, int64_t count, bool logarithm);
    /* x += mask, where `mask` may be NULL. It returns the largest of those. */
    float (*mask)(float *x, const float *mask, int64_t count);
    /* x = exp(x - largest). It returns their sum, which is zero if all were -inf. */
    float (*weigh)(float *x, int64_t count, float largest);
    /* y = x / sqrt(the mean of its squares + epsilon) * scale, where `scale` may be NULL. */
    void (*divide_by_rms)(const float *x, const float *scale, float *y, int64_t count,
                          float epsilon);
    /* The softmax of each column, where the rows of x and y are `stride` apart. */
    void (*softmax_columns)(const float *x, float *y, int64_t rows, int64_t columns,
                            int64_t stride);

    const struct simd_level *narrower; /* with half as many lanes, or NULL */
    int64_t lanes;
    int64_t panel_columns;
    /* Copies `depth` rows of b, or of its transpose, and fills each with zeros to whole lanes. */
    void (*pack)(const float *b, int64_t stride, bool transposed, int64_t depth, int64_t columns,
                 float *panel);
    void (*multiply)(const simd_tile *tile);
    /* The same for adjacent offsets and a b that is stored transposed. It suits few rows or few
     * columns, and fetches nothing ahead. */
    void (*dot)(const simd_tile *tile);
    void (*unfold)(const simd_unfolding *unfolding);
    void (*slide)(const simd_slide *slide);
    void (*stencil)(const simd_stencil *stencil);
    void (*to_winograd)(const simd_winograd *tiles);
    bool (*from_winograd)(const simd_winograd *tiles); /* false if a result is not finite */
    /* y[j][i] = x[i][j], where x has `rows` and `columns`. */
    void (*transpose)(const float *x, int64_t x_stride, int64_t rows, int64_t columns, float *y,
                      int64_t y_stride);
} simd_level;

/* In a level's table: the function `name` is served by `name_array`. */
#define SIMD_ARRAY_ENTRY(name) .name = name##_array,

/* The vector levels exist on x86-64 alone. */
extern const simd_level simd_plain, simd_avx2, simd_avx512;

/* The levels that this processor can run, from plain upwards; NULL past the last. */
const simd_level *simd_level_at(int index);

/* The last of them, or the one that OPHOST_STD_SIMD named when the plugin was loaded. */
const simd_level *simd_level_in_use(void);

#endif
