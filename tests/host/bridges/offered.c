/* Ops whose CUDA kernels a framework may or may not be able to use. None of them runs. */
#include <ophost/plugin.h>

static oph_code never(oph_call *call) {
    return oph_fail(call, OPH_FAILED, "it is only declared");
}

#define OP(text) (&(const oph_op){.size = sizeof(oph_op), .signature = text, .compute = never})
#define KERNEL(name, ...)                                                                          \
    (&(const oph_kernel){.size = sizeof(oph_kernel),                                               \
                         .op = (name),                                                             \
                         .device = "cuda",                                                         \
                         .compute = never,                                                         \
                         __VA_ARGS__})

static const oph_op *const ops[] = {
    OP("SomeTypes(x: T, k: int64[]) -> (y: T) where T: float32 | float64 | int32"),
    OP("Length(x: T) -> (n: int64[]) where T: float32 | float64"),
    OP("Named(x: float32, name: string[]) -> (y: float32)"),
    OP("Spell(x: float32) -> (y: string)"),
    OP("Make(x: float32) -> (handle: resource<Thing>)"),
    OP("Newer(x: float32) -> (y: float32)"),
    OP("Elsewhere(x: float32) -> (y: float32)"),
    NULL,
};

static const oph_kernel *const kernels[] = {
    KERNEL("SomeTypes", .dtype = OPH_FLOAT32, .host_inputs = 2),
    KERNEL("SomeTypes", .dtype = OPH_INT32),
    KERNEL("Length", .dtype = OPH_FLOAT64),
    KERNEL("Named", .since = 1),
    KERNEL("Spell", .since = 1),
    KERNEL("Make", .since = 1),
    KERNEL("Newer", .since = 2),
    &(const oph_kernel){
        .size = sizeof(oph_kernel), .op = "Elsewhere", .device = "other", .compute = never},
    NULL,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_resource_type thing = {
        .size = sizeof thing, .name = "Thing", .destroy = oph_free};
    static const oph_resource_type *const types[] = {&thing, NULL};
    static const oph_plugin plugin = {.size = sizeof plugin,
                                      .domain = "offered",
                                      .ops = ops,
                                      .resource_types = types,
                                      .kernels = kernels};
    (void)api;
    return &plugin;
}
