/* Element types, shapes and inferred types: checking, copying and putting them in words. */
#ifndef OPHOST_TENSOR_TYPE_H
#define OPHOST_TENSOR_TYPE_H

#include <assert.h>

#include "base/arena.h"
#include "base/text.h"
#include "tensor/dtype.h"

/* A set of element types has a bit for each row of the table. */
typedef uint32_t dtype_set;
_Static_assert(DTYPE_COUNT <= 8 * sizeof(dtype_set), "a bit for each type");

/* The set of one type; empty for one that is not in the table. */
static inline dtype_set dtype_bit(oph_dtype dtype) {
    int index = dtype_index(dtype);
    return index < 0 ? 0 : (dtype_set)1 << index;
}

/* Whether it is one of the types in which shapes are worked out. */
static inline bool dtype_can_hold_shape(oph_dtype dtype) {
    return dtype == OPH_INT64 || dtype == OPH_INT32 || dtype == OPH_BOOL;
}

/* Checks the rank, the dimensions and that the size does not overflow, and gives that size. */
MUST_USE oph_error *shape_bytes(oph_dtype dtype, int32_t rank, const int64_t *shape,
                                size_t *out_bytes);

static inline bool shape_equal(const oph_tensor *a, int32_t rank, const int64_t *shape) {
    if (a->rank != rank) return false;
    for (int32_t i = 0; i < rank; i++)
        if (a->shape[i] != shape[i]) return false;
    return true;
}

/* The names behind named dimensions: OPH_DIM_UNKNOWN + 1 + i is called items[i]. */
typedef LIST(const char *) symbol_list;

/* The name of a dimension, or NULL. `symbols` may be NULL. */
const char *symbol_name(const symbol_list *symbols, oph_dim dim);

/* Append "[N, 3, ?]" or "float32[N, 3, ?]", and return the whole text. Names come from the type's
 * `dim_names` or from `symbols`, which may be NULL. */
const char *shape_format(struct text *text, int32_t rank, const oph_dim *dims,
                         const symbol_list *symbols);
const char *type_format(struct text *text, const oph_type *type, const symbol_list *symbols);

/* The same, in a buffer that lasts until the end of the enclosing block. */
#define SHAPE_TEXT(rank, dims, symbols) shape_format(TEXT(256), rank, dims, symbols)
#define TYPE_TEXT(type, symbols) type_format(TEXT(256), type, symbols)

/* These borrow the dimensions. */
static inline oph_type type_make(oph_dtype dtype, int32_t rank, const oph_dim *dims) {
    return (oph_type){.size = sizeof(oph_type), .dtype = dtype, .rank = rank, .dims = dims};
}
static inline oph_type type_of(const oph_tensor *tensor) {
    return type_make(tensor->dtype, tensor->rank, tensor->shape);
}

static inline oph_type type_of_handle(const char *resource_type) {
    return (oph_type){
        .size = sizeof(oph_type), .dtype = OPH_HANDLE, .resource_type = resource_type};
}

/* A type of known rank with one axis more, or less. It borrows `out_dims`, which has the room. */
static inline oph_type type_with_axis(oph_type type, int32_t axis, oph_dim size,
                                      oph_dim *out_dims) {
    assert(axis >= 0 && axis <= type.rank);
    for (int32_t i = 0; i <= type.rank; i++)
        out_dims[i] = i == axis ? size : type.dims[i - (i > axis)];
    return type_make(type.dtype, type.rank + 1, out_dims);
}

static inline oph_type type_without_axis(oph_type type, int32_t axis, oph_dim *out_dims) {
    assert(axis >= 0 && axis < type.rank);
    for (int32_t i = 0; i + 1 < type.rank; i++) out_dims[i] = type.dims[i + (i >= axis)];
    return type_make(type.dtype, type.rank - 1, out_dims);
}

/* Checks a type from the embedder or a file, and copies it. NULL stays NULL. */
MUST_USE oph_error *type_copy(struct arena *arena, const oph_type *type, const oph_type **out_copy);

#endif
