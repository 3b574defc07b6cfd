/* The entry of cuda.so, which has a kind of device and kernels for other plugins' ops. It calls
 * nothing of CUDA until a device is asked for. docs/devices.md is the manual. */
#include "kernels/kernels.h"
#include "runtime.h"

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_device *const devices[] = {&cuda_device, NULL};
    /* Not OPH_PLUGIN_UNLOADABLE: the CUDA runtime leaves threads and exit handlers behind. */
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "cuda",
        .kernels = device_kernels,
        .devices = devices,
    };
    (void)api;
    return &plugin;
}
