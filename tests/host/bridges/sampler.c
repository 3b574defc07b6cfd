/* A plugin with one op for each feature of signatures that a bridge must carry over. */
#include <math.h>
#include <string.h>

#include <ophost/plugin.h>

static oph_code square(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++)
        oph_f64(oph_output(call, 0))[i] = oph_f64(x)[i] * oph_f64(x)[i];
    return OPH_OK;
}

/* y = factor * x * x + bias; `total` is the sum of y. */
static oph_code bend(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    const oph_tensor *bias = oph_input(call, 1);
    double total = 0;
    for (int64_t i = 0; i < oph_count(x); i++) {
        double y = oph_float_attribute(call, 0) * oph_f64(x)[i] * oph_f64(x)[i];
        total += oph_f64(oph_output(call, 0))[i] = y + (bias ? oph_f64(bias)[i] : 0);
    }
    if (oph_output(call, 1)) *oph_f64(oph_output(call, 1)) = total;
    return OPH_OK;
}

static oph_code bend_gradient(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    double total_grad = oph_input(call, 2) ? *oph_f64(oph_input(call, 2)) : 0;
    for (int64_t i = 0; i < oph_count(x); i++) {
        double grad = oph_f64(oph_input(call, 1))[i] + total_grad;
        if (oph_output(call, 0))
            oph_f64(oph_output(call, 0))[i] =
                2 * oph_float_attribute(call, 0) * oph_f64(x)[i] * grad;
        if (oph_output(call, 1)) oph_f64(oph_output(call, 1))[i] = grad;
    }
    return OPH_OK;
}

static oph_code cube(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++) {
        double value = oph_f64(x)[i];
        oph_f64(oph_output(call, 0))[i] = value * value * value;
        if (oph_output(call, 1)) oph_f64(oph_output(call, 1))[i] = 3 * value * value;
    }
    return OPH_OK;
}

static oph_code multiply(oph_call *call) {
    const oph_tensor *a = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(a); i++)
        oph_f64(oph_output(call, 0))[i] = oph_f64(a)[i] * oph_f64(oph_input(call, 1))[i];
    return OPH_OK;
}

/* Output i is a copy of the input as far from the end as it is. */
static oph_code copy(oph_call *call) {
    for (int64_t i = 0; i < call->output_count; i++) {
        const oph_tensor *x = oph_input(call, call->input_count - call->output_count + i);
        if (oph_bytes(x)) memcpy(oph_output(call, i)->data, x->data, (size_t)oph_bytes(x));
    }
    return OPH_OK;
}

static oph_code total(oph_call *call) {
    const oph_tensor *y = oph_output(call, 0);
    for (int64_t i = 0; i < oph_count(y); i++) {
        oph_f32(y)[i] = 0;
        for (int64_t j = 0; j < call->input_count; j++)
            oph_f32(y)[i] += oph_f32(oph_input(call, j))[i];
    }
    return OPH_OK;
}

static oph_code positives(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    int64_t count = 0;
    for (int64_t i = 0; i < oph_count(x); i++) {
        if (isnan(oph_f32(x)[i]))
            return oph_fail(call, OPH_OUT_OF_RANGE, "element %d is not a number", (int)i);
        count += oph_f32(x)[i] > 0;
    }
    const oph_tensor *y = oph_allocate_output(call, 0, 1, &count);
    if (!y) return OPH_FAILED;
    for (int64_t i = 0, next = 0; i < oph_count(x); i++)
        if (oph_f32(x)[i] > 0) oph_f32(y)[next++] = oph_f32(x)[i];
    return OPH_OK;
}

static oph_code infer_twice(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    oph_dim dim = x->rank == 1 && oph_dim_is_known(x->dims[0]) ? 2 * x->dims[0] : OPH_DIM_UNKNOWN;
    return oph_set_output_shape(call, 0, 1, &dim);
}

static oph_code twice(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < 2 * oph_count(x); i++)
        oph_f32(oph_output(call, 0))[i] = oph_f32(x)[i % oph_count(x)];
    return OPH_OK;
}

static oph_code infer_zeros(oph_call *call) {
    const char *kind = oph_string_attribute(call, 0);
    return oph_set_output_dtype(call, 0, strcmp(kind, "wide") == 0 ? OPH_INT64 : OPH_INT16);
}

static oph_code zeros(oph_call *call) {
    memset(oph_output(call, 0)->data, 0, (size_t)oph_bytes(oph_output(call, 0)));
    return OPH_OK;
}

