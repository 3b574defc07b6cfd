/* Replacing variables. */
#include "compile/replace.h"

#include <assert.h>

oph_error *replacements_init(struct replacements *replacements, struct program *program,
                             struct arena *scratch) {
    int64_t count = program->variables.count;
    *replacements =
        (struct replacements){program, ARENA_NEW(scratch, struct variable *, count), count};
    NEED(replacements->by_id);
    return NULL;
}

static struct variable *current(const struct replacements *replacements,
                                struct variable *variable) {
    if (!variable || variable->id >= replacements->count) return variable;
    struct variable *replacement = replacements->by_id[variable->id];
    assert(!replacement || replacement->block);
    return replacement ? replacement : variable;
}

void replace_variable(struct replacements *replacements, struct variable *variable,
                      struct variable *replacement) {
    replacement = current(replacements, replacement);
    assert(variable->id < replacements->count && variable != replacement);
    replacements->by_id[variable->id] = replacement;

    struct label **label = &variable->labels;
    for (; *label; label = &(*label)->next_of_variable) (*label)->variable = replacement;
    *label = replacement->labels;
    replacement->labels = variable->labels;

    struct declared_type **declared = &variable->declared_types;
    for (; *declared; declared = &(*declared)->next) (*declared)->variable = replacement;
    *declared = replacement->declared_types;
    replacement->declared_types = variable->declared_types;

    variable->block = NULL;
}

void replacements_apply(const struct replacements *replacements, struct operation *operation) {
    for (int64_t i = 0; i < operation->site.input_count; i++)
        operation->inputs[i] = current(replacements, operation->inputs[i]);
    for (int64_t i = 0; operation->kind == OPERATION_CHECK && i < operation->site.output_count; i++)
        operation->outputs[i] = current(replacements, operation->outputs[i]);
    for (int i = 0; i < 2 && operation->bodies[i]; i++) {
        const variable_list *captures = &operation->bodies[i]->captures;
        for (int64_t j = 0; j < captures->count; j++)
            captures->items[j]->outer = current(replacements, captures->items[j]->outer);
    }
}

static void apply_to_block(const struct replacements *replacements, struct block *block) {
    for (int64_t i = 0; i < block->operations.count; i++) {
        struct operation *operation = block->operations.items[i];
        replacements_apply(replacements, operation);
        for (int j = 0; j < 2 && operation->bodies[j]; j++)
            apply_to_block(replacements, operation->bodies[j]);
    }
    for (int64_t i = 0; i < block->outputs.count; i++)
        block->outputs.items[i] = current(replacements, block->outputs.items[i]);
}

void replacements_finish(const struct replacements *replacements) {
    struct program *program = replacements->program;
    apply_to_block(replacements, &program->block);
    for (int64_t i = 0; i < program->names.count; i++)
        program->names.entries[i].value = current(replacements, program->names.entries[i].value);
}
