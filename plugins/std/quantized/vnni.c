/* The 8-bit kernels for AVX-512 with VNNI; plain.c says what each primitive does. */
#include "level.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNEL static __attribute__((target("avx512f,avx512bw,avx512vl,avx512vnni")))
#define INLINE KERNEL inline __attribute__((always_inline))

/* A tile's sums take 24 of the 32 registers. */
enum { LANES = 16, TILE_VECTORS = 4, GROUP = 4 };
typedef uint8_t __attribute__((may_alias)) part;
#include "vectors.h"

INLINE words load_bytes(const uint8_t *x) {
    return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)x));
}
INLINE void store_bytes(uint8_t *y, words x) {
    _mm_storeu_si128((__m128i *)y, _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE words load_groups(const int8_t *x) {
    return (words)_mm512_loadu_si512(x);
}
INLINE void store_groups(int8_t *y, words x) {
    _mm512_storeu_si512(y, (__m512i)x);
}

/* With the intrinsic, GCC 12 copies each sum to another register and back. */
INLINE words add_products(words sum, words a, words b) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE floats smaller(floats a, floats b) {
    return _mm512_min_ps(a, b);
}
INLINE floats larger(floats a, floats b) {
    return _mm512_max_ps(a, b);
}
INLINE words nearest(floats x) {
    return (words)_mm512_cvtps_epi32(x);
}

#define LEVEL quant_vnni
#define LEVEL_NAME "vnni"
#include "kernels.h"
#endif
