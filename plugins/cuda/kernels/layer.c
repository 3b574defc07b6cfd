/* The arguments of a recurrent op. */
#include "layer.h"

#include <inttypes.h>
#include <string.h>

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

oph_code layer_read(oph_call *call, struct layer *out_layer) {
    const oph_tensor *x = oph_input(call, X), *r = oph_input(call, R);
    const bool batch_first = int_or_zero(call, "layout");
    const int64_t steps = x->shape[batch_first], batch = x->shape[!batch_first];
    const int64_t directions = r->shape[0], gates = r->shape[1], hidden = r->shape[2];
    TRY(check_lengths(call, steps));
    /* With no features, X is empty however many steps it claims. */
    if (((double)steps + 4) * (double)batch * (double)gates > 0x1p56)
        return oph_fail(call, OPH_OUT_OF_MEMORY, "\"X\" is too long");
    *out_layer =
        (struct layer){.call = call,
                       .batch = batch,
                       .directions = directions,
                       .state_direction = batch_first ? hidden : batch * hidden,
                       .layout = {.steps = steps,
                                  .hidden = hidden,
                                  .gates = gates,
                                  .x_sequence = batch_first ? steps : 1,
                                  .x_step = batch_first ? 1 : batch,
                                  .y_sequence = batch_first ? directions * hidden * steps : hidden,
                                  .y_step = (batch_first ? 1 : batch) * hidden * directions,
                                  .state_sequence = batch_first ? directions * hidden : hidden}};
    return OPH_OK;
}

bool layer_runs_backwards(const struct layer *self) {
    const char *way = oph_find_attribute(self->call, "direction")->strings[0].data;
    return self->direction == 1 || strcmp(way, "reverse") == 0;
}

static float *part_of(const oph_tensor *tensor, int64_t offset) {
    return tensor && oph_count(tensor) ? oph_f32(tensor) + offset : NULL;
}

float *layer_input(const struct layer *self, int64_t input, int64_t distance) {
    if (input >= self->call->input_count) return NULL;
    return part_of(oph_input(self->call, input), self->direction * distance);
}

float *layer_output(const struct layer *self, int64_t output, int64_t distance) {
    if (output >= self->call->output_count) return NULL;
    return part_of(oph_output(self->call, output), self->direction * distance);
}

oph_code layer_upload_lengths(const struct layer *self, void *room, const int32_t **out_lengths) {
    const oph_tensor *lengths = oph_input(self->call, SEQUENCE_LENS);
    *out_lengths = lengths ? room : NULL;
    return lengths ? backend_upload(self->call, room, lengths->data, oph_bytes(lengths)) : OPH_OK;
}
