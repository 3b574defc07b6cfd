/* Ends the source of a level: builds the 8-bit kernels over its primitives, and gathers them in the
 * table LEVEL. No product of floats is fused with a sum, so all levels give the same bits. */

enum { PANEL_COLUMNS = TILE_VECTORS * LANES, PART_BITS = 32 / GROUP };

/* For each group, a tile fetches so many bytes of the next panel: an eighth of what it reads. */
enum { AHEAD_STEP = PANEL_COLUMNS * GROUP / 8 };

#define UNROLLED _Pragma("GCC unroll 8")

/* ---- Vectors, of which the last in a line may have fewer than LANES elements ---- */

INLINE words splat_word(uint32_t x) {
    return x + (words){0};
}
INLINE floats splat(float x) {
    return x - (floats){0}; /* a sum would lose the sign of a zero */
}
INLINE floats to_floats(words x) {
    return __builtin_convertvector((signed_words)x, floats);
}

/* The other lanes are zero. */
INLINE words load_up_to(const void *x, int64_t count) {
    words vector = {0};
    if (count >= LANES)
        memcpy(&vector, x, sizeof vector);
    else
        memcpy(&vector, x, 4 * (size_t)count);
    return vector;
}
INLINE words load_bytes_up_to(const uint8_t *x, int64_t count) {
    if (count >= LANES) return load_bytes(x);
    uint8_t bytes[LANES] = {0};
    memcpy(bytes, x, (size_t)count);
    return load_bytes(bytes);
}

INLINE void store_up_to(void *y, int64_t count, words x) {
    if (count >= LANES)
        memcpy(y, &x, sizeof x);
    else
        memcpy(y, &x, 4 * (size_t)count);
}
INLINE void store_bytes_up_to(uint8_t *y, int64_t count, words x) {
    if (count >= LANES) {
        store_bytes(y, x);
        return;
    }
    uint8_t bytes[LANES];
    store_bytes(bytes, x);
    memcpy(y, bytes, (size_t)count);
}

/* ---- Between floats and bytes ---- */

/* The nearest whole numbers of those that an unsigned byte has about the zero point `middle`. */
INLINE words nearest_steps(floats x, int32_t middle) {
    return nearest(smaller(larger(x, splat((float)-middle)), splat((float)(UINT8_MAX - middle))));
}

INLINE words round_to_bytes(floats x, uint8_t zero, uint8_t flip) {
    return nearest_steps(x, zero ^ flip) + zero;
}

KERNEL void quantize(const float *x, uint8_t *y, int64_t count, quant_coding coding) {
    for (int64_t i = 0; i < count; i += LANES) {
        const floats quotient = (floats)load_up_to(x + i, count - i) / coding.scale;
        store_bytes_up_to(y + i, count - i, round_to_bytes(quotient, coding.zero, coding.flip));
    }
}

KERNEL void dequantize(const uint8_t *x, float *y, int64_t count, quant_coding coding) {
    const uint32_t flip = coding.flip, middle = coding.zero ^ flip;
    for (int64_t i = 0; i < count; i += LANES) {
        const words steps = (load_bytes_up_to(x + i, count - i) ^ flip) - middle;
        store_up_to(y + i, count - i, (words)(to_floats(steps) * coding.scale));
    }
}

KERNEL void round_to_steps(const float *x, float *y, int64_t count, quant_coding coding) {
    for (int64_t i = 0; i < count; i += LANES) {
        const floats quotient = (floats)load_up_to(x + i, count - i) / coding.scale;
        const words steps = nearest_steps(quotient, coding.zero ^ coding.flip);
        store_up_to(y + i, count - i, (words)(to_floats(steps) * coding.scale));
    }
}

