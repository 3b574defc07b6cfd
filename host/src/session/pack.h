/* The steps that turn a tensor into one string and back; see OPERATION_PACK. */
#ifndef OPHOST_SESSION_PACK_H
#define OPHOST_SESSION_PACK_H

#include "session/step.h"

oph_code pack_run(oph_call *base);
oph_code unpack_run(oph_call *base);

/* Frees the device memory in the step's `control`, if it has any. */
void pack_free(struct step *step);

#endif
