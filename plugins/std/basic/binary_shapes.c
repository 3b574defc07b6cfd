/* The shape functions of the ops that broadcast, and their arithmetic on named sizes. */
#include <inttypes.h>

#include "ops.h"
#include "symbols.h"
#include "walk.h"

oph_code std_broadcast_infer(oph_call *call) {
    std_shape shape;
    bool ranks_known = true;
    shape.rank = 0;
    for (int64_t i = 0; i < std_input_count(call); i++) {
        const oph_type *type = std_input_type(call, i);
        if (!type) return oph_fail(call, OPH_INVALID_ARGUMENT, "input %" PRId64 " is missing", i);
        if (type->rank == OPH_RANK_UNKNOWN) {
            ranks_known = false;
        } else {
            STD_TRY(std_broadcast(call, &shape, type->rank, type->dims));
        }
    }
    return ranks_known ? std_set_output_shape(call, 0, shape.rank, shape.dims) : OPH_OK;
}

oph_code std_mod_infer(oph_call *call) {
    int64_t mode = oph_int_attribute(call, 0);
    if (mode == 0 || mode == 1) return std_broadcast_infer(call);
    return oph_fail(call, OPH_INVALID_ARGUMENT, "\"fmod\" is %" PRId64 ", but must be 0 or 1",
                    mode);
}

oph_code std_bit_shift_infer(oph_call *call) {
    static const char *const directions[] = {"LEFT", "RIGHT", NULL};
    int32_t direction;
    STD_TRY(std_choose_attribute(call, 0, directions, &direction));
    return std_broadcast_infer(call);
}

oph_code std_prelu_infer(oph_call *call) {
    const oph_type *x = oph_input_type(call, 0);
    if (x->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    return std_check_broadcast(call, "slope", oph_input_type(call, 1), x->rank, x->dims);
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
    STD_TRY(std_walk_run(call, &walk, sizeof(oph_dim), symbol_row, &job));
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
