/* Building graphs. Only the form of each part is checked here; lowering checks how they fit. */
#include "graph/graph.h"

#include <inttypes.h>
#include <string.h>

#include "base/sized.h"
#include "graph/order.h"
#include "op/device.h"

const char *node_first_output(const struct node *node) {
    for (int64_t i = 0; i < node->spec.output_count; i++)
        if (*node->spec.outputs[i]) return node->spec.outputs[i];
    return node->spec.op;
}

const char *node_label(const struct node *node) {
    return *node->spec.name ? node->spec.name : node_first_output(node);
}

bool node_is_gradient(const struct node *node) {
    return strcmp(node->spec.op, GRADIENT_OP) == 0 &&
           strcmp(node->spec.domain, GRADIENT_DOMAIN) == 0;
}

static void destroy(struct owner *owner) {
    oph_graph *graph = CONTAINER_OF(owner, oph_graph, owner);
    arena_free(&graph->arena);
    host_free(graph);
}

/* Replaces `*string` with a copy in the graph; NULL becomes "". */
static bool keep(oph_graph *graph, const char **string) {
    *string = *string && **string ? arena_string(&graph->arena, *string) : "";
    return *string != NULL;
}

oph_error *oph_graph_create(oph_host *host, const char *name, oph_graph **out_graph) {
    REQUIRE(out_graph);
    *out_graph = NULL;
    REQUIRE(host);
    oph_graph *graph = host_allocate(host, sizeof *graph);
    NEED(graph);
    owner_init(&graph->owner, destroy);
    graph->arena.host = host;
    graph->name = name;
    if (!keep(graph, &graph->name)) {
        oph_graph_release(graph);
        return error_no_memory();
    }
    *out_graph = graph;
    return NULL;
}

void oph_graph_retain(oph_graph *graph) {
    if (graph) owner_retain(&graph->owner);
}

void oph_graph_release(oph_graph *graph) {
    if (graph) owner_release(&graph->owner);
}

static oph_error *check_open(const oph_graph *graph) {
    if (!graph) return error_new(OPH_INVALID_ARGUMENT, "the graph is NULL");
    if (!graph->frozen) return NULL;
    return error_new(OPH_INVALID_ARGUMENT, "graph \"%s\" is in use, so it can no longer be changed",
                     graph->name);
}

static oph_error *check_new_name(const oph_graph *graph, const char *name, const char *what) {
    TRY(check_open(graph));
    return name && *name ? NULL : error_new(OPH_INVALID_ARGUMENT, "%s has no name", what);
}

static oph_error *declare(oph_graph *graph, declaration_list *list, const char *name,
                          const oph_type *type, const char *what) {
    TRY(check_new_name(graph, name, what));
    struct declaration declaration = {.name = name};
    oph_error *error = type_copy(&graph->arena, type, &declaration.type);
    if (error) return error_prefix(error, "the type of \"%s\": ", name);
    NEED(keep(graph, &declaration.name) && LIST_APPEND(&graph->arena, list, declaration));
    return NULL;
}

oph_error *oph_graph_add_input(oph_graph *graph, const char *name, const oph_type *type) {
    REQUIRE(graph);
    return declare(graph, &graph->inputs, name, type, "an input");
}

oph_error *oph_graph_add_output(oph_graph *graph, const char *name, const oph_type *type) {
    REQUIRE(graph);
    return declare(graph, &graph->outputs, name, type, "an output");
}

oph_error *oph_graph_declare(oph_graph *graph, const char *name, const oph_type *type) {
    REQUIRE(graph);
    return declare(graph, &graph->declared, name, type, "a declared value");
}

static oph_error *add_initializer(oph_graph *graph, struct initializer initializer,
                                  struct owner *owner) {
    TRY(check_new_name(graph, initializer.name, "an initializer"));
    NEED(keep(graph, &initializer.name) && arena_retain(&graph->arena, owner) &&
         LIST_APPEND(&graph->arena, &graph->initializers, initializer));
    return NULL;
}

static oph_error *check_same_host(const oph_graph *graph, const oph_host *host, const char *what) {
    if (host == graph->arena.host) return NULL;
    return error_new(OPH_INVALID_ARGUMENT, "%s belongs to another host than graph \"%s\"", what,
                     graph->name);
}

oph_error *oph_graph_add_constant(oph_graph *graph, const char *name, oph_value *value) {
    REQUIRE(graph);
    REQUIRE(value);
    TRY(check_same_host(graph, value->arena.host, "the constant"));
    if (value->tensor.dtype == OPH_HANDLE)
        return error_new(OPH_INVALID_ARGUMENT,
                         "a handle cannot be a constant; feed it as an input");
    if (!tensor_is_on_host(&value->tensor))
        return error_new(OPH_INVALID_ARGUMENT,
                         "a constant must be in host memory; the host uploads it");
    return add_initializer(graph, (struct initializer){name, value, NULL}, &value->owner);
}

