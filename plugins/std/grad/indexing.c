/* The gradients of the ops that pick or place elements: gathers, scatters, Slice, Tile and Pad. */
#include "basic/binary_loops.h"
#include "basic/indices.h"
#include "nn/operand.h"
#include "ops.h"
#include "simd/reals.h"
#include "terms.h"

enum { DATA, INDICES, UPDATES };

static const oph_tensor *gradient_of(const oph_call *call) {
    return oph_input(call, call->input_count - 1);
}

static int32_t axis_of(const oph_call *call) {
    return std_front_axis(oph_int_attribute(call, 0), oph_input(call, DATA)->rank);
}

/* Adds each block of the gradient to where the forward op took it from, if that is not negative.
 * The same blocks were taken from each group of `group_length` blocks. */
static oph_code add_back(oph_call *call, const std_blocks *blocks, int64_t group_length) {
    const oph_tensor *result = oph_output(call, 0);
    if (!result) return OPH_OK;
    const oph_dtype dtype = nn_working_dtype(result->dtype);
    const std_binary_loop add = std_binary_add.loops[std_loop_kind_of(dtype)];
    const int64_t count = oph_count(gradient_of(call)), length = blocks->length;
    const void *gradient;
    void *sums;
    STD_TRY(nn_read(call, gradient_of(call), &gradient));
    STD_TRY(grad_zeros(call, result, &sums));
    poller poll = {.call = call};
    for (int64_t from = 0, group = 0; from < count; group += group_length) {
        for (int64_t i = 0; i < blocks->count; i++, from += length) {
            if (blocks->items[i] < 0) continue;
            STD_TRY(poll_after(&poll, STD_INDEXED_WORK + 4 * length));
            void *sum = nn_at(dtype, sums, (group + blocks->items[i]) * length);
            if (length == 1)
                real_set(dtype, sum, 0, real_get(dtype, sum, 0) + real_get(dtype, gradient, from));
            else
                add((std_operand){sum, 1}, (std_operand){nn_at(dtype, gradient, from), 1}, sum,
                    length);
        }
    }
    nn_commit(result, sums);
    return OPH_OK;
}

/* ---- Gathers ---- */

oph_code grad_gather(oph_call *call) {
    const oph_tensor *data = oph_input(call, DATA);
    std_blocks blocks;
    STD_TRY(std_slice_blocks(call, data, oph_input(call, INDICES), axis_of(call), &blocks));
    return add_back(call, &blocks, data->shape[axis_of(call)]);
}

static oph_code find_elements(oph_call *call, std_blocks *out_blocks) {
    return std_element_blocks(call, oph_input(call, DATA), oph_input(call, INDICES), axis_of(call),
                              out_blocks);
}

static oph_code find_tuples(oph_call *call, std_blocks *out_blocks) {
    return std_tuple_blocks(call, oph_input(call, DATA), oph_input(call, INDICES),
                            (int32_t)std_int_attribute_or(call, "batch_dims", 0), out_blocks);
}

oph_code grad_gather_elements(oph_call *call) {
    std_blocks blocks;
    STD_TRY(find_elements(call, &blocks));
    return add_back(call, &blocks, 0);
}

oph_code grad_gather_nd(oph_call *call) {
    std_blocks blocks;
    STD_TRY(find_tuples(call, &blocks));
    return add_back(call, &blocks, 0);
}

/* ---- Slice, Tile and Pad ---- */

/* Finds where each element of the output came from, by running the forward kernel on the numbers of
 * the input's elements. `constant` takes the place of Pad's. */
static oph_code trace(oph_call *call, const oph_tensor *constant, std_blocks *out_blocks) {
    enum { MOST_INPUTS = 5, CONSTANT_VALUE = 2 };
    oph_tensor numbers = *oph_input(call, DATA), sources = *gradient_of(call);
    const int64_t count = oph_count(&numbers);
    numbers.dtype = sources.dtype = OPH_INT64;
    numbers.data = std_scratch(call, count, sizeof(int64_t));
    sources.data = numbers.data ? std_scratch(call, oph_count(&sources), sizeof(int64_t)) : NULL;
    if (!sources.data) return OPH_OUT_OF_MEMORY;
    for (int64_t i = 0; i < count; i++) oph_i64(&numbers)[i] = i;
    *out_blocks = (std_blocks){oph_count(&sources), 1, sources.data};

    const oph_tensor *inputs[MOST_INPUTS] = {&numbers};
    for (int64_t i = 1; i < std_input_count(call); i++) inputs[i] = oph_input(call, i);
    if (constant) inputs[CONSTANT_VALUE] = constant;
    return std_gradient_of(call)->kernel(call, inputs, &sources);
}

