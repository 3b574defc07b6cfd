/* Walking a model as it was written, for its ops, functions, devices and size. */
#include "compile/survey.h"

#include <assert.h>
#include <string.h>

#include "compile/build.h"
#include "compile/evaluate.h"
#include "graph/functions.h"
#include "loader/loader.h"

/* Consumes `error`. The walk goes on, so that it finds all the ops. */
static void refuse_later(struct survey *survey, oph_error *error) {
    if (survey->refusal)
        oph_error_release(error);
    else
        survey->refusal = error;
}

/* Appends a number to a key, lowest digit first. Keys are made for each node and each call, for
 * which printf is too slow. */
static const char *spell(uint64_t number, struct text *key) {
    char digits[18] = {' '};
    for (char *at = digits + 1; number; number >>= 4) *at++ = "0123456789abcdef"[number & 15];
    return text_append(key, digits);
}

static const char *graph_key(const oph_graph *graph, const import_list *imports, struct text *key) {
    spell((uintptr_t)graph, key);
    return spell((uintptr_t)imports, key);
}

/* ---- Callees ---- */

static oph_error *list_functions(struct survey *survey) {
    TRY(functions_gather(survey->arena, survey->program->graph, &survey->functions));
    NEED(survey->function_callees =
             ARENA_NEW(survey->arena, struct callee, survey->functions.count));
    for (int64_t i = 0; i < survey->functions.count; i++) {
        const struct function *function = survey->functions.entries[i].value;
        survey->function_callees[i] = (struct callee){
            .function = function->body, .domain = function->domain, .name = function->name};
    }
    return NULL;
}

static enum operation_kind kind_of(const struct node *node) {
    const char *op = node->spec.op;
    if (*node->spec.domain) return node_is_gradient(node) ? OPERATION_GRADIENT : OPERATION_OP;
    return !strcmp(op, "If")     ? OPERATION_IF
           : !strcmp(op, "Loop") ? OPERATION_LOOP
           : !strcmp(op, "Scan") ? OPERATION_SCAN
                                 : OPERATION_OP;
}

static oph_error *note_domain(struct survey *survey, const char *domain) {
    NEED(map_put(survey->arena, &survey->domains, domain, domain));
    if (survey->domains.count <= IMPORT_LIMIT) return NULL;
    return error_new(OPH_LIMIT_EXCEEDED, "more domains are used than the limit of %d",
                     IMPORT_LIMIT);
}

static oph_error *find_callee(struct survey *survey, const struct node *node,
                              const import_list *imports, const struct callee **out_callee) {
    const oph_node *spec = &node->spec;
    int64_t function = survey->is_in_definition ? -1 : functions_find(&survey->functions, node);
    if (function >= 0) {
        *out_callee = &survey->function_callees[function];
        return note_domain(survey, spec->domain);
    }
    int64_t version = import_version(imports, spec->domain);
    if (!version) version = import_version(&survey->program->graph->imports, spec->domain);
    char buffer[OP_KEY_CAPACITY];
    struct text key = text_in(buffer, sizeof buffer);
    TRY(op_key(&key, spec->domain, spec->op, spell((uint64_t)version, TEXT(24))));
    if ((*out_callee = map_get(&survey->callees, key.data))) return NULL;
    struct callee *callee = ARENA_NEW(survey->arena, struct callee, 1);
    NEED((*out_callee = callee) && map_put_copy(survey->arena, &survey->callees, key.data, callee));
    *callee = (struct callee){
        .kind = kind_of(node), .domain = spec->domain, .name = spec->op, .version = version};
    survey->has_gradient |= callee->kind == OPERATION_GRADIENT;
    if (callee->kind == OPERATION_OP) NEED(LIST_APPEND(survey->arena, &survey->ops, callee));
    return note_domain(survey, spec->domain);
}

/* ---- What the program keeps ---- */

static bool use_library(struct program *program, oph_library *library) {
    for (int64_t i = 0; i < program->libraries.count; i++)
        if (program->libraries.items[i] == library) return true;
    return arena_retain(&program->arena, &library->owner) &&
           LIST_APPEND(&program->arena, &program->libraries, library);
}

