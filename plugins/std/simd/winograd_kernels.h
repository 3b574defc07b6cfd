/* Winograd's transforms of tiles, over the primitives of a vector level. Each is done along the
 * columns and then along the rows. */

enum { WINOGRAD_SPAN = 6 };
static const float INNER = SIMD_WINOGRAD_INNER, OUTER = SIMD_WINOGRAD_OUTER;

/* The results are in the order of the points: 0, a, -a, b, -b if there is one, and infinity. */
INLINE void transform_inputs(int size, const floats *d, floats *v) {
    if (size == 2) {
        v[0] = d[0] - d[2];
        v[1] = d[1] + d[2];
        v[2] = d[2] - d[1];
        v[3] = d[3] - d[1];
        return;
    }
    const floats product = splat(INNER * INNER * OUTER * OUTER);
    const floats sum = splat(-INNER * INNER - OUTER * OUTER);
    v[0] = multiply_add(product, d[0], multiply_add(sum, d[2], d[4]));
    v[5] = multiply_add(product, d[1], multiply_add(sum, d[3], d[5]));
    UNROLLED
    for (int i = 0; i < 2; i++) {
        const float point = i ? OUTER : INNER, other = i ? INNER : OUTER;
        const floats even = multiply_add(splat(-other * other), d[2], d[4]);
        const floats odd = multiply_add(splat(-other * other), d[1], d[3]);
        v[1 + 2 * i] = multiply_add(splat(point), odd, even);
        v[2 + 2 * i] = multiply_add(splat(-point), odd, even);
    }
}

INLINE void transform_products(int size, const floats *m, floats *y) {
    if (size == 2) {
        y[0] = m[0] + m[1] + m[2];
        y[1] = m[1] - m[2] + m[3];
        return;
    }
    const floats even[2] = {m[1] + m[2], m[3] + m[4]}, odd[2] = {m[1] - m[2], m[3] - m[4]};
    y[0] = m[0] + even[0] + even[1];
    y[1] = multiply_add(splat(INNER), odd[0], odd[1] * OUTER);
    y[2] = multiply_add(splat(INNER * INNER), even[0], even[1] * (OUTER * OUTER));
    y[3] = multiply_add(splat(INNER * INNER * INNER), odd[0],
                        multiply_add(splat(OUTER * OUTER * OUTER), odd[1], m[5]));
}

INLINE void to_winograd_of(int size, simd_winograd tiles) {
    const int span = size + 2;
    for (int64_t tile = 0; tile < tiles.tile_count; tile++) {
        const float *image = tiles.image + tile * size * LANES;
        float *transformed = tiles.transformed + tile * tiles.tile_stride;
        floats columns[WINOGRAD_SPAN][WINOGRAD_SPAN], in[WINOGRAD_SPAN], out[WINOGRAD_SPAN];
        for (int j = 0; j < span; j++) {
            UNROLLED
            for (int i = 0; i < span; i++) in[i] = load(image + i * tiles.row_stride + j * LANES);
            transform_inputs(size, in, columns[j]);
        }
        for (int i = 0; i < span; i++) {
            UNROLLED
            for (int j = 0; j < span; j++) in[j] = columns[j][i];
            transform_inputs(size, in, out);
            UNROLLED
            for (int j = 0; j < span; j++, transformed += tiles.element_stride)
                store(transformed, out[j]);
        }
    }
}

/* A number times zero is zero only if it is finite. */
INLINE bool from_winograd_of(int size, simd_winograd tiles) {
    const int span = size + 2;
    floats check = splat(0);
    for (int64_t tile = 0; tile < tiles.tile_count; tile++) {
        const float *transformed = tiles.transformed + tile * tiles.tile_stride;
        float *image = tiles.image + tile * size * LANES;
        floats rows[WINOGRAD_SPAN][WINOGRAD_SPAN], in[WINOGRAD_SPAN], out[WINOGRAD_SPAN];
        for (int i = 0; i < span; i++) {
            UNROLLED
            for (int j = 0; j < span; j++, transformed += tiles.element_stride)
                in[j] = load(transformed);
            transform_products(size, in, rows[i]);
        }
        for (int j = 0; j < size; j++) {
            UNROLLED
            for (int i = 0; i < span; i++) in[i] = rows[i][j];
            transform_products(size, in, out);
            floats sum = splat(0);
            UNROLLED
            for (int i = 0; i < size; i++) {
                store(image + i * tiles.row_stride + j * LANES, out[i]);
                sum += out[i];
            }
            check = multiply_add(sum, splat(0), check);
        }
    }
    return sum_of_lanes(check) == 0;
}

KERNEL void to_winograd(const simd_winograd *tiles) {
    if (tiles->size == 2)
        to_winograd_of(2, *tiles);
    else
        to_winograd_of(4, *tiles);
}

KERNEL bool from_winograd(const simd_winograd *tiles) {
    return tiles->size == 2 ? from_winograd_of(2, *tiles) : from_winograd_of(4, *tiles);
}
