/* Chooses how a product is computed, and holds the paths through OpenBLAS and for integers. */
#include "product.h"

#include <cblas.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "panel.h"

/* Up to here, packing `b` as we go beats OpenBLAS, which cannot spread a batch over threads. */
static bool is_small(const nn_product *product) {
    const double b_count = (double)product->depth * (double)product->columns;
    return b_count <= 1 << 17 && b_count * (double)product->rows <= 1 << 26;
}

/* Sets rows of `c` to what the products are added to. */
static void start_rows(const nn_product *product, void *c, int64_t rows) {
    const size_t bytes = (size_t)(product->columns * oph_dtype_size(product->dtype));
    for (int64_t i = 0; i < rows && !product->accumulate; i++) {
        void *row = nn_at(product->dtype, c, i * product->c_stride);
        if (product->bias)
            memcpy(row, product->bias, bytes);
        else
            memset(row, 0, bytes);
    }
}

/* Some rows of one product of a batch. */
typedef struct slab {
    const void *a, *b;
    void *c;
    int64_t rows;
} slab;

#define BLAS_MULTIPLY(letter)                                                                      \
    if (part.rows == 1) {                                                                          \
        cblas_##letter##gemv(CblasRowMajor, b.transposed ? CblasNoTrans : CblasTrans,              \
                             b.transposed ? columns : depth, b.transposed ? depth : columns, 1,    \
                             part.b, (int)b.stride, part.a, a.transposed ? (int)a.stride : 1, 1,   \
                             part.c, 1);                                                           \
    } else {                                                                                       \
        cblas_##letter##gemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans,              \
                             b.transposed ? CblasTrans : CblasNoTrans, (int)part.rows, columns,    \
                             depth, 1, part.a, (int)a.stride, part.b, (int)b.stride, 1, part.c,    \
                             (int)product->c_stride);                                              \
    }

static void add_by_blas(const nn_product *product, slab part) {
    const nn_matrix a = product->a, b = product->b;
    const int columns = (int)product->columns, depth = (int)product->depth;
    if (product->dtype == OPH_FLOAT32) {
        BLAS_MULTIPLY(s)
    } else {
        BLAS_MULTIPLY(d)
    }
}

/* Unsigned arithmetic gives the bits of the signed result too. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_INTEGER_PRODUCT(name, type)                                                         \
    static void name(const nn_product *product, slab part) {                                       \
        const type *a = part.a, *b = part.b;                                                       \
        const nn_steps a_steps = nn_steps_of(product->a), b_steps = nn_steps_of(product->b);       \
        for (int64_t i = 0; i < part.rows; i++) {                                                  \
            type *c = (type *)part.c + i * product->c_stride;                                      \
            for (int64_t k = 0; k < product->depth; k++) {                                         \
                const type factor = a[i * a_steps.row + k * a_steps.column];                       \
                for (int64_t j = 0, columns = product->columns; j < columns; j++)                  \
                    c[j] += factor * b[k * b_steps.row + j * b_steps.column];                      \
            }                                                                                      \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
DEFINE_INTEGER_PRODUCT(add_32_bit_product, uint32_t)
DEFINE_INTEGER_PRODUCT(add_64_bit_product, uint64_t)

/* Goes through a product in slabs, one after another, so that it can be cancelled between them. */
static oph_code multiply_in_slabs(oph_call *call, const nn_product *product, int64_t slab_rows,
                                  void (*add)(const nn_product *product, slab part)) {
    const oph_dtype dtype = product->dtype;
    nn_watch watch = {.call = call};
    for (int64_t item = 0; item < std_max(product->batch, 1); item++) {
        for (int64_t row = 0; row < product->rows; row += slab_rows) {
            const int64_t a_start =
                nn_start_of(product->a, item) + row * nn_steps_of(product->a).row;
            const slab part = {
                .a = nn_at(dtype, product->a.data, a_start),
                .b = nn_at(dtype, product->b.data, nn_start_of(product->b, item)),
                .c = nn_at(dtype, product->c, (item * product->rows + row) * product->c_stride),
                .rows = std_min(slab_rows, product->rows - row),
            };
            start_rows(product, part.c, part.rows);
            add(product, part);
            if (nn_must_stop(&watch, part.rows * product->columns * product->depth))
                return oph_cancelled(call);
        }
    }
    return OPH_OK;
}

static oph_code multiply_by_blas(oph_call *call, const nn_product *product) {
    const int64_t longest = std_max(std_max(product->a.stride, product->b.stride),
                                    std_max(product->c_stride, product->depth));
    if (longest > INT_MAX) {
        return oph_fail(call, OPH_LIMIT_EXCEEDED,
                        "a matrix has a side of %" PRId64 ", but OpenBLAS takes at most %d",
                        longest, INT_MAX);
    }
    /* OpenBLAS packs `b` anew in each call, which costs little beside 256 rows. */
    const int64_t slab_rows = std_max(256, INT_MAX / (product->columns * product->depth));
    return multiply_in_slabs(call, product, slab_rows, add_by_blas);
}

oph_code nn_multiply(oph_call *call, const nn_product *product) {
    if (product->rows == 0 || product->columns == 0) return OPH_OK;
    if (product->depth == 0) {
        start_rows(product, product->c, std_max(product->batch, 1) * product->rows);
        return OPH_OK;
    }
    switch (product->dtype) {
    case OPH_FLOAT32:
        if (product->packed_b || (simd_level_in_use()->multiply && is_small(product)))
            return nn_multiply_by_panels(call, product);
        return multiply_by_blas(call, product);
    case OPH_FLOAT64: return multiply_by_blas(call, product);
    case OPH_INT32:
    case OPH_UINT32: return multiply_in_slabs(call, product, 1, add_32_bit_product);
    default: return multiply_in_slabs(call, product, 1, add_64_bit_product);
    }
}
