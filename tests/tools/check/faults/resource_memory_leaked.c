/* Its resource type does not free an instance. */
#include "fault.h"

static void destroy(oph_call *call, void *box) {
    (void)call;
    (void)box;
}

FAULTY_WITH_BOXES(destroy, OPEN_BOX, .compute = open_box)
