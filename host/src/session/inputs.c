/* A runner's inputs: binding them, and checking them before a run. */
#include "session/inputs.h"

#include "session/session.h"

static const oph_graph *graph_of(const oph_runner *runner) {
    return runner->session->family->program->graph;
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
        slot->planned->is_on_any_device ? thread_device_of(slot->frame->thread, tensor) : NULL;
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
    oph_value_release(binding->mended);
    *binding = (struct binding){0};
}

static void note_bound(oph_runner *runner, struct slot *slot, struct binding *binding) {
    const oph_tensor *tensor = &slot->tensor;
    binding->is_bound = true;
    slot_set_source(slot, NULL);
    runner->holds_values |= binding->copy != NULL;
    if (!tensor_is_on_host(tensor) || tensor->dtype == OPH_HANDLE) return;
    if (tensor->dtype == OPH_STRING || tensor->dtype == OPH_BOOL)
        binding->elements = tensor->data;
    else
        binding->is_in_place = !binding->copy;
}

oph_error *inputs_bind(oph_runner *runner, int64_t index, const oph_tensor *view) {
    if (inputs_move(runner, index, view)) return NULL;
    struct slot *slot = &runner->frame->slots[index];
    struct binding *binding = &runner->bindings[index];
    if (!view && !binding->is_bound) return NULL;
    bool was_bound = binding->is_bound;
    uint64_t changes = runner->frame->changes;
    unbind(binding);
    tensor_set_device(&slot->tensor, NULL);
    oph_error *error = view ? bind_view(slot, binding, view) : NULL;
    if (view && !error)
        note_bound(runner, slot, binding);
    else
        unbind(binding);
    runner->is_ready &= was_bound && binding->is_bound && changes == runner->frame->changes;
    return error ? graph_error(graph_of(runner), error_prefix(error, "input ")) : NULL;
}

oph_error *oph_runner_bind_input(oph_runner *runner, int64_t index, const oph_tensor *tensor) {
    REQUIRE(runner);
    TRY(runner_check_index("input", index, runner->input_count));
    runner->has_outputs = false;
    return inputs_bind(runner, index, tensor);
}

void inputs_release_copies(oph_runner *runner) {
    for (int64_t i = 0; i < runner->input_count; i++) {
        struct binding *binding = &runner->bindings[i];
        if (binding->copy || binding->mended) unbind(binding);
    }
}

/* ---- Elements that a kernel could misread ---- */

static oph_error *check_strings(const struct slot *slot) {
    const oph_string *strings = slot->tensor.data;
    for (size_t i = 0; i < slot->bytes / sizeof *strings; i++)
        if (strings[i].length < 0 || (strings[i].length && !strings[i].data))
            return error_new(OPH_INVALID_ARGUMENT,
                             "input \"%s\": string %zu has length %" PRId64 "%s",
                             slot->planned->variable->name, i, strings[i].length,
                             strings[i].data ? "" : " and no data");
    return NULL;
}

/* To NumPy and to C any byte but zero is true, while kernels may count on 0 and 1. */
static oph_error *mend_bools(oph_runner *runner, struct slot *slot, struct binding *binding) {
    const uint8_t *fed = binding->elements;
    uint8_t bits = 0;
    for (size_t i = 0; i < slot->bytes; i++) bits |= fed[i];
    slot->tensor.data = (void *)fed;
    if (bits <= 1) return NULL;
    if (!binding->mended)
        TRY(value_allocate(runner->arena.host, OPH_BOOL, slot->tensor.rank, slot->tensor.shape,
                           &binding->mended));
    runner->holds_values = true;
    uint8_t *mended = slot->tensor.data = binding->mended->tensor.data;
    for (size_t i = 0; i < slot->bytes; i++) mended[i] = fed[i] != 0;
    return NULL;
}

/* ---- Before a run ---- */

