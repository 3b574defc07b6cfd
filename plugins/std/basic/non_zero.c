/* NonZero. */
#include "elements.h"
#include "ops.h"

oph_code std_non_zero_infer(oph_call *call) {
    int32_t rank = oph_input_type(call, 0)->rank;
    if (rank == OPH_RANK_UNKNOWN) return OPH_OK;
    return std_set_output_shape(call, 0, 2, (oph_dim[]){rank, OPH_DIM_UNKNOWN});
}

static const uint8_t *truth_of(oph_call *call, const oph_tensor *input) {
    if (input->dtype != OPH_STRING) return std_elements_as(call, input, OPH_BOOL);
    const int64_t count = oph_count(input);
    uint8_t *truth = std_scratch(call, count, 1);
    for (int64_t i = 0; truth && i < count; i++) truth[i] = oph_strings(input)[i].length > 0;
    return truth;
}

oph_code std_non_zero(oph_call *call) {
    const oph_tensor *input = oph_input(call, 0);
    const int64_t count = oph_count(input);
    const uint8_t *truth = truth_of(call, input);
    if (!truth) return OPH_OUT_OF_MEMORY;
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) found += truth[i] != 0;
    const oph_tensor *output = oph_allocate_output(call, 0, 2, (int64_t[]){input->rank, found});
    if (!output) return OPH_FAILED;
    poller poll = {.call = call};
    for (int64_t i = 0, column = 0; i < count; i++) {
        if (!truth[i]) continue;
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK * (int64_t)input->rank));
        int64_t rest = i;
        for (int32_t axis = input->rank - 1; axis >= 0; axis--) {
            oph_i64(output)[axis * found + column] = rest % input->shape[axis];
            rest /= input->shape[axis];
        }
        column++;
    }
    return OPH_OK;
}
