/* The gradient of LSTM.
 *
 * The steps that each sequence really takes are gathered into rows: those of its first step, then
 * those of its second, with the longest sequences first. So the sequences of a step are the first
 * ones of the step before, and padding is never read. Only the gradient of the state needs a
 * product for each step; the others take all rows at once. */
#include <math.h>
#include <stdlib.h>

#include "basic/binary_loops.h"
#include "basic/reduce_loops.h"
#include "nn/layer.h"
#include "ops.h"
#include "products.h"
#include "simd/reals.h"
#include "terms.h"

enum { GATES = NN_LSTM };

static oph_code refuse(oph_call *call, const char *attribute) {
    return oph_fail(call, OPH_UNSUPPORTED, "LSTM has a gradient only with the default \"%s\"",
                    attribute);
}

oph_code grad_lstm_infer(oph_call *call) {
    STD_TRY(grad_infer(call));
    nn_layer layer;
    STD_TRY(nn_layer_read(call, NN_LSTM, &layer));
    for (const nn_cell *cell = layer.cells; cell < layer.cells + layer.directions; cell++) {
        if (cell->clip < INFINITY) return refuse(call, "clip");
        if (cell->input_forget) return refuse(call, "input_forget");
        for (int i = 0; i < 3; i++) {
            if (cell->activations[i].kind != (i == 0 ? NN_SIGMOID : NN_TANH))
                return refuse(call, "activations");
        }
    }
    return OPH_OK;
}

/* ---- The gates of one row ---- */

typedef struct gate_rows {
    const void *gates, *c_before, *tanh_c, *peepholes, *h_grad;
    void *c_grad;     /* of the new cell state; it becomes that of the old one */
    void *gates_grad; /* of their sums */
} gate_rows;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and attributes
#define GATE_LOOP(name, target, T)                                                                 \
    target static inline void name##_apart(const gate_rows *rows, int64_t count, T *restrict in,   \
                                           T *restrict out, T *restrict forget,                    \
                                           T *restrict candidate, T *restrict c_grad) {            \
        const T *c_before = rows->c_before, *tanh_c = rows->tanh_c, *h_grad = rows->h_grad;        \
        const T *gates = rows->gates, *peepholes = rows->peepholes;                                \
        for (int64_t j = 0; j < count; j++) {                                                      \
            const T i = gates[j], o = gates[count + j], f = gates[2 * count + j];                  \
            const T g = gates[3 * count + j], t = tanh_c[j];                                       \
            out[j] = h_grad[j] * t * o * (1 - o);                                                  \
            const T c = c_grad[j] + h_grad[j] * o * (1 - t * t) + out[j] * peepholes[count + j];   \
            in[j] = c * g * i * (1 - i);                                                           \
            forget[j] = c * c_before[j] * f * (1 - f);                                             \
            candidate[j] = c * i * (1 - g * g);                                                    \
            c_grad[j] = c * f + in[j] * peepholes[j] + forget[j] * peepholes[2 * count + j];       \
        }                                                                                          \
    }                                                                                              \
    target static void name(const gate_rows *rows, int64_t count) {                                \
        T *sums = rows->gates_grad;                                                                \
        name##_apart(rows, count, sums, sums + count, sums + 2 * count, sums + 3 * count,          \
                     rows->c_grad);                                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

STD_DEFINE_VECTORISED(GATE_LOOP, gates, float)
GATE_LOOP(gates_float64, , double)
static void (*const gate_loops[STD_LOOP_KINDS])(const gate_rows *rows, int64_t count) = {
    STD_VECTORISED(gates), [STD_FLOAT64] = gates_float64};

/* ---- A run ---- */

typedef struct sequence {
    int64_t length, index;
} sequence;

typedef struct run {
    oph_call *call;
    nn_layer layer;
    oph_dtype dtype;
    int64_t features, hidden;
    const void *in[LSTM_GRAD_INPUT_COUNT];
    void *out[LSTM_GRAD_OUTPUT_COUNT];

    sequence *sequences; /* the longest first */
    int64_t *starts;     /* the first row of each step, and then the number of rows */
    int64_t longest, row_count;

    /* For each row: */
    void *x, *h_before, *gates_grad;
    /* For each sequence: */
    void *tanh_c, *h_grad, *c_grad;
    void *zeros; /* [GATES, hidden] */

    int64_t direction, step;
} run;

