/* Choosing the device of each op, and of the values that control flow keeps. The planner then
 * inserts the copies.
 *
 * A walk forwards places each op that has a kernel of its own. That leaves some values loose: the
 * inputs of a block, other shapes of those, and a gradient's zeros. A walk backwards moves the ops
 * that give loose values to where those are read. */
#include "compile/compiler.h"

/* What is known of one variable. */
struct whereabouts {
    bool is_shape;   /* it is worked out from shapes and constants alone */
    bool is_carried; /* it is a loop's, which keeps it on one device for all readers */
    bool is_read;    /* on `reader`, which is the CPU if any reader is */
    bool is_stacked; /* no more than that so far, so any reader in its body decides instead */
    struct device *reader;
    const struct variable *origin; /* of a computed value that is loose: what it is a view of */
};

struct assigner {
    struct whereabouts *variables;
    bool knows_devices; /* a graph that is only inferred may be meant for others */
};

/* Arithmetic on shapes stays on the CPU, so that the host knows the shapes of later values without
 * waiting for a device. */
static bool is_shape_arithmetic(const struct assigner *assigner,
                                const struct operation *operation) {
    const struct site *site = &operation->site;
    bool is = site->input_count > 0;
    for (int64_t i = 0; i < site->input_count; i++) {
        const struct variable *input = operation->inputs[i];
        is &= !input || input->constant || assigner->variables[input->id].is_shape ||
              op_reads_only_shape(site->op, i);
    }
    for (int64_t i = 0; i < site->output_count; i++)
        is &=
            !operation->outputs[i] || dtype_can_hold_shape(operation->outputs[i]->fact.type.dtype);
    return is;
}

static bool can_leave_host(const struct variable *variable) {
    return dtype_is_plain(variable->fact.type.dtype);
}

/* An op that only gives its input another shape needs no kernel. One with an effect does more. */
static bool only_aliases(const struct operation *operation) {
    const struct op *op = operation->site.op;
    bool only =
        op_has(op, OPH_OP_ALIASES_INPUT) && !(operation->has_effect && op->descriptor.compute);
    for (int64_t i = 1; i < operation->site.output_count; i++) only &= !operation->outputs[i];
    return only;
}

/* On a device an alias skips its `compute`, so one that has any is never moved there unasked. */
static bool is_movable_alias(const struct operation *operation) {
    return only_aliases(operation) && !operation->names_device &&
           !operation->site.op->descriptor.compute && can_leave_host(operation->inputs[0]);
}

static struct kernel_types kernel_types_of(const struct operation *operation) {
    struct kernel_types types = {0};
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i]) kernel_types_add(&types, i, &operation->outputs[i]->fact.type);
    for (int64_t i = 0; i < operation->site.input_count; i++)
        if (operation->inputs[i]) kernel_types_add(&types, i, &operation->inputs[i]->fact.type);
    return types;
}

bool operation_has_kernel(const struct operation *operation) {
    const struct op *op = operation->site.op;
    struct kernel_types types = kernel_types_of(operation);
    types.has_bfloat16 |= operation_has_open_dtype(operation); /* as it may in a run */
    const struct kernel *kernel =
        site_find_kernel(&operation->site, operation->wanted_device, types);
    if (kernel && (types.first || !kernel->descriptor.dtype)) return true;
    return only_aliases(operation) ||
           (op->descriptor.compute &&
            (!operation->wanted_device || op_has(op, OPH_OP_LOADS_RESOURCE)));
}

const oph_library *operation_cpu_library(const struct operation *operation) {
    const struct kernel *kernel =
        site_find_kernel(&operation->site, NULL, kernel_types_of(operation));
    return kernel ? kernel->library : operation->site.op->library;
}

static oph_error *choose_device(struct operation *operation) {
    struct site *site = &operation->site;
    struct device *wanted = operation->wanted_device;
    if (op_has(site->op, OPH_OP_LOADS_RESOURCE)) return NULL;
    if (only_aliases(operation)) {
        /* An alias stays on its input's device. One of the model's input or of a constant goes
         * where it is wanted, since that needs a copy either way. */
        const struct variable *input = operation->inputs[0];
        bool stays = input->producer || (input->block->parent && is_movable_alias(operation));
        if (can_leave_host(input)) site->device = stays ? input->device : wanted;
        site->host_inputs = ~UINT32_C(1);
        return NULL;
    }
    const struct kernel_types types = kernel_types_of(operation);
    const struct kernel *kernel = wanted ? site_find_kernel(site, wanted, types) : NULL;
    /* If the type is not known yet, a kernel for one type may not fit at run time. So it is taken
     * only if the node names the device. */
    if (kernel && (types.first || !kernel->descriptor.dtype || operation->names_device)) {
        site->device = wanted;
        site->host_inputs = kernel->descriptor.host_inputs;
    } else if (wanted && operation->names_device) {
        const oph_dtype dtype = kernel_types_named(types);
        return error_new(OPH_UNSUPPORTED,
                         "it is placed on %s, but the op has no %s kernel%s%s; place it on the CPU",
                         wanted->name, wanted->kind->descriptor.name, dtype ? " for " : "",
                         dtype ? oph_dtype_name(dtype) : "");
    }
    return NULL;
}

