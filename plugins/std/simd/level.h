/* The kernels of one instruction set, and the choice between the sets. */
#ifndef STD_SIMD_LEVEL_H
#define STD_SIMD_LEVEL_H

#include <stdbool.h>
#include <stdint.h>

#include "vector_math.h"

#define SIMD_FUNCTIONS(X) X(exp) X(log) X(tanh) X(sigmoid) X(erf) X(softplus) X(gelu) X(gelu_tanh)

enum { SIMD_TILE_ROWS = 6, SIMD_THIN_ROWS = SIMD_TILE_ROWS / 2 };
enum { SIMD_WIDEST_PANEL = 64, SIMD_LINE_BYTES = 64 };

/* A piece of a matrix product that fits in registers:
 *
 *     c[i][j] = start[i][j] + the sum over k of rows[i][shift + offsets[k]] * panel[k][j]
 *
 * The offsets let one kernel read a matrix, its transpose, or the windows of a convolution. */
typedef struct simd_tile {
    const float *const *rows;
    int64_t row_count; /* from 1 to SIMD_TILE_ROWS */
    int64_t shift;
    const int64_t *offsets;
    int64_t depth;
    const float *panel; /* as `pack` writes it */
    int64_t columns;    /* from 1 to the level's `panel_columns` */
    const void *ahead;  /* memory to fetch for a later tile, or NULL */
    int64_t ahead_step; /* how many bytes of it for each step of the depth; at most a cache line */
    const float *start; /* NULL means zero; it may be `c` */
    int64_t start_stride;
    float *c;
    int64_t c_stride;
    /* The whole product has at most SIMD_THIN_ROWS, and so waits on memory, which is faster when it
     * is read in two places at once. That rounds differently, so a tile's own rows cannot decide.
     */
    bool thin;
    bool adjacent; /* the offsets are 0, 1, 2 and so on */
} simd_tile;

/* What a slide may read past the last element that it needs. */
enum { SIMD_SLIDE_SLACK = 32 };

/* A window that slides along lines of a padded image. With t for a tap, it gives
 *
 *     y[line][j] = start + the sum of weights[t] * x[line_starts[line] + j * stride + offsets[t]]
 *
 * or, with no weights, the largest of those elements of x, where NaN beats every number. */
typedef struct simd_slide {
    const float *x;
    const int64_t *line_starts;
    int64_t line_count;
    int64_t width;
    int64_t stride;
    const int64_t *offsets;
    const float *weights;
    int64_t tap_count;
    float start;
    float *y;
} simd_slide;

typedef struct simd_level {
    const char *name;

#define SIMD_MEMBER(name) vector_function name;
    SIMD_FUNCTIONS(SIMD_MEMBER)
#undef SIMD_MEMBER
    void (*float_from_half)(const uint16_t *x, float *y, int64_t count);
    void (*half_from_float)(const float *x, uint16_t *y, int64_t count);

    /* The rest is zero in the plain level, whose work OpenBLAS and plain loops do. */

    /* reals.h describes these, and has their plain versions. */
    double (*sum)(const float *x, int64_t count);
    void (*standardize)(const float *x, float *y, int64_t count, float mean, float factor,
                        float bias);
    void (*normalize)(const float *x, const float *scale, const float *bias, float *y,
                      int64_t count, float epsilon, double *out_mean, double *out_factor);
    void (*softmax)(const float *x, float *y, int64_t count, bool logarithm);

    int64_t lanes;
    int64_t panel_columns;
    /* Copies `depth` rows of b, or of its transpose, and fills each with zeros to whole lanes. */
    void (*pack)(const float *b, int64_t stride, bool transposed, int64_t depth, int64_t columns,
                 float *panel);
    void (*multiply)(const simd_tile *tile);
    void (*slide)(const simd_slide *slide);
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
