/* Says that it can be unmapped, but holds a reference to itself. */
#include "fault.h"

#include <dlfcn.h>

__attribute__((constructor)) static void pin(void) {
    static const char here;
    Dl_info self;
    if (dladdr(&here, &self)) dlopen(self.dli_fname, RTLD_NOW);
}

FAULTY(COPY, .compute = copy)