oph_error *oph_graph_add_parameter(oph_graph *graph, const char *name, oph_parameter *parameter) {
    REQUIRE(graph);
    REQUIRE(parameter);
    TRY(check_same_host(graph, parameter->host, "the parameter"));
    return add_initializer(graph, (struct initializer){name, NULL, parameter}, &parameter->owner);
}

oph_parameter *oph_graph_find_parameter(const oph_graph *graph, const char *name) {
    for (int64_t i = 0; graph && name && i < graph->initializers.count; i++)
        if (strcmp(graph->initializers.items[i].name, name) == 0)
            return graph->initializers.items[i].parameter;
    return NULL;
}

/* Freezing the inner graph is what rules out cycles of references. */
static oph_error *retain_body(oph_graph *graph, oph_graph *inner) {
    if (inner == graph)
        return error_new(OPH_INVALID_ARGUMENT, "graph \"%s\" cannot contain itself", graph->name);
    TRY(check_same_host(graph, inner->arena.host, "the body"));
    if (inner->depth >= NESTING_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED, "graphs are nested deeper than the limit of %d",
                         NESTING_LIMIT);
    NEED(arena_retain(&graph->arena, &inner->owner));
    inner->frozen = true;
    if (graph->depth <= inner->depth) graph->depth = inner->depth + 1;
    return NULL;
}

static oph_error *keep_attribute(oph_graph *graph, const oph_attribute **attribute,
                                 bool shares_tensor) {
    oph_attribute *copy = NULL;
    TRY((shares_tensor ? attribute_share : attribute_copy)(&graph->arena, *attribute, &copy));
    *attribute = copy;
    return copy->graph ? retain_body(graph, copy->graph) : NULL;
}

/* A copy of an array that the caller gave. */
static oph_error *keep_array(oph_graph *graph, const void *items, int64_t count, size_t item_size,
                             void **out_copy) {
    if (count < 0 || count > INT32_MAX || (count && !items))
        return error_new(OPH_INVALID_ARGUMENT, "a list of %" PRId64 " items is not valid", count);
    NEED(*out_copy = arena_allocate(&graph->arena, (size_t)count, item_size));
    if (count) memcpy(*out_copy, items, (size_t)count * item_size);
    return NULL;
}

static oph_error *keep_names(oph_graph *graph, const char *const **names, int64_t count) {
    void *copy = NULL;
    TRY(keep_array(graph, *names, count, sizeof **names, &copy));
    for (int64_t i = 0; i < count; i++) NEED(keep(graph, (const char **)copy + i));
    *names = copy;
    return NULL;
}

static oph_error *keep_spec(oph_graph *graph, oph_node *spec, bool shares_tensors) {
    spec->domain = domain_canonical(spec->domain);
    NEED(keep(graph, &spec->domain) && keep(graph, &spec->op) && keep(graph, &spec->name) &&
         keep(graph, &spec->device));
    TRY(keep_names(graph, &spec->inputs, spec->input_count));
    TRY(keep_names(graph, &spec->outputs, spec->output_count));
    void *copy = NULL;
    TRY(keep_array(graph, spec->attributes, spec->attribute_count, sizeof(void *), &copy));
    const oph_attribute **attributes = copy;
    for (int64_t i = 0; i < spec->attribute_count; i++)
        TRY(keep_attribute(graph, &attributes[i], shares_tensors));
    spec->attributes = attributes;
    return NULL;
}

static oph_error *keep_details(oph_graph *graph, struct node_details *details) {
    NEED(keep(graph, &details->overload));
    void *copy = NULL;
    TRY(keep_array(graph, details->references, details->reference_count,
                   sizeof *details->references, &copy));
    struct attribute_reference *references = copy;
    for (int64_t i = 0; i < details->reference_count; i++)
        NEED(keep(graph, &references[i].name) && keep(graph, &references[i].source));
    details->references = references;
    return NULL;
}

oph_error *graph_add_node(oph_graph *graph, const oph_node *spec,
                          const struct node_details *details) {
    TRY(check_open(graph));
    if (graph->nodes.count >= NODE_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED, "the graph has more nodes than the limit of %d",
                         NODE_LIMIT);
    struct node *node = ARENA_NEW(&graph->arena, struct node, 1);
    NEED(node);
    TRY(SIZED_READ(oph_node, &node->spec, spec));
    const char *op = node->spec.op;
    if (!op || !*op) return error_new(OPH_INVALID_ARGUMENT, "a node names no op");
    if (details) node->details = *details;
    oph_error *error = keep_spec(graph, &node->spec, node->details.shares_tensors);
    if (error) return error_prefix(error, "a node of %s: ", op);
    TRY(keep_details(graph, &node->details));
    TRY(order_note_outer_names(&graph->arena, node));
    NEED(LIST_APPEND(&graph->arena, &graph->nodes, node));
    return NULL;
}

oph_error *oph_graph_add_node(oph_graph *graph, const oph_node *node) {
    REQUIRE(node);
    return graph_add_node(graph, node, NULL);
}

