/* Builds an FST from arcs and final weights that come in any order. */
#include "arc_list.h"

/* `links` gets, for each arc, the one before it of the same state, and then for each state its
 * last arc. */
static oph_code build(const list *arcs, int64_t state_count, uint64_t *links,
                      fst_builder *builder) {
    const listed_arc *entries = arcs->items;
    uint64_t entry_count = arcs->bytes / sizeof(listed_arc);
    uint64_t *last = links + entry_count;
    TRY(builder_start(builder, state_count, entries[0].state));
    for (uint64_t i = 0; i < entry_count; i++) {
        int32_t state = entries[i].state;
        if (entries[i].arc.next_state == FST_NO_STATE) {
            builder->machine->final_weights[state] = entries[i].arc.weight;
        } else {
            links[i] = builder->arc_counts[state]++ ? last[state] : 0;
            last[state] = i;
        }
    }
    TRY(builder_lay_out(builder, LAYOUT_FAST));
    for (int32_t state = 0; state < state_count; state++) {
        for (uint32_t left = builder->arc_counts[state]; left; left--) {
            builder->arcs[left - 1] = entries[last[state]].arc;
            last[state] = links[last[state]];
        }
        TRY(builder_add_state(builder, state, builder->arc_counts[state]));
    }
    return OPH_OK;
}

oph_code arc_list_build(const list *arcs, int64_t state_count, fst_builder *builder) {
    uint64_t link_count = arcs->bytes / sizeof(listed_arc) + state_count;
    uint64_t *links = array_create(builder->call, link_count, sizeof(uint64_t));
    oph_code code = links ? build(arcs, state_count, links, builder) : OPH_OUT_OF_MEMORY;
    oph_free(builder->call, links);
    return code;
}
