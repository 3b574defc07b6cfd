/* Its shape function does arithmetic on a dimension that may not be known. */
#include "fault.h"

static oph_code infer(oph_call *call) {
    oph_dim length = oph_input_type(call, 0)->dims[0] % 2 + 1;
    return oph_set_output_shape(call, 0, 1, &length);
}

static oph_code compute(oph_call *call) {
    memset(oph_output(call, 0)->data, 0, oph_bytes(oph_output(call, 0)));
    return OPH_OK;
}

FAULTY("Faulty(x: float32[N]) -> (y: float32[?])", .compute = compute, .infer = infer)