oph_code grad_traced(oph_call *call) {
    std_blocks blocks;
    STD_TRY(trace(call, NULL, &blocks));
    return add_back(call, &blocks, 0);
}

oph_code grad_pad(oph_call *call) {
    std_blocks blocks;
    STD_TRY(trace(call, &(oph_tensor){.data = &(int64_t){-1}, .dtype = OPH_INT64}, &blocks));
    const oph_tensor *of_constant = oph_output(call, 1);
    if (of_constant) {
        double sum = 0;
        for (int64_t i = 0; i < blocks.count; i++)
            if (blocks.items[i] < 0) sum += nn_element(gradient_of(call), i);
        std_convert(OPH_FLOAT64, &sum, of_constant->dtype, of_constant->data, 1);
    }
    return add_back(call, &blocks, 0);
}

/* ---- Scatters ---- */

enum { NONE, ADD, MUL, MAX, MIN, MEAN };
static const char *const reductions[] = {"none", "add", "mul", "max", "min", "mean", NULL};

/* Sums up what a scatter reduced into one element: the data's element, and then its updates. */
typedef struct tally {
    double value;  /* MUL: the product of all but zeros. MAX, MIN: the winner. */
    int64_t count; /* MUL: of zeros. MAX, MIN: of winners. Otherwise of all. */
} tally;

static bool same_number(double a, double b) {
    return a == b || (a != a && b != b);
}

static void add_to_tally(tally *total, int32_t reduction, double x) {
    if (reduction == MUL) {
        total->count += x == 0;
        total->value *= x == 0 ? 1 : x;
    } else if (reduction == MAX || reduction == MIN) {
        const bool beats = reduction == MAX ? x > total->value : x < total->value;
        if (total->count == 0 || beats || (x != x && total->value == total->value))
            *total = (tally){x, 0};
        total->count += same_number(x, total->value);
    } else {
        total->count++;
    }
}

/* The part of the gradient `g` that goes to `x`. Call it in the order of add_to_tally. */
static double take_share(tally *total, int32_t reduction, double x, double g) {
    switch (reduction) {
    case NONE: return --total->count == 0 ? g : 0;
    case ADD: return g;
    case MEAN: return g / (double)total->count;
    case MUL: return total->count > (x == 0) ? 0 : g * total->value / (x == 0 ? 1 : x);
    default: return same_number(x, total->value) ? g / (double)total->count : 0;
    }
}

/* Where an element of the data or of the updates goes in the output. */
static int64_t target_of(const std_blocks *blocks, int64_t input, int64_t index) {
    if (input == DATA) return index;
    return blocks->items[index / blocks->length] * blocks->length + index % blocks->length;
}

static oph_code scatter(oph_call *call, const std_blocks *blocks) {
    static const int64_t inputs[] = {DATA, UPDATES};
    int32_t reduction;
    STD_TRY(std_choose_attribute(call, call->attribute_count - 1, reductions, &reduction));
    const oph_tensor *gradient = gradient_of(call);
    tally *totals = std_scratch(call, oph_count(gradient), sizeof *totals);
    if (!totals) return OPH_OUT_OF_MEMORY;
    for (int64_t i = 0, count = oph_count(gradient); i < count; i++) totals[i] = (tally){1, 0};
    poller poll = {.call = call};
    for (int side = 0; side < 2; side++) {
        const oph_tensor *x = oph_input(call, inputs[side]);
        for (int64_t i = 0, count = oph_count(x); i < count; i++) {
            STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
            add_to_tally(&totals[target_of(blocks, inputs[side], i)], reduction, nn_element(x, i));
        }
    }
    for (int side = 0; side < 2; side++) {
        const oph_tensor *x = oph_input(call, inputs[side]), *result = oph_output(call, side);
        void *shares;
        STD_TRY(nn_draft(call, result, &shares));
        for (int64_t i = 0, count = oph_count(x); i < count; i++) {
            STD_TRY(poll_after(&poll, STD_INDEXED_WORK));
            const int64_t target = target_of(blocks, inputs[side], i);
            const double share = take_share(&totals[target], reduction, nn_element(x, i),
                                            nn_element(gradient, target));
            if (result) real_set(nn_working_dtype(result->dtype), shares, i, share);
        }
        nn_commit(result, shares);
    }
    return OPH_OK;
}

oph_code grad_scatter_elements(oph_call *call) {
    std_blocks blocks;
    STD_TRY(find_elements(call, &blocks));
    return scatter(call, &blocks);
}

oph_code grad_scatter_nd(oph_call *call) {
    std_blocks blocks;
    STD_TRY(find_tuples(call, &blocks));
    return scatter(call, &blocks);
}
