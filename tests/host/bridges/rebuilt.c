/* A plugin that is built again with one change: to a kernel, to what a gradient op takes, to a
 * shape function or to a signature. */
#include <ophost/plugin.h>
#include <string.h>

#ifndef SLOPE
#define SLOPE 2
#endif
#ifndef SOURCE
#define SOURCE x
#endif
#ifndef LENGTH
#define LENGTH 2
#endif
#ifndef RESULT
#define RESULT float32
#endif

#define QUOTE(word) #word
#define TEXT(macro) QUOTE(macro)

static oph_code square(oph_call *call) {
    float x = *oph_f32(oph_input(call, 0));
    *oph_f32(oph_output(call, 0)) = x * x;
    return OPH_OK;
}

static oph_code square_grad(oph_call *call) {
    float source = *oph_f32(oph_input(call, 0));
    *oph_f32(oph_output(call, 0)) = SLOPE * source * *oph_f32(oph_input(call, 1));
    return OPH_OK;
}

static oph_code infer_zeros(oph_call *call) {
    return oph_set_output_shape(call, 0, 1, (const oph_dim[]){LENGTH});
}

static oph_code zeros(oph_call *call) {
    memset(oph_output(call, 0)->data, 0, (size_t)oph_bytes(oph_output(call, 0)));
    return OPH_OK;
}

static const oph_op square_op = {.size = sizeof(oph_op),
                                 .signature = "Square(x: float32[1]) -> (y: float32[1])",
                                 .compute = square,
                                 .gradient = "SquareGrad"};
static const oph_op square_grad_op = {
    .size = sizeof(oph_op),
    .signature =
        "SquareGrad(" TEXT(SOURCE) ": float32[1], y_grad: float32[1]) -> (x_grad: float32[1])",
    .compute = square_grad};
static const oph_op zeros_op = {.size = sizeof(oph_op),
                                .signature = "Zeros(x: float32) -> (y: " TEXT(RESULT) "[?])",
                                .infer = infer_zeros,
                                .compute = zeros};

OPH_PLUGIN("rebuilt", &square_op, &square_grad_op, &zeros_op)
