/* Never frees the state that it got from malloc. */
#include "fault.h"

FAULTY(COPY, .compute = copy, .create = create_malloc_box)
