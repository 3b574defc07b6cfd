/* Never frees the state that it got from the host's allocator. */
#include "fault.h"

FAULTY(COPY, .compute = copy, .create = create_box)
