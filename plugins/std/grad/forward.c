/* The function table that a forward op's callbacks see when a gradient op runs them. */
#include "forward.h"

#include <inttypes.h>

#include "ops.h"

static const grad_forward *forward_of(const oph_call *call) {
    return (const grad_forward *)call;
}

static oph_call *outer_of(const oph_call *call) {
    return forward_of(call)->outer;
}

/* ---- Passed on as they are ---- */

static oph_code fail_format(oph_call *call, oph_code code, const char *format, va_list arguments) {
    return outer_of(call)->api->fail_format(outer_of(call), code, format, arguments);
}

static void *scratch(oph_call *call, uint64_t bytes) {
    return oph_scratch(outer_of(call), bytes);
}

static oph_code cancelled(oph_call *call) {
    return oph_cancelled(outer_of(call));
}

static void parallel_for(oph_call *call, int64_t count, int64_t grain, oph_task task,
                         void *context) {
    oph_parallel_for(outer_of(call), count, grain, task, context);
}

static const oph_attribute *find_attribute(oph_call *call, const char *name) {
    return oph_find_attribute(outer_of(call), name);
}

static const char *dtype_text(oph_call *call, oph_dtype dtype) {
    return oph_dtype_text(outer_of(call), dtype);
}

static const char *shape_text(oph_call *call, int32_t rank, const oph_dim *dims) {
    return oph_shape_text(outer_of(call), rank, dims);
}

/* ---- Arguments ---- */

static const oph_type *input_type(oph_call *call, int64_t input) {
    if (input >= call->input_count) return NULL;
    return oph_input_type(outer_of(call), forward_of(call)->first_input + input);
}

static const oph_tensor *input_constant(oph_call *call, int64_t input) {
    return oph_input_constant(outer_of(call), forward_of(call)->first_input + input);
}

static const oph_dim *input_values(oph_call *call, int64_t input, int64_t *out_count) {
    return oph_input_values(outer_of(call), forward_of(call)->first_input + input, out_count);
}

static const oph_type *output_type(oph_call *call, int64_t output) {
    return oph_input_type(outer_of(call), forward_of(call)->first_output + output);
}

static oph_code check_output_shape(oph_call *call, int64_t output, int32_t rank,
                                   const oph_dim *dims) {
    const oph_type *type = output_type(call, output);
    if (!type || type->rank == OPH_RANK_UNKNOWN || rank == OPH_RANK_UNKNOWN) return OPH_OK;
    bool fits = type->rank == rank;
    for (int32_t i = 0; fits && i < rank; i++) fits = !std_dims_differ(type->dims[i], dims[i]);
    if (fits) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "a gradient has shape %s, but the forward output that it belongs to has %s",
                    shape_text(call, type->rank, type->dims), shape_text(call, rank, dims));
}

/* Only what the callbacks named in ops.inc use. */
static const oph_api table = {
    .size = sizeof table,
    .version = OPH_API_VERSION,
    .fail_format = fail_format,
    .scratch = scratch,
    .cancelled = cancelled,
    .parallel_for = parallel_for,
    .find_attribute = find_attribute,
    .dtype_text = dtype_text,
    .shape_text = shape_text,
    .input_type = input_type,
    .input_constant = input_constant,
    .input_values = input_values,
    .output_type = output_type,
    .set_output_shape = check_output_shape,
};

grad_forward grad_forward_of(oph_call *call) {
    const int64_t count = grad_op_of(call)->input_count;
    const bool variadic = count == GRAD_VARIADIC;
    grad_forward forward = {*call, call, variadic, variadic ? 0 : count};
    forward.call.api = &table;
    forward.call.values_wanted = false;
    forward.call.input_count = variadic ? call->input_count - 1 : count;
    forward.call.output_count = 1;
    if (call->inputs) forward.call.inputs += forward.first_input;
    return forward;
}

oph_code grad_check_arguments(oph_call *call, int64_t output_count) {
    const grad_op *op = grad_op_of(call);
    grad_forward forward = grad_forward_of(call);
    for (int64_t i = 0; i < call->output_count; i++) {
        const int64_t input = i + (op->skipped_input && i >= op->skipped_input);
        if (!oph_output_type(call, i) || input_type(&forward.call, input)) continue;
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "output %" PRId64 " is the gradient of an input that is left out", i);
    }
    forward.call.output_count = output_count;
    return op->infer(&forward.call);
}

oph_code grad_infer(oph_call *call) {
    return grad_check_arguments(call, 1);
}
