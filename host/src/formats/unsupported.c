/* What is valid ONNX, but has a type that we lack. Reading goes on past it: the part may be unused,
 * or lie in a function that is never called, and missing ops are reported first. A graph that does
 * need it gets a refusal, which is raised when that graph is compiled or saved. */
#include <inttypes.h>
#include <string.h>

#include "formats/draft.h"

struct unsupported_value {
    const char *reason;
    int64_t line;
    bool is_input;
    bool is_left_out; /* a constant, which the graph does not define */
};

/* Consumes an OPH_UNSUPPORTED error and keeps its message. Any other is returned. */
static oph_error *catch_unsupported(struct arena *arena, oph_error *error,
                                    const char **out_reason) {
    if (oph_error_code(error) != OPH_UNSUPPORTED) return error;
    *out_reason = arena_string(arena, oph_error_message(error));
    oph_error_release(error);
    return *out_reason ? NULL : error_no_memory();
}

static oph_error *refuse(const struct model_draft *model, oph_graph *graph, int64_t line,
                         const char *reason) {
    if (graph->refusal) return NULL;
    const char *source = model->graph->source;
    NEED(graph->refusal = line ? arena_format(&graph->arena, "%s:%" PRId64 ": %s",
                                              source ? source : "<text>", line, reason)
                               : arena_format(&graph->arena, "%s%s%s", source ? source : "",
                                              source ? ": " : "", reason));
    return NULL;
}

oph_error *graph_draft_refuse(struct graph_draft *draft, oph_error *error) {
    const char *reason = NULL;
    TRY(catch_unsupported(draft->arena, error, &reason));
    return reason ? refuse(draft->model, draft->graph, draft->line, reason) : NULL;
}

/* ---- Values ---- */

static oph_error *note_value(struct graph_draft *draft, const char *name, oph_error *error,
                             struct unsupported_value **out_value) {
    const char *reason = NULL;
    TRY(catch_unsupported(draft->arena, error, &reason));
    if ((*out_value = map_get(&draft->unsupported, name))) return NULL;
    NEED((*out_value = ARENA_NEW(draft->arena, struct unsupported_value, 1)) &&
         map_put_copy(draft->arena, &draft->unsupported, name, *out_value));
    **out_value = (struct unsupported_value){.reason = reason, .line = draft->line};
    return NULL;
}

oph_error *graph_draft_note_type(struct graph_draft *draft, enum value_role role, const char *name,
                                 const char *type) {
    oph_error *error =
        error_new(OPH_UNSUPPORTED, "\"%s\" has the type %s, which is not supported", name, type);
    struct unsupported_value *value = NULL;
    TRY(note_value(draft, name, error, &value));
    value->is_input |= role == ROLE_INPUT;
    return role == ROLE_OUTPUT ? refuse(draft->model, draft->graph, draft->line, value->reason)
                               : NULL;
}

oph_error *graph_draft_leave_out(struct graph_draft *draft, const char *name, oph_error *error) {
    struct unsupported_value *value = NULL;
    TRY(note_value(draft, name, error, &value));
    value->is_left_out = true;
    return NULL;
}

/* ---- Nodes ---- */

oph_error *node_draft_refuse(struct node_draft *node, const char *attribute, oph_error *error) {
    const char *reason = NULL;
    TRY(catch_unsupported(&node->arena, error, &reason));
    if (!node->refusal && !attribute_is_note(attribute)) node->refusal = reason;
    return NULL;
}

/* ---- Finding what needs them ---- */

static const struct unsupported_value *find_among(const struct graph_draft *draft,
                                                  const char *const *names, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const struct unsupported_value *value = map_get(&draft->unsupported, names[i]);
        if (value && *names[i]) return value;
    }
    return NULL;
}

static oph_error *refuse_for(const struct graph_draft *draft, oph_graph *graph,
                             const struct unsupported_value *value) {
    return value ? refuse(draft->model, graph, value->line, value->reason) : NULL;
}

/* Adds an op to a list that is for a message, and so may be cut short. */
static void list_once(struct text *ops, const char *op) {
    const char *quoted = text_add(TEXT(128), "\"%s\"", op);
    if (strstr(ops->data, quoted)) return;
    text_separate(ops, ", ");
    text_append(ops, quoted);
}

/* `graph` is the draft's own, or a body in it. Only the innermost graph that uses a value is
 * refused, since it may be a branch that is never taken. */
static oph_error *refuse_users(const struct graph_draft *draft, oph_graph *graph) {
    struct text *ops = TEXT(256);
    for (int64_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        const oph_node *spec = &node->spec;
        const struct unsupported_value *value = find_among(draft, spec->inputs, spec->input_count);
        if (!value) value = find_among(draft, spec->outputs, spec->output_count);
        if (value) list_once(ops, spec->op);
        TRY(refuse_for(draft, graph, value));
        if (!find_among(draft, node->outer_names.items, node->outer_names.count)) continue;
        for (int64_t j = 0; j < spec->attribute_count; j++)
            if (spec->attributes[j]->graph) TRY(refuse_users(draft, spec->attributes[j]->graph));
    }
    for (int64_t i = 0; i < graph->outputs.count; i++) {
        const struct unsupported_value *value = find_among(draft, &graph->outputs.items[i].name, 1);
        if (value && value->is_left_out) TRY(refuse_for(draft, graph, value));
    }
    if (ops->length)
        NEED(graph->refusal =
                 arena_format(&graph->arena, "%s; it stops %s", graph->refusal, ops->data));
    return NULL;
}

oph_error *graph_draft_settle_unsupported(struct graph_draft *draft) {
    if (!draft->unsupported.count) return NULL;
    declaration_list *inputs = &draft->graph->inputs;
    int64_t kept = 0;
    for (int64_t i = 0; i < inputs->count; i++) {
        const struct unsupported_value *value = find_among(draft, &inputs->items[i].name, 1);
        if (value && value->is_left_out) continue; /* it had a default, so need not be fed */
        if (value && value->is_input) TRY(refuse_for(draft, draft->graph, value));
        inputs->items[kept++] = inputs->items[i];
    }
    inputs->count = kept;
    return refuse_users(draft, draft->graph);
}
