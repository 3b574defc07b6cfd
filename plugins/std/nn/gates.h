/* The element-wise part of one step of RNN, GRU and LSTM, for one sequence of the batch.
 *
 * `gates` holds a row of `hidden` sums for each gate, in ONNX's order. A step leaves them there
 * activated. */
#ifndef STD_NN_GATES_H
#define STD_NN_GATES_H

#include "operand.h"

enum { NN_INPUT_GATE, NN_OUTPUT_GATE, NN_FORGET_GATE, NN_CELL_GATE }; /* of LSTM */
enum { NN_UPDATE_GATE, NN_RESET_GATE, NN_HIDDEN_GATE };               /* of GRU */

/* X(constant, name, default alpha, default beta), with NAN for a parameter that it does not take */
#define NN_ACTIVATIONS(X)                                                                          \
    X(NN_SIGMOID, "Sigmoid", NAN, NAN)                                                             \
    X(NN_TANH, "Tanh", NAN, NAN)                                                                   \
    X(NN_RELU, "Relu", NAN, NAN)                                                                   \
    X(NN_AFFINE, "Affine", 1, 0)                                                                   \
    X(NN_LEAKY_RELU, "LeakyRelu", 0.01f, NAN)                                                      \
    X(NN_THRESHOLDED_RELU, "ThresholdedRelu", 1, NAN)                                              \
    X(NN_SCALED_TANH, "ScaledTanh", 1, 1)                                                          \
    X(NN_HARD_SIGMOID, "HardSigmoid", 0.2f, 0.5f)                                                  \
    X(NN_ELU, "Elu", 1, NAN)                                                                       \
    X(NN_SOFTSIGN, "Softsign", NAN, NAN)                                                           \
    X(NN_SOFTPLUS, "Softplus", NAN, NAN)

#define NN_ENUMERATOR(constant, name, alpha, beta) constant,
typedef enum nn_activation_kind { NN_ACTIVATIONS(NN_ENUMERATOR) } nn_activation_kind;
#undef NN_ENUMERATOR

typedef struct nn_activation {
    nn_activation_kind kind;
    float alpha, beta;
} nn_activation;

/* Fills `count` activations from `names`, whose case does not matter. Each that takes an alpha or a
 * beta uses up the next of those lists, which may be NULL or run out. */
oph_code nn_activations_read(oph_call *call, const oph_attribute *names,
                             const oph_attribute *alphas, const oph_attribute *betas, int64_t count,
                             nn_activation *out_activations);

/* y = activation(x), for float32 or float64; `y` may be `x`. */
void nn_activate(nn_activation activation, oph_dtype dtype, const void *x, void *y, int64_t count);

/* One direction of a layer. */
typedef struct nn_cell {
    oph_dtype dtype;
    int64_t hidden;
    nn_activation activations[3]; /* ONNX's f, g and h */
    float clip;                   /* of a gate's sum; INFINITY for none */
    bool input_forget;
    const void *peepholes; /* [3, hidden], or NULL */
} nn_cell;

/* Each writes the new state `h`; LSTM updates `c` too. */
void nn_rnn_step(const nn_cell *cell, void *gates, void *h);
void nn_lstm_step(const nn_cell *cell, void *gates, void *h, void *c);

/* GRU has a product between its halves. The first activates the update and reset gates; the second
 * needs the hidden gate's sum to be complete. */
void nn_gru_open_gates(const nn_cell *cell, void *gates);
void nn_gru_step(const nn_cell *cell, void *gates, void *h);

#endif
