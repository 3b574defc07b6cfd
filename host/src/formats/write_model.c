/* Writing a graph as a binary ModelProto. ONNX asks more of a file than we do of a graph, so on the
 * way nodes are sorted, names that hide outer ones are replaced, functions are gathered at the top,
 * and open types and versions are settled. */
#include "formats/write_names.h"
#include "formats/write_parts.h"
#include "graph/functions.h"
#include "graph/order.h"

/* The first IR version with overloads and with metadata on tensors. No later one adds anything that
 * we write, and runtimes refuse a version that is newer than they are. */
enum { IR_VERSION = 10 };

/* For the Constant and Identity nodes that we add to a model which has no other use for ONNX's own
 * domain. It came with that IR version. */
enum { FALLBACK_OPSET = 21 };

/* The domains that the nodes of the model, or of one function, use. */
struct domains {
    struct map seen;
    name_list names;
};

/* What is known of an input of a function. ONNX gives it no default, so one that it has is written
 * as a constant in its place if no call passes it, and dropped if every call does. */
enum { IS_PASSED = 1, IS_LEFT_OUT = 2, HAS_DEFAULT = 4 };

struct model_writer {
    oph_graph *model;
    struct encoding *encoding;
    struct wire_writer *wire;
    struct arena *arena;
    oph_inference *inference; /* made when it is first needed */
    bool lacks_plugins;       /* for it, so that it is not tried again for each output */
    struct map functions;     /* as functions_gather gives them */
    struct map *kinds;     /* for each of those: by name, its attributes' types, as far as known */
    uint8_t **input_flags; /* for each of those, and each of its inputs */
    int64_t node_count;
    int64_t made_up_count;
};

/* One graph, while it is being written. */
struct written_scope {
    struct model_writer *writer;
    struct map *kinds; /* of the function that it lies in, or NULL */
    struct domains *domains;
    int node_field;
    struct names names;
};

static oph_error *write_graph(struct written_scope *scope, int number, const oph_graph *graph);

static struct names start_names(struct model_writer *writer, const struct names *outer) {
    return (struct names){
        .arena = writer->arena, .outer = outer, .made_up_count = &writer->made_up_count};
}

static void release_inference(void *inference) {
    oph_inference_release(inference);
}

static oph_error *infer(struct model_writer *writer) {
    if (writer->inference) return NULL;
    oph_inference *inference = NULL;
    TRY(oph_graph_infer(writer->model, &inference));
    NEED(arena_defer(writer->arena, release_inference, inference));
    writer->inference = inference;
    return NULL;
}

/* ---- Domains ---- */

static oph_error *note_domain(struct written_scope *scope, const char *domain) {
    struct arena *arena = scope->writer->arena;
    struct domains *domains = scope->domains;
    if (map_get(&domains->seen, domain)) return NULL;
    NEED(map_put(arena, &domains->seen, domain, domain) &&
         LIST_APPEND(arena, &domains->names, domain));
    return NULL;
}

static oph_error *settle_version(struct model_writer *writer, struct import *import) {
    import->version = import_version(&writer->model->imports, import->domain);
    if (import->version) return NULL;
    TRY(infer(writer));
    const oph_graph_info *info = oph_inference_describe(writer->inference);
    for (int64_t i = 0; i < info->library_count; i++) {
        const int64_t *served = map_get(&info->libraries[i]->domains, import->domain);
        if (served && *served > import->version) import->version = *served;
    }
    /* No plugin is needed for functions and control flow, nor for the nodes that we added. */
    if (!import->version) import->version = *import->domain ? 1 : FALLBACK_OPSET;
    return NULL;
}

static oph_error *write_imports(struct written_scope *scope, int number, const import_list *given) {
    struct model_writer *writer = scope->writer;
    for (int64_t i = 0; i < given->count; i++) write_import(writer->wire, number, given->items[i]);
    for (int64_t i = 0; i < scope->domains->names.count; i++) {
        struct import import = {scope->domains->names.items[i], 0};
        if (import_version(given, import.domain)) continue;
        TRY(settle_version(writer, &import));
        write_import(writer->wire, number, import);
    }
    return NULL;
}

/* ---- Nodes ---- */

