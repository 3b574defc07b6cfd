/* A plugin whose results show which version of an op ran, and in which order its effects came. */
#include <ophost/plugin.h>

static oph_code give_version(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = *(const int64_t *)call->user_data;
    if (call->output_count > 1 && oph_output(call, 1)) *oph_f32(oph_output(call, 1)) = 0.5F;
    return OPH_OK;
}

static oph_code create(oph_call *call) {
    int64_t *digits = oph_allocate(call, sizeof *digits);
    if (!digits) return OPH_OUT_OF_MEMORY;
    *digits = 0;
    return oph_output_resource(call, 0, digits);
}

static void destroy(oph_call *call, void *digits) {
    oph_free(call, digits);
}

static oph_code read_digits(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = *(int64_t *)oph_input_resource(call, 0);
    return OPH_OK;
}

static oph_code append(oph_call *call) {
    int64_t *digits = oph_input_resource(call, 0);
    *digits = (*digits * 10 + oph_int_attribute(call, 0)) % 1000000000;
    return read_digits(call);
}

static oph_code tick(oph_call *call) {
    static int64_t ticks;
    ticks++;
    if (call->output_count) *oph_i64(oph_output(call, 0)) = ticks;
    return OPH_OK;
}

#define OP(text, function, ...)                                                                    \
    &(const oph_op) {                                                                              \
        .size = sizeof(oph_op), .signature = (text), .compute = (function), __VA_ARGS__            \
    }
#define SINCE(version)                                                                             \
    .since = (version), .user_data = (int64_t[]) {                                                 \
        version                                                                                    \
    }

static const oph_op *const ops[] = {
    OP("Version() -> (version: int64[1], half?: float32[1])", give_version, SINCE(4)),
    OP("Version(x?: float32) -> (version: int64[1])", give_version, SINCE(1)),
    OP("Version() -> (version: int64[1])", give_version, SINCE(3)),
    OP("Late() -> (version: int64[1])", give_version, SINCE(3)),
    OP("Digits<container: string = \"\", shared_name: string = \"\">()"
       " -> (handle: resource<ordered.Digits>)",
       create, ),
    OP("Append<digit: int>(handle: mut resource<ordered.Digits>, after?: int64)"
       " -> (digits: int64[1])",
       append, ),
    OP("Read(handle: resource<ordered.Digits>, after?: int64) -> (digits: int64[1])",
       read_digits, ),
    OP("Tick() -> (ticks: int64[1])", tick, .flags = OPH_OP_EFFECT),
    OP("Silent() -> ()", tick, .flags = OPH_OP_EFFECT),
    NULL,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_resource_type type = {
        .size = sizeof type, .name = "ordered.Digits", .destroy = destroy};
    static const oph_resource_type *const types[] = {&type, NULL};
    static const oph_plugin plugin = {.size = sizeof plugin,
                                      .domain = "ordered",
                                      .domain_version = 5,
                                      .ops = ops,
                                      .resource_types = types};
    (void)api;
    return &plugin;
}