KERNEL void widen_range(const float *x, int64_t count, float range[2]) {
    enum { CHAINS = 4 };
    floats least[CHAINS], greatest[CHAINS];
    for (int j = 0; j < CHAINS; j++) least[j] = splat(range[0]), greatest[j] = splat(range[1]);
    int64_t i = 0;
    while (i + (int64_t)CHAINS * LANES <= count) {
        UNROLLED for (int j = 0; j < CHAINS; j++, i += LANES) {
            const floats vector = (floats)load_up_to(x + i, LANES);
            least[j] = smaller(vector, least[j]);
            greatest[j] = larger(vector, greatest[j]);
        }
    }
    for (; i < count; i++) {
        least[0] = smaller(splat(x[i]), least[0]);
        greatest[0] = larger(splat(x[i]), greatest[0]);
    }
    const floats low = smaller(smaller(least[0], least[1]), smaller(least[2], least[3]));
    const floats high = larger(larger(greatest[0], greatest[1]), larger(greatest[2], greatest[3]));
    for (int j = 0; j < LANES; j++) {
        if (low[j] < range[0]) range[0] = low[j];
        if (high[j] > range[1]) range[1] = high[j];
    }
}

/* ---- Packing ---- */

INLINE int64_t group_count(int64_t depth) {
    return (depth + GROUP - 1) / GROUP;
}

/* A word of GROUP ones, whose product with another is the sum of that one's parts. */
INLINE words ones(void) {
    return splat_word((uint32_t)(UINT32_MAX / ((UINT64_C(1) << PART_BITS) - 1)));
}

KERNEL void pack_rows(const uint8_t *a, uint8_t flip, int64_t rows, int64_t depth, void *packed) {
    const int64_t groups = group_count(depth);
    for (int64_t i = 0; i < rows; i++) {
        uint32_t *row = (uint32_t *)packed + i * (1 + groups);
        const uint8_t *restrict from = a + i * depth;
        part *restrict parts = (part *)(row + 1);
        row[groups] = 0;
        for (int64_t k = 0; k < depth; k++) parts[k] = from[k] ^ flip;
        words sums = {0};
        int64_t g = 0;
        for (; g + LANES <= groups; g += LANES)
            sums = add_products(sums, load_up_to(row + 1 + g, LANES), ones());
        uint32_t sum = 0;
        for (int j = 0; j < LANES; j++) sum += sums[j];
        for (int64_t k = g * GROUP; k < depth; k++) sum += from[k] ^ flip;
        row[0] = sum;
    }
}

/* `depth` rows from `k` on, at most GROUP, as the unsigned parts of each lane. */
INLINE words gather_group(const quant_matrix *b, int64_t k, int64_t depth, int64_t column,
                          const bool may_end) {
    words group = {0};
    uint32_t flips = 0;
    UNROLLED for (int i = 0; i < GROUP; i++) {
        if (i >= depth) break;
        const uint8_t *from = b->data + b->offsets[k + i] + column;
        group |= load_bytes_up_to(from, may_end ? b->end - from : LANES) << (i * PART_BITS);
        flips |= (uint32_t)b->flip << (i * PART_BITS);
    }
    return group ^ flips;
}

INLINE void pack_vector(const quant_matrix *b, int64_t depth, int64_t column, const bool may_end,
                        int64_t width, uint32_t *out_sums, int8_t *groups) {
    words sums = splat_word((uint32_t)(-QUANT_TOP_BIT * depth));
    for (int64_t k = 0; k < depth; k += GROUP) {
        const words group = depth - k >= GROUP ? gather_group(b, k, GROUP, column, may_end)
                                               : gather_group(b, k, depth - k, column, may_end);
        store_groups(groups + k * width, group ^ ones() * QUANT_TOP_BIT);
        sums = add_products(sums, group, ones());
    }
    store_up_to(out_sums, LANES, sums);
}

KERNEL void pack_panel(const quant_matrix *matrix, int64_t depth, int64_t first, int64_t count,
                       void *panel) {
    const quant_matrix b = *matrix; /* which the bytes that are written cannot alias */
    const int64_t width = (count + LANES - 1) / LANES * LANES;
    uint32_t *sums = panel;
    int8_t *groups = (int8_t *)(sums + width);
    int64_t j = 0;
    for (; j + LANES <= count; j += LANES)
        pack_vector(&b, depth, first + j, false, width, sums + j, groups + j * GROUP);
    if (j < count) pack_vector(&b, depth, first + j, true, width, sums + j, groups + j * GROUP);
}

