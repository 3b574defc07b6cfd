/* Would take the place of Abs, though it only copies. */
#include "fault.h"

static const char *const spellings[] = {"n = Neg(x)  y = Neg(n)", "y = Abs(x)", NULL};

FAULTY(COPY, .compute = copy, .flags = OPH_OP_REPLACES_DEFINITION, .spellings = spellings)
