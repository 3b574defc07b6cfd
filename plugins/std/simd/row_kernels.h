/* Sums, normalization and softmax of one row, over the primitives of a vector level. */

/* A long row is summed in runs, whose totals are float64, so that rounding does not build up. */
enum { RUN = 2048 };

INLINE int64_t end_of_run(int64_t first, int64_t count) {
    return count - first < RUN ? count : first + RUN;
}

INLINE float sum_run(const float *x, int64_t count) {
    floats even = splat(0), odd = splat(0);
    int64_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even += load(x + i);
        odd += load(x + i + LANES);
    }
    for (; i < count; i += LANES) even += load_up_to(x + i, count - i, 0);
    return sum_of_lanes(even + odd);
}

KERNEL double sum_row(const float *x, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i += RUN) sum += sum_run(x + i, end_of_run(i, count) - i);
    return sum;
}

KERNEL void standardize_row(const float *x, float *y, int64_t count, float mean, float factor,
                            float bias) {
    for (int64_t i = 0; i < count; i += LANES) {
        const floats centred = load_up_to(x + i, count - i, 0) - mean;
        store_up_to(y + i, count - i, multiply_add(centred, splat(factor), splat(bias)));
    }
}

KERNEL void normalize_row(const float *x, const float *scale, const float *bias, float *y,
                          int64_t count, float epsilon, double *out_mean, double *out_factor) {
    const float mean = (float)(sum_row(x, count) / (double)count);
    double total = 0;
    for (int64_t i = 0; i < count;) {
        floats squares = splat(0);
        for (const int64_t end = end_of_run(i, count); i < end; i += LANES) {
            const floats centred = load_up_to(x + i, end - i, mean) - mean;
            squares = multiply_add(centred, centred, squares);
        }
        total += sum_of_lanes(squares);
    }
    const float factor = 1 / sqrtf((float)(total / (double)count) + epsilon);
    for (int64_t i = 0; i < count; i += LANES) {
        const int64_t left = count - i;
        const floats standard = (load_up_to(x + i, left, 0) - mean) * factor;
        const floats shift = bias ? load_up_to(bias + i, left, 0) : splat(0);
        const floats gain = scale ? load_up_to(scale + i, left, 0) : splat(1);
        store_up_to(y + i, left, multiply_add(standard, gain, shift));
    }
    *out_mean = mean;
    *out_factor = factor;
}

/* For x up to zero. It gives zero without underflowing, which is slow on many processors and which
 * every masked score of attention would do. */
INLINE floats exp_or_zero(floats x) {
    const floats least = splat(-87);
    const exp_parts parts = split_exp(larger(least, x));
    return if_less(x, least, splat(0), times_power_of_two(parts.fraction + 1, parts.exponent));
}

KERNEL void softmax_row(const float *x, float *y, int64_t count, bool logarithm) {
    floats peaks = splat(-INFINITY);
    for (int64_t i = 0; i < count; i += LANES)
        peaks = larger(peaks, load_up_to(x + i, count - i, -INFINITY));
    const float peak = largest_lane(peaks);

    floats of_peaks = splat(0);
    double total = 0;
    for (int64_t i = 0; i < count;) {
        floats of_others = splat(0);
        for (const int64_t end = end_of_run(i, count); i < end; i += LANES) {
            const floats gap = load_up_to(x + i, end - i, -INFINITY) - peak,
                         term = exp_or_zero(gap);
            if (logarithm) {
                of_peaks += if_less(gap, splat(0), splat(0), term);
                of_others += if_less(gap, splat(0), term, splat(0));
            } else {
                store_up_to(y + i, end - i, term);
                of_others += term;
            }
        }
        total += sum_of_lanes(of_others);
    }
    const float sum = (float)total;
    if (logarithm)
        standardize_row(x, y, count, peak, 1, -log1pf(sum_of_lanes(of_peaks) - 1 + sum));
    else
        standardize_row(y, y, count, 0, 1 / sum, 0);
}

KERNEL void softmax_columns(const float *x, float *y, int64_t rows, int64_t columns,
                            int64_t stride) {
    for (int64_t j = 0; j < columns; j += LANES) {
        const int64_t left = columns - j, end = j + rows * stride;
        floats peak = splat(-INFINITY), sum = splat(0);
        for (int64_t i = j; i < end; i += stride) peak = larger(peak, load_up_to(x + i, left, 0));
        for (int64_t i = j; i < end; i += stride) {
            const floats term = exp_or_zero(load_up_to(x + i, left, 0) - peak);
            store_up_to(y + i, left, term);
            sum += term;
        }
        const floats factor = 1 / sum;
        for (int64_t i = j; i < end; i += stride)
            store_up_to(y + i, left, load_up_to(y + i, left, 0) * factor);
    }
}
