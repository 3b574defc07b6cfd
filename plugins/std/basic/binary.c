/* The ops that broadcast their inputs: arithmetic, comparison, logic and Where. */
#include <inttypes.h>

#include "binary_loops.h"
#include "ops.h"
#include "symbols.h"
#include "walk.h"

/* ---- Kernels ---- */

typedef struct binary_job {
    std_binary_plan plan;
    const void *left, *right;
    void *result;
} binary_job;

static void binary_row(const void *context, const std_offsets *first, const std_offsets *step,
                       int64_t count) {
    const binary_job *job = context;
    const std_binary_plan *plan = &job->plan;
    std_operand left = {std_at(job->left, first->of[1], oph_dtype_size(plan->left)), step->of[1]};
    std_operand right = {std_at(job->right, first->of[2], oph_dtype_size(plan->right)),
                         step->of[2]};
    void *result = std_at(job->result, first->of[0], oph_dtype_size(plan->result));
    std_binary_row(plan, left, right, result, count);
}

static oph_code check_divisor(oph_call *call, const oph_tensor *divisor) {
    std_chunk chunk;
    for (int64_t done = 0, count = oph_count(divisor); done < count; done += STD_CHUNK) {
        int64_t part = std_min(STD_CHUNK, count - done);
        std_convert(divisor->dtype, std_at(divisor->data, done, oph_dtype_size(divisor->dtype)),
                    OPH_INT64, &chunk, part);
        for (int64_t i = 0; i < part; i++) {
            if (chunk.i64[i] != 0) continue;
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "integer division by zero: element %" PRId64 " of \"B\" is 0",
                            done + i);
        }
    }
    return OPH_OK;
}

/* Sets output 0, which may also be `left`. */
static oph_code apply(oph_call *call, const std_binary *operation, const oph_tensor *left,
                      const oph_tensor *right) {
    enum { SHORT_ROW = 4096 };
    const oph_tensor *result = oph_output(call, 0);
    int64_t count = oph_count(result);
    if (count == 0) return OPH_OK;
    if (operation->divides && !std_is_float(right->dtype)) STD_TRY(check_divisor(call, right));
    binary_job job = {std_binary_plan_for(operation, left->dtype, right->dtype, result->dtype),
                      left->data, right->data, result->data};

    /* Small tensors, as in the body of a loop, cost less than setting up a walk. */
    int64_t left_count = oph_count(left), right_count = oph_count(right);
    if (count <= SHORT_ROW && (left_count == count || left_count == 1) &&
        (right_count == count || right_count == 1)) {
        std_binary_row(&job.plan, (std_operand){job.left, left_count == count},
                       (std_operand){job.right, right_count == count}, job.result, count);
        return OPH_OK;
    }
    std_walk walk;
    std_walk_broadcast(&walk, result, (const oph_tensor *[]){left, right}, 2);
    std_walk_run(call, &walk, oph_dtype_size(job.plan.loop_input), binary_row, &job);
    return OPH_OK;
}

#define KERNEL(name)                                                                               \
    oph_code std_##name(oph_call *call) {                                                          \
        return apply(call, &std_binary_##name, oph_input(call, 0), oph_input(call, 1));            \
    }
STD_PLAIN_BINARIES(KERNEL)

oph_code std_mod(oph_call *call) {
    bool truncated = oph_int_attribute(call, 0) != 0;
    return apply(call, truncated ? &std_binary_truncated_mod : &std_binary_floored_mod,
                 oph_input(call, 0), oph_input(call, 1));
}

/* Exporters spell out layer normalisation with a square, and Gelu with a cube. */
oph_code std_pow(oph_call *call) {
    const oph_tensor *base = oph_input(call, 0), *exponent = oph_input(call, 1);
    double only = oph_count(exponent) == 1 ? std_first_double(exponent) : 0;
    if (only == 2 && std_is_float(base->dtype)) return apply(call, &std_binary_mul, base, base);
    if (only == 3 && base->dtype == OPH_FLOAT32) return apply(call, &std_binary_cube, base, base);
    return apply(call, &std_binary_pow, base, exponent);
}

static oph_code fold(oph_call *call, const std_binary *operation) {
    const oph_tensor *result = oph_output(call, 0);
    if (call->input_count == 1) std_move(result->data, oph_input(call, 0)->data, oph_bytes(result));
    for (int64_t i = 1; i < call->input_count; i++) {
        STD_TRY(apply(call, operation, i == 1 ? oph_input(call, 0) : result, oph_input(call, i)));
    }
    return OPH_OK;
}

