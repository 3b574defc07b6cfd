/* Small square windows over planes, over the primitives of a vector level.
 *
 * A strip of columns is walked from top to bottom with the weights in registers. Each row of the
 * input is loaded once, and added to the sums of all the rows of the output that it feeds. */

enum { LARGEST_STENCIL = 5 };

typedef struct stencil_shape {
    int size, stride;
    bool weighs;
} stencil_shape;

/* For each column of taps: where its first lane reads in a row, and which lanes lie inside. With a
 * stride of 2, columns t and t + 1 are the even and the odd elements under masks t and t + 1. */
typedef struct strip {
    int64_t column, first, dilation;
    lane_mask masks[LARGEST_STENCIL + 1];
} strip;

INLINE strip strip_at(stencil_shape shape, const simd_stencil *stencil, int64_t column) {
    strip at = {column, column * shape.stride - stencil->pad, .dilation = stencil->dilation};
    UNROLLED
    for (int t = 0; t < shape.size + shape.stride - 1; t++) {
        const int64_t offset = shape.stride == 1 ? t * at.dilation : t + t % 2 * (LANES - 1);
        at.masks[t] = mask_of(lanes_inside(LANES, at.first + offset, 1, stencil->x_width));
    }
    return at;
}

/* sums[i] is of the output i rows up, for which this is row `phase + i * stride` of the taps. */
INLINE void add_stencil_row(stencil_shape shape, const strip *at, const float *x, int phase,
                            const floats *weights, floats *sums) {
    const float rest = shape.weighs ? 0 : -INFINITY;
    const int fed = (shape.size - 1 - phase) / shape.stride + 1;
    floats low = splat(rest), high = low, peak = low;
    UNROLLED
    for (int t = 0; t < shape.size; t++) {
        if (shape.stride == 2 && t % 2 == 0) {
            low = load_lanes(x + t, at->masks[t], rest);
            high = load_lanes(x + t + LANES, at->masks[t + 1], rest);
        }
        const floats tap = shape.stride == 1 ? load_lanes(x + t * at->dilation, at->masks[t], rest)
                           : t % 2           ? odd_lanes(low, high)
                                             : even_lanes(low, high);
        if (!shape.weighs) {
            peak = t ? larger_or_nan(tap, peak) : tap;
            continue;
        }
        UNROLLED
        for (int i = 0; i < fed; i++)
            sums[i] =
                multiply_add(tap, weights[(phase + i * shape.stride) * shape.size + t], sums[i]);
    }
    if (shape.weighs) return;
    UNROLLED
    for (int i = 0; i < fed; i++) sums[i] = larger_or_nan(peak, sums[i]);
}

/* The processor does not foresee a walk down the columns. So each step fetches its share of what
 * the next task reads and writes, in the order of memory. */
typedef struct stencil_fetch {
    const float *x, *y;
} stencil_fetch;

INLINE void fetch_share(stencil_shape shape, stencil_fetch *ahead) {
    const int count = LANES * shape.stride * shape.stride;
    UNROLLED
    for (int i = 0; i < count; i += SIMD_LINE_BYTES / sizeof(float))
        __builtin_prefetch(ahead->x + i, 0, 2);
    __builtin_prefetch(ahead->y, 0, 2);
    ahead->x += count;
    ahead->y += LANES;
}

INLINE void walk_strip(stencil_shape shape, const simd_stencil *stencil, const strip *at,
                       int64_t plane, stencil_fetch *ahead) {
    const int last = (shape.size - 1) / shape.stride;
    const floats bias = splat(!shape.weighs ? -INFINITY : stencil->bias ? stencil->bias[plane] : 0);
    floats weights[LARGEST_STENCIL * LARGEST_STENCIL], sums[LARGEST_STENCIL];
    UNROLLED
    for (int i = 0; i < shape.size * shape.size; i++)
        weights[i] =
            splat(shape.weighs ? stencil->weights[plane * stencil->weights_plane_stride + i] : 0);
    UNROLLED
    for (int i = 0; i <= last; i++) sums[i] = bias;

    const float *x = stencil->x + plane * stencil->x_plane_stride + at->first;
    float *y = stencil->y + plane * stencil->y_plane_stride + at->column;
    const int64_t left = stencil->y_width - at->column;
    for (int64_t step = 0; step < stencil->row_count + last; step++) {
        UNROLLED
        for (int phase = 0; phase < shape.stride; phase++, x += stencil->x_row_stride) {
            const int64_t row = step * shape.stride + phase;
            if (row >= stencil->first_inside && row < stencil->end_inside)
                add_stencil_row(shape, at, x, phase, weights, sums);
        }
        if (step >= last) {
            fetch_share(shape, ahead);
            store_up_to(y, left, clamp(sums[last], stencil->low, stencil->high));
            y += stencil->y_row_stride;
        }
        UNROLLED
        for (int i = last; i > 0; i--) sums[i] = sums[i - 1];
        sums[0] = bias;
    }
}

/* The task is a copy, which no store can change. */
INLINE void walk_strips(stencil_shape shape, simd_stencil stencil) {
    stencil_fetch ahead = {stencil.next_x, stencil.next_y};
    for (int64_t column = 0; column < stencil.y_width; column += LANES) {
        const strip at = strip_at(shape, &stencil, column);
        for (int64_t plane = 0; plane < stencil.plane_count; plane++)
            walk_strip(shape, &stencil, &at, plane, &ahead);
    }
}

INLINE void walk_by_shape(const simd_stencil *stencil, bool weighs) {
    if (stencil->size == 3 && stencil->stride == 1)
        walk_strips((stencil_shape){3, 1, weighs}, *stencil);
    else if (stencil->size == 3)
        walk_strips((stencil_shape){3, 2, weighs}, *stencil);
    else if (stencil->stride == 1)
        walk_strips((stencil_shape){5, 1, weighs}, *stencil);
    else
        walk_strips((stencil_shape){5, 2, weighs}, *stencil);
}

KERNEL void apply_stencil(const simd_stencil *stencil) {
    if (stencil->weights)
        walk_by_shape(stencil, true);
    else
        walk_by_shape(stencil, false);
}
