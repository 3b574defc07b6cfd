/* The survey. */
#include "graph/survey.h"

#include <inttypes.h>
#include <string.h>

#include "graph/functions.h"
#include "graph/order.h"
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

/* ---- Resolving ---- */

static oph_error *read_catalog(struct survey *survey) {
    TRY(registry_read(survey->arena.host, &survey->catalog));
    NEED(arena_adopt(&survey->arena, &survey->catalog->owner));
    return NULL;
}

static oph_error *supply_domains(struct survey *survey) {
    TRY(read_catalog(survey));
    struct map tried = {0};
    for (int64_t i = 0; i < survey->ops.count; i++) {
        /* A gradient is put together with standard ops. */
        const char *domain = survey->ops.items[i]->is_gradient ? "" : survey->ops.items[i]->domain;
        if (catalog_domain_version(survey->catalog, domain) || map_get(&tried, domain)) continue;
        NEED(map_put(&survey->arena, &tried, domain, domain));
        TRY(loader_supply_domain(survey->arena.host, domain));
        TRY(read_catalog(survey));
    }
    return NULL;
}

static void describe_unknown(struct text *text, const struct catalog *catalog,
                             const struct callee *callee) {
    text_separate(text, ", ");
    text_add(text, "\"%s%s%s\"", callee->domain, *callee->domain ? "." : "", callee->name);
    struct suggestion suggestion = {.wanted = callee->name};
    int64_t first_version = 0;
    const char *elsewhere = NULL;
    for (int64_t i = 0; i < catalog->count; i++) {
        for (int64_t j = 0; j < catalog->libraries[i]->info.op_count; j++) {
            const oph_op_info *op = catalog->libraries[i]->info.ops[j];
            bool same_name = strcmp(op->name, callee->name) == 0;
            if (strcmp(op->domain, callee->domain) != 0)
                elsewhere = same_name ? op->domain : elsewhere;
            else if (!same_name)
                suggestion_offer(&suggestion, op->name);
            else if (!first_version || op->since < first_version)
                first_version = op->since;
        }
    }
    if (first_version)
        text_add(text, " at version %" PRId64 " (it is served from version %" PRId64 " on)",
                 callee->version, first_version);
    else if (elsewhere)
        text_add(text, " (domain \"%s\" has one)", elsewhere);
    else if (!catalog_domain_version(catalog, callee->domain))
        text_add(text, " (no plugin serves its domain: load one, or put %s on OPHOST_PLUGIN_PATH)",
                 loader_file_name(TEXT(128), callee->domain));
    else
        suggestion_text(&suggestion, text);
}

static oph_error *unknown_ops(const struct survey *survey, int64_t count) {
    const struct catalog *catalog = survey->catalog;
    struct text *ops = TEXT(3072);
    for (int64_t i = 0; i < survey->ops.count && ops->length < ops->capacity; i++)
        if (!survey->ops.items[i]->op && !survey->ops.items[i]->is_gradient)
            describe_unknown(ops, catalog, survey->ops.items[i]);
    struct text *loaded = TEXT(512);
    for (int64_t i = 0; i < catalog->count; i++) {
        text_separate(loaded, ", ");
        text_add(loaded, "%s", catalog->libraries[i]->name);
    }
    return error_new(OPH_NOT_FOUND, "no op%s %s%s; loaded: %s", plural(count), ops->data,
                     ops->length < ops->capacity ? "" : "...",
                     catalog->count ? loaded->data : "nothing");
}

static oph_error *resolve(struct survey *survey) {
    int64_t unknown = 0;
    for (int64_t i = 0; i < survey->ops.count; i++) {
        struct callee *callee = survey->ops.items[i];
        const char *name = op_full_name(&survey->arena, callee->domain, callee->name);
        NEED(name);
        const struct op *op =
            catalog_find_op(survey->catalog, name, callee->version ? callee->version : INT64_MAX);
        /* A full name alone does not tell "a.b" + "C" from "a" + "b.C". */
        callee->op = op && strcmp(op->info.name, callee->name) == 0 ? op : NULL;
        unknown += !callee->op && !callee->is_gradient;
    }
    if (unknown) return unknown_ops(survey, unknown);
    for (int64_t i = 0; i < survey->ops.count; i++) {
        struct callee *callee = survey->ops.items[i];
        int64_t newest = catalog_domain_version(survey->catalog, callee->domain);
        if (callee->op && callee->version > newest)
            return error_new(OPH_UNSUPPORTED,
                             "the model imports version %" PRId64
                             " of domain \"%s\", but %s serves versions up to %" PRId64
                             "; use a newer plugin, or export the model for an older version",
                             callee->version, callee->domain, callee->op->library->name, newest);
    }
    return NULL;
}

oph_error *survey_run(struct survey *survey, const oph_graph *model, const char *device) {
    survey->arena.host = model->arena.host;
    survey->model = model;
    survey->places = device != NULL;
    if (device) TRY(note_device(survey, device));
    if (device) survey->default_device = map_get(&survey->device_names, device);
    TRY(list_functions(survey));
    TRY(walk(survey, model, &model->imports, NULL, 0, &(struct extent){0}));
    TRY(supply_domains(survey));
    return resolve(survey);
}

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
