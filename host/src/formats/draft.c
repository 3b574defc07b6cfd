/* Turning what a reader found into attributes, nodes and graphs. */
#include "formats/draft.h"

#include <string.h>

/* ---- Attributes and nodes ---- */

static oph_error *check_attribute_type(const struct attribute_draft *draft) {
    if (!draft->type || draft->type->kind) return NULL;
    return error_new(OPH_UNSUPPORTED, "attribute \"%s\" has the type %s, which is not supported",
                     draft->name, draft->type->name);
}

static oph_error *view_attribute(const struct attribute_draft *draft, oph_attribute *view) {
    /* Writers that follow proto3 leave out a value that is zero or empty. */
    static const int64_t zero_int = 0;
    static const float zero_float = 0;
    static const oph_string empty_string = {"", 0};

    TRY(check_attribute_type(draft));
    if (!draft->type) return error_new(OPH_BAD_FILE, "attribute \"%s\" has no value", draft->name);
    int64_t kind = draft->type->kind;
    *view = (oph_attribute){
        .size = sizeof *view,
        .name = draft->name,
        .kind = kind,
        .count = kind == OPH_ATTRIBUTE_INTS      ? draft->ints.count
                 : kind == OPH_ATTRIBUTE_FLOATS  ? draft->floats.count
                 : kind == OPH_ATTRIBUTE_STRINGS ? draft->strings.count
                                                 : 1,
        .ints = draft->ints.count ? draft->ints.items : &zero_int,
        .floats = draft->floats.count ? draft->floats.items : &zero_float,
        .strings = draft->strings.count ? draft->strings.items : &empty_string,
        .tensor = oph_value_tensor(draft->tensor),
        .graph = draft->graph,
    };
    return NULL;
}

const char *node_draft_label(const struct node_draft *node) {
    return *node->name || !node->outputs.count ? node->name : node->outputs.items[0];
}

bool node_draft_is_constant(const struct node_draft *node) {
    return strcmp(node->op, "Constant") == 0 && !*domain_canonical(node->domain) &&
           node->outputs.count == 1;
}

oph_error *node_draft_add_attribute(struct node_draft *node,
                                    const struct attribute_draft *attribute) {
    TRY(check_attribute_type(attribute));
    if (attribute->reference) {
        if (!*attribute->name) return error_new(OPH_BAD_FILE, "an attribute has no name");
        struct attribute_reference reference = {attribute->name, attribute->reference,
                                                attribute->type ? attribute->type->kind : 0};
        NEED(LIST_APPEND(&node->arena, &node->references, reference));
        return NULL;
    }
    oph_attribute *view = ARENA_NEW(&node->arena, oph_attribute, 1);
    NEED(view && LIST_APPEND(&node->arena, &node->attributes, view));
    return view_attribute(attribute, view);
}

/* ---- Graphs ---- */

oph_error *graph_draft_start_inner(const struct graph_draft *outer, struct arena *arena,
                                   struct graph_draft *out_inner) {
    *out_inner =
        (struct graph_draft){.model = outer->model, .depth = outer->depth + 1, .arena = arena};
    if (out_inner->depth > NESTING_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED, "graphs are nested deeper than the limit of %d",
                         NESTING_LIMIT);
    TRY(oph_graph_create(arena->host, NULL, &out_inner->graph));
    NEED(arena_adopt(arena, &out_inner->graph->owner));
    return NULL;
}

oph_error *graph_draft_set_name(struct graph_draft *draft, const char *name) {
    const char *copy = arena_string(&draft->graph->arena, name);
    NEED(copy);
    draft->graph->name = copy;
    return NULL;
}

oph_error *graph_draft_add_value(struct graph_draft *draft, enum value_role role, const char *name,
                                 const struct type_draft *type) {
    if (type->unsupported) TRY(graph_draft_note_type(draft, role, name, type->unsupported));
    oph_type view = {sizeof view, type->dtype, type->rank, type->dims, type->dim_names, NULL};
    const oph_type *given = type->is_present && !type->unsupported ? &view : NULL;
    if (role == ROLE_DECLARED && (!given || !*name)) return NULL;
    oph_graph *graph = draft->graph;
    TRY((role == ROLE_INPUT    ? oph_graph_add_input
         : role == ROLE_OUTPUT ? oph_graph_add_output
                               : oph_graph_declare)(graph, name, given));
    declaration_list *list = role == ROLE_INPUT    ? &graph->inputs
                             : role == ROLE_OUTPUT ? &graph->outputs
                                                   : &graph->declared;
    list->items[list->count - 1].is_hint = role != ROLE_INPUT || draft->depth > 0;
    return NULL;
}

