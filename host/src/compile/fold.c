/* Constant folding. Inference has already evaluated the small constants, which shapes may depend
 * on, so what is left of the budget goes to the large ones, such as a transposed weight. */
#include "compile/build.h"
#include "compile/compiler.h"

struct folder {
    struct evaluator *evaluator;
    bool *is_read; /* by variable, by what is left of its block */
};

/* A body needs no capture for a constant, which it holds itself, nor for what it no longer reads.
 */
static void drop_captures(const struct folder *folder, struct block *block) {
    int64_t kept = 0;
    for (int64_t i = 0; i < block->captures.count; i++) {
        struct variable *capture = block->captures.items[i];
        if (capture->constant)
            capture->outer = NULL;
        else if (folder->is_read[capture->id] || capture->labels)
            block->captures.items[kept++] = capture;
        else
            capture->block = NULL;
    }
    block->captures.count = kept;
}

/* CastLike reads only the type of its second input. Where that is known, an empty constant takes
 * its place, so that the cast of a constant can be folded and the input is not kept for it. */
static oph_error *settle_cast_like(struct program *program, struct block *block,
                                   struct operation *operation) {
    const struct op *op = operation->kind == OPERATION_OP ? operation->site.op : NULL;
    if (!op || operation->is_refused || cast_kind_of(op->info.domain, op->info.name) != CAST_LIKE)
        return NULL;
    struct variable **like = &operation->inputs[1];
    oph_dtype dtype = (*like)->fact.type.dtype;
    if (!dtype || (*like)->constant) return NULL;
    oph_value *empty = NULL;
    NEED(*like = variable_create(program, block, (*like)->name));
    TRY(value_allocate(program->arena.host, dtype, 1, (const int64_t[]){0}, &empty));
    oph_error *error = variable_set_constant(program, *like, empty);
    oph_value_release(empty);
    return error;
}

static oph_error *fold_block(const struct folder *folder, struct block *block) {
    for (int64_t i = 0; i < block->captures.count; i++)
        if (block->captures.items[i]->outer->constant)
            variable_copy_fact(block->captures.items[i], block->captures.items[i]->outer);
    int64_t kept = 0;
    for (int64_t i = 0; i < block->operations.count; i++) {
        struct operation *operation = block->operations.items[i];
        TRY(settle_cast_like(folder->evaluator->program, block, operation));
        TRY(evaluate_operation(folder->evaluator, operation));
        if (operation_is_spent(operation)) continue;
        block->operations.items[kept++] = operation;
        for (int j = 0; j < 2 && operation->bodies[j]; j++)
            TRY(fold_block(folder, operation->bodies[j]));
        for (int64_t j = 0; block->parent && j < operation_read_count(operation); j++)
            if (operation_read_at(operation, j) && operation_read_at(operation, j)->outer)
                folder->is_read[operation_read_at(operation, j)->id] = true;
    }
    block->operations.count = kept;
    for (int64_t i = 0; i < block->outputs.count; i++)
        folder->is_read[block->outputs.items[i]->id] = true;
    drop_captures(folder, block);
    return NULL;
}

oph_error *fold(struct compiler *compiler, struct arena *scratch) {
    struct program *program = compiler->program;
    struct folder folder = {&compiler->evaluator,
                            ARENA_NEW(scratch, bool, program->variables.count)};
    NEED(folder.is_read);
    return fold_block(&folder, &program->block);
}
