/* A runner's inputs: binding them, and checking them against each other. */
#include "session/session.h"

const int64_t no_data = 0;

static const oph_graph *graph_of(const oph_runner *runner) {
    return runner->session->program->graph;
}

/* ---- Binding ---- */

static oph_error *bind_handle(struct slot *slot, struct binding *binding,
                              const oph_tensor *tensor) {
    const struct variable *input = slot->planned->variable;
    oph_error *error = handle_check(slot->frame->arena.host, tensor, &binding->resource);
    if (error) return error_prefix(error, "\"%s\": ", input->name);
    const char *type = binding->resource->type->descriptor.name;
    if (resource_types_differ(type, input->fact.type.resource_type))
        return error_new(OPH_INVALID_ARGUMENT, "\"%s\" is resource<%s>, but must be resource<%s>",
                         input->name, type, input->fact.type.resource_type);
    return slot_bind(slot, &(oph_tensor){.data = &binding->resource, .dtype = OPH_HANDLE});
}

static oph_error *bind_on_device(struct slot *slot, struct binding *binding,
                                 const oph_tensor *tensor) {
    oph_tensor dense;
    oph_error *error = device_check_view(tensor, &dense);
    struct device *device =
        slot->planned->is_anywhere ? lane_device_of(slot->frame->lane, tensor) : NULL;
    if (!error && !device)
        error = oph_value_copy(slot->frame->arena.host, tensor, NULL, &binding->copy);
    if (error) return error_prefix(error, "\"%s\": ", slot->planned->variable->name);
    tensor_set_device(&slot->tensor, device);
    return slot_bind(slot, device ? &dense : &binding->copy->tensor);
}

static oph_error *bind_view(struct slot *slot, struct binding *binding, const oph_tensor *tensor) {
    if (!tensor_is_on_host(tensor)) return bind_on_device(slot, binding, tensor);
    if (tensor->dtype == OPH_HANDLE) return bind_handle(slot, binding, tensor);
    size_t bytes = 0;
    oph_error *error = tensor_check(tensor, &bytes);
    if (error) return error_prefix(error, "\"%s\": ", slot->planned->variable->name);
    TRY(slot_set_shape(slot, tensor->dtype, tensor->rank, tensor->shape));
    if (!bytes || tensor_is_dense(tensor)) {
        /* An empty view keeps its address where it can, so a checker sees a kernel that reads it.
         */
        bool has_address = tensor->data && tensor_is_dense(tensor);
        slot->tensor.data = has_address ? tensor_start(tensor) : (void *)&no_data;
        return NULL;
    }
    TRY(value_copy(slot->frame->arena.host, tensor, &binding->copy));
    slot->tensor.data = binding->copy->tensor.data;
    return NULL;
}

static void unbind(struct binding *binding) {
    oph_value_release(binding->copy);
    *binding = (struct binding){0};
}

/* Whether a view differs from the one that is bound only in where its data is. */
static bool only_moves(const struct slot *slot, const struct binding *binding,
                       const oph_tensor *tensor) {
    return binding->is_bound && !binding->copy && tensor->data && tensor->dtype != OPH_HANDLE &&
           tensor_is_on_host(tensor) && tensor_is_on_host(&slot->tensor) &&
           (tensor->shape || !tensor->rank) &&
           slot_has_shape(slot, tensor->dtype, tensor->rank, tensor->shape) &&
           tensor_is_dense(tensor);
}

oph_error *oph_runner_bind_input(oph_runner *runner, int64_t index, const oph_tensor *tensor) {
    REQUIRE(runner);
    TRY(runner_check_index("input", index, runner->input_count));
    struct slot *slot = &runner->frame->slots[index];
    struct binding *binding = &runner->bindings[index];
    runner->has_outputs = false;
    if (tensor && only_moves(slot, binding, tensor)) {
        slot->tensor.data = tensor_start(tensor);
        return NULL;
    }
    bool was_bound = binding->is_bound;
    uint64_t changes = runner->frame->changes;
    unbind(binding);
    tensor_set_device(&slot->tensor, NULL);
    oph_error *error = tensor ? bind_view(slot, binding, tensor) : NULL;
    binding->is_bound = tensor && !error;
    if (binding->is_bound) slot_set_source(slot, NULL);
    runner->is_ready &= was_bound && binding->is_bound && changes == runner->frame->changes;
    return error ? graph_error(graph_of(runner), error_prefix(error, "input ")) : NULL;
}

/* ---- Before a run ---- */

