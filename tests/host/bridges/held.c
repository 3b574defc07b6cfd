/* What a PyTorch module may hold: a resource that can be saved, and ops with a state, with two
 * versions, with fewer kernels than types, and with inputs of two widths. */
#include <string.h>

#include <ophost/plugin.h>

typedef struct dial {
    int64_t step, total; /* only the total is saved */
} dial;

static oph_code make(oph_call *call, int64_t step) {
    dial *made = oph_allocate(call, sizeof *made);
    if (!made) return OPH_OUT_OF_MEMORY;
    *made = (dial){step, 0};
    return oph_output_resource(call, 0, made);
}

static oph_code load(oph_call *call) {
    const oph_attribute *factor = call->attributes[1];
    return make(call, oph_int_attribute(call, 0) * (factor ? *oph_i64(factor->tensor) : 1));
}

static oph_code create(oph_call *call) {
    return make(call, 1);
}

static oph_code turn(oph_call *call) {
    dial *it = oph_input_resource(call, 0);
    *oph_i64(oph_output(call, 0)) = it->total += it->step * *oph_i64(oph_input(call, 1));
    return OPH_OK;
}

static oph_code read_total(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = ((const dial *)oph_input_resource(call, 0))->total;
    return OPH_OK;
}

static oph_code save(oph_call *call, const void *instance) {
    return oph_write_state(call, &((const dial *)instance)->total, sizeof(int64_t));
}

static oph_code restore(oph_call *call, void *instance, const void *data, uint64_t bytes,
                        int64_t version) {
    if (version != 1 || bytes != sizeof(int64_t)) return oph_fail(call, OPH_BAD_FILE, "no total");
    memcpy(&((dial *)instance)->total, data, sizeof(int64_t));
    return OPH_OK;
}

static void destroy(oph_call *call, void *instance) {
    oph_free(call, instance);
}

static oph_code start_sum(oph_call *call, void **out_state) {
    if (!(*out_state = oph_allocate(call, sizeof(int64_t)))) return OPH_OUT_OF_MEMORY;
    *(int64_t *)*out_state = 0;
    return OPH_OK;
}

static oph_code add_to_sum(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = *(int64_t *)call->state += *oph_i64(oph_input(call, 0));
    return OPH_OK;
}

static oph_code copy(oph_call *call) {
    memcpy(oph_output(call, 0)->data, oph_input(call, 0)->data,
           (size_t)oph_bytes(oph_input(call, 0)));
    return OPH_OK;
}

static oph_code one(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = 1;
    return OPH_OK;
}

static oph_code two(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = 2;
    return OPH_OK;
}

static void multiply(const oph_tensor *a, const oph_tensor *b, const oph_tensor *result) {
    for (int64_t i = 0; i < oph_count(a); i++) oph_f32(result)[i] = oph_f32(a)[i] * oph_f32(b)[i];
}

static oph_code times(oph_call *call) {
    multiply(oph_input(call, 0), oph_input(call, 1), oph_output(call, 0));
    return OPH_OK;
}

static oph_code times_grad(oph_call *call) {
    multiply(oph_input(call, 1), oph_input(call, 2), oph_output(call, 0));
    multiply(oph_input(call, 0), oph_input(call, 2), oph_output(call, 1));
    return OPH_OK;
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})
#define DIAL "resource<held.Dial>"

static const oph_op *const ops[] = {
    OP("Dial<step: int = 1, factor?: tensor, container: string = \"\", shared_name: string = \"\">"
       "() -> (dial: " DIAL ")",
       .compute = load),
    OP("NewDial() -> (dial: " DIAL ")", .compute = create, .flags = OPH_OP_EFFECT),
    OP("Turn(dial: mut " DIAL ", by: int64[]) -> (total: int64[])", .compute = turn),
    OP("Read(dial: " DIAL ") -> (total: int64[])", .compute = read_total),
    OP("Same(dial: " DIAL ") -> (same: " DIAL ")", .compute = copy),
    OP("SumSoFar(x: int64[]) -> (sum: int64[])", .compute = add_to_sum, .create = start_sum,
       .destroy = destroy),
    OP("Version() -> (y: int64[])", .compute = one),
    OP("Version() -> (y: int64[])", .compute = two, .since = 2),
    OP("Times(a: T[*S], b: T[*S]) -> (y: T[*S]) where T: float", .gradient = "TimesGrad"),
    OP("TimesGrad(a: float32[*S], b: float32[*S], y_grad: float32[*S])"
       " -> (a_grad: float32[*S], b_grad: float32[*S])",
       .compute = times_grad),
    OP("First(x: T[*S], wide: float32[*S]) -> (y: T[*S]) where T: bfloat16 | float32",
       .compute = copy),
    NULL};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_resource_type type = {.size = sizeof type,
                                           .name = "held.Dial",
                                           .destroy = destroy,
                                           .save = save,
                                           .restore = restore};
    static const oph_resource_type *const types[] = {&type, NULL};
    static const oph_kernel kernel = {
        .size = sizeof kernel, .op = "Times", .dtype = OPH_FLOAT32, .compute = times};
    static const oph_kernel *const kernels[] = {&kernel, NULL};
    static const oph_plugin plugin = {.size = sizeof plugin,
                                      .domain = "held",
                                      .ops = ops,
                                      .resource_types = types,
                                      .kernels = kernels};
    (void)api;
    return &plugin;
}
