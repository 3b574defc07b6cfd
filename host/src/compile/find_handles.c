/* Finding the inputs of a model that are handles, which a file can only declare as int64 scalars.
 */
#include "compile/compiler.h"
#include "compile/handle_sets.h"

static bool may_be_handle(const struct variable *input) {
    return input->fact.type.dtype == OPH_INT64 && input->fact.type.rank <= 0 && !input->fallback;
}

oph_error *find_handles(struct compiler *compiler, struct arena *scratch) {
    const struct program *program = compiler->program;
    const variable_list *inputs = &program->block.inputs;
    bool has_candidate = false;
    for (int64_t i = 0; i < inputs->count; i++) has_candidate |= may_be_handle(inputs->items[i]);
    if (!has_candidate) return NULL;

    struct handle_set *members = handle_sets_create(scratch, program);
    NEED(members);
    for (int64_t i = 0; i < inputs->count; i++) {
        const char *resource_type = handle_set_of(members, inputs->items[i])->resource_type;
        if (resource_type && may_be_handle(inputs->items[i]))
            inputs->items[i]->fact.type = type_of_handle(resource_type);
    }
    return NULL;
}
