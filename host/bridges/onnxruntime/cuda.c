/* Which ops are offered to the CUDA provider too, and with which inputs in host memory.
 *
 * ONNX Runtime gives a node to the first provider of the session that has a kernel for its types,
 * and copies between devices as needed. So all that is not offered here still runs, on the CPU. */
#include <string.h>

#include "custom_op.h"

static bool serves(const oph_kernel *kernel, const oph_op_info *op) {
    size_t length = strlen(op->domain);
    return strcmp(kernel->device, "cuda") == 0 && (!kernel->since || kernel->since == op->since) &&
           strncmp(kernel->op, op->domain, length) == 0 && kernel->op[length] == '.' &&
           strcmp(kernel->op + length + 1, op->name) == 0;
}

/* As the host chooses one, by the type of the first input, or else of the first output. */
static const oph_kernel *find_kernel(const bridge_plugin *const *plugins, size_t plugin_count,
                                     const oph_op_info *op, oph_dtype first) {
    const oph_kernel *general = NULL;
    for (size_t i = 0; i < plugin_count; i++)
        for (int64_t j = 0; j < plugins[i]->info->kernel_count; j++) {
            const oph_kernel *kernel = plugins[i]->info->kernels[j];
            if (!serves(kernel, op)) continue;
            if (kernel->dtype == first) return kernel;
            if (!kernel->dtype) general = kernel;
        }
    return general;
}

/* `chosen` is unknown if it may be any of the argument's types. */
static bool may_be_on_host(const oph_argument_info *argument, oph_dtype chosen) {
    bool may_be_string = chosen == OPH_STRING;
    for (int64_t i = 0; !chosen && i < argument->dtype_count; i++)
        may_be_string |= argument->dtypes[i] == OPH_STRING;
    return may_be_string || argument->resource_type;
}

/* Makes a choice of the CPU's into one for the kernel, and says whether it could. A custom op
 * cannot ask for an output in host memory, nor for any item of a variadic input but the first. */
static bool move_to_cuda(struct custom_op *choice, const oph_kernel *kernel) {
    const oph_op_info *op = choice->op->info;
    choice->is_cuda = true;
    for (int64_t i = 0; i < op->output_count; i++)
        if (may_be_on_host(op->outputs[i], choice->outputs[i])) return false;
    for (int64_t i = 0; i < op->input_count; i++) {
        bool is_variadic = op->inputs[i]->flags & OPH_ARGUMENT_VARIADIC;
        bool is_text_or_id = may_be_on_host(op->inputs[i], choice->inputs[i]);
        if (is_text_or_id && (is_variadic || !choice->inputs[i])) return false;
        if (is_text_or_id || (kernel->host_inputs >> i & 1 && !is_variadic))
            choice->host_inputs |= UINT32_C(1) << i;
    }
    return true;
}

/* Narrows a choice to one type of the argument that picks the kernel, and says whether it could.
 * All the choices of an op must agree on which outputs and variadic inputs have an open type. */
static bool narrow(struct custom_op *choice, const oph_argument_info *first, oph_dtype dtype) {
    if (first->resource_type) return true;
    const bool is_input = choice->op->info->input_count;
    oph_dtype *chosen = is_input ? choice->inputs : choice->outputs;
    if (!*chosen && is_input && !(first->flags & OPH_ARGUMENT_VARIADIC)) *chosen = dtype;
    return *chosen == dtype && ort_from_dtype(dtype);
}

/* Without the plugin that supplies the devices, a kernel could only fail. Loading it starts no
 * driver, which a process that forks or wants only the CPU could not bear. */
static bool has_devices(oph_host *host) {
    oph_error *error = oph_host_load_plugin(host, "cuda", NULL);
    const bool is_loaded = !error;
    oph_error_release(error);
    return is_loaded;
}

bridge_error *custom_ops_add_cuda(const bridge_plugin *const *plugins, size_t plugin_count,
                                  struct custom_op **ops, int64_t *count) {
    const bridge_op *op = (*ops)->op;
    const oph_op_info *info = op->info;
    if (op->is_isolated || !(info->input_count + info->output_count)) return NULL;
    const oph_argument_info *first = info->input_count ? info->inputs[0] : info->outputs[0];
    const int64_t cpu_count = *count;
    for (int64_t i = 0; i < first->dtype_count; i++) {
        const oph_kernel *kernel = find_kernel(plugins, plugin_count, info, first->dtypes[i]);
        if (kernel && !has_devices(op->host)) return NULL;
        for (int64_t j = 0; kernel && j < cpu_count; j++) {
            struct custom_op choice = (*ops)[j];
            if (!narrow(&choice, first, first->dtypes[i]) || !move_to_cuda(&choice, kernel))
                continue;
            struct custom_op *grown = realloc(*ops, (size_t)(*count + 1) * sizeof *grown);
            if (!grown) return oph_bridge_no_memory();
            (*ops = grown)[(*count)++] = choice;
        }
    }
    return NULL;
}
