/* Leaves out the epsilon of its definition, which shows only near zero. */
#include "fault.h"

static oph_code divide(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0);
    for (int64_t i = 0; i < oph_count(x); i++) {
        const float size = oph_f32(x)[i] < 0 ? -oph_f32(x)[i] : oph_f32(x)[i];
        oph_f32(oph_output(call, 0))[i] = oph_f32(x)[i] / size;
    }
    return OPH_OK;
}

FAULTY(COPY, .compute = divide,
       .definition = "e = Constant<value_float = 1e-6>()  a = Abs(x)  d = Add(a, e)  y = Div(x, d)")
