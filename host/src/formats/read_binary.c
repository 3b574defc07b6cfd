/* Reading a binary ModelProto into a graph. Fields that do not bear on its results are skipped. */
#include <string.h>

#include "formats/read_tensor.h"

/* Reads one field of a graph, a function or the model. `scratch` is freed after each. */
typedef oph_error *field_reader(struct wire_reader *reader, const struct field *field,
                                struct graph_draft *draft, struct arena *scratch);

static field_reader read_graph_field;

static oph_error *read_fields(struct wire_reader *reader, struct span message,
                              struct graph_draft *draft, field_reader *read) {
    for (struct field field; wire_next(reader, &message, &field);) {
        struct arena scratch = {.host = draft->arena->host};
        oph_error *error = read(reader, &field, draft, &scratch);
        arena_free(&scratch);
        TRY(error);
    }
    return NULL;
}

/* ---- Values ---- */

static oph_error *read_dim(struct wire_reader *reader, struct span message, struct arena *scratch,
                           struct type_draft *type) {
    oph_dim dim = OPH_DIM_UNKNOWN;
    const char *name = NULL;
    for (struct field field; wire_next(reader, &message, &field);) {
        if (field.number != DIM_VALUE && field.number != DIM_NAME) continue;
        dim = field.number == DIM_VALUE ? wire_integer(reader, &field) : OPH_DIM_UNKNOWN;
        name = field.number == DIM_NAME ? wire_name(reader, &field, scratch) : NULL;
    }
    return type_draft_add_dim(type, dim, name);
}

static oph_error *read_tensor_type(struct wire_reader *reader, struct span message,
                                   struct arena *scratch, struct type_draft *type) {
    type->is_present = true;
    for (struct field field; wire_next(reader, &message, &field);) {
        if (field.number == TENSOR_TYPE_ELEMENT) read_element_type(reader, &field, type);
        if (field.number != TENSOR_TYPE_SHAPE) continue;
        if (type->rank == OPH_RANK_UNKNOWN) type->rank = 0;
        struct span shape = wire_message(reader, &field);
        for (struct field dim; wire_next(reader, &shape, &dim);)
            if (dim.number == SHAPE_DIM)
                TRY(read_dim(reader, wire_message(reader, &dim), scratch, type));
    }
    return NULL;
}

static oph_error *read_type(struct wire_reader *reader, struct span message, struct arena *scratch,
                            struct type_draft *type) {
    for (struct field field; wire_next(reader, &message, &field);) {
        if (field.number == TYPE_TENSOR)
            TRY(read_tensor_type(reader, wire_message(reader, &field), scratch, type));
        else if (container_type_in_field(field.number))
            type->unsupported = container_type_in_field(field.number);
    }
    return NULL;
}

static oph_error *read_value(struct wire_reader *reader, const struct field *outer,
                             struct graph_draft *draft, struct arena *scratch,
                             enum value_role role) {
    const char *name = "";
    struct type_draft *type = ARENA_NEW(scratch, struct type_draft, 1);
    NEED(type);
    type->rank = OPH_RANK_UNKNOWN;
    struct span message = wire_message(reader, outer);
    for (struct field field; wire_next(reader, &message, &field);) {
        if (field.number == VALUE_NAME) name = wire_name(reader, &field, scratch);
        if (field.number != VALUE_TYPE) continue;
        oph_error *error = read_type(reader, wire_message(reader, &field), scratch, type);
        if (error) return error_prefix(error, "the type of \"%s\": ", name);
    }
    return graph_draft_add_value(draft, role, name, type);
}

static oph_error *add_initializer(struct graph_draft *draft, const struct named_tensor *tensor) {
    return tensor->is_parameter
               ? graph_draft_add_parameter(draft, tensor->name, tensor->value, tensor->tie)
               : oph_graph_add_constant(draft->graph, tensor->name, tensor->value);
}

static oph_error *read_initializer(struct wire_reader *reader, const struct field *field,
                                   struct graph_draft *draft, struct arena *scratch) {
    struct named_tensor tensor;
    oph_error *error = (field->number == GRAPH_INITIALIZER ? read_tensor : read_sparse_tensor)(
        reader, wire_message(reader, field), scratch, draft->model, &tensor);
    return error ? graph_draft_leave_out(draft, tensor.name, error)
                 : add_initializer(draft, &tensor);
}

/* ---- Attributes and nodes ---- */

struct binary_attribute {
    struct attribute_draft draft;
    const struct attribute_type *stated_type;
    struct named_tensor tensor;
};