/* ---- Forwards ---- */

/* The first of the aliases that lead to a loose value, or NULL if it is not loose. */
static const struct variable *origin_of(const struct assigner *assigner,
                                        const struct variable *variable) {
    return variable->producer ? assigner->variables[variable->id].origin : variable;
}

/* Where a value is, as far as the walk forwards knows. */
static struct device *home_of(const struct assigner *assigner, const struct variable *variable) {
    const struct variable *origin = origin_of(assigner, variable);
    return (origin ? origin : variable)->device;
}

static void place_outputs(const struct operation *operation) {
    for (int64_t i = 0; i < operation->site.output_count; i++) {
        struct variable *output = operation->outputs[i];
        if (output) output->device = can_leave_host(output) ? operation->site.device : NULL;
    }
}

/* A sum goes to a term that is not loose, and to a device rather than the CPU. Otherwise it is
 * loose itself, as zeros are. */
static void follow_data(const struct assigner *assigner, struct operation *operation) {
    bool is_loose = true;
    for (int64_t i = 0; i < operation->site.input_count; i++) {
        const struct variable *input = operation->inputs[i];
        if (!dtype_is_float(input->fact.type.dtype) || origin_of(assigner, input)) continue;
        is_loose = false;
        if (input->device) operation->wanted_device = input->device;
    }
    if (!is_loose) return;
    operation->wanted_device = home_of(assigner, operation->inputs[0]);
    assigner->variables[operation->outputs[0]->id].origin = operation->outputs[0];
}

static oph_error *assign_op(const struct assigner *assigner, const struct block *block,
                            struct operation *operation) {
    const struct site *site = &operation->site;
    bool is_shape = is_shape_arithmetic(assigner, operation);
    if (!is_shape && operation->follows_data) follow_data(assigner, operation);
    if (!is_shape) TRY(choose_device(operation));
    if (!is_shape && is_movable_alias(operation))
        assigner->variables[operation->outputs[0]->id].origin =
            origin_of(assigner, operation->inputs[0]);
    place_outputs(operation);
    for (int64_t i = 0; i < site->output_count; i++)
        if (operation->outputs[i])
            assigner->variables[operation->outputs[i]->id].is_shape = is_shape;
    /* If the type or the device is unknown, or no run may reach the op, the check waits for one. */
    const struct kernel_types types = kernel_types_of(operation);
    if (!assigner->knows_devices || block->is_conditional || operation->is_deferred ||
        (!types.first && site->kernels.count))
        return NULL;
    return site_choose_kernel(site, types, &(struct compute){0});
}

/* The first device on which the bodies compute anything, or NULL. */
static struct device *find_working_device(const struct operation *control) {
    for (int i = 0; i < 2 && control->bodies[i]; i++) {
        const operation_list *operations = &control->bodies[i]->operations;
        for (int64_t j = 0; j < operations->count; j++)
            for (int64_t k = 0; k < operations->items[j]->site.output_count; k++) {
                const struct variable *output = operations->items[j]->outputs[k];
                if (output && output->device) return output->device;
            }
    }
    return NULL;
}

/* A value of unknown type may turn out to be a string. */
static bool can_be_kept_on_device(const struct variable *variable) {
    return variable->fact.type.dtype && can_leave_host(variable);
}

/* A carried value, a stack or the result of a branch is kept where the body computes it. Floats
 * that the body only passes on go to where it works. */
static void place_results(const struct assigner *assigner, const struct operation *control) {
    struct device *working = find_working_device(control);
    for (int64_t i = 0; i < control->site.output_count; i++) {
        struct variable *output = control->outputs[i];
        const oph_dtype dtype = output->fact.type.dtype;
        for (int j = 0; j < 2 && control->bodies[j] && can_be_kept_on_device(output); j++) {
            const struct variable *result =
                control->bodies[j]->outputs.items[operation_first_result(control) + i];
            const struct variable *origin = origin_of(assigner, result);
            bool is_passed_on =
                origin && dtype_is_float(dtype) && !assigner->variables[origin->id].is_carried;
            struct device *home = home_of(assigner, result);
            if (home || !output->device) output->device = !home && is_passed_on ? working : home;
        }
        if (i >= control->carried_count) continue;
        struct variable *input =
            control->bodies[0]->inputs.items[operation_first_input(control) + i];
        input->device = output->device;
        assigner->variables[input->id].is_carried = true;
    }
}

static oph_error *assign_block(const struct assigner *assigner, const struct block *block);

