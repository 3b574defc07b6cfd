/* Nodes: a caller of one op, and the ids that go in and out. */
#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>

#include "draft.h"
#include "handles.h"
#include "loader.h"
#include "outputs.h"
#include "placed.h"

/* An input or output that is not left out. The session numbers them as the node's arrays do. */
struct port {
    int64_t position;
    const oph_argument_info *resource; /* its argument, if that is a resource */
};

struct bridge_node {
    /* A run of a plain node reads only the first three, which share a cache line. */
    oph_caller *caller; /* NULL if it has a loader or a state, or runs only on GPUs */
    int32_t input_count;
    bool is_plain; /* it has a caller, few arguments, no gap among them, and only numbers */
    bool takes_ids;
    bool gives_only_numbers;
    const oph_op_info *op;
    const void *issuer; /* of its ids: itself, or NULL if the caller ends them */
    struct loader *loader;
    struct state *state;
    int64_t output_count;
    struct port *outputs;
    struct placed_callers *placed; /* NULL if it has a loader */
    struct port inputs[];
};

_Static_assert(offsetof(bridge_node, caller) == 0, "bridge_node_prefetch reads it");

/* ---- A run ---- */

struct run {
    const bridge_node *node;
    const oph_tensor *inputs;
    const bridge_outputs *outputs;
    const bridge_stream *stream; /* NULL on the CPU */
    oph_value **handles; /* by port, or NULL; they keep resources alive if an id is released */
    bridge_error *error; /* the first in delivering the outputs */
};

static bridge_error *find_handle(const oph_op_info *op, const oph_argument_info *argument,
                                 const oph_tensor *view, oph_value **out_handle) {
    if (!handles_is_id(view)) {
        char type[128];
        oph_tensor_format(view, type, sizeof type);
        return oph_bridge_error(OPH_INVALID_ARGUMENT,
                                "%s%s%s: \"%s\" is %s, but must be the id of a resource<%s>, which "
                                "is an int64 scalar in host memory",
                                BRIDGE_OP_NAME(op), argument->name, type, argument->resource_type);
    }
    int64_t id = handles_id_in(view);
    if ((*out_handle = handles_find(id))) return NULL;
    return oph_bridge_error(OPH_INVALID_ARGUMENT, "%s%s%s: \"%s\": the handle id %" PRId64 " %s",
                            BRIDGE_OP_NAME(op), argument->name, id, handles_explain(id));
}

static void *allocate_output(void *user_data, int64_t output, const oph_tensor *like) {
    const struct run *run = user_data;
    int64_t position = run->node->is_plain ? output : run->node->outputs[output].position;
    return run->outputs->allocate(run->outputs->context, position, like);
}

static bridge_error *deliver_handle(const struct run *run, oph_runner *runner, int64_t output) {
    const bridge_node *node = run->node;
    int64_t position = node->outputs[output].position;
    oph_value *handle = NULL;
    BRIDGE_TRY(oph_bridge_host_error(oph_runner_take_output(runner, output, &handle)));
    for (int64_t i = 0; node->issuer && run->handles && i < node->input_count; i++) {
        if (!run->handles[i] || handles_resource_in(run->handles[i]) != handles_resource_in(handle))
            continue;
        oph_value_release(handle);
        int64_t id = handles_id_in(&run->inputs[node->inputs[i].position]);
        return outputs_write_id(node->op, run->outputs, position, id);
    }
    int64_t id = 0;
    BRIDGE_TRY(handles_issue(handle, node->issuer, NULL, &id));
    return outputs_hand_over_id(node->op, run->outputs, position, id);
}

/* Hands over handles and strings. The kernel wrote numbers into the framework's own memory. */
static void deliver(void *user_data, oph_runner *runner) {
    struct run *run = user_data;
    const bridge_node *node = run->node;
    for (int64_t i = 0; i < node->output_count && !run->error; i++) {
        const oph_tensor *result = oph_runner_output(runner, i);
        if (result->dtype == OPH_HANDLE)
            run->error = deliver_handle(run, runner, i);
        else if (result->dtype == OPH_STRING)
            run->error =
                outputs_write_strings(node->op, run->outputs, node->outputs[i].position, result);
    }
}

