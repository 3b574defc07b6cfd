/* The pieces of work that a vector level takes for products, convolutions and pooling. */
#ifndef STD_SIMD_TASKS_H
#define STD_SIMD_TASKS_H

#include <stdbool.h>
#include <stdint.h>

enum { SIMD_TILE_ROWS = 6, SIMD_THIN_ROWS = SIMD_TILE_ROWS / 2 };
enum { SIMD_NARROWEST_PANEL = 16, SIMD_WIDEST_PANEL = 64, SIMD_LINE_BYTES = 64 };

/* ---- Epilogues ---- */

/* Each is as ONNX's op of that name. A clamp is Clip from `alpha` to `beta`. */
typedef enum simd_activation_kind {
    SIMD_IDENTITY,
    SIMD_CLAMP,
    SIMD_LEAKY_RELU,
    SIMD_SIGMOID,
    SIMD_HARD_SIGMOID,
    SIMD_HARD_SWISH,
    SIMD_SILU,
    SIMD_GELU,
    SIMD_GELU_TANH,
} simd_activation_kind;

typedef struct simd_activation {
    simd_activation_kind kind;
    float alpha, beta;
} simd_activation;

/* What becomes of sums on their way to an output. Each part may be zero.
 *
 *     y[i][j] = activation(x[i][j] * scale[i] + shift[i] + addend[i][j]) */
typedef struct simd_epilogue {
    const float *scale, *shift;
    const float *addend; /* laid out as y is */
    simd_activation activation;
} simd_epilogue;

/* The epilogue of the part of y that begins so many rows, and so many elements, further on. */
static inline simd_epilogue simd_epilogue_at(simd_epilogue whole, int64_t row, int64_t element) {
    if (whole.scale) whole.scale += row;
    if (whole.shift) whole.shift += row;
    if (whole.addend) whole.addend += element;
    return whole;
}

/* ---- Products ---- */

/* Memory that tiles bring into the cache for later ones: `count` pieces, `stride` bytes apart. Each
 * tile goes on where the last one stopped, and spreads its share, since a burst would stall. */
typedef struct simd_fetch {
    const char *piece;
    int64_t bytes, stride, count;
    int64_t done; /* bytes of this piece */
    int64_t rate; /* cache lines for each SIMD_FETCH_STEPS steps of the depth */
} simd_fetch;

enum { SIMD_FETCH_STEPS = 16 };

/* A piece of a matrix product that fits in registers:
 *
 *     c[i][j] = epilogue(start[i][j] + the sum over k of a[i][offsets[k]] * b[k][j])
 *
 * The offsets let one kernel read a matrix, its transpose, or some of the taps of a filter. */
typedef struct simd_tile {
    const float *a;
    int64_t a_stride;
    int64_t row_count; /* from 1 to SIMD_TILE_ROWS */
    const int64_t *offsets;
    int64_t depth;
    const float *b;
    int64_t b_stride;   /* zero if b is a panel, as `pack` writes it */
    float *panel;       /* where to pack a b that is not one while it is read, or NULL */
    int64_t columns;    /* from 1 to the level's `panel_columns` */
    simd_fetch *ahead;  /* or NULL */
    const float *start; /* NULL means zero; it may be `c` */
    int64_t start_stride;
    simd_epilogue epilogue;
    float *c;
    int64_t c_stride;
    /* So many more tiles follow: below, with the same b, or else `across`, with the panels that
     * follow it. One call for all spares stores, which would wait behind those of the results.
     * `dot` takes none. */
    int64_t repeats;
    bool across;
    /* The whole product has at most SIMD_THIN_ROWS, and so waits on memory, which is faster when a
     * panel is read in two places at once. That rounds differently, so a tile's own rows cannot
     * decide. */
    bool thin;
    bool adjacent; /* the offsets are 0, 1, 2 and so on */
} simd_tile;

/* ---- Reading images ---- */

/* A vector's lanes are read `stride` elements apart, and a mask leaves out those in the padding.
 * This is the mask that keeps lanes [begin, end). With a stride of 2 it has a bit for each element,
 * and otherwise one for each lane. */
static inline uint32_t simd_lane_mask(int64_t begin, int64_t end, int64_t stride) {
    if (begin >= end) return 0;
    if (stride == 2) begin *= 2, end = 2 * end - 1;
    return (uint32_t)((UINT64_C(1) << end) - (UINT64_C(1) << begin));
}

