/* A plugin that counts how often weights are prepared. */
#include <ophost/plugin.h>

static _Atomic int64_t prepares;

static oph_code prepare(oph_call *call, int64_t input, const oph_tensor *value) {
    (void)input, (void)value;
    prepares++;
    return oph_allocate_prepared(call, 1) ? OPH_OK : OPH_OUT_OF_MEMORY;
}

static oph_code count(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = prepares;
    return OPH_OK;
}

static const oph_op count_op = {
    .size = sizeof(oph_op),
    .signature = "CountPrepares(weights: float32[*S]) -> (count: int64[])",
    .compute = count,
    .prepare = prepare,
    .flags = OPH_OP_EFFECT,
};

OPH_PLUGIN("prepares", &count_op)
