/* Holds each vector level that this processor has to the plain versions. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "simd/reals.h"

enum { SWEEP = 1 << 16, LONGEST_ROW = 70, AREA = 8192 };
static const float UNTOUCHED = 12345;

static const simd_level *level_of(void **state) {
    const simd_level *level = simd_level_at(*(const int *)*state);
    if (!level) {
        print_message("this processor lacks that level\n");
        skip();
        abort();
    }
    return level;
}

static void fill_randomly(float *x, int64_t count) {
    static unsigned short seed[3] = {1, 2, 3};
    for (int64_t i = 0; i < count; i++) x[i] = (float)(erand48(seed) * 4 - 2);
}

static void fill(float *x, int64_t count, float value) {
    for (int64_t i = 0; i < count; i++) x[i] = value;
}

static bool is_same(float a, float b) {
    return a == b || (isnan(a) && isnan(b));
}

static void assert_close(const float *actual, const float *expected, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (is_same(actual[i], expected[i])) continue;
        if (isfinite(expected[i]) &&
            fabsf(actual[i] - expected[i]) <= 1e-5f * (1 + fabsf(expected[i])))
            continue;
        fail_msg("element %d is %.9g, not %.9g", (int)i, actual[i], expected[i]);
    }
}

/* ---- Functions ---- */

/* Every sign and exponent, infinities, zeros, subnormals and NaNs among them. */
static void sweep_floats(float *x) {
    for (uint32_t i = 0; i < SWEEP; i++) {
        const uint32_t bits = i << 16 | (i % 2 ? i * 2654435761u >> 16 : 0);
        memcpy(&x[i], &bits, sizeof bits);
    }
}

static void compare_function(const char *name, vector_function actual, vector_function plain) {
    static float x[SWEEP], y[SWEEP], expected[SWEEP];
    sweep_floats(x);
    actual(x, y, SWEEP);
    plain(x, expected, SWEEP);
    for (int i = 0; i < SWEEP; i++) {
        const float size = fabsf(expected[i]), unit = nextafterf(size, INFINITY) - size;
        float allowed = (strcmp(name, "gelu") == 0 ? 6.0f : 4.0f) * unit;
        if (strcmp(name, "gelu_tanh") == 0 && x[i] < -1) allowed = 1e-7f;
        if (is_same(y[i], expected[i]) || fabsf(y[i] - expected[i]) <= allowed) continue;
        fail_msg("%s(%.9g) is %.9g, not %.9g", name, x[i], y[i], expected[i]);
    }
    for (int count = 0; count < LONGEST_ROW; count++) {
        fill(y, LONGEST_ROW, UNTOUCHED);
        fill_randomly(y, count);
        memcpy(expected, y, LONGEST_ROW * sizeof *y);
        actual(y, y, count);
        plain(expected, expected, count);
        assert_close(y, expected, LONGEST_ROW);
    }
}

static void functions_are_within_a_few_units(void **state) {
    const simd_level *level = level_of(state);
#define COMPARE(name) compare_function(#name, level->name, simd_plain.name);
    SIMD_FUNCTIONS(COMPARE)
}

static void plain_functions_give_known_values_and_limits(void **state) {
    (void)state;
    const float x[] = {1, -INFINITY, INFINITY, NAN};
    const struct {
        vector_function function;
        float y[4];
    } cases[] = {
        {simd_plain.exp, {2.7182818f, 0, INFINITY, NAN}},
        {simd_plain.log, {0, NAN, INFINITY, NAN}},
        {simd_plain.tanh, {0.76159416f, -1, 1, NAN}},
        {simd_plain.sigmoid, {0.73105858f, 0, 1, NAN}},
        {simd_plain.erf, {0.84270079f, -1, 1, NAN}},
        {simd_plain.softplus, {1.3132617f, 0, INFINITY, NAN}},
        {simd_plain.gelu, {0.84134475f, 0, INFINITY, NAN}},
        {simd_plain.gelu_tanh, {0.84119199f, 0, INFINITY, NAN}},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        float y[4];
        cases[i].function(x, y, 4);
        assert_close(y, cases[i].y, 4);
    }
}