oph_error *graph_draft_add_node(struct graph_draft *draft, const struct node_draft *node) {
    if (++draft->model->node_count > NODE_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED, "the model has more nodes than the limit of %d",
                         NODE_LIMIT);
    if (node->refusal) {
        oph_error *error = error_new(OPH_UNSUPPORTED, "node \"%s\" (%s): %s",
                                     node_draft_label(node), node->op, node->refusal);
        draft->line = node->line;
        if (node_draft_is_constant(node))
            return graph_draft_leave_out(draft, node->outputs.items[0], error);
        TRY(graph_draft_refuse(draft, error));
    }
    oph_node spec = {
        .size = sizeof spec,
        .domain = node->domain,
        .op = node->op,
        .name = node->name,
        .inputs = node->inputs.items,
        .input_count = node->inputs.count,
        .outputs = node->outputs.items,
        .output_count = node->outputs.count,
        .attributes = node->attributes.items,
        .attribute_count = node->attributes.count,
        .device = node->device,
    };
    struct node_details details = {
        .line = node->line,
        .overload = node->overload,
        .references = node->references.items,
        .reference_count = node->references.count,
        .shares_tensors = true,
    };
    return graph_add_node(draft->graph, &spec, &details);
}

oph_error *graph_draft_add_default(struct graph_draft *draft,
                                   const struct attribute_draft *attribute) {
    if (attribute->reference)
        return error_new(OPH_BAD_FILE, "the default of attribute \"%s\" cannot be a reference",
                         attribute->name);
    oph_attribute view;
    TRY(view_attribute(attribute, &view));
    return graph_add_formal(draft->graph, attribute->name, &view);
}

oph_error *graph_draft_add_parameter(struct graph_draft *draft, const char *name, oph_value *value,
                                     const char *tie) {
    struct model_draft *model = draft->model;
    oph_parameter *first = tie ? map_get(&model->ties, tie) : NULL;
    /* Nobody else has the parameter yet, so its value cannot change. */
    if (first && tensor_equal(oph_value_tensor(first->value), &value->tensor))
        return oph_graph_add_parameter(draft->graph, name, first);
    oph_parameter *parameter = NULL;
    TRY(parameter_create(value, &parameter));
    NEED(arena_adopt(model->arena, &parameter->owner));
    if (tie && !first) NEED(map_put_copy(model->arena, &model->ties, tie, parameter));
    return oph_graph_add_parameter(draft->graph, name, parameter);
}

/* Before IR version 4 an initializer had to be listed as an input, without being one. */
static oph_error *drop_constant_inputs(struct graph_draft *draft) {
    oph_graph *graph = draft->graph;
    struct map constants = {0};
    for (int64_t i = 0; i < graph->initializers.count; i++)
        NEED(map_put(draft->arena, &constants, graph->initializers.items[i].name, graph));
    int64_t kept = 0;
    for (int64_t i = 0; i < graph->inputs.count; i++)
        if (!map_get(&constants, graph->inputs.items[i].name))
            graph->inputs.items[kept++] = graph->inputs.items[i];
    graph->inputs.count = kept;
    return NULL;
}

oph_error *graph_draft_finish(struct graph_draft *draft) {
    TRY(graph_draft_settle_unsupported(draft));
    int64_t ir_version = draft->model->graph->ir_version;
    return ir_version > 0 && ir_version < 4 ? drop_constant_inputs(draft) : NULL;
}

oph_error *model_draft_add_metadata(struct model_draft *model, oph_string key, oph_string value) {
    if (strlen(key.data) != (size_t)key.length || strlen(value.data) != (size_t)value.length)
        return NULL;
    struct arena *arena = &model->graph->arena;
    struct metadata entry = {arena_string(arena, key.data), arena_string(arena, value.data)};
    NEED(entry.key && entry.value && LIST_APPEND(arena, &model->graph->metadata, entry));
    return NULL;
}
