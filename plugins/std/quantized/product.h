/* Products of 8-bit matrices, on the session's threads. level.h says what they compute. */
#ifndef STD_QUANTIZED_PRODUCT_H
#define STD_QUANTIZED_PRODUCT_H

#include "level.h"

/* A factor with the zero points in `zeros`, which may be NULL, and with nothing else. */
quant_factor quant_factor_of(oph_dtype dtype, const oph_tensor *zeros);

/* Gives both factors the scales that turn a sum into steps of `c_scale`, in scratch memory. */
oph_code quant_set_scales(oph_call *call, const oph_tensor *a_scales, const oph_tensor *b_scales,
                          const oph_tensor *c_scale, quant_product *product);

/* Moves on to the values of another line, by so many zeros and so many scales. */
static inline void quant_factor_skip(quant_factor *factor, int64_t zeros, int64_t scales) {
    factor->zeros += zeros;
    if (factor->scales) factor->scales += scales;
}

/* ---- Packing ---- */

/* The bytes of a packed row, and of a packed matrix `b`. */
int64_t quant_row_bytes(int64_t depth);
int64_t quant_matrix_bytes(int64_t depth, int64_t columns);

/* Packs a tensor as rows of `depth` elements, into scratch memory; or, in `prepare`, into the blob.
 */
oph_code quant_pack_rows(oph_call *call, const oph_tensor *a, int64_t rows, int64_t depth,
                         const void **out_packed);
oph_code quant_prepare_rows(oph_call *call, const oph_tensor *a);

/* The offsets of `depth` rows that lie `stride` apart, in scratch memory; or NULL. */
const int64_t *quant_even_offsets(oph_call *call, int64_t depth, int64_t stride);

/* The elements of a tensor, as a matrix with these offsets. */
quant_matrix quant_matrix_of(const oph_tensor *tensor, const int64_t *offsets);

/* In `prepare`: packs a matrix as `b`. One that is too narrow, or of another rank, is left alone.
 */
oph_code quant_prepare_matrix(oph_call *call, const oph_tensor *b);

/* ---- Multiplying ---- */

/* Products of one size. `select`, which a single one does without, turns a copy of the first into
 * any of them. [any thread] */
typedef struct quant_batch {
    quant_product first;
    int64_t count;
    void (*select)(const void *context, int64_t item, quant_product *product);
    const void *context;
    void *panels; /* starts as NULL, and keeps scratch memory for further batches of this depth */
} quant_batch;

POLL_RESULT oph_code quant_multiply(oph_call *call, quant_batch *batch);

/* In `infer`: checks that an input, if present, has one element, or else a vector of `size`. */
oph_code quant_check_vector(oph_call *call, const char *name, int64_t input, oph_dim size);

#endif