/* Row `index` of rows of `hidden` elements, or NULL if there are none. */
static void *row_at(const run *self, const void *rows, int64_t index) {
    return rows ? nn_at(self->dtype, rows, index * self->hidden) : NULL;
}

static void copy(const run *self, void *to, const void *from, int64_t count) {
    std_move(to, from ? from : self->zeros, count * oph_dtype_size(self->dtype));
}

static void add(const run *self, void *to, const void *from, int64_t count) {
    std_binary_add.loops[std_loop_kind_of(self->dtype)]((std_operand){to, 1},
                                                        (std_operand){from, 1}, to, count);
}

static int64_t active_at(const run *self, int64_t step) {
    return self->starts[step + 1] - self->starts[step];
}

/* Where step `step` of the `i`th longest sequence lies in X and Y, and its row in a state. */
static int64_t time_of(const run *self, int64_t i, int64_t step) {
    const bool backwards = self->layer.reverse || self->direction == 1;
    return backwards ? self->sequences[i].length - 1 - step : step;
}

static void *input_at(const run *self, const void *x, int64_t i, int64_t step) {
    const int64_t index = self->sequences[i].index, time = time_of(self, i, step);
    const int64_t row = self->layer.batch_first ? index * self->layer.steps + time
                                                : time * self->layer.batch + index;
    return nn_at(self->dtype, x, row * self->features);
}

static int64_t output_row(const run *self, int64_t i, int64_t step) {
    return nn_layer_output_row(&self->layer, self->direction, self->sequences[i].index,
                               time_of(self, i, step));
}

static void *output_at(const run *self, const void *y, int64_t i, int64_t step) {
    return row_at(self, y, output_row(self, i, step));
}

static void *state_at(const run *self, const void *state, int64_t i) {
    const int64_t index = self->sequences[i].index;
    return row_at(self, state, nn_layer_state_row(&self->layer, self->direction, index));
}

static const void *gates_at(const run *self, int64_t i, int64_t step) {
    return row_at(self, self->in[LSTM_KEPT_GATES], LSTM_KEPT_ROWS * output_row(self, i, step));
}

/* The cell state after a step, where step -1 gives the initial one. */
static const void *cell_at(const run *self, int64_t i, int64_t step) {
    if (step >= 0) return row_at(self, gates_at(self, i, step), GATES);
    return self->in[NN_INITIAL_C] ? state_at(self, self->in[NN_INITIAL_C], i) : self->zeros;
}

/* This direction's W or R, or its gradient. */
static void *weights_at(const run *self, const void *all, int64_t depth) {
    return row_at(self, all, self->direction * GATES * depth);
}

/* ---- Back through the steps ---- */

static void gather_rows(const run *self) {
    for (int64_t i = 0; i < self->layer.batch; i++) {
        copy(self, row_at(self, self->h_grad, i), state_at(self, self->in[LSTM_Y_H_GRAD], i),
             self->hidden);
        copy(self, row_at(self, self->c_grad, i), state_at(self, self->in[LSTM_Y_C_GRAD], i),
             self->hidden);
    }
    for (int64_t step = 0, row = 0; step < self->longest; step++) {
        for (int64_t i = 0; i < active_at(self, step); i++, row++) {
            if (self->features > 0) {
                copy(self, nn_at(self->dtype, self->x, row * self->features),
                     input_at(self, self->in[NN_X], i, step), self->features);
            }
            copy(self, row_at(self, self->h_before, row),
                 step > 0 ? output_at(self, self->in[LSTM_Y], i, step - 1)
                          : state_at(self, self->in[NN_INITIAL_H], i),
                 self->hidden);
        }
    }
}

static void reverse_gates(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const run *self = context;
    const int64_t step = self->step;
    const void *peepholes = row_at(self, self->in[NN_P], 3 * self->direction);
    for (int64_t i = begin; i < end; i++) {
        void *h_grad = row_at(self, self->h_grad, i), *tanh_c = row_at(self, self->tanh_c, i);
        if (self->in[LSTM_Y_GRAD])
            add(self, h_grad, output_at(self, self->in[LSTM_Y_GRAD], i, step), self->hidden);
        nn_activate((nn_activation){.kind = NN_TANH}, self->dtype, cell_at(self, i, step), tanh_c,
                    self->hidden);
        const gate_rows rows = {
            .gates = gates_at(self, i, step),
            .c_before = cell_at(self, i, step - 1),
            .tanh_c = tanh_c,
            .peepholes = peepholes ? peepholes : self->zeros,
            .h_grad = h_grad,
            .c_grad = row_at(self, self->c_grad, i),
            .gates_grad = row_at(self, self->gates_grad, GATES * (self->starts[step] + i))};
        gate_loops[std_loop_kind_of(self->dtype)](&rows, self->hidden);
    }
}

