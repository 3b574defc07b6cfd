/* Sets OpenBLAS's thread count through the environment. */
#include "common/openblas.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

bool limit_openblas(int64_t threads, problem *why) {
    char text[32];
    (void)snprintf(text, sizeof text, "%" PRId64, threads);
    return threads == 0 || setenv("OPENBLAS_NUM_THREADS", text, 1) == 0 ||
           problem_from_errno(why, "cannot set OPENBLAS_NUM_THREADS");
}
