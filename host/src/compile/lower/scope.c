/* Scopes: the names that lead to variables. */
#include <string.h>

#include "base/suggestion.h"
#include "compile/lower/lowering.h"

/* Stands in a function's scope for an argument that was left out. */
static const struct variable absent;

/* A function's names are looked up again in each call, so a long one is more work. */
static oph_error *spend_on_name(const struct scope *scope, const char *name) {
    enum { BYTES_PER_WORK = 128 };
    return scope->call
               ? compiler_spend(scope->lowering->compiler, (int64_t)(strlen(name) / BYTES_PER_WORK))
               : NULL;
}

static oph_error *defined_twice(const char *name) {
    return error_new(OPH_ALREADY_EXISTS,
                     "\"%s\" is defined twice; each value needs a name of its own", name);
}

/* The names of the outermost scope become the program's. */
static struct arena *names_arena(struct scope *scope) {
    return scope->depth ? &scope->arena : &scope_program(scope)->arena;
}

oph_error *scope_define(struct scope *scope, const char *name, struct variable *variable) {
    TRY(spend_on_name(scope, name));
    int64_t count = scope->names.count;
    NEED(map_put(names_arena(scope), &scope->names, name, variable ? variable : &absent));
    return scope->names.count == count ? defined_twice(name) : NULL;
}

oph_error *scope_label(struct scope *scope, const char *name, struct variable *variable,
                       const struct node *node) {
    if (!variable || scope_is_in_definition(scope)) return NULL;
    struct program *program = scope_program(scope);
    struct label *label = ARENA_NEW(&program->arena, struct label, 1);
    NEED(label);
    *label = (struct label){.name = name,
                            .call_path = scope->call_path,
                            .variable = variable,
                            .next_of_variable = variable->labels,
                            .node = node,
                            .position = program->labels.count};
    variable->labels = label;
    NEED(LIST_APPEND(&program->arena, &program->labels, label));
    return NULL;
}

struct variable *scope_own_variable(const struct scope *scope, const char *name) {
    struct variable *variable = map_get(&scope->names, name);
    return variable == &absent ? NULL : variable;
}

/* Lowering goes on after an error in a branch, so even this search is counted. */
static oph_error *undefined(const struct scope *scope, const char *name) {
    struct suggestion suggestion = {.wanted = name};
    for (; scope; scope = scope->parent) {
        TRY(compiler_spend(scope->lowering->compiler, scope->names.count));
        for (int64_t i = 0; i < scope->names.count; i++)
            suggestion_offer(&suggestion, scope->names.entries[i].key);
    }
    return error_new(OPH_NOT_FOUND, "\"%s\" is not an input, a constant or the output of a node%s",
                     name, suggestion_text(&suggestion, TEXT(128)));
}

oph_error *scope_find(struct scope *scope, const char *name, struct variable **out_variable) {
    *out_variable = NULL;
    if (!*name) return NULL;
    struct variable *variable = NULL;
    for (const struct scope *around = scope; around && !variable; around = around->parent) {
        TRY(spend_on_name(scope, name));
        variable = map_get(&around->names, name);
    }
    if (!variable) return undefined(scope, name);
    if (variable == &absent) return NULL;
    *out_variable = variable;
    if (variable->block == scope->block) return NULL;
    /* Each body between the variable's block and this one captures it. */
    struct lowering *lowering = scope->lowering;
    int64_t count = lowering->program->variables.count;
    TRY(variable_capture(&lowering->compiler->capturer, scope->block, out_variable));
    return compiler_spend(lowering->compiler, lowering->program->variables.count - count);
}

/* ---- Constants and parameters ---- */

static oph_error *parameter_variable(struct lowering *lowering,
                                     const struct initializer *initializer,
                                     struct variable **out_variable) {
    struct program *program = lowering->program;
    const char *key = ADDRESS_KEY(initializer->parameter);
    if ((*out_variable = map_get(&lowering->parameters, key))) return NULL;
    struct variable *variable = *out_variable =
        variable_create(program, &program->block, initializer->name);
    NEED(variable && map_put_copy(lowering->scratch, &lowering->parameters, key, variable));
    variable->parameter = initializer->parameter;
    oph_value *value = parameter_current(initializer->parameter);
    oph_type type = type_of(&value->tensor);
    oph_error *error = variable_set_type(program, variable, &type);
    oph_value_release(value);
    return error;
}

/* A function's inputs are the first names in its scope. */
static bool is_input_of_call(const struct scope *scope, const char *name) {
    return scope->call && scope->call->scope == scope &&
           map_position(&scope->names, name) < scope->graph->inputs.count;
}

static oph_error *define_initializer(struct scope *scope, const struct initializer *initializer) {
    struct program *program = scope_program(scope);
    struct variable *variable = map_get(&scope->names, initializer->name);
    if (variable && !scope->depth && variable->id < program->block.inputs.count)
        return initializer->value && !variable->fallback
                   ? declare_default(scope->lowering, variable, initializer->value)
                   : defined_twice(initializer->name);
    bool is_default = variable && is_input_of_call(scope, initializer->name);
    if (is_default && variable != &absent) return NULL;
    if (initializer->parameter) {
        TRY(parameter_variable(scope->lowering, initializer, &variable));
    } else {
        NEED(variable = variable_create(program, scope->block, initializer->name));
        TRY(variable_set_constant(program, variable, initializer->value));
    }
    TRY(scope_label(scope, initializer->name, variable, NULL));
    if (variable->labels) variable->labels->is_initializer = true;
    if (!is_default) return scope_define(scope, initializer->name, variable);
    NEED(map_put(names_arena(scope), &scope->names, initializer->name, variable));
    return NULL;
}

oph_error *scope_define_initializers(struct scope *scope) {
    const oph_graph *graph = scope->graph;
    NEED(map_reserve(names_arena(scope), &scope->names,
                     graph->inputs.count + graph->initializers.count + graph->nodes.count));
    for (int64_t i = 0; i < graph->initializers.count; i++)
        TRY(define_initializer(scope, &graph->initializers.items[i]));
    return NULL;
}
