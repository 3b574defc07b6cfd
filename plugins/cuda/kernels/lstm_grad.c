/* The gradient of LSTM. Each step back is one job and a product with R. The gradients of X and of
 * the weights then take the rows of all steps at once. */
#include "layer.h"

/* The inputs after the forward op's, and the outputs. */
typedef struct run {
    struct layer layer;
    lstm_grad_job job; /* with nothing of any direction */
    /* What is summed over its first axis, for the biases and for the peepholes: */
    int64_t gates_shape[2], peepholes_shape[2];
    float *sum_room;
} run;

static int64_t room_to_sum_rows(const int64_t shape[2]) {
    const oph_tensor rows = floats_at(NULL, 2, shape), sums = floats_at(NULL, 1, shape + 1);
    return sum_room(&sums, &rows);
}

static oph_code sum_rows(const run *self, float *result, const float *terms,
                         const int64_t shape[2]) {
    const oph_tensor rows = floats_at(terms, 2, shape), sums = floats_at(result, 1, shape + 1);
    return sum_to(self->layer.call, &sums, &rows, self->sum_room);
}

/* Shares out the scratch memory, and uploads the lengths. */
static oph_code allocate(run *self) {
    oph_call *call = self->layer.call;
    lstm_grad_job *job = &self->job;
    const int64_t rows = self->gates_shape[0], states = self->layer.batch * job->layout.hidden;
    const bool is_padded = oph_input(call, SEQUENCE_LENS) && oph_output(call, LSTM_W_GRAD);
    float *lengths = NULL;
    const struct {
        float **array;
        int64_t count;
    } parts[] = {
        {&job->arrays.gates_grad, rows * job->layout.gates},
        {&job->arrays.h_before, rows * job->layout.hidden},
        {&job->arrays.unpadded_x, is_padded ? rows * job->features : 0},
        {&job->arrays.h_grad, states},
        {&job->arrays.c_grad, states},
        {&job->arrays.peephole_terms, oph_output(call, LSTM_P_GRAD) ? 3 * states : 0},
        {&self->sum_room,
         1 + most(room_to_sum_rows(self->gates_shape), room_to_sum_rows(self->peepholes_shape))},
        {&lengths, self->layer.batch},
    };
    enum { PART_COUNT = sizeof parts / sizeof *parts };
    int64_t total = 0;
    for (int i = 0; i < PART_COUNT; i++) total += parts[i].count;
    float *next = scratch_floats(call, total);
    if (!next) return OPH_FAILED;
    for (int i = 0; i < PART_COUNT; next += parts[i++].count)
        *parts[i].array = parts[i].count ? next : NULL;
    return layer_upload_lengths(&self->layer, lengths, &job->arrays.lengths);
}

/* ---- One direction ---- */

static lstm_grad_job job_of(const run *self) {
    const struct layer *layer = &self->layer;
    const int64_t state = layer->state_direction;
    lstm_grad_job job = self->job;
    job.backwards = layer_runs_backwards(layer);
    job.arrays.x = layer_input(layer, X, 0);
    job.arrays.peepholes = layer_input(layer, P, 3 * job.layout.hidden);
    job.arrays.initial_h = layer_input(layer, INITIAL_H, state);
    job.arrays.initial_c = layer_input(layer, INITIAL_C, state);
    job.arrays.y = layer_input(layer, LSTM_Y, state);
    job.arrays.kept_gates = layer_input(layer, LSTM_KEPT_GATES, LSTM_KEPT_ROWS * state);
    job.arrays.y_grad = layer_input(layer, LSTM_Y_GRAD, state);
    job.arrays.final_h_grad = layer_input(layer, LSTM_Y_H_GRAD, state);
    job.arrays.final_c_grad = layer_input(layer, LSTM_Y_C_GRAD, state);
    job.arrays.initial_h_grad = layer_output(layer, LSTM_H_GRAD, state);
    job.arrays.initial_c_grad = layer_output(layer, LSTM_C_GRAD, state);
    return job;
}

