/* Unfolding images and sliding windows over them, over the primitives of a vector level. */

/* What simd_lane_mask gives, in registers. */
typedef struct strided_mask {
    lane_mask low, high;
} strided_mask;

INLINE strided_mask strided_mask_of(uint32_t bits) {
    return (strided_mask){mask_of(bits), mask_of(bits >> LANES)};
}

INLINE floats load_strided(const float *x, int64_t stride, strided_mask mask, float rest) {
    if (stride > 2) return gather_lanes(x, stride, mask.low, rest);
    const floats low = load_lanes(x, mask.low, rest);
    return stride == 1 ? low : even_lanes(low, load_lanes(x + LANES, mask.high, rest));
}

/* ---- Unfolding ---- */

INLINE void unfold_by(simd_unfolding unfolding, int64_t stride) {
    const simd_move *end = unfolding.moves + unfolding.move_count;
    float *y = unfolding.y;
    for (int64_t plane = 0; plane < unfolding.plane_count; plane++) {
        const float *x = unfolding.x + plane * unfolding.plane_stride;
        for (const simd_move *move = unfolding.moves; move < end; move++, y += LANES) {
            floats lanes = load_strided(x + move->source, stride, strided_mask_of(move->mask), 0);
            while (!move->ends_vector) {
                move++;
                const strided_mask mask = strided_mask_of(move->mask);
                const floats more = load_strided(x + move->source, stride, mask, 0);
                lanes = (floats)((integers)lanes | (integers)more);
            }
            store(y, lanes);
        }
    }
}

KERNEL void unfold_planes(const simd_unfolding *unfolding) {
    if (unfolding->stride == 1)
        unfold_by(*unfolding, 1);
    else if (unfolding->stride == 2)
        unfold_by(*unfolding, 2);
    else
        unfold_by(*unfolding, unfolding->stride);
}

/* ---- Sliding ---- */

/* With these constant, the sums are registers, and each row of the input is loaded once for all the
 * rows of the output that it feeds. */
typedef struct slide_shape {
    int rows, height;
    int64_t stride;
    bool weighs;
} slide_shape;

/* Which of so many lanes lie inside a row of `width`, if the first is at `first`. */
INLINE uint32_t lanes_inside(int64_t lanes, int64_t first, int64_t stride, int64_t width) {
    if (first >= 0 && first + lanes * stride <= width) return simd_lane_mask(0, lanes, stride);
    const int64_t begin = first < 0 ? (stride - 1 - first) / stride : 0;
    const int64_t end =
        width - first < lanes * stride ? (width - first + stride - 1) / stride : lanes;
    return simd_lane_mask(begin, end, stride);
}

INLINE floats larger_or_nan(floats a, floats b) {
    return if_nan(a, a, larger(a, b));
}

/* Takes in one column of a pass's taps. */
INLINE void add_taps(slide_shape shape, const simd_slide *slide, const float *x, uint32_t rows,
                     strided_mask mask, const float *weights, floats *sums) {
    const int step = shape.height == 1 ? 1 : (int)shape.stride;
    floats column[SIMD_SLIDE_ROWS];
    UNROLLED
    for (int h = 0; h < shape.height; h++)
        column[h] = splat(shape.weighs ? weights[h * slide->taps] : 0);
    const int64_t row_stride = slide->x_row_stride;
    UNROLLED
    for (int r = 0; r < (shape.rows - 1) * step + shape.height; r++, x += row_stride) {
        if (__builtin_expect(!(rows >> r & 1), false)) continue;
        const floats tap = load_strided(x, shape.stride, mask, shape.weighs ? 0 : -INFINITY);
        UNROLLED
        for (int i = 0; i < shape.rows; i++) {
            const int h = r - i * step;
            if (h < 0 || h >= shape.height) continue;
            sums[i] =
                shape.weighs ? add_product(sums[i], tap, column[h]) : larger_or_nan(tap, sums[i]);
        }
    }
}

/* The processor does not foresee a walk across so many rows. So each vector fetches its share of
 * the rows that come next, in the order of memory. */
INLINE void fetch_next_rows(const float *x, int64_t row_stride, int64_t rows, int64_t column,
                            int64_t columns) {
    x += rows * (row_stride + column);
    for (int64_t i = 0; i < rows * columns; i += SIMD_LINE_BYTES / sizeof *x)
        __builtin_prefetch(x + i, 0, 2);
}