/* The processor's own instructions are the oracle for the plain conversions here. */
static void float16_conversions_agree_on_every_value_and_tie(void **state) {
    const simd_level *level = level_of(state);
    static uint16_t halves[SWEEP];
    static float wide[SWEEP], x[SWEEP];
    for (int i = 0; i < SWEEP; i++) halves[i] = (uint16_t)i;
    level->float_from_half(halves, wide, SWEEP - 1);
    for (int i = 0; i < SWEEP - 1; i++) assert_true(is_same(wide[i], oph_float16_load(halves[i])));

    for (int round = 0; round < 2; round++) {
        sweep_floats(x);
        for (int i = 0; round == 1 && i < SWEEP - 2; i++) x[i] = (wide[i] + wide[i + 1]) / 2;
        level->half_from_float(x, halves, SWEEP);
        for (int i = 0; i < SWEEP; i++)
            if (!isnan(x[i])) assert_int_equal(halves[i], half_from_double(x[i]));
    }
    assert_int_equal(half_from_double(65519.99), 0x7bff);
    assert_int_equal(half_from_double(1 + 0x1p-11 + 0x1p-40), 0x3c01);
    assert_true(isnan(oph_float16_load(half_from_double(NAN))));
}

/* ---- Rows ---- */

/* Every row kernel in turn, each into its own stretch of `y`. */
static void run_row_kernels(const simd_level *level, const float *x, int count, float *y) {
    const float *scale = x + LONGEST_ROW, *bias = scale + LONGEST_ROW;
    double mean, factor;
    fill(y, 6 * LONGEST_ROW, UNTOUCHED);
    reals_softmax(level, OPH_FLOAT32, x, y, count, false);
    reals_softmax(level, OPH_FLOAT32, x, y += LONGEST_ROW, count, true);
    reals_standardize(level, OPH_FLOAT32, x, y += LONGEST_ROW, count, 0.5, 3, -1);
    reals_normalize(level, OPH_FLOAT32, x, scale, NULL, y += LONGEST_ROW, count, 0.01f, &mean,
                    &factor);
    reals_normalize(level, OPH_FLOAT32, x, scale, bias, y += LONGEST_ROW, count, 0.01f, &mean,
                    &factor);
    y += LONGEST_ROW;
    y[0] = (float)mean;
    y[1] = (float)factor;
    y[2] = (float)reals_sum(level, OPH_FLOAT32, x, count);
}

static void rows_agree_at_every_length(void **state) {
    const simd_level *level = level_of(state);
    const float specials[] = {1, -10000, 10000, -INFINITY, INFINITY, NAN};
    for (size_t special = 0; special < sizeof specials / sizeof *specials; special++) {
        for (int count = 1; count < LONGEST_ROW; count++) {
            float x[3 * LONGEST_ROW], y[6 * LONGEST_ROW], expected[6 * LONGEST_ROW];
            fill_randomly(x, 3 * LONGEST_ROW);
            x[count / 2] = specials[special];
            run_row_kernels(level, x, count, y);
            run_row_kernels(&simd_plain, x, count, expected);
            assert_close(y, expected, 6 * LONGEST_ROW);
        }
    }
}

static void columns_have_the_softmax_of_rows(void **state) {
    enum { ROWS = 5, STRIDE = 40 };
    const simd_level *level = level_of(state);
    const float specials[] = {-10000, 10000, -INFINITY, INFINITY, NAN};
    for (int columns = 1; columns <= STRIDE; columns++) {
        float x[ROWS * STRIDE], y[ROWS * STRIDE], expected[ROWS * STRIDE], row[ROWS];
        fill_randomly(x, ROWS * STRIDE);
        fill(y, ROWS * STRIDE, UNTOUCHED);
        fill(expected, ROWS * STRIDE, UNTOUCHED);
        for (int j = 0; j < 25; j++) x[j / ROWS * STRIDE + j] = specials[j % ROWS];
        level->softmax_columns(x, y, ROWS, columns, STRIDE);
        for (int j = 0; j < columns; j++) {
            for (int i = 0; i < ROWS; i++) row[i] = x[i * STRIDE + j];
            reals_softmax(&simd_plain, OPH_FLOAT32, row, row, ROWS, false);
            for (int i = 0; i < ROWS; i++) expected[i * STRIDE + j] = row[i];
        }
        assert_close(y, expected, ROWS * STRIDE);
    }
}

/* ---- Products and windows ---- */

