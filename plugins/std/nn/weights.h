/* W and R of the recurrent ops, as they are stored or packed. */
#ifndef STD_NN_WEIGHTS_H
#define STD_NN_WEIGHTS_H

#include "layer.h"
#include "product.h"

/* They are stored as [directions, gates * hidden, depth]. GRU multiplies by the last gate of its
 * R apart from the others, so that is packed in two parts. */
typedef struct nn_weights {
    const void *data;
    const float *packed; /* in place of `data` */
    int64_t depth;
    int64_t columns[2]; /* of each part */
} nn_weights;

/* Reads the input NN_W or NN_R. [in `compute`] */
oph_code nn_weights_read(oph_call *call, nn_layer_kind kind, int64_t input,
                         nn_weights *out_weights);

/* Makes one part of one direction the second factor of a product whose type is set. */
void nn_weights_select(const nn_weights *all, int64_t direction, int part, nn_product *product);

#endif
