/* Lays an FST's arcs out for searching. */
#include "graph.h"

#include <math.h>

#include "hash.h"

oph_code read_state(poller *poll, const fst *machine, const char *role, int32_t state,
                    fst_arc *arcs, uint32_t *out_count, uint64_t *fingerprint) {
    uint32_t count = *out_count = fst_copy_arcs(machine, state, arcs);
    float final_weight = machine->final_weights[state];
    bool has_costs = final_weight > -INFINITY;
    uint64_t hash = hash_append_cost(*fingerprint, (int32_t)count, final_weight);
    for (uint32_t i = 0; i < count; i++) {
        has_costs &= arcs[i].weight > -INFINITY;
        uint64_t target = (uint64_t)arcs[i].next_state << 32 | (uint32_t)arcs[i].output_label;
        hash = hash_append(hash, hash_append_cost(target, arcs[i].label, arcs[i].weight));
    }
    *fingerprint = hash;
    if (has_costs) return poll_after(poll, LOOKUP_WORK * (1 + (int64_t)count));
    return FAIL(poll->call, OPH_INVALID_ARGUMENT,
                "state %d of the %s has a weight of NaN or -infinity, so no path is the cheapest",
                state, role);
}

/* What only laying out needs. */
typedef struct layout {
    poller poll;
    const fst *machine;
    fst_arc *arcs; /* of one state */
    list word_labels;
    map word_of_label;
} layout;

static oph_code add_word(layout *work, int32_t label) {
    TRY(map_add(work->poll.call, &work->word_of_label, label, (int32_t)work->word_of_label.count));
    return list_append(work->poll.call, &work->word_labels, &label, sizeof label);
}

static oph_code number_words(layout *work) {
    TRY(add_word(work, FST_EPSILON));
    for (int32_t state = 0; state < work->machine->table.state_count; state++) {
        uint32_t count = fst_copy_arcs(work->machine, state, work->arcs);
        for (uint32_t i = 0; i < count; i++) {
            int32_t label = work->arcs[i].output_label;
            if (map_find(&work->word_of_label, label) < 0) TRY(add_word(work, label));
        }
        TRY(poll_after(&work->poll, LOOKUP_WORK * (1 + (int64_t)count)));
    }
    return OPH_OK;
}

static oph_code fill(layout *work, search_graph *graph, search_state *states, search_arc *arcs) {
    uint32_t used = 0;
    for (int32_t state = 0; state < graph->state_count; state++) {
        uint32_t count;
        TRY(read_state(&work->poll, work->machine, "graph", state, work->arcs, &count,
                       &graph->head.fingerprint));
        states[state] = (search_state){used, used};
        for (const fst_arc *arc = work->arcs; arc < work->arcs + count; arc++) {
            if (arc->weight == INFINITY) continue;
            int32_t word = map_find(&work->word_of_label, arc->output_label);
            arcs[used++] = (search_arc){arc->label, arc->weight, arc->next_state, word};
            if (arc->label == FST_EPSILON) {
                states[state].emitting = used;
                graph->has_epsilons = true;
                continue;
            }
            if (arc->label < graph->lowest_label) graph->lowest_label = arc->label;
            if (arc->label > graph->highest_label) graph->highest_label = arc->label;
        }
    }
    states[graph->state_count] = (search_state){used, used};
    return OPH_OK;
}

/* Sets `*out_graph` even if it then fails. */
static oph_code lay_out(layout *work, search_graph **out_graph) {
    const fst *machine = work->machine;
    work->arcs = array_create(work->poll.call, machine->most_arcs, 2 * sizeof(fst_arc));
    if (!work->arcs) return OPH_OUT_OF_MEMORY;
    TRY(number_words(work));
    int32_t state_count = machine->table.state_count;
    uint64_t head_bytes = sizeof(search_graph) + -sizeof(search_graph) % sizeof(search_arc);
    uint64_t bytes = head_bytes + machine->arc_count * sizeof(search_arc) +
                     (state_count + UINT64_C(1)) * sizeof(search_state) + work->word_labels.bytes;
    search_graph *graph = *out_graph = oph_allocate(work->poll.call, bytes);
    if (!graph) return OPH_OUT_OF_MEMORY;
    search_arc *arcs = (search_arc *)((char *)graph + head_bytes);
    search_state *states = (search_state *)(arcs + machine->arc_count);
    const symbol_table *names = fst_symbols(machine, false);
    uint64_t fingerprint = hash_append(names ? symbols_hash(names) : 0, machine->start);
    *graph = (search_graph){
        .head = {.users = 1, .bytes = bytes, .fingerprint = fingerprint},
        .start = machine->start,
        .state_count = state_count,
        .word_count = (int32_t)work->word_of_label.count,
        .lowest_label = INT32_MAX,
        .highest_label = INT32_MIN,
        .states = states,
        .arcs = arcs,
        .final_weights = machine->final_weights,
        .word_labels =
            memcpy(states + state_count + 1, work->word_labels.items, work->word_labels.bytes),
    };
    return fill(work, graph, states, arcs);
}

static oph_code add_graph(oph_call *call, fst *machine) {
    layout work = {.poll = {.call = call}, .machine = machine};
    search_graph *graph = NULL;
    oph_code code = lay_out(&work, &graph);
    oph_free(call, work.arcs);
    oph_free(call, work.word_labels.items);
    oph_free(call, work.word_of_label.slots);
    if (code == OPH_OK) {
        machine->search.graph = &graph->head;
        machine->search.bytes += graph->head.bytes;
    } else {
        oph_free(call, graph);
    }
    return code;
}

oph_code search_graph_of(oph_call *call, fst *machine, const search_graph **out_graph) {
    /* Other threads wait, since a copy for each of them might not fit in memory. */
    TRY(cache_lock(call, &machine->search));
    oph_code code = machine->search.graph ? OPH_OK : add_graph(call, machine);
    *out_graph = (const search_graph *)machine->search.graph;
    pthread_mutex_unlock(&machine->search.lock);
    return code;
}
