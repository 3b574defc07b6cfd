/* The inner loops of matrix products, over the primitives of a vector level. */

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
    for (int64_t row = 0; row < rows; row += 8) {
        const int64_t i = row + 8 <= rows ? row : rows - 8;
        for (int64_t column = 0; column < columns; column += 4) {
            const int64_t j = column + 4 <= columns ? column : columns - 4;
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

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define EACH_SUM(shape, i, j)                                                                      \
    UNROLLED for (int i = 0; i < (shape).rows; i++)                                                \
        UNROLLED for (int j = 0; j < (shape).vectors; j++)
// NOLINTEND(bugprone-macro-parentheses)

/* A vector of a row of `columns`. Only the last can be short. */
INLINE floats load_vector(tile_shape shape, const float *row, int vector, int64_t columns) {
    const float *x = row + vector * LANES;
    const int64_t left = columns - vector * LANES;
    if (vector + 1 < shape.vectors) return load(x);
    return MASKS_ARE_FREE ? load_first(x, left, 0) : load_up_to(x, left, 0);
}

INLINE void store_vector(tile_shape shape, float *row, int vector, int64_t columns, floats x) {
    float *y = row + vector * LANES;
    if (vector + 1 < shape.vectors)
        store(y, x);
    else if (MASKS_ARE_FREE)
        store_first(y, columns - vector * LANES, x);
    else
        store_up_to(y, columns - vector * LANES, x);
}

INLINE void add_row(tile_shape shape, const float *const *rows, int64_t offset, const floats *b,
                    tile_row *sums) {
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        const floats a = splat(rows[i][offset]);
        UNROLLED
        for (int j = 0; j < shape.vectors; j++) sums[i][j] = add_product(sums[i][j], a, b[j]);
    }
}

INLINE void add_step(tile_shape shape, const float *const *rows, int64_t offset, const float *panel,
                     tile_row *sums) {
    tile_row b;
    UNROLLED
    for (int j = 0; j < shape.vectors; j++) b[j] = load(panel + j * LANES);
    add_row(shape, rows, offset, b, sums);
}

/* Narrow tiles take short steps, and so fetch after more of them. */
enum { FETCH_STEPS = SIMD_FETCH_STEPS * GROUP_STEPS };

INLINE void fetch_ahead(simd_fetch *ahead) {
    if (!ahead || ahead->count <= 0) return;
    if (ahead->bytes <= SIMD_LINE_BYTES) {
        const int64_t share = ahead->rate * GROUP_STEPS;
        const int64_t count = share < ahead->count ? share : ahead->count;
        for (int64_t i = 0; i < count; i++)
            __builtin_prefetch(ahead->piece + i * ahead->stride, 0, 2);
        if ((ahead->count -= count) > 0) ahead->piece += count * ahead->stride;
        return;
    }
    int64_t done = ahead->done;
    for (int64_t line = ahead->rate * GROUP_STEPS; line > 0; line--) {
        __builtin_prefetch(ahead->piece + done, 0, 2);
        if ((done += SIMD_LINE_BYTES) < ahead->bytes) continue;
        done = 0;
        if (--ahead->count == 0) break;
        ahead->piece += ahead->stride;
    }
    ahead->done = done;
}

/* A group of steps shares its counting, which saves time where the core is busy with other work
 * too. */
INLINE void add_panel(tile_shape shape, const simd_tile *tile, bool adjacent,
                      const float *const *rows, const float *panel, tile_row *sums) {
    const int64_t width = shape.vectors * LANES, *offsets = tile->offsets;
    int64_t k = 0;
    for (const int64_t whole = tile->depth / GROUP_STEPS * GROUP_STEPS; k < whole;) {
        fetch_ahead(tile->ahead);
        const int64_t end = whole - k < FETCH_STEPS ? whole : k + FETCH_STEPS;
        for (; k < end; k += GROUP_STEPS) {
            UNROLLED
            for (int i = 0; i < GROUP_STEPS; i++, panel += width)
                add_step(shape, rows, adjacent ? k + i : offsets[k + i], panel, sums);
        }
    }
    for (; GROUP_STEPS > 1 && k < tile->depth; k++, panel += width)
        add_step(shape, rows, offsets[k], panel, sums);
}

/* The second half of the depth goes to the spare rows of `sums`. */
INLINE void add_panel_in_halves(tile_shape shape, const simd_tile *tile, const float *const *rows,
                                const float *panel, tile_row *sums) {
    const int64_t width = shape.vectors * LANES, half = tile->depth / 2;
    tile_row *spare = sums + shape.rows;
    EACH_SUM(shape, i, j) spare[i][j] = splat(0);
    for (int64_t k = 0; k < half; k++) {
        add_step(shape, rows, tile->offsets[k], panel + k * width, sums);
        add_step(shape, rows, tile->offsets[half + k], panel + (half + k) * width, spare);
    }
    if (tile->depth % 2)
        add_step(shape, rows, tile->offsets[2 * half], panel + 2 * half * width, spare);
    EACH_SUM(shape, i, j) sums[i][j] += spare[i][j];
}

/* add_matrix in the usual case, which has no tests between the steps of a group: the columns fill
 * the vectors, the offsets are adjacent, and b is to be packed. It returns the steps it took. */
INLINE int64_t add_and_pack(tile_shape shape, const simd_tile *tile, const float *const *rows,
                            const float *row, float *panel, tile_row *sums) {
    const int64_t whole = tile->depth / GROUP_STEPS * GROUP_STEPS, stride = tile->b_stride;
    for (int64_t k = 0; k < whole;) {
        fetch_ahead(tile->ahead);
        const int64_t end = whole - k < FETCH_STEPS ? whole : k + FETCH_STEPS;
        for (; k < end; k += GROUP_STEPS) {
            UNROLLED
            for (int i = 0; i < GROUP_STEPS; i++, row += stride) {
                tile_row b;
                UNROLLED
                for (int j = 0; j < shape.vectors; j++, panel += LANES)
                    store(panel, b[j] = load(row + j * LANES));
                add_row(shape, rows, k + i, b, sums);
            }
        }
    }
    return whole;
}

/* The multiplications hide the time that packing takes. */
INLINE void add_matrix(tile_shape shape, const simd_tile *tile, const float *const *rows,
                       int64_t column, tile_row *sums) {
    const int64_t depth = tile->depth, stride = tile->b_stride, columns = tile->columns;
    const int64_t *offsets = tile->offsets;
    const float *row = tile->b + column;
    float *panel = tile->panel ? tile->panel + column * depth : NULL;
    int64_t k = 0;
    if (GROUP_STEPS > 1 && shape.rows > SIMD_THIN_ROWS && shape.vectors == TILE_VECTORS && panel &&
        tile->adjacent && columns == TILE_VECTORS * LANES) {
        k = add_and_pack(shape, tile, rows, row, panel, sums);
        row += k * stride;
        panel += k * columns;
    }
    for (; k < depth; k++, row += stride) {
        if (k % FETCH_STEPS == 0) fetch_ahead(tile->ahead);
        tile_row b;
        UNROLLED
        for (int j = 0; j < shape.vectors; j++) b[j] = load_vector(shape, row, j, columns);
        if (panel) {
            UNROLLED
            for (int j = 0; j < shape.vectors; j++, panel += LANES) store(panel, b[j]);
        }
        add_row(shape, rows, offsets[k], b, sums);
    }
}

/* `row` and `column` say where a repeat lies, from the first tile. */
INLINE void store_sums(tile_shape shape, const simd_tile *tile, int64_t row, int64_t column,
                       tile_row *sums) {
    const simd_epilogue *epilogue = &tile->epilogue;
    const simd_activation *activation = &epilogue->activation;
    const int64_t columns = tile->columns, stride = tile->c_stride, first = row * stride + column;
    if (tile->start) {
        const float *start = tile->start + row * tile->start_stride + column;
        EACH_SUM(shape, i, j)
        sums[i][j] += load_vector(shape, start + i * tile->start_stride, j, columns);
    }
    if (epilogue->scale) {
        EACH_SUM(shape, i, j) {
            const floats shift = splat(epilogue->shift ? epilogue->shift[row + i] : 0);
            sums[i][j] = multiply_add(sums[i][j], splat(epilogue->scale[row + i]), shift);
        }
    }
    if (epilogue->addend) {
        const float *addend = epilogue->addend + first;
        EACH_SUM(shape, i, j) sums[i][j] += load_vector(shape, addend + i * stride, j, columns);
    }
    if (activation->kind == SIMD_CLAMP) {
        EACH_SUM(shape, i, j) sums[i][j] = larger(splat(activation->alpha), sums[i][j]);
        if (activation->beta < INFINITY)
            EACH_SUM(shape, i, j) sums[i][j] = smaller(splat(activation->beta), sums[i][j]);
    } else if (activation->kind == SIMD_HARD_SWISH) {
        EACH_SUM(shape, i, j) sums[i][j] = hard_swish_of(sums[i][j]);
    } else if (activation->kind != SIMD_IDENTITY) {
        floats block[SIMD_TILE_ROWS * TILE_VECTORS];
        EACH_SUM(shape, i, j) block[i * shape.vectors + j] = sums[i][j];
        activate_vectors(activation, block, shape.rows * shape.vectors);
        EACH_SUM(shape, i, j) sums[i][j] = block[i * shape.vectors + j];
    }
    float *c = tile->c + first;
    EACH_SUM(shape, i, j) store_vector(shape, c + i * stride, j, columns, sums[i][j]);
}

/* The sums begin with the shift, which spares additions. */
INLINE void multiply_once(tile_shape shape, const simd_tile *tile, int64_t row, int64_t column) {
    const float *rows[SIMD_TILE_ROWS], *shift = tile->epilogue.scale ? NULL : tile->epilogue.shift;
    tile_row sums[SIMD_TILE_ROWS];
    UNROLLED
    for (int i = 0; i < shape.rows; i++) rows[i] = tile->a + (row + i) * tile->a_stride;
    EACH_SUM(shape, i, j) sums[i][j] = splat(0);
    if (shift) EACH_SUM(shape, i, j) sums[i][j] = splat(shift[row + i]);
    const float *result = tile->epilogue.addend ? tile->epilogue.addend : tile->c;
    result += row * tile->c_stride + column;
    EACH_SUM(shape, i, j) {
        if (j * sizeof(floats) % SIMD_LINE_BYTES == 0)
            __builtin_prefetch(result + i * tile->c_stride + j * LANES);
    }

    const float *panel = tile->b + (tile->b_stride ? 0 : column * tile->depth);
    if (tile->b_stride)
        add_matrix(shape, tile, rows, column, sums);
    else if (shape.rows <= SIMD_THIN_ROWS && tile->thin)
        add_panel_in_halves(shape, tile, rows, panel, sums);
    else if (GROUP_STEPS > 1 && shape.rows > SIMD_THIN_ROWS && tile->adjacent)
        add_panel(shape, tile, true, rows, panel, sums);
    else
        add_panel(shape, tile, false, rows, panel, sums);
    store_sums(shape, tile, row, column, sums);
}

INLINE void multiply_fixed_tile(const simd_tile *tile, int row_count, int vector_count) {
    for (int64_t i = 0; i <= tile->repeats; i++) {
        multiply_once((tile_shape){row_count, vector_count}, tile, tile->across ? 0 : i * row_count,
                      tile->across ? i * vector_count * LANES : 0);
    }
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

/* ---- Products whose vectors run along the depth ---- */

/* With one column, the time goes to reading a, so the next tile's rows are fetched. */
INLINE void add_dots(tile_shape shape, const simd_tile *tile, const float *b, int64_t k,
                     int64_t left, tile_row *sums) {
    tile_row columns;
    UNROLLED
    for (int j = 0; j < shape.vectors; j++)
        columns[j] = load_up_to(b + j * tile->b_stride + k, left, 0);
    UNROLLED
    for (int i = 0; i < shape.rows; i++) {
        const float *row = tile->a + i * tile->a_stride + k;
        if (shape.vectors == 1) __builtin_prefetch(row + shape.rows * tile->a_stride, 0, 2);
        const floats a = load_up_to(row, left, 0);
        UNROLLED
        for (int j = 0; j < shape.vectors; j++) sums[i][j] = add_product(sums[i][j], a, columns[j]);
    }
}

/* Here a shape's `vectors` are columns. */
INLINE void dot_columns(tile_shape shape, const simd_tile *tile, int64_t column,
                        float (*block)[TILE_VECTORS * LANES]) {
    const float *b = tile->b + column * tile->b_stride;
    tile_row sums[SIMD_TILE_ROWS];
    EACH_SUM(shape, i, j) sums[i][j] = splat(0);
    int64_t k = 0;
    for (; k + LANES <= tile->depth; k += LANES) add_dots(shape, tile, b, k, LANES, sums);
    if (k < tile->depth) add_dots(shape, tile, b, k, tile->depth - k, sums);
    EACH_SUM(shape, i, j) block[i][column + j] = sum_of_lanes(sums[i][j]);
}

INLINE void dot_fixed_rows(const simd_tile *tile, int row_count) {
    float block[SIMD_TILE_ROWS][TILE_VECTORS * LANES];
    int64_t j = 0;
    for (; j + 2 <= tile->columns; j += 2) dot_columns((tile_shape){row_count, 2}, tile, j, block);
    if (j < tile->columns) dot_columns((tile_shape){row_count, 1}, tile, j, block);
    for (int i = 0; tile->start && i < row_count; i++)
        for (j = 0; j < tile->columns; j++) block[i][j] += tile->start[i * tile->start_stride + j];
    finish(&tile->epilogue, block[0], TILE_VECTORS * LANES, row_count, tile->columns, tile->c,
           tile->c_stride);
}

#define DEFINE_FOR_EACH_HEIGHT(name, fixed)                                                        \
    KERNEL void name(const simd_tile *tile) {                                                      \
        switch (tile->row_count) {                                                                 \
        case 1: fixed(tile, 1); break;                                                             \
        case 2: fixed(tile, 2); break;                                                             \
        case 3: fixed(tile, 3); break;                                                             \
        case 4: fixed(tile, 4); break;                                                             \
        case 5: fixed(tile, 5); break;                                                             \
        default: fixed(tile, SIMD_TILE_ROWS); break;                                               \
        }                                                                                          \
    }
DEFINE_FOR_EACH_HEIGHT(multiply_tile, multiply_fixed_rows)
DEFINE_FOR_EACH_HEIGHT(dot_tile, dot_fixed_rows)
