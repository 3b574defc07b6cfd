/* The kernels, which turn a call into jobs, and what they share. They run on the host and know
 * nothing of CUDA. The op's own shape function has checked the attributes and shapes by then. */
#ifndef CUDA_KERNELS_H
#define CUDA_KERNELS_H

#include "../backend.h"

/* For a plugin's descriptor. */
extern const oph_kernel *const device_kernels[];

typedef oph_code kernel(oph_call *call);

/* `user_data` is a function, whose alpha and beta the attributes of those names replace. */
kernel compute_unary, compute_fold;
kernel compute_clip, compute_gelu, compute_mean;

kernel compute_transpose, compute_expand, compute_tile, compute_slice, compute_concat;
kernel compute_split, compute_gather, compute_constant_of_shape;

/* Each element goes through `before`, the results are joined, and the total goes through `after`,
 * whose alpha is the number of elements. */
typedef struct reduction {
    function_kind before, join, after;
    float of_nothing;
} reduction;

/* `user_data` is a reduction. */
kernel compute_reduce;

typedef struct softmax_form {
    bool logarithm;
    bool flattens; /* it spans every axis from `axis` on */
} softmax_form;

/* `user_data` is a softmax_form. */
kernel compute_softmax;

kernel compute_matmul, compute_gemm, compute_rnn, compute_gru, compute_lstm, compute_transition;

/* ---- Arguments ---- */

static inline int64_t size_of_axes(const oph_tensor *tensor, int32_t begin, int32_t end) {
    int64_t size = 1;
    for (int32_t axis = begin; axis < end; axis++) size *= tensor->shape[axis];
    return size;
}

static inline int32_t front_axis(int64_t axis, int32_t rank) {
    return (int32_t)(axis < 0 ? axis + rank : axis);
}

/* An element of an int32 or int64 tensor in host memory. */
static inline int64_t integer_at(const oph_tensor *tensor, int64_t index) {
    return tensor->dtype == OPH_INT64 ? oph_i64(tensor)[index] : oph_i32(tensor)[index];
}

/* The int attribute `name`, or zero if this version of the op has none. */
static inline int64_t int_or_zero(oph_call *call, const char *name) {
    const oph_attribute *attribute = oph_find_attribute(call, name);
    return attribute ? attribute->ints[0] : 0;
}

/* ---- Walks, in walk.c ---- */

/* Adds an axis outside those that are there, merging the two where the steps allow. The walk must
 * be over a result that is not empty. */
void walk_add(walk *path, int64_t size, offsets steps);
int64_t walk_count(const walk *path);

/* Adds the axes of a dense `result` to which `x` and `y` are broadcast; `y` may be NULL. */
void walk_broadcast(walk *path, const oph_tensor *result, const oph_tensor *x, const oph_tensor *y);

/* Adds the axes of a dense result whose axis i is axis order[i] of `x`. */
void walk_permute(walk *path, const oph_tensor *x, const int32_t *order);

/* Queues result = applied(x, y), with broadcasting; `y` may be NULL. */
oph_code map_tensors(oph_call *call, function applied, const oph_tensor *result,
                     const oph_tensor *x, const oph_tensor *y);

oph_code fill_floats(oph_call *call, float *result, int64_t count, float value);

/* ---- Products, in products.c ---- */

/* A row-major matrix whose rows, as stored, lie `stride` apart. */
typedef struct matrix {
    const float *data;
    int64_t stride;
    bool transposed;
    int64_t batch_step;
} matrix;

/* result = alpha a b, or that plus result, for [rows, depth] times [depth, columns]. */
typedef struct matrix_product {
    matrix a, b;
    float *result;
    int64_t result_stride; /* above `columns` only if `depth` is not zero */
    int64_t rows, columns, depth;
    int64_t batch; /* zero means one; the results follow each other */
    float alpha;
    bool accumulates;
} matrix_product;

oph_code multiply(oph_call *call, const matrix_product *product);

#endif
