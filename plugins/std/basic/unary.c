/* The ops that apply one function to each element: their loops, table and kernels. */
#include <tgmath.h>

#include "elements.h"
#include "ops.h"
#include "simd/vector_math.h"
#include "symbols.h"

/* `parameters` are two numbers of the loop's own type. */
typedef void (*unary_loop)(const void *input, void *result, int64_t count, const void *parameters);

typedef struct unary {
    unary_loop loops[STD_LOOP_KINDS];
    int64_t cost; /* the work of one element */
} unary;

enum { CHEAP = 4, COSTLY = 16 };

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and attributes

/* `expression` gives the result for the element `x` and the parameters `p` and `q`. */
#define LOOP(name, target, In, Out, expression)                                                    \
    target static void name(const void *input, void *result, int64_t count,                        \
                            const void *parameters) {                                              \
        const In p = ((const In *)parameters)[0], q = ((const In *)parameters)[1];                 \
        (void)p, (void)q;                                                                          \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const In x = ((const In *)input)[i];                                                   \
            ((Out *)result)[i] = (Out)(expression);                                                \
        }                                                                                          \
    }

// NOLINTEND(bugprone-macro-parentheses)

/* ---- Functions that the compiler vectorises ---- */

#define FLOAT_LOOPS(name, expression)                                                              \
    STD_DEFINE_VECTORISED(LOOP, name, float, float, expression)                                    \
    LOOP(name##_float64, , double, double, expression)

#define OF_FLOATS(name, expression)                                                                \
    FLOAT_LOOPS(name, expression)                                                                  \
    static const unary name##_function = {{STD_VECTORISED(name), [STD_FLOAT64] = name##_float64},  \
                                          CHEAP};

