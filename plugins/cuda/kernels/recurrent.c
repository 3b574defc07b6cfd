/* RNN, GRU and LSTM. The inputs of all steps are multiplied by W at once; then each step is a
 * product with R and one job. */
#include <strings.h>

#include "layer.h"

enum { Y, Y_H, Y_C };

/* ---- Attributes ---- */

/* With ONNX's defaults for alpha and beta, and NAN for one that is not taken. */
static const struct {
    const char *name;
    function defaults;
} activations[] = {
    {"Sigmoid", {FUNCTION_SIGMOID, NAN, NAN}},
    {"Tanh", {FUNCTION_TANH, NAN, NAN}},
    {"Relu", {FUNCTION_RELU, NAN, NAN}},
    {"Affine", {FUNCTION_AFFINE, 1, 0}},
    {"LeakyRelu", {FUNCTION_LEAKY_RELU, 0.01F, NAN}},
    {"ThresholdedRelu", {FUNCTION_THRESHOLDED_RELU, 1, NAN}},
    {"ScaledTanh", {FUNCTION_SCALED_TANH, 1, 1}},
    {"HardSigmoid", {FUNCTION_HARD_SIGMOID, 0.2F, 0.5F}},
    {"Elu", {FUNCTION_ELU, 1, NAN}},
    {"Softsign", {FUNCTION_SOFTSIGN, NAN, NAN}},
    {"Softplus", {FUNCTION_SOFTPLUS, NAN, NAN}},
};

static oph_code find_activation(oph_call *call, const char *name, function *out_function) {
    for (size_t i = 0; i < sizeof activations / sizeof *activations; i++) {
        *out_function = activations[i].defaults;
        if (strcasecmp(name, activations[i].name) == 0) return OPH_OK;
    }
    return oph_fail(call, OPH_UNSUPPORTED, "the activation \"%s\" has no %s kernel", name,
                    backend_device_kind);
}

/* Each activation that takes an alpha or a beta uses up the next of that list. */
static oph_code read_activations(oph_call *call, int64_t direction, cell_job *job) {
    const int64_t each = job->phase == CELL_RNN ? 1 : job->phase == CELL_GRU ? 2 : 3;
    const oph_attribute *names = oph_find_attribute(call, "activations");
    const oph_attribute *alphas = oph_find_attribute(call, "activation_alpha");
    const oph_attribute *betas = oph_find_attribute(call, "activation_beta");
    for (int64_t i = 0, alpha = 0, beta = 0; i < (direction + 1) * each; i++) {
        function *found = &job->activations[i % each];
        const char *usual = each > 1 && i % each == 0 ? "Sigmoid" : "Tanh";
        TRY(find_activation(call, names && names->count ? names->strings[i].data : usual, found));
        if (!isnan(found->alpha) && alphas && alpha < alphas->count)
            found->alpha = alphas->floats[alpha++];
        if (!isnan(found->beta) && betas && beta < betas->count)
            found->beta = betas->floats[beta++];
    }
    return OPH_OK;
}

/* ---- A run ---- */

typedef struct run {
    struct layer layer;
    float *from_x, *from_h;
    cell_job cell; /* with the phase of a step, and nothing of any direction */
} run;

/* Shares out the scratch memory, and uploads the lengths. */
static oph_code allocate(run *self) {
    const struct layer *layer = &self->layer;
    cell_job *cell = &self->cell;
    const int64_t step_count = layer->batch * layer->layout.gates;
    const int64_t state_count = layer->batch * layer->layout.hidden;
    const int64_t count = (layer->layout.steps + 1) * step_count + 2 * state_count + layer->batch;
    self->from_x = scratch_floats(layer->call, count);
    if (!self->from_x) return OPH_FAILED;
    self->from_h = self->from_x + layer->layout.steps * step_count;
    cell->arrays.from_x = self->from_x;
    cell->arrays.from_h = self->from_h;
    cell->arrays.h = self->from_h + step_count;
    cell->arrays.c = cell->arrays.h + state_count;
    return layer_upload_lengths(layer, cell->arrays.c + state_count, &cell->arrays.lengths);
}

/* ---- One direction ---- */

