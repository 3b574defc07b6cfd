/* The bridge looks up every function that it may need. This has those that the stand-in lacks. */
#include <stdlib.h>

#include "torch/declarations.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define UNUSED(result, name, parameters)                                                           \
    __attribute__((weak)) void name(void) {                                                        \
        abort();                                                                                   \
    }
TORCH_FUNCTIONS(UNUSED)
UNUSED(, _ZdlPv, )
UNUSED(, _ZnwmRKSt9nothrow_t, )
