/* Translates XLA's buffers for a node. */
#include "call.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct run {
    struct call *call;
    const xla_frame *frame;
    const bridge_stream *stream;
    oph_tensor *inputs;  /* by position */
    bridge_error *error; /* the first from a callback */
};

static oph_dtype dtype_of(const xla_buffer *buffer) {
#define ROW(ours, theirs, number) [number] = (ours),
    static const oph_dtype dtypes[] = {XLA_DTYPES(ROW)};
#undef ROW
    const bool is_listed = (size_t)buffer->dtype < sizeof dtypes / sizeof *dtypes;
    return is_listed ? dtypes[buffer->dtype] : OPH_DTYPE_UNKNOWN;
}

/* In place, since copying a view that has just been written would stall the processor. */
static inline oph_tensor *fill_view(oph_tensor *view, const xla_buffer *buffer,
                                    const bridge_stream *stream) {
    *view = (oph_tensor){.data = buffer->data,
                         .device_type = stream ? OPH_DEVICE_CUDA : OPH_DEVICE_CPU,
                         .device_index = stream ? stream->device_index : 0,
                         .rank = (int32_t)buffer->rank,
                         .dtype = dtype_of(buffer),
                         .shape = buffer->dims};
    return view;
}

__attribute__((cold)) static bridge_error *misfit(const struct run *run, const struct port *port,
                                                  const xla_buffer *buffer, const char *actual) {
    const oph_op_info *op = run->call->node->op;
    oph_tensor view;
    char expected[256];
    oph_tensor_format(fill_view(&view, buffer, NULL), expected, sizeof expected);
    return oph_bridge_error(OPH_INVALID_ARGUMENT,
                            "%s%s%s: \"%s\" is %s, but the program was traced with %s; trace it "
                            "again with this build of the plugin",
                            BRIDGE_OP_NAME(op), port->argument->name, actual, expected);
}

/* The number of the output at a position, which only the outputs that are left out can lower. */
static int64_t output_at(const struct node *node, int64_t position) {
    int64_t output = position < node->output_count ? position : node->output_count - 1;
    while (node->outputs[output].position != position) output--;
    return output;
}

/* ---- Ids ---- */

static bridge_error *copy_id(const struct run *run, const struct port *port,
                             const xla_buffer *buffer, int64_t *id, bool is_output) {
    if (buffer->dtype != XLA_UINT32 || buffer->rank != 1 || buffer->dims[0] != 2)
        return misfit(run, port, buffer, "a handle");
    const oph_tensor ours = id_view(id);
    oph_tensor theirs;
    fill_view(&theirs, buffer, run->stream);
    theirs.dtype = ours.dtype;
    theirs.rank = ours.rank;
    const oph_tensor *to = is_output ? &theirs : &ours, *from = is_output ? &ours : &theirs;
    if (run->stream) return oph_bridge_copy(run->stream, to, from);
    memcpy(to->data, from->data, sizeof *id);
    return NULL;
}

/* The id with which the resource came in, or zero. */
static int64_t passed_through(const struct run *run, int64_t id) {
    const struct node *node = run->call->node;
    const oph_tensor view = id_view(&id);
    const void *resource = oph_bridge_identify_resource(&view);
    for (int64_t i = 0; i < node->input_count; i++) {
        const oph_tensor *input = &run->inputs[node->inputs[i].position];
        if (node->inputs[i].argument->resource_type &&
            oph_bridge_identify_resource(input) == resource)
            return *(const int64_t *)input->data;
    }
    return 0;
}

static bool write_id(void *context, int64_t position, int64_t id) {
    struct run *run = context;
    const struct node *node = run->call->node;
    const int64_t output = output_at(node, position), earlier = passed_through(run, id);
    if (earlier) {
        oph_bridge_release_handle(id);
        id = earlier;
    } else if (!ids_add(&run->call->issued, id)) {
        run->error = oph_bridge_no_memory();
        return false;
    }
    run->error = copy_id(run, &node->outputs[output], run->frame->rets.args[output], &id, true);
    return !run->error;
}

/* ---- Numbers ---- */

static void *allocate(void *context, int64_t position, const oph_tensor *like) {
    struct run *run = context;
    const struct node *node = run->call->node;
    const int64_t output = output_at(node, position);
    const xla_buffer *buffer = run->frame->rets.args[output];
    bool fits = dtype_of(buffer) == like->dtype && buffer->rank == like->rank;
    for (int32_t i = 0; fits && i < like->rank; i++) fits = buffer->dims[i] == like->shape[i];
    if (fits) return buffer->data;
    char actual[256];
    oph_tensor_format(like, actual, sizeof actual);
    if (!run->error) run->error = misfit(run, &node->outputs[output], buffer, actual);
    return NULL;
}