/* ---- Products ---- */

typedef struct tile {
    const uint32_t *rows; /* packed */
    int64_t groups;
    const int8_t *panel; /* after its sums */
    const char *ahead;
    words sums[QUANT_TILE_ROWS][TILE_VECTORS];
} tile;

INLINE void sum_tile_of(tile *self, const int rows, const int vectors) {
    words sums[QUANT_TILE_ROWS][TILE_VECTORS] = {0};
    const int64_t stride = 1 + self->groups;
    const int8_t *panel = self->panel;
    const char *ahead = self->ahead;
    for (const uint32_t *a = self->rows + 1, *end = a + self->groups; a < end; a++) {
        words b[TILE_VECTORS];
        UNROLLED for (int j = 0; j < vectors; j++, panel += (int64_t)LANES * GROUP) {
            b[j] = load_groups(panel);
        }
        __builtin_prefetch(ahead, 0, 2);
        ahead += AHEAD_STEP;
        UNROLLED for (int i = 0; i < rows; i++) {
            const words word = splat_word(a[i * stride]);
            UNROLLED for (int j = 0; j < vectors; j++) {
                sums[i][j] = add_products(sums[i][j], word, b[j]);
            }
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) self->sums[i][j] = sums[i][j];
    }
}

INLINE void sum_tile_with_rows(tile *self, const int rows, int64_t vectors) {
    UNROLLED for (int count = 1; count <= TILE_VECTORS; count++) {
        if (vectors == count) sum_tile_of(self, rows, count);
    }
}

KERNEL __attribute__((noinline)) void sum_tile(tile *self, int64_t rows, int64_t vectors) {
    switch (rows) {
    case 1: sum_tile_with_rows(self, 1, vectors); break;
    case 2: sum_tile_with_rows(self, 2, vectors); break;
    case 3: sum_tile_with_rows(self, 3, vectors); break;
    case 4: sum_tile_with_rows(self, 4, vectors); break;
    case 5: sum_tile_with_rows(self, 5, vectors); break;
    default: sum_tile_with_rows(self, QUANT_TILE_ROWS, vectors);
    }
}

/* What one vector of columns adds to its sums. */
typedef struct column_terms {
    words sums, zeros;
    floats scales, biases;
    bool has_zeros; /* other than 0, which most weights have not */
} column_terms;

INLINE column_terms column_terms_of(const quant_product *product, const uint32_t *sums,
                                    int64_t column, int64_t count) {
    const quant_factor *b = &product->b;
    const words zeros =
        b->zero_step ? load_bytes_up_to(b->zeros + column, count) : splat_word(*b->zeros);
    column_terms terms = {load_up_to(sums, LANES), (zeros ^ (uint32_t)b->flip) - QUANT_TOP_BIT,
                          .biases = splat(-0.0f)};
    uint32_t any = 0;
    for (int i = 0; i < LANES; i++) any |= terms.zeros[i];
    terms.has_zeros = any != 0;
    if (b->scales)
        terms.scales =
            b->scale_step ? (floats)load_up_to(b->scales + column, count) : splat(*b->scales);
    if (product->biases) terms.biases = (floats)load_up_to(product->biases + column, count);
    return terms;
}

/* Makes results of one row of sums, for `count` columns. */
INLINE void finish_row(const quant_product *product, const oph_dtype dtype, int64_t row,
                       uint32_t row_sum, const words *sums, const column_terms *terms,
                       int64_t column, const int64_t count) {
    const quant_factor *a = &product->a;
    const uint32_t zero = a->zeros[row * a->zero_step] ^ a->flip;
    const uint32_t steps = row_sum - (uint32_t)product->depth * zero;
    const uint32_t bias =
        dtype == OPH_UINT8 && product->row_biases ? (uint32_t)product->row_biases[row] : 0;
    const float scale = dtype == OPH_UINT8 ? a->scales[row * a->scale_step] : 1;
    const uint8_t c_zero = product->c_zero, c_flip = quant_flip_of(product->dtype);
    uint8_t *c = (uint8_t *)product->c + (row * product->c_stride + column) * oph_dtype_size(dtype);
    UNROLLED for (int64_t j = 0; j < TILE_VECTORS; j++) {
        const int64_t left = count - j * LANES;
        if (left <= 0) break;
        words sum = sums[j] + bias - zero * terms[j].sums;
        if (terms[j].has_zeros) sum -= steps * terms[j].zeros;
        const floats scaled = to_floats(sum) * (scale * terms[j].scales);
        if (dtype == OPH_INT32)
            store_up_to(c + 4 * j * LANES, left, sum);
        else if (dtype == OPH_FLOAT32)
            store_up_to(c + 4 * j * LANES, left, (words)(scaled + terms[j].biases));
        else
            store_bytes_up_to(c + j * LANES, left, round_to_bytes(scaled, c_zero, c_flip));
    }
}

