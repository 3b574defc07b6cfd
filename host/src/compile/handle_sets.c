/* Joining the variables that may hold the same handle. */
#include "compile/handle_sets.h"

struct handle_set *handle_set_of(struct handle_set *members, const struct variable *variable) {
    struct handle_set *member = &members[variable->id];
    for (; member->leader; member = member->leader)
        if (member->leader->leader) member->leader = member->leader->leader;
    return member;
}

static void join(struct handle_set *members, const struct variable *a, const struct variable *b) {
    if (!a || !b) return;
    struct handle_set *first = handle_set_of(members, a);
    struct handle_set *second = handle_set_of(members, b);
    if (first == second) return;
    second->leader = first;
    if (!first->resource_type) first->resource_type = second->resource_type;
}

/* Of two resource types the first stays, and inference refuses the other. */
static void note_argument(struct handle_set *members, const struct argument *argument,
                          const struct variable *variable, const struct variable **bound) {
    if (!variable || !(argument->dtypes & dtype_bit(OPH_HANDLE))) return;
    struct handle_set *set = handle_set_of(members, variable);
    if (!set->resource_type) set->resource_type = argument->info.resource_type;
    if (argument->variable < 0) return;
    join(members, bound[argument->variable], variable);
    bound[argument->variable] = variable;
}

/* Type variables are bound as in match_signature. */
static void join_op(struct handle_set *members, const struct operation *operation) {
    const struct site *site = &operation->site;
    const struct signature *signature = &site->op->signature;
    const struct variable *bound[SIGNATURE_LIMIT] = {0};
    int64_t fixed_inputs = arguments_fixed(&signature->inputs);
    int64_t fixed_outputs = arguments_fixed(&signature->outputs);
    for (int64_t i = 0; i < site->input_count; i++) {
        note_argument(members, argument_at(&signature->inputs, i), operation->inputs[i], bound);
        if (i < fixed_inputs) continue;
        int64_t output = fixed_outputs + i - fixed_inputs;
        if (signature->pairs_items)
            note_argument(members, argument_at(&signature->outputs, output),
                          operation->outputs[output], bound);
        for (int j = 0; j < SIGNATURE_LIMIT; j++)
            if (signature->item_variables >> j & 1) bound[j] = NULL;
    }
    for (int64_t i = 0; i < (signature->pairs_items ? fixed_outputs : site->output_count); i++)
        note_argument(members, argument_at(&signature->outputs, i), operation->outputs[i], bound);
    if (op_has(site->op, OPH_OP_ALIASES_INPUT))
        join(members, operation->inputs[0], operation->outputs[0]);
}

static void join_body(struct handle_set *members, const struct operation *operation,
                      const struct block *body) {
    for (int64_t i = 0; i < body->captures.count; i++)
        join(members, body->captures.items[i]->outer, body->captures.items[i]);
    int64_t first = operation_first_input(operation);
    for (int64_t i = 0; i < operation->carried_count; i++) {
        join(members, operation->inputs[first + i], body->inputs.items[first + i]);
        join(members, operation->inputs[first + i], operation->outputs[i]);
    }
    int64_t passed =
        operation->kind == OPERATION_IF ? operation->site.output_count : operation->carried_count;
    /* A branch that could not be lowered has no outputs. */
    for (int64_t i = 0; i < passed && body->outputs.count; i++)
        join(members, operation->outputs[i],
             body->outputs.items[operation_first_result(operation) + i]);
}

static void join_block(struct handle_set *members, const struct block *block) {
    for (int64_t i = 0; i < block->operations.count; i++) {
        const struct operation *operation = block->operations.items[i];
        if (operation->kind == OPERATION_OP) join_op(members, operation);
        for (int j = 0; j < 2 && operation->bodies[j]; j++) {
            join_body(members, operation, operation->bodies[j]);
            join_block(members, operation->bodies[j]);
        }
    }
}

struct handle_set *handle_sets_create(struct arena *arena, const struct program *program) {
    struct handle_set *members = ARENA_NEW(arena, struct handle_set, program->variables.count);
    if (!members) return NULL;
    const variable_list *inputs = &program->block.inputs;
    for (int64_t i = 0; i < inputs->count; i++)
        members[inputs->items[i]->id].resource_type = inputs->items[i]->fact.type.resource_type;
    join_block(members, &program->block);
    return members;
}
