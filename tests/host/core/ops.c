/* The ops of the domain "test". */
#include "ops.h"

#include <sched.h>

struct test_counts test_counts;

static oph_code halve(oph_call *call) {
    test_counts.halves++;
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++) oph_f32(oph_output(call, 0))[i] = oph_f32(x)[i] / 2;
    return OPH_OK;
}

static oph_code add(oph_call *call) {
    const oph_tensor *a = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(a); i++)
        oph_f32(oph_output(call, 0))[i] = oph_f32(a)[i] + oph_f32(oph_input(call, 1))[i];
    return OPH_OK;
}

static oph_code below(oph_call *call) {
    *oph_u8(oph_output(call, 0)) = *oph_f32(oph_input(call, 0)) < oph_float_attribute(call, 0);
    return OPH_OK;
}

static oph_code forward(oph_call *call) {
    for (int64_t i = 0; i < call->input_count; i++) {
        const oph_tensor *x = oph_input(call, i);
        memcpy(oph_output(call, i)->data, x->data, (size_t)oph_bytes(x));
    }
    return OPH_OK;
}

/* Keeps the elements above zero, and on request counts them. It refuses NaN. */
static oph_code positives(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    int64_t count = 0;
    for (int64_t i = 0; i < oph_count(x); i++) {
        if (oph_f32(x)[i] != oph_f32(x)[i])
            return oph_fail(call, OPH_OUT_OF_RANGE, "element %" PRId64 " is NaN", i);
        count += oph_f32(x)[i] > 0;
    }
    const oph_tensor *y = oph_allocate_output(call, 0, 1, &count);
    if (!y) return OPH_FAILED;
    for (int64_t i = 0, j = 0; i < oph_count(x); i++)
        if (oph_f32(x)[i] > 0) oph_f32(y)[j++] = oph_f32(x)[i];
    if (oph_output(call, 1)) *oph_i64(oph_output(call, 1)) = count;
    return OPH_OK;
}

static oph_code infer_shape(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    if (x->rank < 0) return OPH_OK;
    oph_code code = oph_set_output_shape(call, 0, 1, (const oph_dim[]){x->rank});
    return code ? code : oph_set_output_values(call, 0, x->rank, x->dims);
}

static oph_code shape(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int32_t i = 0; i < x->rank; i++) oph_i64(oph_output(call, 0))[i] = x->shape[i];
    return OPH_OK;
}

static oph_code infer_reshape(oph_call *call) {
    test_counts.reshape_inferences++;
    int64_t rank = 0;
    const oph_dim *dims = oph_input_values(call, 1, &rank);
    return dims ? oph_set_output_shape(call, 0, (int32_t)rank, dims) : OPH_OK;
}

static oph_code shout(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++) {
        oph_string word = oph_strings(x)[i];
        char *loud = oph_scratch(call, (uint64_t)word.length + 1);
        if (!loud) return OPH_FAILED;
        memcpy(loud, word.data, (size_t)word.length);
        loud[word.length] = '!';
        oph_strings(oph_output(call, 0))[i] = (oph_string){loud, word.length + 1};
    }
    return OPH_OK;
}

/* The blob is the weights times the attribute, so a result shows whether it was used. */
static oph_code prepare_weights(oph_call *call, int64_t input, const oph_tensor *value) {
    if (input != 1) return OPH_OK;
    test_counts.prepares++;
    float *blob = oph_allocate_prepared(call, (uint64_t)oph_bytes(value));
    if (!blob) return OPH_FAILED;
    for (int64_t i = 0; i < oph_count(value); i++)
        blob[i] = oph_f32(value)[i] * oph_float_attribute(call, 0);
    return OPH_OK;
}

static oph_code weigh(oph_call *call) {
    const float *weights = call->prepared[1] ? call->prepared[1] : oph_f32(oph_input(call, 1));
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++)
        oph_f32(oph_output(call, 0))[i] = oph_f32(x)[i] * weights[i];
    return OPH_OK;
}

static oph_code create_number(oph_call *call, void **out_state) {
    int64_t *number = *out_state = oph_allocate(call, sizeof *number);
    if (number) *number = 0;
    return number ? OPH_OK : OPH_OUT_OF_MEMORY;
}

static oph_code tick(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = ++*(int64_t *)call->state;
    return OPH_OK;
}

static oph_code new_number(oph_call *call) {
    void *number = NULL;
    oph_code code = create_number(call, &number);
    return code ? code : oph_output_resource(call, 0, number);
}

static oph_code load_number(oph_call *call) {
    test_counts.loads++;
    oph_code code = new_number(call);
    if (code) return code;
    *(int64_t *)oph_resource_instance(call, *(oph_resource **)oph_output(call, 0)->data) =
        oph_int_attribute(call, 0);
    return OPH_OK;
}

/* Appends a digit, so the result shows the order of the writes. */
static oph_code append(oph_call *call) {
    int64_t *number = oph_input_resource(call, 0);
    *number = *number * oph_int_attribute(call, 1) + oph_int_attribute(call, 0);
    return OPH_OK;
}

static oph_code read_number(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = *(const int64_t *)oph_input_resource(call, 0);
    return OPH_OK;
}

static void describe_number(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    (void)call;
    (void)snprintf(text, capacity, "at %" PRId64, *(const int64_t *)instance);
}

static oph_code wait_until_cancelled(oph_call *call) {
    oph_code code = OPH_OK;
    test_counts.waiting++;
    while (*oph_u8(oph_input(call, 0)) && !(code = oph_cancelled(call))) sched_yield();
    test_counts.waiting--;
    *oph_u8(oph_output(call, 0)) = 0;
    return code;
}

