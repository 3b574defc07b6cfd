/* Finds out which versions of the inner loops this processor can run. */
#include "loops.h"

/* meson.build compiles loops.c once for each of these, and has the flags that are tested below. */
extern const image_loops plain_loops, baseline_loops, avx2_loops, avx512_loops;

int image_loops_supported(const image_loops *versions[MAX_LOOP_VERSIONS]) {
    int count = 0;
    versions[count++] = &plain_loops;
    versions[count++] = &baseline_loops;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) versions[count++] = &avx2_loops;
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        versions[count++] = &avx512_loops;
#endif
    return count;
}
