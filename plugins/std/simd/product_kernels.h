/* The inner loops of products, convolutions and pooling, over the primitives of a vector level. */

#define UNROLLED _Pragma("GCC unroll 8")

/* ---- Transposing and packing ---- */

/* Eight rows of four columns. The loads bring rows i and i + 4 together, which saves shuffles. */
INLINE void transpose_8_by_4(const float *x, int64_t x_stride, float *y, int64_t y_stride) {
    __m256 rows[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        rows[i] = _mm256_loadu2_m128(x + (i + 4) * x_stride, x + i * x_stride);
    const __m256 low[2] = {_mm256_unpacklo_ps(rows[0], rows[1]),
                           _mm256_unpacklo_ps(rows[2], rows[3])};
    const __m256 high[2] = {_mm256_unpackhi_ps(rows[0], rows[1]),
                            _mm256_unpackhi_ps(rows[2], rows[3])};
    _mm256_storeu_ps(y, _mm256_shuffle_ps(low[0], low[1], _MM_SHUFFLE(1, 0, 1, 0)));
    _mm256_storeu_ps(y + y_stride, _mm256_shuffle_ps(low[0], low[1], _MM_SHUFFLE(3, 2, 3, 2)));
    _mm256_storeu_ps(y + 2 * y_stride,
                     _mm256_shuffle_ps(high[0], high[1], _MM_SHUFFLE(1, 0, 1, 0)));
    _mm256_storeu_ps(y + 3 * y_stride,
                     _mm256_shuffle_ps(high[0], high[1], _MM_SHUFFLE(3, 2, 3, 2)));
}

KERNEL void transpose(const float *x, int64_t x_stride, int64_t rows, int64_t columns, float *y,
                      int64_t y_stride) {
    if (rows < 8 || columns < 4) {
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = 0; i < rows; i++) y[j * y_stride + i] = x[i * x_stride + j];
        return;
    }
    /* The last block on each axis steps back to fit, and repeats a few elements. */
    for (int64_t column = 0; column < columns; column += 4) {
        const int64_t j = column + 4 <= columns ? column : columns - 4;
        for (int64_t row = 0; row < rows; row += 8) {
            const int64_t i = row + 8 <= rows ? row : rows - 8;
            transpose_8_by_4(x + i * x_stride + j, x_stride, y + j * y_stride + i, y_stride);
        }
    }
}

KERNEL void pack_panel(const float *b, int64_t stride, bool transposed, int64_t depth,
                       int64_t columns, float *panel) {
    const int64_t width = (columns + LANES - 1) / LANES * LANES;
    if (transposed) {
        for (int64_t k = 0; k < depth && columns < width; k++)
            store(panel + (k + 1) * width - LANES, splat(0));
        transpose(b, stride, columns, depth, panel, width);
        return;
    }
    for (int64_t k = 0; k < depth; k++)
        for (int64_t j = 0; j < columns; j += LANES)
            store(panel + k * width + j, load_up_to(b + k * stride + j, columns - j, 0));
}

/* ---- Products ---- */

/* With constant counts every loop but that over the depth unrolls, and the sums are registers. */
typedef struct tile_shape {
    int rows, vectors;
} tile_shape;
typedef floats tile_row[TILE_VECTORS];

INLINE void add_step(tile_shape shape, const float *const *rows, int64_t offset, const float *panel,
                     tile_row *sums) {
    tile_row b;
    UNROLLED
    for (int j = 0; j < shape.vectors; j++) b[j] = load(panel + j * LANES);
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        const floats a = splat(rows[i][offset]);
        UNROLLED
        for (int j = 0; j < shape.vectors; j++) sums[i][j] = add_product(sums[i][j], a, b[j]);
    }
}

/* Takes the depth from `first` on. Counters instead of pointers would not fit in the registers. */
INLINE void add_steps(tile_shape shape, const simd_tile *tile, int64_t first,
                      const float *const *rows, tile_row *sums) {
    const int64_t width = shape.vectors * LANES, *end = tile->offsets + tile->depth;
    const float *panel = tile->panel + first * width;
    const char *ahead = tile->ahead;
    const int64_t *offset = tile->offsets + first;
    for (; ahead && offset < end; offset++, panel += width, ahead += tile->ahead_step) {
        __builtin_prefetch(ahead, 0, 2);
        add_step(shape, rows, *offset, panel, sums);
    }
    for (; offset < end; offset++, panel += width) add_step(shape, rows, *offset, panel, sums);
}

/* A group fetches at most one cache line ahead. */
INLINE bool suits_groups(const simd_tile *tile) {
    return GROUP_STEPS > 1 && (!tile->ahead || GROUP_STEPS * tile->ahead_step <= SIMD_LINE_BYTES);
}

/* Takes whole groups of steps, and gives the depth that it reached. A group shares its counting and
 * its prefetch, which saves time where the core is busy with other work too. */
INLINE int64_t add_steps_in_groups(tile_shape shape, const simd_tile *tile, bool adjacent,
                                   const float *const *rows, tile_row *sums) {
    const int64_t width = shape.vectors * LANES, end = tile->depth / GROUP_STEPS * GROUP_STEPS;
    const int64_t ahead_step = tile->ahead ? GROUP_STEPS * tile->ahead_step : 0;
    const char *ahead = tile->ahead ? tile->ahead : tile->panel;
    const float *panel = tile->panel;
    for (int64_t k = 0; k < end; k += GROUP_STEPS) {
        __builtin_prefetch(ahead, 0, 2);
        ahead += ahead_step;
        UNROLLED
        for (int i = 0; i < GROUP_STEPS; i++, panel += width)
            add_step(shape, rows, adjacent ? k + i : tile->offsets[k + i], panel, sums);
    }
    return end;
}

