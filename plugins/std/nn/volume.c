/* Brings a window to three axes. */
#include "volume.h"

/* The kernels visit every tap, also those in the padding, and list them for each thread. */
enum { MOST_TAPS = 1 << 14 };

bool nn_volume_of(const nn_window *window, nn_volume *out_volume) {
    if (!simd_level_in_use()->slide || window->input_count == 0 || window->tap_count > MOST_TAPS)
        return false;
    const nn_axis unit = nn_identity_axis(1);
    *out_volume = (nn_volume){
        {unit, unit, unit}, window->input_count, window->output_count, window->tap_count};
    nn_axis *last = out_volume->axes + NN_COLUMNS;
    for (int32_t i = window->rank - 1; i >= 0; i--) {
        const nn_axis *axis = &window->axes[i];
        if (nn_axis_is_identity(axis) && (axis->input == 1 || nn_axis_is_identity(last))) {
            last->input *= axis->input;
            last->output *= axis->output;
            continue;
        }
        if (std_max(axis->stride, axis->dilation) > SIMD_LONGEST_STRIDE) return false;
        if (!nn_axis_is_unit(last)) {
            if (last == out_volume->axes) return false;
            last--;
        }
        *last = *axis;
    }
    return true;
}
