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
    for (int i = 0; i < SWEEP - 1; i++) assert_true(is_same(wide[i], float_from_half(halves[i])));

    for (int round = 0; round < 2; round++) {
        sweep_floats(x);
        for (int i = 0; round == 1 && i < SWEEP - 2; i++) x[i] = (wide[i] + wide[i + 1]) / 2;
        level->half_from_float(x, halves, SWEEP);
        for (int i = 0; i < SWEEP; i++)
            if (!isnan(x[i])) assert_int_equal(halves[i], half_from_double(x[i]));
    }
    assert_int_equal(half_from_double(65519.99), 0x7bff);
    assert_int_equal(half_from_double(1 + 0x1p-11 + 0x1p-40), 0x3c01);
    assert_true(isnan(float_from_half(half_from_double(NAN))));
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

/* ---- Products and windows ---- */

static void compare_tile(const simd_level *level, int rows, int columns, int depth, bool transposed,
                         bool adjacent, int ahead_step) {
    enum { STRIDE = SIMD_WIDEST_PANEL + 3, C_COUNT = SIMD_TILE_ROWS * STRIDE, MOST_DEPTH = 13 };
    static float a[C_COUNT], b[AREA], panel[AREA], bias[STRIDE], c[C_COUNT], expected[C_COUNT];
    fill_randomly(a, C_COUNT);
    fill_randomly(b, STRIDE * STRIDE);
    fill_randomly(bias, STRIDE);
    fill(c, C_COUNT, UNTOUCHED);
    fill(expected, C_COUNT, UNTOUCHED);
    const float *row_starts[SIMD_TILE_ROWS];
    int64_t offsets[MOST_DEPTH];
    for (int k = 0; k < depth; k++) offsets[k] = adjacent ? k : k * k % 17;
    for (int i = 0; i < rows; i++) {
        row_starts[i] = a + i * STRIDE;
        for (int j = 0; j < columns; j++) {
            double sum = transposed ? bias[j] : 0;
            for (int k = 0; k < depth; k++)
                sum +=
                    row_starts[i][2 + offsets[k]] * b[transposed ? j * STRIDE + k : k * STRIDE + j];
            expected[i * STRIDE + j] = (float)sum;
        }
    }
    level->pack(b, STRIDE, transposed, depth, columns, panel);
    level->multiply(&(simd_tile){
        row_starts, rows, 2, offsets, depth, panel, columns, .ahead = ahead_step ? b : NULL,
        .ahead_step = ahead_step, .adjacent = adjacent, .start = transposed ? bias : NULL, .c = c,
        .c_stride = STRIDE, .thin = rows <= SIMD_THIN_ROWS && columns % 3});
    assert_close(c, expected, C_COUNT);
}

static void tiles_of_every_shape_match_a_plain_product(void **state) {
    const simd_level *level = level_of(state);
    const int ahead_steps[] = {0, 8, SIMD_LINE_BYTES};
    for (int rows = 1; rows <= SIMD_TILE_ROWS; rows++) {
        for (int columns = 1; columns <= level->panel_columns; columns++) {
            for (int way = 0; way < 6; way++) {
                const bool adjacent = way % 2;
                const int step = ahead_steps[way / 2];
                compare_tile(level, rows, columns, 1 + (rows + columns) % 13, false, adjacent,
                             step);
                compare_tile(level, rows, columns, 1 + (rows * columns) % 13, true, adjacent, step);
            }
        }
    }
}

static float slide_plainly(const simd_slide *slide, int line, int j) {
    float result = slide->weights ? slide->start : -INFINITY;
    for (int t = 0; t < slide->tap_count; t++) {
        const float tap =
            slide->x[slide->line_starts[line] + j * slide->stride + slide->offsets[t]];
        if (slide->weights)
            result += slide->weights[t] * tap;
        else if (tap > result || isnan(tap))
            result = tap;
    }
    return result;
}

static void slides_match_plain_loops(void **state) {
    const simd_level *level = level_of(state);
    static float x[AREA];
    fill_randomly(x, AREA);
    x[12] = NAN;
    const int64_t line_starts[] = {0, 300}, offsets[] = {0, 1, 150, 152};
    const float weights[] = {1, -2, 0.5f, 3};
    for (int shape = 0; shape < 6 * 34; shape++) {
        float y[LONGEST_ROW], expected[LONGEST_ROW];
        fill(y, LONGEST_ROW, UNTOUCHED);
        fill(expected, LONGEST_ROW, UNTOUCHED);
        const int width = 1 + shape / 6, stride = 1 + shape % 3;
        const simd_slide slide = {
            x, line_starts, 2, width, stride, offsets, shape % 2 ? weights : NULL, 4, 0.25f, y};
        level->slide(&slide);
        for (int i = 0; i < 2 * width; i++)
            expected[i] = slide_plainly(&slide, i / width, i % width);
        assert_close(y, expected, LONGEST_ROW);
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
        ON_EACH_LEVEL(tiles_of_every_shape_match_a_plain_product),
        ON_EACH_LEVEL(slides_match_plain_loops),
    };
    if (count > 1) cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
