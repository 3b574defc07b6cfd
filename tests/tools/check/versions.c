/* One op in four versions, of which the last two leak. */
#include <stdlib.h>

#include <ophost/plugin.h>

static oph_code sound(oph_call *call) {
    *oph_f32(oph_output(call, 0)) = 1;
    return OPH_OK;
}

static oph_code leaking(oph_call *call) {
    void *volatile lost = malloc(64);
    (void)lost;
    return sound(call);
}

static const char signature[] = "One(x: float32[]) -> (y: float32[])";
#define VERSION(number, kernel)                                                                    \
    (&(const oph_op){sizeof(oph_op), signature, .compute = (kernel), .since = (number)})

static const oph_op *const ops[] = {VERSION(1, sound), VERSION(2, sound), VERSION(3, leaking),
                                    VERSION(4, leaking), NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {sizeof plugin, "versions", .ops = ops};
    (void)api;
    return &plugin;
}
