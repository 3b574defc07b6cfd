/* Gives memory from oph_allocate to free. */
#include "fault.h"

FAULTY(COPY, .compute = copy, .create = create_box, .destroy = destroy_malloc_box)