/* With a stride of 2, the odd elements of what one column of taps loads are the next column's. */
INLINE void add_pair_of_taps(slide_shape shape, const simd_slide *slide, const float *x,
                             uint32_t rows, strided_mask mask, const float *weights, floats *sums) {
    const int64_t row_stride = slide->x_row_stride, taps = slide->taps;
    UNROLLED
    for (int r = 0; r < (shape.rows - 1) * 2 + shape.height; r++, x += row_stride) {
        if (__builtin_expect(!(rows >> r & 1), false)) continue;
        const floats low = load_lanes(x, mask.low, 0), high = load_lanes(x + LANES, mask.high, 0);
        const floats even = even_lanes(low, high), odd = odd_lanes(low, high);
        UNROLLED
        for (int i = 0; i < shape.rows; i++) {
            const int h = r - 2 * i;
            if (h < 0 || h >= shape.height) continue;
            sums[i] = add_product(sums[i], even, splat(weights[h * taps]));
            sums[i] = add_product(sums[i], odd, splat(weights[h * taps + 1]));
        }
    }
}

INLINE void slide_vector(slide_shape shape, const simd_slide *slide, int64_t plane, int64_t j) {
    const float *x = slide->x + plane * slide->x_plane_stride;
    const float start = !shape.weighs ? -INFINITY : slide->bias ? slide->bias[plane] : 0;
    float *y = slide->y + plane * slide->y_plane_stride + j;
    if (shape.height > 1 && slide->fetches) {
        fetch_next_rows(
            x + slide->passes->source + (shape.height - shape.stride) * slide->x_row_stride,
            slide->x_row_stride, shape.rows * shape.stride, j * shape.stride, LANES * shape.stride);
        fetch_next_rows(y - j, slide->y_row_stride, shape.rows, j, LANES);
    }
    floats sums[SIMD_SLIDE_ROWS];
    UNROLLED
    for (int i = 0; i < shape.rows; i++) sums[i] = splat(start);
    for (int64_t t = 0; t < slide->taps; t++) {
        const int64_t first = j * shape.stride + t * slide->dilation - slide->pad;
        const bool pairs = shape.weighs && shape.height > 1 && shape.stride == 2 &&
                           slide->dilation == 1 && t + 1 < slide->taps;
        const strided_mask mask =
            strided_mask_of(pairs ? lanes_inside(2 * LANES, first, 1, slide->x_width)
                                  : lanes_inside(LANES, first, shape.stride, slide->x_width));
        for (const simd_pass *pass = slide->passes; pass < slide->passes + slide->pass_count;
             pass++) {
            const int64_t weight = plane * slide->weights_plane_stride + pass->weight + t;
            const float *weights = shape.weighs ? slide->weights + weight : NULL;
            if (pairs)
                add_pair_of_taps(shape, slide, x + pass->source + first, pass->rows, mask, weights,
                                 sums);
            else
                add_taps(shape, slide, x + pass->source + first, pass->rows, mask, weights, sums);
        }
        t += pairs;
    }
    const int64_t row_count = slide->row_count, row_stride = slide->y_row_stride;
    const int64_t left = slide->y_width - j;
    const float low = slide->low, high = slide->high;
    UNROLLED
    for (int i = 0; i < shape.rows; i++, y += row_stride)
        if (i < row_count) store_up_to(y, left, clamp(sums[i], low, high));
}

INLINE void slide_planes(slide_shape shape, const simd_slide *slide) {
    for (int64_t plane = 0; plane < slide->plane_count; plane++)
        for (int64_t j = 0; j < slide->y_width; j += LANES) slide_vector(shape, slide, plane, j);
}

INLINE void slide_by_stride(const simd_slide *slide, int rows, int height, bool weighs) {
    if (slide->stride == 1)
        slide_planes((slide_shape){rows, height, 1, weighs}, slide);
    else if (slide->stride == 2)
        slide_planes((slide_shape){rows, height, 2, weighs}, slide);
    else if (height == 1)
        slide_planes((slide_shape){rows, 1, slide->stride, weighs}, slide);
}

KERNEL void slide_window(const simd_slide *slide) {
    if (slide->height == 3 && !slide->weights)
        slide_by_stride(slide, SIMD_SLIDE_ROWS, 3, false);
    else if (slide->height == 3)

        slide_by_stride(slide, SIMD_SLIDE_ROWS, 3, true);
    else if (slide->height == 5)
        slide_by_stride(slide, SIMD_SLIDE_ROWS, 5, true);
    else if (slide->height == 7)
        slide_by_stride(slide, SIMD_SLIDE_ROWS, 7, true);
    else if (slide->weights && slide->row_count == 1)
        slide_by_stride(slide, 1, 1, true);
    else if (slide->weights)
        slide_by_stride(slide, SIMD_SLIDE_ROWS, 1, true);
    else
        slide_by_stride(slide, SIMD_SLIDE_ROWS, 1, false);
}