static bridge_error *enqueue(struct run *run, const oph_tensor *const *views) {
    const bridge_node *node = run->node;
    oph_caller *caller = NULL;
    BRIDGE_TRY(
        placed_find(node->placed, run->stream->device_index, views, node->input_count, &caller));
    oph_error *error =
        oph_caller_enqueue(caller, run->stream->stream, views, node->input_count, NULL, 0, run);
    return error ? oph_bridge_host_error(error) : run->error;
}

static inline bridge_error *call(struct run *run, const oph_tensor *const *views) {
    const bridge_node *node = run->node;
    if (run->stream) return enqueue(run, views);
    if (node->state) {
        BRIDGE_TRY(state_call(node->state, views, node->input_count, run));
        return run->error;
    }
    if (!node->caller)
        return oph_bridge_error(OPH_UNSUPPORTED,
                                "%s%s%s: the op has no CPU kernel, only one for GPUs",
                                BRIDGE_OP_NAME(node->op));
    oph_error *error = oph_caller_call(node->caller, views, node->input_count, NULL, 0, run);
    return error ? oph_bridge_host_error(error) : run->error;
}

/* Replaces the view of each id with that of its handle. */
static bridge_error *call_with_handles(struct run *run, const oph_tensor **views) {
    const bridge_node *node = run->node;
    bridge_error *error = NULL;
    int64_t count = 0;
    for (; count < node->input_count && !error; count++) {
        const oph_argument_info *resource = node->inputs[count].resource;
        run->handles[count] = NULL;
        if (resource) error = find_handle(node->op, resource, views[count], &run->handles[count]);
        if (run->handles[count]) views[count] = oph_value_tensor(run->handles[count]);
    }
    if (!error) error = call(run, views);
    while (count--) oph_value_release(run->handles[count]);
    return error;
}

/* Both arrays have room for each port. */
static inline bridge_error *run_in(struct run *run, const oph_tensor **views, oph_value **handles) {
    const bridge_node *node = run->node;
    for (int64_t i = 0; i < node->input_count; i++)
        views[i] = &run->inputs[node->inputs[i].position];
    if (!node->takes_ids) return call(run, views);
    run->handles = handles;
    return call_with_handles(run, views);
}

static bridge_error *run_with_many_inputs(struct run *run) {
    size_t count = (size_t)run->node->input_count;
    const oph_tensor **views = malloc(count * sizeof *views);
    oph_value **handles = malloc(count * sizeof *handles);
    bridge_error *error = views && handles ? run_in(run, views, handles) : oph_bridge_no_memory();
    free(views);
    free(handles);
    return error;
}

__attribute__((noinline)) static bridge_error *run_node(bridge_node *node,
                                                        const bridge_stream *stream,
                                                        const oph_tensor *inputs,
                                                        const bridge_outputs *outputs) {
    if (node->loader) return loader_run(node->loader, outputs);
    struct run run = {.node = node, .inputs = inputs, .outputs = outputs, .stream = stream};
    if (node->input_count > BRIDGE_MAX_FORMALS) return run_with_many_inputs(&run);
    const oph_tensor *views[BRIDGE_MAX_FORMALS];
    oph_value *handles[BRIDGE_MAX_FORMALS];
    return run_in(&run, views, handles);
}

bridge_error *oph_bridge_node_run(bridge_node *node, const oph_tensor *inputs,
                                  const bridge_outputs *outputs) {
    if (!node->is_plain) return run_node(node, NULL, inputs, outputs);
    struct run run = {.node = node, .outputs = outputs};
    const oph_tensor *views[BRIDGE_MAX_FORMALS];
    views[0] = inputs;
    for (int32_t i = 1; i < node->input_count; i++) views[i] = &inputs[i];
    oph_error *error = oph_caller_call(node->caller, views, node->input_count, NULL, 0, &run);
    return error ? oph_bridge_host_error(error) : NULL;
}

bridge_error *oph_bridge_node_enqueue(bridge_node *node, const bridge_stream *stream,
                                      const oph_tensor *inputs, const bridge_outputs *outputs) {
    return run_node(node, stream, inputs, outputs);
}

oph_caller *oph_bridge_node_plain_caller(const bridge_node *node) {
    return node->gives_only_numbers && !node->takes_ids ? node->caller : NULL;
}