static bridge_error *check_narrowing(const struct node *node, const xla_frame *frame) {
    for (int64_t output = 0; output < node->output_count; output++) {
        oph_tensor view;
        fill_view(&view, frame->rets.args[output], NULL);
        for (int64_t i = view.dtype == OPH_INT64 ? oph_count(&view) : 0; i-- > 0;) {
            const int64_t value = oph_i64(&view)[i];
            if (value < INT32_MIN || value > INT32_MAX)
                return oph_bridge_error(OPH_OUT_OF_RANGE,
                                        "%s%s%s: \"%s\" has %" PRId64 ", which does not fit the "
                                        "int32 that JAX uses for int64; set jax_enable_x64",
                                        BRIDGE_OP_NAME(node->op),
                                        node->outputs[output].argument->name, value);
        }
    }
    return NULL;
}

/* ---- The life of a call ---- */

/* Calls share what they can, since one that has memory of its own finds that out of the cache. */
bridge_error *call_create(struct node *node, int64_t flags, struct call **out_call) {
    const bool is_plain = !flags && !bridge_has_resource(node->op->outputs, node->op->output_count);
    struct call *call = *out_call = is_plain ? &node->plain_call : malloc(sizeof *call);
    if (!call) {
        nodes_release(node);
        return oph_bridge_no_memory();
    }
    if (!is_plain) *call = (struct call){.node = node, .flags = flags};
    return NULL;
}

void call_release(void *state) {
    struct call *call = state;
    struct node *node = call->node;
    ids_abandon(call->issued);
    if (call != &node->plain_call) free(call);
    nodes_release(node);
}

/* ---- A run ---- */

/* Both arrays have room for each position. */
static inline bridge_error *run_in(struct run *run, oph_tensor *inputs, int64_t *ids) {
    const struct node *node = run->call->node;
    run->inputs = inputs;
    for (int64_t i = 0; i < node->input_count; i++) {
        const struct port *port = &node->inputs[i];
        const xla_buffer *buffer = run->frame->args.args[i];
        if (port->argument->resource_type) {
            inputs[port->position] = id_view(&ids[i]);
            BRIDGE_TRY(copy_id(run, port, buffer, &ids[i], false));
        } else {
            fill_view(&inputs[port->position], buffer, run->stream);
        }
    }
    const bridge_outputs outputs = {.allocate = allocate, .write_id = write_id, .context = run};
    bridge_error *error = run->stream
                              ? oph_bridge_node_enqueue(node->node, run->stream, inputs, &outputs)
                              : oph_bridge_node_run(node->node, inputs, &outputs);
    if (!run->error) return error;
    oph_bridge_error_release(error);
    return run->error;
}

__attribute__((noinline)) static bridge_error *run_with_many_inputs(struct run *run) {
    const size_t count = (size_t)run->call->node->input_positions;
    oph_tensor *inputs = malloc(count * sizeof *inputs);
    int64_t *ids = malloc(count * sizeof *ids);
    bridge_error *error = inputs && ids ? run_in(run, inputs, ids) : oph_bridge_no_memory();
    free(inputs);
    free(ids);
    return error;
}

__attribute__((noinline)) static bridge_error *run_node(struct call *call, const xla_frame *frame,
                                                        const bridge_stream *stream) {
    const struct node *node = call->node;
    struct run run = {.call = call, .frame = frame, .stream = stream};
    int64_t loaded = call->flags & CALL_LOADS_ONCE ? ids_last(&call->issued) : 0;
    if (loaded) return copy_id(&run, node->outputs, frame->rets.args[0], &loaded, true);
    if (node->input_positions > BRIDGE_MAX_FORMALS) return run_with_many_inputs(&run);
    oph_tensor inputs[BRIDGE_MAX_FORMALS];
    int64_t ids[BRIDGE_MAX_FORMALS];
    return run_in(&run, inputs, ids);
}

static inline bridge_error *run_plain_caller(const struct node *node, const xla_frame *frame) {
    oph_tensor views[BRIDGE_MAX_FORMALS];
    const oph_tensor *list[BRIDGE_MAX_FORMALS];
    const int64_t inputs = node->input_count, outputs = node->output_count;
    for (int64_t i = 0; i < inputs; i++) list[i] = fill_view(&views[i], frame->args.args[i], NULL);
    for (int64_t i = 0; i < outputs; i++)
        list[inputs + i] = fill_view(&views[inputs + i], frame->rets.args[i], NULL);
    oph_error *error =
        oph_caller_call(node->plain_caller, list, inputs, list + inputs, outputs, NULL);
    return error ? oph_bridge_host_error(error) : NULL;
}

bridge_error *call_run(struct call *call, const xla_frame *frame, const bridge_stream *stream) {
    const struct node *node = call->node;
    if (frame->args.size < node->input_count || frame->rets.size < node->output_count ||
        (stream && call->flags & CALL_NARROWS))
        return oph_bridge_error(OPH_BAD_FILE, "%s%s%s: the program's call does not fit its node",
                                BRIDGE_OP_NAME(node->op));
    BRIDGE_TRY(node->plain_caller && !stream ? run_plain_caller(node, frame)
                                             : run_node(call, frame, stream));
    return call->flags & CALL_NARROWS ? check_narrowing(node, frame) : NULL;
}