static oph_error *write_attribute(struct written_scope *scope, int number,
                                  const oph_attribute *attribute) {
    struct wire_writer *wire = scope->writer->wire;
    struct wire_mark mark = wire_begin(wire, number);
    wire_put_string(wire, ATTRIBUTE_NAME, attribute->name);
    if (attribute->graph) {
        struct written_scope inner = {
            .writer = scope->writer,
            .names = start_names(scope->writer, &scope->names),
            .kinds = scope->kinds,
            .domains = scope->domains,
            .node_field = GRAPH_NODE,
        };
        TRY(write_graph(&inner, ATTRIBUTE_GRAPH, attribute->graph));
    } else {
        TRY(write_attribute_value(scope->writer->encoding, attribute));
    }
    wire_put_integer(wire, ATTRIBUTE_TYPE, attribute_type_of(attribute->kind)->number);
    wire_end(wire, mark);
    return NULL;
}

/* The text syntax lets a reference leave out its type, which the checker wants. It is then that of
 * the function's default, or of what a caller passed. */
static const struct attribute_type *reference_type(const struct written_scope *scope,
                                                   const struct attribute_reference *reference) {
    if (reference->kind || !scope->kinds) return attribute_type_of(reference->kind);
    return map_get(scope->kinds, reference->source);
}

static oph_error *note_input(struct model_writer *writer, int64_t callee, int64_t index, int flag) {
    const struct function *function = writer->functions.entries[callee].value;
    if ((writer->input_flags[callee][index] |= flag) != (IS_PASSED | IS_LEFT_OUT | HAS_DEFAULT))
        return NULL;
    return error_new(OPH_UNSUPPORTED,
                     "ONNX has no default for an input of a function, so either all calls of "
                     "\"%s\" must pass \"%s\", or none",
                     function->name, function->body->inputs.items[index].name);
}

static oph_error *note_call(struct written_scope *scope, const struct node *node) {
    struct model_writer *writer = scope->writer;
    const oph_node *spec = &node->spec;
    int64_t callee = functions_find(&writer->functions, node);
    if (callee < 0) return NULL;
    const struct function *function = writer->functions.entries[callee].value;
    TRY(graph_check_supported(function->body));
    for (int64_t i = 0; function->body->initializers.count && i < function->body->inputs.count; i++)
        TRY(note_input(writer, callee, i,
                       i < spec->input_count && *spec->inputs[i] ? IS_PASSED : IS_LEFT_OUT));
    struct map *kinds = &writer->kinds[callee];
    for (int64_t i = 0; i < spec->attribute_count; i++)
        NEED(map_put(writer->arena, kinds, spec->attributes[i]->name,
                     attribute_type_of(spec->attributes[i]->kind)));
    for (int64_t i = 0; i < node->details.reference_count; i++) {
        const struct attribute_reference *reference = &node->details.references[i];
        const struct attribute_type *type = reference_type(scope, reference);
        if (type) NEED(map_put(writer->arena, kinds, reference->name, type));
    }
    return NULL;
}

static void write_reference(struct written_scope *scope,
                            const struct attribute_reference *reference) {
    struct wire_writer *wire = scope->writer->wire;
    const struct attribute_type *type = reference_type(scope, reference);
    struct wire_mark mark = wire_begin(wire, NODE_ATTRIBUTE);
    wire_put_string(wire, ATTRIBUTE_NAME, reference->name);
    wire_put_integer(wire, ATTRIBUTE_TYPE, type ? type->number : 0);
    wire_put_string(wire, ATTRIBUTE_REFERENCE, reference->source);
    wire_end(wire, mark);
}

static oph_error *write_node(struct written_scope *scope, const struct node *node) {
    struct wire_writer *wire = scope->writer->wire;
    const oph_node *spec = &node->spec;
    /* A body that is used twice is written twice, and that can double at each level. */
    if (++scope->writer->node_count > NODE_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED, "the model has more nodes than the limit of %d",
                         NODE_LIMIT);
    TRY(note_domain(scope, spec->domain));
    TRY(note_call(scope, node));
    struct wire_mark mark = wire_begin(wire, scope->node_field);
    const char *name = NULL;
    for (int64_t i = 0; i < spec->input_count; i++) {
        TRY(names_use(&scope->names, spec->inputs[i], &name));
        wire_put_string(wire, NODE_INPUT, name);
    }
    if (*spec->name) wire_put_string(wire, NODE_NAME, spec->name);
    wire_put_string(wire, NODE_OP, spec->op);
    if (*spec->domain) wire_put_string(wire, NODE_DOMAIN, spec->domain);
    if (*node->details.overload) wire_put_string(wire, NODE_OVERLOAD, node->details.overload);
    if (*spec->device) write_entry(wire, NODE_METADATA, DEVICE_KEY, spec->device);
    for (int64_t i = 0; i < spec->attribute_count; i++)
        TRY(write_attribute(scope, NODE_ATTRIBUTE, spec->attributes[i]));
    for (int64_t i = 0; i < node->details.reference_count; i++)
        write_reference(scope, &node->details.references[i]);
    /* Last, because the node's own bodies do not see them. */
    for (int64_t i = 0; i < spec->output_count; i++) {
        TRY(names_define(&scope->names, spec->outputs[i], &name));
        wire_put_string(wire, NODE_OUTPUT, name);
    }
    wire_end(wire, mark);
    return NULL;
}

