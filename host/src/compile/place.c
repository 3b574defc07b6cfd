/* Choosing the device of an operation. The planner then inserts the copies. */
#include "compile/lowering.h"

/* Such values decide the shapes of others, which the host must know without waiting for a device.
 */
static bool is_shape_arithmetic(const struct operation *operation) {
    const struct site *site = &operation->site;
    bool is = site->input_count > 0;
    for (int64_t i = 0; i < site->input_count; i++) {
        const struct variable *input = operation->inputs[i];
        is &= !input || input->constant || input->is_shape || op_reads_only_shape(site->op, i);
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

static oph_error *choose_device(struct operation *operation, struct placement wanted,
                                oph_dtype dtype) {
    struct site *site = &operation->site;
    if (op_has(site->op, OPH_OP_LOADS_RESOURCE)) return NULL;
    if (only_aliases(operation)) {
        /* It stays where a computed input is. What is fed or uploaded can go anywhere as cheaply.
         */
        const struct variable *input = operation->inputs[0];
        if (can_leave_host(input)) site->device = input->producer ? input->device : wanted.device;
        site->host_inputs = ~UINT32_C(1);
        return NULL;
    }
    const struct kernel *kernel =
        wanted.device ? site_find_kernel(site, wanted.device, dtype) : NULL;
    /* With a type that is not known yet, only the user's word risks a kernel for some types alone.
     */
    if (kernel && (dtype || !kernel->descriptor.dtype || wanted.is_named)) {
        site->device = wanted.device;
        site->host_inputs = kernel->descriptor.host_inputs;
    } else if (wanted.device && wanted.is_named) {
        return error_new(OPH_UNSUPPORTED,
                         "it is placed on %s, but the op has no %s kernel%s%s; place it on the CPU",
                         wanted.device->name, wanted.device->kind->descriptor.name,
                         dtype ? " for " : "", dtype ? oph_dtype_name(dtype) : "");
    }
    return NULL;
}

oph_error *place_operation(struct operation *operation, struct use *use, oph_dtype dtype) {
    struct site *site = &operation->site;
    bool is_shape = is_shape_arithmetic(operation);
    if (!is_shape) TRY(choose_device(operation, use->placement, dtype));
    for (int64_t i = 0; i < site->output_count; i++) {
        struct variable *output = operation->outputs[i];
        if (!output) continue;
        output->is_shape = is_shape;
        output->device = can_leave_host(output) ? site->device : NULL;
    }
    operation->wanted_device = use->placement.device;

    /* A graph that is only inferred may be meant for devices that it was not shown. */
    if (!use->scope->lowering->survey->places || (!dtype && site->kernels.count)) return NULL;
    return site_choose_kernel(site, dtype, &(struct compute){0});
}
