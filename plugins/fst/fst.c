/* A loaded FST: its repeated arcs, its description and its end. */
#include "fst.h"

#include <inttypes.h>
#include <stdio.h>

const fst_arc *fst_find_repeats(const fst *machine, int32_t state, int32_t label,
                                int64_t *out_count) {
    *out_count = 0;
    const fst_arc *repeats = machine->repeats.items;
    if (!repeats) return NULL;
    uint32_t first = machine->repeat_offsets[state];
    uint32_t end = machine->repeat_offsets[state + 1];
    for (uint32_t limit = end; first < limit;) {
        uint32_t middle = first + (limit - first) / 2;
        if ((uint32_t)repeats[middle].label < (uint32_t)label) {
            first = middle + 1;
        } else {
            limit = middle;
        }
    }
    for (uint32_t i = first; i < end && repeats[i].label == label; i++) ++*out_count;
    return repeats + first;
}

void fst_destroy(oph_call *call, void *instance) {
    fst *machine = instance;
    oph_free(call, machine->table_memory.memory);
    oph_free(call, machine->final_weights);
    oph_free(call, machine->repeats.items);
    oph_free(call, machine->repeat_offsets);
    symbols_clear(call, &machine->input_symbols);
    symbols_clear(call, &machine->output_symbols);
    oph_free(call, machine);
}

void fst_describe(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    (void)call;
    const fst *machine = instance;
    int32_t states = machine->table.state_count;
    (void)snprintf(text, capacity, "%d state%s, %" PRId64 " arc%s, %s", states,
                   states == 1 ? "" : "s", machine->arc_count, machine->arc_count == 1 ? "" : "s",
                   machine->repeats.bytes ? "not deterministic" : "deterministic");
}

uint64_t fst_bytes(oph_call *call, const void *instance) {
    (void)call;
    const fst *machine = instance;
    uint64_t per_state = sizeof(float) + sizeof(uint32_t);
    return sizeof(fst) + per_state * ((uint64_t)machine->table.state_count + 1) +
           machine->table_memory.bytes + machine->repeats.capacity +
           symbols_bytes(&machine->input_symbols) + symbols_bytes(&machine->output_symbols);
}
