/* The nodes that exporters write for activations, normalizations and attention. A part that has
 * several forms is a macro that gives one spelling for each. */
#include "ops.h"

#define NUMBER(name, value) #name " = Constant<value_float = " #value ">() "

/* ---- Activations ---- */

/* x (1 + t) / 2, where `curve` gives t. */
#define HALVED(header, curve)                                                                      \
    HALVED_BY(header, curve, "p = Mul(X, s)  Y = Mul(p, half)"),                                   \
        HALVED_BY(header, curve, "p = Mul(X, half)  Y = Mul(p, s)"),                               \
        HALVED_BY(header, curve, "p = Mul(s, half)  Y = Mul(X, p)")
#define HALVED_BY(header, curve, product)                                                          \
    header curve NUMBER(one, 1.0) NUMBER(half, 0.5) "s = Add(t, one) " product

#define TANH_FORM(argument)                                                                        \
    HALVED("<approximate = \"tanh\"> ",                                                            \
           NUMBER(a, 0.044715) NUMBER(b, 0.7978845608) argument " t = Tanh(u) ")
#define OF_CUBE "m = Mul(cube, a)  n = Add(X, m)  u = Mul(n, b)"

const char *const gelu_spellings[] = {
    HALVED("", NUMBER(root, 1.41421356237) "u = Div(X, root)  t = Erf(u) "),
    HALVED("", NUMBER(root, 0.70710678119) "u = Mul(X, root)  t = Erf(u) "),
    TANH_FORM(NUMBER(three, 3.0) "cube = Pow(X, three) " OF_CUBE),
    TANH_FORM("square = Mul(X, X)  cube = Mul(square, X) " OF_CUBE),
    TANH_FORM(NUMBER(unit, 1.0) "l = Mul(X, a)  m = Mul(l, X)  n = Add(m, unit)  o = Mul(X, b) "
                                "u = Mul(o, n)"),
    NULL};

#define RELU6                                                                                      \
    NUMBER(zero, 0.0)                                                                              \
    NUMBER(three, 3.0)                                                                             \
    NUMBER(six, 6.0) NUMBER(sixth, 0.16666667) "s = Add(X, three)  c = Clip(s, zero, six) "

const char *const hard_swish_spellings[] = {
    "g = HardSigmoid<alpha = 0.16666667, beta = 0.5>(X)  Y = Mul(X, g)",
    RELU6 "p = Mul(X, c)  Y = Div(p, six)",
    RELU6 "p = Mul(X, c)  Y = Mul(p, sixth)",
    RELU6 "g = Div(c, six)  Y = Mul(X, g)",
    RELU6 "g = Mul(c, sixth)  Y = Mul(X, g)",
    NULL};

const char *const silu_spellings[] = {"g = Sigmoid(X)  Y = Mul(X, g)",
                                      "<opset_import: [\"\" : 24]> Y = Swish(X)", NULL};

/* ---- Normalizations ---- */

#define LAST_AXIS "last = Constant<value_ints = [-1]>() "

/* `n`, which is `d` over its root mean square, and then `ending`. */
#define NORMALIZED(start, ending)                                                                  \
    SQUARED_BY(start, NUMBER(two, 2.0) "square = Pow(d, two) ", ending),                           \
        SQUARED_BY(start, "square = Mul(d, d) ", ending)
#define SQUARED_BY(start, square, ending)                                                          \
    DIVIDED_BY(start square, "n = Div(d, root) ", ending),                                         \
        DIVIDED_BY(start square, "r = Reciprocal(root)  n = Mul(d, r) ", ending),                  \
        DIVIDED_BY(start square, NUMBER(one, 1.0) "r = Div(one, root)  n = Mul(d, r) ", ending)
#define DIVIDED_BY(start, division, ending)                                                        \
    LAST_AXIS NUMBER(epsilon, @epsilon) start "v = ReduceMean(square, last)  w = Add(v, epsilon) " \
                                              "root = Sqrt(w) " division ending

#define CENTRED "mean = ReduceMean(X, last)  d = Sub(X, mean) "

const char *const layer_norm_spellings[] = {NORMALIZED(CENTRED, "p = Mul(n, Scale)  Y = Add(p, B)"),
                                            NORMALIZED(CENTRED, "Y = Mul(n, Scale)"),
                                            NORMALIZED(CENTRED, "Y = Identity(n)"), NULL};

const char *const rms_norm_spellings[] = {NORMALIZED("d = Identity(X) ", "Y = Mul(n, Scale)"),
                                          NULL};

/* ---- Attention ---- */

/* Softmax changed its meaning in opset 13, though not along the last axis. */
#define ATTENTION(scores)                                                                          \
    WEIGHTED("", scores), WEIGHTED("<opset_import: [\"\" : 12]> ", scores),                        \
        "<zeroed = 2> " scores "m = Add(s, Mask)  w = Softmax(m)  nan = IsNaN(w) " NUMBER(         \
            zero, 0.0) "p = Where(nan, zero, w)  Y = MatMul(p, V)"
#define WEIGHTED(header, scores)                                                                   \
    header scores "p = Softmax<axis = -1>(s)  Y = MatMul(p, V)",                                   \
        header scores "m = Add(s, Mask)  p = Softmax<axis = -1>(m)  Y = MatMul(p, V)"

/* As in the definition of the op Attention. */
#define GROUPED_SCORES                                                                             \
    NUMBER(a, @scale)                                                                              \
    NUMBER(b, @key_scale)                                                                          \
    "q = Mul(Q, a)  k = Mul(K, b) "                                                                \
    "columns = Transpose<perm = [0, 1, 2, 4, 3]>(k)  s = MatMul(q, columns) "

const char *const attention_spellings[] = {
    ATTENTION("s = MatMul(Q, K) "),
    ATTENTION(NUMBER(a, @scale) "qk = MatMul(Q, K)  s = Mul(qk, a) "),
    ATTENTION(NUMBER(a, @divisor) "qk = MatMul(Q, K)  s = Div(qk, a) "),
    ATTENTION(NUMBER(a, @scale) NUMBER(b, @key_scale) "q = Mul(Q, a)  k = Mul(K, b) "
                                                      "s = MatMul(q, k) "),
    "<transposed = 1> " GROUPED_SCORES "p = Softmax(s)  Y = MatMul(p, V)",
    "<transposed = 1, zeroed = 1> " GROUPED_SCORES LAST_AXIS NUMBER(zero, 0.0) NUMBER(
        hidden,
        -inf) "m = Add(s, Mask)  peaks = ReduceMax(m, last)  blind = Equal(peaks, hidden) "
              "finite = Where(blind, zero, m)  w = Softmax(finite)  p = Where(blind, zero, w) "
              "Y = MatMul(p, V)",
    NULL};
