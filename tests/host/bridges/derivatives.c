/* A plugin with one op for each way in which a bridge could get a derivative wrong. */
#include <ophost/plugin.h>

#define IN(index) oph_f64(oph_input(call, index))[i]
#define OUT(index) oph_f64(oph_output(call, index))[i]

/* A kernel that gives one formula for each element of its first output, and one for its second. */
#define KERNEL(name, first, second)                                                                \
    static oph_code name(oph_call *call) {                                                         \
        for (int64_t i = 0; i < oph_count(oph_input(call, 0)); i++) {                              \
            OUT(0) = (first);                                                                      \
            if (call->output_count > 1 && oph_output(call, 1)) OUT(1) = (second);                  \
        }                                                                                          \
        return OPH_OK;                                                                             \
    }

/* clang-format off */
KERNEL(cube, IN(0) * IN(0) * IN(0), 0)
KERNEL(cube_grad, 3 * IN(0) * IN(0) * IN(1), 0)
KERNEL(cube_grad_grad, 6 * IN(0) * IN(1) * IN(2), 3 * IN(0) * IN(0) * IN(2))
KERNEL(square, IN(0) * IN(0), 2 * IN(0))
KERNEL(product, IN(0) * IN(1), 0)
KERNEL(product_grad, IN(1) * IN(2), IN(0) * IN(2))
KERNEL(stretch, oph_float_attribute(call, 0) * IN(0), 0)
KERNEL(weigh, *oph_f64(call->attributes[0]->tensor) * IN(0), 0)
KERNEL(twice, 2 * IN(0), 3 * IN(0))
KERNEL(fivefold, 5 * IN(0), 0)
KERNEL(fork_grad, 2 * IN(0) + 3 * IN(1), 0)
/* clang-format on */

static oph_code sign(oph_call *call) {
    for (int64_t i = 0; i < oph_count(oph_input(call, 0)); i++)
        oph_i64(oph_output(call, 0))[i] = IN(0) > 0;
    return OPH_OK;
}

#define T ": float64[*S]"
#define OP(text, function, ...)                                                                    \
    &(const oph_op) {                                                                              \
        .size = sizeof(oph_op), .signature = (text), .compute = (function), __VA_ARGS__            \
    }

static const oph_op *const ops[] = {
    /* It has two derivatives, and no third. */
    OP("Cube(x" T ") -> (y" T ")", cube, .gradient = "CubeGrad"),
    OP("CubeGrad(x" T ", y_grad" T ") -> (x_grad" T ")", cube_grad, .gradient = "CubeGradGrad"),
    OP("CubeGradGrad(x" T ", y_grad" T ", x_grad_grad" T ") -> (x_grad" T ", y_grad_grad" T ")",
       cube_grad_grad, ),
    /* Nothing takes the gradient of `slope`, through which its second derivative goes. */
    OP("Square(x" T ") -> (y" T ", slope?" T ")", square, .gradient = "SquareGrad"),
    OP("SquareGrad(slope" T ", y_grad" T ") -> (x_grad" T ")", product,
       .gradient = "SquareGradGrad"),
    OP("SquareGradGrad(slope" T ", y_grad" T ", x_grad_grad" T ")"
       " -> (slope_grad" T ", y_grad_grad" T ")",
       product_grad, ),
    OP("Stretch<factor: float = 3>(x" T ") -> (y" T ")", stretch, .gradient = "StretchGrad"),
    OP("StretchGrad<factor: float = 100>(y_grad" T ") -> (x_grad" T ")", stretch, ),
    OP("Weigh<weight: tensor>(x" T ") -> (y" T ")", weigh, .gradient = "WeighGrad"),
    OP("WeighGrad<weight: tensor>(y_grad" T ") -> (x_grad" T ")", weigh, ),
    OP("Fork(x" T ") -> (y" T ", z" T ")", twice, .gradient = "ForkGrad"),
    OP("ForkGrad(y_grad" T ", z_grad" T ") -> (x_grad" T ")", fork_grad, ),
    /* The gradient op has a later version, which is not for this one. */
    OP("Twice(x" T ") -> (y" T ")", twice, .gradient = "TwiceGrad"),
    OP("TwiceGrad(y_grad" T ") -> (x_grad" T ")", twice, ),
    OP("TwiceGrad(y_grad" T ") -> (x_grad" T ")", fivefold, .since = 2),
    OP("Misfit(x" T ") -> (y" T ")", twice, .gradient = "MisfitGrad"),
    OP("MisfitGrad(y_grad" T ") -> (dx" T ")", twice, ),
    OP("IsPositive(x" T ") -> (y: int64[*S])", sign, ),
    NULL,
};

const oph_plugin *oph_plugin_entry(const oph_api *api) {
    static const oph_plugin plugin = {.size = sizeof plugin, .domain = "derivatives", .ops = ops};
    (void)api;
    return &plugin;
}