/* One number for each attribute: the sum of its numbers or lengths, or -1 if it is absent. */
static oph_code summarize(oph_call *call) {
    for (int64_t i = 0; i < call->attribute_count; i++) {
        const oph_attribute *attribute = call->attributes[i];
        double sum = attribute ? 0 : -1;
        for (int64_t j = 0; attribute && !attribute->tensor && j < attribute->count; j++)
            sum += attribute->strings  ? (double)attribute->strings[j].length
                   : attribute->floats ? attribute->floats[j]
                                       : (double)attribute->ints[j];
        for (int64_t j = 0; attribute && attribute->tensor && j < oph_count(attribute->tensor); j++)
            sum += oph_f32(attribute->tensor)[j];
        oph_f64(oph_output(call, 0))[i] = sum;
    }
    return OPH_OK;
}

static oph_code address(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = (int64_t)(intptr_t)oph_input(call, 0)->data;
    oph_i64(oph_output(call, 0))[1] = (int64_t)(intptr_t)oph_output(call, 0)->data;
    return OPH_OK;
}

/* ---- A mutable resource ---- */

static oph_code tally_create(oph_call *call) {
    int64_t *tally = oph_allocate(call, sizeof *tally);
    if (!tally) return OPH_OUT_OF_MEMORY;
    *tally = 0;
    return oph_output_resource(call, 0, tally);
}

static oph_code tally_add(oph_call *call) {
    int64_t *tally = oph_input_resource(call, 0);
    *oph_i64(oph_output(call, 0)) = *tally += *oph_i64(oph_input(call, 1));
    return OPH_OK;
}

static void tally_destroy(oph_call *call, void *instance) {
    oph_free(call, instance);
}

#define OP(text, function, ...)                                                                    \
    &(const oph_op) {                                                                              \
        .size = sizeof(oph_op), .signature = (text), .compute = (function), __VA_ARGS__            \
    }

static const oph_op *const ops[] = {
    OP("Square(x: float64[*S]) -> (y: float64[*S])", square, ),
    OP("Bend<factor: float = 1>(x: float64[*S], bias?: float64[*S])"
       " -> (y: float64[*S], total?: float64[])",
       bend, .gradient = "BendGradient"),
    OP("BendGradient<factor: float = 1>(x: float64[*S], y_grad: float64[*S], total_grad?: "
       "float64[])"
       " -> (x_grad?: float64[*S], bias_grad?: float64[*S])",
       bend_gradient, ),
    OP("Cube(x: float64[*S]) -> (y: float64[*S], slope?: float64[*S])", cube,
       .gradient = "CubeGradient"),
    OP("CubeGradient(slope: float64[*S], y_grad: float64[*S]) -> (x_grad: float64[*S])",
       multiply, ),
    OP("Last(first?: T, second: U[*S]) -> (y: U[*S]) where T: number, U: number | bool", copy, ),
    OP("Both(a: T[*A], b: U[*B]) -> (c: T[*A], d: U[*B]) where T: number, U: number", copy, ),
    OP("Forward(xs: T...[*S]) -> (ys: T...[*S]) where T: number", copy, .gradient = "Backward"),
    OP("Backward(ys_grad: T...[*S]) -> (xs_grad: T...[*S]) where T: number", copy, ),
    OP("Total(xs: float32...[N]) -> (y: float32[N])", total, ),
    OP("Positives(x: float32[N]) -> (y: float32[M])", positives, ),
    OP("Twice(x: float32[N]) -> (y: float32[?])", twice, .infer = infer_twice),
    OP("Zeros<kind: string = \"narrow\">(x: float32[*S]) -> (y: T[*S]) where T: int16 | int64",
       zeros, .infer = infer_zeros),
    OP("Summarize<i: int = 7, f?: float, s?: string, p?: path, t?: tensor, ints?: ints,"
       " floats: floats = [0.5, 1], strings?: strings>(x: T) -> (sums: float64[8])",
       summarize, ),
    OP("Address(x: float32) -> (addresses: int64[2])", address, ),
    OP("TallyLoad<container: string = \"\", shared_name: string = \"\">()"
       " -> (tally: resource<sampler.Tally>)",
       tally_create, ),
    OP("TallyCreate() -> (tally: resource<sampler.Tally>)", tally_create, .flags = OPH_OP_EFFECT),
    OP("TallyAdd(tally: mut resource<sampler.Tally>, amount: int64[]) -> (count: int64[])",
       tally_add, ),
    OP("TallyPass(tally: resource<sampler.Tally>) -> (same: resource<sampler.Tally>)", copy, ),
    NULL,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_resource_type tally = {
        .size = sizeof tally, .name = "sampler.Tally", .destroy = tally_destroy};
    static const oph_resource_type *const types[] = {&tally, NULL};
    static const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "sampler", .ops = ops, .resource_types = types};
    (void)api;
    return &plugin;
}
