/* The last pass: the numbers, lists and flags that follow from the rest of the program. */
#include <assert.h>

#include "compile/compiler.h"

/* ---- Declared types ---- */

static bool is_proven(const struct declared_type *declared) {
    const struct variable *variable = declared->variable;
    const oph_type *type = &variable->fact.type;
    if (variable->relies_on_declaration || !declared_dtype_fits(declared, type)) return false;
    if (declared->type.rank < 0) return true;
    bool is = declared->type.rank == type->rank;
    for (int32_t i = 0; is && i < type->rank; i++)
        is = declared->type.dims[i] == OPH_DIM_UNKNOWN || declared->type.dims[i] == type->dims[i];
    return is;
}

/* `latest` has, by symbol, the last axis that a hint gave that name. */
static oph_error *link_namesakes(struct arena *arena, struct declared_type *hint,
                                 struct declared_axis *latest) {
    for (int32_t axis = 0; axis < hint->type.rank; axis++) {
        oph_dim dim = hint->type.dims[axis];
        if (dim >= 0 || dim == OPH_DIM_UNKNOWN) continue;
        struct declared_axis *last = &latest[dim - OPH_DIM_UNKNOWN - 1];
        if (last->declared && last->declared->variable->block == hint->variable->block) {
            if (!hint->namesakes)
                NEED(hint->namesakes = ARENA_NEW(arena, struct declared_axis, hint->type.rank));
            hint->namesakes[axis] = *last;
        }
        *last = (struct declared_axis){hint, axis};
    }
    return NULL;
}

static oph_error *list_unproven(struct arena *arena, const struct variable *variable,
                                struct declared_axis *latest) {
    for (struct declared_type *each = variable->declared_types; each; each = each->next) {
        assert(each->variable == variable);
        if (is_proven(each)) continue;
        NEED(LIST_APPEND(arena, &variable->block->unproven, each));
        if (each->is_hint) TRY(link_namesakes(arena, each, latest));
    }
    return NULL;
}

/* ---- Variables and labels ---- */

static oph_error *number_variables(struct program *program, struct arena *scratch) {
    struct declared_axis *latest = ARENA_NEW(scratch, struct declared_axis, program->symbols.count);
    NEED(latest);
    for (int64_t i = 0; i < program->variables.count; i++) {
        struct variable *variable = program->variables.items[i];
        if (!variable->block) continue;
        assert(!!variable->producer + !!variable->constant + !!variable->parameter +
                   !!variable->outer <=
               1);
        variable->index = variable->block->variable_count++;
        TRY(list_unproven(&program->arena, variable, latest));
    }
    return NULL;
}

static oph_error *number_labels(struct program *program) {
    label_list *labels = &program->labels;
    NEED(LIST_RESERVE(&program->arena, &program->block.labels, labels->count));
    int64_t kept = 0;
    for (int64_t i = 0; i < labels->count; i++) {
        struct label *label = labels->items[i];
        if (!label->variable->block) continue;
        labels->items[label->index = kept++] = label;
        NEED(LIST_APPEND(&program->arena, &label->variable->block->labels, label));
    }
    labels->count = kept;
    return NULL;
}

/* ---- Blocks ---- */

static void assert_well_formed(const struct block *block, const struct operation *operation) {
    (void)block;
    assert(operation->kind != OPERATION_GRADIENT);
    for (int64_t i = 0; i < operation->site.input_count; i++)
        assert(!operation->inputs[i] || operation->inputs[i]->block == block);
    for (int64_t i = 0; i < operation->site.output_count; i++)
        assert(!operation->outputs[i] || (operation->outputs[i]->block == block &&
                                          (operation->outputs[i]->producer == operation ||
                                           operation->kind == OPERATION_CHECK)));
    for (int i = 0; i < 2 && operation->bodies[i]; i++) {
        const struct block *body = operation->bodies[i];
        assert(body->parent == block);
        assert(body->outputs.count ==
               operation_first_result(operation) + operation->site.output_count);
        for (int64_t j = 0; j < body->captures.count; j++)
            assert(body->captures.items[j]->outer->block == block);
    }
}

static oph_error *add_up(struct program *program, struct block *block,
                         struct operation *operation) {
    const struct op *op = operation->kind == OPERATION_OP ? operation->site.op : NULL;
    block->has_effect |= operation->has_effect;
    /* Streams belong to the thread that runs the graph. */
    block->is_serial |= operation->has_effect || operation->site.device || (op && op_is_serial(op));
    if (!op || !op_has(op, OPH_OP_HAS_STATE | OPH_OP_LOADS_RESOURCE)) return NULL;
    operation->state_index = program->stateful.count;
    NEED(LIST_APPEND(&program->arena, &program->stateful, operation));
    return NULL;
}

static oph_error *sum_up(struct program *program, struct block *block) {
    for (int64_t i = 0; i < block->operations.count; i++) {
        struct operation *operation = block->operations.items[i];
        assert_well_formed(block, operation);
        for (int j = 0; j < 2 && operation->bodies[j]; j++) {
            TRY(sum_up(program, operation->bodies[j]));
            operation->has_effect |= operation->bodies[j]->has_effect;
            block->is_serial |= operation->bodies[j]->is_serial;
        }
        TRY(add_up(program, block, operation));
    }
    for (int64_t i = 0; i < block->fusions.count; i++)
        TRY(add_up(program, block, &block->fusions.items[i]->operation));
    return NULL;
}

oph_error *finish(struct compiler *compiler, struct arena *scratch) {
    struct program *program = compiler->program;
    TRY(number_variables(program, scratch));
    TRY(number_labels(program));
    return sum_up(program, &program->block);
}
