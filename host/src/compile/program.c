/* What a finished program answers. */
#include "compile/program.h"

#include "base/suggestion.h"

oph_error *graph_error(const oph_graph *graph, oph_error *error) {
    return error && graph->source ? error_prefix(error, "%s: ", graph->source) : error;
}

void program_free(struct program *program) {
    if (!program) return;
    arena_free(&program->arena);
    host_free(program);
}

oph_error *program_find(const struct program *program, const char *name,
                        struct variable **out_variable) {
    if ((*out_variable = name ? map_get(&program->names, name) : NULL)) return NULL;
    struct suggestion suggestion = {.wanted = name ? name : ""};
    for (int64_t i = 0; i < program->names.count; i++)
        suggestion_offer(&suggestion, program->names.entries[i].key);
    return graph_error(program->graph,
                       error_new(OPH_NOT_FOUND, "no value \"%s\"%s", suggestion.wanted,
                                 suggestion_text(&suggestion, TEXT(128))));
}

bool declared_dtype_fits(const struct declared_type *declared, const oph_type *type) {
    oph_dtype dtype = declared->type.dtype;
    /* A file declares a handle as an int64 scalar. */
    if (type->dtype == OPH_HANDLE && dtype == OPH_INT64) return true;
    return (!dtype || !type->dtype || dtype == type->dtype) &&
           !resource_types_differ(type->resource_type, declared->type.resource_type);
}

oph_error *declared_type_error(const struct declared_type *declared, const oph_type *type,
                               const symbol_list *symbols) {
    return error_new(OPH_INVALID_ARGUMENT, "\"%s\" is %s, but is declared as %s", declared->name,
                     TYPE_TEXT(type, symbols), TYPE_TEXT(declared->written, NULL));
}

static int64_t capture_count(const struct operation *operation, int body) {
    return operation->bodies[body] ? operation->bodies[body]->captures.count : 0;
}

int64_t operation_read_count(const struct operation *operation) {
    return operation->site.input_count + capture_count(operation, 0) + capture_count(operation, 1);
}

const struct variable *operation_read_at(const struct operation *operation, int64_t index) {
    if (index < operation->site.input_count) return operation->inputs[index];
    index -= operation->site.input_count;
    int body = index >= capture_count(operation, 0);
    if (body) index -= capture_count(operation, 0);
    return operation->bodies[body]->captures.items[index]->outer;
}

bool operation_reads_on(const struct operation *operation, int64_t input,
                        struct device **out_device) {
    const struct site *site = &operation->site;
    const struct variable *variable = operation->inputs[input];
    if (!variable || operation->kind == OPERATION_CHECK || operation->kind == OPERATION_PACK)
        return false;
    if (operation->kind != OPERATION_OP) {
        int64_t carried = input - operation_first_input(operation);
        bool is_carried = carried >= 0 && carried < operation->carried_count;
        *out_device = is_carried ? operation->outputs[carried]->device : NULL;
        return true;
    }
    bool stays = !dtype_is_plain(variable->fact.type.dtype) ||
                 argument_at(&site->op->signature.inputs, input)->resource ||
                 op_mask_has_input(site->op, site->host_inputs, input);
    *out_device = stays ? NULL : site->device;
    return !op_reads_only_shape(site->op, input);
}
