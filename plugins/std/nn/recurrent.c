/* Runs RNN, GRU and LSTM.
 *
 * The inputs of many steps are multiplied by W at once; then each step adds its state times R. A
 * sequence sits out the steps beyond its length, in either direction. */
#include <string.h>

#include "ops.h"
#include "simd/reals.h"
#include "weights.h"

/* ---- A run ---- */

/* About how many rows are multiplied by W at once: enough to hide the reading of W. */
enum { CHUNK_ROWS = 192 };

typedef struct run {
    oph_call *call;
    poller poll;
    nn_layer layer;
    oph_dtype dtype;
    int64_t hidden, gate_count; /* the last is gates * hidden */
    int64_t chunk_steps;
    const void *x; /* [steps, batch, features], whatever the layout */
    nn_weights w, r;
    const void *biases, *peepholes, *initial[2];
    const int32_t *lengths;
    void *y, *final[2], *kept_gates;

    /* Scratch memory: */
    void *states[2]; /* h and c, each [batch, hidden] */
    void *bias;      /* [gate_count] */
    void *chunk;     /* the gates of [chunk_steps, batch] */
    void *reset;     /* GRU's [batch, hidden], on one side of the reset gate or the other */

    /* Where it has got to: */
    int64_t direction, step;
    void *gates; /* [batch, gate_count] */
} run;

static void *row_at(const run *self, const void *rows, int64_t index) {
    return nn_at(self->dtype, rows, index * self->hidden);
}

static void *gates_of(const run *self, int64_t sequence) {
    return nn_at(self->dtype, self->gates, sequence * self->gate_count);
}

/* Copies a row of `hidden` elements, or clears it if `from` is NULL. */
static void copy_row(const run *self, void *to, const void *from) {
    const size_t bytes = (size_t)(self->hidden * oph_dtype_size(self->dtype));
    if (from)
        memcpy(to, from, bytes);
    else
        memset(to, 0, bytes);
}

static int64_t length_of(const run *self, int64_t sequence) {
    return self->lengths ? self->lengths[sequence] : self->layer.steps;
}

static int64_t state_row(const run *self, int64_t sequence) {
    return nn_layer_state_row(&self->layer, self->direction, sequence);
}

static int64_t output_row(const run *self, int64_t sequence) {
    return nn_layer_output_row(&self->layer, self->direction, sequence, self->step);
}

/* The product of `rows` and a part of this direction's weights, which lacks only its result. */
static nn_product times_weights(const run *self, const void *a, int64_t rows, const nn_weights *all,
                                int part) {
    nn_product product = {.dtype = self->dtype,
                          .rows = rows,
                          .a = {.data = a, .stride = all->depth},
                          .c_stride = self->gate_count};
    nn_weights_select(all, self->direction, part, &product);
    return product;
}

/* Adds `state` times a part of R to that part's gates. */
static oph_code add_recurrence(const run *self, const void *state, int part) {
    nn_product product = times_weights(self, state, self->layer.batch, &self->r, part);
    product.c = nn_at(self->dtype, self->gates, part * self->r.columns[0]);
    product.accumulate = true;
    product.from_the_end = self->step % 2;
    return nn_multiply(self->call, &product);
}

/* ---- One step ---- */

/* Half of B, as W's and R's biases follow each other there; or NULL. */
static const void *bias_half(const run *self, int64_t half) {
    if (!self->biases) return NULL;
    return nn_at(self->dtype, self->biases, (2 * self->direction + half) * self->gate_count);
}

static void open_gru_gates(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const run *self = context;
    for (int64_t i = begin; i < end; i++) {
        void *gates = gates_of(self, i), *reset = row_at(self, self->reset, i);
        nn_gru_open_gates(&self->layer.cells[self->direction], gates);
        const void *gate = row_at(self, gates, NN_RESET_GATE);
        if (self->layer.linear_before_reset)
            reals_add_product(self->dtype, gate, reset, row_at(self, gates, NN_HIDDEN_GATE),
                              self->hidden);
        else
            reals_multiply(self->dtype, gate, row_at(self, self->states[0], i), reset,
                           self->hidden);
    }
}

static void keep_gates(const run *self, int64_t sequence, bool active) {
    void *kept = row_at(self, self->kept_gates, LSTM_KEPT_ROWS * output_row(self, sequence));
    for (int gate = 0; gate < LSTM_KEPT_ROWS; gate++) {
        const void *row = gate < NN_LSTM ? row_at(self, gates_of(self, sequence), gate)
                                         : row_at(self, self->states[1], sequence);
        copy_row(self, row_at(self, kept, gate), active ? row : NULL);
    }
}

