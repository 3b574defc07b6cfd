/* OpenFstEpsilonClosure: the cheapest path of input epsilons to each state that has one.
 *
 * Weights may be negative, so this is Bellman and Ford's search with a queue. It finds negative
 * cycles as search/search.c does, but reads the hashed table, so it needs no second layout. */
#include <math.h>

#include "ops.h"

enum { PARENT, NEW_STATES, SCORES, OUTPUT_LABELS };

/* A state that the current item reaches, and its best path so far. */
typedef struct reached {
    double cost;
    int32_t state;
    int32_t previous; /* among those reached, or -1 */
    int32_t output_label;
    int32_t arc_count;
    int32_t ancestor;      /* the state on the path after the last count that was a power of two */
    int32_t next_in_queue; /* -1 at the queue's end, or NOT_QUEUED */
} reached;

enum { NOT_QUEUED = -2 };

typedef struct row {
    int32_t parent;
    int32_t state;
    float cost;
    int32_t label_count;
} row;

typedef struct closure {
    const fst *machine;
    poller poll;
    bool wants_labels;
    list states; /* reached */
    map indices; /* in `states` */
    int32_t queue_head, queue_tail;
    list rows;
    list labels; /* int32_t: those of each row, last first */
    int64_t most_labels;
} closure;

static reached *reached_at(const closure *work, int32_t index) {
    return (reached *)work->states.items + index;
}

/* Takes `path` if it is the first to its state or the cheapest, and then queues the state. */
static oph_code offer(closure *work, reached path) {
    oph_call *call = work->poll.call;
    int32_t index = map_find(&work->indices, path.state);
    if (index < 0) {
        index = (int32_t)work->indices.count;
        TRY(list_append(call, &work->states, &path, sizeof path));
        TRY(map_add(call, &work->indices, path.state, index));
    } else {
        const reached *known = reached_at(work, index);
        if (path.cost >= known->cost - epsilon_tolerance(known->cost)) return OPH_OK;
        path.next_in_queue = known->next_in_queue;
    }
    if (path.state == path.ancestor || (uint64_t)path.arc_count >= work->indices.count) {
        return FAIL(
            call, OPH_INVALID_ARGUMENT,
            "the epsilon arcs from state %d lead into a cycle whose cost is negative, so no "
            "path is the cheapest",
            reached_at(work, 0)->state);
    }
    if (!(path.arc_count & (path.arc_count - 1))) path.ancestor = path.state;
    if (path.next_in_queue == NOT_QUEUED) {
        path.next_in_queue = -1;
        *(work->queue_head < 0 ? &work->queue_head
                               : &reached_at(work, work->queue_tail)->next_in_queue) = index;
        work->queue_tail = index;
    }
    *reached_at(work, index) = path;
    return OPH_OK;
}

static oph_code follow_epsilons(closure *work, int32_t index) {
    const reached from = *reached_at(work, index);
    matches found = find_matches(work->machine, from.state, FST_EPSILON);
    for (int64_t i = 0; i < found.count; i++) {
        const fst_arc *arc = match_at(&found, i);
        double cost = from.cost + arc->weight;
        if (!(cost < INFINITY)) continue;
        TRY(offer(work, (reached){cost, arc->next_state, index, arc->output_label,
                                  from.arc_count + 1, from.ancestor, NOT_QUEUED}));
    }
    return poll_after(&work->poll, 2 * LOOKUP_WORK * (1 + found.count));
}

static oph_code add_row(closure *work, int32_t parent, const reached *end) {
    row result = {parent, end->state, (float)end->cost, 0};
    const reached *at = end;
    for (uint64_t left = work->wants_labels ? work->indices.count : 0; left && at->previous >= 0;
         left--) {
        if (at->output_label != FST_EPSILON) {
            TRY(list_append(work->poll.call, &work->labels, &at->output_label, sizeof(int32_t)));
            result.label_count++;
        }
        TRY(poll_after(&work->poll, LOOKUP_WORK));
        at = reached_at(work, at->previous);
    }
    if (result.label_count > work->most_labels) work->most_labels = result.label_count;
    return list_append(work->poll.call, &work->rows, &result, sizeof result);
}

static oph_code close_state(closure *work, int32_t parent, int32_t state) {
    work->states.bytes = 0;
    map_clear(work->poll.call, &work->indices);
    TRY(offer(work, (reached){0, state, -1, FST_EPSILON, 0, FST_NO_STATE, NOT_QUEUED}));
    while (work->queue_head >= 0) {
        int32_t index = work->queue_head;
        work->queue_head = reached_at(work, index)->next_in_queue;
        reached_at(work, index)->next_in_queue = NOT_QUEUED;
        TRY(follow_epsilons(work, index));
    }
    for (uint64_t i = 0; i < work->indices.count; i++) {
        TRY(add_row(work, parent, reached_at(work, (int32_t)i)));
    }
    return OPH_OK;
}

static oph_code write_outputs(closure *work) {
    oph_call *call = work->poll.call;
    const row *rows = work->rows.items;
    int64_t shape[] = {(int64_t)(work->rows.bytes / sizeof(row)), work->most_labels};
    const oph_tensor *outputs[OUTPUT_LABELS];
    TRY(allocate_columns(call, shape[0], OUTPUT_LABELS, outputs));
    for (int64_t i = 0; i < shape[0]; i++) {
        oph_i32(outputs[PARENT])[i] = rows[i].parent;
        oph_i32(outputs[NEW_STATES])[i] = rows[i].state;
        oph_f32(outputs[SCORES])[i] = rows[i].cost;
    }
    if (!work->wants_labels) return OPH_OK;
    const oph_tensor *padded = oph_allocate_output(call, OUTPUT_LABELS, 2, shape);
    if (!padded) return OPH_FAILED;
    const int32_t *labels = work->labels.items;
    if (!labels) return OPH_OK; /* the rows are empty */
    for (int64_t i = 0, end = 0; i < shape[0]; i++) {
        end += rows[i].label_count;
        for (int64_t k = 0; k < shape[1]; k++) {
            oph_i32(padded)[i * shape[1] + k] =
                k < rows[i].label_count ? labels[end - 1 - k] : FST_EPSILON;
        }
    }
    return OPH_OK;
}

oph_code compute_epsilon_closure(oph_call *call) {
    closure work = {oph_input_resource(call, 0),
                    {.call = call},
                    oph_output(call, OUTPUT_LABELS) != NULL,
                    .queue_head = -1};
    const int32_t *states = oph_i32(oph_input(call, 1));
    oph_code code = check_parents(call, work.machine);
    for (int32_t i = 0; code == OPH_OK && i < oph_input(call, 1)->shape[0]; i++) {
        if (states[i] != FST_NO_STATE) code = close_state(&work, i, states[i]);
    }
    if (code == OPH_OK) code = write_outputs(&work);
    oph_free(call, work.states.items);
    oph_free(call, work.indices.slots);
    oph_free(call, work.rows.items);
    oph_free(call, work.labels.items);
    return code;
}
