/* Runs Einsum. It joins the inputs from left to right, each time by one batch of matrix products.
 */
#include "basic/reduce_loops.h"
#include "basic/walk.h"
#include "equation.h"
#include "ops.h"
#include "product.h"

/* A tensor as a view by labels. It does not vary along a label whose step is zero, as where its
 * size is 1; and a label that its term repeats steps along the diagonal. */
typedef struct view {
    const void *data;
    int64_t steps[NN_LABELS];
} view;

typedef struct run {
    oph_call *call;
    oph_dtype dtype; /* the working type */
    nn_equation equation;
    /* For each label, the last input that varies along it; for the output's, the count of inputs.
     */
    int64_t last_use[NN_LABELS];
} run;

/* ---- Orders of labels ---- */

static void append(nn_term *order, const nn_term *more) {
    for (int32_t i = 0; i < more->rank; i++) order->labels[order->rank++] = more->labels[i];
}

static nn_term joined(nn_term first, const nn_term *second, const nn_term *third) {
    append(&first, second);
    if (third) append(&first, third);
    return first;
}

static int64_t count_of(const run *self, const nn_term *order) {
    int64_t count = 1;
    for (int32_t i = 0; i < order->rank; i++) count *= self->equation.sizes[order->labels[i]];
    return count;
}

static view dense_view(const run *self, const void *data, const nn_term *order) {
    view dense = {.data = data};
    int64_t step = 1;
    for (int32_t i = order->rank - 1; i >= 0; i--) {
        dense.steps[order->labels[i]] = step;
        step *= self->equation.sizes[order->labels[i]];
    }
    return dense;
}

/* Copies a view, with its labels in `order`, to `room`. If that is NULL, it gives the view's own
 * elements where they lie so already, and otherwise a copy in scratch memory. */
static oph_code arrange(const run *self, const view *from, const nn_term *order, void *room,
                        const void **out_data) {
    std_walk walk;
    std_walk_start(&walk);
    for (int32_t i = order->rank - 1; i >= 0; i--) {
        const int32_t label = order->labels[i];
        std_walk_add(&walk, self->equation.sizes[label],
                     (std_offsets){{walk.count, from->steps[label]}});
    }
    *out_data = from->data;
    if (!room && walk.rank <= 1 && walk.axes[0].step.of[1] == 1) return OPH_OK;
    if (!room) room = nn_scratch(self->call, self->dtype, 1, walk.count);
    if (!room) return OPH_FAILED;
    *out_data = room;
    return std_walk_copy(self->call, &walk, room, from->data, oph_dtype_size(self->dtype));
}

/* ---- Sums and products ---- */

/* Sums `part` over the labels that neither `other` nor anything after `input` has. */
static oph_code sum_alone(const run *self, view *part, const view *other, int64_t input) {
    nn_term kept = {0}, summed = {0};
    for (int32_t label = 0; label < NN_LABELS; label++) {
        nn_term *order = other->steps[label] || self->last_use[label] > input ? &kept : &summed;
        if (part->steps[label]) order->labels[order->rank++] = label;
    }
    if (summed.rank == 0) return OPH_OK;
    const nn_term order = joined(kept, &summed, NULL);
    const int64_t shape[] = {count_of(self, &kept), count_of(self, &summed)};
    const void *arranged;
    STD_TRY(arrange(self, part, &order, NULL, &arranged));
    const oph_tensor rows = {(void *)arranged, .dtype = self->dtype, .rank = 2, .shape = shape};
    oph_tensor sums = {.dtype = self->dtype, .rank = 1, .shape = shape};
    sums.data = nn_scratch(self->call, self->dtype, 1, shape[0]);
    if (!sums.data) return OPH_FAILED;
    *part = dense_view(self, sums.data, &kept);
    return std_reduce_along(self->call, &std_reduction_sum, &rows, 1 << 1, &sums);
}

/* A batch of dense matrices, whose axes are the three orders. */
static oph_code lay_out(const run *self, const view *from, const nn_term *const axes[3],
                        nn_matrix *out_matrix) {
    const nn_term order = joined(*axes[0], axes[1], axes[2]);
    const int64_t batch = count_of(self, axes[0]), stride = count_of(self, axes[2]);
    int64_t *starts = nn_scratch(self->call, OPH_INT64, 1, batch);
    if (!starts) return OPH_FAILED;
    const int64_t each = count_of(self, axes[1]) * stride;
    for (int64_t i = 0; i < batch; i++) starts[i] = i * each;
    *out_matrix = (nn_matrix){.stride = stride, .starts = starts};
    return arrange(self, from, &order, NULL, &out_matrix->data);
}

