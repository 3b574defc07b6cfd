/* Chooses how a product is computed, and holds the paths through OpenBLAS and for integers. */
#include "product.h"

#include <cblas.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "fork_guard.h"
#include "panel.h"

/* A part of one product of a batch: it adds `a` times `b` to `c`, with the product's strides. */
typedef struct slab {
    const void *a, *b;
    void *c;
    int64_t rows, columns, depth;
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
    const int columns = (int)part.columns, depth = (int)part.depth;
    nn_block_forks();
    if (product->dtype == OPH_FLOAT32) {
        BLAS_MULTIPLY(s)
    } else {
        BLAS_MULTIPLY(d)
    }
    nn_allow_forks();
}

/* Unsigned arithmetic gives the bits of the signed result too. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_INTEGER_PRODUCT(name, type)                                                         \
    static void name(const nn_product *product, slab part) {                                       \
        const type *a = part.a, *b = part.b;                                                       \
        const nn_steps a_steps = nn_steps_of(product->a), b_steps = nn_steps_of(product->b);       \
        for (int64_t i = 0; i < part.rows; i++) {                                                  \
            type *c = (type *)part.c + i * product->c_stride;                                      \
            for (int64_t k = 0; k < part.depth; k++) {                                             \
                const type factor = a[i * a_steps.row + k * a_steps.column];                       \
                for (int64_t j = 0; j < part.columns; j++)                                         \
                    c[j] += factor * b[k * b_steps.row + j * b_steps.column];                      \
            }                                                                                      \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
DEFINE_INTEGER_PRODUCT(add_32_bit_product, uint32_t)
DEFINE_INTEGER_PRODUCT(add_64_bit_product, uint64_t)

typedef void slab_adder(const nn_product *product, slab part);

/* Halves the longest side until a slab takes at most `most` multiplications. Storing a result costs
 * as much as many of those, which matters where the depth is small. */
static slab size_slabs(const nn_product *product, double most) {
    enum { STORE_COST = 32 };
    slab size = {.rows = std_min(product->rows, INT_MAX), product->columns, product->depth};
    while ((double)size.rows * (double)size.columns * (double)(size.depth + STORE_COST) > most) {
        int64_t *longest = size.rows >= size.columns ? &size.rows : &size.columns;
        if (size.depth > *longest) longest = &size.depth;
        *longest = nn_divide_up(*longest, 2);
    }
    return size;
}

/* Sets a slab's results to what the products are added to. */
static void start_results(const nn_product *product, slab part, int64_t column) {
    const size_t bytes = (size_t)(part.columns * oph_dtype_size(product->dtype));
    for (int64_t i = 0; i < part.rows && !product->accumulate; i++) {
        void *row = nn_at(product->dtype, part.c, i * product->c_stride);
        if (product->bias)
            memcpy(row, nn_at(product->dtype, product->bias, column), bytes);
        else
            memset(row, 0, bytes);
    }
}

/* Finishes the results that start at `row` and `column` of an item, a slab of the depth at a time.
 */
static oph_code multiply_results(poller *poll, const nn_product *product, slab_adder *add,
                                 slab size, int64_t item, int64_t row, int64_t column) {
    const oph_dtype dtype = product->dtype;
    const nn_steps a = nn_steps_of(product->a), b = nn_steps_of(product->b);
    slab part = {
        .c = nn_at(dtype, product->c, (item * product->rows + row) * product->c_stride + column),
        .rows = std_min(size.rows, product->rows - row),
        .columns = std_min(size.columns, product->columns - column)};
    start_results(product, part, column);
    for (int64_t k = 0; k < product->depth; k += size.depth) {
        part.a = nn_at(dtype, product->a.data,
                       nn_start_of(product->a, item) + row * a.row + k * a.column);
        part.b = nn_at(dtype, product->b.data,
                       nn_start_of(product->b, item) + k * b.row + column * b.column);
        part.depth = std_min(size.depth, product->depth - k);
        add(product, part);
        STD_TRY(poll_after(poll, part.rows * part.columns * part.depth));
    }
    return poll_after(poll, STD_INDEXED_WORK + 8 * part.rows * part.columns);
}

/* Goes through a product in slabs, one after another, and polls between them. */
static oph_code multiply_in_slabs(oph_call *call, const nn_product *product, double most,
                                  slab_adder *add) {
    const slab size = size_slabs(product, most);
    poller poll = {.call = call};
    for (int64_t item = 0; item < std_max(product->batch, 1); item++) {
        for (int64_t row = 0; row < product->rows; row += size.rows) {
            for (int64_t column = 0; column < product->columns; column += size.columns)
                STD_TRY(multiply_results(&poll, product, add, size, item, row, column));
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
    /* OpenBLAS cannot be stopped, and packs its factors anew in each call. That costs little in a
     * slab with sides of 1,000, which takes a thread some tens of milliseconds. More threads get
     * more. */
    const double most = 0x1.2p30 * (double)std_min(openblas_get_num_threads(), 4);
    return multiply_in_slabs(call, product, most, add_by_blas);
}

typedef struct finish_job {
    simd_epilogue epilogue;
    float *y;
    int64_t columns, stride;
} finish_job;

static void finish_elements(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const finish_job *job = context;
    for (int64_t row = begin / job->columns; begin < end; row++) {
        const int64_t column = begin - row * job->columns, element = row * job->stride + column;
        const int64_t count = std_min(job->columns - column, end - begin);
        const simd_epilogue epilogue = simd_epilogue_at(job->epilogue, row, element);
        simd_level_in_use()->finish(&epilogue, job->y + element, 0, 1, count, job->y + element, 0);
        begin += count;
    }
}

oph_code nn_finish(oph_call *call, simd_epilogue epilogue, float *y, int64_t rows, int64_t columns,
                   int64_t stride) {
    enum { ELEMENT_WORK = 8 };
    if (!epilogue.scale && !epilogue.shift && !epilogue.addend && !epilogue.activation.kind)
        return OPH_OK;
    return polled_for(call, rows * columns, ELEMENT_WORK, finish_elements,
                      &(finish_job){epilogue, y, columns, stride});
}

static oph_code multiply_without_panels(oph_call *call, const nn_product *product) {
    if (product->depth == 0) return multiply_in_slabs(call, product, POLL_WORK, NULL);
    switch (product->dtype) {
    case OPH_FLOAT32:
    case OPH_FLOAT64: return multiply_by_blas(call, product);
    case OPH_INT32:
    case OPH_UINT32: return multiply_in_slabs(call, product, POLL_WORK, add_32_bit_product);
    default: return multiply_in_slabs(call, product, POLL_WORK, add_64_bit_product);
    }
}

oph_code nn_multiply(oph_call *call, const nn_product *product) {
    if (product->rows == 0 || product->columns == 0) return OPH_OK;
    if (product->dtype == OPH_FLOAT32 && product->depth > 0 && simd_level_in_use()->multiply)
        return nn_multiply_by_panels(call, product);
    STD_TRY(multiply_without_panels(call, product));
    return nn_finish(call, product->epilogue, product->c,
                     std_max(product->batch, 1) * product->rows, product->columns,
                     product->c_stride);
}
