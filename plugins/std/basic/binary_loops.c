/* The loops of arithmetic, comparison and logic, and their table.
 *
 * Integer arithmetic wraps. It is done on unsigned numbers, whose bits are the same. */
#include "binary_loops.h"

#include <math.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and attributes

/* `expression` gives the result for the elements `a` and `b`. */
#define EACH(In, Out, left_index, right_index, expression)                                         \
    for (int64_t i = 0; i < count; i++) {                                                          \
        const In a = ((const In *)left.data)[left_index];                                          \
        const In b = ((const In *)right.data)[right_index];                                        \
        ((Out *)result)[i] = (Out)(expression);                                                    \
    }

#define LOOP(name, In, Out, expression)                                                            \
    static void name(std_operand left, std_operand right, void *result, int64_t count) {           \
        EACH(In, Out, (left.step * i), (right.step * i), expression)                               \
    }

/* With the steps spelt out, the compiler can vectorise each case. */
#define VECTOR_LOOP(name, target, In, Out, expression)                                             \
    target static void name(std_operand left, std_operand right, void *result, int64_t count) {    \
        if (left.step && right.step) {                                                             \
            EACH(In, Out, i, i, expression)                                                        \
        } else if (left.step) {                                                                    \
            EACH(In, Out, i, 0, expression)                                                        \
        } else if (right.step) {                                                                   \
            EACH(In, Out, 0, i, expression)                                                        \
        } else {                                                                                   \
            EACH(In, Out, 0, 0, expression)                                                        \
        }                                                                                          \
    }

// NOLINTEND(bugprone-macro-parentheses)