/* Multiplies `left` by `right`, which is `input`, and sums over what nothing later has. */
static oph_code join(const run *self, view *left, view right, int64_t input) {
    STD_TRY(sum_alone(self, left, &right, input));
    STD_TRY(sum_alone(self, &right, left, input));
    nn_term batch = {0}, rows = {0}, columns = {0}, depth = {0};
    for (int32_t label = 0; label < NN_LABELS; label++) {
        if (!left->steps[label] && !right.steps[label]) continue;
        nn_term *order = self->last_use[label] > input ? &batch : &depth;
        if (!right.steps[label]) order = &rows;
        if (!left->steps[label]) order = &columns;
        order->labels[order->rank++] = label;
    }
    nn_product product = {.dtype = self->dtype,
                          .rows = count_of(self, &rows),
                          .columns = count_of(self, &columns),
                          .depth = count_of(self, &depth),
                          .c_stride = count_of(self, &columns),
                          .batch = count_of(self, &batch)};
    STD_TRY(lay_out(self, left, (const nn_term *[]){&batch, &rows, &depth}, &product.a));
    STD_TRY(lay_out(self, &right, (const nn_term *[]){&batch, &depth, &columns}, &product.b));
    product.c = nn_scratch(self->call, self->dtype, product.batch * product.rows, product.columns);
    if (!product.c) return OPH_FAILED;
    const nn_term order = joined(batch, &rows, &columns);
    *left = dense_view(self, product.c, &order);
    return nn_multiply(self->call, &product);
}

/* ---- The op ---- */

static oph_code read_input(run *self, int64_t input, view *out_view) {
    const oph_tensor *tensor = oph_input(self->call, input);
    nn_term term;
    STD_TRY(nn_equation_read_input(&self->equation, tensor->rank, tensor->shape, &term));
    *out_view = (view){.data = std_elements_as(self->call, tensor, self->dtype)};
    for (int32_t i = 0; i < tensor->rank; i++) {
        if (tensor->shape[i] == 1) continue;
        out_view->steps[term.labels[i]] += std_product(tensor->shape, i + 1, tensor->rank);
        self->last_use[term.labels[i]] = input;
    }
    return out_view->data ? OPH_OK : OPH_FAILED;
}

static oph_code write_output(const run *self, const view *result, const nn_term *order) {
    const oph_tensor *output = oph_output(self->call, 0);
    const bool converts = output->dtype != self->dtype;
    const void *data;
    STD_TRY(arrange(self, result, order, converts ? NULL : output->data, &data));
    return converts ? std_convert_polled(self->call, self->dtype, data, output) : OPH_OK;
}

oph_code nn_einsum(oph_call *call) {
    const oph_tensor *output = oph_output(call, 0);
    for (int64_t i = 0; i < call->input_count; i++) {
        if (oph_count(oph_input(call, i)) > 0) continue;
        return std_fill_polled(call, output->data, std_zero(output->dtype), oph_count(output),
                               oph_dtype_size(output->dtype));
    }
    run self = {.call = call, .dtype = std_working_dtype(output->dtype)};
    nn_equation_start(call, &self.equation);
    view *inputs = std_scratch(call, call->input_count, sizeof *inputs);
    if (!inputs) return OPH_FAILED;
    poller poll = {.call = call};
    for (int64_t i = 0; i < call->input_count; i++) {
        STD_TRY(read_input(&self, i, &inputs[i]));
        STD_TRY(poll_after(&poll, oph_bytes(oph_input(call, i))));
    }
    nn_term order;
    STD_TRY(nn_equation_read_output(&self.equation, &order));
    for (int32_t i = 0; i < order.rank; i++) self.last_use[order.labels[i]] = call->input_count;

    STD_TRY(sum_alone(&self, &inputs[0], &(view){0}, 0));
    for (int64_t i = 1; i < call->input_count; i++) {
        STD_TRY(join(&self, &inputs[0], inputs[i], i));
        STD_TRY(oph_cancelled(call));
    }
    return write_output(&self, &inputs[0], &order);
}
