/* OpenFstArcs: every arc that matches, for FSTs that are not deterministic. */
#include "ops.h"

enum { PARENT, NEW_STATES, SCORES, OUTPUT_LABELS, OUTPUT_COUNT };

oph_code allocate_columns(oph_call *call, int64_t rows, int count, const oph_tensor **out_columns) {
    for (int i = 0; i < count; i++) {
        out_columns[i] = oph_allocate_output(call, i, 1, &rows);
        if (!out_columns[i]) return OPH_FAILED;
    }
    return OPH_OK;
}

oph_code compute_arcs(oph_call *call) {
    const fst *machine = oph_input_resource(call, 0);
    const int32_t *states = oph_i32(oph_input(call, 1));
    const int32_t *labels = oph_i32(oph_input(call, 2));
    int64_t count = oph_input(call, 1)->shape[0];
    TRY(check_parents(call, machine));

    int64_t total = 0;
    poller poll = {.call = call};
    for (int64_t i = 0; i < count; i++) {
        TRY(poll_after(&poll, LOOKUP_WORK));
        total += find_matches(machine, states[i], labels[i]).count;
    }
    const oph_tensor *outputs[OUTPUT_COUNT];
    TRY(allocate_columns(call, total, OUTPUT_COUNT, outputs));

    int64_t row = 0;
    for (int32_t i = 0; i < count; i++) {
        matches found = find_matches(machine, states[i], labels[i]);
        TRY(poll_after(&poll, LOOKUP_WORK + found.count * (int64_t)sizeof(fst_arc)));
        for (int64_t k = 0; k < found.count; k++, row++) {
            const fst_arc *arc = match_at(&found, k);
            oph_i32(outputs[PARENT])[row] = i;
            oph_i32(outputs[NEW_STATES])[row] = arc->next_state;
            oph_f32(outputs[SCORES])[row] = arc->weight;
            oph_i32(outputs[OUTPUT_LABELS])[row] = arc->output_label;
        }
    }
    return OPH_OK;
}
