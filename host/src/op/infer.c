/* Running a shape function, and the part of the table that it uses. */
#include "op/infer.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

void inferred_type_init(struct inferred_type *inferred, const oph_type *type) {
    inferred->fact = (struct fact){.type = {.size = sizeof(oph_type), .rank = OPH_RANK_UNKNOWN}};
    if (type) inferred->fact.type = *type;
    for (int32_t i = 0; type && i < type->rank; i++) inferred->dims[i] = type->dims[i];
    inferred->fact.type.dims = inferred->dims;
}

bool shapes_agree(int32_t rank, const oph_dim *dims, int32_t other_rank,
                  const oph_dim *other_dims) {
    if (rank < 0 || other_rank < 0) return true;
    if (rank != other_rank) return false;
    for (int32_t i = 0; i < rank; i++)
        if (dims[i] >= 0 && other_dims[i] >= 0 && dims[i] != other_dims[i]) return false;
    return true;
}

bool inferred_type_merge_shape(struct inferred_type *inferred, int32_t rank, const oph_dim *dims) {
    assert(rank <= OPH_MAX_RANK);
    oph_type *type = &inferred->fact.type;
    if (!shapes_agree(type->rank, inferred->dims, rank, dims)) return false;
    /* A number says more than a name, and a name more than nothing. Of two names the first stays.
     */
    for (int32_t i = 0; i < rank; i++)
        if (type->rank < 0 || dims[i] >= 0 || inferred->dims[i] == OPH_DIM_UNKNOWN)
            inferred->dims[i] = dims[i];
    if (rank >= 0) type->rank = rank;
    return true;
}

bool resource_types_differ(const char *a, const char *b) {
    return a && b && strcmp(a, b) != 0;
}

bool shape_is_known(const oph_type *type) {
    for (int32_t i = 0; i < type->rank; i++)
        if (type->dims[i] < 0) return false;
    return type->rank >= 0;
}

oph_error *inferring_start(struct inferring *inferring, struct call *call,
                           const symbol_list *symbols) {
    size_t bytes = (size_t)(call->site->input_count + call->site->output_count) * sizeof(void *);
    void *memory = NULL;
    TRY(call_scratch(call, bytes, &memory));
    *inferring = (struct inferring){.inputs = memset(memory, 0, bytes), .symbols = symbols};
    inferring->outputs = (struct inferred_type **)memory + call->site->input_count;
    return NULL;
}

oph_error *inferring_want(struct inferring *inferring, struct call *call, int64_t output) {
    void *memory = NULL;
    TRY(call_scratch(call, sizeof(struct inferred_type), &memory));
    inferred_type_init(inferring->outputs[output] = memory, NULL);
    return NULL;
}

/* An input of unknown rank will have the signature's, or the run fails. Saying so now spares each
 * shape function a case that its author, having written the rank, would not expect. */
static oph_error *assume_written_ranks(struct inferring *inferring, struct call *call) {
    for (int64_t i = 0; i < call->site->input_count; i++) {
        const struct fact *input = inferring->inputs[i];
        if (!input || input->type.rank >= 0) continue;
        const struct argument *argument = argument_at(&call->site->op->signature.inputs, i);
        if (argument->info.dim_count < 0 || argument->has_pack) continue;
        void *memory = NULL;
        TRY(call_scratch(call, sizeof(struct inferred_type), &memory));
        struct inferred_type *ranked = memory;
        ranked->fact = *input;
        ranked->fact.type.rank = (int32_t)argument->info.dim_count;
        ranked->fact.type.dims = ranked->dims;
        for (int32_t j = 0; j < ranked->fact.type.rank; j++) ranked->dims[j] = OPH_DIM_UNKNOWN;
        inferring->inputs[i] = &ranked->fact;
    }
    return NULL;
}

oph_error *inferring_run(struct inferring *inferring, struct call *call) {
    const struct op *op = call->site->op;
    TRY(match_signature(call->site, inferring));
    if (op->descriptor.infer) {
        TRY(assume_written_ranks(inferring, call));
        /* The shape function gets the same call, with the tensors and the state hidden. */
        struct call saved = *call;
        call->base.inputs = call->base.outputs = NULL;
        call->base.state = NULL;
        call->base.user_data = op->descriptor.user_data;
        call->base.values_wanted = inferring->symbols != NULL;
        call->outputs = NULL;
        call->inferring = inferring;
        call->mode = float_mode_get();
        oph_error *error = call_check(call, op->descriptor.infer(&call->base));
        *call = saved;
        TRY(error);
    }
    for (int64_t i = 0; i < call->site->output_count; i++) {
        struct inferred_type *output = inferring->outputs[i];
        if (output && output->fact.type.dtype == OPH_HANDLE &&
            !inferred_type_merge_shape(output, 0, NULL))
            return error_new(OPH_INVALID_ARGUMENT,
                             "%s would be a handle of shape %s, but a handle is a scalar",
                             ARGUMENT_TEXT(&op->signature.outputs, i),
                             SHAPE_TEXT(output->fact.type.rank, output->dims, inferring->symbols));
    }
    return NULL;
}

struct kernel_types inferring_types(const struct inferring *inferring, const struct site *site) {
    struct kernel_types types = {0};
    for (int64_t i = 0; i < site->output_count; i++)
        if (inferring->outputs[i]) kernel_types_add(&types, i, &inferring->outputs[i]->fact.type);
    for (int64_t i = 0; i < site->input_count; i++)
        if (inferring->inputs[i]) kernel_types_add(&types, i, &inferring->inputs[i]->type);
    return types;
}

