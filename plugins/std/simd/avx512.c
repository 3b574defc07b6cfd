/* The AVX-512 level: its primitives, under the kernels that are written once over them.
 * avx2.c says what each primitive does. */
#include "inlining.h"
#include "level.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNEL static __attribute__((target("avx512f,avx2,fma,f16c")))

/* A tile's sums take 24 of the 32 registers. */
enum { LANES = 16, TILE_VECTORS = 4, GROUP_STEPS = 1 };
enum { MASKS_ARE_FREE = true };
typedef __m512 floats;

INLINE floats splat(float x) {
    return _mm512_set1_ps(x);
}
INLINE floats load(const float *x) {
    return _mm512_loadu_ps(x);
}
INLINE void store(float *y, floats x) {
    _mm512_storeu_ps(y, x);
}

INLINE __mmask16 first_lanes(int64_t count) {
    return (__mmask16)((1u << count) - 1);
}
INLINE floats load_first(const float *x, int64_t count, float rest) {
    return _mm512_mask_loadu_ps(splat(rest), first_lanes(count), x);
}
INLINE void store_first(float *y, int64_t count, floats x) {
    _mm512_mask_storeu_ps(y, first_lanes(count), x);
}

typedef __mmask16 lane_mask;
INLINE lane_mask mask_of(uint32_t bits) {
    lane_mask mask = (lane_mask)bits;
    __asm__("" : "+k"(mask)); /* or gcc keeps it in memory, and loads it for each use */
    return mask;
}
INLINE floats load_lanes(const float *x, lane_mask mask, float rest) {
    return _mm512_mask_loadu_ps(splat(rest), mask, x);
}
INLINE floats gather_lanes(const float *x, int64_t stride, lane_mask mask, float rest) {
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i places = _mm512_mullo_epi32(lanes, _mm512_set1_epi32((int)stride));
    return _mm512_mask_i32gather_ps(splat(rest), mask, places, x, sizeof *x);
}

INLINE floats even_lanes(floats low, floats high) {
    const __m512i even =
        _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    return _mm512_permutex2var_ps(low, even, high);
}

INLINE floats odd_lanes(floats low, floats high) {
    const __m512i odd =
        _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    return _mm512_permutex2var_ps(low, odd, high);
}

INLINE floats load_halves(const uint16_t *x) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)x));
}
INLINE void store_halves(uint16_t *y, floats x) {
    _mm256_storeu_si256((__m256i *)y, _mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE floats multiply_add(floats a, floats b, floats c) {
    return _mm512_fmadd_ps(a, b, c);
}
INLINE floats add_product(floats sum, floats a, floats b) {
    return multiply_add(a, b, sum);
}
INLINE floats smaller(floats a, floats b) {
    return _mm512_min_ps(a, b);
}
INLINE floats larger(floats a, floats b) {
    return _mm512_max_ps(a, b);
}
INLINE floats if_less(floats a, floats b, floats then, floats otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), otherwise, then);
}
INLINE floats if_nan(floats x, floats then, floats otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q), otherwise, then);
}
INLINE floats times_power_of_two(floats x, floats exponent) {
    return _mm512_scalef_ps(x, exponent);
}

INLINE float sum_of_lanes(floats x) {
    return _mm512_reduce_add_ps(x);
}
INLINE float largest_lane(floats x) {
    return _mm512_reduce_max_ps(x);
}

#define LEVEL simd_avx512
#define NARROWER_LEVEL (&simd_avx2)
#define LEVEL_NAME "avx512"
#include "level_table.h"
#endif
