/* The expansion pass: an op that has no kernel gives way to its definition. That may tell more of
 * its outputs than its signature does, so all that follows it is inferred again. */
#include "compile/expand.h"

#include <string.h>

#include "base/running.h"
#include "compile/infer/infer.h"
#include "compile/rewrite/pattern.h"
#include "formats/definition.h"

struct expander {
    struct compiler *compiler;
    struct program *program;
    struct inference_pass inference;
    bool has_expanded;
};

static oph_error *expand_operations(struct expander *expander, struct block *block,
                                    operation_list operations);

/* ---- One op ---- */

static bool needs_definition(const struct operation *operation) {
    return operation->kind == OPERATION_OP && op_can_be_expanded(operation->site.op) &&
           !operation->is_refused && !operation_is_spent(operation) &&
           !operation_has_kernel(operation);
}

static bool has_vague_input(const struct operation *operation) {
    for (int64_t i = 0; i < operation->site.input_count; i++) {
        const struct variable *input = operation->inputs[i];
        if (input && (!input->fact.type.dtype || input->fact.type.rank < 0)) return true;
    }
    return false;
}

/* An op that names its gradient stays whole, or the definition's would take the place of that. */
static bool must_defer(const struct compiler *compiler, const struct operation *operation) {
    const struct site *site = &operation->site;
    return (site->op->gradient_name && compiler->survey.has_gradient) ||
           (site->op->descriptor.define && has_vague_input(operation)) ||
           (site->kernels.count && operation_has_open_dtype(operation));
}

/* The text lasts until the compiler's workspace serves another call. */
static oph_error *find_text(struct compiler *compiler, const struct operation *operation,
                            const char **out_text) {
    const oph_op *descriptor = &operation->site.op->descriptor;
    *out_text = descriptor->definition;
    if (!descriptor->define) return *out_text ? NULL : spelling_choose(operation, out_text);
    if (has_vague_input(operation))
        return error_new(OPH_INVALID_ARGUMENT, "the gradient of its definition needs the types and "
                                               "the ranks of its inputs; declare them");
    struct call call = call_for(&operation->site, compiler->workspace);
    RUNNING(&call);
    struct inferring inferring;
    TRY(operation_infer_types(operation, &call, &compiler->program->symbols, &inferring));
    call.inferring = &inferring;
    TRY(call_check(&call, descriptor->define(&call.base, out_text)));
    return *out_text ? NULL : error_misuse("`define` succeeded, but gave no text");
}

/* Consumes an error that no other inputs would mend. */
static oph_error *blame(oph_error *error) {
    oph_code code = oph_error_code(error);
    if (code == OPH_OK || code == OPH_OUT_OF_MEMORY || code == OPH_LIMIT_EXCEEDED) return error;
    oph_error *fault = error_fault(FAULT_DEFINITION, code, "%s", oph_error_message(error));
    oph_error_release(error);
    return fault;
}

static oph_error *find_definition(struct compiler *compiler, const struct operation *operation,
                                  oph_graph **out_graph) {
    enum { BYTES_PER_WORK = 64 };
    const char *text = NULL;
    TRY(find_text(compiler, operation, &text));
    TRY(compiler_spend(compiler, (int64_t)(strlen(text) / BYTES_PER_WORK)));
    if ((*out_graph = map_get(&compiler->definitions, text))) return NULL;
    TRY(blame(error_prefix(definition_parse(&compiler->program->arena, text, out_graph),
                           "in its definition, at ")));
    NEED(map_put_copy(&compiler->arena, &compiler->definitions, text, *out_graph));
    return blame(
        error_prefix(survey_add_definition(&compiler->survey, *out_graph), "in its definition: "));
}

/* Whether a run may show a shape function more of an input: its shape, or the elements of one that
 * could be sizes or settings. */
static bool may_show_more(const struct variable *input) {
    const oph_type *type = &input->fact.type;
    return !input->constant &&
           (!dtype_is_float(type->dtype) || !shape_is_known(type) ||
            oph_count(&(oph_tensor){.rank = type->rank, .shape = type->dims}) <= OPH_MAX_VALUES);
}

/* Whether a run could give the op inputs that its signature or its shape function refuses. */
static bool needs_check(const struct operation *operation) {
    const struct site *site = &operation->site;
    for (int64_t i = 0; site->op->descriptor.infer && i < site->input_count; i++)
        if (operation->inputs[i] && may_show_more(operation->inputs[i])) return true;
    return !operation_surely_fits(operation);
}

/* Holds an output of a definition to what the op promises of it. */
static oph_error *enforce(struct program *program, struct variable *output, const char *name,
                          const oph_type *promised) {
    const oph_type *given = &output->fact.type;
    struct inferred_type merged;
    inferred_type_init(&merged, given);
    if (!merged.fact.type.dtype) merged.fact.type.dtype = promised->dtype;
    if ((promised->dtype && promised->dtype != merged.fact.type.dtype) ||
        !inferred_type_merge_shape(&merged, promised->rank, promised->dims))
        return error_fault(FAULT_SHAPE, OPH_INVALID_ARGUMENT,
                           "its definition makes %s %s, but the op says that it is %s", name,
                           TYPE_TEXT(given, &program->symbols),
                           TYPE_TEXT(promised, &program->symbols));
    if (types_equal(&merged.fact.type, given)) return NULL;
    struct declared_type declared = {.name = output->name,
                                     .written =
                                         arena_copy(&program->arena, promised, sizeof *promised),
                                     .type = *promised,
                                     .variable = output,
                                     .next = output->declared_types};
    NEED(declared.written &&
         (output->declared_types = arena_copy(&program->arena, &declared, sizeof declared)));
    return apply_declared_types(program, output);
}