static oph_error *assign_control(const struct assigner *assigner, const struct operation *control) {
    for (int i = 0; i < 2 && control->bodies[i]; i++) {
        const struct block *body = control->bodies[i];
        for (int64_t j = operation_first_input(control); j < body->inputs.count; j++)
            body->inputs.items[j]->device = home_of(assigner, control->inputs[j]);
        for (int64_t j = 0; j < body->captures.count; j++)
            body->captures.items[j]->device = home_of(assigner, body->captures.items[j]->outer);
        TRY(assign_block(assigner, body));
    }
    place_results(assigner, control);
    return NULL;
}

static oph_error *assign_block(const struct assigner *assigner, const struct block *block) {
    for (int64_t i = 0; i < block->fusions.count; i++)
        TRY(choose_device(&block->fusions.items[i]->operation));
    for (int64_t i = 0; i < block->operations.count; i++) {
        struct operation *operation = block->operations.items[i];
        if (operation->kind == OPERATION_OP && !operation->is_refused) {
            oph_error *error = assign_op(assigner, block, operation);
            if (error) return location_error(&operation->site.location, error);
        } else if (operation->bodies[0]) {
            TRY(assign_control(assigner, operation));
        } else if (operation->packed) {
            operation->outputs[0]->device = home_of(assigner, operation->packed);
            assigner->variables[operation->outputs[0]->id].origin = operation->outputs[0];
        }
    }
    return NULL;
}

/* ---- Backwards ---- */

static void note_reader(const struct assigner *assigner, const struct variable *variable,
                        struct device *device) {
    struct whereabouts *known = &assigner->variables[variable->id];
    if (!known->is_read || known->is_stacked || known->reader) known->reader = device;
    known->is_read = true;
    known->is_stacked = false;
}

static void pass_reader_on(const struct assigner *assigner, const struct variable *inner,
                           const struct variable *outer) {
    const struct whereabouts *known = &assigner->variables[inner->id];
    if (known->is_read) note_reader(assigner, outer, known->reader);
}

static oph_error *move_to_readers(const struct assigner *assigner, struct operation *operation) {
    struct variable *output = operation->site.output_count ? operation->outputs[0] : NULL;
    const struct whereabouts *known = output ? &assigner->variables[output->id] : NULL;
    if (!known || !known->origin || output->producer != operation) return NULL;
    bool is_carried = assigner->variables[known->origin->id].is_carried;
    if (!known->is_read && !is_carried) return NULL;
    struct device *device = is_carried ? known->origin->device : known->reader;
    if (operation->follows_data) {
        operation->wanted_device = device;
        operation->site.device = NULL;
        TRY(choose_device(operation));
    } else {
        operation->site.device = device;
    }
    place_outputs(operation);
    return NULL;
}

static oph_error *settle_block(const struct assigner *assigner, const struct block *block);

static oph_error *settle_body(const struct assigner *assigner, const struct operation *control,
                              const struct block *body) {
    const int64_t first = operation_first_result(control);
    const int64_t stacks =
        control->kind == OPERATION_IF ? body->outputs.count : first + control->carried_count;
    for (int64_t i = body->outputs.count - 1; i >= 0; i--) {
        note_reader(assigner, body->outputs.items[i], operation_result_device(control, i));
        assigner->variables[body->outputs.items[i]->id].is_stacked = i >= stacks;
    }
    TRY(settle_block(assigner, body));
    /* A stack of loose items, such as masks, is kept where the body reads them. */
    for (int64_t i = stacks; i < body->outputs.count; i++) {
        const struct variable *item = body->outputs.items[i];
        const struct variable *origin = origin_of(assigner, item);
        struct variable *stack = control->outputs[i - first];
        if (origin && !assigner->variables[origin->id].is_carried && can_be_kept_on_device(stack))
            stack->device = assigner->variables[item->id].reader;
    }
    for (int64_t i = operation_unscanned_count(control); i < control->site.input_count; i++)
        pass_reader_on(assigner, body->inputs.items[i], control->inputs[i]);
    for (int64_t i = 0; i < body->captures.count; i++)
        pass_reader_on(assigner, body->captures.items[i], body->captures.items[i]->outer);
    return NULL;
}

static oph_error *settle_block(const struct assigner *assigner, const struct block *block) {
    for (int64_t i = block->operations.count - 1; i >= 0; i--) {
        struct operation *operation = block->operations.items[i];
        struct device *device = NULL;
        TRY(move_to_readers(assigner, operation));
        for (int j = 0; j < 2 && operation->bodies[j]; j++)
            TRY(settle_body(assigner, operation, operation->bodies[j]));
        for (int64_t j = 0; j < operation_unscanned_count(operation); j++)
            if (operation_reads_on(operation, j, &device))
                note_reader(assigner, operation->inputs[j], device);
    }
    return NULL;
}

oph_error *assign_devices(struct compiler *compiler, struct arena *scratch) {
    const struct program *program = compiler->program;
    struct assigner assigner = {ARENA_NEW(scratch, struct whereabouts, program->variables.count),
                                compiler->survey.finds_devices};
    NEED(assigner.variables);
    TRY(assign_block(&assigner, &program->block));
    return program->devices.count ? settle_block(&assigner, &program->block) : NULL;
}
