/* Readying a kernel's step for new shapes. */
#ifndef OPHOST_SESSION_RESHAPE_H
#define OPHOST_SESSION_RESHAPE_H

#include <ophost/plugin.h>

/* Infers the shapes of the step's outputs, finds their memory, chooses the kernel and runs it. It
 * leaves the step's `run` at the cheapest function that will do until a shape changes again. */
oph_code reshape_run(oph_call *base);

#endif
