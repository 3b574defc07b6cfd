/* The 8-bit kernels for AVX2; plain.c says what each primitive does.
 *
 * Its product of bytes, vpmaddubsw, saturates at 16 bits, so these multiply 16-bit numbers. */
#include "level.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNEL static __attribute__((target("avx2")))
#define INLINE KERNEL inline __attribute__((always_inline))

/* A tile's sums take 12 of the 16 registers. */
enum { LANES = 8, TILE_VECTORS = 2, GROUP = 2 };
typedef uint16_t __attribute__((may_alias)) part;
#include "vectors.h"

INLINE words load_bytes(const uint8_t *x) {
    return (words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)x));
}
INLINE void store_bytes(uint8_t *y, words x) {
    const __m256i low = (__m256i)(x & UINT8_MAX);
    const __m128i halves =
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    _mm_storel_epi64((__m128i *)y, _mm_packus_epi16(halves, halves));
}

INLINE words load_groups(const int8_t *x) {
    return (words)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)x));
}
INLINE void store_groups(int8_t *y, words x) {
    _mm_storeu_si128((__m128i *)y, _mm_packus_epi16(_mm256_castsi256_si128((__m256i)x),
                                                    _mm256_extracti128_si256((__m256i)x, 1)));
}

INLINE words add_products(words sum, words a, words b) {
    sum += (words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    __asm__("" : "+x"(sum)); /* or the compiler multiplies ahead, and runs out of registers */
    return sum;
}

INLINE floats smaller(floats a, floats b) {
    return _mm256_min_ps(a, b);
}
INLINE floats larger(floats a, floats b) {
    return _mm256_max_ps(a, b);
}
INLINE words nearest(floats x) {
    return (words)_mm256_cvtps_epi32(x);
}

#define LEVEL quant_avx2
#define LEVEL_NAME "avx2"
#include "kernels.h"
#endif
