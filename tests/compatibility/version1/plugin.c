/* A plugin as written for release 1.0: it fills every descriptor, and calls every slot of the
 * table. Each callback logs its name, so that program.c can tell that the host reached it. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "frozen.h"

/* ---- Scale: state, attributes, threads and a gradient ---- */

struct scaling {
    float factor;
    const float *in;
    float *out;
};

static oph_code create_factor(oph_call *call, void **out_state) {
    REACHED(call);
    float *factor = oph_allocate(call, sizeof *factor);
    if (!factor) return OPH_OUT_OF_MEMORY;
    *factor = oph_find_attribute(call, "factor")->floats[0];
    *out_state = factor;
    return OPH_OK;
}

static void destroy_factor(oph_call *call, void *state) {
    REACHED(call);
    oph_free(call, state);
}

static void scale_part(void *context, int64_t begin, int64_t end, int64_t worker) {
    const struct scaling *scaling = context;
    (void)worker;
    for (int64_t i = begin; i < end; i++) scaling->out[i] = scaling->in[i] * scaling->factor;
}

static oph_code scale(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    struct scaling scaling = {*(float *)call->state, oph_f32(x), oph_f32(oph_output(call, 0))};
    oph_parallel_for(call, oph_count(x), 1, scale_part, &scaling);
    return oph_cancelled(call);
}

static oph_code scale_on_device(oph_call *call) {
    REACHED(call);
    const oph_tensor *x = oph_input(call, 0);
    if (x->device_type != OPH_DEVICE_OTHER || x->device_index != call->device_index ||
        *(const int64_t *)call->stream != call->device_index)
        return oph_fail(call, OPH_FAILED, "the input or the stream is of another device");
    return scale(call);
}

static const oph_op scale_op = {
    .size = sizeof(oph_op),
    .signature = "Scale<factor: float = 2>(x: float32[*S]) -> (y: float32[*S])",
    .doc = "Multiplies by `factor`.",
    .compute = scale,
    .create = create_factor,
    .destroy = destroy_factor,
    .flags = OPH_OP_THREAD_SAFE,
    .gradient = "ScaleGrad",
    .samples = "[{\"inputs\": {\"x\": [1, 2]}}]",
};

static const oph_op scale_grad_op = {
    .size = sizeof(oph_op),
    .signature = "ScaleGrad<factor: float = 2>(y_grad: float32[*S]) -> (x_grad: float32[*S])",
    .compute = scale,
    .create = create_factor,
    .destroy = destroy_factor,
};

/* ---- Sum: a prepared input ---- */

static oph_code prepare_sum(oph_call *call, int64_t input, const oph_tensor *value) {
    REACHED(call);
    (void)input;
    float *sum = oph_allocate_prepared(call, sizeof *sum);
    if (!sum) return OPH_FAILED;
    *sum = 0;
    for (int64_t i = 0; i < oph_count(value); i++) *sum += oph_f32(value)[i];
    return OPH_OK;
}

static oph_code sum(oph_call *call) {
    if (!call->prepared[0]) return call->api->fail(call, OPH_UNSUPPORTED, "it is not a weight");
    *oph_f32(oph_output(call, 0)) = *(const float *)call->prepared[0];
    return OPH_OK;
}

static const oph_op sum_op = {
    .size = sizeof(oph_op),
    .signature = "Sum(weights: float32[N]) -> (sum: float32[])",
    .compute = sum,
    .prepare = prepare_sum,
    .flags = OPH_OP_EFFECT,
};

/* ---- Length, Count and Positive: shapes ---- */

static oph_code infer_length(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    if (x->rank != 1 && x->rank != OPH_RANK_UNKNOWN)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "%s%s is not a vector",
                        oph_dtype_text(call, x->dtype), oph_shape_text(call, x->rank, x->dims));
    oph_code code = oph_set_output_dtype(call, 0, OPH_INT64);
    if (!code) code = oph_set_output_shape(call, 0, 1, (const oph_dim[]){1});
    if (!code && oph_output_type(call, 0)->dtype != OPH_INT64)
        code = oph_fail(call, OPH_FAILED, "the output's type was not kept");
    if (code || !call->values_wanted || x->rank != 1) return code;
    return oph_set_output_values(call, 0, 1, x->dims);
}

static oph_code length(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = oph_input(call, 0)->shape[0];
    return OPH_OK;
}

