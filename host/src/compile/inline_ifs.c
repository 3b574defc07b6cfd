/* Inlining the branch that an If is certain to take. The other one need not even make sense. */
#include "compile/build.h"
#include "compile/compiler.h"
#include "compile/replace.h"

struct inliner {
    struct program *program;
    struct replacements replacements;
    struct block **destinations; /* by block: where its variables go, or NULL if it is dropped */
};

static oph_error *inline_within(struct inliner *inliner, struct block *block);
static oph_error *move_operations(struct inliner *inliner, operation_list operations,
                                  struct block *to);

static oph_error *inline_branch(struct inliner *inliner, const struct operation *choice,
                                struct block *branch, struct block *to) {
    inliner->destinations[branch->id] = to;
    branch->call_path->starts_block = false;
    for (int64_t i = 0; i < branch->captures.count; i++)
        replace_variable(&inliner->replacements, branch->captures.items[i],
                         branch->captures.items[i]->outer);
    TRY(move_operations(inliner, branch->operations, to));
    for (int64_t i = 0; i < choice->site.output_count; i++)
        replace_variable(&inliner->replacements, choice->outputs[i], branch->outputs.items[i]);
    return NULL;
}

static oph_error *move_operations(struct inliner *inliner, operation_list operations,
                                  struct block *to) {
    for (int64_t i = 0; i < operations.count; i++) {
        struct operation *operation = operations.items[i];
        struct block *branch = operation_certain_branch(operation);
        if (branch) {
            TRY(inline_branch(inliner, operation, branch, to));
            continue;
        }
        NEED(LIST_APPEND(&inliner->program->arena, &to->operations, operation));
        for (int j = 0; j < 2 && operation->bodies[j]; j++) {
            operation->bodies[j]->parent = to;
            TRY(inline_within(inliner, operation->bodies[j]));
        }
    }
    return NULL;
}

static oph_error *inline_within(struct inliner *inliner, struct block *block) {
    operation_list operations = block->operations;
    block->operations = (operation_list){0};
    inliner->destinations[block->id] = block;
    NEED(LIST_RESERVE(&inliner->program->arena, &block->operations, operations.count));
    return move_operations(inliner, operations, block);
}

oph_error *inline_ifs(struct compiler *compiler, struct arena *scratch) {
    struct program *program = compiler->program;
    compiler->has_inlined_ifs = true;
    if (program->block_count == 1) return NULL;
    struct inliner inliner = {.program = program,
                              .destinations =
                                  ARENA_NEW(scratch, struct block *, program->block_count)};
    NEED(inliner.destinations);
    TRY(replacements_init(&inliner.replacements, program, scratch));
    TRY(inline_within(&inliner, &program->block));
    for (int64_t i = 0; i < program->variables.count; i++) {
        struct variable *variable = program->variables.items[i];
        if (variable->block) variable->block = inliner.destinations[variable->block->id];
    }
    replacements_finish(&inliner.replacements);
    return NULL;
}
