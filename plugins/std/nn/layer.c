/* The attributes and shapes of RNN, GRU and LSTM. */
#include "layer.h"

#include <inttypes.h>
#include <math.h>

#include "ops.h"

/* GRU and LSTM have one attribute of their own. `layout` comes last, from version 14. */
enum { ALPHAS, BETAS, ACTIVATIONS, CLIP, DIRECTION, HIDDEN_SIZE, OWN_ATTRIBUTE };

static oph_code read_activations(oph_call *call, nn_layer *layer) {
    const oph_attribute *names = call->attributes[ACTIVATIONS];
    const int64_t each = layer->kind == NN_RNN ? 1 : layer->kind - 1,
                  count = each * layer->directions;
    nn_activation activations[6];
    for (int64_t i = 0; i < count; i++)
        activations[i] = (nn_activation){.kind = each > 1 && i % each == 0 ? NN_SIGMOID : NN_TANH};
    if (names && names->count > 0) {
        /* RNN's default names two, whatever the direction. */
        if (names->count != count && !(layer->kind == NN_RNN && names->count == 2)) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "\"activations\" has %" PRId64 " names, but needs %" PRId64
                            " for each direction",
                            names->count, each);
        }
        STD_TRY(nn_activations_read(call, names, call->attributes[ALPHAS], call->attributes[BETAS],
                                    names->count, activations));
    }
    for (int64_t i = 0; i < count; i++)
        layer->cells[i / each].activations[i % each] = activations[i];
    return OPH_OK;
}

oph_code nn_layer_read(oph_call *call, nn_layer_kind kind, nn_layer *out_layer) {
    enum { FORWARD, REVERSE, BIDIRECTIONAL };
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    int32_t direction;
    *out_layer = (nn_layer){.kind = kind, .directions = 1};
    STD_TRY(std_choose_attribute(call, DIRECTION, directions, &direction));
    if (direction == BIDIRECTIONAL) out_layer->directions = 2;
    out_layer->reverse = direction == REVERSE;

    const int64_t layout_index = OWN_ATTRIBUTE + (kind != NN_RNN);
    const int64_t layout =
        call->attribute_count > layout_index ? oph_int_attribute(call, layout_index) : 0;
    if (layout != 0 && layout != 1)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"layout\" is %" PRId64 ", but must be 0 or 1",
                        layout);
    out_layer->batch_first = layout;
    out_layer->linear_before_reset = kind == NN_GRU && oph_int_attribute(call, OWN_ATTRIBUTE);

    const float clip = call->attributes[CLIP] ? oph_float_attribute(call, CLIP) : INFINITY;
    if (!(clip > 0))
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"clip\" is %g, but must be positive", clip);
    out_layer->cells[0] = out_layer->cells[1] = (nn_cell){
        .clip = clip, .input_forget = kind == NN_LSTM && oph_int_attribute(call, OWN_ATTRIBUTE)};
    return read_activations(call, out_layer);
}

oph_code nn_layer_start(oph_call *call, nn_layer_kind kind, nn_layer *out_layer) {
    const oph_tensor *x = oph_input(call, NN_X), *lengths = oph_input(call, NN_SEQUENCE_LENS);
    STD_TRY(nn_layer_read(call, kind, out_layer));
    const int64_t steps = out_layer->steps = x->shape[out_layer->batch_first];
    out_layer->batch = x->shape[!out_layer->batch_first];
    for (int64_t i = 0; lengths && i < lengths->shape[0]; i++) {
        const int32_t length = oph_i32(lengths)[i];
        if (length >= 0 && length <= steps) continue;
        return oph_fail(call, OPH_OUT_OF_RANGE,
                        "\"sequence_lens\" holds %d at index %" PRId64 ", but \"X\" has %" PRId64
                        " steps",
                        length, i, steps);
    }
    return OPH_OK;
}

/* ---- Shapes ---- */

/* The signatures fix the ranks. */
static oph_dim dim_of(oph_call *call, int64_t input, int32_t axis) {
    const oph_type *type = input < call->input_count ? oph_input_type(call, input) : NULL;
    return type && axis < type->rank ? type->dims[axis] : OPH_DIM_UNKNOWN;
}

