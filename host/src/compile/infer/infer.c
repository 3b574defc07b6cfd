/* The inference pass: blocks, and what is declared of their variables. */
#include "compile/infer/infer.h"

oph_error *defer_to_run(const struct block *block, oph_error *error) {
    if (!error || !block->is_conditional || oph_error_code(error) == OPH_OUT_OF_MEMORY)
        return error;
    oph_error_release(error);
    return NULL;
}

/* ---- Declared types ---- */

static oph_error *apply_declared_type(struct program *program,
                                      const struct declared_type *declared) {
    struct variable *variable = declared->variable;
    const oph_type *known = &variable->fact.type;
    const oph_type *said = &declared->type;
    bool fits = declared_dtype_fits(declared, known);
    if (fits && declared->is_hint && known->dtype) return NULL;

    struct inferred_type merged;
    inferred_type_init(&merged, known);
    oph_type *type = &merged.fact.type;
    if (!type->dtype) type->dtype = said->dtype;
    if (!type->resource_type && type->dtype == OPH_HANDLE)
        type->resource_type = said->resource_type;
    if (!fits ||
        (!declared->is_hint && !inferred_type_merge_shape(&merged, said->rank, said->dims)))
        return declared_type_error(declared, known, &program->symbols);
    if (types_equal(type, known)) return NULL;
    /* An input is checked as it is bound, whether or not the run reads it. */
    variable->relies_on_declaration |= variable->id >= program->block.inputs.count;
    return variable_set_type(program, variable, type);
}

oph_error *apply_declared_types(struct program *program, struct variable *variable) {
    for (const struct declared_type *each = variable->declared_types; each; each = each->next)
        TRY(defer_to_run(variable->block, apply_declared_type(program, each)));
    return NULL;
}

/* ---- Blocks ---- */

/* Each gradient has the type of its x, so what follows can be inferred before it is expanded. */
static oph_error *infer_gradient(const struct operation *operation) {
    for (int64_t i = 0; i < operation->site.input_count; i++)
        if (!variable_may_be_float(operation->inputs[i]))
            return error_new(OPH_INVALID_ARGUMENT, "\"%s\" is not a float, so it has no gradient",
                             operation->inputs[i]->name);
    for (int64_t i = 0; i < operation->site.output_count; i++) {
        struct variable *output = operation->outputs[i];
        if (!output) continue;
        output->fact = (struct fact){.type = operation->inputs[i]->fact.type};
        output->relies_on_declaration = operation->inputs[i]->relies_on_declaration;
    }
    return NULL;
}

oph_error *infer_operation(struct inference_pass *pass, const struct block *block,
                           struct operation *operation) {
    const struct site *site = &operation->site;
    if (operation->kind == OPERATION_CHECK) return NULL;
    if (operation->bodies[0]) TRY(infer_control(pass, block, operation));
    /* A loop's body is inferred again and again, though that is cheaper than lowering it. */
    oph_error *error =
        compiler_spend(pass->compiler, 1 + (site->input_count + site->output_count) / 4);
    if (!error && operation->kind == OPERATION_OP)
        error = infer_op(pass->compiler, block, operation);
    if (!error && operation->kind == OPERATION_GRADIENT) error = infer_gradient(operation);
    for (int64_t i = 0; !error && i < site->output_count; i++)
        if (operation->outputs[i])
            error = apply_declared_types(pass->compiler->program, operation->outputs[i]);
    return error ? location_error(&site->location, error) : NULL;
}

oph_error *infer_block(struct inference_pass *pass, struct block *block) {
    for (int64_t i = 0; i < block->operations.count; i++)
        TRY(infer_operation(pass, block, block->operations.items[i]));
    return NULL;
}

oph_error *infer(struct compiler *compiler, struct arena *scratch) {
    struct program *program = compiler->program;
    /* So far only the model's inputs, its constants and its parameters have no producer. */
    for (int64_t i = 0; i < program->variables.count; i++) {
        struct variable *variable = program->variables.items[i];
        if (variable->declared_types && !variable->producer && variable->block == &program->block)
            TRY(graph_error(program->graph, apply_declared_types(program, variable)));
    }
    return infer_block(&(struct inference_pass){.compiler = compiler, .scratch = scratch},
                       &program->block);
}
