/* CumSum. */
#include "elements.h"
#include "ops.h"
#include "symbols.h"

/* Sums `width` neighbouring columns, at most STD_CHUNK, down rows that lie `stride` apart. */
typedef void (*running_loop)(const void *input, void *result, int64_t length, int64_t stride,
                             int64_t width, bool exclusive);

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define RUNNING_LOOP(name, T)                                                                      \
    static void name(const void *input, void *result, int64_t length, int64_t stride,              \
                     int64_t width, bool exclusive) {                                              \
        T totals[STD_CHUNK];                                                                       \
        for (int64_t j = 0; j < width; j++) totals[j] = 0;                                         \
        for (int64_t i = 0; i < length; i++) {                                                     \
            for (int64_t j = 0; j < width; j++) {                                                  \
                const T before = totals[j];                                                        \
                totals[j] += ((const T *)input)[i * stride + j];                                   \
                ((T *)result)[i * stride + j] = exclusive ? before : totals[j];                    \
            }                                                                                      \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

RUNNING_LOOP(running_float32, float)
RUNNING_LOOP(running_float64, double)
RUNNING_LOOP(running_integers, uint64_t)

static const running_loop running_loops[STD_LOOP_KINDS] = {
    STD_ANY_FLOAT32(running_float32), [STD_FLOAT64] = running_float64,
    [STD_INT64] = running_integers, [STD_UINT64] = running_integers};

oph_code std_cum_sum_infer(oph_call *call) {
    STD_TRY(std_check_rank(call, 0, "x", 1));
    return std_check_single(call, 1, "axis");
}

oph_code std_running_sum(oph_call *call, bool reverse) {
    const oph_tensor *x = oph_input(call, 0), *y = oph_output(call, 0);
    const bool exclusive = oph_int_attribute(call, 0) != 0;
    int32_t axis;
    STD_TRY(std_axis(call, "axis", std_first_int64(oph_input(call, 1)), x->rank, &axis));
    const oph_dtype dtype = std_working_dtype(x->dtype);
    const int64_t count = oph_count(x), size = oph_dtype_size(dtype);
    if (count == 0) return OPH_OK;
    const void *input = std_elements_as(call, x, dtype);
    void *result = dtype == y->dtype ? y->data : std_scratch(call, count, size);
    if (!input || !result) return OPH_OUT_OF_MEMORY;

    const running_loop loop = running_loops[std_loop_kind_of(dtype)];
    const int64_t length = x->shape[axis], inner = std_product(x->shape, axis + 1, x->rank);
    poller poll = {.call = call};
    for (int64_t block = 0; block < count; block += length * inner) {
        for (int64_t column = 0; column < inner; column += STD_CHUNK) {
            const int64_t width = std_min(STD_CHUNK, inner - column);
            int64_t first = block + column + (reverse ? (length - 1) * inner : 0);
            loop(std_at(input, first, size), std_at(result, first, size), length,
                 reverse ? -inner : inner, width, exclusive);
            STD_TRY(poll_after(&poll, length * width * size));
        }
    }
    return dtype == y->dtype ? OPH_OK : std_convert_polled(call, dtype, result, y);
}

oph_code std_cum_sum(oph_call *call) {
    return std_running_sum(call, oph_int_attribute(call, 1));
}