/* A step that reads both slots says best where the two clash. */
static oph_error *place_clash(const oph_runner *runner, const struct slot *a, const struct slot *b,
                              oph_error *error) {
    for (const struct step *step = runner->frame->steps; step < runner->frame->end; step++) {
        int found = 0;
        for (int64_t i = 0; i < step->planned->input_count; i++) {
            const struct variable *input =
                step_input(step, i) ? step_input(step, i)->planned->variable : NULL;
            found |= (input == a->planned->variable) | (input == b->planned->variable) << 1;
        }
        if (found == 3) return location_error(&step->call.site->location, error);
    }
    return graph_error(graph_of(runner), error);
}

static oph_error *check_pair(const oph_runner *runner, const struct axis_pair *pair) {
    if (!runner->bindings[pair->inputs[0]].is_bound || !runner->bindings[pair->inputs[1]].is_bound)
        return NULL;
    const struct slot *first = &runner->frame->slots[pair->inputs[0]];
    const struct slot *second = &runner->frame->slots[pair->inputs[1]];
    if (first->tensor.shape[pair->axes[0]] == second->tensor.shape[pair->axes[1]]) return NULL;
    const symbol_list *symbols = &runner->session->program->symbols;
    const struct variable *a = first->planned->variable;
    const struct variable *b = second->planned->variable;
    oph_error *error =
        shapes_clash((struct clashing){text_add(TEXT(256), "\"%s\"", b->name),
                                       SHAPE_TEXT(second->tensor.rank, second->tensor.shape, NULL),
                                       SHAPE_TEXT(b->fact.type.rank, b->fact.type.dims, symbols)},
                     (struct clashing){text_add(TEXT(256), "\"%s\"", a->name),
                                       SHAPE_TEXT(first->tensor.rank, first->tensor.shape, NULL),
                                       SHAPE_TEXT(a->fact.type.rank, a->fact.type.dims, symbols)});
    return place_clash(runner, first, second, error);
}

static oph_error *missing_inputs(const oph_runner *runner) {
    const struct program *program = runner->session->program;
    struct text *names = TEXT(1024);
    int64_t count = 0;
    for (int64_t i = 0; i < program->block.inputs.count; i++) {
        const struct variable *input = program->block.inputs.items[i];
        if (runner->bindings[i].is_bound || input->fallback ||
            !runner->frame->slots[i].planned->is_needed)
            continue;
        text_separate(names, ", ");
        text_add(names, "\"%s\" (%s)", input->name,
                 TYPE_TEXT(&input->fact.type, &program->symbols));
        count++;
    }
    return graph_error(program->graph,
                       error_new(OPH_INVALID_ARGUMENT, "no value was given for the input%s %s",
                                 plural(count), names->data));
}

static void note_sizes(oph_runner *runner) {
    const struct program *program = runner->session->program;
    for (int64_t i = 0; i < program->symbols.count; i++) runner->sizes[i] = -1;
    for (int64_t i = 0; i < program->block.inputs.count; i++) {
        const struct slot *slot = &runner->frame->slots[i];
        const oph_type *type = &slot->planned->variable->fact.type;
        if (!runner->bindings[i].is_bound && !slot->planned->is_needed) continue;
        for (int32_t axis = 0; axis < type->rank; axis++)
            if (type->dims[axis] < 0 && type->dims[axis] != OPH_DIM_UNKNOWN)
                runner->sizes[type->dims[axis] - OPH_DIM_UNKNOWN - 1] = slot->tensor.shape[axis];
    }
}

oph_error *runner_check_inputs(oph_runner *runner) {
    const oph_session *session = runner->session;
    for (int64_t i = 0; i < session->program->block.inputs.count; i++) {
        struct slot *slot = &runner->frame->slots[i];
        oph_value *fallback = slot->planned->variable->fallback;
        if (runner->bindings[i].is_bound || !slot->planned->is_needed) continue;
        if (!fallback) return missing_inputs(runner);
        tensor_set_device(&slot->tensor, NULL);
        TRY(slot_bind(slot, &fallback->tensor));
        slot_set_source(slot, fallback);
    }
    for (int64_t i = 0; i < session->axis_pairs.count; i++)
        TRY(check_pair(runner, &session->axis_pairs.items[i]));
    note_sizes(runner);
    return NULL;
}

void runner_reset(oph_runner *runner) {
    for (int64_t i = 0; runner->bindings && i < runner->input_count; i++)
        unbind(&runner->bindings[i]);
    for (int64_t i = 0; runner->results && i < runner->route->plan->results.count; i++) {
        resource_release(runner->results[i].resource, HOLDER_RUN);
        runner->results[i].resource = NULL;
    }
    runner->is_ready = runner->has_outputs = false;
}