static simd_epilogue random_epilogue(int choice, const float *numbers) {
    return (simd_epilogue){choice % 5 == 0 ? numbers : NULL,
                           choice % 2 ? numbers + 9 : NULL,
                           choice % 3 ? NULL : numbers + 20,
                           {choice % (SIMD_GELU_TANH + 2) % (SIMD_GELU_TANH + 1), -0.25f, 0.75f}};
}

static void epilogues_agree_on_special_values(void **state) {
    const simd_level *level = level_of(state);
    const float specials[] = {0,    3,     -3,     20,        -20,      100,
                              -100, 1e30f, -1e30f, -INFINITY, INFINITY, NAN};
    for (int choice = 0; choice < 30 * SIMD_GELU_TANH; choice++) {
        float x[LONGEST_ROW], numbers[2 * LONGEST_ROW], y[LONGEST_ROW], expected[LONGEST_ROW];
        fill_randomly(x, LONGEST_ROW);
        fill_randomly(numbers, 2 * LONGEST_ROW);
        memcpy(x, specials, sizeof specials);
        fill(y, LONGEST_ROW, UNTOUCHED);
        fill(expected, LONGEST_ROW, UNTOUCHED);
        const simd_epilogue epilogue = random_epilogue(choice, numbers);
        level->finish(&epilogue, x, 33, 2, 1 + choice % 33, y, 35);
        simd_plain.finish(&epilogue, x, 33, 2, 1 + choice % 33, expected, 35);
        assert_close(y, expected, LONGEST_ROW);
    }
}

static void fused_activations_are_close_beside_their_input(void **state) {
    static float x[SWEEP], y[SWEEP], expected[SWEEP];
    sweep_floats(x);
    for (simd_activation_kind kind = SIMD_SILU; kind <= SIMD_GELU; kind++) {
        const simd_epilogue epilogue = {.activation.kind = kind};
        level_of(state)->finish(&epilogue, x, 0, 1, SWEEP, y, 0);
        simd_plain.finish(&epilogue, x, 0, 1, SWEEP, expected, 0);
        for (int i = 0; i < SWEEP; i++) {
            if (is_same(y[i], expected[i]) ||
                fabsf(y[i] - expected[i]) <= 4e-7 * fabsf(x[i]) + 0x1p-148)
                continue;
            fail_msg("activation %d of %.9g is %.9g, not %.9g", kind, x[i], y[i], expected[i]);
        }
    }
}

/* How a tile reads b. */
enum { PACKED, PACKED_FROM_TRANSPOSE, WHERE_IT_LIES, PACKED_ON_THE_WAY, BY_DOTS, WAYS };

static void compare_tile(const simd_level *level, int rows, int columns, int way, int choice) {
    enum { STRIDE = SIMD_WIDEST_PANEL + 3, C_COUNT = SIMD_TILE_ROWS * STRIDE, MOST_DEPTH = 37 };
    static float a[C_COUNT], b[AREA], panel[AREA], bias[STRIDE], c[C_COUNT], expected[C_COUNT];
    if (rows == 1) fill_randomly(b, AREA);
    fill_randomly(a, C_COUNT);
    fill_randomly(bias, STRIDE);
    fill(c, C_COUNT, UNTOUCHED);
    fill(expected, C_COUNT, UNTOUCHED);
    const bool transposed = way == PACKED_FROM_TRANSPOSE || way == BY_DOTS;
    int64_t offsets[MOST_DEPTH];
    simd_fetch ahead = {(const char *)b, 100, 400, .count = choice % 9, .rate = 3};
    simd_tile tile = {a,
                      STRIDE,
                      rows,
                      offsets,
                      .depth = 1 + choice % MOST_DEPTH,
                      .b = b,
                      .b_stride = STRIDE,
                      .columns = columns,
                      .ahead = choice % 4 ? &ahead : NULL,
                      .start = choice % 7 < 3 ? bias : NULL,
                      .epilogue = random_epilogue(choice, b),
                      .c = c,
                      .c_stride = STRIDE,
                      .thin = choice % 11 < 5,
                      .adjacent = way == BY_DOTS || choice % 13 < 6};
    for (int k = 0; k < tile.depth; k++) offsets[k] = tile.adjacent ? k : k * k % 17;
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++) {
            double sum = tile.start ? bias[j] : 0;
            for (int k = 0; k < tile.depth; k++)
                sum += a[i * STRIDE + offsets[k]] * b[transposed ? j * STRIDE + k : k * STRIDE + j];
            expected[i * STRIDE + j] = (float)sum;
        }
    }
    simd_plain.finish(&tile.epilogue, expected, STRIDE, rows, columns, expected, STRIDE);

    if (way == PACKED_ON_THE_WAY) {
        tile.panel = panel;
        level->multiply(&tile);
        assert_close(c, expected, C_COUNT);
    } else if (way < WHERE_IT_LIES) {
        level->pack(b, STRIDE, transposed, tile.depth, columns, panel);
    }
    if (way != WHERE_IT_LIES && way != BY_DOTS) tile.b = panel, tile.b_stride = 0;
    (way == BY_DOTS ? level->dot : level->multiply)(&tile);
    assert_close(c, expected, C_COUNT);
}

