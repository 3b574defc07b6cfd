/* The kernels of arithmetic, comparison and logic, which broadcast their inputs. */
#include <inttypes.h>

#include "binary_loops.h"
#include "ops.h"
#include "walk.h"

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

static int64_t element_work(const std_binary *operation, const binary_job *job,
                            const oph_tensor *right) {
    const int64_t work = oph_dtype_size(job->plan.loop_input) + operation->extra_work;
    return right->dtype == OPH_STRING ? work + std_longest_string(right) : work;
}

oph_code std_binary_into(oph_call *call, const std_binary *operation, const oph_tensor *left,
                         const oph_tensor *right, const oph_tensor *result) {
    enum { SHORT_ROW = 4096 };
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
    return std_walk_run(call, &walk, element_work(operation, &job, right), binary_row, &job);
}

static oph_code apply(oph_call *call, const std_binary *operation, const oph_tensor *left,
                      const oph_tensor *right) {
    return std_binary_into(call, operation, left, right, oph_output(call, 0));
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

oph_code std_bit_shift(oph_call *call) {
    bool left = strcmp(oph_string_attribute(call, 0), "LEFT") == 0;
    return apply(call, left ? &std_binary_shift_left : &std_binary_shift_right, oph_input(call, 0),
                 oph_input(call, 1));
}

/* Exporters spell out layer normalisation with a square, and Gelu with a cube. */
oph_code std_pow(oph_call *call) {
    const oph_tensor *base = oph_input(call, 0), *exponent = oph_input(call, 1);
    double only = oph_count(exponent) == 1 ? std_first_double(exponent) : 0;
    if (only == 2 && std_is_float(base->dtype)) return apply(call, &std_binary_mul, base, base);
    if (only == 3 && base->dtype == OPH_FLOAT32) return apply(call, &std_binary_cube, base, base);
    return apply(call, &std_binary_pow, base, exponent);
}

static oph_code fold(oph_call *call, const std_binary *operation, const oph_tensor *const *inputs,
                     const oph_tensor *result) {
    const int64_t count = std_input_count(call);
    if (count == 1) std_move(result->data, inputs[0]->data, oph_bytes(result));
    poller poll = {.call = call};
    for (int64_t i = 1; i < count; i++) {
        STD_TRY(poll_after(&poll, oph_bytes(result)));
        STD_TRY(std_binary_into(call, operation, i == 1 ? inputs[0] : result, inputs[i], result));
    }
    return OPH_OK;
}

oph_code std_maximum_into(oph_call *call, const oph_tensor *const *inputs,
                          const oph_tensor *output) {
    return fold(call, &std_binary_max, inputs, output);
}

oph_code std_maximum(oph_call *call) {
    return std_maximum_into(call, call->inputs, oph_output(call, 0));
}

oph_code std_minimum_into(oph_call *call, const oph_tensor *const *inputs,
                          const oph_tensor *output) {
    return fold(call, &std_binary_min, inputs, output);
}

oph_code std_minimum(oph_call *call) {
    return std_minimum_into(call, call->inputs, oph_output(call, 0));
}

oph_code std_sum(oph_call *call) {
    return fold(call, &std_binary_add, call->inputs, oph_output(call, 0));
}

oph_code std_mean(oph_call *call) {
    STD_TRY(std_sum(call));
    const oph_tensor *sum = oph_output(call, 0);
    std_chunk count;
    std_convert(OPH_INT64, &call->input_count, sum->dtype, &count, 1);
    return apply(call, &std_binary_div, sum, &(oph_tensor){.data = &count, .dtype = sum->dtype});
}
