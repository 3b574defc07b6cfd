/* The AVX2 level: its primitives, under the kernels that are written once over them.
 * Arithmetic on `floats` uses the compiler's vector operators. */
#include "inlining.h"
#include "level.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNEL static __attribute__((target("avx2,fma,f16c")))

/* A tile's sums take 12 of the 16 registers. */
enum { LANES = 8, TILE_VECTORS = 2, GROUP_STEPS = 4 };

/* Whether load_first and store_first cost no more than a test for them would, and take LANES too.
 */
enum { MASKS_ARE_FREE = false };
typedef __m256 floats;

INLINE floats splat(float x) {
    return _mm256_set1_ps(x);
}
INLINE floats load(const float *x) {
    return _mm256_loadu_ps(x);
}
INLINE void store(float *y, floats x) {
    _mm256_storeu_ps(y, x);
}

/* These touch the first `count` elements alone, which are fewer than LANES. */
INLINE __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
INLINE floats load_first(const float *x, int64_t count, float rest) {
    const __m256i mask = first_lanes(count);
    const floats first = _mm256_maskload_ps(x, mask);
    return rest == 0 ? first : _mm256_blendv_ps(splat(rest), first, (floats)mask);
}
/* In pieces, since a masked store takes AMD's processors some twenty cycles. */
INLINE void store_first(float *y, int64_t count, floats x) {
    __m128 part = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(y, part);
        part = _mm256_extractf128_ps(x, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(y + (count & 4), _mm_castps_si128(part));
        part = _mm_movehl_ps(part, part);
    }
    if (count & 1) _mm_store_ss(y + (count & 6), part);
}

/* These touch only the elements of the lanes whose bits are set. The other lanes hold `rest`. */
typedef __m256i lane_mask;
INLINE lane_mask mask_of(uint32_t bits) {
    return _mm256_sllv_epi32(_mm256_set1_epi32((int)bits),
                             _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24));
}
INLINE floats load_lanes(const float *x, lane_mask mask, float rest) {
    const floats lanes = _mm256_maskload_ps(x, mask);
    return rest == 0 ? lanes : _mm256_blendv_ps(splat(rest), lanes, (floats)mask);
}
INLINE floats gather_lanes(const float *x, int64_t stride, lane_mask mask, float rest) {
    const __m256i places = _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
                                              _mm256_set1_epi32((int)stride));
    return _mm256_mask_i32gather_ps(splat(rest), x, places, (floats)mask, sizeof *x);
}

/* The even, and the odd, elements of 2 * LANES. */
INLINE floats even_lanes(floats low, floats high) {
    const floats mixed = _mm256_shuffle_ps(low, high, _MM_SHUFFLE(2, 0, 2, 0));
    return (floats)_mm256_permute4x64_pd((__m256d)mixed, _MM_SHUFFLE(3, 1, 2, 0));
}
INLINE floats odd_lanes(floats low, floats high) {
    const floats mixed = _mm256_shuffle_ps(low, high, _MM_SHUFFLE(3, 1, 3, 1));
    return (floats)_mm256_permute4x64_pd((__m256d)mixed, _MM_SHUFFLE(3, 1, 2, 0));
}

INLINE floats load_halves(const uint16_t *x) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)x));
}
INLINE void store_halves(uint16_t *y, floats x) {
    _mm_storeu_si128((__m128i *)y, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

/* a * b + c, rounded once. */
INLINE floats multiply_add(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

/* The same, with `sum` kept in its register. Given the intrinsic, gcc interleaves the steps of a
 * group and spills their sums. */
INLINE floats add_product(floats sum, floats a, floats b) {
    __asm__ volatile("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

/* With a NaN on either side, these three give their last argument. */
INLINE floats smaller(floats a, floats b) {
    return _mm256_min_ps(a, b);
}
INLINE floats larger(floats a, floats b) {
    return _mm256_max_ps(a, b);
}
INLINE floats if_less(floats a, floats b, floats then, floats otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE floats if_nan(floats x, floats then, floats otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
}

/* `exponent` is whole and within 250 of zero. Two factors reach what a single float cannot. */
INLINE floats power_of_two(__m256i exponent) {
    return (floats)_mm256_slli_epi32(_mm256_add_epi32(exponent, _mm256_set1_epi32(127)), 23);
}
INLINE floats times_power_of_two(floats x, floats exponent) {
    const __m256i whole = _mm256_cvtps_epi32(exponent);
    const __m256i half = _mm256_srai_epi32(whole, 1);
    return x * power_of_two(half) * power_of_two(_mm256_sub_epi32(whole, half));
}

INLINE float sum_of_lanes(floats x) {
    __m128 sum = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    sum += _mm_movehl_ps(sum, sum);
    return sum[0] + sum[1];
}
INLINE float largest_lane(floats x) {
    __m128 largest = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    largest = _mm_max_ps(largest, _mm_movehl_ps(largest, largest));
    return _mm_max_ss(largest, _mm_movehdup_ps(largest))[0];
}

#define LEVEL simd_avx2
#define NARROWER_LEVEL NULL
#define LEVEL_NAME "avx2"
#include "level_table.h"
#endif
