/* The ops that keep a running total along an axis: CumSum, CumProd and LogCumSumExp. */
#include <math.h>

#include "elements.h"
#include "ops.h"
#include "symbols.h"

/* Totals `width` neighbouring columns, at most STD_CHUNK, down rows that lie `stride` apart. */
typedef void (*running_loop)(const void *input, void *result, int64_t length, int64_t stride,
                             int64_t width, bool exclusive);

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type

/* `expression` joins the total `a` and the element `b`. */
#define RUNNING_LOOP(name, T, neutral, expression)                                                 \
    static void name(const void *input, void *result, int64_t length, int64_t stride,              \
                     int64_t width, bool exclusive) {                                              \
        T totals[STD_CHUNK];                                                                       \
        for (int64_t j = 0; j < width; j++) totals[j] = neutral;                                   \
        for (int64_t i = 0; i < length; i++) {                                                     \
            for (int64_t j = 0; j < width; j++) {                                                  \
                const T a = totals[j], b = ((const T *)input)[i * stride + j];                     \
                totals[j] = (expression);                                                          \
                ((T *)result)[i * stride + j] = exclusive ? a : totals[j];                         \
            }                                                                                      \
        }                                                                                          \
    }

// NOLINTEND(bugprone-macro-parentheses)

#define RUNNING_LOOPS(name, ...)                                                                   \
    RUNNING_LOOP(name##_float32, float, __VA_ARGS__)                                               \
    RUNNING_LOOP(name##_float64, double, __VA_ARGS__)                                              \
    RUNNING_LOOP(name##_integers, uint64_t, __VA_ARGS__)                                           \
    static const running_loop name##_loops[STD_LOOP_KINDS] = {                                     \
        STD_ANY_FLOAT32(name##_float32), [STD_FLOAT64] = name##_float64,                           \
        [STD_INT64] = name##_integers, [STD_UINT64] = name##_integers};

RUNNING_LOOPS(sum, 0, a + b)
RUNNING_LOOPS(product, 1, (a * b))

/* Equal terms are set apart, since two infinities have no difference. */
static double log_add_exp(double a, double b) {
    if (a == b) return a + M_LN2;
    return a > b ? a + log1p(exp(b - a)) : b + log1p(exp(a - b));
}

RUNNING_LOOP(log_sum_exp, double, -INFINITY, log_add_exp(a, b))

typedef struct running_job {
    running_loop loop;
    oph_dtype dtype; /* the loop's */
    int64_t axis;
    bool exclusive, reverse;
} running_job;

static oph_code run(oph_call *call, running_job job) {
    const oph_tensor *x = oph_input(call, 0), *y = oph_output(call, 0);
    int32_t axis;
    STD_TRY(std_axis(call, "axis", job.axis, x->rank, &axis));
    const int64_t count = oph_count(x), size = oph_dtype_size(job.dtype);
    if (count == 0) return OPH_OK;
    const void *input = std_elements_as(call, x, job.dtype);
    void *result = std_draft_as(call, y, job.dtype);
    if (!input || !result) return OPH_OUT_OF_MEMORY;

    const int64_t length = x->shape[axis], inner = std_product(x->shape, axis + 1, x->rank);
    poller poll = {.call = call};
    for (int64_t block = 0; block < count; block += length * inner) {
        for (int64_t column = 0; column < inner; column += STD_CHUNK) {
            const int64_t width = std_min(STD_CHUNK, inner - column);
            int64_t first = block + column + (job.reverse ? (length - 1) * inner : 0);
            job.loop(std_at(input, first, size), std_at(result, first, size), length,
                     job.reverse ? -inner : inner, width, job.exclusive);
            STD_TRY(poll_after(&poll, length * width * size));
        }
    }
    return std_commit(call, job.dtype, result, y);
}

static oph_code accumulate(oph_call *call, const running_loop *loops, bool reverse) {
    const oph_dtype dtype = std_working_dtype(oph_input(call, 0)->dtype);
    return run(call, (running_job){.loop = loops[std_loop_kind_of(dtype)],
                                   .dtype = dtype,
                                   .axis = std_first_int64(oph_input(call, 1)),
                                   .exclusive = oph_int_attribute(call, 0),
                                   .reverse = reverse});
}

oph_code std_cum_sum_infer(oph_call *call) {
    STD_TRY(std_check_rank(call, 0, "x", 1));
    return std_check_single(call, 1, "axis");
}

oph_code std_running_sum(oph_call *call, bool reverse) {
    return accumulate(call, sum_loops, reverse);
}

oph_code std_cum_sum(oph_call *call) {
    return std_running_sum(call, oph_int_attribute(call, 1));
}

oph_code std_cum_prod(oph_call *call) {
    return accumulate(call, product_loops, oph_int_attribute(call, 1));
}

oph_code std_log_cum_sum_exp(oph_call *call) {
    const int64_t axis = oph_int_attribute(call, 0);
    return run(call, (running_job){.loop = log_sum_exp, .dtype = OPH_FLOAT64, .axis = axis});
}