oph_code std_maximum(oph_call *call) {
    return fold(call, &std_binary_max);
}

oph_code std_minimum(oph_call *call) {
    return fold(call, &std_binary_min);
}

oph_code std_sum(oph_call *call) {
    return fold(call, &std_binary_add);
}

oph_code std_mean(oph_call *call) {
    STD_TRY(std_sum(call));
    const oph_tensor *sum = oph_output(call, 0);
    std_chunk count;
    std_convert(OPH_INT64, &call->input_count, sum->dtype, &count, 1);
    return apply(call, &std_binary_div, sum, &(oph_tensor){.data = &count, .dtype = sum->dtype});
}

typedef struct where_job {
    const oph_tensor *const *inputs;
    const oph_tensor *result;
} where_job;

/* A chunk of a row of four-byte elements, spread out if it is broadcast. */
static const uint32_t *dense_words(std_operand row, int64_t first, int64_t count, uint32_t *room) {
    if (row.step) return (const uint32_t *)row.data + first;
    std_fill(room, row.data, count, sizeof *room);
    return room;
}

/* Masks of attention are large and irregular, so this has no branch, and vectorises. */
static void choose_words(const uint8_t *condition, std_operand x, std_operand y, uint32_t *result,
                         int64_t count) {
    uint32_t x_room[STD_CHUNK], y_room[STD_CHUNK];
    for (int64_t done = 0; done < count; done += STD_CHUNK) {
        const int64_t part = std_min(STD_CHUNK, count - done);
        const uint32_t *a = dense_words(x, done, part, x_room);
        const uint32_t *b = dense_words(y, done, part, y_room);
        for (int64_t i = 0; i < part; i++) {
            const uint32_t mask = 0 - (uint32_t)(condition[done + i] != 0);
            result[done + i] = (a[i] & mask) | (b[i] & ~mask);
        }
    }
}

static void where_row(const void *context, const std_offsets *first, const std_offsets *step,
                      int64_t count) {
    const where_job *job = context;
    const int64_t size = oph_dtype_size(job->result->dtype);
    void *result = std_at(job->result->data, first->of[0], size);
    const uint8_t *condition = oph_u8(job->inputs[0]) + first->of[1];
    const std_operand x = {std_at(job->inputs[1]->data, first->of[2], size), step->of[2]};
    const std_operand y = {std_at(job->inputs[2]->data, first->of[3], size), step->of[3]};
    if (step->of[1] == 0) {
        const std_operand chosen = *condition ? x : y;
        std_pack(result, chosen.data, chosen.step, count, size);
    } else if (size == sizeof(uint32_t)) {
        choose_words(condition, x, y, result, count);
    } else {
        for (int64_t i = 0; i < count; i++) {
            const std_operand chosen = condition[i] ? x : y;
            std_move(std_at(result, i, size), std_at(chosen.data, i * chosen.step, size), size);
        }
    }
}

oph_code std_where(oph_call *call) {
    where_job job = {call->inputs, oph_output(call, 0)};
    if (oph_count(job.result) == 0) return OPH_OK;
    std_walk walk;
    std_walk_broadcast(&walk, job.result, job.inputs, 3);
    std_walk_run(call, &walk, 2 * oph_dtype_size(job.result->dtype), where_row, &job);
    return OPH_OK;
}

/* ---- Shape functions ---- */

oph_code std_broadcast_infer(oph_call *call) {
    std_shape shape;
    bool ranks_known = true;
    shape.rank = 0;
    for (int64_t i = 0; i < call->input_count; i++) {
        const oph_type *type = oph_input_type(call, i);
        if (!type) return oph_fail(call, OPH_INVALID_ARGUMENT, "input %" PRId64 " is missing", i);
        if (type->rank == OPH_RANK_UNKNOWN) {
            ranks_known = false;
        } else {
            STD_TRY(std_broadcast(call, &shape, type->rank, type->dims));
        }
    }
    return ranks_known ? oph_set_output_shape(call, 0, shape.rank, shape.dims) : OPH_OK;
}

oph_code std_mod_infer(oph_call *call) {
    int64_t mode = oph_int_attribute(call, 0);
    if (mode == 0 || mode == 1) return std_broadcast_infer(call);
    return oph_fail(call, OPH_INVALID_ARGUMENT, "\"fmod\" is %" PRId64 ", but must be 0 or 1",
                    mode);
}

/* Gives one symbolic element of the output from one of each input. */
typedef oph_dim (*symbol_rule)(const oph_dim *x);

