/* Ordering nodes, by a depth-first search with its own stack: a chain can be a million long. */
#include "graph/order.h"

static int64_t need_count(const struct node *node) {
    return node->spec.input_count + node->outer_names.count;
}

static const char *need_at(const struct node *node, int64_t index) {
    int64_t inputs = node->spec.input_count;
    return index < inputs ? node->spec.inputs[index] : node->outer_names.items[index - inputs];
}

/* Maps the name of each node's output, from `first` on, to that node's entry in `graph->nodes`. */
static oph_error *map_producers(struct arena *arena, const oph_graph *graph, int64_t first,
                                struct map *producers) {
    NEED(map_reserve(arena, producers, graph->nodes.count - first));
    for (int64_t i = first; i < graph->nodes.count; i++) {
        const oph_node *spec = &graph->nodes.items[i]->spec;
        for (int64_t j = 0; j < spec->output_count; j++)
            if (*spec->outputs[j] && !map_get(producers, spec->outputs[j]))
                NEED(map_put(arena, producers, spec->outputs[j], &graph->nodes.items[i]));
    }
    return NULL;
}

/* ---- What bodies need from outside ---- */

struct collector {
    struct arena *arena;
    struct arena *temporary;
    struct map seen;
    name_list *names;
};

static bool collect(struct collector *collector, const char *name) {
    return !*name || map_get(&collector->seen, name) ||
           (map_put(collector->temporary, &collector->seen, name, name) &&
            LIST_APPEND(collector->arena, collector->names, name));
}

static oph_error *collect_outer_names(struct collector *collector, const oph_graph *body) {
    struct arena *temporary = collector->temporary;
    TRY(map_producers(temporary, body, 0, &collector->seen));
    for (int64_t i = 0; i < body->inputs.count; i++)
        NEED(map_put(temporary, &collector->seen, body->inputs.items[i].name, body));
    for (int64_t i = 0; i < body->initializers.count; i++)
        NEED(map_put(temporary, &collector->seen, body->initializers.items[i].name, body));
    for (int64_t i = 0; i < body->nodes.count; i++)
        for (int64_t j = 0; j < need_count(body->nodes.items[i]); j++)
            NEED(collect(collector, need_at(body->nodes.items[i], j)));
    for (int64_t i = 0; i < body->outputs.count; i++)
        NEED(collect(collector, body->outputs.items[i].name));
    return NULL;
}

oph_error *order_note_outer_names(struct arena *arena, struct node *node) {
    const oph_attribute *y =
        node_is_gradient(node)
            ? attribute_find(node->spec.attributes, node->spec.attribute_count, "y")
            : NULL;
    if (y && y->kind == OPH_ATTRIBUTE_STRING)
        NEED(LIST_APPEND(arena, &node->outer_names, y->strings[0].data));
    struct arena temporary = {.host = arena->host};
    struct map found = {0};
    oph_error *error = NULL;
    for (int64_t i = 0; i < node->spec.attribute_count && !error; i++) {
        const oph_graph *body = node->spec.attributes[i]->graph;
        name_list names = {0};
        if (body)
            error =
                collect_outer_names(&(struct collector){&temporary, &temporary, {0}, &names}, body);
        /* Names that two bodies share are listed once, or the lists could double at each level. */
        struct collector merger = {arena, &temporary, found, &node->outer_names};
        for (int64_t j = 0; j < names.count && !error; j++)
            if (!collect(&merger, names.items[j])) error = error_no_memory();
        found = merger.seen;
    }
    arena_free(&temporary);
    return error;
}

/* ---- Sorting ---- */

struct visit {
    int64_t node;
    int64_t next_need;
};

/* Each node on the stack from `first` on needs the next, and the last needs `first`. */
static oph_error *cycle_error(const oph_graph *graph, const struct visit *stack, int64_t depth,
                              int64_t first) {
    enum { SHOWN = 8 };
    int64_t start = 0;
    while (stack[start].node != first) start++;
    struct text *text = TEXT(1024);
    for (int64_t i = start; i < depth && i < start + SHOWN; i++)
        text_add(text, "\"%s\" needs ", node_label(graph->nodes.items[stack[i].node]));
    return error_new(OPH_INVALID_ARGUMENT,
                     "the nodes form a cycle: %s%s\"%s\"; for a recurrence use Scan or Loop",
                     text->data, depth - start > SHOWN ? "... " : "",
                     node_label(graph->nodes.items[first]));
}

/* Orders the nodes from `first` on. */
static oph_error *sort(struct arena *arena, const oph_graph *graph, int64_t first,
                       const int64_t **out_order) {
    enum { UNSEEN, OPEN, PLACED };
    int64_t count = graph->nodes.count;
    int64_t *order = ARENA_NEW(arena, int64_t, count);
    struct visit *stack = ARENA_NEW(arena, struct visit, count);
    uint8_t *states = ARENA_NEW(arena, uint8_t, count);
    NEED((*out_order = order) && stack && states);
    struct map producers = {0};
    TRY(map_producers(arena, graph, first, &producers));

    for (int64_t root = first, depth = 0; root < count; root++) {
        if (states[root] == UNSEEN) stack[depth++] = (struct visit){root, 0};
        while (depth) {
            struct visit *top = &stack[depth - 1];
            const struct node *node = graph->nodes.items[top->node];
            states[top->node] = OPEN;
            if (top->next_need == need_count(node)) {
                states[top->node] = PLACED;
                *order++ = stack[--depth].node;
                continue;
            }
            struct node *const *entry = map_get(&producers, need_at(node, top->next_need++));
            if (!entry) continue;
            int64_t needed = entry - graph->nodes.items;
            if (states[needed] == OPEN) return cycle_error(graph, stack, depth, needed);
            if (states[needed] == UNSEEN) stack[depth++] = (struct visit){needed, 0};
        }
    }
    return NULL;
}

static bool is_ready(const struct node *node, const struct map *defined) {
    for (int64_t i = 0; i < need_count(node); i++)
        if (*need_at(node, i) && map_position(defined, need_at(node, i)) < 0) return false;
    return true;
}

oph_error *order_next(struct order *order, int64_t *out_index) {
    if (!order->rest && !is_ready(order->graph->nodes.items[order->given], order->defined))
        TRY(sort(order->arena, order->graph, order->given, &order->rest));
    *out_index = order->rest ? *order->rest++ : order->given++;
    return NULL;
}