/* `node` is NULL for the default device. */
static oph_error *note_device(struct survey *survey, const char *name, const struct node *node) {
    if (!survey->finds_devices || !*name || survey->refusal ||
        map_position(&survey->devices, name) >= 0)
        return NULL;
    struct program *program = survey->program;
    struct device *device = NULL;
    oph_error *error = loader_find_device(program->arena.host, name, &device);
    if (oph_error_code(error) == OPH_OUT_OF_MEMORY) return error;
    refuse_later(survey, node ? error_prefix(error, "node \"%s\": ", node_label(node)) : error);
    if (device)
        NEED(arena_adopt(survey->arena, &device->kind->library->owner) &&
             LIST_APPEND(&program->arena, &program->devices, device));
    NEED(map_put(survey->arena, &survey->devices, name, device));
    return NULL;
}

static bool uses_kind(const struct program *program, const char *kind) {
    bool uses = strcmp(kind, "cpu") == 0;
    for (int64_t i = 0; i < program->devices.count; i++)
        uses |= strcmp(program->devices.items[i]->kind->descriptor.name, kind) == 0;
    return uses;
}

oph_error *survey_find_kernels(struct survey *survey, const struct op *op,
                               kernel_list *out_kernels) {
    struct program *program = survey->program;
    const char *key = spell((uintptr_t)op, TEXT(24));
    kernel_list *used = map_get(&survey->kernels, key);
    if (!used) {
        kernel_list all;
        TRY(catalog_find_kernels(survey->catalog, op, survey->arena, &all));
        NEED(use_library(program, op->library) &&
             (used = ARENA_NEW(survey->arena, kernel_list, 1)) &&
             map_put_copy(survey->arena, &survey->kernels, key, used));
        for (int64_t i = 0; i < all.count; i++)
            if (uses_kind(program, all.items[i]->descriptor.device))
                NEED(use_library(program, all.items[i]->library) &&
                     LIST_APPEND(&program->arena, used, all.items[i]));
    }
    *out_kernels = *used;
    return NULL;
}

static oph_error *hand_over(struct survey *survey) {
    struct program *program = survey->program;
    for (; survey->resolved_count < survey->ops.count; survey->resolved_count++) {
        struct callee *callee = survey->ops.items[survey->resolved_count];
        TRY(survey_find_kernels(survey, callee->op, &callee->kernels));
        survey->has_definition |= op_can_be_expanded(callee->op);
    }
    for (int64_t i = 0; i < program->devices.count; i++)
        NEED(use_library(program, program->devices.items[i]->kind->library));
    return NULL;
}

/* ---- Walking ---- */

/* Where a graph is used. */
struct context {
    const import_list *imports;
    const struct callee *function; /* if the graph is that function's body */
    int64_t level;
    struct surveyed_graph *outer; /* which takes on its size */
};

static oph_error *walk(struct survey *survey, const oph_graph *graph, struct context context);

/* Large constants may share their bytes, which are then counted once. */
static oph_error *count_data(struct survey *survey, const oph_tensor *tensor) {
    enum { SMALL_BYTES = 256 };
    if (oph_bytes(tensor) > SMALL_BYTES) {
        const char *key = spell((uintptr_t)tensor->data, TEXT(24));
        if (map_get(&survey->counted_data, key)) return NULL;
        NEED(map_put_copy(survey->arena, &survey->counted_data, key, tensor));
    }
    survey->data_bytes += tensor_whole_bytes(tensor);
    return NULL;
}

static oph_error *walk_attribute(struct survey *survey, const oph_attribute *attribute,
                                 struct context inside) {
    if (attribute->graph) return walk(survey, attribute->graph, inside);
    if (attribute->tensor) return count_data(survey, attribute->tensor);
    survey->data_bytes += (uint64_t)attribute->count * sizeof(int64_t);
    return NULL;
}

static oph_error *walk_node(struct survey *survey, const struct node *node, struct context inside,
                            const struct callee **out_callee) {
    TRY(find_callee(survey, node, inside.imports, out_callee));
    TRY(note_device(survey, node->spec.device, node));
    const oph_graph *function = (*out_callee)->function;
    if (function)
        TRY(walk(survey, function,
                 (struct context){&function->imports, *out_callee, inside.level, inside.outer}));
    else
        inside.outer->node_count++;
    for (int64_t i = 0; i < node->spec.attribute_count; i++)
        TRY(walk_attribute(survey, node->spec.attributes[i], inside));
    return NULL;
}

