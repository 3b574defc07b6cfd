/* The survey. */
#include "compile/survey.h"

#include <string.h>

#include "graph/functions.h"
#include "loader/loader.h"

/* The version of ONNX's domain for a model that uses only control flow from it, and names none. */
enum { CONTROL_FLOW_VERSION = 21 };

/* ---- Callees ---- */

static oph_error *list_functions(struct survey *survey) {
    TRY(functions_gather(&survey->arena, survey->model, &survey->functions));
    NEED(survey->function_callees =
             ARENA_NEW(&survey->arena, struct callee, survey->functions.count));
    for (int64_t i = 0; i < survey->functions.count; i++) {
        const struct function *function = survey->functions.entries[i].value;
        survey->function_callees[i] = (struct callee){
            .function = function->body, .domain = function->domain, .name = function->name};
    }
    return NULL;
}

/* A version as part of a key: its hexadecimal digits, lowest first. It is made twice for each
 * node, for which printf is too slow. */
static const char *spell_version(int64_t version, char digits[static 17]) {
    char *at = digits;
    for (; version; version >>= 4) *at++ = "0123456789abcdef"[version & 15];
    *at = '\0';
    return digits;
}

static enum operation_kind control_kind(const oph_node *spec) {
    if (*spec->domain) return OPERATION_OP;
    return !strcmp(spec->op, "If")     ? OPERATION_IF
           : !strcmp(spec->op, "Loop") ? OPERATION_LOOP
           : !strcmp(spec->op, "Scan") ? OPERATION_SCAN
                                       : OPERATION_OP;
}

oph_error *survey_callee(struct survey *survey, const struct node *node, const import_list *imports,
                         const struct callee **out_callee) {
    const oph_node *spec = &node->spec;
    int64_t function = functions_find(&survey->functions, node);
    if (function >= 0) {
        *out_callee = &survey->function_callees[function];
        return NULL;
    }
    int64_t version = import_version(imports, spec->domain);
    if (!version) version = import_version(&survey->model->imports, spec->domain);
    char buffer[OP_KEY_CAPACITY];
    struct text key = text_in(buffer, sizeof buffer);
    TRY(op_key(&key, spec->domain, spec->op, spell_version(version, (char[17]){0})));
    if ((*out_callee = map_get(&survey->callees, key.data))) return NULL;
    struct callee *callee = ARENA_NEW(&survey->arena, struct callee, 1);
    NEED(callee && map_put_copy(&survey->arena, &survey->callees, key.data, callee));
    *callee = (struct callee){
        .kind = control_kind(spec), .domain = spec->domain, .name = spec->op, .version = version};
    callee->is_gradient = node_is_gradient(node);
    if (callee->kind == OPERATION_OP) NEED(LIST_APPEND(&survey->arena, &survey->ops, callee));
    *out_callee = callee;
    return NULL;
}

/* ---- Walking ---- */

/* What is known of a graph: each is walked once, however often it is used. */
struct extent {
    bool is_open;
    int64_t nodes;
    int64_t depth;
};

static oph_error *walk(struct survey *survey, const oph_graph *graph, const import_list *imports,
                       const struct callee *function, int64_t level, struct extent *total);

static oph_error *note_domain(struct survey *survey, const char *domain) {
    for (int64_t i = 0; i < survey->domains.count; i++)
        if (strcmp(survey->domains.items[i], domain) == 0) return NULL;
    if (survey->domains.count == IMPORT_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED, "more domains are used than the limit of %d",
                         IMPORT_LIMIT);
    NEED(LIST_APPEND(&survey->arena, &survey->domains, domain));
    return NULL;
}

static oph_error *note_device(struct survey *survey, const char *name) {
    if (!survey->places || !*name || map_get(&survey->device_names, name)) return NULL;
    struct device *device = NULL;
    TRY(loader_find_device(survey->arena.host, name, &device));
    if (!device) return NULL;
    NEED(arena_adopt(&survey->arena, &device->kind->library->owner) &&
         map_put(&survey->arena, &survey->device_names, name, device) &&
         LIST_APPEND(&survey->arena, &survey->devices, device));
    return NULL;
}

static oph_error *walk_parts(struct survey *survey, const oph_graph *graph,
                             const import_list *imports, int64_t level, struct extent *extent) {
    for (int64_t i = 0; i < graph->formals.count; i++) {
        const oph_attribute *value = graph->formals.items[i].default_value;
        if (value && value->graph)
            TRY(walk(survey, value->graph, imports, NULL, level + 1, extent));
    }
    for (int64_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        const struct callee *callee = NULL;
        TRY(survey_callee(survey, node, imports, &callee));
        TRY(note_domain(survey, callee->domain));
        oph_error *error = note_device(survey, node->spec.device);
        if (error) return error_prefix(error, "node \"%s\": ", node_label(node));
        if (callee->function)
            TRY(walk(survey, callee->function, &callee->function->imports, callee, level + 1,
                     extent));
        else
            extent->nodes++;
        for (int64_t j = 0; j < node->spec.attribute_count; j++)
            if (node->spec.attributes[j]->graph)
                TRY(walk(survey, node->spec.attributes[j]->graph, imports, NULL, level + 1,
                         extent));
    }
    return NULL;
}

