/* Choosing the device of each op. The planner then inserts the copies. */
#include "compile/compiler.h"

struct assigner {
    bool *is_shape;     /* by variable: it is worked out from shapes and constants alone */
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
        is &= !input || input->constant || assigner->is_shape[input->id] ||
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

/* An op that only gives its input another shape needs no kernel. */
static bool only_aliases(const struct operation *operation) {
    bool only = op_has(operation->site.op, OPH_OP_ALIASES_INPUT);
    for (int64_t i = 1; i < operation->site.output_count; i++) only &= !operation->outputs[i];
    return only;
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
        /* An alias of a computed value stays on that value's device. One of an input or a constant
         * goes where it is wanted, since that needs a copy either way. */
        const struct variable *input = operation->inputs[0];
        if (can_leave_host(input)) site->device = input->producer ? input->device : wanted;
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

static oph_error *assign_op(const struct assigner *assigner, const struct block *block,
                            struct operation *operation) {
    const struct site *site = &operation->site;
    bool is_shape = is_shape_arithmetic(assigner, operation);
    if (!is_shape) TRY(choose_device(operation));
    for (int64_t i = 0; i < site->output_count; i++) {
        struct variable *output = operation->outputs[i];
        if (!output) continue;
        assigner->is_shape[output->id] = is_shape;
        output->device = can_leave_host(output) ? site->device : NULL;
    }
    /* If the type or the device is unknown, or no run may reach the op, the check waits for one. */
    const struct kernel_types types = kernel_types_of(operation);
    if (!assigner->knows_devices || block->is_conditional || operation->is_deferred ||
        (!types.first && site->kernels.count))
        return NULL;
    return site_choose_kernel(site, types, &(struct compute){0});
}

static oph_error *assign_block(const struct assigner *assigner, const struct block *block) {
    for (int64_t i = 0; i < block->fusions.count; i++)
        TRY(choose_device(&block->fusions.items[i]->operation));
    for (int64_t i = 0; i < block->operations.count; i++) {
        struct operation *operation = block->operations.items[i];
        if (operation->kind == OPERATION_OP && !operation->is_refused) {
            oph_error *error = assign_op(assigner, block, operation);
            if (error) return location_error(&operation->site.location, error);
        }
        for (int j = 0; j < 2 && operation->bodies[j]; j++)
            TRY(assign_block(assigner, operation->bodies[j]));
    }
    return NULL;
}

oph_error *assign_devices(struct compiler *compiler, struct arena *scratch) {
    const struct program *program = compiler->program;
    struct assigner assigner = {ARENA_NEW(scratch, bool, program->variables.count),
                                compiler->survey.finds_devices};
    NEED(assigner.is_shape);
    return assign_block(&assigner, &program->block);
}
