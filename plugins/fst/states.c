/* OpenFstStateArcs and OpenFstStateCount: an FST's structure, for searches of one's own. */
#include "ops.h"

enum { PARENT, INPUT_LABELS, NEW_STATES, SCORES, OUTPUT_LABELS, OUTPUT_COUNT };

oph_code compute_state_count(oph_call *call) {
    const fst *machine = oph_input_resource(call, 0);
    *oph_i32(oph_output(call, 0)) = machine->table.state_count;
    return OPH_OK;
}

oph_code compute_state_arcs(oph_call *call) {
    const fst *machine = oph_input_resource(call, 0);
    const int32_t *states = oph_i32(oph_input(call, 1));
    int64_t count = oph_input(call, 1)->shape[0];
    TRY(check_parents(call, machine));

    int64_t total = 0, largest = 0;
    poller poll = {.call = call};
    for (int64_t i = 0; i < count; i++) {
        int64_t arc_count = fst_count_arcs(machine, states[i]);
        TRY(poll_after(&poll, LOOKUP_WORK + arc_count * (int64_t)sizeof(fst_arc)));
        total += arc_count;
        if (arc_count > largest) largest = arc_count;
    }
    const oph_tensor *outputs[OUTPUT_COUNT];
    TRY(allocate_columns(call, total, OUTPUT_COUNT, outputs));
    fst_arc *arcs = oph_scratch(call, (2 * largest + 1) * sizeof(fst_arc));
    if (!arcs) return OPH_FAILED;

    int64_t row = 0;
    for (int32_t i = 0; i < count; i++) {
        int64_t arc_count = fst_copy_arcs(machine, states[i], arcs);
        TRY(poll_after(&poll, LOOKUP_WORK * (1 + arc_count)));
        for (const fst_arc *arc = arcs; arc < arcs + arc_count; arc++, row++) {
            oph_i32(outputs[PARENT])[row] = i;
            oph_i32(outputs[INPUT_LABELS])[row] = arc->label;
            oph_i32(outputs[NEW_STATES])[row] = arc->next_state;
            oph_f32(outputs[SCORES])[row] = arc->weight;
            oph_i32(outputs[OUTPUT_LABELS])[row] = arc->output_label;
        }
    }
    return OPH_OK;
}
