/* The interface between std's gradient ops and the kernels that a device plugin gives them.
 *
 * No file may name these ops, so all of this may change in any release, in both plugins at once.
 *
 * The gradient of the op Name is _NameGrad, and has Name's attributes in Name's order. Its inputs
 * are the forward inputs or outputs that it reads, and then the gradient of the forward output; but
 * where the forward inputs are variadic, the gradient comes first. Its outputs are the gradients of
 * the forward inputs, in their order. Shapes have been checked before a kernel runs. */
#ifndef SHARED_GRADIENT_OPS_H
#define SHARED_GRADIENT_OPS_H

#define GRAD_DOMAIN "ophost.grad"

/* The name of a gradient op, without and with its domain. */
#define GRAD_NAME(forward) "_" #forward "Grad"
#define GRAD_FULL_NAME(forward) GRAD_DOMAIN "." GRAD_NAME(forward)

/* LSTM has one more output than in ONNX, _gates, which spares the gradient a quarter of a training
 * step's products. Where Y has a state, it has this many rows of that size: the activated gates in
 * ONNX's order, then the cell. */
enum { LSTM_GATES_OUTPUT = 3, LSTM_KEPT_ROWS = 5 };

/* The inputs of _LSTMGrad after the eight of LSTM, and its outputs. */
enum {
    LSTM_Y = 8,
    LSTM_Y_H_GRAD,
    LSTM_Y_C_GRAD,
    LSTM_KEPT_GATES,
    LSTM_Y_GRAD,
    LSTM_GRAD_INPUT_COUNT
};
enum {
    LSTM_X_GRAD,
    LSTM_W_GRAD,
    LSTM_R_GRAD,
    LSTM_B_GRAD,
    LSTM_H_GRAD,
    LSTM_C_GRAD,
    LSTM_P_GRAD,
    LSTM_GRAD_OUTPUT_COUNT
};

#endif
