/* Scopes: the names that lead to variables, and what a graph declares of them. */
#include "base/suggestion.h"
#include "compile/lowering.h"

/* Stands in a function's scope for an argument that was left out. */
static const struct variable absent;

/* The dimension for a name. NULL gives a fresh one that has no name. */
static oph_error *intern_symbol(struct lowering *lowering, const char *name, oph_dim *out_dim) {
    struct program *program = lowering->program;
    oph_dim *dim = name ? map_get(&lowering->symbols, name) : NULL;
    if (!dim) {
        NEED((dim = ARENA_NEW(&program->arena, oph_dim, 1)) &&
             LIST_APPEND(&program->arena, &program->symbols, name));
        *dim = OPH_DIM_UNKNOWN + program->symbols.count;
        if (name) NEED(map_put(&program->arena, &lowering->symbols, name, dim));
    }
    *out_dim = *dim;
    return NULL;
}

static bool declares_handle(const oph_type *type) {
    return type->dtype == OPH_HANDLE || (type->dtype == OPH_INT64 && type->rank <= 0);
}

/* Turns the names in a declared shape into symbols, and notes it as a promise if it has any. */
static oph_error *read_declared_dims(struct scope *scope, struct variable *variable,
                                     const oph_type *declared, oph_dim dims[OPH_MAX_RANK]) {
    /* Nothing is known yet of an input of the model. Even its unnamed dimensions get symbols, by
     * which the shape of an empty loop's output is worked out. */
    bool is_model_input = variable->origin && variable->fact.type.rank < 0 && !scope->depth;
    bool has_names = false;
    for (int32_t i = 0; i < declared->rank; i++) {
        dims[i] = declared->dims[i];
        /* A function's names mean something else at each call. */
        const char *symbol = scope->caller ? NULL : declared->dim_names[i];
        if (dims[i] < 0 && (symbol || is_model_input))
            TRY(intern_symbol(scope->lowering, symbol, &dims[i]));
        has_names |= symbol != NULL;
    }
    if (has_names && variable->producer && !scope->depth)
        NEED(variable->promised_dims =
                 arena_copy(program_arena(scope), dims, (size_t)declared->rank * sizeof *dims));
    return NULL;
}

oph_error *scope_refine(struct scope *scope, struct variable *variable, const char *name,
                        const oph_type *declared) {
    if (!declared) return NULL;
    struct program *program = scope->lowering->program;
    oph_dim dims[OPH_MAX_RANK];
    TRY(read_declared_dims(scope, variable, declared, dims));
    struct inferred_type inferred;
    inferred_type_init(&inferred, &variable->fact.type);
    oph_type *type = &inferred.fact.type;
    if (!type->dtype) type->dtype = declared->dtype;
    if (!type->resource_type && type->dtype == OPH_HANDLE)
        type->resource_type = declared->resource_type;
    bool dtypes_agree = !declared->dtype || declared->dtype == type->dtype ||
                        (type->dtype == OPH_HANDLE && declares_handle(declared));
    if (!dtypes_agree || resource_types_differ(type->resource_type, declared->resource_type) ||
        !inferred_type_merge_shape(&inferred, declared->rank, dims))
        return error_new(OPH_INVALID_ARGUMENT, "\"%s\" is %s, but is declared as %s", name,
                         TYPE_TEXT(&variable->fact.type, &program->symbols),
                         TYPE_TEXT(declared, NULL));
    return variable->constant ? NULL : variable_set_type(program, variable, type);
}

static oph_error *defined_twice(const char *name) {
    return error_new(OPH_ALREADY_EXISTS,
                     "\"%s\" is defined twice; each value needs a name of its own", name);
}

/* The names of the outermost scope become the program's. */
static struct arena *names_arena(struct scope *scope) {
    return scope->depth ? &scope->arena : program_arena(scope);
}

oph_error *scope_define(struct scope *scope, const char *name, struct variable *variable) {
    if (map_get(&scope->names, name)) return defined_twice(name);
    NEED(map_put(names_arena(scope), &scope->names, name, variable ? variable : &absent));
    if (!variable) return NULL;
    TRY(scope_refine(scope, variable, name, map_get(&scope->declared_types, name)));
    return scope_refine(scope, variable, name, map_get(&scope->output_types, name));
}

oph_error *scope_label(struct scope *scope, const char *name, struct variable *variable,
                       const struct node *node) {
    if (!variable) return NULL;
    struct program *program = scope->lowering->program;
    struct label *label = ARENA_NEW(&program->arena, struct label, 1);
    NEED(label);
    *label = (struct label){.name = name,
                            .nest = scope->nest,
                            .variable = variable,
                            .next_of_variable = variable->labels,
                            .node = node,
                            .index = program->labels.count,
                            .position = program->labels.count};
    variable->labels = label;
    NEED(LIST_APPEND(&program->arena, &program->labels, label) &&
         LIST_APPEND(&program->arena, &variable->block->labels, label));
    return NULL;
}

