/* The definitions of the normalizations that have no kernel of their own. */
#include <inttypes.h>

#include "basic/ops.h"
#include "basic/symbols.h"
#include "ops.h"

enum { X, SCALE };

/* Makes `x` from `X`. A `stash_type` may ask for float64, but never lowers the precision. */
static void stash(def_text *text) {
    enum { ONNX_FLOAT64 = 11 };
    if (std_int_attribute_or(text->call, "stash_type", 1) == ONNX_FLOAT64)
        def_add(text, AS_FLOAT64(x, X));
    else
        def_widen(text, "x", X, "X");
}

oph_code def_rms_normalization_infer(oph_call *call) {
    const oph_type *x = oph_input_type(call, X);
    STD_TRY(std_axis_infer(call));
    if (x->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    return std_check_broadcast(call, "scale", oph_input_type(call, SCALE), x->rank, x->dims);
}

oph_code def_group_normalization_infer(oph_call *call) {
    const oph_type *x = oph_input_type(call, X);
    STD_TRY(std_check_attribute(call, 0, 1, INT32_MAX));
    const int64_t groups = oph_int_attribute(call, 0);
    if (x->rank < 2 || !oph_dim_is_known(x->dims[1]) || x->dims[1] % groups == 0) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"X\" has %" PRId64
                    " channels, but needs a multiple of \"num_groups\", %" PRId64,
                    x->dims[1], groups);
}

oph_code def_lrn_infer(oph_call *call) {
    return std_check_attribute(call, 0, 1, INT32_MAX);
}

oph_code def_lp_normalization_infer(oph_call *call) {
    STD_TRY(std_check_attribute(call, 0, 1, 2));
    return std_axis_infer(call);
}

// clang-format off

oph_code def_rms_normalization(oph_call *call, const char **out_definition) {
    def_text text = {.call = call};
    stash(&text);
    const int32_t rank = oph_input_type(call, X)->rank;
    def_add(&text, "axes = Constant<value_ints = [");
    for (int32_t axis = std_front_axis(oph_int_attribute(call, 0), rank); axis < rank; axis++)
        def_add(&text, "%d%s", axis - rank, axis < rank - 1 ? ", " : "]>() ");
    def_add(&text, "squares = Mul(x, x) mean = ReduceMean(squares, axes) "
                   REAL(epsilon, @epsilon, x)
                   "raised = Add(mean, epsilon) root = Sqrt(raised) normalized = Div(x, root) "
                   "narrow = CastLike(normalized, scale) Y = Mul(narrow, scale)");
    return def_finish(&text, out_definition);
}

/* Version 18 has a scale and a bias for each group, and no `stash_type`. */
oph_code def_group_normalization(oph_call *call, const char **out_definition) {
    def_text text = {.call = call};
    stash(&text);
    def_add(&text, "by_group = Constant<value_ints = [0, %" PRId64 ", -1]>() ",
            oph_int_attribute(call, 0));
    def_add(&text, "groups = Reshape(x, by_group) " REAL(one, 1.0, x)
                   "normalized = LayerNormalization<epsilon = @epsilon>(groups, one) "
                   "narrow = CastLike(normalized, X) shape = Shape(X) %s",
            oph_find_attribute(call, "stash_type")
                ? "image = Reshape<allowzero = 1>(narrow, shape) "
                  INTEGERS(by_channel, 0, 0, -1) "rows = Reshape(image, by_channel) "
                : "rows = Identity(narrow) ");
    def_add(&text, INTEGERS(last_axis, -1)
                   "factors = Unsqueeze(scale, last_axis) shifts = Unsqueeze(bias, last_axis) "
                   "scaled = Mul(rows, factors) shifted = Add(scaled, shifts) "
                   "Y = Reshape<allowzero = 1>(shifted, shape)");
    return def_finish(&text, out_definition);
}

/* The channels become the rows of an image, down which a pool takes the mean. Exp and Log have
 * vector code, which Pow has not, but they serve only where the base is sure to be positive. */
oph_code def_lrn(oph_call *call, const char **out_definition) {
    enum { SIZE, ALPHA, BETA, BIAS };
    const int64_t size = oph_int_attribute(call, SIZE);
    const bool is_positive =
        oph_float_attribute(call, ALPHA) >= 0 && oph_float_attribute(call, BIAS) > 0;
    def_text text = {.call = call};
    def_widen(&text, "x", X, "X");
    def_add(&text, INTEGERS(new_axis, 1) INTEGERS(by_channel, 0, 0, 0, -1)
                   "squares = Mul(x, x) deeper = Unsqueeze(squares, new_axis) "
                   "image = Reshape(deeper, by_channel) "
                   "pooled = AveragePool<kernel_shape = [%" PRId64 ", 1], "
                   "pads = [%" PRId64 ", 0, %" PRId64 ", 0], count_include_pad = 1>(image) "
                   "shape = Shape(x) means = Reshape<allowzero = 1>(pooled, shape) "
                   REAL(alpha, @alpha, x) REAL(beta, @beta, x) REAL(bias, @bias, x)
                   "scaled = Mul(means, alpha) base = Add(scaled, bias) %s y = Div(x, powers) ",
            size, (size - 1) / 2, size / 2,
            is_positive ? "logs = Log(base) exponents = Mul(logs, beta) powers = Exp(exponents)"
                        : "powers = Pow(base, beta)");
    def_narrow(&text, "Y", "y", X, "X");
    return def_finish(&text, out_definition);
}

/* A lane of zeros stays so. */
oph_code def_lp_normalization(oph_call *call, const char **out_definition) {
    def_text text = {.call = call};
    def_add(&text, AS_FLOAT64(x, input) INTEGER(axis, @axis) "norms = ReduceL%" PRId64 "(x, axis) "
                   REAL(zero, 0.0, x) REAL(one, 1.0, x)
                   "is_zero = Equal(norms, zero) divisors = Where(is_zero, one, norms) "
                   "y = Div(x, divisors) output = CastLike(y, input)",
            oph_int_attribute(call, 0));
    return def_finish(&text, out_definition);
}

/* Without `spatial`, each element of an image has statistics of its own, as a channel has. */
oph_code def_early_batch_normalization(oph_call *call, const char **out_definition) {
    *out_definition = oph_int_attribute(call, 0) || oph_input_type(call, SCALE)->rank == 1
        ? "Y = BatchNormalization<epsilon = @epsilon>(X, scale, B, mean, var)"
        : INTEGERS(flat, -1) "x = Flatten(X) "
          "s = Reshape(scale, flat) b = Reshape(B, flat) "
          "m = Reshape(mean, flat) v = Reshape(var, flat) "
          "y = BatchNormalization<epsilon = @epsilon>(x, s, b, m, v) "
          "shape = Shape(X) Y = Reshape<allowzero = 1>(y, shape)";
    return OPH_OK;
}

// clang-format on