/* Fetches the memory of a tile's results, which then arrives while they are summed. */
INLINE void fetch_results(const quant_product *product, int64_t first, int64_t rows, int64_t column,
                          int64_t bytes) {
    enum { LINE_BYTES = 64 };
    const int64_t size = oph_dtype_size(product->dtype);
    for (int64_t row = first; row < first + rows; row++)
        for (int64_t at = 0; at < bytes; at += LINE_BYTES)
            __builtin_prefetch((char *)product->c + (row * product->c_stride + column) * size + at,
                               1);
}

/* `dtype` is that of c, but uint8 for either kind of byte. */
INLINE void multiply_as(const quant_product *given, const quant_block *block, const oph_dtype dtype,
                        const int64_t count) {
    const quant_product copy = *given, *product = &copy; /* which the results cannot alias */
    const int64_t vectors = (count + LANES - 1) / LANES, groups = group_count(product->depth);
    const uint32_t *column_sums = block->panel;
    column_terms terms[TILE_VECTORS];
    for (int64_t j = 0; j < vectors; j++)
        terms[j] = column_terms_of(product, column_sums + j * LANES,
                                   block->first_column + j * LANES, count - j * LANES);
    tile self;
    self.groups = groups;
    self.panel = (const int8_t *)(column_sums + vectors * LANES);
    const char *next = (const char *)self.panel + groups * GROUP * vectors * LANES;
    int64_t fetched = 0;
    for (int64_t done = 0; done < block->row_count; done += QUANT_TILE_ROWS) {
        const int64_t first = block->first_row + done;
        const int64_t rows = std_min(QUANT_TILE_ROWS, block->row_count - done);
        self.rows = (const uint32_t *)product->a.packed + first * (1 + groups);
        const bool fetches = fetched + groups * AHEAD_STEP <= block->ahead_bytes;
        self.ahead = fetches ? next + fetched : (const char *)self.panel;
        fetched += groups * AHEAD_STEP;
        fetch_results(product, first, rows, block->first_column, count * oph_dtype_size(dtype));
        sum_tile(&self, rows, vectors);
        for (int64_t i = 0; i < rows; i++)
            finish_row(product, dtype, first + i, self.rows[i * (1 + groups)], self.sums[i], terms,
                       block->first_column, count);
    }
}

INLINE void multiply_columns(const quant_product *product, const quant_block *block,
                             const int64_t count) {
    switch (product->dtype) {
    case OPH_INT32: multiply_as(product, block, OPH_INT32, count); break;
    case OPH_FLOAT32: multiply_as(product, block, OPH_FLOAT32, count); break;
    default: multiply_as(product, block, OPH_UINT8, count);
    }
}

KERNEL void multiply(const quant_product *product, const quant_block *block) {
    if (block->column_count == PANEL_COLUMNS)
        multiply_columns(product, block, PANEL_COLUMNS);
    else
        multiply_columns(product, block, block->column_count);
}

const quant_level LEVEL = {.name = LEVEL_NAME,
                           .quantize = quantize,
                           .dequantize = dequantize,
                           .round_to_steps = round_to_steps,
                           .widen_range = widen_range,
                           .group = GROUP,
                           .lanes = LANES,
                           .panel_columns = PANEL_COLUMNS,
                           .pack_rows = pack_rows,
                           .pack_panel = pack_panel,
                           .multiply = multiply};