static void update_states(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const run *self = context;
    const nn_cell *cell = &self->layer.cells[self->direction];
    for (int64_t i = begin; i < end; i++) {
        void *h = row_at(self, self->states[0], i), *gates = gates_of(self, i);
        const bool active = self->step < length_of(self, i);
        if (active && self->layer.kind == NN_RNN) nn_rnn_step(cell, gates, h);
        if (active && self->layer.kind == NN_GRU) nn_gru_step(cell, gates, h);
        if (active && self->layer.kind == NN_LSTM)
            nn_lstm_step(cell, gates, h, row_at(self, self->states[1], i));
        if (self->y) copy_row(self, row_at(self, self->y, output_row(self, i)), active ? h : NULL);
        if (self->kept_gates) keep_gates(self, i, active);
    }
}

static oph_code sum_gru_hidden_gate(run *self) {
    if (self->layer.linear_before_reset) {
        nn_product product = times_weights(self, self->states[0], self->layer.batch, &self->r, 1);
        product.c = self->reset;
        product.c_stride = self->hidden;
        if (self->biases) product.bias = row_at(self, bias_half(self, 1), NN_HIDDEN_GATE);
        STD_TRY(nn_multiply(self->call, &product));
    }
    STD_TRY(polled_for(self->call, self->layer.batch, 16 * self->gate_count, open_gru_gates, self));
    return self->layer.linear_before_reset ? OPH_OK : add_recurrence(self, self->reset, 1);
}

static bool state_is_zero(const run *self) {
    for (int64_t i = 0; i < self->layer.batch * self->hidden; i++)
        if (real_get(self->dtype, self->states[0], i) != 0) return false;
    return true;
}

/* A first step from a state of zeros has no need to read R. */
static oph_code take_step(run *self, bool first) {
    if (!first || !state_is_zero(self)) STD_TRY(add_recurrence(self, self->states[0], 0));
    if (self->layer.kind == NN_GRU) STD_TRY(sum_gru_hidden_gate(self));
    return polled_for(self->call, self->layer.batch, 16 * self->gate_count, update_states, self);
}

/* ---- One direction ---- */

static void sum_biases(const run *self) {
    const void *of_w = bias_half(self, 0), *of_r = bias_half(self, 1);
    const int64_t shared = self->layer.linear_before_reset ? 2 * self->hidden : self->gate_count;
    for (int64_t i = 0; i < self->gate_count; i++) {
        const double added = i < shared ? real_get(self->dtype, of_r, i) : 0;
        real_set(self->dtype, self->bias, i, real_get(self->dtype, of_w, i) + added);
    }
}

static int64_t step_work(const run *self) {
    enum { ACTIVATION_WORK = 256 };
    return self->layer.batch * self->gate_count * (ACTIVATION_WORK + self->w.depth + self->hidden);
}

static oph_code run_steps(run *self) {
    const bool backwards = self->layer.reverse || self->direction == 1;
    if (self->biases) sum_biases(self);
    for (int64_t done = 0; done < self->layer.steps; done += self->chunk_steps) {
        const int64_t count = std_min(self->chunk_steps, self->layer.steps - done);
        const int64_t first = backwards ? self->layer.steps - done - count : done;
        const void *x = nn_at(self->dtype, self->x, first * self->layer.batch * self->w.depth);
        nn_product product = times_weights(self, x, count * self->layer.batch, &self->w, 0);
        product.c = self->chunk;
        product.bias = self->biases ? self->bias : NULL;
        STD_TRY(nn_multiply(self->call, &product));
        for (int64_t i = 0; i < count; i++) {
            const int64_t index = backwards ? count - 1 - i : i;
            self->step = first + index;
            self->gates =
                nn_at(self->dtype, self->chunk, index * self->layer.batch * self->gate_count);
            STD_TRY(take_step(self, done + i == 0));
            STD_TRY(poll_after(&self->poll, step_work(self)));
        }
    }
    return OPH_OK;
}

/* A sequence with no steps ends in zeros, as it does in ONNX Runtime. */
static oph_code run_direction(run *self) {
    nn_cell *cell = &self->layer.cells[self->direction];
    cell->dtype = self->dtype;
    cell->hidden = self->hidden;
    if (self->peepholes) cell->peepholes = row_at(self, self->peepholes, 3 * self->direction);
    for (int which = 0; which < 2; which++) {
        for (int64_t i = 0; i < self->layer.batch; i++) {
            STD_TRY(poll_after(&self->poll, STD_INDEXED_WORK + 4 * self->hidden));
            const bool given = self->initial[which] && length_of(self, i) > 0;
            copy_row(self, row_at(self, self->states[which], i),
                     given ? row_at(self, self->initial[which], state_row(self, i)) : NULL);
        }
    }
    STD_TRY(run_steps(self));
    for (int which = 0; which < 2; which++) {
        for (int64_t i = 0; self->final[which] && i < self->layer.batch; i++) {
            STD_TRY(poll_after(&self->poll, STD_INDEXED_WORK + 4 * self->hidden));
            copy_row(self, row_at(self, self->final[which], state_row(self, i)),
                     row_at(self, self->states[which], i));
        }
    }
    return OPH_OK;
}

