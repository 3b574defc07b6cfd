/* The kernels, which turn a call into jobs, and what they share. They run on the host and know
 * nothing of CUDA. The op's own shape function has checked the attributes and shapes by then. */
#ifndef CUDA_KERNELS_H
#define CUDA_KERNELS_H

#include "../../shared/gradient_ops.h"
#include "../backend.h"

/* For a plugin's descriptor. */
extern const oph_kernel *const device_kernels[];

typedef oph_code kernel(oph_call *call);

/* `user_data` is a function, whose alpha and beta the attributes of those names replace. */
kernel compute_unary, compute_fold;
kernel compute_clip, compute_gelu, compute_mean, compute_where;

kernel compute_transpose, compute_expand, compute_tile, compute_slice, compute_concat;
kernel compute_split, compute_constant_of_shape;

/* `user_data` is a bool: whether the op is GatherElements. */
kernel compute_gather;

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

/* ---- The kernels of std's gradient ops ---- */

/* `user_data` is a function of the gradient and of the forward value, with the op's alpha. */
kernel compute_unary_grad;

/* The gradient of an operand is that of the result, put through up to two functions whose second
 * argument is one of the operands, and summed over the axes along which it was broadcast. */
enum { NO_OPERAND = -1 };
typedef struct binary_rule {
    int stage_count;
    struct {
        function_kind kind;
        int operand;
    } stages[2];
} binary_rule;

/* `user_data` is two binary_rules. */
kernel compute_binary_grad;

/* Each has its forward kernel's `user_data`. */
kernel compute_reduce_grad, compute_softmax_grad, compute_gather_grad;

kernel compute_sum_grad, compute_mean_grad, compute_expand_grad, compute_transpose_grad;
kernel compute_slice_grad, compute_concat_grad, compute_matmul_grad, compute_gemm_grad;
kernel compute_lstm_grad, compute_where_grad;

/* ---- Arguments ---- */

static inline int64_t size_of_axes(const oph_tensor *tensor, int32_t begin, int32_t end) {
    int64_t size = 1;
    for (int32_t axis = begin; axis < end; axis++) size *= tensor->shape[axis];
    return size;
}

static inline int64_t most(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline oph_tensor floats_at(const float *data, int32_t rank, const int64_t *shape) {
    return (oph_tensor){(void *)data, .rank = rank, .dtype = OPH_FLOAT32, .shape = shape};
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

/* Queues result = condition ? x : y, with broadcasting; NULL stands for zero. */
oph_code choose_tensors(oph_call *call, const oph_tensor *result, const oph_tensor *condition,
                        const oph_tensor *x, const oph_tensor *y);

oph_code fill_floats(oph_call *call, float *result, int64_t count, float value);
oph_code fill_zeros(oph_call *call, const oph_tensor *result); /* which may be NULL */

/* The call's one block of scratch memory on the device, or NULL. */
float *scratch_floats(oph_call *call, int64_t count);

/* ---- Reductions, in reductions.c ---- */

/* For a Reduce op or its gradient: bit i is set if axis i is reduced. */
uint64_t reduced_axes(oph_call *call);

/* For a softmax or its gradient: the input as [outer, length, inner]. */
void softmax_shape(oph_call *call, int64_t out_shape[3]);

/* Sums `terms` over the axes along which `result` broadcasts to them, working in `room`, which has
 * sum_room's number of floats. A NULL `result` is skipped. */
int64_t sum_room(const oph_tensor *result, const oph_tensor *terms);
oph_code sum_to(oph_call *call, const oph_tensor *result, const oph_tensor *terms, float *room);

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
