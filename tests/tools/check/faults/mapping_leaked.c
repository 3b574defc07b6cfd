/* Unmaps only the first page of what it has mapped. */
#include "fault.h"

#include <sys/mman.h>

static oph_code compute(oph_call *call) {
    void *pages = mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return OPH_OUT_OF_MEMORY;
    munmap(pages, 1);
    return copy(call);
}

FAULTY(COPY, .compute = compute)
