/* LinearAttention, one token at a time. Each head of the values has a state of its own: a matrix
 * with a row for each element of a key. */
#include <inttypes.h>
#include <math.h>

#include "basic/elements.h"
#include "basic/symbols.h"
#include "ops.h"

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA, INPUT_COUNT };
/* STATES and V_HEADS came with version 29. */
enum { OUTPUT, PRESENT_STATE, STATES };
enum { Q_HEADS, KV_HEADS, SCALE, UPDATE_RULE, CHUNK_SIZE, V_HEADS };

/* The number of a rule has a bit for each input that it takes. */
static const char *const rules[] = {"linear", "gated", "delta", "gated_delta", NULL};
enum { TAKES_DECAY = 1, TAKES_BETA = 2 };

typedef struct head_counts {
    int64_t queries, keys, values, outputs;
} head_counts;

static head_counts read_head_counts(oph_call *call) {
    head_counts heads = {oph_int_attribute(call, Q_HEADS), oph_int_attribute(call, KV_HEADS),
                         std_int_attribute_or(call, "v_num_heads", 0), 0};
    if (heads.values == 0) heads.values = heads.keys;
    heads.outputs = std_max(heads.queries, heads.values);
    return heads;
}

/* ---- Shapes ---- */

static oph_code check_attributes(oph_call *call) {
    STD_TRY(std_check_attribute(call, Q_HEADS, 1, INT32_MAX));
    STD_TRY(std_check_attribute(call, KV_HEADS, 1, INT32_MAX));
    if (call->attribute_count > V_HEADS) STD_TRY(std_check_attribute(call, V_HEADS, 0, INT32_MAX));
    const head_counts heads = read_head_counts(call);
    if (heads.outputs % heads.keys != 0 || std_min(heads.queries, heads.values) != heads.keys) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "of \"q_num_heads\" and \"v_num_heads\", one must be \"kv_num_heads\", and "
                        "the other a multiple of it");
    }
    int32_t rule;
    STD_TRY(std_choose_attribute(call, UPDATE_RULE, rules, &rule));
    const int32_t given = (oph_input_type(call, DECAY) ? TAKES_DECAY : 0) |
                          (oph_input_type(call, BETA) ? TAKES_BETA : 0);
    if (given == rule) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"update_rule\" is \"%s\", but \"decay\" and \"beta\" are given as for \"%s\"",
                    rules[rule], rules[given]);
}

static oph_code read_width(oph_call *call, int64_t input, const char *name, int64_t heads,
                           oph_dim *out_width) {
    const oph_dim size = oph_input_type(call, input)->dims[2];
    *out_width = oph_dim_is_known(size) ? size / heads : OPH_DIM_UNKNOWN;
    if (!oph_dim_is_known(size) || (size > 0 && size % heads == 0)) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "the last size of \"%s\" is %" PRId64
                    ", but must be a positive multiple of its "
                    "%" PRId64 " heads",
                    name, size, heads);
}

/* Checks that the size of an input, if it is present, is one of two. */
static oph_code check_size(oph_call *call, int64_t input, const char *name, int32_t axis,
                           oph_dim one, oph_dim other) {
    const oph_type *type = oph_input_type(call, input);
    if (!type || !std_dims_differ(type->dims[axis], one) ||
        !std_dims_differ(type->dims[axis], other))
        return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"%s\" has shape %s, but the heads need %" PRId64 " on axis %d", name,
                    oph_shape_text(call, type->rank, type->dims), one, axis);
}

oph_code nn_linear_attention_infer(oph_call *call) {
    STD_TRY(check_attributes(call));
    const head_counts heads = read_head_counts(call);
    const oph_type *query = oph_input_type(call, QUERY), *past = oph_input_type(call, PAST_STATE);
    oph_dim state[] = {query->dims[0], heads.values, 0, 0}, query_size, decay_size;
    STD_TRY(read_width(call, KEY, "key", heads.keys, &state[2]));
    STD_TRY(read_width(call, VALUE, "value", heads.values, &state[3]));
    STD_TRY(std_dim_multiply(call, heads.queries, state[2], &query_size));
    STD_TRY(std_dim_multiply(call, heads.values, state[2], &decay_size));
    STD_TRY(check_size(call, QUERY, "query", 2, query_size, query_size));
    STD_TRY(check_size(call, DECAY, "decay", 2, heads.values, decay_size));
    STD_TRY(check_size(call, BETA, "beta", 2, heads.values, 1));
    for (int32_t axis = 1; axis < 4; axis++)
        STD_TRY(check_size(call, PAST_STATE, "past_state", axis, state[axis], state[axis]));

    oph_dim output[] = {query->dims[0], query->dims[1], 0};
    STD_TRY(std_dim_multiply(call, heads.outputs, state[3], &output[2]));
    STD_TRY(oph_set_output_shape(call, OUTPUT, 3, output));
    const oph_dtype dtype = (past ? past : query)->dtype;
    for (int64_t i = PRESENT_STATE; i < call->output_count && dtype != OPH_DTYPE_UNKNOWN; i++)
        STD_TRY(oph_set_output_dtype(call, i, dtype));
    STD_TRY(oph_set_output_shape(call, PRESENT_STATE, 4, state));
    if (call->output_count <= STATES) return OPH_OK;
    return oph_set_output_shape(
        call, STATES, 5, (oph_dim[]){state[0], query->dims[1], state[1], state[2], state[3]});
}

/* ---- The recurrence, in float32 ---- */