static cell_job cell_of(const run *self) {
    const struct layer *layer = &self->layer;
    const int64_t state = layer->state_direction;
    cell_job cell = self->cell;
    cell.arrays.biases = layer_input(layer, B, 2 * cell.layout.gates);
    cell.arrays.peepholes = layer_input(layer, P, 3 * cell.layout.hidden);
    cell.arrays.initial_h = layer_input(layer, INITIAL_H, state);
    cell.arrays.initial_c = layer_input(layer, INITIAL_C, state);
    cell.arrays.y = layer_output(layer, Y, state);
    cell.arrays.final_h = layer_output(layer, Y_H, state);
    cell.arrays.final_c = layer_output(layer, Y_C, state);
    cell.arrays.kept_gates = layer_output(layer, LSTM_GATES_OUTPUT, LSTM_KEPT_ROWS * state);
    return cell;
}

/* `rows` times all of a direction's W or R, which are stored as [gates, depth]. */
static matrix_product times_weights(const run *self, int64_t input, const float *rows,
                                    int64_t row_count) {
    const int64_t depth = oph_input(self->layer.call, input)->shape[2];
    const int64_t gates = self->layer.layout.gates;
    const float *weights = layer_input(&self->layer, input, gates * depth);
    return (matrix_product){.a = {.data = rows, .stride = depth},
                            .b = {.data = weights, .stride = depth, .transposed = true},
                            .result = input == W ? self->from_x : self->from_h,
                            .result_stride = gates,
                            .rows = row_count,
                            .columns = gates,
                            .depth = depth,
                            .alpha = 1};
}

static oph_code launch_phase(const struct layer *layer, cell_job cell, cell_phase phase) {
    cell.phase = phase;
    return launch_cell(layer->call, &cell, layer->batch * cell.layout.hidden);
}

static oph_code take_step(const struct layer *layer, const cell_job *cell,
                          matrix_product recurrence) {
    if (cell->phase == CELL_GRU && !cell->linear_before_reset) {
        recurrence.columns = 2 * cell->layout.hidden;
        TRY(multiply(layer->call, &recurrence));
        TRY(launch_phase(layer, *cell, CELL_GRU_RESET));
        recurrence.a.data = cell->arrays.c;
        recurrence.b.data += recurrence.columns * cell->layout.hidden;
        recurrence.result += recurrence.columns;
        recurrence.columns = cell->layout.hidden;
    }
    TRY(multiply(layer->call, &recurrence));
    return launch_phase(layer, *cell, cell->phase);
}

static oph_code run_direction(const run *self) {
    const struct layer *layer = &self->layer;
    oph_call *call = layer->call;
    const int64_t steps = layer->layout.steps;
    const bool backwards = layer_runs_backwards(layer);
    cell_job cell = cell_of(self);
    TRY(read_activations(call, layer->direction, &cell));
    const matrix_product inputs =
        times_weights(self, W, oph_f32(oph_input(call, X)), steps * layer->batch);
    const matrix_product recurrence = times_weights(self, R, cell.arrays.h, layer->batch);
    TRY(multiply(call, &inputs));
    TRY(launch_phase(layer, cell, CELL_START));
    for (int64_t done = 0; done < steps; done++) {
        cell.step = backwards ? steps - 1 - done : done;
        TRY(take_step(layer, &cell, recurrence));
        TRY(oph_cancelled(call));
    }
    return OPH_OK;
}

static oph_code compute(oph_call *call, cell_phase phase) {
    const oph_attribute *clip = oph_find_attribute(call, "clip");
    run self = {.cell = {.phase = phase,
                         .clip = clip ? clip->floats[0] : INFINITY,
                         .input_forget = int_or_zero(call, "input_forget"),
                         .linear_before_reset = int_or_zero(call, "linear_before_reset")}};
    TRY(layer_read(call, &self.layer));
    self.cell.layout = self.layer.layout;
    if (self.layer.batch == 0 || self.layer.layout.hidden == 0) return OPH_OK;
    TRY(allocate(&self));
    for (; self.layer.direction < self.layer.directions; self.layer.direction++)
        TRY(run_direction(&self));
    return OPH_OK;
}

oph_code compute_rnn(oph_call *call) {
    return compute(call, CELL_RNN);
}

oph_code compute_gru(oph_call *call) {
    return compute(call, CELL_GRU);
}

oph_code compute_lstm(oph_call *call) {
    return compute(call, CELL_LSTM);
}
