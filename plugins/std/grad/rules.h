/* The functions, element by element, of which gradients are made.
 *
 * Each is an expression of three elements and two parameters: `g`, `a`, `b`, `p` and `q`. In the
 * rule that is named for an op, `g` is the gradient of the op's output. */
#ifndef STD_GRAD_RULES_H
#define STD_GRAD_RULES_H

#include "basic/elements.h"

// clang-format off

/* X(name, expression) */
#define GRAD_PLAIN_RULES(X)                                                                        \
    /* Arithmetic */                                                                               \
    X(negated, -g)                                                                                 \
    X(scaled, (p * g))                                                                             \
    X(plus, g + a)                                                                                 \
    X(minus, g - a)                                                                                \
    X(times_a, (p * g * a))                                                                        \
    X(times_b, (g * b))                                                                            \
    X(over_b, g / b)                                                                               \
    X(add_product, g + p * a * b)                                                                  \
    X(times_gap, (g * (a - b)))                                                                    \
    X(inverse_root, 1 / sqrt(p * g + q))                                                           \
    /* Of the inputs a and b */                                                                    \
    X(divisor, -g * (a / b) / b)                                                                   \
    X(floored_divisor, -g * floor(a / b))                                                          \
    X(truncated_divisor, -g * trunc(a / b))                                                        \
    X(base, b == 2 ? 2 * g * a : b == 0 ? 0 : g * b * pow(a, b - 1))                               \
    X(exponent, a == 0 && b >= 0 ? 0 : g * pow(a, b) * log(a))                                     \
    X(prelu, a > 0 ? g : g * b)                                                                    \
    X(slope, a > 0 ? 0 : g * a)                                                                    \
    /* Of the input a */                                                                           \
    X(if_true, a != 0 ? g : 0)                                                                     \
    X(if_false, a != 0 ? 0 : g)                                                                    \
    X(abs, a > 0 ? g : a < 0 ? -g : 0)                                                             \
    X(log, g / a)                                                                                  \
    X(sin, (g * cos(a)))                                                                           \
    X(cos, -g * sin(a))                                                                            \
    X(atan, g / (1 + a * a))                                                                       \
    X(square, (2 * g * a))                                                                         \
    X(softsign, g / (1 + fabs(a)) / (1 + fabs(a)))                                                 \
    X(leaky_relu, a > 0 ? g : p * g)                                                               \
    X(hard_swish, a <= -3 ? 0 : a >= 3 ? g : g * (2 * a + 3) / 6)                                  \
    X(within, ((a >= p) & (a <= q)) ? g : 0)                                                       \
    X(below, ((a < p) & (p <= q)) ? g : 0)                                                         \
    X(above, ((a > q) | (p > q)) ? g : 0)                                                          \
    /* Of the output a */                                                                          \
    X(relu, a <= 0 ? 0 : g)                                                                        \
    X(sigmoid, (g * a * (1 - a)))                                                                  \
    X(tanh, (g * (1 - a * a)))                                                                     \
    X(tan, (g * (1 + a * a)))                                                                      \
    X(sqrt, g / (2 * a))                                                                           \
    X(reciprocal, -g * a * a)                                                                      \
    X(hard_sigmoid, ((a > 0) & (a < 1)) ? p * g : 0)                                               \
    /* Of the input a and the output b. A NaN, if there is one, is the maximum or minimum. */ \
    X(if_winner, ((a == b) | (a != a)) ? g : 0)                                                    \
    X(norm, b == 0 ? 0 : g * a / b)                                                                \
    /* For products, of a factor a, where b factors are zero */                                    \
    X(unless_zero, g == 0 ? 1 : g)                                                                 \
    X(is_zero, g == 0 ? 1 : 0)                                                                     \
    X(factor, a == 0 ? (b == 1 ? g : 0) : (b == 0 ? g / a : 0))

/* Rules that go through the vector math: X(name, function, its argument, expression of its `f`) */
#define GRAD_STAGED_RULES(X)                                                                       \
    X(softplus, sigmoid, a, (g * f))                                                               \
    X(elu, exp, a, (g * q * (a > 0 ? 1 : p * f)))                                                  \
    X(swish, sigmoid, (p * a), (g * f * (1 + p * a * (1 - f))))                                    \
    X(mish, exp, a > 20 ? 20 : a,                                                                  \
      (g * (f * (f + 2) + 4 * a * (f * (f + 1) / (f * (f + 2) + 2))) / (f * (f + 2) + 2)))         \
    X(erf, exp, -a * a, (g * f * (real)M_2_SQRTPI))                                                \
    X(normal_distribution, erf, (g * (real)M_SQRT1_2), (1 + f) / 2)                                \
    X(gelu, exp, -a * a / 2, (g * (b + a * f * ROOT_OF_TWO_OVER_PI / 2)))                          \
    X(gelu_tanh, sigmoid, (2 * ROOT_OF_TWO_OVER_PI * a * (1 + GELU_CUBIC * a * a)),                \
      (g * f * (1 + 2 * ROOT_OF_TWO_OVER_PI * a * (1 - f) * (1 + 3 * GELU_CUBIC * a * a))))        \
    X(log_sum_exp, exp, a - b, (g * f))                                                            \
    X(log_softmax, exp, a, g - f * b)

// clang-format on

/* Dense rows of the loop's own type. `result` overlaps none of the others. */
typedef struct grad_rows {
    const void *g, *a, *b;
    double p, q;
} grad_rows;
typedef void (*grad_loop)(const grad_rows *rows, void *result, int64_t count);

typedef struct grad_rule {
    grad_loop loops[STD_LOOP_KINDS];
} grad_rule;

#define GRAD_DECLARE_RULE(name, ...) extern const grad_rule grad_rule_##name;
GRAD_PLAIN_RULES(GRAD_DECLARE_RULE)
GRAD_STAGED_RULES(GRAD_DECLARE_RULE)

#endif
