/* Einsum's equation, read one term at a time against the ranks of the inputs. */
#ifndef STD_NN_EQUATION_H
#define STD_NN_EQUATION_H

#include "common.h"

/* A label stands for an axis. Those of an ellipsis come first, aligned at their last, and then the
 * letters in the order of ASCII; so an output that is not written has its labels in rising order.
 */
enum { NN_ELLIPSIS_LABELS = OPH_MAX_RANK, NN_LABELS = NN_ELLIPSIS_LABELS + 2 * 26 };

typedef struct nn_term {
    int32_t rank;
    int32_t labels[NN_LABELS];
} nn_term;

typedef struct nn_equation {
    oph_call *call;
    const char *next;
    int64_t terms_read;
    int32_t ellipsis_rank;   /* the largest so far */
    int64_t uses[NN_LABELS]; /* by the inputs */
    oph_dim sizes[NN_LABELS];
} nn_equation;

void nn_equation_start(oph_call *call, nn_equation *out_equation);

/* Reads the term of the next input, whose rank is known, and broadcasts its sizes into `sizes`. */
oph_code nn_equation_read_input(nn_equation *equation, int32_t rank, const oph_dim *dims,
                                nn_term *out_term);

/* Reads the output's term, or works it out, after those of all inputs. */
oph_code nn_equation_read_output(nn_equation *equation, nn_term *out_term);

#endif