static oph_error *fill_for_node(oph_graph *graph, const oph_node *node,
                                const oph_type *const *input_types) {
    graph->is_lone_op = true;
    TRY(oph_graph_add_node(graph, node));
    const oph_node *spec = &graph->nodes.items[0]->spec;
    struct map seen = {0};
    for (int64_t i = 0; i < spec->input_count; i++) {
        if (!*spec->inputs[i] || map_get(&seen, spec->inputs[i])) continue;
        NEED(map_put(&graph->arena, &seen, spec->inputs[i], spec));
        TRY(oph_graph_add_input(graph, spec->inputs[i], input_types ? input_types[i] : NULL));
    }
    for (int64_t i = 0; i < spec->output_count; i++)
        if (*spec->outputs[i]) TRY(oph_graph_add_output(graph, spec->outputs[i], NULL));
    return NULL;
}

oph_error *oph_graph_create_op(oph_host *host, const oph_node *node,
                               const oph_type *const *input_types, oph_graph **out_graph) {
    REQUIRE(out_graph);
    *out_graph = NULL;
    REQUIRE(host);
    REQUIRE(node);
    oph_graph *graph = NULL;
    TRY(oph_graph_create(host, NULL, &graph));
    oph_error *error = fill_for_node(graph, node, input_types);
    if (error)
        oph_graph_release(graph);
    else
        *out_graph = graph;
    return error;
}

oph_error *graph_add_function(oph_graph *graph, struct function function) {
    TRY(check_new_name(graph, function.name, "a function"));
    function.domain = domain_canonical(function.domain);
    NEED(keep(graph, &function.domain) && keep(graph, &function.name) &&
         keep(graph, &function.overload));
    TRY(retain_body(graph, function.body));
    NEED(LIST_APPEND(&graph->arena, &graph->functions, function));
    return NULL;
}

oph_error *oph_graph_add_function(oph_graph *graph, const char *domain, const char *name,
                                  oph_graph *body) {
    REQUIRE(body);
    return graph_add_function(graph, (struct function){domain, name, NULL, body});
}

oph_error *graph_add_formal(oph_graph *body, const char *name, const oph_attribute *default_value) {
    TRY(check_new_name(body, name, "an attribute of a function"));
    struct formal_attribute formal = {name, default_value};
    if (default_value) TRY(keep_attribute(body, &formal.default_value, false));
    NEED(keep(body, &formal.name) && LIST_APPEND(&body->arena, &body->formals, formal));
    return NULL;
}

oph_error *graph_check_supported(const oph_graph *graph) {
    return graph->refusal ? error_new(OPH_UNSUPPORTED, "%s" BRIDGE_ADVICE, graph->refusal) : NULL;
}

int64_t import_version(const import_list *imports, const char *domain) {
    for (int64_t i = 0; i < imports->count; i++)
        if (strcmp(imports->items[i].domain, domain) == 0) return imports->items[i].version;
    return 0;
}

oph_error *oph_graph_redirect_path(oph_graph *graph, const char *path, const char *target) {
    TRY(check_open(graph));
    REQUIRE(path);
    REQUIRE(target);
    if (*target != '/')
        return error_new(OPH_INVALID_ARGUMENT, "the target \"%s\" is not an absolute path", target);
    NEED(keep(graph, &path) && keep(graph, &target) &&
         map_put(&graph->arena, &graph->redirects, path, target));
    return NULL;
}

const char *oph_graph_imported_domain(const oph_graph *graph, int64_t index) {
    for (int64_t i = -1; graph && index >= 0 && i < graph->functions.count; i++) {
        const import_list *imports = &(i < 0 ? graph : graph->functions.items[i].body)->imports;
        if (index < imports->count) return imports->items[index].domain;
        index -= imports->count;
    }
    return NULL;
}

oph_error *oph_graph_import(oph_graph *graph, const char *domain, int64_t version) {
    TRY(check_open(graph));
    struct import import = {domain_canonical(domain), version};
    int64_t known = import_version(&graph->imports, import.domain);
    if (version < 1)
        return error_new(OPH_INVALID_ARGUMENT,
                         "domain \"%s\" is imported at version %" PRId64 "; versions start at 1",
                         import.domain, version);
    if (known && known != version)
        return error_new(OPH_INVALID_ARGUMENT,
                         "domain \"%s\" is imported at both version %" PRId64 " and %" PRId64,
                         import.domain, known, version);
    if (known) return NULL;
    if (graph->imports.count >= IMPORT_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED, "more domains are imported than the limit of %d",
                         IMPORT_LIMIT);
    NEED(keep(graph, &import.domain) && LIST_APPEND(&graph->arena, &graph->imports, import));
    return NULL;
}

oph_error *graph_import_last(oph_graph *graph, const char *domain, int64_t version) {
    for (int64_t i = 0; i < graph->imports.count; i++)
        if (strcmp(graph->imports.items[i].domain, domain_canonical(domain)) == 0)
            graph->imports.items[i].version = version;
    return oph_graph_import(graph, domain, version);
}
