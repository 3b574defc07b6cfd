/* RNN, GRU and LSTM. The inputs of all steps are multiplied by W at once; then each step is a
 * product with R and one job. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "kernels.h"

enum { X, W, R, B, SEQUENCE_LENS, INITIAL_H, INITIAL_C, P };
enum { Y, Y_H, Y_C, GATES };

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

/* ---- The layer ---- */

typedef struct layer {
    oph_call *call;
    int64_t batch, directions;
    int64_t state_direction; /* the distance from one direction to the next, in Y too */
    float *from_x, *from_h;
    cell_job cell; /* with the phase of a step, and nothing of any direction */
} layer;

static layer describe(oph_call *call, cell_phase phase) {
    const oph_tensor *x = oph_input(call, X), *r = oph_input(call, R);
    const oph_attribute *clip = oph_find_attribute(call, "clip");
    const bool batch_first = int_or_zero(call, "layout");
    const int64_t steps = x->shape[batch_first], batch = x->shape[!batch_first];
    const int64_t directions = r->shape[0], gates = r->shape[1], hidden = r->shape[2];
    return (layer){.call = call,
                   .batch = batch,
                   .directions = directions,
                   .state_direction = batch_first ? hidden : batch * hidden,
                   .cell = {.phase = phase,
                            .steps = steps,
                            .hidden = hidden,
                            .gates = gates,
                            .x_sequence = batch_first ? steps * gates : gates,
                            .x_step = batch_first ? gates : batch * gates,
                            .y_sequence = batch_first ? steps * directions * hidden : hidden,
                            .y_step = (batch_first ? 1 : batch) * directions * hidden,
                            .state_sequence = batch_first ? directions * hidden : hidden,
                            .clip = clip ? clip->floats[0] : INFINITY,
                            .input_forget = int_or_zero(call, "input_forget"),
                            .linear_before_reset = int_or_zero(call, "linear_before_reset")}};
}

static oph_code check_lengths(oph_call *call, int64_t steps) {
    const oph_tensor *lengths = oph_input(call, SEQUENCE_LENS);
    for (int64_t i = 0; lengths && i < oph_count(lengths); i++) {
        const int64_t length = integer_at(lengths, i);
        if (length < 0 || length > steps) {
            return oph_fail(call, OPH_OUT_OF_RANGE,
                            "\"sequence_lens\" holds %" PRId64 " at index %" PRId64
                            ", but \"X\" has %" PRId64 " steps",
                            length, i, steps);
        }
    }
    return OPH_OK;
}

/* Shares out the scratch memory, and uploads the lengths. */
static oph_code allocate(layer *self) {
    cell_job *cell = &self->cell;
    const oph_tensor *lengths = oph_input(self->call, SEQUENCE_LENS);
    const int64_t step_count = self->batch * cell->gates, state_count = self->batch * cell->hidden;
    /* With no features, X is empty however many steps it claims. */
    const double floats = ((double)cell->steps + 4) * (double)step_count;
    if (floats > 0x1p58) return oph_fail(self->call, OPH_OUT_OF_MEMORY, "\"X\" is too long");
    const int64_t count = (cell->steps + 1) * step_count + 2 * state_count + self->batch;
    self->from_x = oph_device_scratch(self->call, count * sizeof(float));
    if (!self->from_x) return OPH_FAILED;
    self->from_h = self->from_x + cell->steps * step_count;
    cell->arrays.from_x = self->from_x;
    cell->arrays.from_h = self->from_h;
    cell->arrays.h = self->from_h + step_count;
    cell->arrays.c = cell->arrays.h + state_count;
    if (!lengths) return OPH_OK;
    void *uploaded = cell->arrays.c + state_count;
    cell->arrays.lengths = uploaded;
    return backend_upload(self->call, uploaded, lengths->data, oph_bytes(lengths));
}

/* ---- One direction ---- */

/* The elements of an argument from `offset` on; NULL if it is absent or empty. */
static float *part_of(const oph_tensor *const *tensors, int64_t count, int64_t index,
                      int64_t offset) {
    const oph_tensor *tensor = index < count ? tensors[index] : NULL;
    return tensor && oph_count(tensor) ? oph_f32(tensor) + offset : NULL;
}

