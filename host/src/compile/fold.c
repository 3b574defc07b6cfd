/* Constant folding. An op that fails here is left in place: the run may never reach it, and if it
 * does, it fails with the usual message. */
#include "compile/lowering.h"

/* An op may make this much more than it was given. Larger results are cheaper to compute in a
 * buffer that is reused, and must count against the session's memory limit. */
enum { GROWTH_LIMIT = 1 << 20 };

struct folding {
    struct call call;
    const struct operation *operation;
    struct arena arena;
    oph_value **values;
    oph_tensor *tensors; /* what the kernel sees of them */
    uint64_t allowance;
};

static oph_error *not_folded(void) {
    return error_new(OPH_LIMIT_EXCEEDED, "not folded");
}

static oph_error *keep(struct folding *folding, int64_t output, oph_value *value) {
    NEED(arena_adopt(&folding->arena, &value->owner));
    folding->values[output] = value;
    folding->tensors[output] = value->tensor;
    return NULL;
}

static oph_error *allocate(struct call *call, int64_t output, int32_t rank, const int64_t *shape) {
    struct folding *folding = CONTAINER_OF(call, struct folding, call);
    const oph_type *type = &folding->operation->outputs[output]->fact.type;
    size_t bytes = 0;
    TRY(shape_bytes(type->dtype, rank, shape, &bytes));
    if (bytes > folding->allowance || !shapes_agree(type->rank, type->dims, rank, shape))
        return not_folded();
    folding->allowance -= bytes;
    oph_value *value = NULL;
    TRY(value_allocate(call_host(call), type->dtype, rank, shape, &value));
    return keep(folding, output, value);
}

static oph_error *alias_input(struct folding *folding) {
    const oph_type *type = &folding->operation->outputs[0]->fact.type;
    oph_value *input = folding->operation->inputs[0]->constant;
    oph_tensor view = {
        .data = input->tensor.data, .rank = type->rank, .dtype = type->dtype, .shape = type->dims};
    if (!shape_is_known(type) || !tensor_can_alias(&view, &input->tensor)) return not_folded();
    oph_value *value = NULL;
    TRY(value_share(folding->arena.host, &view, &input->owner, &value));
    return keep(folding, 0, value);
}

static oph_error *prepare_frame(struct folding *folding) {
    const struct operation *operation = folding->operation;
    const struct site *site = &operation->site;
    const oph_tensor **arguments =
        ARENA_NEW(&folding->arena, const oph_tensor *, site->input_count + site->output_count);
    folding->values = ARENA_NEW(&folding->arena, oph_value *, site->output_count);
    folding->tensors = ARENA_NEW(&folding->arena, oph_tensor, site->output_count);
    folding->call.base.prepared = ARENA_NEW(&folding->arena, const void *, site->input_count);
    NEED(arguments && folding->values && folding->tensors && folding->call.base.prepared);
    folding->call.base.inputs = arguments;
    folding->call.base.outputs = arguments + site->input_count;
    for (int64_t i = 0; i < site->input_count; i++)
        if (operation->inputs[i]) arguments[i] = operation->inputs[i]->fact.constant;
    for (int64_t i = 0; i < site->output_count; i++) {
        if (!operation->outputs[i]) continue;
        const oph_type *type = &operation->outputs[i]->fact.type;
        arguments[site->input_count + i] = &folding->tensors[i];
        folding->tensors[i].dtype = type->dtype;
        if (i == 0 && op_has(site->op, OPH_OP_ALIASES_INPUT))
            TRY(alias_input(folding));
        else if (shape_is_known(type))
            TRY(allocate(&folding->call, i, type->rank, type->dims));
    }
    return NULL;
}

static oph_error *settle_outputs(const struct folding *folding) {
    const struct site *site = &folding->operation->site;
    for (int64_t i = op_has(site->op, OPH_OP_ALIASES_INPUT); i < site->output_count; i++) {
        oph_value *value = folding->values[i];
        if (!value && folding->operation->outputs[i]) return not_folded();
        int64_t count = value && value->tensor.dtype == OPH_STRING ? oph_count(&value->tensor) : 0;
        for (int64_t j = 0; j < count; j++) {
            oph_string string = oph_strings(&value->tensor)[j];
            TRY(value_set_string(value, j, string.data, string.length));
        }
    }
    return NULL;
}

