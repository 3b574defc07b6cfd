/* A plugin with ops that ask for bfloat16, and ops and kernels that do not. With OLD it has only
 * the latter, and builds with the headers of release 1.0. With ASKS it sets OPH_PLUGIN_BFLOAT16. */
#include <string.h>

#include <ophost/plugin.h>

static oph_code copy(oph_call *call) {
    memcpy(oph_output(call, 0)->data, oph_input(call, 0)->data,
           (size_t)oph_bytes(oph_input(call, 0)));
    return OPH_OK;
}

static oph_code clear(oph_call *call) {
    memset(oph_output(call, 0)->data, 0, (size_t)oph_bytes(oph_output(call, 0)));
    return OPH_OK;
}

static oph_code attribute_dtype(oph_call *call) {
    *oph_i32(oph_output(call, 0)) = call->attributes[0]->tensor->dtype;
    return OPH_OK;
}

static oph_code log_prepared(oph_call *call, int64_t input, const oph_tensor *value) {
    (void)input;
    oph_log(call, OPH_LOG_WARNING, "prepared %s", oph_dtype_text(call, value->dtype));
    return OPH_OK;
}

#ifndef OLD
static oph_code triple(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0), *y = oph_output(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++)
        oph_u16(y)[i] = x->dtype == OPH_BFLOAT16
                            ? oph_bfloat16_store(3 * oph_bfloat16_load(oph_u16(x)[i]))
                            : oph_float16_store(3 * oph_float16_load(oph_u16(x)[i]));
    return OPH_OK;
}

static oph_code narrow(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++) {
        oph_u16(oph_output(call, 0))[i] = oph_float16_store(oph_f32(x)[i]);
        oph_u16(oph_output(call, 1))[i] = oph_bfloat16_store(oph_f32(x)[i]);
    }
    return OPH_OK;
}

static oph_code widen(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    float (*load)(uint16_t) = x->dtype == OPH_BFLOAT16 ? oph_bfloat16_load : oph_float16_load;
    for (int64_t i = 0; i < oph_count(x); i++)
        oph_f32(oph_output(call, 0))[i] = load(oph_u16(x)[i]);
    return OPH_OK;
}
#endif

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})
#define KERNEL(...)                                                                                \
    (&(const oph_kernel){.size = sizeof(oph_kernel), .compute = clear, .op = __VA_ARGS__})
#define SHORT " where T: float16 | bfloat16"

static const oph_op *const ops[] = {
    OP("Float(x: T[*S]) -> (y: T[*S]) where T: float", .compute = copy, .prepare = log_prepared),
    OP("Number(x: T[*S]) -> (y: T[*S]) where T: number", .compute = copy),
    OP("Data(x: T[*S]) -> (y: int8[]) where T: data", .compute = clear),
    OP("Any(x: T) -> (y: int8[])", .compute = clear, .shape_only_inputs = 1),
    OP("Attribute<value: tensor>() -> (y: int32[])", .compute = attribute_dtype),
#ifndef OLD
    OP("Triple(x: T[*S]) -> (y: T[*S])" SHORT, .compute = triple, .gradient = "TripleGrad"),
    OP("TripleGrad(y_grad: T[*S]) -> (x_grad: T[*S])" SHORT, .compute = triple),
    OP("Narrow(x: float32[*S]) -> (half: float16[*S], brain: bfloat16[*S])", .compute = narrow),
    OP("Widen(x: T[*S]) -> (y: float32[*S])" SHORT, .compute = widen),
    OP("Tagged<value: tensor>(x?: bfloat16) -> (y: int32[])", .compute = attribute_dtype),
#endif
    NULL};

/* These give zeros, so a result shows whether they ran. */
static const oph_kernel *const kernels[] = {
#ifdef KERNELS
    KERNEL(".Neg"),
    KERNEL(".Cast", .dtype = OPH_FLOAT32),
    KERNEL(".Where", .dtype = OPH_BOOL),
    KERNEL(".ThresholdedRelu"),
#ifndef OLD
    KERNEL(".Abs", .dtype = OPH_BFLOAT16),
#endif
#endif
    NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {.size = sizeof plugin,
                                      .domain = "brief",
                                      .ops = ops,
#ifdef ASKS
                                      .flags = OPH_PLUGIN_BFLOAT16,
#endif
                                      .kernels = kernels};
    (void)api;
    return &plugin;
}
