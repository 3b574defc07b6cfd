/* Whether a model's requests can be joined along their first axis, and which inputs have it.
 *
 * That no row depends on another is what "max_batch_size" promises, and cannot be checked. All that
 * can be is checked here, and a model that fails it runs each request alone. */
#ifndef OPHOST_SERVE_BATCH_AXIS_H
#define OPHOST_SERVE_BATCH_AXIS_H

#include "model_config.h"

/* Zero is a model that has none. */
typedef struct batch_axis {
    bool *in_input; /* for each of the graph's. A batch shares the others, which must be equal. */
    _Atomic bool can_join; /* a run that contradicts the model's shapes clears it */
} batch_axis;

/* `session` was made from `graph`. Logs a warning that names `path` if the configuration asks for
 * batches that cannot be had. The caller releases `out_axis`, whatever the outcome. */
bool batch_axis_find(const char *path, oph_graph *graph, const oph_session *session,
                     const model_config *config, batch_axis *out_axis, problem *why);
void batch_axis_release(batch_axis *axis);

#endif