static oph_error *walk_parts(struct survey *survey, const oph_graph *graph, struct context inside) {
    struct surveyed_graph *surveyed = inside.outer;
    for (int64_t i = 0; i < graph->initializers.count; i++)
        if (graph->initializers.items[i].value)
            TRY(count_data(survey, &graph->initializers.items[i].value->tensor));
    for (int64_t i = 0; i < graph->formals.count; i++) {
        const struct formal_attribute *formal = &graph->formals.items[i];
        const struct formal_attribute *known = map_get(&surveyed->formals, formal->name);
        if (!known || !known->default_value)
            NEED(map_put(survey->arena, &surveyed->formals, formal->name, formal));
        if (formal->default_value) TRY(walk_attribute(survey, formal->default_value, inside));
    }
    NEED(surveyed->callees = ARENA_NEW(survey->arena, const struct callee *, graph->nodes.count));
    for (int64_t i = 0; i < graph->nodes.count; i++)
        TRY(walk_node(survey, graph->nodes.items[i], inside, &surveyed->callees[i]));
    return NULL;
}

oph_error *nesting_error(void) {
    return error_new(OPH_LIMIT_EXCEEDED,
                     "functions and bodies are nested deeper than the limit of %d", NESTING_LIMIT);
}

static oph_error *check_size(int64_t node_count, int64_t depth) {
    if (depth > NESTING_LIMIT) return nesting_error();
    if (node_count > NODE_LIMIT)
        return error_new(
            OPH_LIMIT_EXCEEDED,
            "with its functions expanded, the graph has more nodes than the limit of %d",
            NODE_LIMIT);
    return NULL;
}

static oph_error *recursion_error(const oph_graph *graph, const struct callee *function) {
    return error_new(OPH_INVALID_ARGUMENT,
                     "function \"%s.%s\" is recursive: it calls itself, directly or through others",
                     function ? function->domain : "", function ? function->name : graph->name);
}

static oph_error *walk(struct survey *survey, const oph_graph *graph, struct context context) {
    const char *key = graph_key(graph, context.imports, TEXT(48));
    struct surveyed_graph *surveyed = map_get(&survey->graphs, key);
    if (!surveyed) {
        NEED((surveyed = ARENA_NEW(survey->arena, struct surveyed_graph, 1)) &&
             map_put_copy(survey->arena, &survey->graphs, key, surveyed));
        surveyed->is_open = true;
        if (context.level <= NESTING_LIMIT)
            TRY(walk_parts(survey, graph,
                           (struct context){context.imports, NULL, context.level + 1, surveyed}));
        surveyed->is_open = false;
    }
    if (survey->refusal) return NULL;
    /* A function that does nothing still costs a call. */
    struct surveyed_graph *outer = context.outer;
    outer->node_count += surveyed->node_count ? surveyed->node_count : 1;
    if (outer->depth <= surveyed->depth) outer->depth = surveyed->depth + 1;
    refuse_later(survey, surveyed->is_open
                             ? recursion_error(graph, context.function)
                             : check_size(outer->node_count, context.level + surveyed->depth));
    return NULL;
}

static oph_error *find_all(struct survey *survey, const char *device) {
    const oph_graph *model = survey->program->graph;
    if (device) TRY(note_device(survey, device, NULL));
    if (device) survey->default_device = map_get(&survey->devices, device);
    TRY(list_functions(survey));
    struct surveyed_graph whole = {0};
    TRY(walk(survey, model, (struct context){.imports = &model->imports, .outer = &whole}));
    survey->node_count = whole.node_count;
    return survey_resolve(survey);
}

/* Consumes the outcome of a walk and of resolving its ops. */
static oph_error *conclude(struct survey *survey, oph_error *error) {
    if (!error) return survey->refusal ? survey->refusal : hand_over(survey);
    oph_error_release(survey->refusal);
    return error;
}

oph_error *survey_run(struct survey *survey, struct arena *arena, struct program *program,
                      const char *device) {
    *survey = (struct survey){.arena = arena, .program = program, .finds_devices = device != NULL};
    return conclude(survey, find_all(survey, device));
}

oph_error *survey_add_definition(struct survey *survey, const oph_graph *graph) {
    survey->is_in_definition = true;
    oph_error *error =
        walk(survey, graph,
             (struct context){.imports = &graph->imports, .outer = &(struct surveyed_graph){0}});
    return conclude(survey, error ? error : survey_resolve(survey));
}

const struct surveyed_graph *survey_find_graph(const struct survey *survey, const oph_graph *graph,
                                               const import_list *imports) {
    const struct surveyed_graph *surveyed =
        map_get(&survey->graphs, graph_key(graph, imports, TEXT(48)));
    assert(surveyed && surveyed->callees);
    return surveyed;
}