/* ---- Arguments ---- */

static oph_code put_steps_first(run *self) {
    const int64_t bytes = self->w.depth * oph_dtype_size(self->dtype);
    if (bytes == 0) return OPH_OK;
    char *x = nn_scratch(self->call, OPH_UINT8, self->layer.steps * self->layer.batch, bytes);
    if (!x) return OPH_FAILED;
    for (int64_t step = 0; step < self->layer.steps; step++) {
        for (int64_t i = 0; i < self->layer.batch; i++) {
            memcpy(x + (step * self->layer.batch + i) * bytes,
                   (const char *)self->x + (i * self->layer.steps + step) * bytes, (size_t)bytes);
        }
    }
    self->x = x;
    return OPH_OK;
}

static oph_code take_arguments(run *self) {
    oph_call *call = self->call;
    STD_TRY(nn_read(call, oph_input(call, NN_X), &self->x));
    STD_TRY(nn_weights_read(call, self->layer.kind, NN_W, &self->w));
    STD_TRY(nn_weights_read(call, self->layer.kind, NN_R, &self->r));
    STD_TRY(nn_read(call, oph_input(call, NN_B), &self->biases));
    STD_TRY(nn_read(call, oph_input(call, NN_INITIAL_H), &self->initial[0]));
    STD_TRY(nn_draft(call, oph_output(call, NN_Y), &self->y));
    STD_TRY(nn_draft(call, oph_output(call, NN_Y_H), &self->final[0]));
    if (self->layer.kind == NN_LSTM) {
        STD_TRY(nn_read(call, oph_input(call, NN_INITIAL_C), &self->initial[1]));
        STD_TRY(nn_read(call, oph_input(call, NN_P), &self->peepholes));
        STD_TRY(nn_draft(call, oph_output(call, NN_Y_C), &self->final[1]));
        STD_TRY(nn_draft(call, oph_output(call, NN_GATES), &self->kept_gates));
    }
    return self->layer.batch_first ? put_steps_first(self) : OPH_OK;
}

static oph_code allocate(run *self) {
    self->chunk_steps = std_min(self->layer.steps, nn_divide_up(CHUNK_ROWS, self->layer.batch));
    self->states[0] = nn_scratch(self->call, self->dtype, self->layer.batch, 2 * self->hidden);
    if (!self->states[0]) return OPH_FAILED;
    /* No op has both a cell state and a reset gate. */
    self->reset = self->states[1] = row_at(self, self->states[0], self->layer.batch);
    self->bias = nn_scratch(self->call, self->dtype, 1 + self->chunk_steps * self->layer.batch,
                            self->gate_count);
    if (!self->bias) return OPH_FAILED;
    self->chunk = nn_at(self->dtype, self->bias, self->gate_count);
    return OPH_OK;
}

static oph_code compute(oph_call *call, nn_layer_kind kind) {
    const oph_tensor *x = oph_input(call, NN_X), *lengths = oph_input(call, NN_SEQUENCE_LENS);
    run self = {.call = call,
                .poll.call = call,
                .dtype = nn_working_dtype(x->dtype),
                .hidden = oph_input(call, NN_R)->shape[2],
                .gate_count = oph_input(call, NN_R)->shape[1],
                .lengths = lengths ? oph_i32(lengths) : NULL};
    STD_TRY(nn_layer_start(call, kind, &self.layer));
    if (self.layer.batch == 0 || self.hidden == 0) return OPH_OK;

    STD_TRY(take_arguments(&self));
    STD_TRY(allocate(&self));
    for (; self.direction < self.layer.directions; self.direction++) STD_TRY(run_direction(&self));
    const void *drafts[] = {self.y, self.final[0], self.final[1], self.kept_gates};
    for (int64_t output = 0; output < call->output_count; output++)
        nn_commit(oph_output(call, output), drafts[output]);
    return OPH_OK;
}

oph_code nn_rnn(oph_call *call) {
    return compute(call, NN_RNN);
}

oph_code nn_gru(oph_call *call) {
    return compute(call, NN_GRU);
}

oph_code nn_lstm(oph_call *call) {
    return compute(call, NN_LSTM);
}
