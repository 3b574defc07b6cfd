/* The rows of a transformer: attention's weights and RMS normalization, over the primitives of a
 * vector level. */

INLINE floats masked_score(float *x, const float *mask, int64_t i, int64_t left) {
    floats score = load_up_to(x + i, left, -INFINITY);
    if (!mask) return score;
    score += load_up_to(mask + i, left, 0);
    store_up_to(x + i, left, score);
    return score;
}

INLINE float largest_score(float *x, const float *mask, int64_t count) {
    floats even = splat(-INFINITY), odd = even;
    int64_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = larger(even, masked_score(x, mask, i, LANES));
        odd = larger(odd, masked_score(x, mask, i + LANES, LANES));
    }
    for (; i < count; i += LANES) even = larger(even, masked_score(x, mask, i, count - i));
    return largest_lane(larger(even, odd));
}

KERNEL float mask_row(float *x, const float *mask, int64_t count) {
    return mask ? largest_score(x, mask, count) : largest_score(x, NULL, count);
}

/* As exp_or_zero, in fewer steps. Its error is as small beside the weight of the peak. */
INLINE floats weight_of(floats gap) {
    const floats least = splat(-125), t = gap * (float)M_LOG2E;
    return if_less(t, least, splat(0), two_to_the(larger(least, t)));
}

KERNEL float weigh_row(float *x, int64_t count, float largest) {
    const float peak = largest == -INFINITY ? 0 : largest;
    floats sums = splat(0);
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const floats term = weight_of(load(x + i) - peak);
        store(x + i, term);
        sums += term;
    }
    if (i < count) {
        const floats term = weight_of(load_first(x + i, count - i, -INFINITY) - peak);
        store_first(x + i, count - i, term);
        sums += term;
    }
    return sum_of_lanes(sums);
}

KERNEL void divide_by_rms_row(const float *x, const float *scale, float *y, int64_t count,
                              float epsilon) {
    double total = 0;
    for (int64_t i = 0; i < count;) {
        floats squares = splat(0);
        for (const int64_t end = end_of_run(i, count); i < end; i += LANES) {
            const floats value = load_up_to(x + i, end - i, 0);
            squares = multiply_add(value, value, squares);
        }
        total += sum_of_lanes(squares);
    }
    const float factor = 1 / sqrtf((float)(total / (double)count) + epsilon);
    for (int64_t i = 0; i < count; i += LANES) {
        const floats gain = scale ? load_up_to(scale + i, count - i, 0) : splat(1);
        store_up_to(y + i, count - i, load_up_to(x + i, count - i, 0) * factor * gain);
    }
}