/* Two inputs disagree. The error names a step that reads both, if there is one. */
static oph_error *locate_clash(const oph_runner *runner, const struct slot *a, const struct slot *b,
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

static const oph_dim *fed_dims(const struct variable *input) {
    return input->fed_dims ? input->fed_dims : input->fact.type.dims;
}

static bool is_fed_with_symbol(const oph_runner *runner, int64_t index, oph_dim symbol) {
    const struct variable *input = runner->frame->slots[index].planned->variable;
    bool has = false;
    for (int32_t i = 0; i < input->fact.type.rank; i++) has |= fed_dims(input)[i] == symbol;
    return has && runner->bindings[index].is_bound;
}

/* An axis of `second` is not as long as the first that has its name. */
static oph_error *name_clash(const oph_runner *runner, const struct slot *second, oph_dim symbol) {
    int64_t index = 0;
    while (index + 1 < runner->input_count && !is_fed_with_symbol(runner, index, symbol)) index++;
    const struct slot *first = &runner->frame->slots[index];
    const symbol_list *symbols = &runner->session->family->program->symbols;
    const struct variable *a = first->planned->variable;
    const struct variable *b = second->planned->variable;
    oph_error *error =
        shapes_clash((struct clashing){text_add(TEXT(256), "\"%s\"", b->name),
                                       SHAPE_TEXT(second->tensor.rank, second->tensor.shape, NULL),
                                       SHAPE_TEXT(b->fact.type.rank, b->fact.type.dims, symbols)},
                     (struct clashing){text_add(TEXT(256), "\"%s\"", a->name),
                                       SHAPE_TEXT(first->tensor.rank, first->tensor.shape, NULL),
                                       SHAPE_TEXT(a->fact.type.rank, a->fact.type.dims, symbols)});
    return locate_clash(runner, first, second, error);
}

static oph_error *missing_inputs(const oph_runner *runner) {
    const struct program *program = runner->session->family->program;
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

/* Gives each symbol among an input's `dims` its size in `shape`, unless it has another. */
static oph_error *bind_symbols(oph_runner *runner, const struct slot *slot, const oph_dim *dims,
                               const int64_t *shape) {
    for (int32_t axis = 0; axis < slot->planned->variable->fact.type.rank; axis++) {
        if (dims[axis] >= 0 || dims[axis] == OPH_DIM_UNKNOWN) continue;
        int64_t *size = &runner->sizes[dims[axis] - OPH_DIM_UNKNOWN - 1];
        if (*size >= 0 && *size != shape[axis]) return name_clash(runner, slot, dims[axis]);
        *size = shape[axis];
    }
    return NULL;
}

static oph_error *note_sizes(oph_runner *runner) {
    const struct program *program = runner->session->family->program;
    for (int64_t i = 0; i < program->symbols.count; i++) runner->sizes[i] = -1;
    runner->thread.sizes_version = runner->frame->changes;
    for (int64_t i = 0; i < program->block.inputs.count; i++) {
        const struct slot *slot = &runner->frame->slots[i];
        const struct variable *input = slot->planned->variable;
        bool is_fed = runner->bindings[i].is_bound;
        if (is_fed) TRY(bind_symbols(runner, slot, fed_dims(input), slot->tensor.shape));
        if (input->fed_dims)
            TRY(bind_symbols(runner, slot, input->fact.type.dims,
                             (is_fed ? &slot->tensor : &input->fallback->tensor)->shape));
    }
    return NULL;
}

oph_error *inputs_check(oph_runner *runner, bool *out_must_repeat) {
    const oph_session *session = runner->session;
    for (int64_t i = 0; i < session->family->program->block.inputs.count; i++) {
        struct slot *slot = &runner->frame->slots[i];
        oph_value *fallback = slot->planned->variable->fallback;
        struct binding *binding = &runner->bindings[i];
        if (binding->elements) {
            *out_must_repeat = true;
            TRY(slot->tensor.dtype == OPH_BOOL
                    ? mend_bools(runner, slot, binding)
                    : graph_error(graph_of(runner), check_strings(slot)));
        }
        if (binding->is_bound || !slot->planned->is_needed) continue;
        if (!fallback) return missing_inputs(runner);
        tensor_set_device(&slot->tensor, NULL);
        TRY(slot_bind(slot, &fallback->tensor));
        slot_set_source(slot, fallback);
    }
    return note_sizes(runner);
}