static cell_job cell_of(const layer *self, int64_t direction) {
    const oph_tensor *const *inputs = self->call->inputs, *const *outputs = self->call->outputs;
    const int64_t input_count = self->call->input_count, output_count = self->call->output_count;
    const int64_t state = direction * self->state_direction;
    cell_job cell = self->cell;
    cell.arrays.biases = part_of(inputs, input_count, B, direction * 2 * cell.gates);
    cell.arrays.peepholes = part_of(inputs, input_count, P, direction * 3 * cell.hidden);
    cell.arrays.initial_h = part_of(inputs, input_count, INITIAL_H, state);
    cell.arrays.initial_c = part_of(inputs, input_count, INITIAL_C, state);
    cell.arrays.y = part_of(outputs, output_count, Y, state);
    cell.arrays.final_h = part_of(outputs, output_count, Y_H, state);
    cell.arrays.final_c = part_of(outputs, output_count, Y_C, state);
    cell.arrays.kept_gates = part_of(outputs, output_count, GATES, CELL_KEPT_ROWS * state);
    return cell;
}

/* `rows` times all of a direction's W or R, which are stored as [gates, depth]. */
static matrix_product times_weights(const layer *self, int64_t direction, int64_t input,
                                    const float *rows, int64_t row_count) {
    const int64_t depth = oph_input(self->call, input)->shape[2], gates = self->cell.gates;
    const float *weights = part_of(self->call->inputs, B, input, direction * gates * depth);
    return (matrix_product){.a = {.data = rows, .stride = depth},
                            .b = {.data = weights, .stride = depth, .transposed = true},
                            .result = input == W ? self->from_x : self->from_h,
                            .result_stride = gates,
                            .rows = row_count,
                            .columns = gates,
                            .depth = depth,
                            .alpha = 1};
}

static oph_code launch_phase(const layer *self, cell_job cell, cell_phase phase) {
    cell.phase = phase;
    return launch_cell(self->call, &cell, self->batch * cell.hidden);
}

static oph_code take_step(const layer *self, const cell_job *cell, matrix_product recurrence) {
    if (cell->phase == CELL_GRU && !cell->linear_before_reset) {
        recurrence.columns = 2 * cell->hidden;
        TRY(multiply(self->call, &recurrence));
        TRY(launch_phase(self, *cell, CELL_GRU_RESET));
        recurrence.a.data = cell->arrays.c;
        recurrence.b.data += recurrence.columns * cell->hidden;
        recurrence.result += recurrence.columns;
        recurrence.columns = cell->hidden;
    }
    TRY(multiply(self->call, &recurrence));
    return launch_phase(self, *cell, cell->phase);
}

static oph_code run_direction(const layer *self, int64_t direction) {
    oph_call *call = self->call;
    const char *way = oph_find_attribute(call, "direction")->strings[0].data;
    const bool backwards = direction == 1 || strcmp(way, "reverse") == 0;
    cell_job cell = cell_of(self, direction);
    TRY(read_activations(call, direction, &cell));
    const matrix_product inputs =
        times_weights(self, direction, W, oph_f32(oph_input(call, X)), cell.steps * self->batch);
    const matrix_product recurrence = times_weights(self, direction, R, cell.arrays.h, self->batch);
    TRY(multiply(call, &inputs));
    TRY(launch_phase(self, cell, CELL_START));
    for (int64_t done = 0; done < cell.steps; done++) {
        cell.step = backwards ? cell.steps - 1 - done : done;
        TRY(take_step(self, &cell, recurrence));
        TRY(oph_cancelled(call));
    }
    return OPH_OK;
}

static oph_code compute(oph_call *call, cell_phase phase) {
    layer self = describe(call, phase);
    TRY(check_lengths(call, self.cell.steps));
    if (self.batch == 0 || self.cell.hidden == 0) return OPH_OK;
    TRY(allocate(&self));
    for (int64_t direction = 0; direction < self.directions; direction++)
        TRY(run_direction(&self, direction));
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
