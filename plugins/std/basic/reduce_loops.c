/* The loops of reductions, and their table. Floats are accumulated in float64, but for short runs
 * of a float32 row. Integers wrap. */
#include "reduce_loops.h"

#include <math.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types, attributes and macros

/* Each element is passed through `MAP`, the results are joined by `JOIN`, and `finish` gives the
 * result from their `total`. */
#define COLUMN_LOOP(name, T, Total, MAP, JOIN, finish)                                             \
    static void name(const void *input, int64_t length, int64_t stride, void *result,              \
                     int64_t width) {                                                              \
        const T *row = input;                                                                      \
        Total totals[STD_CHUNK];                                                                   \
        for (int64_t j = 0; j < width; j++) totals[j] = MAP((Total)row[j]);                        \
        for (int64_t i = 1; i < length; i++) {                                                     \
            row += stride;                                                                         \
            for (int64_t j = 0; j < width; j++) totals[j] = JOIN(totals[j], MAP((Total)row[j]));   \
        }                                                                                          \
        for (int64_t j = 0; j < width; j++) {                                                      \
            const Total total = totals[j];                                                         \
            ((T *)result)[j] = (T)(finish);                                                        \
        }                                                                                          \
    }

/* A row is reduced in WIDTH interleaved parts, which fill the vector registers, and in runs short
 * enough that float32 loses little. The order is the same for every instruction set. */
enum { WIDTH = 32, RUN = 64 * WIDTH };

#define ROW_LOOP(name, target, neutral, MAP, JOIN, finish)                                         \
    target static inline float name##_run(const float *x, int64_t count) {                         \
        float parts[WIDTH];                                                                        \
        for (int j = 0; j < WIDTH; j++) parts[j] = neutral;                                        \
        for (const float *end = x + count; x < end; x += WIDTH) {                                  \
            for (int j = 0; j < WIDTH; j++) parts[j] = JOIN(parts[j], MAP(x[j]));                  \
        }                                                                                          \
        for (int j = 0; j < 16; j++) parts[j] = JOIN(parts[j], parts[j + 16]);                     \
        for (int j = 0; j < 8; j++) parts[j] = JOIN(parts[j], parts[j + 8]);                       \
        for (int j = 0; j < 4; j++) parts[j] = JOIN(parts[j], parts[j + 4]);                       \
        return JOIN(JOIN(parts[0], parts[2]), JOIN(parts[1], parts[3]));                           \
    }                                                                                              \
    target static void name(const void *input, int64_t length, void *result, int64_t count) {      \
        const int64_t whole = length - length % WIDTH;                                             \
        for (int64_t row = 0; row < count; row++) {                                                \
            const float *x = (const float *)input + row * length;                                  \
            double total = neutral;                                                                \
            for (int64_t i = 0; i < whole; i += RUN) {                                             \
                const double run = name##_run(x + i, std_min(RUN, whole - i));                     \
                total = JOIN(total, run);                                                          \
            }                                                                                      \
            for (int64_t i = whole; i < length; i++) total = JOIN(total, MAP((double)x[i]));       \
            ((float *)result)[row] = (float)(finish);                                              \
        }                                                                                          \
    }

// NOLINTEND(bugprone-macro-parentheses)

#define SAME(x) (x)
#define SQUARE(x) ((x) * (x))
#define MAGNITUDE(x) ((x) < 0 ? -(x) : (x))
#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