static oph_error *read_body(struct wire_reader *reader, const struct field *field,
                            const struct graph_draft *outer, struct arena *arena,
                            oph_graph **out_body) {
    struct graph_draft body;
    TRY(graph_draft_start_inner(outer, arena, &body));
    *out_body = body.graph;
    TRY(read_fields(reader, wire_message(reader, field), &body, read_graph_field));
    return graph_draft_finish(&body);
}

static oph_error *read_attribute_value(struct wire_reader *reader, const struct field *field,
                                       const struct graph_draft *outer, struct arena *arena,
                                       struct binary_attribute *attribute) {
    struct attribute_draft *draft = &attribute->draft;
    /* Of a single value that is given twice, the last counts. */
    if (field->number <= ATTRIBUTE_STRING)
        draft->ints.count = draft->floats.count = draft->strings.count = 0;
    switch (field->number) {
    case ATTRIBUTE_INT:
    case ATTRIBUTE_INTS: {
        struct span elements = wire_elements(reader, field, WIRE_VARINT);
        for (int64_t element; wire_next_integer(reader, &elements, &element);)
            NEED(LIST_APPEND(arena, &draft->ints, element));
        return NULL;
    }
    case ATTRIBUTE_FLOAT:
    case ATTRIBUTE_FLOATS: {
        struct span elements = wire_elements(reader, field, WIRE_FIXED32);
        for (float element; wire_next_float(reader, &elements, &element);)
            NEED(LIST_APPEND(arena, &draft->floats, element));
        return NULL;
    }
    case ATTRIBUTE_STRING:
    case ATTRIBUTE_STRINGS: {
        oph_string element = wire_bytes(reader, field, arena);
        NEED(LIST_APPEND(arena, &draft->strings, element));
        return NULL;
    }
    case ATTRIBUTE_TENSOR:
    case ATTRIBUTE_SPARSE_TENSOR: {
        oph_error *error = (field->number == ATTRIBUTE_TENSOR ? read_tensor : read_sparse_tensor)(
            reader, wire_message(reader, field), arena, outer->model, &attribute->tensor);
        draft->tensor = attribute->tensor.value;
        return error_prefix(error, "attribute \"%s\": ", draft->name);
    }
    case ATTRIBUTE_GRAPH: return read_body(reader, field, outer, arena, &draft->graph);
    default: return NULL;
    }
}

static oph_error *read_attribute(struct wire_reader *reader, struct span message,
                                 const struct graph_draft *outer, struct arena *arena,
                                 struct binary_attribute *attribute) {
    struct attribute_draft *draft = &attribute->draft;
    *attribute = (struct binary_attribute){.draft.name = ""};
    for (struct field field; wire_next(reader, &message, &field);) {
        if (field.number == ATTRIBUTE_NAME) {
            draft->name = wire_name(reader, &field, arena);
        } else if (field.number == ATTRIBUTE_REFERENCE) {
            const char *reference = wire_name(reader, &field, arena);
            draft->reference = *reference ? reference : NULL;
        } else if (field.number == ATTRIBUTE_TYPE) {
            attribute->stated_type = attribute_type_numbered(wire_integer(reader, &field));
        } else if (attribute_type_in_field(field.number)) {
            draft->type = attribute_type_in_field(field.number);
            TRY(read_attribute_value(reader, &field, outer, arena, attribute));
        }
    }
    /* IR version 1 states no type, and an empty list has no field. */
    const struct attribute_type *stated = attribute->stated_type;
    if (stated && draft->type && stated != draft->type)
        return error_new(OPH_BAD_FILE, "attribute \"%s\" has the type %s, but its value is %s",
                         draft->name, stated->name, draft->type->name);
    if (stated) draft->type = stated;
    /* ONNX's one sparse attribute is a form of Constant's value. */
    if (draft->tensor && draft->type->field == ATTRIBUTE_SPARSE_TENSOR &&
        strcmp(draft->name, "sparse_value") == 0) {
        draft->name = "value";
        draft->type = attribute_type_of(OPH_ATTRIBUTE_TENSOR);
    }
    return NULL;
}

