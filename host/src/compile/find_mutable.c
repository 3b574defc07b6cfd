/* Finding the loaded and the fed resources that some node may take as `mut`. */
#include "compile/compiler.h"
#include "compile/handle_sets.h"

struct search {
    struct handle_set *sets;
    bool *is_mutable;   /* by set */
    bool *is_passed_on; /* by set: an op gives it, which may be a handle that it was once given */
    bool *is_taken;     /* by set: some op takes it as a resource */
};

static int64_t set_index(const struct search *search, const struct variable *variable) {
    return handle_set_of(search->sets, variable) - search->sets;
}

static void note_op(const struct search *search, const struct operation *operation) {
    const struct site *site = &operation->site;
    for (int64_t i = 0; i < site->input_count; i++) {
        const struct argument *argument = argument_at(&site->op->signature.inputs, i);
        if (!argument->resource || !operation->inputs[i]) continue;
        int64_t set = set_index(search, operation->inputs[i]);
        search->is_taken[set] = true;
        search->is_mutable[set] |= argument_has(argument, OPH_ARGUMENT_MUTABLE);
    }
    if (op_has(site->op, OPH_OP_LOADS_RESOURCE)) return;
    for (int64_t i = 0; i < site->output_count; i++)
        if (argument_at(&site->op->signature.outputs, i)->resource && operation->outputs[i])
            search->is_passed_on[set_index(search, operation->outputs[i])] = true;
}

static void note_block(const struct search *search, const struct block *block) {
    for (int64_t i = 0; i < block->operations.count; i++) {
        const struct operation *operation = block->operations.items[i];
        if (operation->kind == OPERATION_OP) note_op(search, operation);
        for (int j = 0; j < 2 && operation->bodies[j]; j++)
            note_block(search, operation->bodies[j]);
    }
}

static oph_error *list_candidates(const struct program *program, struct arena *arena,
                                  variable_list *candidates) {
    for (int64_t i = 0; i < program->block.inputs.count; i++)
        if (program->block.inputs.items[i]->fact.type.dtype == OPH_HANDLE)
            NEED(LIST_APPEND(arena, candidates, program->block.inputs.items[i]));
    for (int64_t i = 0; i < program->stateful.count; i++) {
        const struct operation *operation = program->stateful.items[i];
        if (op_has(operation->site.op, OPH_OP_LOADS_RESOURCE) && operation->outputs[0])
            NEED(LIST_APPEND(arena, candidates, operation->outputs[0]));
    }
    return NULL;
}

oph_error *find_mutable(struct compiler *compiler, struct arena *scratch) {
    const struct program *program = compiler->program;
    variable_list candidates = {0};
    TRY(list_candidates(program, scratch, &candidates));
    if (!candidates.count) return NULL;

    int64_t count = program->variables.count;
    struct search search = {.sets = handle_sets_create(scratch, program),
                            .is_mutable = ARENA_NEW(scratch, bool, count),
                            .is_passed_on = ARENA_NEW(scratch, bool, count),
                            .is_taken = ARENA_NEW(scratch, bool, count)};
    NEED(search.sets && search.is_mutable && search.is_passed_on && search.is_taken);
    note_block(&search, &program->block);

    /* Nothing shows which handle an op passed on, so it may be any of that type that an op took. */
    struct map suspect_types = {0};
    for (int64_t i = 0; i < count; i++)
        if (search.is_mutable[i] && search.is_passed_on[i])
            NEED(map_put(scratch, &suspect_types, search.sets[i].resource_type, &search));
    for (int64_t i = 0; i < candidates.count; i++) {
        int64_t set = set_index(&search, candidates.items[i]);
        candidates.items[i]->is_mutable =
            search.is_mutable[set] ||
            (search.is_taken[set] && map_get(&suspect_types, search.sets[set].resource_type));
    }
    return NULL;
}
