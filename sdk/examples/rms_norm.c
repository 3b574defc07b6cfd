/* RMS normalization in one pass, which takes the place of its nodes in a model such as Llama. */
#include <math.h>

#include <ophost/plugin.h>

enum { LANES = 16 }; /* separate sums, which a compiler can keep in vectors */

static inline float load(const void *data, int64_t i, int is_bfloat16) {
    return is_bfloat16 ? oph_bfloat16_load(((const uint16_t *)data)[i]) : ((const float *)data)[i];
}

static inline void normalize_rows(oph_call *call, int is_bfloat16) {
    const oph_tensor *x = oph_input(call, 0), *weight = oph_input(call, 1);
    const oph_tensor *y = oph_output(call, 0);
    const int64_t width = oph_count(weight), count = oph_count(x);
    for (int64_t row = 0; row < count; row += width) {
        float sums[LANES] = {0}, sum = 0;
        int64_t i = 0;
        for (; i + LANES <= width; i += LANES)
            for (int lane = 0; lane < LANES; lane++) {
                const float value = load(x->data, row + i + lane, is_bfloat16);
                sums[lane] += value * value;
            }
        for (; i < width; i++) sum += powf(load(x->data, row + i, is_bfloat16), 2);
        for (int lane = 0; lane < LANES; lane++) sum += sums[lane];

        const float factor = 1 / sqrtf(sum / (float)width + oph_float_attribute(call, 0));
        for (i = 0; i < width; i++) {
            const float result =
                load(x->data, row + i, is_bfloat16) * factor * load(weight->data, i, is_bfloat16);
            if (is_bfloat16)
                oph_u16(y)[row + i] = oph_bfloat16_store(result);
            else
                oph_f32(y)[row + i] = result;
        }
    }
}

static oph_code rms_norm(oph_call *call) {
    if (oph_input(call, 0)->dtype == OPH_BFLOAT16)
        normalize_rows(call, 1);
    else
        normalize_rows(call, 0);
    return OPH_OK;
}

/* PyTorch's two exporters differ in how they write the reciprocal. */
#define NODES(reciprocal)                                                                          \
    "one = Constant<value_float = 1.0>()  two = Constant<value_float = 2.0>()\n"                   \
    "last = Constant<value_ints = [-1]>()  epsilon = Constant<value_float = @epsilon>()\n"         \
    "wide = Cast<to = 1>(x)  squares = Pow(wide, two)  mean = ReduceMean(squares, last)\n"         \
    "raised = Add(mean, epsilon)  root = Sqrt(raised)  factor = " reciprocal "\n"                  \
    "normal = Mul(wide, factor)  narrow = CastLike(normal, x)  y = Mul(weight, narrow)"

/* An export at opset 23 has a node for it. */
#define ONE_NODE "<opset_import: [\"\" : 23]> y = RMSNormalization<epsilon = @epsilon>(x, weight)"

static const oph_op rms_norm_op = {
    .size = sizeof(oph_op),
    .signature = "RmsNorm<epsilon: float = 1e-6>(x: T[*S, D], weight: T[D]) -> (y: T[*S, D]) "
                 "where T: float32 | bfloat16",
    .doc = "Divides each row by its root mean square, and multiplies it by the weights.",
    .compute = rms_norm,
    .definition = NODES("Reciprocal(root)"),
    .spellings = (const char *const[]){NODES("Div(one, root)"), ONE_NODE, NULL},
    .flags = OPH_OP_REPLACES_DEFINITION,
    .in_place_inputs = 1,
};

OPH_PLUGIN("llama", &rms_norm_op)
