/* The kernels of one instruction set, and the choice between the sets. */
#ifndef STD_SIMD_LEVEL_H
#define STD_SIMD_LEVEL_H

#include <stdint.h>

#include "vector_math.h"

#define SIMD_FUNCTIONS(X) X(exp) X(log) X(tanh) X(sigmoid) X(erf) X(softplus) X(gelu) X(gelu_tanh)

typedef struct simd_level {
    const char *name;

#define SIMD_MEMBER(name) vector_function name;
    SIMD_FUNCTIONS(SIMD_MEMBER)
#undef SIMD_MEMBER
    void (*float_from_half)(const uint16_t *x, float *y, int64_t count);
    void (*half_from_float)(const float *x, uint16_t *y, int64_t count);
} simd_level;

/* The vector levels exist on x86-64 alone. */
extern const simd_level simd_plain, simd_avx2, simd_avx512;

/* The levels that this processor can run, from plain upwards; NULL past the last. */
const simd_level *simd_level_at(int index);

/* The last of them, or the one that OPHOST_STD_SIMD named when the plugin was loaded. */
const simd_level *simd_level_in_use(void);

#endif