#define WIDE_LOOPS(name, of_floats, of_signed, of_unsigned)                                        \
    LOOP(name##_float64, double, double, of_floats)                                                \
    LOOP(name##_int64, int64_t, int64_t, of_signed)                                                \
    LOOP(name##_uint64, uint64_t, uint64_t, of_unsigned)
#define WIDE(name)                                                                                 \
    [STD_FLOAT64] = name##_float64, [STD_INT64] = name##_int64, [STD_UINT64] = name##_uint64

/* ---- Arithmetic ---- */

#define ARITHMETIC(name, division, of_floats, of_signed, of_unsigned)                              \
    STD_DEFINE_VECTORISED(VECTOR_LOOP, name, float, float, of_floats)                              \
    WIDE_LOOPS(name, of_floats, of_signed, of_unsigned)                                            \
    const std_binary std_binary_##name = {{STD_VECTORISED(name), WIDE(name)},                      \
                                          .divides = (division)};

/* The processor traps on the lowest integer divided by -1, so that divisor is set apart. */
static int64_t quotient(int64_t a, int64_t b) {
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}

ARITHMETIC(add, false, a + b, (uint64_t)a + (uint64_t)b, a + b)
ARITHMETIC(sub, false, a - b, (uint64_t)a - (uint64_t)b, a - b)
ARITHMETIC(mul, false, (a * b), ((uint64_t)a * (uint64_t)b), (a * b))
ARITHMETIC(div, true, a / b, quotient(a, b), a / b)
ARITHMETIC(prelu, false, (a < 0 ? a * b : a), (uint64_t)a *(uint64_t)(a < 0 ? b : 1), ((void)b, a))
ARITHMETIC(max, false, STD_LARGER_OR_NAN(a, b), a > b ? a : b, a > b ? a : b)
ARITHMETIC(min, false, STD_SMALLER_OR_NAN(a, b), a < b ? a : b, a < b ? a : b)

/* ---- Remainders and powers ---- */

/* fmod takes a step for each bit between the exponents of its arguments. */
enum { POWER_WORK = 32, REMAINDER_WORK = 256 };

#define SCALAR_ARITHMETIC(name, division, work, of_floats, of_signed, of_unsigned)                 \
    LOOP(name##_float32, float, float, of_floats)                                                  \
    WIDE_LOOPS(name, of_floats, of_signed, of_unsigned)                                            \
    const std_binary std_binary_##name = {{STD_ANY_FLOAT32(name##_float32), WIDE(name)},           \
                                          .divides = (division),                                   \
                                          .extra_work = (work)};

static int64_t truncated_remainder(int64_t a, int64_t b) {
    return b == -1 ? 0 : a % b;
}

static int64_t floored_remainder(int64_t a, int64_t b) {
    int64_t rest = truncated_remainder(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double floored_float_remainder(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static uint64_t unsigned_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base) {
        if (exponent & 1) power *= base;
    }
    return power;
}

/* A negative exponent gives a fraction, and so zero, for every base but 1 and -1. */
static int64_t signed_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    return (int64_t)unsigned_power((uint64_t)base, (uint64_t)exponent);
}

#define FLOAT_POWER(a, b) _Generic(a, float : powf, double : pow)(a, b)

SCALAR_ARITHMETIC(truncated_mod, true, REMAINDER_WORK, fmod((double)a, (double)b),
                  truncated_remainder(a, b), a % b)
SCALAR_ARITHMETIC(floored_mod, true, REMAINDER_WORK, floored_float_remainder(a, b),
                  floored_remainder(a, b), a % b)
SCALAR_ARITHMETIC(pow, false, POWER_WORK, FLOAT_POWER(a, b), signed_power(a, b),
                  unsigned_power(a, b))

static void cube(std_operand left, std_operand right, void *result, int64_t count) {
    EACH(float, float, i, 0, ((void)b, a * a * a))
}

const std_binary std_binary_cube = {.loops = {STD_ANY_FLOAT32(cube)}};

/* ---- Bits. A narrow integer is widened first, so a shift need only mind 64 places. ---- */

#define BITWISE(name, expression)                                                                  \
    LOOP(name##_integers, uint64_t, uint64_t, expression)                                          \
    const std_binary std_binary_##name = {                                                         \
        .loops = {[STD_INT64] = name##_integers, [STD_UINT64] = name##_integers}};

BITWISE(bitwise_and, (a & b))
BITWISE(bitwise_or, a | b)
BITWISE(bitwise_xor, a ^ b)
BITWISE(shift_left, b < 64 ? a << b : 0)

LOOP(shift_right_int64, int64_t, int64_t, a >> ((uint64_t)b < 64 ? b : 63))
LOOP(shift_right_uint64, uint64_t, uint64_t, b < 64 ? a >> b : 0)
const std_binary std_binary_shift_right = {
    .loops = {[STD_INT64] = shift_right_int64, [STD_UINT64] = shift_right_uint64}};

/* ---- Comparison and logic ---- */

static bool same_text(oph_string a, oph_string b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, (size_t)a.length) == 0);
}

LOOP(equal_string, oph_string, uint8_t, same_text(a, b))

#define COMPARISON(name, expression, string_loop)                                                  \
    VECTOR_LOOP(name##_float32, , float, uint8_t, expression)                                      \
    LOOP(name##_float64, double, uint8_t, expression)                                              \
    LOOP(name##_int64, int64_t, uint8_t, expression)                                               \
    LOOP(name##_uint64, uint64_t, uint8_t, expression)                                             \
    const std_binary std_binary_##name = {                                                         \
        {STD_ANY_FLOAT32(name##_float32), WIDE(name), [STD_STRING] = (string_loop)},               \
        .gives_bool = true};

COMPARISON(equal, a == b, equal_string)
COMPARISON(less, a < b, NULL)
COMPARISON(less_or_equal, a <= b, NULL)
COMPARISON(greater, a > b, NULL)
COMPARISON(greater_or_equal, a >= b, NULL)

#define LOGIC(name, expression)                                                                    \
    VECTOR_LOOP(name##_bool, , uint8_t, uint8_t, expression)                                       \
    const std_binary std_binary_##name = {{[STD_BOOL] = name##_bool}, .gives_bool = true};

LOGIC(logical_and, (a & b))
LOGIC(logical_or, a | b)
LOGIC(logical_xor, a ^ b)

/* ---- Running a loop ---- */

/* Only Pow mixes types, and float32 would round away the parity of a large integer exponent. */
static oph_dtype loop_dtype(const std_binary *operation, oph_dtype left, oph_dtype right) {
    if (left == OPH_BOOL && operation->loops[STD_BOOL]) return OPH_BOOL;
    if (left != right && (std_is_float(left) || std_is_float(right))) return OPH_FLOAT64;
    return std_working_dtype(right == OPH_UINT64 ? right : left);
}

std_binary_plan std_binary_plan_for(const std_binary *operation, oph_dtype left, oph_dtype right,
                                    oph_dtype result) {
    oph_dtype input = loop_dtype(operation, left, right);
    return (std_binary_plan){.loop = operation->loops[std_loop_kind_of(input)],
                             .left = left,
                             .right = right,
                             .result = result,
                             .loop_input = input,
                             .loop_result = operation->gives_bool ? OPH_BOOL : input};
}

static std_operand converted(std_operand row, oph_dtype from, oph_dtype to, int64_t first,
                             int64_t count, std_chunk *chunk) {
    const void *data = std_at(row.data, first * row.step, oph_dtype_size(from));
    if (from == to) return (std_operand){data, row.step};
    std_convert(from, data, to, chunk, row.step ? count : 1);
    return (std_operand){chunk, row.step};
}

static void run_in_chunks(const std_binary_plan *plan, std_operand left, std_operand right,
                          void *result, int64_t count) {
    std_chunk a, b, c;
    for (int64_t done = 0; done < count; done += STD_CHUNK) {
        int64_t part = std_min(STD_CHUNK, count - done);
        plan->loop(converted(left, plan->left, plan->loop_input, done, part, &a),
                   converted(right, plan->right, plan->loop_input, done, part, &b), &c, part);
        std_convert(plan->loop_result, &c, plan->result,
                    std_at(result, done, oph_dtype_size(plan->result)), part);
    }
}

void std_binary_row(const std_binary_plan *plan, std_operand left, std_operand right, void *result,
                    int64_t count) {
    if (plan->left == plan->loop_input && plan->right == plan->loop_input &&
        plan->result == plan->loop_result) {
        plan->loop(left, right, result, count);
    } else {
        run_in_chunks(plan, left, right, result, count);
    }
}