#define OF_NUMBERS(name, of_floats, of_signed, of_unsigned)                                        \
    FLOAT_LOOPS(name, of_floats)                                                                   \
    LOOP(name##_int64, , int64_t, int64_t, of_signed)                                              \
    LOOP(name##_uint64, , uint64_t, uint64_t, of_unsigned)                                         \
    static const unary name##_function = {                                                         \
        {STD_VECTORISED(name), [STD_FLOAT64] = name##_float64, [STD_INT64] = name##_int64,         \
         [STD_UINT64] = name##_uint64},                                                            \
        CHEAP};

/* NaN stays NaN, and `high` wins where the bounds cross. */
#define AT_LEAST(x, low) ((x) < (low) ? (low) : (x))
#define CLAMP(x, low, high) (AT_LEAST(x, low) > (high) ? (high) : AT_LEAST(x, low))

OF_NUMBERS(abs, fabs(x), x < 0 ? 0 - (uint64_t)x : (uint64_t)x, x)
OF_NUMBERS(neg, -x, 0 - (uint64_t)x, 0 - x)
OF_NUMBERS(sign, x > 0 ? 1 : x < 0 ? -1 : x, (x > 0) - (x < 0), x > 0)
OF_NUMBERS(relu, AT_LEAST(x, 0), AT_LEAST(x, 0), x)
OF_NUMBERS(clip, CLAMP(x, p, q), CLAMP(x, p, q), CLAMP(x, p, q))
OF_FLOATS(ceil, ceil(x))
OF_FLOATS(floor, floor(x))
OF_FLOATS(round, nearbyint(x))
OF_FLOATS(sqrt, sqrt(x))
OF_FLOATS(reciprocal, 1 / x)
OF_FLOATS(softsign, x / (1 + fabs(x)))
OF_FLOATS(leaky_relu, x < 0 ? p * x : x)
OF_FLOATS(hard_sigmoid, CLAMP(q + p * x, 0, 1))
OF_FLOATS(hard_swish, CLAMP(q + p * x, 0, 1) * x)

LOOP(bitwise_not, , uint64_t, uint64_t, ~x)
static const unary bitwise_not_function = {{[STD_INT64] = bitwise_not, [STD_UINT64] = bitwise_not},
                                           CHEAP};

/* ---- Functions from a library ---- */

#define LIBRARY_FUNCTION(name, expression)                                                         \
    LOOP(name##_float64, , double, double, expression)                                             \
    static const unary name##_function = {                                                         \
        {STD_ANY_FLOAT32(name##_float32), [STD_FLOAT64] = name##_float64}, COSTLY};

#define FROM_LIBM(name, expression)                                                                \
    LOOP(name##_float32, , float, float, expression)                                               \
    LIBRARY_FUNCTION(name, expression)

#define FROM_VECTOR_MATH(name, of_float64)                                                         \
    static void name##_float32(const void *input, void *result, int64_t count,                     \
                               const void *parameters) {                                           \
        (void)parameters;                                                                          \
        vector_##name(input, result, count);                                                       \
    }                                                                                              \
    LIBRARY_FUNCTION(name, of_float64)

static double gelu_tanh(double x) {
    const double root_of_two_over_pi = M_2_SQRTPI * M_SQRT1_2;
    return 0.5 * x * (1 + tanh(root_of_two_over_pi * (x + 0.044715 * x * x * x)));
}

FROM_LIBM(sin, sin(x))
FROM_LIBM(cos, cos(x))
FROM_LIBM(tan, tan(x))
FROM_LIBM(atan, atan(x))
FROM_LIBM(asin, asin(x))
FROM_LIBM(acos, acos(x))
FROM_LIBM(sinh, sinh(x))
FROM_LIBM(cosh, cosh(x))
FROM_LIBM(asinh, asinh(x))
FROM_LIBM(acosh, acosh(x))
FROM_LIBM(atanh, atanh(x))
FROM_LIBM(expm1, expm1(x))
FROM_LIBM(log1p, log1p(x))
FROM_VECTOR_MATH(exp, exp(x))
FROM_VECTOR_MATH(log, log(x))
FROM_VECTOR_MATH(tanh, tanh(x))
FROM_VECTOR_MATH(erf, erf(x))
FROM_VECTOR_MATH(sigmoid, 1 / (1 + exp(-x)))
FROM_VECTOR_MATH(softplus, AT_LEAST(x, 0) + log1p(exp(-fabs(x))))
FROM_VECTOR_MATH(gelu, 0.5 * x * erfc(-x * M_SQRT1_2))
FROM_VECTOR_MATH(gelu_tanh, gelu_tanh(x))

/* For float32, `expression` of `f`, which is `function` of `argument` by the vector math. */
#define AROUND_VECTOR_MATH(name, function, argument, expression, of_float64)                       \
    LOOP(name##_argument, , float, float, argument)                                                \
    static void name##_float32(const void *input, void *result, int64_t count,                     \
                               const void *parameters) {                                           \
        const float p = ((const float *)parameters)[0], q = ((const float *)parameters)[1];        \
        (void)p, (void)q;                                                                          \
        name##_argument(input, result, count, parameters);                                         \
        vector_##function(result, result, count);                                                  \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const float x = ((const float *)input)[i], f = ((float *)result)[i];                   \
            ((float *)result)[i] = (expression);                                                   \
        }                                                                                          \
    }                                                                                              \
    LIBRARY_FUNCTION(name, of_float64)

/* exp(x) - 1 is 2t / (1 - t), with t for tanh(x / 2), which keeps its precision near zero. */
AROUND_VECTOR_MATH(elu, tanh, x / 2, (q * (x < 0 ? 2 * p * f / (1 - f) : x)),
                   (q * (x < 0 ? p * expm1(x) : x)))
/* tanh(softplus(x)) is n / (n + 2), with n for e (e + 2) and e for exp(x). From 20 on it is 1. */
AROUND_VECTOR_MATH(mish, exp, x > 20 ? 20 : x, (x * (f * (f + 2) / (f * (f + 2) + 2))),
                   (x * tanh(log1p(exp(x)))))
AROUND_VECTOR_MATH(swish, sigmoid, (p * x), (x * f), x / (1 + exp(-p * x)))

/* ---- Tests ---- */

#define TEST(name, expression)                                                                     \
    LOOP(name##_float32, , float, uint8_t, expression)                                             \
    LOOP(name##_float64, , double, uint8_t, expression)                                            \
    static const unary name##_function = {                                                         \
        {STD_ANY_FLOAT32(name##_float32), [STD_FLOAT64] = name##_float64}, CHEAP};

TEST(is_nan, isnan(x) != 0)
TEST(is_inf, (x == -INFINITY && p != 0) || (x == INFINITY && q != 0))

/* ---- Kernels ---- */

typedef struct unary_job {
    unary_loop loop;
    const oph_tensor *input, *result;
    oph_dtype loop_input, loop_result;
    union {
        float f32[2];
        double f64[2];
        int64_t i64[2];
    } parameters;
} unary_job;

static void run_in_chunks(const unary_job *job, const void *input, void *result, int64_t count) {
    const oph_dtype from = job->input->dtype, to = job->result->dtype;
    std_chunk x, y;
    for (int64_t done = 0; done < count; done += STD_CHUNK) {
        int64_t part = std_min(STD_CHUNK, count - done);
        std_convert(from, std_at(input, done, oph_dtype_size(from)), job->loop_input, &x, part);
        job->loop(&x, &y, part, &job->parameters);
        std_convert(job->loop_result, &y, to, std_at(result, done, oph_dtype_size(to)), part);
    }
}

static void run_part(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const unary_job *job = context;
    const void *input = std_at(job->input->data, begin, oph_dtype_size(job->input->dtype));
    void *result = std_at(job->result->data, begin, oph_dtype_size(job->result->dtype));
    if (job->input->dtype == job->loop_input) {
        job->loop(input, result, end - begin, &job->parameters);
    } else {
        run_in_chunks(job, input, result, end - begin);
    }
}

/* An integer goes through float64 where the function has no loop for it. */
static unary_job plan(const oph_call *call, const unary *function) {
    unary_job job = {.input = oph_input(call, 0), .result = oph_output(call, 0)};
    job.loop_input = std_working_dtype(job.input->dtype);
    job.loop = function->loops[std_loop_kind_of(job.loop_input)];
    if (!job.loop) {
        job.loop_input = OPH_FLOAT64;
        job.loop = function->loops[STD_FLOAT64];
    }
    job.loop_result = job.result->dtype == OPH_BOOL ? OPH_BOOL : job.loop_input;
    return job;
}

static oph_code run(oph_call *call, const unary *function, unary_job *job) {
    return polled_for(call, oph_count(job->input), function->cost, run_part, job);
}

static oph_code apply(oph_call *call, const unary *function) {
    unary_job job = plan(call, function);
    return run(call, function, &job);
}

static oph_code apply_with(oph_call *call, const unary *function, double p, double q) {
    unary_job job = plan(call, function);
    std_convert(OPH_FLOAT64, (double[]){p, q}, job.loop_input, &job.parameters, 2);
    return run(call, function, &job);
}

#define KERNEL(name)                                                                               \
    oph_code std_##name(oph_call *call) {                                                          \
        return apply(call, &name##_function);                                                      \
    }
STD_PLAIN_UNARIES(KERNEL)

oph_code std_leaky_relu(oph_call *call) {
    return apply_with(call, &leaky_relu_function, oph_float_attribute(call, 0), 0);
}

/* Selu is Elu with a second attribute, which scales it. */
oph_code std_elu(oph_call *call) {
    return apply_with(call, &elu_function, oph_float_attribute(call, 0),
                      call->attribute_count > 1 ? oph_float_attribute(call, 1) : 1);
}

oph_code std_swish(oph_call *call) {
    return apply_with(call, &swish_function, oph_float_attribute(call, 0), 0);
}

oph_code std_hard_sigmoid(oph_call *call) {
    return apply_with(call, &hard_sigmoid_function, oph_float_attribute(call, 0),
                      oph_float_attribute(call, 1));
}

oph_code std_hard_swish(oph_call *call) {
    return apply_with(call, &hard_swish_function, 1.0 / 6, 0.5);
}

oph_code std_is_inf(oph_call *call) {
    return apply_with(call, &is_inf_function, oph_int_attribute(call, 0) != 0,
                      oph_int_attribute(call, 1) != 0);
}

oph_code std_gelu_infer(oph_call *call) {
    static const char *const forms[] = {"none", "tanh", NULL};
    int32_t form;
    return std_choose_attribute(call, 0, forms, &form);
}

oph_code std_gelu(oph_call *call) {
    bool exact = strcmp(oph_string_attribute(call, 0), "none") == 0;
    return apply(call, exact ? &gelu_function : &gelu_tanh_function);
}

oph_code std_clip_infer(oph_call *call) {
    STD_TRY(std_check_single(call, 1, "min"));
    return std_check_single(call, 2, "max");
}

oph_code std_clip(oph_call *call) {
    static const double unbounded[2] = {-INFINITY, INFINITY};
    unary_job job = plan(call, &clip_function);
    for (int side = 0; side < 2; side++) {
        const oph_tensor *bound = oph_input(call, 1 + side);
        std_convert(bound ? bound->dtype : OPH_FLOAT64, bound ? bound->data : &unbounded[side],
                    job.loop_input, std_at(&job.parameters, side, oph_dtype_size(job.loop_input)),
                    1);
    }
    return run(call, &clip_function, &job);
}

static void negate_bools(void *context, int64_t begin, int64_t end, poller *poll) {
    (void)poll;
    const uint8_t *input = oph_u8(oph_input(context, 0));
    uint8_t *result = oph_u8(oph_output(context, 0));
    for (int64_t i = begin; i < end; i++) result[i] = !input[i];
}

oph_code std_logical_not(oph_call *call) {
    return polled_for(call, oph_count(oph_input(call, 0)), 1, negate_bools, call);
}
