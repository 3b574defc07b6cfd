/* The handlers that XLA calls, each for every op.
 *
 * A call has the attributes "node", which description.h explains, and "flags", with one word for
 * call.h. They are read when a program is loaded, into a `struct call` that XLA keeps as state. */
#ifndef OPHOST_JAX_HANDLER_H
#define OPHOST_JAX_HANDLER_H

#include <ophost/plugin.h>

#include "declarations.h"

/* Each serves the stages XLA_INSTANTIATE and XLA_EXECUTE. XLA may record the calls of the last in a
 * CUDA graph, and replay them without us. */
OPH_EXPORT xla_error *oph_jax_on_cpu(xla_frame *frame);
OPH_EXPORT xla_error *oph_jax_on_cuda(xla_frame *frame);
OPH_EXPORT xla_error *oph_jax_on_cuda_capturable(xla_frame *frame);

/* A handler for the CPU that serves one description, with no flags and no resource as an output.
 * It need not ask XLA for the call, which costs half as much as all else. NULL past the last. */
OPH_EXPORT xla_handler *oph_jax_dedicated_handler(int64_t number);

#endif
