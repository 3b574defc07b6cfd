/* Has only a definition, which is the op itself. */
#include "fault.h"

FAULTY(COPY, .definition = "y = fault.Faulty(x)")