typedef struct expected_shape {
    const char *name;
    int64_t input;
    int32_t rank;
    oph_dim dims[3];
    const char *meaning;
} expected_shape;

static oph_code check_shape(oph_call *call, const expected_shape *expected) {
    for (int32_t axis = 0; axis < expected->rank; axis++) {
        if (!std_dims_differ(dim_of(call, expected->input, axis), expected->dims[axis])) continue;
        const oph_type *type = oph_input_type(call, expected->input);
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"%s\" has shape %s, but must be %s: %s",
                        expected->name, oph_shape_text(call, type->rank, type->dims),
                        oph_shape_text(call, expected->rank, expected->dims), expected->meaning);
    }
    return OPH_OK;
}

static oph_code check_inputs(oph_call *call, const nn_layer *layer, oph_dim batch, oph_dim hidden) {
    const oph_dim directions = layer->directions, features = dim_of(call, NN_X, 2);
    oph_dim gates, biases, peepholes;
    STD_TRY(std_dim_multiply(call, hidden, layer->kind, &gates));
    STD_TRY(std_dim_multiply(call, gates, 2, &biases));
    STD_TRY(std_dim_multiply(call, hidden, 3, &peepholes));
    const oph_dim outer = layer->batch_first ? batch : directions;
    const oph_dim inner = layer->batch_first ? directions : batch;
    const char *state =
        layer->batch_first ? "[batch, directions, hidden]" : "[directions, batch, hidden]";
    const expected_shape shapes[] = {
        {"R", NN_R, 3, {directions, gates, hidden}, "[directions, gates * hidden, hidden]"},
        {"W",
         NN_W,
         3,
         {directions, gates, features},
         "[directions, gates * hidden, features of X]"},
        {"B", NN_B, 2, {directions, biases}, "[directions, 2 * gates * hidden]"},
        {"sequence_lens", NN_SEQUENCE_LENS, 1, {batch}, "[batch]"},
        {"initial_h", NN_INITIAL_H, 3, {outer, inner, hidden}, state},
        {"initial_c", NN_INITIAL_C, 3, {outer, inner, hidden}, state},
        {"P", NN_P, 2, {directions, peepholes}, "[directions, 3 * hidden]"},
    };
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        STD_TRY(check_shape(call, &shapes[i]));
    return OPH_OK;
}

static oph_code infer(oph_call *call, nn_layer_kind kind) {
    nn_layer layer;
    STD_TRY(nn_layer_read(call, kind, &layer));
    oph_dim hidden = dim_of(call, NN_R, 2);
    if (call->attributes[HIDDEN_SIZE]) {
        hidden = oph_int_attribute(call, HIDDEN_SIZE);
        if (hidden < 0) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "\"hidden_size\" is %" PRId64 ", but cannot be negative", hidden);
        }
    }
    const oph_dim steps = dim_of(call, NN_X, layer.batch_first);
    const oph_dim batch = dim_of(call, NN_X, !layer.batch_first), directions = layer.directions;
    STD_TRY(check_inputs(call, &layer, batch, hidden));

    oph_dim by_step[] = {steps, directions, batch, hidden};
    oph_dim by_sequence[] = {batch, steps, directions, hidden};
    const oph_dim state_by_sequence[] = {batch, directions, hidden};
    STD_TRY(std_set_output_shape(call, NN_Y, 4, layer.batch_first ? by_sequence : by_step));
    for (int64_t output = NN_Y_H; output < std_min(call->output_count, NN_GATES); output++)
        STD_TRY(std_set_output_shape(call, output, 3,
                                     layer.batch_first ? state_by_sequence : by_step + 1));
    if (kind != NN_LSTM) return OPH_OK;
    oph_dim *gates = layer.batch_first ? by_sequence : by_step;
    STD_TRY(std_dim_multiply(call, hidden, LSTM_KEPT_ROWS, &gates[3]));
    return std_set_output_shape(call, NN_GATES, 4, gates);
}

oph_code nn_rnn_infer(oph_call *call) {
    return infer(call, NN_RNN);
}

oph_code nn_gru_infer(oph_call *call) {
    return infer(call, NN_GRU);
}

oph_code nn_lstm_infer(oph_call *call) {
    return infer(call, NN_LSTM);
}