typedef struct symbol_job {
    symbol_rule rule;
    int32_t input_count;
    std_symbols inputs[3];
    oph_dim *result;
} symbol_job;

static void symbol_row(const void *context, const std_offsets *first, const std_offsets *step,
                       int64_t count) {
    const symbol_job *job = context;
    for (int64_t i = 0; i < count; i++) {
        oph_dim x[3] = {0};
        for (int32_t k = 0; k < job->input_count; k++) {
            x[k] = job->inputs[k].items[first->of[k + 1] + i * step->of[k + 1]];
        }
        job->result[first->of[0] + i] = job->rule(x);
    }
}

static oph_code infer_with_symbols(oph_call *call, int32_t input_count, symbol_rule rule) {
    STD_TRY(std_broadcast_infer(call));
    std_symbols output;
    if (!std_output_symbols(call, 0, &output) || oph_count(&output.tensor) == 0) return OPH_OK;
    symbol_job job = {.rule = rule, .input_count = input_count, .result = output.items};
    const oph_tensor *inputs[3];
    for (int32_t i = 0; i < input_count; i++) {
        if (!std_input_symbols(call, i, &job.inputs[i])) return OPH_OK;
        inputs[i] = &job.inputs[i].tensor;
    }
    std_walk walk;
    std_walk_broadcast(&walk, &output.tensor, inputs, input_count);
    std_walk_run(call, &walk, sizeof(oph_dim), symbol_row, &job);
    return std_emit_symbols(call, 0, &output);
}

static bool both_known(const oph_dim *x) {
    return oph_dim_is_known(x[0]) && oph_dim_is_known(x[1]);
}

static bool is_name(oph_dim dim) {
    return !oph_dim_is_known(dim) && dim != OPH_DIM_UNKNOWN;
}

static bool is_negative(oph_dim dim) {
    return oph_dim_is_known(dim) && dim < 0;
}

/* A wrapped result, unless it would be taken for a name. */
static oph_dim number(uint64_t bits) {
    return oph_dim_is_known((oph_dim)bits) ? (oph_dim)bits : OPH_DIM_UNKNOWN;
}

static oph_dim add_symbols(const oph_dim *x) {
    if (both_known(x)) return number((uint64_t)x[0] + (uint64_t)x[1]);
    return x[0] == 0 ? x[1] : x[1] == 0 ? x[0] : OPH_DIM_UNKNOWN;
}

static oph_dim sub_symbols(const oph_dim *x) {
    if (both_known(x)) return number((uint64_t)x[0] - (uint64_t)x[1]);
    if (x[1] == 0) return x[0];
    return is_name(x[0]) && x[0] == x[1] ? 0 : OPH_DIM_UNKNOWN;
}

static oph_dim mul_symbols(const oph_dim *x) {
    if (both_known(x)) return number((uint64_t)x[0] * (uint64_t)x[1]);
    return x[0] == 1 ? x[1] : x[1] == 1 ? x[0] : OPH_DIM_UNKNOWN;
}

/* A zero divisor is left for the kernel to report. */
static oph_dim div_symbols(const oph_dim *x) {
    if (both_known(x) && x[1] > 0) return number((uint64_t)(x[0] / x[1]));
    return x[1] == 1 ? x[0] : OPH_DIM_UNKNOWN;
}

/* A name is a size, so it is not the -1 that exporters look for before an Expand. */
static oph_dim equal_symbols(const oph_dim *x) {
    if (both_known(x) || (is_name(x[0]) && x[0] == x[1])) return x[0] == x[1];
    if ((is_name(x[0]) && is_negative(x[1])) || (is_negative(x[0]) && is_name(x[1]))) return 0;
    return OPH_DIM_UNKNOWN;
}

static oph_dim where_symbols(const oph_dim *x) {
    if (oph_dim_is_known(x[0])) return x[0] ? x[1] : x[2];
    return x[1] == x[2] ? x[1] : OPH_DIM_UNKNOWN;
}

#define SYMBOLIC_INFER(name)                                                                       \
    oph_code std_##name##_infer(oph_call *call) {                                                  \
        return infer_with_symbols(call, 2, name##_symbols);                                        \
    }
SYMBOLIC_INFER(add)
SYMBOLIC_INFER(sub)
SYMBOLIC_INFER(mul)
SYMBOLIC_INFER(div)
SYMBOLIC_INFER(equal)

oph_code std_where_infer(oph_call *call) {
    return infer_with_symbols(call, 3, where_symbols);
}