typedef struct recurrence {
    head_counts heads;
    int64_t length, key_width, value_width;
    int64_t decay_width, beta_count; /* of a head, and of a token */
    float scale;
    const float *inputs[INPUT_COUNT];
    float *output, *present_state;
    const oph_tensor *states; /* or NULL */
    float *updates;           /* a value for each worker */
} recurrence;

/* y += factor * x. */
static void add_scaled(float *restrict y, float factor, const float *restrict x, int64_t count) {
    for (int64_t i = 0; i < count; i++) y[i] += factor * x[i];
}

/* `token` counts through the whole batch. */
static void learn(const recurrence *self, int64_t token, int64_t head, float *state,
                  float *update) {
    const int64_t rows = self->key_width, width = self->value_width;
    const int64_t key_head = head / (self->heads.values / self->heads.keys);
    const int64_t item = token * self->heads.values + head;
    const float *key = self->inputs[KEY] + (token * self->heads.keys + key_head) * rows;
    memcpy(update, self->inputs[VALUE] + item * width, (size_t)width * sizeof *update);
    for (int64_t row = 0; self->inputs[DECAY] && row < rows; row++) {
        const float kept =
            expf(self->inputs[DECAY][item * self->decay_width + row % self->decay_width]);
        for (int64_t i = 0; i < width; i++) state[row * width + i] *= kept;
    }
    if (self->inputs[BETA]) {
        const float rate = self->inputs[BETA][token * self->beta_count + head % self->beta_count];
        for (int64_t row = 0; row < rows; row++)
            add_scaled(update, -key[row], state + row * width, width);
        for (int64_t i = 0; i < width; i++) update[i] *= rate;
    }
    for (int64_t row = 0; row < rows; row++)
        add_scaled(state + row * width, key[row], update, width);
}

/* `head` is one of the output. */
static void recall(const recurrence *self, int64_t token, int64_t head, const float *state) {
    const int64_t rows = self->key_width, width = self->value_width;
    const int64_t query_head = head / (self->heads.outputs / self->heads.queries);
    const float *query = self->inputs[QUERY] + (token * self->heads.queries + query_head) * rows;
    float *output = self->output + (token * self->heads.outputs + head) * width;
    memset(output, 0, (size_t)width * sizeof *output);
    for (int64_t row = 0; row < rows; row++)
        add_scaled(output, self->scale * query[row], state + row * width, width);
}

/* An item is one head of one sequence. */
static void run_heads(void *context, int64_t begin, int64_t end, poller *poll) {
    const recurrence *self = context;
    const int64_t count = self->key_width * self->value_width;
    const int64_t readers = self->heads.outputs / self->heads.values;
    for (int64_t item = begin; item < end; item++) {
        const int64_t head = item % self->heads.values;
        const int64_t first = item / self->heads.values * self->length;
        float *state = self->present_state + item * count;
        const float *past = self->inputs[PAST_STATE];
        for (int64_t i = 0; i < count; i++) state[i] = past ? past[item * count + i] : 0;
        for (int64_t token = first; token < first + self->length; token++) {
            learn(self, token, head, state, self->updates + poll->worker * self->value_width);
            for (int64_t reader = 0; reader < readers; reader++) {
                if (poll_after(poll, 4 * count) != OPH_OK) return;
                recall(self, token, head * readers + reader, state);
            }
            if (!self->states) continue;
            const oph_dtype dtype = self->states->dtype;
            const int64_t start = (token * self->heads.values + head) * count;
            std_convert(OPH_FLOAT32, state, dtype,
                        std_at(self->states->data, start, oph_dtype_size(dtype)), count);
        }
    }
}

oph_code nn_linear_attention(oph_call *call) {
    const oph_tensor *output = oph_output(call, OUTPUT), *state = oph_output(call, PRESENT_STATE);
    const oph_tensor *decay = oph_input(call, DECAY), *beta = oph_input(call, BETA);
    if (oph_count(state) == 0) return OPH_OK;
    recurrence self = {.heads = read_head_counts(call),
                       .length = output->shape[1],
                       .key_width = state->shape[2],
                       .value_width = state->shape[3],
                       .decay_width = decay ? decay->shape[2] / state->shape[1] : 0,
                       .beta_count = beta ? beta->shape[2] : 0,
                       .scale = oph_float_attribute(call, SCALE),
                       .output = std_draft_as(call, output, OPH_FLOAT32),
                       .present_state = std_draft_as(call, state, OPH_FLOAT32),
                       .states = call->output_count > STATES ? oph_output(call, STATES) : NULL};
    if (self.scale == 0) self.scale = 1 / sqrtf((float)self.key_width);
    self.updates = std_scratch(call, self.value_width, call->thread_count * (int64_t)sizeof(float));
    if (!self.output || !self.present_state || !self.updates) return OPH_OUT_OF_MEMORY;
    for (int64_t i = 0; i < INPUT_COUNT; i++) {
        if (!oph_input(call, i)) continue;
        self.inputs[i] = std_elements_as(call, oph_input(call, i), OPH_FLOAT32);
        if (!self.inputs[i]) return OPH_OUT_OF_MEMORY;
    }
    const int64_t work = 4 * std_min(self.key_width * self.value_width, POLL_WORK) *
                         std_min(self.length + 1, POLL_WORK);
    STD_TRY(polled_for(call, state->shape[0] * state->shape[1], work, run_heads, &self));
    STD_TRY(std_commit(call, OPH_FLOAT32, self.output, output));
    return std_commit(call, OPH_FLOAT32, self.present_state, state);
}
