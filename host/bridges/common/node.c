/* Nodes: a session of one op, its runners, and the ids that go in and out. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "draft.h"
#include "handles.h"

/* An input or output that the node has. Its index among them is the session's. */
struct port {
    int64_t position;
    const oph_argument_info *resource; /* its argument, if that is a resource */
};

/* A runner, and what belongs to its run in progress. */
struct lane {
    struct lane *next_idle;
    const bridge_node *node;
    oph_runner *runner;
    const bridge_outputs *outputs;
    oph_value *handles[]; /* per input; they keep resources alive while their ids may end */
};

struct bridge_node {
    const oph_op_info *op;
    oph_session_options options;
    const void *issuer; /* of its ids: itself, or NULL if the caller ends them */
    pthread_mutex_t lock;

    oph_session *session;
    atomic_bool is_first_taken;
    struct lane *first; /* a lone thread takes this one, and needs no lock */
    struct lane *idle;
    bool takes_ids;
    bool gives_only_numbers;

    /* A loading op has no lasting session, which would keep its resource after the id's end. */
    oph_graph *loader;
    char *container; /* NULL unless the resource is shared */
    int64_t loaded_id;

    int64_t input_count, output_count;
    struct port *outputs;
    struct port inputs[];
};

static bridge_error *refused_output(const bridge_node *node, int64_t position) {
    return oph_bridge_error(OPH_FAILED, "%s.%s: the framework did not take output %" PRId64,
                            node->op->domain, node->op->name, position);
}

static bool write_id(const bridge_outputs *outputs, int64_t position, int64_t id) {
    if (outputs->write_id) return outputs->write_id(outputs->context, position, id);
    const oph_tensor scalar = {.device_type = OPH_DEVICE_CPU, .dtype = OPH_INT64};
    int64_t *memory = outputs->allocate(outputs->context, position, &scalar);
    if (memory) *memory = id;
    return memory != NULL;
}

/* Hands a new id to the framework, or ends it. */
static bridge_error *deliver_new_id(const bridge_node *node, const bridge_outputs *outputs,
                                    int64_t position, int64_t id) {
    if (write_id(outputs, position, id)) return NULL;
    oph_bridge_release_handle(id);
    return refused_output(node, position);
}

/* ---- Loading ops ---- */

static bridge_error *load(const bridge_node *node, int64_t *out_id) {
    oph_session *session = NULL;
    oph_value *handle = NULL;
    oph_error *error = oph_session_create(node->loader, &node->options, &session);
    if (!error) error = oph_session_run(session, NULL, NULL, 0, NULL, &handle, 1);
    oph_session_release(session);
    if (error) return oph_bridge_host_error(error);
    return handles_issue(handle, node->issuer, node->container, out_id);
}

static bridge_error *run_loader(bridge_node *node, const bridge_outputs *outputs) {
    int64_t id = 0;
    if (!node->issuer) {
        BRIDGE_TRY(load(node, &id));
        return deliver_new_id(node, outputs, 0, id);
    }
    pthread_mutex_lock(&node->lock);
    oph_value *handle = handles_find(node->loaded_id);
    bridge_error *error = handle ? NULL : load(node, &node->loaded_id);
    id = node->loaded_id;
    pthread_mutex_unlock(&node->lock);
    oph_value_release(handle);
    return error || write_id(outputs, 0, id) ? error : refused_output(node, 0);
}

static bridge_error *open_loader(bridge_node *node, struct draft *draft) {
    BRIDGE_TRY(draft_graph(draft, NULL, &node->loader));
    const char *name = draft_string(draft, "shared_name");
    const char *container = draft_string(draft, "container");
    if (!name || !container || (*name && !(node->container = strdup(container))))
        return oph_bridge_no_memory();
    return node->issuer ? load(node, &node->loaded_id) : NULL;
}

/* ---- The life of a node ---- */

