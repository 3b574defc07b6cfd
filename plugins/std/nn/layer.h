/* The arguments and attributes of RNN, GRU and LSTM, checked and in one form. */
#ifndef STD_NN_LAYER_H
#define STD_NN_LAYER_H

#include "../../shared/gradient_ops.h"
#include "gates.h"

/* Each kind is its number of gates. */
typedef enum nn_layer_kind { NN_RNN = 1, NN_GRU = 3, NN_LSTM = 4 } nn_layer_kind;

/* Inputs and outputs; the last two of each are LSTM's alone. */
enum { NN_X, NN_W, NN_R, NN_B, NN_SEQUENCE_LENS, NN_INITIAL_H, NN_INITIAL_C, NN_P };
enum { NN_Y, NN_Y_H, NN_Y_C, NN_GATES = LSTM_GATES_OUTPUT };

typedef struct nn_layer {
    nn_layer_kind kind;
    int64_t directions;
    bool reverse; /* of the first direction; a second always runs backwards */
    bool batch_first;
    bool linear_before_reset;
    nn_cell cells[2];     /* nn_layer_read leaves the type, size and peepholes to the caller */
    int64_t steps, batch; /* from nn_layer_start */
} nn_layer;

/* Reads and checks the attributes. */
oph_code nn_layer_read(oph_call *call, nn_layer_kind kind, nn_layer *out_layer);

/* nn_layer_read, with the sizes of X, against which it checks `sequence_lens`. [in `compute`] */
oph_code nn_layer_start(oph_call *call, nn_layer_kind kind, nn_layer *out_layer);

/* The row of a sequence in an initial or final state, and in Y. */
static inline int64_t nn_layer_state_row(const nn_layer *layer, int64_t direction,
                                         int64_t sequence) {
    return layer->batch_first ? sequence * layer->directions + direction
                              : direction * layer->batch + sequence;
}

static inline int64_t nn_layer_output_row(const nn_layer *layer, int64_t direction,
                                          int64_t sequence, int64_t step) {
    return layer->batch_first ? (sequence * layer->steps + step) * layer->directions + direction
                              : (step * layer->directions + direction) * layer->batch + sequence;
}

#endif
