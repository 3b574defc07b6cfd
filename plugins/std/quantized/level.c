/* Chooses the instruction set of the 8-bit kernels. */
#include "level.h"

#include "simd/level.h"

const quant_level *quant_level_in_use(void) {
#if defined(__x86_64__)
    if (simd_level_in_use() == &simd_avx512 && __builtin_cpu_supports("avx512vnni") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        return &quant_vnni;
    if (simd_level_in_use() != &simd_plain) return &quant_avx2;
#endif
    return &quant_plain;
}
