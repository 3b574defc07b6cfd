/* OpenFstArcs: every arc that matches, for FSTs that are not deterministic. */
#include <inttypes.h>

#include "ops.h"

enum { PARENT, NEW_STATES, SCORES, OUTPUT_LABELS, OUTPUT_COUNT };

typedef struct matches {
    fst_arc first;
    const fst_arc *repeats;
    int64_t count; /* the first included */
} matches;

static matches find_matches(const fst *machine, int32_t state, int32_t label) {
    matches found = {0};
    if (fst_find(&machine->table, state, label, &found.first)) {
        found.repeats = fst_find_repeats(machine, state, label, &found.count);
        found.count++;
    }
    return found;
}

oph_code compute_arcs(oph_call *call) {
    const fst *machine = oph_input_resource(call, 0);
    const int32_t *states = oph_i32(oph_input(call, 1));
    const int32_t *labels = oph_i32(oph_input(call, 2));
    int64_t count = oph_input(call, 1)->shape[0];
    if (count > INT32_MAX) {
        return oph_fail(call, OPH_LIMIT_EXCEEDED,
                        "\"states\" has %" PRId64 " items, but \"parent\" can count only to %d",
                        count, INT32_MAX);
    }
    TRY(check_states(call, machine));

    int64_t total = 0;
    poller poll = {.call = call};
    for (int64_t i = 0; i < count; i++) {
        TRY(poll_after(&poll, LOOKUP_WORK));
        total += find_matches(machine, states[i], labels[i]).count;
    }
    const oph_tensor *outputs[OUTPUT_COUNT];
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        outputs[i] = oph_allocate_output(call, i, 1, &total);
        if (!outputs[i]) return OPH_FAILED;
    }

    int64_t row = 0;
    for (int32_t i = 0; i < count; i++) {
        matches found = find_matches(machine, states[i], labels[i]);
        TRY(poll_after(&poll, LOOKUP_WORK + found.count * (int64_t)sizeof(fst_arc)));
        for (int64_t k = 0; k < found.count; k++, row++) {
            const fst_arc *arc = k ? &found.repeats[k - 1] : &found.first;
            oph_i32(outputs[PARENT])[row] = i;
            oph_i32(outputs[NEW_STATES])[row] = arc->next_state;
            oph_f32(outputs[SCORES])[row] = arc->weight;
            oph_i32(outputs[OUTPUT_LABELS])[row] = arc->output_label;
        }
    }
    return OPH_OK;
}
