/* The definitions of gated activations, and of layers that are made of products and pools. */
#include <string.h>

#include "basic/symbols.h"
#include "ops.h"

// clang-format off

/* ---- Gated activations ---- */

/* `activation` makes `gate` from `a`. */
static oph_code gated(oph_call *call, const char *header, const char *activation,
                      const char **out_definition) {
    def_text text = {.call = call};
    def_add(&text, "%s", header);
    def_widen(&text, "a", 0, "A");
    def_widen(&text, "b", 1, "B");
    def_add(&text, "%s y = Mul(gate, b) ", activation);
    def_narrow(&text, "Y", "y", 0, "A");
    return def_finish(&text, out_definition);
}

oph_code def_geglu(oph_call *call, const char **out_definition) {
    return gated(call, "", "gate = Gelu<approximate = @approximate>(a)", out_definition);
}

oph_code def_swiglu(oph_call *call, const char **out_definition) {
    return gated(call, OPSET(24), "gate = Swish<alpha = @alpha>(a)", out_definition);
}

/* ---- CausalConvWithState ---- */

enum { INPUT, WEIGHT, BIAS, PAST_STATE };
enum { ACTIVATION, DILATION }; /* the second came with version 29 */

static const char *const activations[] = {"none", "silu", "swish", NULL};

oph_code def_causal_conv_infer(oph_call *call) {
    const oph_type *input = oph_input_type(call, INPUT), *weight = oph_input_type(call, WEIGHT);
    const oph_type *past = oph_input_type(call, PAST_STATE);
    if (call->attribute_count > DILATION) STD_TRY(std_check_attribute(call, DILATION, 1, INT64_MAX));
    if (weight->dims[2] == 0)
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"weight\" has a kernel of size 0");
    oph_dim state[] = {input->dims[0], input->dims[1], OPH_DIM_UNKNOWN};
    if (oph_dim_is_known(weight->dims[2])) {
        STD_TRY(std_dim_multiply(call, weight->dims[2] - 1,
                                 std_int_attribute_or(call, "dilation", 1), &state[2]));
    }
    if (past && std_dims_differ(past->dims[2], state[2])) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"past_state\" has shape %s, but the kernel needs %s",
                        oph_shape_text(call, 3, past->dims), oph_shape_text(call, 3, state));
    }
    return oph_set_output_shape(call, 1, 3, state);
}

/* The windows are gathered as [batch, channels, taps, length], since Conv would need the number of
 * channels as an attribute, and a length above 0. */
oph_code def_causal_conv(oph_call *call, const char **out_definition) {
    int32_t activation;
    STD_TRY(std_choose_attribute(call, ACTIVATION, activations, &activation));
    def_text text = {.call = call};
    def_add(&text, INTEGERS(zero, 0) INTEGERS(one, 1) INTEGERS(time_axis, 2) "%s"
                   SIZE_OF(length, input, 2, 3) SIZE_OF(taps, weight, 2, 3)
                   "gaps = Sub(taps, one) reach = Mul(gaps, dilation) %s"
                   "end = Add(length, reach) "
                   "present_state = Slice(samples, length, end, time_axis) ",
            call->attribute_count > DILATION ? INTEGER(dilation, @dilation) : INTEGER(dilation, 1),
            oph_input_type(call, PAST_STATE)
                ? "samples = Concat<axis = 2>(past_state, input) "
                : "pads = Concat<axis = 0>(reach, zero) "
                  "samples = Pad(input, pads, \"\", time_axis) ");
    def_widen(&text, "x", INPUT, "samples");
    def_add(&text, "times = Range(zero, length, one) tap_numbers = Range(zero, taps, one) "
                   "delays = Mul(tap_numbers, dilation) column = Unsqueeze(delays, one) "
                   "places = Add(column, times) windows = Gather<axis = 2>(x, places) "
                   "w = CastLike(weight, x) rows = MatMul(w, windows) "
                   "sums = Squeeze(rows, time_axis) %s %s",
            oph_input_type(call, BIAS)
                ? "b = CastLike(bias, x) shifts = Unsqueeze(b, one) z = Add(sums, shifts) "
                : "z = Identity(sums) ",
            activation ? "gate = Sigmoid(z) y = Mul(z, gate) " : "y = Identity(z) ");
    def_narrow(&text, "output", "y", INPUT, "input");
    return def_finish(&text, out_definition);
}

/* ---- GroupedMatMul ---- */

/* Every token meets every group, which takes far less memory than a matrix for each token. */
oph_code def_grouped_matmul(oph_call *call, const char **out_definition) {
    enum { GROUP_BIAS = 3 };
    def_text text = {.call = call};
    def_add(&text, "w = %s(weights) by_group = MatMul(input, w) "
                   "by_token = Transpose<perm = [1, 0, 2]>(by_group) all = %s "
                   INTEGERS(last_axis, -1) "tuples = Unsqueeze(group_indices, last_axis) "
                   "output = GatherND<batch_dims = 1>(all, tuples)",
            oph_int_attribute(call, 0) ? "Transpose<perm = [0, 2, 1]>" : "Identity",
            oph_input_type(call, GROUP_BIAS) ? "Add(by_token, bias)" : "Identity(by_token)");
    return def_finish(&text, out_definition);
}

/* ---- LpPool ---- */

oph_code def_lp_pool_infer(oph_call *call) {
    return std_check_attribute(call, 0, 1, INT64_MAX);
}

/* A sum is a mean times the window's size, but where `ceil_mode` overhangs the pads. So the image is
 * lengthened with zeros instead, and the result is cut to the shape that `ceil_mode` gives. */
oph_code def_lp_pool(oph_call *call, const char **out_definition) {
    const oph_attribute *strides = oph_find_attribute(call, "strides");
    const char *padding = oph_find_attribute(call, "auto_pad")->strings[0].data;
    const bool overhangs = std_int_attribute_or(call, "ceil_mode", 0) && strides &&
                           strides->count > 0 && strncmp(padding, "SAME", strlen("SAME")) != 0;
    const char *dilations = oph_find_attribute(call, "dilations") ? ", dilations = @dilations" : "";
#define WINDOW "auto_pad = @auto_pad, kernel_shape = @kernel_shape, pads = @pads, strides = @strides"
    def_text text = {.call = call};
    def_add(&text, AS_FLOAT64(x, X) WHOLE(p, @p, x) "sizes = Abs(x) powers = Pow(sizes, p) ");
    if (overhangs) {
        def_add(&text, "strides = Constant<value_ints = @strides>() "
                       INTEGER(one, 1) INTEGER(two, 2) RANK_OF(rank, x)
                       "axes = Range(two, rank, one) after = Sub(strides, one) "
                       "before = Sub(after, after) pads = Concat<axis = 0>(before, after) "
                       "longer = Pad(powers, pads, \"\", axes) "
                       "all = AveragePool<" WINDOW "%s, count_include_pad = 1>(longer) "
                       "model = AveragePool<" WINDOW "%s, ceil_mode = 1>(X) "
                       "ends = Shape<start = 2>(model) means = Slice(all, before, ends, axes) ",
                dilations, dilations);
    } else {
        def_add(&text, "means = AveragePool<" WINDOW "%s, count_include_pad = 1>(powers) ", dilations);
    }
    def_add(&text, "kernel = Constant<value_ints = @kernel_shape>() " AS_FLOAT64(sides, kernel)
                   "taps = ReduceProd(sides) sums = Mul(means, taps) "
                   "inverse = Reciprocal(p) y = Pow(sums, inverse) Y = CastLike(y, X)");
    return def_finish(&text, out_definition);
}

// clang-format on
