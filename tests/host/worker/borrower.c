/* A plugin that reads another one's resources, and adds a kernel to another one's op. With
 * BORROWER_HAS_DEVICE set, that kernel is for a device; with BORROWER_HAS_KERNEL_ONLY, it is all.
 */
#include <stdlib.h>

#include <ophost/plugin.h>

static oph_code double_number(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = 2 * *(int64_t *)oph_input_resource(call, 0);
    return OPH_OK;
}

static oph_code give_answer(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = 42;
    return OPH_OK;
}

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op op = {sizeof op, "Double(handle: resource<risky.Number>) -> (y: int64[])",
                              .compute = double_number};
    static const oph_resource_type type = {sizeof type, "risky.Number", .version = 1};
    static oph_kernel kernel = {sizeof kernel, "risky.Pass", .dtype = OPH_INT64,
                                .compute = give_answer};
    static const oph_op *const ops[] = {&op, NULL};
    static const oph_resource_type *const types[] = {&type, NULL};
    static const oph_kernel *const kernels[] = {&kernel, NULL};
    static const oph_plugin plugin = {sizeof plugin, "borrower", ops, types, .kernels = kernels};
    static const oph_plugin kernel_only = {sizeof plugin, "borrower", .kernels = kernels};
    (void)api;
    if (getenv("BORROWER_HAS_DEVICE")) kernel.device = "cuda";
    return getenv("BORROWER_HAS_KERNEL_ONLY") ? &kernel_only : &plugin;
}