static void tiles_of_every_shape_match_a_plain_product(void **state) {
    const simd_level *level = level_of(state);
    int choice = 0;
    for (int rows = 1; rows <= SIMD_TILE_ROWS; rows++)
        for (int columns = 1; columns <= level->panel_columns; columns++)
            for (int way = 0; way < WAYS; way++)
                for (int i = 0; i < 3; i++) compare_tile(level, rows, columns, way, choice += 101);
}

static float slide_plainly(const simd_slide *slide, int plane, int i, int j) {
    float result = slide->weights ? slide->bias[plane] : -INFINITY;
    for (const simd_pass *pass = slide->passes; pass < slide->passes + slide->pass_count; pass++) {
        for (int h = 0; h < slide->height; h++) {
            const int64_t row = slide->height == 1 ? i : i * slide->stride + h;
            for (int t = 0; t < slide->taps && pass->rows >> row & 1; t++) {
                const int64_t column = j * slide->stride + t * slide->dilation - slide->pad;
                if (column < 0 || column >= slide->x_width) continue;
                const float tap = slide->x[plane * slide->x_plane_stride + pass->source +
                                           row * slide->x_row_stride + column];
                const int64_t weight = plane * slide->weights_plane_stride + pass->weight;
                if (slide->weights)
                    result += slide->weights[weight + h * slide->taps + t] * tap;
                else if (tap > result || isnan(tap))
                    result = tap;
            }
        }
    }
    return result < slide->low ? slide->low : result > slide->high ? slide->high : result;
}

static void slides_match_plain_loops(void **state) {
    enum { ROW = 35, PLANE = SIMD_SLIDE_ROWS * ROW };
    const simd_level *level = level_of(state);
    static float x[AREA], weights[LONGEST_ROW];
    fill_randomly(x, AREA);
    fill_randomly(weights, LONGEST_ROW);
    x[112] = NAN;
    const simd_pass passes[] = {{0, 0, 0x1ffffe}, {2000, 5, 0x1f}};
    for (int choice = 0; choice < 2000; choice++) {
        float y[2 * PLANE], expected[2 * PLANE];
        fill(y, 2 * PLANE, UNTOUCHED);
        fill(expected, 2 * PLANE, UNTOUCHED);
        const int width = 1 + choice % 34, stride = 1 + choice % 3, height = choice % 5 * 2 - 1;
        const bool weighs = choice % 7 < 5;
        const simd_slide slide = {x,
                                  width * stride,
                                  103,
                                  3000,
                                  y,
                                  width,
                                  ROW,
                                  PLANE,
                                  .row_count = 1 + choice / 9 % SIMD_SLIDE_ROWS,
                                  .plane_count = 2,
                                  .passes = passes,
                                  .pass_count = 2,
                                  .height = simd_slide_takes(height, stride, weighs) ? height : 1,
                                  .taps = 3,
                                  .stride = stride,
                                  .dilation = 1 + choice % 11 / 6,
                                  .pad = choice % 13 / 3,
                                  .weights = weighs ? weights : NULL,
                                  .weights_plane_stride = 30,
                                  .bias = x,
                                  .low = -5,
                                  .high = 6};
        level->slide(&slide);
        for (int plane = 0; plane < 2; plane++)
            for (int i = 0; i < slide.row_count; i++)
                for (int j = 0; j < width; j++)
                    expected[plane * PLANE + i * ROW + j] = slide_plainly(&slide, plane, i, j);
        assert_close(y, expected, 2 * PLANE);
    }
}

