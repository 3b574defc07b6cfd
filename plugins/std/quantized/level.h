/* The 8-bit kernels of one instruction set.
 *
 * A product multiplies unsigned bytes by signed ones, as VNNI does, and sums them exactly in 32
 * bits. Either factor may be of either type: flipping the top bit of a byte, and of its zero point,
 * changes its type and keeps their difference. The zero points come off the finished sums. */
#ifndef STD_QUANTIZED_LEVEL_H
#define STD_QUANTIZED_LEVEL_H

#include "common.h"
#include "simd/tasks.h"

enum { QUANT_TILE_ROWS = 6, QUANT_TOP_BIT = 0x80 };

/* What makes a byte of this type unsigned, by exclusive or. */
static inline uint8_t quant_flip_of(oph_dtype dtype) {
    return dtype == OPH_INT8 ? QUANT_TOP_BIT : 0;
}

/* How bytes stand for real numbers: each for ((byte ^ flip) - (zero ^ flip)) * scale. */
typedef struct quant_coding {
    float scale;
    uint8_t zero, flip;
} quant_coding;

/* One factor of a product. Its lines are the rows of `a`, or the columns of `b`. A step is 1 if
 * each line has a value of its own, and otherwise 0. */
typedef struct quant_factor {
    const void *packed; /* as the level's `pack_rows` or `pack_panel` writes it */
    const uint8_t *zeros;
    int64_t zero_step;
    uint8_t flip;        /* of the zeros */
    const float *scales; /* NULL where the result needs none */
    int64_t scale_step;
} quant_factor;

/* A matrix of bytes whose row k is at `data + offsets[k]`. All up to `end` may be read. */
typedef struct quant_matrix {
    const uint8_t *data, *end;
    const int64_t *offsets;
    uint8_t flip;
} quant_matrix;

/* With s for the sum over k of (a[i][k] - a's zero) * (b[k][j] - b's zero), c[i][j] is
 *
 *     as an int32    s
 *     as a float32   s * b's scale + biases[j]
 *     as a byte      (s + row_biases[i]) * (a's scale * b's scale), rounded, about `c_zero` */
typedef struct quant_product {
    int64_t rows, columns, depth;
    quant_factor a, b;
    quant_matrix unpacked_b;    /* if b.packed is NULL */
    const int32_t *row_biases;  /* or NULL */
    const float *biases;        /* or NULL */
    simd_activation activation; /* of a float32 c; quant_multiply applies it, not the level */
    oph_dtype dtype;            /* of c */
    uint8_t c_zero;
    void *c;
    int64_t c_stride;
} quant_product;

/* Some rows of a product, by one panel of its columns. */
typedef struct quant_block {
    int64_t first_row, row_count;
    int64_t first_column, column_count;
    const void *panel;
    int64_t ahead_bytes; /* after the panel, to fetch for the next block */
} quant_block;

typedef struct quant_level {
    const char *name;

    /* NaN becomes the lowest byte. */
    void (*quantize)(const float *x, uint8_t *y, int64_t count, quant_coding coding);
    void (*dequantize)(const uint8_t *x, float *y, int64_t count, quant_coding coding);
    /* The one and then the other. `y` may be `x`. */
    void (*round_to_steps)(const float *x, float *y, int64_t count, quant_coding coding);
    /* Moves the least and the greatest of `range` out to those of x, and passes over NaN. */
    void (*widen_range)(const float *x, int64_t count, float range[2]);

    int64_t group; /* the steps of the depth that one instruction takes */
    int64_t lanes, panel_columns;
    /* A packed row is 32-bit words: its sum, and then each group of its elements. */
    void (*pack_rows)(const uint8_t *a, uint8_t flip, int64_t rows, int64_t depth, void *packed);
    /* A panel is the 32-bit sum of each column, and then for each group the bytes of each column.
     * Bytes of no meaning fill it to whole lanes and groups. */
    void (*pack_panel)(const quant_matrix *b, int64_t depth, int64_t first, int64_t count,
                       void *panel);
    void (*multiply)(const quant_product *product, const quant_block *block);
} quant_level;

/* The vector levels exist on x86-64 alone. */
extern const quant_level quant_plain, quant_avx2, quant_vnni;

/* The best that the processor has within the level of the float kernels. */
const quant_level *quant_level_in_use(void);

#endif