static oph_error *write_nodes(struct written_scope *scope, const oph_graph *graph) {
    struct order order = {
        .arena = scope->writer->arena, .graph = graph, .defined = &scope->names.defined};
    for (int64_t i = 0, index = 0; i < graph->nodes.count; i++) {
        TRY(order_next(&order, &index));
        TRY(write_node(scope, graph->nodes.items[index]));
    }
    return NULL;
}

/* Begins a node of ONNX's own domain with one output. */
static oph_error *begin_added_node(struct written_scope *scope, const char *op, const char *output,
                                   struct wire_mark *out_mark) {
    struct wire_writer *wire = scope->writer->wire;
    *out_mark = wire_begin(wire, scope->node_field);
    wire_put_string(wire, NODE_OUTPUT, output);
    wire_put_string(wire, NODE_OP, op);
    return note_domain(scope, "");
}

/* Gives `*name` a second name in this graph. */
static oph_error *write_identity(struct written_scope *scope, const char **name) {
    const char *source = *name;
    TRY(names_make_up(&scope->names, source, name));
    struct wire_mark node;
    TRY(begin_added_node(scope, "Identity", *name, &node));
    wire_put_string(scope->writer->wire, NODE_INPUT, source);
    wire_end(scope->writer->wire, node);
    return NULL;
}

static oph_error *write_constant_node(struct written_scope *scope,
                                      const struct initializer *initializer) {
    struct wire_writer *wire = scope->writer->wire;
    const char *name = NULL;
    TRY(names_define(&scope->names, initializer->name, &name));
    struct wire_mark node;
    TRY(begin_added_node(scope, "Constant", name, &node));
    struct wire_mark attribute = wire_begin(wire, NODE_ATTRIBUTE);
    wire_put_string(wire, ATTRIBUTE_NAME, "value");
    TRY(write_initializer(scope->writer->encoding, ATTRIBUTE_TENSOR, initializer));
    wire_put_integer(wire, ATTRIBUTE_TYPE, attribute_type_of(OPH_ATTRIBUTE_TENSOR)->number);
    wire_end(wire, attribute);
    wire_end(wire, node);
    return NULL;
}

/* ---- Graphs ---- */

/* Completes the type of an input or output of the model, which ONNX wants whole. */
static oph_error *settle_type(struct model_writer *writer, bool is_input, int64_t index,
                              const oph_type **type) {
    bool has_dtype = *type && (*type)->dtype;
    if (has_dtype && (is_input || writer->lacks_plugins || (*type)->rank != OPH_RANK_UNKNOWN))
        return NULL;
    oph_error *error = infer(writer);
    if (has_dtype && oph_error_code(error) == OPH_NOT_FOUND) {
        /* A model that was loaded so can be saved so, even without its plugins. */
        oph_error_release(error);
        writer->lacks_plugins = true;
        return NULL;
    }
    TRY(error);
    const oph_graph_info *info = oph_inference_describe(writer->inference);
    const oph_value_info *value = (is_input ? info->inputs : info->outputs)[index];
    *type = value->type;
    if (value->type->dtype) return NULL;
    return error_new(OPH_INVALID_ARGUMENT, "ONNX needs the type of %s \"%s\"; declare it",
                     is_input ? "input" : "output", value->name);
}

static oph_error *write_inputs(struct written_scope *scope, const oph_graph *graph) {
    struct model_writer *writer = scope->writer;
    for (int64_t i = 0; i < graph->inputs.count; i++) {
        struct declaration input = graph->inputs.items[i];
        TRY(names_define(&scope->names, input.name, &input.name));
        if (!scope->names.outer) TRY(settle_type(writer, true, i, &input.type));
        write_value_info(writer->wire, GRAPH_INPUT, input.name, input.type);
    }
    return NULL;
}