static const oph_op length_op = {
    .size = sizeof(oph_op),
    .signature = "Length(x: T) -> (length: U)",
    .compute = length,
    .infer = infer_length,
    .shape_only_inputs = 1,
};

static oph_code infer_count(oph_call *call) {
    const oph_tensor *constant = oph_input_constant(call, 0);
    if (constant && *oph_i64(constant) < 0)
        return oph_fail(call, OPH_OUT_OF_RANGE, "the length is %" PRId64, *oph_i64(constant));
    int64_t count = 0;
    const oph_dim *values = oph_input_values(call, 0, &count);
    return values ? oph_set_output_shape(call, 0, (int32_t)count, values) : OPH_OK;
}

static oph_code count(oph_call *call) {
    const oph_tensor *numbers = oph_output(call, 0);
    for (int32_t i = 0; i < oph_count(numbers); i++) oph_i32(numbers)[i] = i;
    return OPH_OK;
}

static const oph_op count_op = {
    .size = sizeof(oph_op),
    .signature = "Count(length: int64[1]) -> (numbers: int32[?])",
    .compute = count,
    .infer = infer_count,
};

static oph_code positive(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    double *kept = oph_scratch(call, (uint64_t)oph_bytes(x));
    if (!kept) return OPH_FAILED;
    int64_t kept_count = 0;
    for (int64_t i = 0; i < oph_count(x); i++)
        if (oph_f64(x)[i] > 0) kept[kept_count++] = oph_f64(x)[i];
    const oph_tensor *y = oph_allocate_output(call, 0, 1, &kept_count);
    if (!y) return OPH_FAILED;
    for (int64_t i = 0; i < kept_count; i++) oph_f64(y)[i] = kept[i];
    return OPH_OK;
}

static const oph_op positive_op = {
    .size = sizeof(oph_op),
    .signature = "Positive(x: float64[N]) -> (y: float64[?])",
    .compute = positive,
};

static const oph_op same_op = {
    .size = sizeof(oph_op),
    .signature = "Same(x: T[*S]) -> (y: T[*S])",
    .flags = OPH_OP_ALIASES_INPUT,
};

/* ---- Name: versions, domains and user data ---- */

static oph_code name(oph_call *call) {
    const char *text = call->user_data;
    call->api->log(call, OPH_LOG_INFO, oph_string_attribute(call, 0));
    *oph_strings(oph_output(call, 0)) = (oph_string){text, (int64_t)strlen(text)};
    return OPH_OK;
}

#define NAME_OP(...)                                                                               \
    {                                                                                              \
        .size = sizeof(oph_op), .signature = "Name<file: path = \"\">() -> (name: string[])",      \
        .compute = name, __VA_ARGS__                                                               \
    }
static const oph_op first_name_op = NAME_OP(.user_data = "first");
static const oph_op second_name_op = NAME_OP(.user_data = "second", .since = 2);
static const oph_op other_name_op = NAME_OP(.user_data = "other", .domain = "frozen.other");

static _Atomic int64_t host_count;

static oph_code count_hosts(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = *(_Atomic int64_t *)call->user_data;
    return OPH_OK;
}

static void forget_host(void *user_data) {
    --*(_Atomic int64_t *)user_data;
}

static const oph_op hosts_op = {
    .size = sizeof(oph_op),
    .signature = "Hosts() -> (count: int64[])",
    .compute = count_hosts,
    .flags = OPH_OP_EFFECT,
    .user_data = (void *)&host_count,
    .release_user_data = forget_host,
};

/* ---- Cells: resources ---- */

static void destroy_cell(oph_call *call, void *instance) {
    REACHED(call);
    oph_free(call, instance);
}

static void describe_cell(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    (void)snprintf(text, capacity, "%s %" PRId64, (const char *)call->user_data,
                   *(const int64_t *)instance);
}

static uint64_t measure_cell(oph_call *call, const void *instance) {
    (void)call, (void)instance;
    return sizeof(int64_t);
}

static const oph_resource_type cell_type = {
    .size = sizeof(oph_resource_type),
    .name = "frozen.Cell",
    .version = 3,
    .flags = OPH_RESOURCE_THREAD_SAFE,
    .destroy = destroy_cell,
    .describe = describe_cell,
    .bytes = measure_cell,
    .user_data = "holds",
};

