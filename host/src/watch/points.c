/* Naming, ordering and choosing watch points. */
#include "watch/points.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggestion.h"

/* ---- Names ---- */

/* Unlike a node's own name, that of its output is its alone. */
static void add_path(struct text *text, const struct call_path *path) {
    if (path->parent) add_path(text, path->parent);
    text_add(text, "%s%s", path->parent ? "/" : "", node_first_output(path->node));
    if (path->branch) text_add(text, "/%s", path->branch);
}

/* NULL if out of memory. */
static const char *path_name(struct arena *arena, const struct call_path *path) {
    struct text text = text_in(NULL, 0);
    add_path(&text, path);
    char *name = ARENA_NEW(arena, char, text.length + 1);
    if (!name) return NULL;
    text = text_in(name, text.length + 1);
    add_path(&text, path);
    return name;
}

static oph_error *claim(struct arena *arena, struct map *uses, const char *wanted,
                        const char **out_name) {
    const char *name = wanted;
    for (int64_t *count = map_get(uses, wanted); map_get(uses, name);)
        NEED(name = arena_format(arena, "%s#%" PRId64, wanted, ++*count));
    int64_t *count = ARENA_NEW(arena, int64_t, 1);
    NEED(count && map_put(arena, uses, name, count));
    *count = 1;
    *out_name = name;
    return NULL;
}

static oph_error *name_inner_point(struct arena *arena, struct map *uses, struct point *point) {
    const struct call_path *path = point->label->call_path;
    const char *name = path_name(arena, path);
    NEED(name && (name = arena_format(arena, "%s/%s", name, point->label->name)));
    TRY(claim(arena, uses, name, &point->info.name));
    if (!path->repeats || point->label->is_initializer) return NULL;
    while (!path->starts_block) path = path->parent;
    NEED(point->info.body = path_name(arena, path));
    return NULL;
}

/* The outermost graph's names come first, so that they are the ones that stay as they are. */
static oph_error *name_points(struct arena *arena, struct points *points) {
    struct point *end = points->by_label + points->count;
    for (struct point *point = points->by_label; point < end; point++)
        if (!point->label->call_path)
            TRY(claim(arena, &points->uses, point->label->name, &point->info.name));
    for (struct point *point = points->by_label; point < end; point++)
        if (point->label->call_path) TRY(name_inner_point(arena, &points->uses, point));
    return NULL;
}

oph_error *points_name_step(struct arena *arena, const struct points *points,
                            const struct point *point, int64_t step, const char **out_name) {
    NEED(*out_name = arena_format(arena, "%s@%" PRId64, point->info.name, step));
    while (map_get(&points->uses, *out_name))
        NEED(*out_name = arena_format(arena, "%s#2", *out_name));
    return NULL;
}

/* ---- Choosing ---- */

static oph_error *choose(const struct points *points, const char *pattern) {
    if (!pattern) return error_new(OPH_INVALID_ARGUMENT, "a pattern to watch is NULL");
    bool found = false;
    for (int64_t i = 0; i < points->count; i++) {
        const char *name = points->by_label[i].info.name;
        if (strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0)
            found = points->watched[i] = true;
    }
    if (found) return NULL;
    struct suggestion suggestion = {.wanted = pattern};
    for (int64_t i = 0; i < points->count; i++)
        suggestion_offer(&suggestion, points->by_label[i].info.name);
    return error_new(OPH_NOT_FOUND, "no value to watch matches \"%s\"%s", pattern,
                     suggestion_text(&suggestion, TEXT(256)));
}

/* ---- The list ---- */

static struct point describe(const struct label *label) {
    const struct node *node = label->node;
    return (struct point){
        .label = label,
        .info = {.size = sizeof(oph_watch_point),
                 .kind = !label->is_initializer       ? (node ? "computed" : "input")
                         : label->variable->parameter ? "parameter"
                                                      : "constant",
                 .node = node ? node_label(node) : NULL,
                 .domain = node ? node->spec.domain : NULL,
                 .op = node ? node->spec.op : NULL},
    };
}

static int by_position(const void *left, const void *right) {
    const struct label *a = (*(struct point *const *)left)->label;
    const struct label *b = (*(struct point *const *)right)->label;
    int64_t difference =
        a->position != b->position ? a->position - b->position : a->index - b->index;
    return (difference > 0) - (difference < 0);
}

oph_error *points_create(struct arena *arena, const struct program *program,
                         const oph_watch_options *options, struct points *out_points) {
    struct points points = {.count = program->labels.count};
    NEED((points.by_label = ARENA_NEW(arena, struct point, points.count)) &&
         (points.watched = ARENA_NEW(arena, bool, points.count)) &&
         (points.in_order = ARENA_NEW(arena, struct point *, points.count)));
    for (int64_t i = 0; i < points.count; i++) {
        points.by_label[i] = describe(program->labels.items[i]);
        points.watched[i] = !options->pattern_count;
        points.in_order[i] = &points.by_label[i];
    }
    qsort(points.in_order, (size_t)points.count, sizeof *points.in_order, by_position);
    for (int64_t i = 0; i < points.count; i++) points.in_order[i]->order = i;
    TRY(name_points(arena, &points));
    for (int64_t i = 0; i < options->pattern_count; i++)
        TRY(graph_error(program->graph, choose(&points, options->patterns[i])));
    *out_points = points;
    return NULL;
}