/* ---- The life of a node ---- */

static bridge_error *open_caller(bridge_node *node, const struct draft *draft, int64_t threads) {
    const oph_caller_options options = {.size = sizeof options,
                                        .allocate_output = allocate_output,
                                        .receive = node->gives_only_numbers ? NULL : deliver};
    if (!(node->placed = malloc(sizeof *node->placed))) return oph_bridge_no_memory();
    *node->placed = (struct placed_callers){*draft->op, {NULL, threads, options}, NULL};
    struct recipe *recipe = &node->placed->recipe;
    BRIDGE_TRY(draft_graph(draft, NULL, &recipe->graph));
    if (draft->op->is_isolated && node->op->flags & OPH_OP_HAS_STATE)
        return state_create(recipe, &node->state);
    bridge_error *error = recipe_open(recipe, &node->caller);
    if (!error || error->code != OPH_UNSUPPORTED || !draft->op->has_gpu_kernel) return error;
    oph_bridge_error_release(error);
    return NULL;
}

static int64_t list_ports(struct port *ports, const oph_argument_info *const *arguments,
                          int64_t argument_count, int64_t count, const bool *present) {
    int64_t listed = 0;
    for (int64_t i = 0; i < count; i++) {
        const oph_argument_info *argument = bridge_argument_at(arguments, argument_count, i);
        if (!present || present[i])
            ports[listed++] =
                (struct port){i, argument && argument->resource_type ? argument : NULL};
    }
    return listed;
}

static void describe_ports(bridge_node *node, const bridge_node_spec *spec) {
    const oph_op_info *op = node->op;
    node->input_count = (int32_t)list_ports(node->inputs, op->inputs, op->input_count,
                                            spec->input_count, spec->has_input);
    node->outputs = node->inputs + node->input_count;
    node->output_count = list_ports(node->outputs, op->outputs, op->output_count,
                                    spec->output_count, spec->has_output);
    for (int64_t i = 0; i < node->input_count; i++)
        node->takes_ids |= node->inputs[i].resource != NULL;
    node->gives_only_numbers = true;
    for (int64_t i = 0; i < op->output_count; i++) {
        const oph_argument_info *output = op->outputs[i];
        node->gives_only_numbers &= !output->resource_type && output->dtype_count;
        for (int64_t j = 0; j < output->dtype_count; j++)
            node->gives_only_numbers &=
                output->dtypes[j] != OPH_STRING && output->dtypes[j] != OPH_HANDLE;
    }
}

static bool has_gap(const struct port *ports, int64_t count) {
    return count && ports[count - 1].position != count - 1;
}

static bool is_plain(const bridge_node *node) {
    return node->caller && !node->takes_ids && node->gives_only_numbers &&
           node->input_count <= BRIDGE_MAX_FORMALS && !has_gap(node->inputs, node->input_count) &&
           !has_gap(node->outputs, node->output_count);
}

bridge_error *oph_bridge_node_create(const bridge_node_spec *spec, bridge_node **out_node) {
    *out_node = NULL;
    size_t ports = (size_t)(spec->input_count + spec->output_count);
    bridge_node *node = calloc(1, sizeof *node + ports * sizeof(struct port));
    if (!node) return oph_bridge_no_memory();
    node->op = spec->op->info;
    node->issuer = spec->flags & BRIDGE_CALLER_ENDS_IDS ? NULL : node;
    describe_ports(node, spec);

    struct draft draft;
    bridge_error *error = draft_fill(&draft, spec);
    if (!error)
        error = node->op->flags & OPH_OP_LOADS_RESOURCE
                    ? loader_create(&draft, spec->threads, node->issuer, &node->loader)
                    : open_caller(node, &draft, spec->threads);
    draft_free(&draft);
    node->is_plain = is_plain(node);
    if (error)
        oph_bridge_node_release(node);
    else
        *out_node = node;
    return error;
}

void oph_bridge_node_release(bridge_node *node) {
    if (!node) return;
    if (node->issuer && !node->gives_only_numbers) handles_release_issued(node->issuer);
    oph_caller_release(node->caller);
    placed_free(node->placed);
    loader_release(node->loader);
    state_release(node->state);
    free(node);
}