static oph_code load(oph_call *call) {
    int64_t *cell = oph_allocate(call, sizeof *cell);
    if (!cell) return OPH_OUT_OF_MEMORY;
    *cell = oph_int_attribute(call, 0);
    return oph_output_resource(call, 0, cell);
}

static const oph_op load_op = {
    .size = sizeof(oph_op),
    .signature = "Load<number: int, container: string = \"\", shared_name: string = \"\">()"
                 " -> (cell: resource<frozen.Cell>)",
    .compute = load,
};

static int64_t total_amount(const oph_call *call) {
    int64_t total = 0;
    for (int64_t i = 1; i < call->input_count; i++) total += *oph_i64(oph_input(call, i));
    return total;
}

static oph_code add(oph_call *call) {
    *oph_i64(oph_output(call, 0)) =
        *(const int64_t *)oph_input_resource(call, 0) + total_amount(call);
    return OPH_OK;
}

static oph_code add_on_device(oph_call *call) {
    REACHED(call);
    const int64_t *cell =
        oph_upload(call, oph_input_handle(call, 0), oph_input_resource(call, 0), sizeof *cell);
    int64_t *amount = oph_device_scratch(call, sizeof *amount);
    if (!cell || !amount) return OPH_FAILED;
    for (int64_t i = 1; i < call->input_count; i++)
        if (oph_input(call, i)->device_type != OPH_DEVICE_CPU)
            return oph_fail(call, OPH_FAILED, "input %" PRId64 " left host memory", i);
    *amount = total_amount(call) * *(const int64_t *)call->user_data;
    *oph_i64(oph_output(call, 0)) = *cell + *amount;
    return OPH_OK;
}

static const oph_op add_op = {
    .size = sizeof(oph_op),
    .signature = "Add(cell: resource<frozen.Cell>, amounts: int64...[]) -> (sum: int64[])",
    .compute = add,
};

static oph_code create_keeper(oph_call *call, void **out_state) {
    oph_resource *cell = NULL;
    oph_code code =
        oph_load_resource(call, "frozen.Load", call->attributes, call->attribute_count, &cell);
    if (code) return code;
    oph_retain(call, cell);
    *out_state = cell;
    return OPH_OK;
}

static void destroy_keeper(oph_call *call, void *state) {
    oph_release(call, state);
    oph_release(call, state);
}

static oph_code keep(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = *(const int64_t *)oph_resource_instance(call, call->state);
    return OPH_OK;
}

static const oph_op keep_op = {
    .size = sizeof(oph_op),
    .signature = "Keep<number: int>() -> (kept: int64[])",
    .compute = keep,
    .create = create_keeper,
    .destroy = destroy_keeper,
    .flags = OPH_OP_EFFECT,
};

/* ---- The plugin ---- */

static const oph_kernel scale_kernel = {
    .size = sizeof(oph_kernel),
    .op = "Scale",
    .device = "heap",
    .dtype = OPH_FLOAT32,
    .compute = scale_on_device,
};

static int64_t sign = -1; /* so that the device's result is not the CPU's */

static const oph_kernel add_kernel = {
    .size = sizeof(oph_kernel),
    .op = "frozen.Add",
    .since = 1,
    .device = "heap",
    .host_inputs = 2,
    .compute = add_on_device,
    .user_data = &sign,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_op *const ops[] = {&scale_op,       &scale_grad_op, &sum_op,   &length_op,
                                        &count_op,       &positive_op,   &same_op,  &first_name_op,
                                        &second_name_op, &other_name_op, &hosts_op, &load_op,
                                        &add_op,         &keep_op,       NULL};
    static const oph_resource_type *const resource_types[] = {&cell_type, NULL};
    static const oph_kernel *const kernels[] = {&scale_kernel, &add_kernel, NULL};
    static const oph_device *const devices[] = {&heap_device, NULL};
    static const oph_plugin plugin = {
        .size = sizeof(oph_plugin),
        .domain = "frozen",
        .ops = ops,
        .resource_types = resource_types,
        .kernels = kernels,
        .devices = devices,
        .flags = OPH_PLUGIN_UNLOADABLE,
        .domain_version = 3,
        .oldest_api_version = 1,
        .needed_feature = "the first table",
    };
    if (api->size < sizeof *api || api->version < OPH_API_VERSION) return NULL;
    host_count++;
    return &plugin;
}
