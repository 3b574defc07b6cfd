/* What a sequence keeps between its requests: a fork of a version's session, and the values of the
 * model's `state` inputs. One thread at a time uses it. */
#ifndef OPHOST_SERVE_SEQUENCE_STATE_H
#define OPHOST_SERVE_SEQUENCE_STATE_H

#include "serve/base/budget.h"
#include "serve/protocol/request.h"
#include "versions.h"

/* Zero is a closed one. */
typedef struct sequence_state {
    model_version *version; /* retained */
    oph_session *fork;      /* NULL once it is lost */
    char *loss;             /* why it is; may be NULL */
    oph_value **values;     /* for each state of the configuration; NULL before there is one */
    memory_budget *budget;
    size_t bytes; /* taken from that, for the values */
} sequence_state;

/* The state must be closed, and stays so after a failure. */
oph_code sequence_state_open(sequence_state *state, model_version *version, memory_budget *budget,
                             problem *why);
void sequence_state_close(sequence_state *state);

/* Frees all that it holds, and stays open to say why. */
void sequence_state_lose(sequence_state *state, const char *reason);

/* Makes one of the values zeros. A size that varies is that of the same name in the request's
 * inputs, or else 1, as in Triton. */
oph_code sequence_state_set_zeros(sequence_state *state, int64_t index, oph_host *host,
                                  const inference_request *request, problem *why);

/* Retains the next values from among the outputs of a run. Fails if the budget has no room. */
bool sequence_state_advance(sequence_state *state, oph_value *const *outputs, problem *why);

#endif