static bridge_error *open_session(bridge_node *node, const struct draft *draft) {
    oph_graph *graph = NULL;
    BRIDGE_TRY(draft_graph(draft, NULL, &graph));
    oph_error *error = oph_session_create(graph, &node->options, &node->session);
    oph_graph_release(graph);
    return oph_bridge_host_error(error);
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
    node->input_count =
        list_ports(node->inputs, op->inputs, op->input_count, spec->input_count, spec->has_input);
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

bridge_error *oph_bridge_node_create(const bridge_node_spec *spec, bridge_node **out_node) {
    *out_node = NULL;
    size_t ports = (size_t)(spec->input_count + spec->output_count);
    bridge_node *node = calloc(1, sizeof *node + ports * sizeof(struct port));
    if (!node) return oph_bridge_no_memory();
    node->op = spec->op->info;
    node->options = (oph_session_options){.size = sizeof node->options, .threads = spec->threads};
    node->issuer = spec->flags & BRIDGE_CALLER_ENDS_IDS ? NULL : node;
    pthread_mutex_init(&node->lock, NULL);
    describe_ports(node, spec);

    struct draft draft;
    bridge_error *error = draft_fill(&draft, spec);
    if (!error)
        error = node->op->flags & OPH_OP_LOADS_RESOURCE ? open_loader(node, &draft)
                                                        : open_session(node, &draft);
    draft_free(&draft);
    if (error)
        oph_bridge_node_release(node);
    else
        *out_node = node;
    return error;
}

static void free_lanes(struct lane *lane) {
    for (struct lane *next; lane; lane = next) {
        next = lane->next_idle;
        oph_runner_release(lane->runner);
        free(lane);
    }
}

void oph_bridge_node_release(bridge_node *node) {
    if (!node) return;
    if (node->issuer && !node->gives_only_numbers) handles_release_issued(node->issuer);
    free_lanes(node->first);
    free_lanes(node->idle);
    oph_session_release(node->session);
    oph_graph_release(node->loader);
    free(node->container);
    pthread_mutex_destroy(&node->lock);
    free(node);
}

/* ---- Lanes ---- */

static void *allocate_output(void *user_data, int64_t output, const oph_tensor *like) {
    const struct lane *lane = user_data;
    return lane->outputs->allocate(lane->outputs->context, lane->node->outputs[output].position,
                                   like);
}

static bridge_error *create_lane(const bridge_node *node, struct lane **out_lane) {
    struct lane *lane = calloc(1, sizeof *lane + (size_t)node->input_count * sizeof(oph_value *));
    if (!lane) return oph_bridge_no_memory();
    lane->node = node;
    oph_runner_options options = {
        .size = sizeof options, .allocate_output = allocate_output, .user_data = lane};
    oph_error *error = oph_runner_create(node->session, &options, &lane->runner);
    if (error)
        free(lane);
    else
        *out_lane = lane;
    return oph_bridge_host_error(error);
}

/* ---- A run ---- */

static bridge_error *find_handle(const oph_op_info *op, const oph_argument_info *argument,
                                 const oph_tensor *view, oph_value **out_handle) {
    if (!handles_is_id(view)) {
        char type[128];
        oph_tensor_format(view, type, sizeof type);
        return oph_bridge_error(OPH_INVALID_ARGUMENT,
                                "%s.%s: \"%s\" is %s, but must be the id of a resource<%s>, which "
                                "is an int64 scalar",
                                op->domain, op->name, argument->name, type,
                                argument->resource_type);
    }
    int64_t id = handles_id_in(view);
    if ((*out_handle = handles_find(id))) return NULL;
    return oph_bridge_error(OPH_INVALID_ARGUMENT, "%s.%s: \"%s\": the handle id %" PRId64 " %s",
                            op->domain, op->name, argument->name, id, handles_explain(id));
}

static bridge_error *bind_inputs(struct lane *lane, const oph_tensor *inputs) {
    const bridge_node *node = lane->node;
    for (int64_t i = 0; i < node->input_count; i++) {
        const struct port *port = &node->inputs[i];
        const oph_tensor *view = &inputs[port->position];
        if (port->resource) {
            BRIDGE_TRY(find_handle(node->op, port->resource, view, &lane->handles[i]));
            view = oph_value_tensor(lane->handles[i]);
        }
        oph_error *error = oph_runner_bind_input(lane->runner, i, view);
        if (error) return oph_bridge_host_error(error);
    }
    return NULL;
}

static bridge_error *deliver_handle(struct lane *lane, const oph_tensor *inputs, int64_t output) {
    const bridge_node *node = lane->node;
    int64_t position = node->outputs[output].position;
    oph_value *handle = NULL;
    BRIDGE_TRY(oph_bridge_host_error(oph_runner_take_output(lane->runner, output, &handle)));
    for (int64_t i = 0; node->issuer && i < node->input_count; i++) {
        if (!lane->handles[i] ||
            handles_resource_in(lane->handles[i]) != handles_resource_in(handle))
            continue;
        oph_value_release(handle);
        int64_t id = handles_id_in(&inputs[node->inputs[i].position]);
        return write_id(lane->outputs, position, id) ? NULL : refused_output(node, position);
    }
    int64_t id = 0;
    BRIDGE_TRY(handles_issue(handle, node->issuer, NULL, &id));
    return deliver_new_id(node, lane->outputs, position, id);
}

/* Numbers are in place already. It goes on after a failure, so that the runner keeps no handle. */
static bridge_error *deliver(struct lane *lane, const oph_tensor *inputs) {
    const bridge_outputs *outputs = lane->outputs;
    bridge_error *first = NULL;
    for (int64_t i = 0; i < lane->node->output_count; i++) {
        const oph_tensor *result = oph_runner_output(lane->runner, i);
        int64_t position = lane->node->outputs[i].position;
        bridge_error *error = NULL;
        if (result->dtype == OPH_HANDLE)
            error = deliver_handle(lane, inputs, i);
        else if (result->dtype == OPH_STRING &&
                 !(outputs->write_strings &&
                   outputs->write_strings(outputs->context, position, result)))
            error = refused_output(lane->node, position);
        if (first)
            oph_bridge_error_release(error);
        else
            first = error;
    }
    return first;
}

static bridge_error *run_lane(struct lane *lane, const oph_tensor *inputs,
                              const bridge_outputs *outputs) {
    const bridge_node *node = lane->node;
    lane->outputs = outputs;
    bridge_error *error = bind_inputs(lane, inputs);
    if (!error) {
        oph_error *failure = oph_runner_run(lane->runner);
        if (failure) error = oph_bridge_host_error(failure);
    }
    if (!error && !node->gives_only_numbers) error = deliver(lane, inputs);
    for (int64_t i = 0; node->takes_ids && i < node->input_count; i++) {
        oph_value_release(lane->handles[i]);
        lane->handles[i] = NULL;
    }
    return error;
}

static bridge_error *run_spare_lane(bridge_node *node, const oph_tensor *inputs,
                                    const bridge_outputs *outputs) {
    pthread_mutex_lock(&node->lock);
    struct lane *lane = node->idle;
    if (lane) node->idle = lane->next_idle;
    pthread_mutex_unlock(&node->lock);
    bridge_error *error = lane ? NULL : create_lane(node, &lane);
    if (!lane) return error;
    error = run_lane(lane, inputs, outputs);
    pthread_mutex_lock(&node->lock);
    lane->next_idle = node->idle;
    node->idle = lane;
    pthread_mutex_unlock(&node->lock);
    return error;
}

bridge_error *oph_bridge_node_run(bridge_node *node, const oph_tensor *inputs,
                                  const bridge_outputs *outputs) {
    if (node->loader) return run_loader(node, outputs);
    if (atomic_exchange_explicit(&node->is_first_taken, true, memory_order_acquire))
        return run_spare_lane(node, inputs, outputs);
    bridge_error *error = node->first ? NULL : create_lane(node, &node->first);
    if (node->first) error = run_lane(node->first, inputs, outputs);
    atomic_store_explicit(&node->is_first_taken, false, memory_order_release);
    return error;
}