static oph_error *undefined(const struct scope *scope, const char *name) {
    struct suggestion suggestion = {.wanted = name};
    for (; scope; scope = scope->parent)
        for (int64_t i = 0; i < scope->names.count; i++)
            suggestion_offer(&suggestion, scope->names.entries[i].key);
    return error_new(OPH_NOT_FOUND, "\"%s\" is not an input, a constant or the output of a node%s",
                     name, suggestion_text(&suggestion, TEXT(128)));
}

oph_error *scope_find(struct scope *scope, const char *name, struct variable **out_variable) {
    *out_variable = NULL;
    if (!*name) return NULL;
    struct variable *variable = NULL;
    for (const struct scope *around = scope; around && !variable; around = around->parent)
        variable = map_get(&around->names, name);
    if (!variable) return undefined(scope, name);
    if (variable == &absent) return NULL;
    *out_variable = variable;
    return variable_capture(scope->lowering->program, scope->block, out_variable);
}

static oph_error *parameter_variable(struct lowering *lowering,
                                     const struct initializer *initializer,
                                     struct variable **out_variable) {
    struct program *program = lowering->program;
    const char *key = ADDRESS_KEY(initializer->parameter);
    if ((*out_variable = map_get(&lowering->parameters, key))) return NULL;
    struct variable *variable = *out_variable =
        variable_create(program, &program->block, initializer->name);
    NEED(variable && map_put_copy(&program->arena, &lowering->parameters, key, variable));
    variable->parameter = initializer->parameter;
    oph_value *value = oph_parameter_read(initializer->parameter);
    oph_type type = type_of(&value->tensor);
    oph_error *error = variable_set_type(program, variable, &type);
    oph_value_release(value);
    return error;
}

static oph_error *set_fallback(struct variable *input, const struct initializer *initializer,
                               const symbol_list *symbols) {
    const oph_type *type = &input->fact.type;
    if (!initializer->value || input->fallback) return defined_twice(input->name);
    oph_type given = type_of(&initializer->value->tensor);
    if ((type->dtype && type->dtype != given.dtype) ||
        !shapes_agree(type->rank, type->dims, given.rank, given.dims))
        return error_new(OPH_INVALID_ARGUMENT,
                         "input \"%s\" is declared as %s, but its default is %s", input->name,
                         TYPE_TEXT(type, symbols), TYPE_TEXT(&given, NULL));
    input->fallback = initializer->value;
    return NULL;
}

static oph_error *define_initializer(struct scope *scope, const struct initializer *initializer) {
    struct program *program = scope->lowering->program;
    struct variable *variable = map_get(&scope->names, initializer->name);
    if (variable && !scope->depth && variable->origin)
        return set_fallback(variable, initializer, &program->symbols);
    if (initializer->parameter) {
        TRY(parameter_variable(scope->lowering, initializer, &variable));
    } else {
        NEED(variable = variable_create(program, scope->block, initializer->name));
        TRY(variable_set_constant(program, variable, initializer->value));
        /* Room to fold a transpose or a cast of each weight; a function's are there only once. */
        if (!scope->caller)
            scope->lowering->fold_allowance += 2 * (uint64_t)oph_bytes(&initializer->value->tensor);
    }
    TRY(scope_label(scope, initializer->name, variable, NULL));
    variable->labels->is_initializer = true;
    variable->unread = variable->labels;
    return scope_define(scope, initializer->name, variable);
}

static oph_error *map_types(struct scope *scope, const declaration_list *list, struct map *types) {
    for (int64_t i = 0; i < list->count; i++)
        if (list->items[i].type)
            NEED(map_put(&scope->arena, types, list->items[i].name, list->items[i].type));
    return NULL;
}

oph_error *scope_open(struct scope *scope, const oph_graph *graph) {
    TRY(graph_check_supported(graph));
    NEED(map_reserve(names_arena(scope), &scope->names,
                     graph->inputs.count + graph->initializers.count + graph->nodes.count));
    TRY(map_types(scope, &graph->declared, &scope->declared_types));
    TRY(map_types(scope, &graph->outputs, &scope->output_types));
    /* The inputs were defined before these declarations were known. */
    for (int64_t i = 0; i < graph->inputs.count; i++) {
        const char *name = graph->inputs.items[i].name;
        struct variable *input = map_get(&scope->names, name);
        if (input == &absent) continue;
        TRY(scope_refine(scope, input, name, map_get(&scope->declared_types, name)));
        TRY(scope_refine(scope, input, name, map_get(&scope->output_types, name)));
    }
    for (int64_t i = 0; i < graph->initializers.count; i++)
        TRY(define_initializer(scope, &graph->initializers.items[i]));
    return NULL;
}
