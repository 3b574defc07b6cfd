/* The tensors of a batch: its requests' inputs joined, and its outputs cut up again. */
#ifndef OPHOST_SERVE_BATCH_TENSORS_H
#define OPHOST_SERVE_BATCH_TENSORS_H

#include "job.h"

/* Whether two requests for one version feed the same inputs, with the same types and other sizes
 * where those have the batch axis, and with the same values where they do not. */
bool batch_can_join(const inference_job *one, const inference_job *other);

/* It borrows from the first request alone. Zero is an empty one. */
typedef struct joined_inputs {
    input_list list;
    oph_value **values;
    memory_budget *budget;
    size_t bytes; /* taken from that */
} joined_inputs;

/* Fails for lack of memory. The caller releases `out_inputs`, whatever the outcome. */
bool batch_join(const inference_job *const *jobs, int64_t count, int64_t rows,
                joined_inputs *out_inputs);
void batch_release_inputs(joined_inputs *inputs);

typedef struct tensor_rows {
    oph_tensor view;
    int64_t shape[OPH_MAX_RANK];
} tensor_rows;

/* A view of some rows of a dense tensor, which lies in `out_rows`. A handle is given as it is. */
const oph_tensor *batch_slice(const oph_tensor *tensor, int64_t first, int64_t count,
                              tensor_rows *out_rows);

#endif