static oph_code reverse_steps(run *self) {
    const int64_t width = GATES * self->hidden;
    nn_product product = {
        .dtype = self->dtype,
        .columns = self->hidden,
        .depth = width,
        .a.stride = width,
        .b = {weights_at(self, self->in[NN_R], self->hidden), .stride = self->hidden},
        .c = self->h_grad,
        .c_stride = self->hidden};
    STD_TRY(grad_pack(self->call, &product));
    poller poll = {.call = self->call};
    for (self->step = self->longest - 1; self->step >= 0; self->step--) {
        product.rows = active_at(self, self->step);
        product.a.data = row_at(self, self->gates_grad, GATES * self->starts[self->step]);
        STD_TRY(polled_for(self->call, product.rows, 8 * width, reverse_gates, self));
        if (self->step > 0 || self->out[LSTM_H_GRAD]) STD_TRY(nn_multiply(self->call, &product));
        STD_TRY(
            poll_after(&poll, STD_INDEXED_WORK * product.rows * width + nn_product_work(&product)));
    }
    return OPH_OK;
}

/* ---- From the gradients of the gates to those of the inputs ---- */

static oph_code set_weights(const run *self, int64_t output, const void *rows, int64_t depth) {
    if (!self->out[output]) return OPH_OK;
    const int64_t width = GATES * self->hidden;
    return grad_multiply(self->call,
                         (nn_product){self->dtype, width, depth, self->row_count,
                                      .a = {self->gates_grad, width, .transposed = true},
                                      .b = {rows, .stride = depth},
                                      .c = weights_at(self, self->out[output], depth),
                                      .c_stride = depth});
}

static oph_code set_biases(const run *self) {
    void *biases = row_at(self, self->out[LSTM_B_GRAD], 2 * self->direction * GATES);
    if (!biases) return OPH_OK;
    const int64_t shape[] = {self->row_count, GATES * self->hidden};
    const oph_tensor gates = {
        .data = self->gates_grad, .dtype = self->dtype, .rank = 2, .shape = shape};
    const oph_tensor sums = {.data = biases, .dtype = self->dtype, .rank = 1, .shape = shape + 1};
    STD_TRY(std_reduce_along(self->call, &std_reduction_sum, &gates, grad_axes(0, 1), &sums));
    copy(self, row_at(self, biases, GATES), biases, shape[1]);
    return OPH_OK;
}

static void add_to_peepholes(const run *self) {
    for (int64_t step = 0, row = 0; step < self->longest; step++) {
        for (int64_t i = 0; i < active_at(self, step); i++, row++) {
            for (int gate = NN_INPUT_GATE; gate < NN_CELL_GATE; gate++) {
                const void *c = cell_at(self, i, gate == NN_OUTPUT_GATE ? step : step - 1);
                reals_add_product(
                    self->dtype, row_at(self, self->gates_grad, GATES * row + gate), c,
                    row_at(self, self->out[LSTM_P_GRAD], 3 * self->direction + gate), self->hidden);
            }
        }
    }
}

/* It overwrites the gathered rows of X. */
static oph_code add_to_x(const run *self) {
    const int64_t width = GATES * self->hidden, features = self->features;
    if (!self->out[LSTM_X_GRAD] || features == 0) return OPH_OK;
    STD_TRY(grad_multiply(self->call, (nn_product){self->dtype, self->row_count, features, width,
                                                   .a = {self->gates_grad, .stride = width},
                                                   .b = {weights_at(self, self->in[NN_W], features),
                                                         .stride = features},
                                                   .c = self->x, .c_stride = features}));
    for (int64_t step = 0, row = 0; step < self->longest; step++) {
        for (int64_t i = 0; i < active_at(self, step); i++, row++) {
            add(self, input_at(self, self->out[LSTM_X_GRAD], i, step),
                nn_at(self->dtype, self->x, row * features), features);
        }
    }
    return OPH_OK;
}

