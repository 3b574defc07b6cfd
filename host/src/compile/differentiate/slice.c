/* Slicing. Each x has a rank, which rises through the block, and each operation knows the lowest
 * and highest rank of the x's that it depends on. A search goes back from y, and turns round
 * wherever that range misses the gradient's own x's. */
#include "compile/differentiate/slice.h"

#include <stdlib.h>

struct range {
    int64_t lowest;
    int64_t highest;
};

static const struct range empty_range = {INT64_MAX, INT64_MIN};

struct reach {
    int64_t position; /* in the block */
    struct range xs;
    int64_t search; /* the last that met it */
};

static void extend(struct range *range, struct range more) {
    if (range->lowest > more.lowest) range->lowest = more.lowest;
    if (range->highest < more.highest) range->highest = more.highest;
}

static struct reach *reach_of(const struct slicer *slicer, const struct operation *operation) {
    return &slicer->reaches.items[operation->id];
}

/* Inputs and parameters come before all that is computed. */
static struct range rank_of(const struct slicer *slicer, const struct variable *x) {
    int64_t rank =
        x->producer ? reach_of(slicer, x->producer)->position : x->id - slicer->variable_count;
    return (struct range){rank, rank};
}

oph_error *slicer_init(struct slicer *slicer, const struct program *program,
                       struct arena *scratch) {
    *slicer = (struct slicer){.program = program,
                              .scratch = scratch,
                              .is_x = ARENA_NEW(scratch, bool, program->variables.count),
                              .variable_count = program->variables.count};
    NEED(slicer->is_x);
    for (int64_t i = 0; i < program->block.operations.count; i++) {
        const struct operation *operation = program->block.operations.items[i];
        if (operation->kind != OPERATION_GRADIENT) continue;
        for (int64_t j = 0; j < operation->site.output_count; j++)
            slicer->is_x[operation->inputs[j]->id] = true;
    }
    return NULL;
}

static oph_error *catch_up(struct slicer *slicer) {
    const operation_list *operations = &slicer->program->block.operations;
    NEED(LIST_RESERVE(slicer->scratch, &slicer->reaches, slicer->program->operation_count));
    for (; slicer->known_count < operations->count; slicer->known_count++) {
        const struct operation *operation = operations->items[slicer->known_count];
        struct reach *reach = reach_of(slicer, operation);
        *reach = (struct reach){.position = slicer->known_count, .xs = empty_range};
        for (int64_t i = 0; i < operation_read_count(operation); i++) {
            const struct variable *read = operation_read_at(operation, i);
            if (!read || read->constant) continue;
            if (read->id >= slicer->variable_count || slicer->is_x[read->id])
                extend(&reach->xs, rank_of(slicer, read));
            if (read->producer) extend(&reach->xs, reach_of(slicer, read->producer)->xs);
        }
    }
    return NULL;
}

typedef LIST(int64_t) position_list;

static bool visit(const struct slicer *slicer, const struct variable *variable, struct range xs,
                  struct arena *arena, position_list *found) {
    if (!variable || !variable->producer) return true;
    struct reach *reach = reach_of(slicer, variable->producer);
    if (reach->search == slicer->search || reach->xs.highest < xs.lowest ||
        reach->xs.lowest > xs.highest)
        return true;
    reach->search = slicer->search;
    return LIST_APPEND(arena, found, reach->position);
}

static int by_value(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

oph_error *slicer_find(struct slicer *slicer, const struct operation *gradient, struct arena *arena,
                       operation_list *out_slice) {
    TRY(catch_up(slicer));
    slicer->search++;
    struct range xs = empty_range;
    for (int64_t i = 0; i < gradient->site.output_count; i++)
        extend(&xs, rank_of(slicer, gradient->inputs[i]));
    struct operation *const *operations = slicer->program->block.operations.items;
    position_list found = {0};
    NEED(visit(slicer, gradient_y(gradient), xs, arena, &found));
    for (int64_t i = 0; i < found.count; i++) {
        const struct operation *operation = operations[found.items[i]];
        for (int64_t j = 0; j < operation_read_count(operation); j++)
            NEED(visit(slicer, operation_read_at(operation, j), xs, arena, &found));
    }
    if (found.count) qsort(found.items, (size_t)found.count, sizeof *found.items, by_value);
    *out_slice = (operation_list){0};
    NEED(LIST_RESERVE(arena, out_slice, found.count));
    for (int64_t i = 0; i < found.count; i++)
        out_slice->items[out_slice->count++] = operations[found.items[i]];
    return NULL;
}
