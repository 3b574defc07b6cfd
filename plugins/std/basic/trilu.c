/* Trilu. */
#include "elements.h"
#include "ops.h"
#include "symbols.h"

oph_code std_trilu_infer(oph_call *call) {
    STD_TRY(std_check_rank(call, 0, "input", 2));
    return std_check_single(call, 1, "k");
}

oph_code std_trilu(oph_call *call) {
    const oph_tensor *input = oph_input(call, 0), *output = oph_output(call, 0);
    const int64_t count = oph_count(input), size = oph_dtype_size(input->dtype);
    if (count == 0) return OPH_OK;
    const int64_t rows = input->shape[input->rank - 2], columns = input->shape[input->rank - 1];
    const bool upper = oph_int_attribute(call, 0) != 0;
    int64_t diagonal = oph_input(call, 1) ? *oph_i64(oph_input(call, 1)) : 0;
    diagonal = std_min(std_max(diagonal, -rows), columns);
    std_move(output->data, input->data, count * size);
    poller poll = {.call = call};
    for (int64_t row = 0; row < count / columns; row++) {
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK + columns * size));
        int64_t edge = std_min(std_max(row % rows + diagonal + !upper, 0), columns);
        std_fill(std_at(output->data, row * columns + (upper ? 0 : edge), size),
                 std_zero(input->dtype), upper ? edge : columns - edge, size);
    }
    return OPH_OK;
}