static oph_error *check_extent(int64_t nodes, int64_t depth) {
    if (depth > NESTING_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED,
                         "functions and bodies are nested deeper than the limit of %d",
                         NESTING_LIMIT);
    if (nodes > NODE_LIMIT)
        return error_new(
            OPH_LIMIT_EXCEEDED,
            "with its functions expanded, the graph has more nodes than the limit of %d",
            NODE_LIMIT);
    return NULL;
}

/* Adds the graph's extent to `total`. */
static oph_error *walk(struct survey *survey, const oph_graph *graph, const import_list *imports,
                       const struct callee *function, int64_t level, struct extent *total) {
    const char *key = text_add(TEXT(48), "%p %p", (const void *)graph, (const void *)imports);
    struct extent *extent = map_get(&survey->sizes, key);
    if (extent && extent->is_open)
        return error_new(
            OPH_INVALID_ARGUMENT,
            "function \"%s.%s\" is recursive: it calls itself, directly or through others",
            function ? function->domain : "", function ? function->name : graph->name);
    if (!extent) {
        TRY(check_extent(0, level));
        NEED((extent = ARENA_NEW(&survey->arena, struct extent, 1)) &&
             map_put_copy(&survey->arena, &survey->sizes, key, extent));
        extent->is_open = true;
        TRY(walk_parts(survey, graph, imports, level, extent));
        extent->is_open = false;
    }
    /* A function that does nothing still costs a call. */
    total->nodes += extent->nodes ? extent->nodes : 1;
    if (total->depth <= extent->depth) total->depth = extent->depth + 1;
    return check_extent(total->nodes, level + extent->depth);
}

oph_error *survey_run(struct survey *survey, const oph_graph *model, const char *device) {
    survey->arena.host = model->arena.host;
    survey->model = model;
    survey->places = device != NULL;
    if (device) TRY(note_device(survey, device));
    if (device) survey->default_device = map_get(&survey->device_names, device);
    TRY(list_functions(survey));
    TRY(walk(survey, model, &model->imports, NULL, 0, &(struct extent){0}));
    return survey_resolve(survey);
}

/* ---- What a program keeps of it ---- */

static bool use_library(struct program *program, oph_library *library) {
    for (int64_t i = 0; i < program->libraries.count; i++)
        if (program->libraries.items[i] == library) return true;
    return arena_retain(&program->arena, &library->owner) &&
           LIST_APPEND(&program->arena, &program->libraries, library);
}

static bool uses_kind(const struct survey *survey, const char *kind) {
    bool uses = strcmp(kind, "cpu") == 0;
    for (int64_t i = 0; i < survey->devices.count; i++)
        uses |= strcmp(survey->devices.items[i]->kind->descriptor.name, kind) == 0;
    return uses;
}

oph_error *survey_adopt(struct survey *survey, struct callee *callee, struct program *program) {
    kernel_list all;
    TRY(catalog_find_kernels(survey->catalog, callee->op, &survey->arena, &all));
    NEED(use_library(program, callee->op->library));
    callee->kernels = (kernel_list){0};
    for (int64_t i = 0; i < all.count; i++)
        if (uses_kind(survey, all.items[i]->descriptor.device))
            NEED(use_library(program, all.items[i]->library) &&
                 LIST_APPEND(&program->arena, &callee->kernels, all.items[i]));
    return NULL;
}

oph_error *survey_hand_over(struct survey *survey, struct program *program) {
    for (int64_t i = 0; i < survey->ops.count; i++)
        if (survey->ops.items[i]->op) TRY(survey_adopt(survey, survey->ops.items[i], program));
    for (int64_t i = 0; i < survey->devices.count; i++)
        NEED(use_library(program, survey->devices.items[i]->kind->library) &&
             LIST_APPEND(&program->arena, &program->devices, survey->devices.items[i]));
    const import_list *given = &survey->model->imports;
    for (int64_t i = 0; i < given->count; i++)
        NEED(LIST_APPEND(&program->arena, &program->imports, given->items[i]));
    for (int64_t i = 0; i < survey->domains.count; i++) {
        struct import import = {survey->domains.items[i], 0};
        if (import_version(given, import.domain)) continue;
        import.version = catalog_domain_version(survey->catalog, import.domain);
        if (!import.version) import.version = *import.domain ? 1 : CONTROL_FLOW_VERSION;
        NEED(LIST_APPEND(&program->arena, &program->imports, import));
    }
    return NULL;
}
