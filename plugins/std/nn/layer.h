/* The arguments and attributes of RNN, GRU and LSTM, checked and in one form. */
#ifndef STD_NN_LAYER_H
#define STD_NN_LAYER_H

#include "gates.h"

/* Each kind is its number of gates. */
typedef enum nn_layer_kind { NN_RNN = 1, NN_GRU = 3, NN_LSTM = 4 } nn_layer_kind;

/* Inputs and outputs; the last two of each are LSTM's alone. */
enum { NN_X, NN_W, NN_R, NN_B, NN_SEQUENCE_LENS, NN_INITIAL_H, NN_INITIAL_C, NN_P };
enum { NN_Y, NN_Y_H, NN_Y_C, NN_GATES };

/* The output _gates is not ONNX's, and no file may name it, so it can move behind any output that a
 * later version gains. It spares the gradient a quarter of a training step's products.
 * Where Y has a state, it has this many rows of that size: the activated gates, then the cell. */
enum { NN_GATES_ROWS = NN_LSTM + 1 };

typedef struct nn_layer {
    nn_layer_kind kind;
    int64_t directions;
    bool reverse; /* of the first direction; a second always runs backwards */
    bool batch_first;
    bool linear_before_reset;
    nn_cell cells[2]; /* nn_layer_read leaves the type, size and peepholes to the caller */
} nn_layer;

/* Reads and checks the attributes. */
oph_code nn_layer_read(oph_call *call, nn_layer_kind kind, nn_layer *out_layer);

/* Checks that each of `sequence_lens`, which may be NULL, is from zero to `steps`. */
oph_code nn_layer_check_lengths(oph_call *call, const oph_tensor *lengths, int64_t steps);

#endif