static oph_error *write_initializers(struct written_scope *scope, const oph_graph *graph) {
    struct model_writer *writer = scope->writer;
    struct map inputs = {0}; /* those that have no default yet */
    for (int64_t i = 0; graph->initializers.count && i < graph->inputs.count; i++)
        NEED(map_put(writer->arena, &inputs, graph->inputs.items[i].name, graph));
    for (int64_t i = 0; i < graph->initializers.count; i++) {
        struct initializer initializer = graph->initializers.items[i];
        if (map_get(&inputs, initializer.name)) {
            NEED(map_put(writer->arena, &inputs, initializer.name, NULL));
            TRY(names_use(&scope->names, initializer.name, &initializer.name));
        } else {
            TRY(names_define(&scope->names, initializer.name, &initializer.name));
        }
        TRY(write_initializer(writer->encoding, GRAPH_INITIALIZER, &initializer));
    }
    return NULL;
}

static oph_error *write_outputs(struct written_scope *scope, const oph_graph *graph) {
    struct model_writer *writer = scope->writer;
    for (int64_t i = 0; i < graph->outputs.count; i++) {
        struct declaration output = graph->outputs.items[i];
        bool is_outer = !map_get(&scope->names.defined, output.name);
        TRY(names_use(&scope->names, output.name, &output.name));
        if (is_outer) TRY(write_identity(scope, &output.name));
        if (!scope->names.outer) TRY(settle_type(writer, false, i, &output.type));
        write_value_info(writer->wire, GRAPH_OUTPUT, output.name, output.type);
    }
    return NULL;
}

static void write_declared(struct written_scope *scope, int number,
                           const declaration_list *declared) {
    for (int64_t i = 0; i < declared->count; i++) {
        struct declaration value = declared->items[i];
        const char *name = names_find(&scope->names, value.name);
        if (value.type)
            write_value_info(scope->writer->wire, number, name ? name : value.name, value.type);
    }
}

static oph_error *write_graph(struct written_scope *scope, int number, const oph_graph *graph) {
    struct wire_writer *wire = scope->writer->wire;
    TRY(graph_check_supported(graph));
    TRY(names_reserve(&scope->names, graph));
    struct wire_mark mark = wire_begin(wire, number);
    wire_put_string(wire, GRAPH_NAME,
                    *graph->name         ? graph->name
                    : scope->names.outer ? "body"
                                         : "graph");
    TRY(write_inputs(scope, graph));
    TRY(write_initializers(scope, graph));
    TRY(write_nodes(scope, graph));
    TRY(write_outputs(scope, graph));
    write_declared(scope, GRAPH_VALUE_INFO, &graph->declared);
    wire_end(wire, mark);
    return NULL;
}

/* ---- Functions and the model ---- */

static oph_error *write_formals(struct written_scope *scope, const oph_graph *body) {
    for (int64_t i = 0; i < body->formals.count; i++) {
        struct formal_attribute formal = body->formals.items[i];
        if (!formal.default_value) {
            wire_put_string(scope->writer->wire, FUNCTION_ATTRIBUTE, formal.name);
            continue;
        }
        NEED(map_put(scope->writer->arena, scope->kinds, formal.name,
                     attribute_type_of(formal.default_value->kind)));
        TRY(write_attribute(scope, FUNCTION_DEFAULT, formal.default_value));
    }
    return NULL;
}

static oph_error *write_function_outputs(struct written_scope *scope, const oph_graph *body) {
    struct map seen = {0};
    for (int64_t i = 0; i < body->outputs.count; i++) {
        const char *name = NULL;
        TRY(names_use(&scope->names, body->outputs.items[i].name, &name));
        if (map_get(&seen, name)) TRY(write_identity(scope, &name));
        NEED(map_put(scope->writer->arena, &seen, name, name));
        wire_put_string(scope->writer->wire, FUNCTION_OUTPUT, name);
    }
    return NULL;
}

static oph_error *write_function_inputs(struct written_scope *scope, int64_t callee,
                                        const oph_graph *body) {
    struct model_writer *writer = scope->writer;
    struct map constants = {0}; /* those to write */
    for (int64_t i = 0; i < body->initializers.count; i++)
        NEED(map_put(writer->arena, &constants, body->initializers.items[i].name, body));
    for (int64_t i = 0; i < body->inputs.count; i++) {
        const char *name = body->inputs.items[i].name;
        bool is_passed = writer->input_flags[callee][i] & IS_PASSED;
        bool has_default = map_get(&constants, name);
        if (has_default)
            TRY(note_input(writer, callee, i, HAS_DEFAULT | (is_passed ? 0 : IS_LEFT_OUT)));
        if (has_default && is_passed) NEED(map_put(writer->arena, &constants, name, NULL));
        TRY((has_default && !is_passed ? names_make_up : names_define)(&scope->names, name, &name));
        wire_put_string(writer->wire, FUNCTION_INPUT, name);
    }
    for (int64_t i = 0; i < body->initializers.count; i++)
        if (map_get(&constants, body->initializers.items[i].name))
            TRY(write_constant_node(scope, &body->initializers.items[i]));
    return NULL;
}

