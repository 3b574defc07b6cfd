/* The loops of the rules, for each float type and instruction set. */
#include "rules.h"

#include <tgmath.h>

#include "simd/vector_math.h"

/* Constants for the rules. Each loop defines `real` as its element type. */
#define ROOT_OF_TWO_OVER_PI ((real)(M_2_SQRTPI * M_SQRT1_2))
#define GELU_CUBIC ((real)0.044715)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and attributes

#define EACH(T, statement)                                                                         \
    {                                                                                              \
        typedef T real;                                                                            \
        const real *gs = rows->g, *as = rows->a, *bs = rows->b;                                    \
        const real p = (real)rows->p, q = (real)rows->q;                                           \
        real *restrict out = result;                                                               \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const real g = gs[i], a = as[i], b = bs[i];                                            \
            (void)g, (void)a, (void)b, (void)p, (void)q;                                           \
            statement;                                                                             \
        }                                                                                          \
    }

#define PLAIN_LOOP(name, target, T, expression)                                                    \
    target static void name(const grad_rows *rows, void *result, int64_t count) {                  \
        EACH(T, out[i] = (real)(expression))                                                       \
    }

#define STAGED_LOOP(name, target, T, function, argument, expression)                               \
    target static void name(const grad_rows *rows, void *result, int64_t count) {                  \
        EACH(T, out[i] = (argument))                                                               \
        function(result, result, count);                                                           \
        EACH(T, const real f = out[i]; out[i] = (expression))                                      \
    }

// NOLINTEND(bugprone-macro-parentheses)

#define OF_DOUBLES(name, expression)                                                               \
    static void doubles_##name(const double *x, double *y, int64_t count) {                        \
        for (int64_t i = 0; i < count; i++) y[i] = (expression);                                   \
    }
OF_DOUBLES(exp, exp(x[i]))
OF_DOUBLES(erf, erf(x[i]))
OF_DOUBLES(sigmoid, 1 / (1 + exp(-x[i])))

#define RULE(name)                                                                                 \
    const grad_rule grad_rule_##name = {{STD_VECTORISED(name##_loop), [STD_FLOAT64] = name##_wide}};

#define PLAIN(name, expression)                                                                    \
    STD_DEFINE_VECTORISED(PLAIN_LOOP, name##_loop, float, expression)                              \
    PLAIN_LOOP(name##_wide, , double, expression)                                                  \
    RULE(name)
GRAD_PLAIN_RULES(PLAIN)

#define STAGED(name, function, ...)                                                                \
    STD_DEFINE_VECTORISED(STAGED_LOOP, name##_loop, float, vector_##function, __VA_ARGS__)         \
    STAGED_LOOP(name##_wide, , double, doubles_##function, __VA_ARGS__)                            \
    RULE(name)
GRAD_STAGED_RULES(STAGED)