/* Takes all of the depth but an odd step, and gives the depth that it reached. The second half goes
 * to the spare rows of `sums`. */
INLINE int64_t add_steps_in_halves(tile_shape shape, const simd_tile *tile,
                                   const float *const *rows, tile_row *sums) {
    const int64_t width = shape.vectors * LANES, half = tile->depth / 2;
    tile_row *spare = sums + shape.rows;
    for (int64_t k = 0; k < half; k++) {
        add_step(shape, rows, tile->offsets[k], tile->panel + k * width, sums);
        add_step(shape, rows, tile->offsets[half + k], tile->panel + (half + k) * width, spare);
    }
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        UNROLLED
        for (int j = 0; j < shape.vectors; j++) sums[i][j] += spare[i][j];
    }
    return 2 * half;
}

/* It takes a copy of the tile, which its stores cannot change. */
INLINE void store_sums(tile_shape shape, simd_tile tile, tile_row *sums) {
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        UNROLLED
        for (int j = 0; j < shape.vectors; j++) {
            const int64_t column = j * LANES;
            const int64_t left = j + 1 < shape.vectors ? LANES : tile.columns - column;
            floats sum = sums[i][j];
            if (tile.start) sum += load_up_to(tile.start + i * tile.start_stride + column, left, 0);
            store_up_to(tile.c + i * tile.c_stride + column, left, sum);
        }
    }
}

INLINE void multiply_fixed_tile(const simd_tile *tile, int row_count, int vector_count) {
    const tile_shape shape = {row_count, vector_count};
    const float *rows[SIMD_TILE_ROWS];
    tile_row sums[SIMD_TILE_ROWS];
    UNROLLED
    for (int i = 0; i < SIMD_TILE_ROWS; i++) {
        rows[i] = i < row_count ? tile->rows[i] + tile->shift : NULL;
        UNROLLED
        for (int j = 0; j < vector_count; j++) sums[i][j] = splat(0);
    }
    int64_t done = 0;
    if (row_count <= SIMD_THIN_ROWS && tile->thin) {
        done = add_steps_in_halves(shape, tile, rows, sums);
    } else if (row_count > SIMD_THIN_ROWS && suits_groups(tile)) {
        done = tile->adjacent ? add_steps_in_groups(shape, tile, true, rows, sums)
                              : add_steps_in_groups(shape, tile, false, rows, sums);
    }
    add_steps(shape, tile, done, rows, sums);
    store_sums(shape, *tile, sums);
}

INLINE void multiply_fixed_rows(const simd_tile *tile, int row_count) {
    if (TILE_VECTORS >= 4 && tile->columns > 3 * LANES)
        multiply_fixed_tile(tile, row_count, 4);
    else if (TILE_VECTORS >= 3 && tile->columns > 2 * LANES)
        multiply_fixed_tile(tile, row_count, 3);
    else if (tile->columns > LANES)
        multiply_fixed_tile(tile, row_count, 2);
    else
        multiply_fixed_tile(tile, row_count, 1);
}

KERNEL void multiply_tile(const simd_tile *tile) {
    switch (tile->row_count) {
    case 1: multiply_fixed_rows(tile, 1); break;
    case 2: multiply_fixed_rows(tile, 2); break;
    case 3: multiply_fixed_rows(tile, 3); break;
    case 4: multiply_fixed_rows(tile, 4); break;
    case 5: multiply_fixed_rows(tile, 5); break;
    default: multiply_fixed_rows(tile, SIMD_TILE_ROWS); break;
    }
}

/* ---- Sliding windows ---- */

INLINE floats load_strided(const float *x, int64_t stride, int64_t left) {
    if (stride == 1) return load(x);
    if (stride == 2) return load_every_other(x);
    float lanes[LANES] = {0};
    for (int64_t i = 0; i < LANES && i < left; i++) lanes[i] = x[i * stride];
    return load(lanes);
}

INLINE floats weigh_taps(const simd_slide *slide, const float *x, int64_t stride, int64_t left) {
    floats sum = splat(slide->start);
    for (int64_t t = 0; t < slide->tap_count; t++) {
        const floats tap = load_strided(x + slide->offsets[t], stride, left);
        sum = multiply_add(tap, splat(slide->weights[t]), sum);
    }
    return sum;
}

INLINE floats largest_tap(const simd_slide *slide, const float *x, int64_t stride, int64_t left) {
    floats largest = splat(-INFINITY);
    for (int64_t t = 0; t < slide->tap_count; t++) {
        const floats tap = load_strided(x + slide->offsets[t], stride, left);
        largest = if_nan(tap, tap, larger(tap, largest));
    }
    return largest;
}

INLINE void slide_by(const simd_slide *slide, int64_t stride) {
    for (int64_t line = 0; line < slide->line_count; line++) {
        for (int64_t j = 0; j < slide->width; j += LANES) {
            const float *x = slide->x + slide->line_starts[line] + j * stride;
            const int64_t left = slide->width - j;
            store_up_to(slide->y + line * slide->width + j, left,
                        slide->weights ? weigh_taps(slide, x, stride, left)
                                       : largest_tap(slide, x, stride, left));
        }
    }
}

KERNEL void slide_window(const simd_slide *slide) {
    if (slide->stride == 1)
        slide_by(slide, 1);
    else if (slide->stride == 2)
        slide_by(slide, 2);
    else
        slide_by(slide, slide->stride);
}
