/* MelWeightMatrix. */
#include <math.h>

#include "basic/elements.h"
#include "basic/ops.h"
#include "basic/symbols.h"
#include "ops.h"

enum { BAND_COUNT, DFT_LENGTH, SAMPLE_RATE, LOWER_EDGE, UPPER_EDGE };

oph_code signal_mel_weights_infer(oph_call *call) {
    oph_dim bands, length, rate;
    STD_TRY(std_set_output_onnx_type(call, 0, call->attributes[0]));
    STD_TRY(std_input_size(call, BAND_COUNT, "num_mel_bins", 0, &bands));
    STD_TRY(std_input_size(call, DFT_LENGTH, "dft_length", 0, &length));
    STD_TRY(std_input_size(call, SAMPLE_RATE, "sample_rate", 1, &rate));
    STD_TRY(std_check_single(call, LOWER_EDGE, "lower_edge_hertz"));
    STD_TRY(std_check_single(call, UPPER_EDGE, "upper_edge_hertz"));
    const oph_dim bins = oph_dim_is_known(length) ? length / 2 + 1 : OPH_DIM_UNKNOWN;
    return std_set_output_shape(call, 0, 2, (oph_dim[]){bins, bands});
}

/* The corners of the triangles are evenly spaced in log(1 + hertz / 700). As in ONNX's reference,
 * the last one falls a step short of the upper edge, and each is rounded down to a bin. */
typedef struct corners {
    double first, step;
    double length, rate;
} corners;

static double bin_at(const corners *self, double hertz) {
    return floor((self->length + 1) * hertz / self->rate);
}

static int64_t corner(const corners *self, int64_t index) {
    return (int64_t)bin_at(self, 700 * expm1(self->first + (double)index * self->step));
}

oph_code signal_mel_weights(oph_call *call) {
    const oph_tensor *output = oph_output(call, 0);
    const int64_t bins = output->shape[0], bands = output->shape[1];
    const double lower = std_first_double(oph_input(call, LOWER_EDGE));
    const double upper = std_first_double(oph_input(call, UPPER_EDGE));
    corners points = {.first = log1p(lower / 700),
                      .length = std_first_double(oph_input(call, DFT_LENGTH)),
                      .rate = std_first_double(oph_input(call, SAMPLE_RATE))};
    points.step = (log1p(upper / 700) - points.first) / ((double)bands + 2);
    if (!(lower >= 0 && lower <= upper && bin_at(&points, upper) < (double)bins + 1)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "the edges are %g and %g Hz, but must rise from 0 to at most half of "
                        "\"sample_rate\", which is %g",
                        lower, upper, points.rate);
    }
    if (bands == 0) return OPH_OK;
    double *weights = std_draft_as(call, output, OPH_FLOAT64);
    if (!weights) return OPH_OUT_OF_MEMORY;
    poller poll = {.call = call};
    for (int64_t band = 0; band < bands; band++) {
        const int64_t left = corner(&points, band), peak = corner(&points, band + 1);
        const int64_t right = corner(&points, band + 2);
        for (int64_t bin = 0; bin < bins; bin++) {
            STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
            const int64_t foot = bin < peak ? left : right;
            const bool on_slope = bin > left && bin < right && bin != peak;
            weights[bin * bands + band] =
                on_slope ? (double)(bin - foot) / (double)(peak - foot) : bin == peak;
        }
    }
    return std_commit(call, OPH_FLOAT64, weights, output);
}
