/* What the kernels of this folder share: operands in the type that they compute in, scratch arrays
 * and broadcasting. */
#ifndef STD_NN_OPERAND_H
#define STD_NN_OPERAND_H

#include "common.h"

/* A 16-bit float is computed in float32, and rounded once at the end. */
static inline oph_dtype nn_working_dtype(oph_dtype dtype) {
    return dtype == OPH_FLOAT16 || dtype == OPH_BFLOAT16 ? OPH_FLOAT32 : dtype;
}

/* The address of an element. */
static inline void *nn_at(oph_dtype dtype, const void *data, int64_t index) {
    return (char *)data + index * oph_dtype_size(dtype);
}

static inline int64_t nn_divide_up(int64_t count, int64_t part) {
    return count / part + (count % part != 0);
}

static inline int64_t nn_round_up(int64_t count, int64_t unit) {
    return nn_divide_up(count, unit) * unit;
}

/* Scratch memory for `rows` by `columns` elements, or NULL; a size that overflows fails too. */
void *nn_scratch(oph_call *call, oph_dtype dtype, int64_t rows, int64_t columns);

/* The elements of a tensor in its working type, or NULL for a NULL tensor. */
oph_code nn_read(oph_call *call, const oph_tensor *tensor, const void **out_data);

/* Where to compute an output in its working type, or NULL for a NULL tensor. nn_commit then makes
 * those elements the output's. */
oph_code nn_draft(oph_call *call, const oph_tensor *output, void **out_data);
void nn_commit(const oph_tensor *output, const void *data);

/* Element `index` of a tensor of any float type. */
double nn_element(const oph_tensor *tensor, int64_t index);

/* Which element of a tensor with `from_shape` lands at `index` when it is broadcast to `shape`. */
int64_t nn_broadcast_source(int64_t index, int32_t rank, const int64_t *shape, int32_t from_rank,
                            const int64_t *from_shape);

/* For a batch of `shape`, to which matrices of `each` elements in a batch of `own_shape` are
 * broadcast: where each item's matrix begins. The list is in scratch memory. */
oph_code nn_batch_starts(oph_call *call, int32_t rank, const int64_t *shape, int32_t own_rank,
                         const int64_t *own_shape, int64_t each, const int64_t **out_starts);

#endif