/* `*out_parameter` is the tensor of an attribute that is marked as one. */
static oph_error *read_node_field(struct wire_reader *reader, const struct field *field,
                                  const struct graph_draft *draft, struct node_draft *node,
                                  struct named_tensor *out_parameter) {
    struct arena *arena = &node->arena;
    switch (field->number) {
    case NODE_INPUT:
        NEED(LIST_APPEND(arena, &node->inputs, wire_name(reader, field, arena)));
        break;
    case NODE_OUTPUT:
        NEED(LIST_APPEND(arena, &node->outputs, wire_name(reader, field, arena)));
        break;
    case NODE_NAME: node->name = wire_name(reader, field, arena); break;
    case NODE_OP: node->op = wire_name(reader, field, arena); break;
    case NODE_DOMAIN: node->domain = wire_name(reader, field, arena); break;
    case NODE_OVERLOAD: node->overload = wire_name(reader, field, arena); break;
    case NODE_METADATA: {
        struct entry entry = read_entry(reader, field, arena);
        if (string_is(entry.key, DEVICE_KEY)) node->device = entry.value.data;
        break;
    }
    case NODE_ATTRIBUTE: {
        struct binary_attribute attribute;
        oph_error *error =
            read_attribute(reader, wire_message(reader, field), draft, arena, &attribute);
        if (!error && attribute.tensor.is_parameter) *out_parameter = attribute.tensor;
        if (!error) error = node_draft_add_attribute(node, &attribute.draft);
        return error ? node_draft_refuse(node, attribute.draft.name, error) : NULL;
    }
    default: break;
    }
    return NULL;
}

static oph_error *read_node_into(struct wire_reader *reader, struct span message,
                                 struct graph_draft *draft, struct node_draft *node) {
    struct named_tensor parameter = {0};
    for (struct field field; wire_next(reader, &message, &field);)
        TRY(read_node_field(reader, &field, draft, node, &parameter));
    /* A function has no initializers, so its parameters are saved as Constant nodes. */
    if (!parameter.value || !node_draft_is_constant(node)) return graph_draft_add_node(draft, node);
    parameter.name = node->outputs.items[0];
    return add_initializer(draft, &parameter);
}

static oph_error *read_node(struct wire_reader *reader, const struct field *field,
                            struct graph_draft *draft) {
    struct node_draft node = {.arena = {.host = draft->arena->host}, .op = "", .name = ""};
    oph_error *error = read_node_into(reader, wire_message(reader, field), draft, &node);
    /* Only the outermost node is named, so that the message stays short. */
    if (error && draft->depth == 0 && *node.op)
        error = error_prefix(error, "node \"%s\" (%s): ", node_draft_label(&node), node.op);
    arena_free(&node.arena);
    return error;
}

/* ---- Graphs and functions ---- */

static oph_error *read_graph_field(struct wire_reader *reader, const struct field *field,
                                   struct graph_draft *draft, struct arena *scratch) {
    switch (field->number) {
    case GRAPH_NODE: return read_node(reader, field, draft);
    case GRAPH_NAME: return graph_draft_set_name(draft, wire_name(reader, field, scratch));
    case GRAPH_INPUT: return read_value(reader, field, draft, scratch, ROLE_INPUT);
    case GRAPH_OUTPUT: return read_value(reader, field, draft, scratch, ROLE_OUTPUT);
    case GRAPH_VALUE_INFO: return read_value(reader, field, draft, scratch, ROLE_DECLARED);
    case GRAPH_INITIALIZER:
    case GRAPH_SPARSE_INITIALIZER: return read_initializer(reader, field, draft, scratch);
    default: return NULL;
    }
}

static oph_error *read_import(struct wire_reader *reader, const struct field *outer,
                              oph_graph *graph, struct arena *scratch) {
    struct import import = {"", 0};
    struct span message = wire_message(reader, outer);
    for (struct field field; wire_next(reader, &message, &field);) {
        if (field.number == IMPORT_DOMAIN) import.domain = wire_name(reader, &field, scratch);
        if (field.number == IMPORT_VERSION) import.version = wire_integer(reader, &field);
    }
    /* One with no version does no harm until a node needs it, and is then missing. */
    return import.version < 1 ? NULL : graph_import_last(graph, import.domain, import.version);
}

static oph_error *read_function_field(struct wire_reader *reader, const struct field *field,
                                      struct graph_draft *draft, struct arena *scratch) {
    oph_graph *body = draft->graph;
    switch (field->number) {
    case FUNCTION_NODE: return read_node(reader, field, draft);
    case FUNCTION_INPUT: return oph_graph_add_input(body, wire_name(reader, field, scratch), NULL);
    case FUNCTION_OUTPUT:
        return oph_graph_add_output(body, wire_name(reader, field, scratch), NULL);
    case FUNCTION_VALUE_INFO: return read_value(reader, field, draft, scratch, ROLE_DECLARED);
    case FUNCTION_IMPORT: return read_import(reader, field, body, scratch);
    case FUNCTION_ATTRIBUTE: return graph_add_formal(body, wire_name(reader, field, scratch), NULL);
    case FUNCTION_DEFAULT: {
        struct binary_attribute attribute;
        oph_error *error =
            read_attribute(reader, wire_message(reader, field), draft, scratch, &attribute);
        return graph_draft_refuse(draft,
                                  error ? error : graph_draft_add_default(draft, &attribute.draft));
    }
    default: return NULL;
    }
}