static oph_error *evaluate(struct folding *folding, oph_dtype dtype) {
    static const struct call_outputs hooks = {.allocate = allocate};
    struct call *call = &folding->call;
    const struct site *site = call->site;
    struct compute compute;
    TRY(site_choose_kernel(site, dtype, &compute));
    TRY(prepare_frame(folding));
    if (!compute.run) return NULL;
    bool has_state = op_has(site->op, OPH_OP_HAS_STATE);
    if (has_state) TRY(call_create_state(site, call->workspace, &call->base.state));
    call_use_kernel(call, compute);
    call->outputs = &hooks;
    oph_error *error = call_check(call, compute.run(&call->base));
    if (!error) error = settle_outputs(folding);
    if (has_state) call_destroy_state(site, call->base.state);
    return error;
}

/* Whether the op can run now; if so, gives the bytes that it is handed. */
static bool can_evaluate(const struct operation *operation, uint64_t *out_input_bytes,
                         uint64_t *out_attribute_bytes) {
    const struct site *site = &operation->site;
    if (op_is_serial(site->op)) return false;
    for (int64_t i = 0; i < site->input_count; i++) {
        const struct variable *input = operation->inputs[i];
        if (input && !input->constant) return false;
        if (input) *out_input_bytes += (uint64_t)oph_bytes(input->fact.constant);
    }
    for (int64_t i = 0; i < site->output_count; i++) {
        const struct variable *output = operation->outputs[i];
        if (output && (!output->fact.type.dtype || output->fact.type.dtype == OPH_HANDLE))
            return false;
    }
    for (int64_t i = 0; i < site->op->signature.attributes.count; i++)
        if (site->attributes[i] && site->attributes[i]->tensor)
            *out_attribute_bytes += (uint64_t)oph_bytes(site->attributes[i]->tensor);
    return true;
}

static oph_error *fold_by_running(struct lowering *lowering, const struct operation *operation,
                                  oph_dtype dtype, uint64_t allowance) {
    struct folding folding = {
        .call = call_for(&operation->site, lowering->workspace),
        .operation = operation,
        .arena = {.host = lowering->program->arena.host},
        .allowance = allowance,
    };
    oph_error *error = evaluate(&folding, dtype);
    if (!error) lowering->fold_allowance -= allowance - folding.allowance;
    for (int64_t i = 0; !error && i < operation->site.output_count; i++)
        if (operation->outputs[i])
            error =
                variable_set_constant(lowering->program, operation->outputs[i], folding.values[i]);
    arena_free(&folding.arena);
    if (oph_error_code(error) == OPH_OUT_OF_MEMORY) return error;
    oph_error_release(error);
    return NULL;
}

static bool values_are_known(const struct fact *fact) {
    for (int64_t i = 0; i < fact->value_count; i++)
        if (!oph_dim_is_known(fact->values[i])) return false;
    return fact->values != NULL;
}

static oph_error *fold_values(struct program *program, struct variable *variable) {
    const struct fact *fact = &variable->fact;
    oph_value *value = NULL;
    TRY(value_allocate(program->arena.host, fact->type.dtype, fact->type.rank, fact->type.dims,
                       &value));
    for (int64_t i = 0; i < fact->value_count; i++) {
        if (fact->type.dtype == OPH_INT64)
            oph_i64(&value->tensor)[i] = fact->values[i];
        else if (fact->type.dtype == OPH_INT32)
            oph_i32(&value->tensor)[i] = (int32_t)fact->values[i];
        else
            oph_u8(&value->tensor)[i] = fact->values[i] != 0;
    }
    oph_error *error = variable_set_constant(program, variable, value);
    oph_value_release(value);
    return error;
}

oph_error *fold_operation(struct lowering *lowering, const struct operation *operation,
                          oph_dtype dtype) {
    if (operation->has_effect) return NULL;
    uint64_t input_bytes = 0;
    uint64_t attribute_bytes = 0;
    if (can_evaluate(operation, &input_bytes, &attribute_bytes)) {
        /* As for initializers, whose other form is a Constant node. */
        if (!operation->site.location.caller) lowering->fold_allowance += 3 * attribute_bytes;
        uint64_t wanted = input_bytes + attribute_bytes + GROWTH_LIMIT;
        return fold_by_running(lowering, operation, dtype,
                               wanted < lowering->fold_allowance ? wanted
                                                                 : lowering->fold_allowance);
    }
    /* All outputs or none, so that no operation has a constant among its outputs. */
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i] && !values_are_known(&operation->outputs[i]->fact)) return NULL;
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i]) TRY(fold_values(lowering->program, operation->outputs[i]));
    return NULL;
}
