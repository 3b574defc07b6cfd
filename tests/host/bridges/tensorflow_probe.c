/* A plugin with one op for each thing that the TensorFlow bridge has to carry over. */
#include <ophost/plugin.h>
#include <stdio.h>
#include <string.h>

#ifndef DOMAIN
#define DOMAIN "tensorflow.probe"
#endif

#define OP(name, ...) static const oph_op name##_op = {.size = sizeof(oph_op), __VA_ARGS__}

/* y = factor * x * x + bias. Its gradient takes `twice`, which a caller seldom asks for. */
static oph_code square(oph_call *call) {
    const float *x = oph_f32(oph_input(call, 0));
    const oph_tensor *bias = oph_input(call, 1);
    for (int64_t i = 0; i < oph_count(oph_input(call, 0)); i++) {
        oph_f32(oph_output(call, 0))[i] =
            oph_float_attribute(call, 0) * x[i] * x[i] + (bias ? oph_f32(bias)[i] : 0);
        if (oph_output(call, 1)) oph_f32(oph_output(call, 1))[i] = 2 * x[i];
    }
    return OPH_OK;
}
OP(square, .compute = square, .gradient = "SquareGrad",
   .signature = "Square<factor: float = 3>(x: float32[*S], bias?: float32[*S]) "
                "-> (y: float32[*S], twice?: float32[*S])");

static oph_code square_grad(oph_call *call) {
    const float *twice = oph_f32(oph_input(call, 0));
    const float *y_grad = oph_f32(oph_input(call, 1));
    for (int64_t i = 0; i < oph_count(oph_input(call, 0)); i++) {
        if (oph_output(call, 0))
            oph_f32(oph_output(call, 0))[i] = oph_float_attribute(call, 0) * twice[i] * y_grad[i];
        if (oph_output(call, 1)) oph_f32(oph_output(call, 1))[i] = y_grad[i];
    }
    return OPH_OK;
}
OP(square_grad, .compute = square_grad,
   .signature = "SquareGrad<factor: float = 100>(twice: float32[*S], y_grad: float32[*S]) "
                "-> (x_grad?: float32[*S], bias_grad?: float32[*S])");

/* Item i is multiplied by i + 1, and so is its gradient. */
static oph_code weigh(oph_call *call) {
    for (int64_t item = 0; item < call->input_count; item++)
        for (int64_t i = 0; i < oph_count(oph_input(call, item)); i++)
            oph_f32(oph_output(call, item))[i] =
                oph_f32(oph_input(call, item))[i] * (float)(item + 1);
    return OPH_OK;
}
OP(weigh, .compute = weigh, .gradient = "WeighGrad",
   .signature = "Weigh(xs: float32...[*S]) -> (ys: float32...[*S])");
OP(weigh_grad, .compute = weigh,
   .signature = "WeighGrad(ys_grad: float32...[*S]) -> (xs_grad: float32...[*S])");

/* Writes each attribute as "count:last item", or "-" if it is left out. */
static oph_code describe(oph_call *call) {
    enum { CAPACITY = 256 };
    for (int64_t i = 0; i < call->attribute_count; i++) {
        const oph_attribute *given = call->attributes[i];
        char *text = oph_scratch(call, CAPACITY);
        if (!text) return OPH_FAILED;
        long long count = given ? given->count : 0;
        if (!given)
            snprintf(text, CAPACITY, "-");
        else if (given->tensor)
            snprintf(text, CAPACITY, "%s:%d", oph_dtype_text(call, given->tensor->dtype),
                     (int)oph_count(given->tensor));
        else if (!count)
            snprintf(text, CAPACITY, "0:");
        else if (given->ints)
            snprintf(text, CAPACITY, "%lld:%lld", count, (long long)given->ints[count - 1]);
        else if (given->floats)
            snprintf(text, CAPACITY, "%lld:%g", count, (double)given->floats[count - 1]);
        else
            snprintf(text, CAPACITY, "%lld:%s", count, given->strings[count - 1].data);
        oph_strings(oph_output(call, 0))[i] = (oph_string){text, (int64_t)strlen(text)};
    }
    return OPH_OK;
}
OP(describe, .compute = describe,
   .signature = "Describe<i?: int, f?: float, name: string = \"unnamed\", _p?: path, T?: tensor, "
                "is: ints = [7], fs?: floats, ss?: strings>() -> (texts: string[8])");

static oph_code addresses(oph_call *call) {
    oph_i64(oph_output(call, 0))[0] = (int64_t)(intptr_t)oph_input(call, 0)->data;
    oph_i64(oph_output(call, 0))[1] = (int64_t)(intptr_t)oph_output(call, 0)->data;
    return OPH_OK;
}
OP(addresses, .compute = addresses, .signature = "Addresses(x: T) -> (addresses: int64[2])");

/* Allocates its output twice, as a kernel may. A negative count is its error. */
static oph_code count_to(oph_call *call) {
    int64_t count = *oph_i64(oph_input(call, 0));
    if (count < 0) return oph_fail(call, OPH_OUT_OF_RANGE, "cannot count to %d", (int)count);
    const int64_t guess = 100;
    if (!oph_allocate_output(call, 0, 1, &guess)) return OPH_FAILED;
    const oph_tensor *numbers = oph_allocate_output(call, 0, 1, &count);
    if (!numbers) return OPH_FAILED;
    for (int64_t i = 0; i < count; i++) oph_i64(numbers)[i] = i + 1;
    return OPH_OK;
}
OP(count_to, .compute = count_to, .signature = "CountTo(count: int64[]) -> (numbers: int64[?])");

static void destroy_cell(oph_call *call, void *cell) {
    oph_free(call, cell);
}
static const oph_resource_type cell_type = {
    .size = sizeof(oph_resource_type), .name = "probe.Cell", .destroy = destroy_cell};

static oph_code new_cell(oph_call *call) {
    int64_t *cell = oph_allocate(call, sizeof *cell);
    if (!cell) return OPH_FAILED;
    *cell = 0;
    return oph_output_resource(call, 0, cell);
}
OP(new_cell, .compute = new_cell, .signature = "NewCell() -> (cell: resource<probe.Cell>)");
OP(load_cell, .compute = new_cell,
   .signature = "LoadCell<container: string = \"\", shared_name: string = \"\">() "
                "-> (cell: resource<probe.Cell>)");

static oph_code bump(oph_call *call) {
    ++*(int64_t *)oph_input_resource(call, 0);
    return OPH_OK;
}
OP(bump, .compute = bump, .signature = "Bump(cell: mut resource<probe.Cell>) -> ()");

static oph_code peek(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = *(int64_t *)oph_input_resource(call, 0);
    return OPH_OK;
}
OP(peek, .compute = peek, .signature = "Peek(cell: resource<probe.Cell>) -> (count: int64[])");

static oph_code give_one(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = 1;
    return OPH_OK;
}
OP(version_1, .compute = give_one, .signature = "Version() -> (version: int64[])");

static oph_code give_two(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = 2;
    return OPH_OK;
}
OP(version_2, .compute = give_two, .signature = "Version() -> (version: int64[])", .since = 2);

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&square_op,    &square_grad_op,
                                        &weigh_op,     &weigh_grad_op,
                                        &describe_op,  &addresses_op,
                                        &count_to_op,  &new_cell_op,
                                        &load_cell_op, &bump_op,
                                        &peek_op,      &version_1_op,
                                        &version_2_op, NULL};
    static const oph_resource_type *const types[] = {&cell_type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof plugin, .domain = DOMAIN, .ops = ops, .resource_types = types};
    (void)api;
    return &plugin;
}
