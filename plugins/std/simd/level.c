/* Chooses the instruction set, once, as the plugin is loaded. */
#include "level.h"

#include <stdlib.h>
#include <string.h>

static const simd_level *level_in_use = &simd_plain;

const simd_level *simd_level_at(int index) {
    if (index == 0) return &simd_plain;
#if defined(__x86_64__)
    /* Whatever has AVX2 and FMA has F16C, which not every compiler can ask about. */
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return NULL;
    if (index == 1) return &simd_avx2;
    if (index == 2 && __builtin_cpu_supports("avx512f")) return &simd_avx512;
#endif
    return NULL;
}

/* Packed weights suit one level, so the choice must not change while the plugin is mapped. */
__attribute__((constructor)) static void choose_level(void) {
    const char *wanted = getenv("OPHOST_STD_SIMD");
    for (int index = 0; simd_level_at(index); index++) {
        level_in_use = simd_level_at(index);
        if (wanted && strcmp(wanted, level_in_use->name) == 0) break;
    }
}

const simd_level *simd_level_in_use(void) {
    return level_in_use;
}
