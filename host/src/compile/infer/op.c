/* Inferring one op, and making constants of the outputs that shapes may depend on. */
#include <assert.h>

#include "base/running.h"
#include "compile/infer/infer.h"

/* ---- Types ---- */

static oph_error *set_fact(struct program *program, struct variable *variable,
                           const struct fact *fact) {
    const oph_type *type = &fact->type;
    TRY(variable_set_type(program, variable, type));
    if (!fact->values || !dtype_can_hold_shape(type->dtype) || !shape_is_known(type) ||
        oph_count(&(oph_tensor){.rank = type->rank, .shape = type->dims}) != fact->value_count)
        return NULL;
    variable->fact.value_count = fact->value_count;
    NEED(variable->fact.values = arena_copy(&program->arena, fact->values,
                                            (size_t)fact->value_count * sizeof(oph_dim)));
    return NULL;
}

/* Forgets what an earlier round over a loop's body found. */
static void reset_outputs(struct operation *operation) {
    bool relies = false;
    for (int64_t i = 0; i < operation->site.input_count; i++)
        relies |= operation->inputs[i] && operation->inputs[i]->relies_on_declaration;
    for (int64_t i = 0; i < operation->site.output_count; i++) {
        struct variable *output = operation->outputs[i];
        if (!output) continue;
        output->fact = (struct fact){.type = type_make(OPH_DTYPE_UNKNOWN, OPH_RANK_UNKNOWN, NULL)};
        output->constant = NULL;
        output->producer = operation;
        output->relies_on_declaration = relies;
    }
}

static oph_error *infer_types(struct compiler *compiler, const struct operation *operation) {
    struct program *program = compiler->program;
    struct call call = call_for(&operation->site, compiler->workspace);
    RUNNING(&call);
    struct inferring inferring;
    TRY(operation_infer_types(operation, &call, &program->symbols, &inferring));
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i])
            TRY(set_fact(program, operation->outputs[i], &inferring.outputs[i]->fact));
    return NULL;
}

/* For an op that refused its inputs: infers from their element types alone, since an empty stack
 * or a gradient needs those of the outputs. */
static oph_error *infer_without_shapes(struct compiler *compiler,
                                       const struct operation *operation) {
    struct arena arena = {.host = compiler->arena.host};
    struct operation vague = *operation;
    struct variable *inputs = ARENA_NEW(&arena, struct variable, vague.site.input_count);
    vague.inputs = ARENA_NEW(&arena, struct variable *, vague.site.input_count);
    oph_error *error = inputs && vague.inputs ? NULL : error_no_memory();
    for (int64_t i = 0; !error && i < vague.site.input_count; i++) {
        if (!operation->inputs[i]) continue;
        vague.inputs[i] = &inputs[i];
        inputs[i].fact.type = operation->inputs[i]->fact.type;
        inputs[i].fact.type.rank = OPH_RANK_UNKNOWN;
    }
    if (!error) error = infer_types(compiler, &vague);
    arena_free(&arena);
    return error;
}

/* ---- Constants ---- */

/* Whether shapes alone decide its elements, such as those of Shape for an input of fixed size. If
 * that rests on a declaration, the op must still run, since the run is what checks that. */
static bool has_known_values(const struct variable *variable) {
    const struct fact *fact = &variable->fact;
    for (int64_t i = 0; i < fact->value_count; i++)
        if (!oph_dim_is_known(fact->values[i])) return false;
    return fact->values && !variable->relies_on_declaration;
}

static oph_error *make_constant_of_values(struct program *program, struct variable *variable) {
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

/* A small result may be a shape, an axis or a condition, and one of unknown size has a shape to be
 * found. An op with no inputs is another way to write an initializer. */
static bool may_decide_shapes(const struct operation *operation) {
    enum { SMALL_COUNT = 1024 };
    bool may = !operation->site.input_count;
    for (int64_t i = 0; i < operation->site.output_count && !may; i++) {
        if (!operation->outputs[i]) continue;
        const oph_type *type = &operation->outputs[i]->fact.type;
        may = !shape_is_known(type) ||
              oph_count(&(oph_tensor){.rank = type->rank, .shape = type->dims}) <= SMALL_COUNT;
    }
    return may;
}

static oph_error *find_constants(struct compiler *compiler, const struct operation *operation) {
    if (operation->has_effect) return NULL;
    if (may_decide_shapes(operation)) TRY(evaluate_operation(&compiler->evaluator, operation));
    /* All outputs or none, so that no operation has a constant among its outputs. */
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i] && !has_known_values(operation->outputs[i])) return NULL;
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i])
            TRY(make_constant_of_values(compiler->program, operation->outputs[i]));
    return NULL;
}

oph_error *infer_op(struct compiler *compiler, const struct block *block,
                    struct operation *operation) {
    assert(operation->kind == OPERATION_OP);
    const struct site *site = &operation->site;
    /* With no inputs, nothing can have changed since it was evaluated. */
    if (!site->input_count && site->output_count && operation->outputs[0] &&
        operation->outputs[0]->constant)
        return NULL;
    reset_outputs(operation);
    oph_error *error = infer_types(compiler, operation);
    operation->is_refused = error != NULL;
    if (!error) return find_constants(compiler, operation);
    TRY(defer_to_run(block, error));
    reset_outputs(operation);
    return defer_to_run(block, infer_without_shapes(compiler, operation));
}