static float apply_stencil_plainly(const simd_stencil *stencil, int plane, int i, int j) {
    const float *x = stencil->x + plane * stencil->x_plane_stride;
    float sum = !stencil->weights ? -INFINITY : stencil->bias ? stencil->bias[plane] : 0;
    for (int h = 0; h < stencil->size; h++) {
        const int64_t row = i * stencil->stride + h;
        if (row < stencil->first_inside || row >= stencil->end_inside) continue;
        for (int t = 0; t < stencil->size; t++) {
            const int64_t column = j * stencil->stride + t * stencil->dilation - stencil->pad;
            if (column < 0 || column >= stencil->x_width) continue;
            const float tap = x[row * stencil->x_row_stride + column];
            if (stencil->weights)
                sum +=
                    stencil
                        ->weights[plane * stencil->weights_plane_stride + h * stencil->size + t] *
                    tap;
            else if (tap > sum || isnan(tap))
                sum = tap;
        }
    }
    return sum < stencil->low ? stencil->low : sum > stencil->high ? stencil->high : sum;
}

static void stencils_match_plain_loops(void **state) {
    enum { ROWS = 9, ROW = 35, PLANE = ROWS * ROW };
    static float x[AREA], weights[LONGEST_ROW];
    fill_randomly(x, AREA);
    fill_randomly(weights, LONGEST_ROW);
    x[112] = NAN;
    for (int choice = 0; choice < 1000; choice++) {
        float y[2 * PLANE], expected[2 * PLANE];
        fill(y, 2 * PLANE, UNTOUCHED);
        fill(expected, 2 * PLANE, UNTOUCHED);
        const int width = 1 + choice % 33, stride = 1 + choice % 2;
        const simd_stencil stencil = {.x = x,
                                      .x_width = width * stride + choice % 5 - 1,
                                      .x_row_stride = 103,
                                      .x_plane_stride = 3000,
                                      .first_inside = choice % 7 / 2,
                                      .end_inside = 3 + choice % 19,
                                      .y = y,
                                      .y_width = width,
                                      .y_row_stride = ROW,
                                      .y_plane_stride = PLANE,
                                      .row_count = 1 + choice / 4 % ROWS,
                                      .plane_count = 2,
                                      .size = 3 + choice % 4 / 2 * 2,
                                      .stride = stride,
                                      .dilation = stride == 1 ? 1 + choice % 17 / 6 : 1,
                                      .pad = choice % 13 / 3,
                                      .weights = choice % 29 < 20 ? weights : NULL,
                                      .weights_plane_stride = 30,
                                      .bias = choice % 23 ? x : NULL,
                                      .low = -5,
                                      .high = 6,
                                      .next_x = x,
                                      .next_y = y};
        level_of(state)->stencil(&stencil);
        for (int plane = 0; plane < 2; plane++)
            for (int i = 0; i < stencil.row_count; i++)
                for (int j = 0; j < width; j++)
                    expected[plane * PLANE + i * ROW + j] =
                        apply_stencil_plainly(&stencil, plane, i, j);
        assert_close(y, expected, 2 * PLANE);
    }
}

static void the_environment_can_choose_a_level(void **state) {
    (void)state;
    int last = 0;
    while (simd_level_at(last + 1)) last++;
    const char *wanted = getenv("OPHOST_STD_SIMD");
    assert_string_equal(simd_level_in_use()->name, wanted ? wanted : simd_level_at(last)->name);
}

#define ON_EACH_LEVEL(test)                                                                        \
    {#test " (AVX2)", test, NULL, NULL, &avx2}, {                                                  \
#test " (AVX-512)", test, NULL, NULL, &avx512                                              \
    }

int main(int count, char **arguments) {
    static int avx2 = 1, avx512 = 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_functions_give_known_values_and_limits),
        cmocka_unit_test(the_environment_can_choose_a_level),
        ON_EACH_LEVEL(functions_are_within_a_few_units),
        ON_EACH_LEVEL(float16_conversions_agree_on_every_value_and_tie),
        ON_EACH_LEVEL(rows_agree_at_every_length),
        ON_EACH_LEVEL(columns_have_the_softmax_of_rows),
        ON_EACH_LEVEL(epilogues_agree_on_special_values),
        ON_EACH_LEVEL(fused_activations_are_close_beside_their_input),
        ON_EACH_LEVEL(tiles_of_every_shape_match_a_plain_product),
        ON_EACH_LEVEL(slides_match_plain_loops),
        ON_EACH_LEVEL(stencils_match_plain_loops),
    };
    if (count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
