/* Gathering and finding functions. */
#include "graph/functions.h"

oph_error *op_key(struct text *key, const char *domain, const char *name, const char *variant) {
    const char *const parts[] = {domain, "\n", name, "\n", variant};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) text_append(key, parts[i]);
    if (key->length < key->capacity) return NULL;
    return error_new(OPH_LIMIT_EXCEEDED,
                     "the name of op \"%.40s.%.40s...\" is longer than the limit of %d", domain,
                     name, OP_KEY_CAPACITY);
}

struct gathering {
    struct arena *arena;
    struct map *functions;
    struct map visited; /* by the address of a graph, which may be used in many places */
};

static oph_error *add(const struct gathering *gathering, const struct function *function) {
    struct text *key = TEXT(OP_KEY_CAPACITY);
    TRY(op_key(key, function->domain, function->name, function->overload));
    const struct function *known = map_get(gathering->functions, key->data);
    if (known && known->body != function->body)
        return error_new(OPH_ALREADY_EXISTS, "function \"%s.%s\" is defined twice",
                         function->domain, function->name);
    if (!known) NEED(map_put_copy(gathering->arena, gathering->functions, key->data, function));
    return NULL;
}

/* `graph` may be NULL. */
static oph_error *gather(struct gathering *gathering, const oph_graph *graph) {
    if (!graph || !graph->depth) return NULL;
    const char *key = ADDRESS_KEY(graph);
    if (map_get(&gathering->visited, key)) return NULL;
    NEED(map_put_copy(gathering->arena, &gathering->visited, key, graph));
    for (int64_t i = 0; i < graph->functions.count; i++)
        TRY(add(gathering, &graph->functions.items[i]));
    for (int64_t i = 0; i < graph->nodes.count; i++) {
        const oph_node *spec = &graph->nodes.items[i]->spec;
        for (int64_t j = 0; j < spec->attribute_count; j++)
            TRY(gather(gathering, spec->attributes[j]->graph));
    }
    for (int64_t i = 0; i < graph->functions.count; i++)
        TRY(gather(gathering, graph->functions.items[i].body));
    return NULL;
}

oph_error *functions_gather(struct arena *arena, const oph_graph *model, struct map *functions) {
    return gather(&(struct gathering){.arena = arena, .functions = functions}, model);
}

int64_t functions_find(const struct map *functions, const struct node *node) {
    if (!functions->count) return -1;
    char buffer[OP_KEY_CAPACITY];
    struct text key = text_in(buffer, sizeof buffer);
    oph_error *too_long = op_key(&key, node->spec.domain, node->spec.op, node->details.overload);
    if (!too_long) return map_position(functions, key.data);
    oph_error_release(too_long);
    return -1;
}
