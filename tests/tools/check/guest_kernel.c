/* No ops, but a kernel that writes nothing, for an op of sound.c. */
#include <ophost/plugin.h>

static oph_code compute(oph_call *call) {
    (void)call;
    return OPH_OK;
}

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_kernel kernel = {sizeof kernel, "sound.Cached", .dtype = OPH_FLOAT32,
                                      .compute = compute};
    static const oph_kernel *const kernels[] = {&kernel, NULL};
    static const oph_plugin plugin = {sizeof plugin, "guest", .kernels = kernels};
    (void)api;
    return &plugin;
}
