/* A loaded FST: its arcs, its description and its end. */
#include "fst.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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

/* Counts the arcs of `state`, and copies them in no order unless `out_arcs` is NULL. */
static uint32_t gather_arcs(const fst *machine, int32_t state, fst_arc *out_arcs) {
    fst_state entry = machine->table.states[state + 1];
    const fst_bucket *bucket = &machine->table.buckets[entry.first_bucket];
    const fst_bucket *end = bucket + fst_hashed_buckets(entry);
    uint32_t count = 0;
    do {
        for (int lane = 0; lane < FST_LANES; lane++) {
            if (!(entry.extent >> lane & 1) || bucket->labels[lane] == FST_NO_LABEL) continue;
            if (out_arcs) out_arcs[count] = fst_lane(bucket, lane);
            count++;
        }
    } while (++bucket < end);
    if (!machine->repeat_offsets || state == FST_NO_STATE) return count;
    const fst_arc *repeats = machine->repeats.items;
    uint32_t first = machine->repeat_offsets[state];
    uint32_t repeat_count = machine->repeat_offsets[state + 1] - first;
    if (out_arcs) memcpy(out_arcs + count, repeats + first, repeat_count * sizeof(fst_arc));
    return count + repeat_count;
}

uint32_t fst_count_arcs(const fst *machine, int32_t state) {
    return gather_arcs(machine, state, NULL);
}

uint32_t fst_copy_arcs(const fst *machine, int32_t state, fst_arc *out_arcs) {
    uint32_t count = gather_arcs(machine, state, out_arcs);
    const fst_arc *sorted = sort_arcs(out_arcs, count);
    if (sorted != out_arcs) memcpy(out_arcs, sorted, count * sizeof(fst_arc));
    return count;
}

const symbol_table *fst_symbols(const fst *machine, bool is_input) {
    const symbol_table *named = is_input ? &machine->input_symbols : &machine->output_symbols;
    const symbol_table *other = is_input ? &machine->output_symbols : &machine->input_symbols;
    if (named->is_present) return named;
    return other->is_present && machine->table.is_acceptor ? other : NULL;
}

void fst_destroy(oph_call *call, void *instance) {
    fst *machine = instance;
    oph_free(call, machine->table_memory.memory);
    oph_free(call, machine->final_weights);
    oph_free(call, machine->repeats.items);
    oph_free(call, machine->repeat_offsets);
    symbols_clear(call, &machine->input_symbols);
    symbols_clear(call, &machine->output_symbols);
    search_cache_clear(call, &machine->search);
    oph_free(call, machine);
}

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

void fst_describe(oph_call *call, const void *instance, char *text, uint64_t capacity) {
    (void)call;
    const fst *machine = instance;
    int32_t states = machine->table.state_count;
    /* One label for each step is enough only if there are neither repeats nor epsilons. */
    const char *kind = machine->repeats.bytes   ? ", not deterministic"
                       : machine->epsilon_count ? ""
                                                : ", deterministic";
    char epsilons[48] = "";
    if (machine->epsilon_count) {
        (void)snprintf(epsilons, sizeof epsilons, ", %" PRId64 " input epsilon%s",
                       machine->epsilon_count, plural(machine->epsilon_count));
    }
    (void)snprintf(text, capacity, "%d state%s, %" PRId64 " arc%s%s%s", states, plural(states),
                   machine->arc_count, plural(machine->arc_count), kind, epsilons);
}

uint64_t fst_bytes(oph_call *call, const void *instance) {
    (void)call;
    const fst *machine = instance;
    uint64_t per_state = sizeof(float) + (machine->repeat_offsets ? sizeof(uint32_t) : 0);
    return sizeof(fst) + per_state * ((uint64_t)machine->table.state_count + 1) +
           machine->table_memory.bytes + machine->repeats.capacity + machine->search.bytes +
           symbols_bytes(&machine->input_symbols) + symbols_bytes(&machine->output_symbols);
}
