/* For each state, the labels that may be read next. */
#include "next_labels.h"

#include <math.h>
#include <string.h>

enum { MOST_SWEEPS = 16 };

/* The sets start full and only shrink, so they are safe after any number of sweeps. Those that lead
 * to a cycle of epsilons stay full, so no negative cycle goes unseen. */
static oph_code narrow(oph_call *call, const search_graph *graph, label_set *sets) {
    memset(sets, 0xff, graph->state_count * sizeof *sets);
    poller poll = {.call = call};
    bool has_changed = true;
    for (int sweep = 0; has_changed && sweep < MOST_SWEEPS; sweep++) {
        has_changed = false;
        for (int32_t state = graph->state_count - 1; state >= 0; state--) {
            const search_arc *arc = graph->arcs + graph->states[state].epsilons;
            const search_arc *end = graph->arcs + graph->states[state + 1].epsilons;
            TRY(poll_after(&poll, LOOKUP_WORK * (1 + end - arc)));
            label_set set = graph->final_weights[state] < INFINITY ? label_set_of(FST_EPSILON) : 0;
            for (; arc < end; arc++) {
                set |= arc->label == FST_EPSILON ? sets[arc->next_state] : label_set_of(arc->label);
            }
            has_changed |= set != sets[state];
            sets[state] = set;
        }
    }
    return OPH_OK;
}

static oph_code add_sets(oph_call *call, search_cache *cache, const search_graph *graph) {
    uint64_t bytes = sizeof(cached) + graph->state_count * sizeof(label_set);
    cached *block = oph_allocate(call, bytes);
    if (!block) return OPH_OUT_OF_MEMORY;
    *block = (cached){.users = 1, .bytes = bytes};
    oph_code code = narrow(call, graph, (label_set *)(block + 1));
    if (code == OPH_OK) {
        cache->next_labels = block;
        cache->bytes += bytes;
    } else {
        oph_free(call, block);
    }
    return code;
}

oph_code next_labels_of(oph_call *call, fst *machine, const search_graph *graph,
                        const label_set **out_sets) {
    search_cache *cache = &machine->search;
    TRY(cache_lock(call, cache));
    oph_code code = cache->next_labels ? OPH_OK : add_sets(call, cache, graph);
    if (code == OPH_OK) *out_sets = (const label_set *)(cache->next_labels + 1);
    pthread_mutex_unlock(&cache->lock);
    return code;
}