static oph_error *write_function(struct model_writer *writer, int64_t index) {
    const struct function *function = writer->functions.entries[index].value;
    const oph_graph *body = function->body;
    struct wire_writer *wire = writer->wire;
    struct domains domains = {0};
    struct written_scope scope = {.writer = writer,
                                  .kinds = &writer->kinds[index],
                                  .domains = &domains,
                                  .node_field = FUNCTION_NODE,
                                  .names = start_names(writer, NULL)};
    TRY(names_reserve(&scope.names, body));
    struct wire_mark mark = wire_begin(wire, MODEL_FUNCTION);
    wire_put_string(wire, FUNCTION_NAME, function->name);
    wire_put_string(wire, FUNCTION_DOMAIN, function->domain);
    if (*function->overload) wire_put_string(wire, FUNCTION_OVERLOAD, function->overload);
    TRY(write_function_inputs(&scope, index, body));
    TRY(write_formals(&scope, body));
    TRY(write_nodes(&scope, body));
    TRY(write_function_outputs(&scope, body));
    write_declared(&scope, FUNCTION_VALUE_INFO, &body->inputs);
    write_declared(&scope, FUNCTION_VALUE_INFO, &body->outputs);
    write_declared(&scope, FUNCTION_VALUE_INFO, &body->declared);
    TRY(write_imports(&scope, FUNCTION_IMPORT, &body->imports));
    wire_end(wire, mark);
    return NULL;
}

static oph_error *write_metadata(struct model_writer *writer) {
    struct map seen = {0};
    for (int64_t i = 0; i < writer->model->metadata.count; i++) {
        struct metadata entry = writer->model->metadata.items[i];
        if (map_get(&seen, entry.key)) continue;
        NEED(map_put(writer->arena, &seen, entry.key, entry.value));
        write_entry(writer->wire, MODEL_METADATA, entry.key, entry.value);
    }
    return NULL;
}

static oph_error *write_all(struct model_writer *writer) {
    struct wire_writer *wire = writer->wire;
    const oph_graph *model = writer->model;
    TRY(functions_gather(writer->arena, model, &writer->functions));
    NEED(writer->kinds = ARENA_NEW(writer->arena, struct map, writer->functions.count));
    NEED(writer->input_flags = ARENA_NEW(writer->arena, uint8_t *, writer->functions.count));
    for (int64_t i = 0; i < writer->functions.count; i++) {
        const struct function *function = writer->functions.entries[i].value;
        NEED(writer->input_flags[i] =
                 ARENA_NEW(writer->arena, uint8_t, function->body->inputs.count));
    }
    wire_put_integer(wire, MODEL_IR_VERSION, IR_VERSION);
    wire_put_string(wire, MODEL_PRODUCER_NAME, "ophost");
    wire_put_string(wire, MODEL_PRODUCER_VERSION, OPHOST_VERSION);
    struct domains domains = {0};
    struct written_scope scope = {.writer = writer,
                                  .domains = &domains,
                                  .node_field = GRAPH_NODE,
                                  .names = start_names(writer, NULL)};
    TRY(write_graph(&scope, MODEL_GRAPH, model));
    for (int64_t i = 0; i < writer->functions.count; i++) {
        const struct function *function = writer->functions.entries[i].value;
        if (function->body->refusal) continue; /* a call of it fails instead */
        oph_error *error = write_function(writer, i);
        if (error) return error_prefix(error, "function \"%s\": ", function->name);
    }
    TRY(write_metadata(writer));
    /* Last, so that a file which is cut short anywhere lacks something that readers insist on. */
    if (!model->imports.count && !domains.names.count)
        write_import(wire, MODEL_IMPORT, (struct import){"", FALLBACK_OPSET});
    return write_imports(&scope, MODEL_IMPORT, &model->imports);
}

oph_error *write_model(oph_graph *model, struct encoding *encoding) {
    struct arena arena = {.host = model->arena.host};
    struct wire_writer *wire = &encoding->wire;
    oph_error *error = write_all(&(struct model_writer){
        .model = model, .encoding = encoding, .wire = wire, .arena = &arena});
    arena_free(&arena);
    if (!wire->error) return error;
    oph_error_release(error);
    return wire->error;
}
