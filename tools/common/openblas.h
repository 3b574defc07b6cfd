/* Passes --threads on to OpenBLAS, whose setting the library leaves alone. */
#ifndef OPHOST_COMMON_OPENBLAS_H
#define OPHOST_COMMON_OPENBLAS_H

#include "common/problem.h"

/* OpenBLAS reads its thread count once, when a plugin loads it, so this comes before any plugin
 * and any thread. Zero changes nothing. */
bool limit_openblas(int64_t threads, problem *why);

#endif
