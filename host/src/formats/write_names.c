/* The names of values in a saved model. */
#include "formats/write_names.h"

#include <inttypes.h>
#include <string.h>

const char *names_find(const struct names *names, const char *name) {
    for (; names; names = names->outer)
        if (map_get(&names->defined, name)) return map_get(&names->defined, name);
    return NULL;
}

static bool is_taken(const struct names *names, const char *name) {
    for (; names; names = names->outer)
        if (map_get(&names->taken, name)) return true;
    return false;
}

oph_error *names_make_up(struct names *names, const char *name, const char **out_name) {
    do {
        NEED(*out_name = arena_format(names->arena, "%s_%" PRId64, name, ++*names->made_up_count));
    } while (is_taken(names, *out_name));
    NEED(map_put(names->arena, &names->taken, *out_name, name));
    return NULL;
}

oph_error *names_define(struct names *names, const char *name, const char **out_name) {
    *out_name = name;
    if (!*name) return NULL;
    if (map_get(&names->defined, name))
        return error_new(OPH_ALREADY_EXISTS, "\"%s\" is defined twice", name);
    /* It may hide an outer value, or a name that was made up for one. */
    bool hides = false;
    for (const struct names *outer = names->outer; outer; outer = outer->outer) {
        const char *original = map_get(&outer->taken, name);
        hides |= map_get(&outer->defined, name) || (original && strcmp(original, name) != 0);
    }
    if (hides) TRY(names_make_up(names, name, out_name));
    NEED(map_put(names->arena, &names->defined, name, *out_name));
    return NULL;
}

oph_error *names_use(const struct names *names, const char *name, const char **out_name) {
    *out_name = *name ? names_find(names, name) : name;
    if (*out_name) return NULL;
    return error_new(OPH_NOT_FOUND, "\"%s\" is not an input, a constant or the output of a node",
                     name);
}

oph_error *names_reserve(struct names *names, const oph_graph *graph) {
    struct arena *arena = names->arena;
    int64_t count = graph->inputs.count + graph->initializers.count + graph->nodes.count;
    NEED(map_reserve(arena, &names->taken, count) && map_reserve(arena, &names->defined, count));
#define RESERVE(name) NEED(map_put(arena, &names->taken, name, name))
    for (int64_t i = 0; i < graph->inputs.count; i++) RESERVE(graph->inputs.items[i].name);
    for (int64_t i = 0; i < graph->initializers.count; i++)
        RESERVE(graph->initializers.items[i].name);
    for (int64_t i = 0; i < graph->nodes.count; i++)
        for (int64_t j = 0; j < graph->nodes.items[i]->spec.output_count; j++)
            RESERVE(graph->nodes.items[i]->spec.outputs[j]);
#undef RESERVE
    return NULL;
}
