/* ScatterElements and ScatterND. Updates are applied in order, so the last one wins. */
#include "binary_loops.h"
#include "indices.h"
#include "ops.h"

enum { NONE, ADD, MUL, MAX, MIN, MEAN };
static const char *const reduction_names[] = {"none", "add", "mul", "max", "min", "mean", NULL};
static const std_binary *const operations[] = {[ADD] = &std_binary_add,
                                               [MUL] = &std_binary_mul,
                                               [MAX] = &std_binary_max,
                                               [MIN] = &std_binary_min};

/* `reduction` follows the attributes of opset 11, of which there are `earlier`. */
static oph_code read_reduction(oph_call *call, int64_t earlier, int32_t *out_reduction) {
    return std_choose_attribute(call, earlier, reduction_names, out_reduction);
}

/* ---- Means ---- */

/* Wide enough that no sum of 64-bit integers, nor on x86-64 of doubles, overflows. */
typedef struct tally {
    union {
        long double real;
        __int128 whole;
    };
    int64_t count;
} tally;

static void add_to_tally(tally *total, oph_dtype dtype, void *element) {
    const oph_tensor number = {.data = element, .dtype = dtype};
    if (std_is_float(dtype)) {
        total->real += std_first_double(&number);
    } else if (dtype == OPH_UINT64) {
        total->whole += (uint64_t)std_first_int64(&number);
    } else {
        total->whole += std_first_int64(&number);
    }
    total->count++;
}

/* The mean of integers is rounded down. */
static void store_mean(const tally *total, oph_dtype dtype, void *element) {
    if (std_is_float(dtype)) {
        double mean = (double)(total->real / total->count);
        std_convert(OPH_FLOAT64, &mean, dtype, element, 1);
    } else {
        int64_t mean = (int64_t)(total->whole / total->count - (total->whole % total->count < 0));
        std_convert(OPH_INT64, &mean, dtype, element, 1);
    }
}

static oph_code scatter_means(oph_call *call, const std_blocks *blocks, const oph_tensor *updates,
                              const oph_tensor *output) {
    const int64_t count = oph_count(output), size = oph_dtype_size(output->dtype);
    tally *totals = std_scratch(call, count, sizeof(tally));
    if (!totals) return OPH_OUT_OF_MEMORY;
    memset(totals, 0, (size_t)count * sizeof(tally));
    poller poll = {.call = call};
    for (int64_t block = 0, next = 0; block < blocks->count; block++) {
        tally *row = totals + blocks->items[block] * blocks->length;
        for (int64_t i = 0; i < blocks->length; i++) {
            STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
            add_to_tally(&row[i], output->dtype, std_at(updates->data, next++, size));
        }
    }
    for (int64_t i = 0; i < count; i++) {
        if (totals[i].count == 0) continue;
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
        add_to_tally(&totals[i], output->dtype, std_at(output->data, i, size));
        store_mean(&totals[i], output->dtype, std_at(output->data, i, size));
    }
    return OPH_OK;
}

/* ---- Kernels ---- */

static oph_code scatter(oph_call *call, const std_blocks *blocks, int32_t reduction) {
    const oph_tensor *updates = oph_input(call, 2), *output = oph_output(call, 0);
    const oph_dtype dtype = output->dtype;
    std_move(output->data, oph_input(call, 0)->data, oph_bytes(output));
    if (oph_count(updates) == 0) return OPH_OK;
    if (reduction == MEAN) return scatter_means(call, blocks, updates, output);

    std_binary_plan plan = {0};
    if (reduction != NONE) plan = std_binary_plan_for(operations[reduction], dtype, dtype, dtype);
    const int64_t bytes = blocks->length * oph_dtype_size(dtype);
    poller poll = {.call = call};
    for (int64_t i = 0; i < blocks->count; i++) {
        STD_TRY(poll_after(&poll, STD_INDEXED_WORK + bytes));
        char *target = std_at(output->data, blocks->items[i], bytes);
        const char *update = std_at(updates->data, i, bytes);
        if (reduction == NONE) {
            std_move(target, update, bytes);
        } else {
            std_binary_row(&plan, (std_operand){target, 1}, (std_operand){update, 1}, target,
                           blocks->length);
        }
    }
    return OPH_OK;
}

oph_code std_scatter_elements(oph_call *call) {
    const oph_tensor *data = oph_input(call, 0);
    int32_t axis = std_front_axis(oph_int_attribute(call, 0), data->rank), reduction;
    std_blocks blocks;
    STD_TRY(read_reduction(call, 1, &reduction));
    STD_TRY(std_element_blocks(call, data, oph_input(call, 1), axis, &blocks));
    return scatter(call, &blocks, reduction);
}

oph_code std_scatter_nd(oph_call *call) {
    int32_t reduction;
    std_blocks blocks;
    STD_TRY(read_reduction(call, 0, &reduction));
    STD_TRY(std_tuple_blocks(call, oph_input(call, 0), oph_input(call, 1), 0, &blocks));
    return scatter(call, &blocks, reduction);
}

/* ---- Shape functions ---- */

static oph_code check_reduction(oph_call *call, int64_t earlier) {
    int32_t reduction;
    STD_TRY(read_reduction(call, earlier, &reduction));
    oph_dtype dtype = oph_input_type(call, 0)->dtype;
    if ((dtype == OPH_STRING && reduction != NONE) || (dtype == OPH_BOOL && reduction == MEAN)) {
        return oph_fail(call, OPH_UNSUPPORTED, "the reduction \"%s\" is not defined for %s",
                        reduction_names[reduction], oph_dtype_text(call, dtype));
    }
    return OPH_OK;
}

oph_code std_scatter_elements_infer(oph_call *call) {
    STD_TRY(check_reduction(call, 1));
    return std_check_element_indices(call, oph_int_attribute(call, 0));
}

oph_code std_scatter_nd_infer(oph_call *call) {
    const oph_type *updates = oph_input_type(call, 2);
    std_shape slices;
    STD_TRY(check_reduction(call, 0));
    STD_TRY(std_tuple_shape(call, 0, &slices));
    if (slices.rank == OPH_RANK_UNKNOWN || updates->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    bool fits = updates->rank == slices.rank;
    for (int32_t i = 0; fits && i < slices.rank; i++) {
        fits = !std_dims_differ(updates->dims[i], slices.dims[i]);
    }
    if (fits) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"updates\" has shape %s, but \"indices\" selects %s",
                    oph_shape_text(call, updates->rank, updates->dims),
                    oph_shape_text(call, slices.rank, slices.dims));
}