/* A sequence with no steps ends in zeros, so its initial state keeps a gradient of zero. */
static void set_initial_state(const run *self, int64_t output, const void *gradient) {
    for (int64_t i = 0; self->out[output] && i < active_at(self, 0); i++)
        copy(self, state_at(self, self->out[output], i), row_at(self, gradient, i), self->hidden);
}

static oph_code run_direction(run *self) {
    gather_rows(self);
    STD_TRY(reverse_steps(self));
    set_initial_state(self, LSTM_H_GRAD, self->h_grad);
    set_initial_state(self, LSTM_C_GRAD, self->c_grad);
    if (self->out[LSTM_P_GRAD]) add_to_peepholes(self);
    STD_TRY(set_biases(self));
    STD_TRY(set_weights(self, LSTM_W_GRAD, self->x, self->features));
    STD_TRY(set_weights(self, LSTM_R_GRAD, self->h_before, self->hidden));
    return add_to_x(self);
}

/* ---- Setting up ---- */

static int longer_first(const void *left, const void *right) {
    const sequence *a = left, *b = right;
    if (a->length != b->length) return a->length > b->length ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static oph_code order_sequences(run *self, const oph_tensor *lengths) {
    self->sequences = std_scratch(self->call, self->layer.batch, sizeof(sequence));
    self->starts =
        self->sequences ? std_scratch(self->call, self->layer.steps + 1, sizeof(int64_t)) : NULL;
    if (!self->starts) return OPH_OUT_OF_MEMORY;
    for (int64_t i = 0; i < self->layer.batch; i++)
        self->sequences[i] = (sequence){lengths ? oph_i32(lengths)[i] : self->layer.steps, i};
    qsort(self->sequences, (size_t)self->layer.batch, sizeof(sequence), longer_first);
    self->longest = self->sequences[0].length;
    self->starts[0] = 0;
    for (int64_t step = 0, active = self->layer.batch; step < self->longest; step++) {
        while (self->sequences[active - 1].length <= step) active--;
        self->starts[step + 1] = self->starts[step] + active;
    }
    self->row_count = self->starts[self->longest];
    return OPH_OK;
}

static oph_code allocate(run *self) {
    const int64_t rows = self->row_count, batch = self->layer.batch, hidden = self->hidden;
    const struct {
        void **data;
        int64_t rows, columns;
    } arrays[] = {
        {&self->x, rows, self->features},
        {&self->h_before, rows, hidden},
        {&self->gates_grad, rows, GATES * hidden},
        {&self->tanh_c, batch, hidden},
        {&self->h_grad, batch, hidden},
        {&self->c_grad, batch, hidden},
        {&self->zeros, GATES, hidden},
    };
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) {
        *arrays[i].data = nn_scratch(self->call, self->dtype, arrays[i].rows, arrays[i].columns);
        if (!*arrays[i].data) return OPH_FAILED;
    }
    memset(self->zeros, 0, (size_t)(GATES * hidden * oph_dtype_size(self->dtype)));
    return OPH_OK;
}

oph_code grad_lstm(oph_call *call) {
    const oph_tensor *x = oph_input(call, NN_X), *lengths = oph_input(call, NN_SEQUENCE_LENS);
    run self = {.call = call,
                .dtype = nn_working_dtype(x->dtype),
                .features = x->shape[2],
                .hidden = oph_input(call, NN_R)->shape[2]};
    STD_TRY(nn_layer_start(call, NN_LSTM, &self.layer));
    for (int i = 0; i < LSTM_GRAD_INPUT_COUNT; i++)
        STD_TRY(nn_read(call, oph_input(call, i), &self.in[i]));
    for (int i = 0; i < LSTM_GRAD_OUTPUT_COUNT; i++)
        STD_TRY(grad_zeros(call, oph_output(call, i), &self.out[i]));

    if (oph_count(oph_input(call, LSTM_Y)) > 0) STD_TRY(order_sequences(&self, lengths));
    if (self.row_count > 0) STD_TRY(allocate(&self));
    for (; self.row_count > 0 && self.direction < self.layer.directions; self.direction++)
        STD_TRY(run_direction(&self));
    for (int i = 0; i < LSTM_GRAD_OUTPUT_COUNT; i++) nn_commit(oph_output(call, i), self.out[i]);
    return OPH_OK;
}
