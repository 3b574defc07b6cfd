/* The entry of mock.so: the mock devices, with every kernel of the CUDA plugin. */
#include "kernels/kernels.h"
#include "mock_device.h"

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_device *const devices[] = {&mock_device, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = MOCK_KIND,
        .kernels = device_kernels,
        .devices = devices,
    };
    (void)api;
    return &plugin;
}