#define FLOAT_LOOPS(name, ...)                                                                     \
    COLUMN_LOOP(name##_float32, float, double, __VA_ARGS__)                                        \
    COLUMN_LOOP(name##_float64, double, double, __VA_ARGS__)
#define FLOATS(name) STD_ANY_FLOAT32(name##_float32), [STD_FLOAT64] = name##_float64

#define VECTORISED_FLOAT_LOOPS(name, neutral, ...)                                                 \
    FLOAT_LOOPS(name, __VA_ARGS__)                                                                 \
    STD_DEFINE_VECTORISED(ROW_LOOP, name, neutral, __VA_ARGS__)

VECTORISED_FLOAT_LOOPS(sum, 0, SAME, PLUS, total)
COLUMN_LOOP(sum_integers, uint64_t, uint64_t, SAME, PLUS, total)
const std_reduction std_reduction_sum = {
    {FLOATS(sum), [STD_INT64] = sum_integers, [STD_UINT64] = sum_integers},
    {STD_VECTORISED(sum)},
    0};

VECTORISED_FLOAT_LOOPS(mean, 0, SAME, PLUS, total / (double)length)
COLUMN_LOOP(mean_int64, int64_t, __int128, SAME, PLUS, total / length)
COLUMN_LOOP(mean_uint64, uint64_t, __int128, SAME, PLUS, total / length)
const std_reduction std_reduction_mean = {
    {FLOATS(mean), [STD_INT64] = mean_int64, [STD_UINT64] = mean_uint64},
    {STD_VECTORISED(mean)},
    NAN};

FLOAT_LOOPS(prod, SAME, TIMES, total)
COLUMN_LOOP(prod_integers, uint64_t, uint64_t, SAME, TIMES, total)
const std_reduction std_reduction_prod = {
    {FLOATS(prod), [STD_INT64] = prod_integers, [STD_UINT64] = prod_integers}, {NULL}, 1};

VECTORISED_FLOAT_LOOPS(max, -INFINITY, SAME, STD_LARGER_OR_NAN, total)
COLUMN_LOOP(max_int64, int64_t, int64_t, SAME, LARGER, total)
COLUMN_LOOP(max_uint64, uint64_t, uint64_t, SAME, LARGER, total)
const std_reduction std_reduction_max = {
    {FLOATS(max), [STD_INT64] = max_int64, [STD_UINT64] = max_uint64},
    {STD_VECTORISED(max)},
    -INFINITY};

VECTORISED_FLOAT_LOOPS(min, INFINITY, SAME, STD_SMALLER_OR_NAN, total)
COLUMN_LOOP(min_int64, int64_t, int64_t, SAME, SMALLER, total)
COLUMN_LOOP(min_uint64, uint64_t, uint64_t, SAME, SMALLER, total)
const std_reduction std_reduction_min = {
    {FLOATS(min), [STD_INT64] = min_int64, [STD_UINT64] = min_uint64},
    {STD_VECTORISED(min)},
    INFINITY};

VECTORISED_FLOAT_LOOPS(l1, 0, MAGNITUDE, PLUS, total)
COLUMN_LOOP(l1_int64, int64_t, __int128, MAGNITUDE, PLUS, total)
const std_reduction std_reduction_l1 = {
    {FLOATS(l1), [STD_INT64] = l1_int64, [STD_UINT64] = sum_integers}, {STD_VECTORISED(l1)}, 0};

VECTORISED_FLOAT_LOOPS(sum_square, 0, SQUARE, PLUS, total)
COLUMN_LOOP(sum_square_integers, uint64_t, uint64_t, SQUARE, PLUS, total)
const std_reduction std_reduction_sum_square = {
    {FLOATS(sum_square), [STD_INT64] = sum_square_integers, [STD_UINT64] = sum_square_integers},
    {STD_VECTORISED(sum_square)},
    0};

VECTORISED_FLOAT_LOOPS(l2, 0, SQUARE, PLUS, sqrt(total))
const std_reduction std_reduction_l2 = {{FLOATS(l2)}, {STD_VECTORISED(l2)}, 0};

/* The largest element is taken out first, so that no exponential overflows. */
static void log_sum_exp(const void *input, int64_t length, int64_t stride, void *result,
                        int64_t width) {
    double *results = result;
    max_float64(input, length, stride, results, width);
    for (int64_t j = 0; j < width; j++) {
        if (!isfinite(results[j])) continue;
        const double *column = (const double *)input + j;
        double total = 0;
        for (int64_t i = 0; i < length; i++) total += exp(column[i * stride] - results[j]);
        results[j] += log(total);
    }
}

const std_reduction std_reduction_log_sum_exp = {{[STD_FLOAT64] = log_sum_exp}, {NULL}, -INFINITY};
