/* The step that copies a value between devices. */
#ifndef OPHOST_SESSION_TRANSFER_H
#define OPHOST_SESSION_TRANSFER_H

#include "session/step.h"

/* Brings the step's input to the device of its output. */
oph_code transfer_run(oph_call *base);
void transfer_free(struct step *step);

#endif
