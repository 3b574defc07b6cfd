/* Lowering an op's definition, as a call of a function whose arguments have the signature's names.
 */
#include <inttypes.h>

#include "compile/lower/lowering.h"

/* `x`, or `xs[2]` for an item of a variadic argument; NULL if out of memory. */
static const char *name_at(struct scope *scope, const struct argument_list *list,
                           int64_t position) {
    const char *name = argument_at(list, position)->info.name;
    int64_t item = position - arguments_fixed(list);
    return item < 0 ? name : arena_format(&scope->arena, "%s[%" PRId64 "]", name, item);
}

static oph_error *bind_attributes(struct scope *scope, const struct site *site,
                                  struct function_call *call) {
    int64_t count = site->op->signature.attributes.count;
    struct scoped_attributes *arguments = ARENA_NEW(&scope->arena, struct scoped_attributes, 1);
    NEED((call->arguments = arguments) &&
         (arguments->scopes = ARENA_NEW(&scope->arena, struct scope *, count)));
    arguments->items = (const oph_attribute **)site->attributes;
    for (int64_t i = 0; i < count; i++)
        if (arguments->items[i])
            NEED(map_put(&scope->arena, &call->given, arguments->items[i]->name,
                         &arguments->items[i]));
    return NULL;
}

static oph_error *lower_as_call(struct scope *scope, const struct operation *operation,
                                struct function_call *call) {
    const struct site *site = &operation->site;
    const struct signature *signature = &site->op->signature;
    TRY(bind_attributes(scope, site, call));
    for (int64_t i = 0; i < site->input_count; i++) {
        const char *name = name_at(scope, &signature->inputs, i);
        NEED(name);
        TRY(scope_define(scope, name, operation->inputs[i]));
    }
    for (int64_t i = 0; i < site->output_count; i++) {
        const char *name = name_at(scope, &signature->outputs, i);
        NEED(name && (!operation->outputs[i] ||
                      map_put(&scope->arena, &scope->results, name, operation->outputs[i])));
    }
    TRY(lower_graph(scope, NULL, 0, &(variable_list){0}));
    for (int64_t i = 0; i < site->output_count; i++)
        if (operation->outputs[i] && operation->outputs[i]->producer == operation)
            return error_new(OPH_INVALID_ARGUMENT, "no node gives the output %s",
                             ARGUMENT_TEXT(&signature->outputs, i));
    return NULL;
}

oph_error *lower_definition(struct compiler *compiler, struct block *block,
                            const struct operation *operation, const oph_graph *graph) {
    struct lowering lowering = {.compiler = compiler, .program = compiler->program};
    struct scope scope = {.lowering = &lowering,
                          .arena = {.host = compiler->arena.host},
                          .graph = graph,
                          .block = block,
                          .depth = 1,
                          .default_device = operation->wanted_device,
                          .imports = &graph->imports};
    struct function_call call = {.location = &operation->site.location,
                                 .scope = &scope,
                                 .formals = &(struct map){0},
                                 .op = operation->site.op};
    scope.call = &call;
    lowering.scratch = &scope.arena;
    oph_error *error = lower_as_call(&scope, operation, &call);
    arena_free(&scope.arena);
    if (lowering.error_has_location) return error;
    return location_error(call.location, error_prefix(error, "in its definition: "));
}

void scope_take_result(const struct scope *scope, const char *name, struct variable **variable) {
    struct variable *result = map_get(&scope->results, name);
    if (!result) return;
    struct operation *producer = result->producer = (*variable)->producer;
    for (int64_t i = 0; i < producer->site.output_count; i++)
        if (producer->outputs[i] == *variable) producer->outputs[i] = result;
    (*variable)->block = NULL;
    *variable = result;
}
