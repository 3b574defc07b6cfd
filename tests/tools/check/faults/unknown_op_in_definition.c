/* Has only a definition, which misspells an op. */
#include "fault.h"

FAULTY(COPY, .definition = "y = Sigmod(x)")
