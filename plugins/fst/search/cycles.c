/* Looks for negative cycles of input epsilons. Each has a negative arc, so it is enough to follow
 * the epsilons from those. */
#include "cycles.h"

#include "search.h"

/* A state that was reached before leads to no negative cycle. Its set in `may_enter` is emptied, so
 * that it is never entered again. */
static oph_code follow_negative_arcs(search *self, label_set *may_enter) {
    const search_graph *graph = self->setup->graph;
    memset(may_enter, 0xff, graph->state_count * sizeof *may_enter);
    for (int32_t state = 0; state < graph->state_count; state++) {
        search_state arcs = graph->states[state];
        for (uint32_t i = arcs.epsilons; i < arcs.emitting && may_enter[state]; i++) {
            if (graph->arcs[i].weight >= 0) continue;
            TRY(search_epsilons_from(self, state));
            const frontier *reached = &self->tokens.current;
            for (int32_t k = 0; k < reached->count; k++) may_enter[reached->tokens[k].state] = 0;
        }
        TRY(poll_after(self->poll, LOOKUP_WORK + (int64_t)(arcs.emitting - arcs.epsilons)));
    }
    return OPH_OK;
}

oph_code check_cycles(oph_call *call, fst *machine, const search_graph *graph) {
    if (!graph->has_epsilons || machine->search.has_passed_cycle_check) return OPH_OK;
    label_set *may_enter = array_create(call, graph->state_count, sizeof *may_enter);
    if (!may_enter) return OPH_OUT_OF_MEMORY;
    search_setup setup = {.graph = graph, .next_labels = may_enter, .nbest = 1};
    poller poll = {.call = call};
    search self = search_create(&setup, &poll);
    oph_code code = follow_negative_arcs(&self, may_enter);
    search_clear(call, &self);
    oph_free(call, may_enter);
    if (code == OPH_OK) machine->search.has_passed_cycle_check = true;
    return search_fail(call, &setup, self.fault, code);
}