/* All rows of the gates' gradient times this direction's W or R, which has `depth` columns. */
static matrix_product times_weights(const run *self, int64_t input, int64_t depth, float *result) {
    const int64_t gates = self->job.layout.gates;
    return (matrix_product){
        .a = {.data = self->job.arrays.gates_grad, .stride = gates},
        .b = {.data = layer_input(&self->layer, input, gates * depth), .stride = depth},
        .result = result,
        .result_stride = depth,
        .rows = self->gates_shape[0],
        .columns = depth,
        .depth = gates,
        .alpha = 1};
}

static oph_code reverse_steps(const run *self, lstm_grad_job job) {
    oph_call *call = self->layer.call;
    const cell_layout *layout = &job.layout;
    const int64_t count = self->layer.batch * layout->hidden;
    matrix_product recurrence = times_weights(self, R, layout->hidden, job.arrays.h_grad);
    recurrence.rows = self->layer.batch;
    recurrence.a.stride = layout->x_sequence * layout->gates;
    recurrence.accumulates = true;
    if (job.arrays.peephole_terms) TRY(fill_floats(call, job.arrays.peephole_terms, 3 * count, 0));
    job.phase = LSTM_GRAD_START;
    TRY(launch_lstm_grad(call, &job, count));
    job.phase = LSTM_GRAD_STEP;
    for (int64_t left = layout->steps - 1; left >= 0; left--) {
        job.step = job.backwards ? layout->steps - 1 - left : left;
        TRY(launch_lstm_grad(call, &job, count));
        recurrence.a.data = job.arrays.gates_grad + row_in_x(layout, 0, job.step) * layout->gates;
        TRY(multiply(call, &recurrence));
        TRY(oph_cancelled(call));
    }
    job.phase = LSTM_GRAD_END;
    return launch_lstm_grad(call, &job, count);
}

static oph_code set_weights(const run *self, int64_t output, const float *rows, int64_t depth) {
    const int64_t gates = self->job.layout.gates;
    const matrix_product product = {
        .a = {.data = self->job.arrays.gates_grad, .stride = gates, .transposed = true},
        .b = {.data = rows, .stride = depth},
        .result = layer_output(&self->layer, output, gates * depth),
        .result_stride = depth,
        .rows = gates,
        .columns = depth,
        .depth = self->gates_shape[0],
        .alpha = 1};
    return product.result ? multiply(self->layer.call, &product) : OPH_OK;
}

static oph_code run_direction(const run *self) {
    const struct layer *layer = &self->layer;
    const lstm_grad_job job = job_of(self);
    const int64_t hidden = job.layout.hidden, gates = job.layout.gates;
    TRY(reverse_steps(self, job));

    const float *x = job.arrays.unpadded_x ? job.arrays.unpadded_x : job.arrays.x;
    TRY(set_weights(self, LSTM_W_GRAD, x, job.features));
    TRY(set_weights(self, LSTM_R_GRAD, job.arrays.h_before, hidden));
    float *biases = layer_output(layer, LSTM_B_GRAD, 2 * gates);
    for (int half = 0; biases && half < 2; half++)
        TRY(sum_rows(self, biases + half * gates, job.arrays.gates_grad, self->gates_shape));
    float *peepholes = layer_output(layer, LSTM_P_GRAD, 3 * hidden);
    if (peepholes) TRY(sum_rows(self, peepholes, job.arrays.peephole_terms, self->peepholes_shape));

    matrix_product inputs =
        times_weights(self, W, job.features, layer_output(layer, LSTM_X_GRAD, 0));
    inputs.accumulates = layer->direction > 0;
    return inputs.result ? multiply(layer->call, &inputs) : OPH_OK;
}

oph_code compute_lstm_grad(oph_call *call) {
    struct layer layer;
    TRY(layer_read(call, &layer));
    if (oph_count(oph_input(call, LSTM_Y)) == 0) {
        for (int64_t i = 0; i < call->output_count; i++) TRY(fill_zeros(call, oph_output(call, i)));
        return OPH_OK;
    }
    run self = {.layer = layer,
                .job = {.layout = layer.layout, .features = oph_input(call, X)->shape[2]},
                .gates_shape = {layer.layout.steps * layer.batch, layer.layout.gates},
                .peepholes_shape = {layer.batch, 3 * layer.layout.hidden}};
    TRY(allocate(&self));
    for (; self.layer.direction < layer.directions; self.layer.direction++)
        TRY(run_direction(&self));
    return OPH_OK;
}
