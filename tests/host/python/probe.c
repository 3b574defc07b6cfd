/* A plugin whose ops show what the Python package does: what it passes, and what it keeps alive. */
#include <ophost/plugin.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#ifndef ANSWER
#define ANSWER 42
#endif

static oph_code answer(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = ANSWER;
    return OPH_OK;
}

/* Gives where its input and its first output lie. */
static oph_code addresses(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    const oph_tensor *y = oph_output(call, 0);
    memcpy(y->data, x->data, (size_t)oph_bytes(x));
    oph_i64(oph_output(call, 1))[0] = (int64_t)(intptr_t)x->data;
    oph_i64(oph_output(call, 1))[1] = (int64_t)(intptr_t)y->data;
    return OPH_OK;
}

static oph_code forward(oph_call *call) {
    for (int64_t i = 0; i < call->input_count; i++) {
        const oph_tensor *x = oph_input(call, i);
        if (oph_bytes(x)) memcpy(oph_output(call, i)->data, x->data, (size_t)oph_bytes(x));
    }
    return OPH_OK;
}

static oph_code affine(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    float offset = oph_input(call, 1) ? *oph_f32(oph_input(call, 1)) : 0;
    float total = 0;
    for (int64_t i = 0; i < oph_count(x); i++) {
        float y = oph_f32(x)[i] * oph_float_attribute(call, 0);
        oph_f32(oph_output(call, 0))[i] = oph_input(call, 1) ? y + offset : y;
        total += y + offset;
    }
    if (oph_output(call, 1)) *oph_f32(oph_output(call, 1)) = total;
    return OPH_OK;
}

/* Creates the file `marker`, if one is named, and waits to be stopped. */
static oph_code spin(oph_call *call) {
    const char *marker = oph_string_attribute(call, 0);
    FILE *file = *marker ? fopen(marker, "w") : NULL;
    if (file) (void)fclose(file);
    oph_code code = OPH_OK;
    while (!(code = oph_cancelled(call))) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return code;
}

static oph_code warn(oph_call *call) {
    oph_log(call, OPH_LOG_WARNING, "%s", oph_string_attribute(call, 0));
    return OPH_OK;
}

static oph_code make_counter(oph_call *call) {
    int64_t *counter = oph_allocate(call, sizeof *counter);
    if (!counter) return OPH_OUT_OF_MEMORY;
    *counter = oph_int_attribute(call, 0);
    return oph_output_resource(call, 0, counter);
}

static oph_code increment(oph_call *call) {
    int64_t *counter = oph_input_resource(call, 0);
    *counter += *oph_i64(oph_input(call, 1));
    *oph_i64(oph_output(call, 0)) = *counter;
    return OPH_OK;
}

static oph_code create_count(oph_call *call, void **out_count) {
    int64_t *count = *out_count = oph_allocate(call, sizeof *count);
    if (!count) return OPH_OUT_OF_MEMORY;
    *count = 0;
    return OPH_OK;
}

static oph_code count_calls(oph_call *call) {
    *oph_i64(oph_output(call, 0)) = ++*(int64_t *)call->state;
    return OPH_OK;
}

static void describe_counter(oph_call *call, const void *counter, char *text, uint64_t capacity) {
    (void)call;
    (void)snprintf(text, capacity, "at %ld", (long)*(const int64_t *)counter);
}

static void destroy_counter(oph_call *call, void *counter) {
    oph_free(call, counter);
}

#define OP(function, text, ...)                                                                    \
    &(const oph_op) {                                                                              \
        .size = sizeof(oph_op), .compute = (function), .signature = (text), __VA_ARGS__            \
    }

static const oph_op *const ops[] = {
    OP(answer, "Answer() -> (y: int64[])"),
    OP(addresses, "Addresses(x: float32[*S]) -> (y: float32[*S], places: int64[2])"),
    OP(forward, "Forward(xs: T...[*S]) -> (ys: T...[*S])"),
    OP(forward, "Copy(x: T[*S]) -> (y: T[*S])"),
    OP(forward, "CopyBytes(x: uint8[*S]) -> (y: uint8[*S])"),
    OP(affine,
       "Affine<scale: float = 1>(x: float32[*S], offset?: float32[]) "
       "-> (y: float32[*S], total?: float32[])",
       .doc = "Scales and shifts."),
    OP(spin, "Spin<marker: path = \"\">() -> (y: int64[])", .flags = OPH_OP_EFFECT),
    OP(warn, "Warn<text: string>() -> ()", .flags = OPH_OP_EFFECT),
    OP(make_counter, "CounterLoad<start: int = 0, container: string = \"\", "
                     "shared_name: string = \"\">() -> (handle: resource<probe.Counter>)"),
    OP(make_counter, "CounterNew<start: int = 0>() -> (handle: resource<probe.Counter>)",
       .flags = OPH_OP_EFFECT),
    OP(increment, "Increment(handle: mut resource<probe.Counter>, by: int64[]) -> (y: int64[])"),
    OP(count_calls, "CountCalls<key: int = 0, table?: tensor>(x: T) -> (y: int64[])",
       .create = create_count, .destroy = destroy_counter, .flags = OPH_OP_EFFECT),
    NULL,
};

static const oph_resource_type counter_type = {
    .size = sizeof(oph_resource_type),
    .name = "probe.Counter",
    .destroy = destroy_counter,
    .describe = describe_counter,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_resource_type *const types[] = {&counter_type, NULL};
    static const oph_plugin plugin = {
        .size = sizeof plugin,
        .domain = "probe",
        .ops = ops,
        .resource_types = types,
        .flags = OPH_PLUGIN_UNLOADABLE,
    };
    (void)api;
    return &plugin;
}