static oph_error *read_function(struct wire_reader *reader, struct span message,
                                struct graph_draft *model, struct arena *scratch) {
    struct function function = {.name = ""};
    struct span rest = message;
    for (struct field field; wire_next(reader, &rest, &field);) {
        if (field.number == FUNCTION_NAME) function.name = wire_name(reader, &field, scratch);
        if (field.number == FUNCTION_DOMAIN) function.domain = wire_name(reader, &field, scratch);
        if (field.number == FUNCTION_OVERLOAD)
            function.overload = wire_name(reader, &field, scratch);
    }
    struct graph_draft body;
    TRY(graph_draft_start_inner(model, scratch, &body));
    TRY(graph_draft_set_name(&body, function.name));
    oph_error *error = read_fields(reader, message, &body, read_function_field);
    if (!error) error = graph_draft_finish(&body);
    if (error) return error_prefix(error, "function \"%s\": ", function.name);
    function.body = body.graph;
    return graph_add_function(model->graph, function);
}

/* ---- The model ---- */

static oph_error *read_model_field(struct wire_reader *reader, const struct field *field,
                                   struct graph_draft *draft, struct arena *scratch) {
    switch (field->number) {
    case MODEL_GRAPH: /* a second one adds to the first, as in any Protocol Buffers reader */
        return read_fields(reader, wire_message(reader, field), draft, read_graph_field);
    case MODEL_IMPORT: return read_import(reader, field, draft->graph, scratch);
    case MODEL_FUNCTION: return read_function(reader, wire_message(reader, field), draft, scratch);
    case MODEL_METADATA: {
        struct entry entry = read_entry(reader, field, scratch);
        return model_draft_add_metadata(draft->model, entry.key, entry.value);
    }
    default: return NULL;
    }
}

/* Imports follow the graph in a file, and one that is cut between them is still well formed. Taking
 * the newest version then could change its results without a word. */
static oph_error *check_imports(const oph_graph *model, const oph_graph *graph) {
    for (int64_t i = 0; i < graph->nodes.count; i++) {
        const oph_node *node = &graph->nodes.items[i]->spec;
        if (!import_version(&model->imports, node->domain))
            return error_new(
                OPH_BAD_FILE,
                "%s needs domain \"%s\", which is not in the model's opset_import; add "
                "it, unless the file is truncated",
                node->op, node->domain);
        for (int64_t j = 0; j < node->attribute_count; j++)
            if (node->attributes[j]->graph) TRY(check_imports(model, node->attributes[j]->graph));
    }
    return NULL;
}

static oph_error *read_model(struct wire_reader *reader, struct graph_draft *draft) {
    oph_graph *model = draft->graph;
    struct span whole = {0, reader->input->size};
    /* This pass finds a truncation before any weights are read, and the version before it is used.
     */
    bool has_graph = false;
    struct span rest = whole;
    for (struct field field; wire_next(reader, &rest, &field);) {
        if (field.number == MODEL_IR_VERSION) model->ir_version = wire_integer(reader, &field);
        has_graph |= field.number == MODEL_GRAPH;
    }
    if (!has_graph || model->ir_version < 1)
        return error_new(OPH_BAD_FILE,
                         "the file is truncated, or is not an ONNX model: it has no %s",
                         has_graph ? "ir_version" : "graph");
    TRY(read_fields(reader, whole, draft, read_model_field));
    TRY(graph_draft_finish(draft));
    if (model->ir_version < 3 && !model->imports.count) TRY(oph_graph_import(model, "", 1));
    if (!model->imports.count)
        return error_new(OPH_BAD_FILE, "the model has no opset_import; the file may be truncated");
    return check_imports(model, model);
}

oph_error *read_binary_model(struct input *input, struct model_draft *model) {
    struct wire_reader reader = {.input = input};
    struct graph_draft draft = {.model = model, .graph = model->graph, .arena = model->arena};
    oph_error *error = read_model(&reader, &draft);
    if (!reader.error) return error;
    oph_error_release(error); /* a mere consequence */
    return reader.error;
}