/* ---- The table ---- */

static const struct fact *input_fact(oph_call *base, int64_t input) {
    const struct inferring *inferring = call_of(base)->inferring;
    return inferring && input >= 0 && input < base->input_count ? inferring->inputs[input] : NULL;
}

static struct inferred_type *inferred_output(oph_call *base, int64_t output) {
    const struct inferring *inferring = call_of(base)->inferring;
    return inferring && output >= 0 && output < base->output_count ? inferring->outputs[output]
                                                                   : NULL;
}

/* An absent output is ignored, but a call from the wrong callback is not. */
static oph_code no_such_output(oph_call *base) {
    if (call_of(base)->inferring) return OPH_OK;
    return call_refuse(
        call_of(base),
        error_misuse(
            "outputs can be described only in `infer`; `compute` has oph_allocate_output"));
}

const oph_type *infer_input_type(oph_call *base, int64_t input) {
    const struct fact *fact = input_fact(base, input);
    return fact ? &fact->type : NULL;
}

const oph_type *infer_output_type(oph_call *base, int64_t output) {
    const struct inferred_type *inferred = inferred_output(base, output);
    return inferred ? &inferred->fact.type : NULL;
}

const oph_tensor *infer_input_constant(oph_call *base, int64_t input) {
    const struct fact *fact = input_fact(base, input);
    if (!fact) return NULL;
    call_of(base)->inferring->contents_read |= contents_bit(input);
    return fact->constant;
}

const oph_dim *infer_input_values(oph_call *base, int64_t input, int64_t *out_count) {
    const struct fact *fact = input_fact(base, input);
    *out_count = 0;
    if (!fact) return NULL;
    const oph_tensor *tensor = fact->constant;
    if (!tensor) {
        *out_count = fact->value_count;
        return fact->values;
    }
    int64_t count = oph_count(tensor);
    if (count > OPH_MAX_VALUES || !dtype_can_hold_shape(tensor->dtype)) return NULL;
    infer_input_constant(base, input);
    oph_dim *values = oph_scratch(base, (uint64_t)count * sizeof *values);
    if (!values) return NULL;
    for (int64_t i = 0; i < count; i++) {
        values[i] = tensor->dtype == OPH_INT64   ? oph_i64(tensor)[i]
                    : tensor->dtype == OPH_INT32 ? oph_i32(tensor)[i]
                                                 : oph_u8(tensor)[i];
        /* A negative element must not be taken for the code of a named dimension. */
        if (!oph_dim_is_known(values[i])) values[i] = OPH_DIM_UNKNOWN;
    }
    *out_count = count;
    return values;
}

oph_code infer_set_output_dtype(oph_call *base, int64_t output, oph_dtype dtype) {
    struct inferred_type *inferred = inferred_output(base, output);
    if (!inferred) return no_such_output(base);
    if (!dtype) return OPH_OK;
    const struct argument_list *outputs = &call_of(base)->site->op->signature.outputs;
    oph_dtype known = inferred->fact.type.dtype;
    if (!(argument_at(outputs, output)->dtypes & dtype_bit(dtype)) || (known && known != dtype))
        return call_refuse(call_of(base),
                           error_new(OPH_INVALID_ARGUMENT,
                                     "%s would be %s, which the signature does not allow",
                                     ARGUMENT_TEXT(outputs, output), oph_dtype_name(dtype)));
    inferred->fact.type.dtype = dtype;
    return OPH_OK;
}

oph_code infer_set_output_shape(oph_call *base, int64_t output, int32_t rank, const oph_dim *dims) {
    struct inferred_type *inferred = inferred_output(base, output);
    if (!inferred) return no_such_output(base);
    const struct call *call = call_of(base);
    const struct argument_list *outputs = &call->site->op->signature.outputs;
    const symbol_list *symbols = call->inferring->symbols;
    if (rank > OPH_MAX_RANK)
        return call_refuse(call_of(base),
                           error_new(OPH_LIMIT_EXCEEDED,
                                     "%s would have rank %d, above the limit of %d",
                                     ARGUMENT_TEXT(outputs, output), rank, OPH_MAX_RANK));
    for (int32_t i = 0; i < rank; i++)
        if (dims[i] < 0 && oph_dim_is_known(dims[i]))
            return call_refuse(
                call_of(base),
                error_new(OPH_INVALID_ARGUMENT, "%s would have the shape %s, with a negative size",
                          ARGUMENT_TEXT(outputs, output), SHAPE_TEXT(rank, dims, symbols)));
    if (inferred_type_merge_shape(inferred, rank, dims)) return OPH_OK;
    return call_refuse(call_of(base),
                       error_fault(FAULT_SHAPE, OPH_INVALID_ARGUMENT,
                                   "the shape function gives %s the shape %s, but it must be %s",
                                   ARGUMENT_TEXT(outputs, output), SHAPE_TEXT(rank, dims, symbols),
                                   SHAPE_TEXT(inferred->fact.type.rank, inferred->dims, symbols)));
}

oph_code infer_set_output_values(oph_call *base, int64_t output, int64_t count,
                                 const oph_dim *values) {
    struct inferred_type *inferred = inferred_output(base, output);
    if (!inferred) return no_such_output(base);
    if (count < 0 || count > OPH_MAX_VALUES) return OPH_OK;
    oph_dim *copy = oph_scratch(base, (uint64_t)count * sizeof *copy);
    if (!copy) return OPH_FAILED;
    for (int64_t i = 0; i < count; i++) copy[i] = values[i];
    inferred->fact.values = copy;
    inferred->fact.value_count = count;
    return OPH_OK;
}
