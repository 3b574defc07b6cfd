/* Constant folding. Inference has already evaluated the small constants, which shapes may depend
 * on, so what is left of the budget goes to the large ones, such as a transposed weight. */
#include "compile/build.h"
#include "compile/compiler.h"

/* A body holds a constant itself, and so need not capture it. */
static void drop_constant_captures(struct block *block) {
    int64_t kept = 0;
    for (int64_t i = 0; i < block->captures.count; i++) {
        struct variable *capture = block->captures.items[i];
        if (capture->outer->constant) {
            variable_copy_fact(capture, capture->outer);
            capture->outer = NULL;
        } else {
            block->captures.items[kept++] = capture;
        }
    }
    block->captures.count = kept;
}

static oph_error *fold_block(struct evaluator *evaluator, struct block *block) {
    drop_constant_captures(block);
    int64_t kept = 0;
    for (int64_t i = 0; i < block->operations.count; i++) {
        struct operation *operation = block->operations.items[i];
        TRY(evaluate_operation(evaluator, operation));
        for (int j = 0; j < 2 && operation->bodies[j]; j++)
            TRY(fold_block(evaluator, operation->bodies[j]));
        if (!operation_is_spent(operation)) block->operations.items[kept++] = operation;
    }
    block->operations.count = kept;
    return NULL;
}

oph_error *fold(struct compiler *compiler, struct arena *scratch) {
    (void)scratch;
    return fold_block(&compiler->evaluator, &compiler->program->block);
}