static oph_error *check_depth(const struct location *location) {
    int depth = 0;
    while ((location = location->caller)) depth++;
    if (depth < 2 * NESTING_LIMIT) return NULL;
    return error_fault(FAULT_DEFINITION, OPH_LIMIT_EXCEEDED,
                       "definitions and functions are nested deeper than the limit of %d; does a "
                       "definition use its own op?",
                       2 * NESTING_LIMIT);
}

static oph_error *lower_apart(struct expander *expander, struct block *block,
                              const struct operation *operation, operation_list *out_operations) {
    const struct location *location = &operation->site.location;
    TRY(location_error(location, check_depth(location)));
    oph_graph *graph = NULL;
    TRY(location_error(location, find_definition(expander->compiler, operation, &graph)));
    operation_list before = block->operations;
    block->operations = (operation_list){0};
    oph_error *error = blame(lower_definition(expander->compiler, block, operation, graph));
    *out_operations = block->operations;
    block->operations = before;
    return error;
}

static oph_error *expand_last(struct expander *expander, struct block *block, bool is_checked) {
    struct operation *operation = block->operations.items[block->operations.count - 1];
    const struct site *site = &operation->site;
    oph_type *promised = ARENA_NEW(expander->inference.scratch, oph_type, site->output_count);
    NEED(promised);
    for (int64_t i = 0; i < site->output_count; i++)
        if (operation->outputs[i]) promised[i] = operation->outputs[i]->fact.type;
    operation_list parts = {0};
    TRY(lower_apart(expander, block, operation, &parts));
    block->operations.count -= is_checked || !needs_check(operation);
    operation->kind = OPERATION_CHECK;
    operation->has_effect = false;
    operation->site.location.is_expanded = true;
    expander->has_expanded = true;
    NEED(LIST_APPEND(&expander->compiler->arena, &expander->compiler->expanded, operation));
    TRY(expand_operations(expander, block, parts));
    for (int64_t i = 0; i < site->output_count; i++)
        if (operation->outputs[i])
            TRY(location_error(&site->location,
                               enforce(expander->program, operation->outputs[i],
                                       ARGUMENT_TEXT(&site->op->signature.outputs, i),
                                       &promised[i])));
    return NULL;
}

static oph_error *expand_or_defer(struct expander *expander, struct block *block) {
    struct operation *operation = block->operations.items[block->operations.count - 1];
    if (!needs_definition(operation)) return NULL;
    operation->is_deferred = must_defer(expander->compiler, operation);
    return operation->is_deferred ? survey_keep_catalog(&expander->compiler->survey)
                                  : expand_last(expander, block, false);
}

/* ---- Blocks ---- */

static oph_error *expand_block(struct expander *expander, struct block *block) {
    operation_list operations = block->operations;
    block->operations = (operation_list){0};
    NEED(LIST_RESERVE(&expander->program->arena, &block->operations, operations.count));
    return expand_operations(expander, block, operations);
}

/* The bodies have been inferred to the end, so `define` sees types that hold in every step. */
static oph_error *expand_bodies(struct expander *expander, struct block *block,
                                struct operation *operation) {
    struct block *certain = branch_to_inline(expander->compiler, operation);
    int64_t count = expander->program->operation_count;
    for (int i = 0; i < 2 && operation->bodies[i]; i++)
        if (!certain || certain == operation->bodies[i])
            TRY(expand_block(expander, operation->bodies[i]));
    return count == expander->program->operation_count
               ? NULL
               : infer_operation(&expander->inference, block, operation);
}

static oph_error *expand_operations(struct expander *expander, struct block *block,
                                    operation_list operations) {
    for (int64_t i = 0; i < operations.count; i++) {
        struct operation *operation = operations.items[i];
        NEED(LIST_APPEND(&expander->program->arena, &block->operations, operation));
        if (expander->has_expanded && !operation_is_spent(operation))
            TRY(infer_operation(&expander->inference, block, operation));
        if (operation->bodies[0]) TRY(expand_bodies(expander, block, operation));
        TRY(expand_or_defer(expander, block));
    }
    return NULL;
}

static struct expander expander_for(struct compiler *compiler, struct arena *scratch) {
    return (struct expander){.compiler = compiler,
                             .program = compiler->program,
                             .inference = {.compiler = compiler, .scratch = scratch}};
}

oph_error *expand(struct compiler *compiler, struct arena *scratch) {
    struct expander expander = expander_for(compiler, scratch);
    return compiler->survey.has_definition ? expand_block(&expander, &compiler->program->block)
                                           : NULL;
}

oph_error *expand_if_needed(struct compiler *compiler, struct block *block) {
    struct expander expander = expander_for(compiler, &compiler->arena);
    return expand_or_defer(&expander, block);
}

oph_error *expand_copy(struct compiler *compiler, struct block *block) {
    struct expander expander = expander_for(compiler, &compiler->arena);
    return expand_last(&expander, block, true);
}