static void fill_part(void *context, int64_t begin, int64_t end, int64_t worker) {
    oph_call *call = context;
    for (int64_t i = begin; i < end; i++)
        oph_f32(oph_output(call, 0))[i] = worker < call->thread_count ? (float)i : -1;
}

static oph_code count_up(oph_call *call) {
    int64_t count = *oph_i64(oph_input(call, 0));
    if (!oph_allocate_output(call, 0, 1, &count)) return OPH_FAILED;
    oph_parallel_for(call, count, 16, fill_part, call);
    return OPH_OK;
}

static oph_code echo_path(oph_call *call) {
    *oph_strings(oph_output(call, 0)) = call->attributes[0]->strings[0];
    return OPH_OK;
}

#define OP(...) (&(const oph_op){.size = sizeof(oph_op), .signature = __VA_ARGS__})

static const oph_op *const ops[] = {
    OP("Halve(x: float32[*S]) -> (y: float32[*S])", .compute = halve),
    OP("Add(a: float32[*S], b: float32[*S]) -> (c: float32[*S])", .compute = add),
    OP("Below<limit: float>(x: float32[]) -> (y: bool[])", .compute = below),
    OP("Forward(xs: T...[*S]) -> (ys: T...[*S])", .compute = forward),
    OP("Identity(x: T[*S]) -> (y: T[*S])", .flags = OPH_OP_ALIASES_INPUT),
    OP("Positives(x: float32[N]) -> (y: float32[M], count?: int64[])", .compute = positives),
    OP("Shape(x: T) -> (shape: int64[R])", .compute = shape, .infer = infer_shape,
       .shape_only_inputs = 1),
    OP("Reshape(x: T, shape: int64[R]) -> (y: T) where T: data", .infer = infer_reshape,
       .flags = OPH_OP_ALIASES_INPUT),
    OP("Shout(x: string[*S]) -> (y: string[*S])", .compute = shout),
    OP("Weigh<scale: float = 10>(x: float32[N], w: float32[N]) -> (y: float32[N])",
       .compute = weigh, .prepare = prepare_weights),
    OP("Tick() -> (count: int64[])", .compute = tick, .create = create_number, .destroy = oph_free),
    OP("Load<start: int = 0, container: string = \"\", shared_name: string = \"\">() -> (handle: "
       "resource<test.Number>)",
       .compute = load_number),
    OP("New() -> (handle: resource<test.Number>)", .compute = new_number),
    OP("NewOther() -> (handle: resource<test.Other>)", .compute = new_number),
    OP("Append<digit: int, base: int = 10>(handle: mut resource<test.Number>) -> (done?: bool[0])",
       .compute = append),
    OP("Read(handle: resource<test.Number>) -> (number: int64[])", .compute = read_number),
    OP("Wait(wait: bool[]) -> (y: bool[])", .compute = wait_until_cancelled),
    OP("CountUp(count: int64[]) -> (y: float32[N])", .compute = count_up),
    OP("Path<file: path>() -> (path: string[])", .compute = echo_path),
    NULL,
};

static const oph_resource_type *const types[] = {
    &(const oph_resource_type){.size = sizeof(oph_resource_type),
                               .name = "test.Number",
                               .destroy = oph_free,
                               .describe = describe_number},
    &(const oph_resource_type){
        .size = sizeof(oph_resource_type), .name = "test.Other", .destroy = oph_free},
    NULL,
};

oph_error *test_ops_register(oph_host *host) {
    test_counts = (struct test_counts){0};
    const oph_plugin plugin = {
        .size = sizeof plugin, .domain = "test", .ops = ops, .resource_types = types};
    return oph_host_register_plugin(host, "test ops", &plugin, NULL);
}

int test_ops_setup(void **state) {
    int status = oph_test_setup(state);
    if (status == 0) oph_assert_ok(test_ops_register(((oph_test *)*state)->host));
    return status;
}

oph_error *test_create_session(oph_host *host, const char *text, const oph_session_options *options,
                               oph_session **out_session) {
    oph_graph *graph = NULL;
    oph_error *error =
        oph_graph_parse(host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, NULL, &graph);
    if (!error) error = oph_session_create(graph, options, out_session);
    oph_graph_release(graph);
    return error;
}

oph_error *test_session_error(oph_test *test, const char *text) {
    oph_session *session = NULL;
    oph_error *error = oph_test_create_session(test->host, text, &session);
    oph_session_release(session);
    return error;
}

oph_error *test_run_error(oph_session *session, const oph_tensor *const *inputs,
                          int64_t input_count) {
    oph_value *outputs[8];
    int64_t count = oph_session_describe(session)->output_count;
    oph_error *error = oph_session_run(session, NULL, inputs, input_count, NULL, outputs, count);
    for (int64_t i = 0; i < count; i++) oph_value_release(outputs[i]);
    return error;
}

void assert_fetch(oph_session *session, const char *name, const oph_tensor *expected,
                  const oph_tensor *const *inputs, int64_t input_count) {
    oph_value *value = NULL;
    oph_assert_ok(oph_session_run(session, NULL, inputs, input_count, &name, &value, 1));
    oph_assert_tensor_equal(oph_value_tensor(value), expected);
    oph_value_release(value);
}

void assert_type(const oph_session *session, const char *name, const char *expected) {
    const oph_graph_info *info = oph_session_describe(session);
    char text[128] = "no such value";
    for (int64_t i = 0; i < info->value_count; i++)
        if (strcmp(info->values[i]->name, name) == 0)
            oph_type_format(info->values[i]->type, text, sizeof text);
    assert_string_equal(text, expected);
}
