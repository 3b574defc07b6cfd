/* Ops with definitions. A kernel here adds 1000 to its results, to show that it ran. */
#include <stdio.h>

#include <ophost/plugin.h>

static oph_code gate(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++)
        oph_f32(oph_output(call, 0))[i] =
            1000 + (oph_f32(x)[i] > 0 ? oph_f32(x)[i] * oph_f32(x)[i] : 0);
    return OPH_OK;
}

static oph_code define_total(oph_call *call, const char **out_definition) {
    const int32_t rank = oph_input_type(call, 0)->rank;
    char *text = oph_scratch(call, 128);
    if (!text) return OPH_FAILED;
    snprintf(text, 128, "a = Constant<value_ints = [%d]>()  y = ReduceSum<keepdims = 0>(x, a)",
             rank - 1);
    *out_definition = text;
    return OPH_OK;
}

static const oph_op gate_op = {
    .size = sizeof(oph_op),
    .signature = "Gate(x: T[*S]) -> (y: T[*S]) where T: float",
    .definition = "s = Relu(x)  y = Mul(x, s)",
    .spellings = (const char *const[]){"s = Relu(x)  y = Mul(s, s)", NULL},
    .flags = OPH_OP_REPLACES_DEFINITION,
};
static const oph_op total_op = {.size = sizeof(oph_op),
                                .signature = "Total(x: T[*S, ?]) -> (y: T[*S])",
                                .define = define_total};
static const oph_op affine_op = {
    .size = sizeof(oph_op),
    .signature = "Affine<by: float = 2>(x: T[N], w: T[N]) -> (y: T[N]) where T: float",
    .definition = "k = Constant<value_float = @by>()  by = CastLike(k, x)  p = Mul(x, w)"
                  "  y = Mul(p, by)"};
static const oph_kernel gate_kernel = {
    .size = sizeof(oph_kernel), .op = "Gate", .dtype = OPH_FLOAT32, .compute = gate};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&gate_op, &total_op, &affine_op, NULL};
    static const oph_kernel *const kernels[] = {&gate_kernel, NULL};
    static const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "defined", .ops = ops, .kernels = kernels};
    (void)api;
    return &plugin;
}
