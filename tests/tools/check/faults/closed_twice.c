/* Closes a descriptor twice. */
#include "fault.h"

#include <fcntl.h>
#include <unistd.h>

static oph_code compute(oph_call *call) {
    const int file = open("/dev/null", O_RDONLY);
    close(file);
    close(file);
    return copy(call);
}

FAULTY(COPY, .compute = compute)