/* The distance to the last lane must fit in 32 bits. */
enum { SIMD_LONGEST_STRIDE = 1 << 24 };

/* Reads some lanes of a vector from a plane. Lanes that no move reads are zero. */
typedef struct simd_move {
    int64_t source; /* where the first lane would be */
    uint32_t mask;
    bool ends_vector;
} simd_move;

/* Makes the same moves on each of some planes, and writes the vectors one after another. */
typedef struct simd_unfolding {
    const float *x;
    int64_t plane_count, plane_stride;
    const simd_move *moves;
    int64_t move_count;
    int64_t stride;
    float *y;
} simd_unfolding;

/* ---- Sliding windows ---- */

enum { SIMD_SLIDE_ROWS = 8 };

/* Some rows of a window's taps: `height` of them, from the weights at `weight` on. */
typedef struct simd_pass {
    int64_t source; /* where its first row of the input would begin */
    int64_t weight;
    uint32_t rows; /* bit r: its row r of the input lies inside the plane */
} simd_pass;

/* A window that slides along a few rows of each of some planes. With h and t for a tap of a pass,
 *
 *     y[i][j] = clamp(bias + the sum of weights[weight + h * taps + t] * x[r][c])
 *
 * where r is i * stride + h, or just i if `height` is 1, and c is j * stride + t * dilation - pad.
 * With no weights it gives the largest of those elements of x, where NaN beats every number. */
typedef struct simd_slide {
    const float *x;
    int64_t x_width, x_row_stride, x_plane_stride;
    float *y;
    int64_t y_width, y_row_stride, y_plane_stride;
    int64_t row_count; /* from 1 to SIMD_SLIDE_ROWS */
    int64_t plane_count;
    const simd_pass *passes;
    int64_t pass_count;
    int64_t height; /* 1, or one that simd_slide_takes */
    int64_t taps, stride, dilation, pad;
    const float *weights;
    int64_t weights_plane_stride;
    const float *bias; /* for each plane, or NULL */
    float low, high;
    bool fetches; /* the rows that follow, which a slide with a `height` of 1 never does */
} simd_slide;

/* Whether a pass can have so many rows, which then share what they load. */
static inline bool simd_slide_takes(int64_t height, int64_t stride, bool weighs) {
    return (height == 3 || (weighs && (height == 5 || height == 7))) && stride <= 2;
}

/* A square window over some rows of each of some planes, which is quicker than a slide:
 *
 *     y[i][j] = clamp(bias + the sum of weights[h * size + t] * x[i * stride + h][c])
 *
 * where c is j * stride + t * dilation - pad. With no weights it gives the largest, as a slide
 * does. */
typedef struct simd_stencil {
    const float *x;
    int64_t x_width, x_row_stride, x_plane_stride;
    int64_t first_inside, end_inside; /* the other rows of x are padding */
    float *y;
    int64_t y_width, y_row_stride, y_plane_stride;
    int64_t row_count, plane_count;
    int64_t size, stride, dilation, pad;
    const float *weights;
    int64_t weights_plane_stride;
    const float *bias; /* for each plane, or NULL */
    float low, high;
    const float *next_x, *next_y; /* what to fetch meanwhile; they may point anywhere */
} simd_stencil;

static inline bool simd_stencil_takes(int64_t size, int64_t stride, int64_t dilation) {
    return (size == 3 || size == 5) && (stride == 1 || (stride == 2 && dilation == 1));
}

/* ---- Winograd's transforms ---- */

/* The points of F(4, 3) are 0, these two with either sign, and infinity. They round less than the
 * usual 1 and 2. */
#define SIMD_WINOGRAD_INNER 0.625f
#define SIMD_WINOGRAD_OUTER 1.5f

/* A row of tiles, each `size` outputs square, for a vector of channels. In the image a pixel is one
 * vector, and tiles begin `size` pixels apart. A transformed tile has (size + 2)^2 vectors. */
typedef struct simd_winograd {
    int64_t size; /* 2 or 4 */
    int64_t tile_count;
    float *image;
    int64_t row_stride;
    float *transformed;
    int64_t tile_stride, element_stride;
} simd_winograd;

#endif
