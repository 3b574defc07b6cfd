/* Matrix products: the one entry that Gemm, MatMul, Conv and the recurrent ops all use.
 *
 * float32 goes to our kernels, on the host's threads, if the level has them. Other floats go to
 * OpenBLAS, on its own threads. Integers have a plain loop, and wrap round. */
#ifndef STD_NN_PRODUCT_H
#define STD_NN_PRODUCT_H

#include "operand.h"
#include "simd/level.h"

typedef struct nn_matrix {
    const void *data;
    int64_t stride;        /* in elements, between the rows as they are stored */
    bool transposed;       /* the product takes the transpose of what is stored */
    const int64_t *starts; /* in a batch, where each product's matrix begins; NULL means zero */
} nn_matrix;

/* Elements from one row, and one column, to the next, in the matrix that the product takes. */
typedef struct nn_steps {
    int64_t row, column;
} nn_steps;

static inline nn_steps nn_steps_of(nn_matrix matrix) {
    return matrix.transposed ? (nn_steps){1, matrix.stride} : (nn_steps){matrix.stride, 1};
}

static inline int64_t nn_start_of(nn_matrix matrix, int64_t item) {
    return matrix.starts ? matrix.starts[item] : 0;
}

/* c = a b, plus the old `c` or a bias. Any size may be zero. */
typedef struct nn_product {
    oph_dtype dtype; /* a working type */
    int64_t rows, columns, depth;
    nn_matrix a;           /* [rows, depth] */
    nn_matrix b;           /* [depth, columns] */
    const float *packed_b; /* from nn_pack; if it is set, `b` is not read */
    void *c;               /* [rows, columns]; it overlaps nothing else */
    int64_t c_stride;
    bool accumulate;
    const void *bias;       /* [columns], or NULL; for floats, and not with `accumulate` */
    simd_epilogue epilogue; /* for float32 */
    int64_t batch;          /* so many products, whose results follow each other; zero means one */
    /* A hint to take the columns from the last. Alternating it, in a run of products by one `b`,
     * starts each with what the one before left in the caches. */
    bool from_the_end;
} nn_product;

/* The work of one product of the batch, for a poller. */
static inline int64_t nn_product_work(const nn_product *product) {
    return product->rows * product->columns * (product->depth + 1);
}

/* It takes no scratch memory, so it may be called in a loop, but not from a task. A small product
 * does not poll. */
POLL_RESULT oph_code nn_multiply(oph_call *call, const nn_product *product);

/* Applies an epilogue in place, to float32 rows that are `stride` apart. */
POLL_RESULT oph_code nn_finish(oph_call *call, simd_epilogue epilogue, float *y, int64_t rows,
                               int64_t columns, int64_t stride);

/* How many floats a packed [depth, columns] matrix takes. Zero means that it cannot be packed: it
 * is too narrow, its working type is not float32, or the processor has no kernel of ours. */
int64_t nn_packed_count(oph_dtype dtype, int64_t depth, int64_t columns);

/* Packs a float32 matrix, where nn_packed_count allows it. */
void nn_pack(nn_matrix b, int64_t depth, int64_t columns, float *packed);

/* In `prepare`: packs a value that is one matrix, if it can and if that pays. float32 that is not
 * transposed is as fast where it lies, and needs no second copy. */
oph_code nn_prepare_matrix(oph_call *call, const oph_tensor *value, bool transposed);

/* MatMul's shape function, for factors at any positions among the inputs. */
oph_code nn_matmul_infer_of(oph_call *call, const oph_type *a, const oph_type *b);

#endif
