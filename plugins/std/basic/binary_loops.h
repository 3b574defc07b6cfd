/* The loops of operations on two arrays. */
#ifndef STD_BASIC_BINARY_LOOPS_H
#define STD_BASIC_BINARY_LOOPS_H

#include "elements.h"

/* An input row. Its step is 1, or 0 if one element is broadcast. */
typedef struct std_operand {
    const void *data;
    int64_t step;
} std_operand;

/* `result` may be the data of an operand whose step is 1. */
typedef void (*std_binary_loop)(std_operand left, std_operand right, void *result, int64_t count);

typedef struct std_binary {
    std_binary_loop loops[STD_LOOP_KINDS];
    bool gives_bool;
    bool divides;       /* integer loops must not be given a zero on the right */
    int32_t extra_work; /* of an element, beyond moving it */
} std_binary;

/* X(name): each is an operation `std_binary_name`, and the kernel `std_name` of an op. */
// clang-format off
#define STD_PLAIN_BINARIES(X)                                                                      \
    X(add) X(sub) X(mul) X(div) X(equal) X(less) X(less_or_equal) X(greater) X(greater_or_equal)   \
    X(logical_and) X(logical_or) X(logical_xor) X(prelu) X(bitwise_and) X(bitwise_or) X(bitwise_xor)
// clang-format on

#define STD_DECLARE_BINARY(name) extern const std_binary std_binary_##name;
STD_PLAIN_BINARIES(STD_DECLARE_BINARY)
extern const std_binary std_binary_max, std_binary_min, std_binary_pow, std_binary_floored_mod,
    std_binary_truncated_mod, std_binary_shift_left, std_binary_shift_right;
extern const std_binary std_binary_cube; /* of a float32 on the left */

/* An operation, bound to the types of its arrays. */
typedef struct std_binary_plan {
    std_binary_loop loop;
    oph_dtype left, right, result;
    oph_dtype loop_input, loop_result;
} std_binary_plan;

std_binary_plan std_binary_plan_for(const std_binary *operation, oph_dtype left, oph_dtype right,
                                    oph_dtype result);

/* Runs the loop on one row, converting to and from its types where they are not the arrays'. */
void std_binary_row(const std_binary_plan *plan, std_operand left, std_operand right, void *result,
                    int64_t count);

/* Broadcasts two tensors to `result`, which may be one of them. */
oph_code std_binary_into(oph_call *call, const std_binary *operation, const oph_tensor *left,
                         const oph_tensor *right, const oph_tensor *result);

#endif
