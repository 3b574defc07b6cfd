/* The loops for which a compiler finds slow AVX2 code, since that set has no shuffle of two whole
 * vectors. Each does the first pixels with the very operations of its plain loop in loops.c, and
 * returns how many it did. */
#ifndef OPHOST_IMAGE_AVX2_LOOPS_H
#define OPHOST_IMAGE_AVX2_LOOPS_H

#include <immintrin.h>

#include "loops.h"

enum { LANES = 8 };

static inline __m256 largest_of_three(const float *x) {
    __m256 larger = _mm256_max_ps(_mm256_loadu_ps(x), _mm256_loadu_ps(x + 1));
    return _mm256_max_ps(larger, _mm256_loadu_ps(x + 2));
}

/* Of eight RGB pixels, with pixel i in lane 3 * i % 8. It reads into the pixel after them. */
static inline __m256 brightest_channels(const float *pixels) {
    __m256 first = _mm256_blend_ps(largest_of_three(pixels), largest_of_three(pixels + 8), 0x92);
    return _mm256_blend_ps(first, largest_of_three(pixels + 16), 0x24);
}

/* It stops before a channel that is out of range. */
static inline int64_t read_first_rgb(const float *pixels, int64_t count, uint16_t *values) {
    const __m256i in_order = _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5);
    int64_t i = 0;
    for (; i + LANES < count; i += LANES, pixels += 3 * LANES) {
        /* As integers, sizes keep their order, and NaN comes after them all. */
        __m256i largest = _mm256_setzero_si256();
        for (int64_t j = 0; j < 3; j++) {
            __m256 size =
                _mm256_andnot_ps(_mm256_set1_ps(-0.0F), _mm256_loadu_ps(pixels + j * LANES));
            largest = _mm256_max_epi32(largest, (__m256i)size);
        }
        if (_mm256_movemask_epi8(_mm256_cmpgt_epi32(largest, (__m256i)_mm256_set1_ps(1)))) break;
        __m256 scaled = brightest_channels(pixels) * (float)UINT16_MAX;
        __m256i whole = _mm256_permutevar8x32_epi32(_mm256_cvtps_epi32(scaled), in_order);
        /* The packing clamps. */
        _mm_storeu_si128(
            (__m128i *)(values + i),
            _mm_packus_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1)));
    }
    return i;
}

static inline int64_t write_first_rgb(const float *pixels, int64_t count, const uint16_t *levels,
                                      stretch to_unit, float *output) {
    /* The pixel of each channel, in three vectors. */
    const __m256i owners[3] = {_mm256_setr_epi32(0, 0, 0, 1, 1, 1, 2, 2),
                               _mm256_setr_epi32(2, 3, 3, 3, 4, 4, 4, 5),
                               _mm256_setr_epi32(5, 5, 6, 6, 6, 7, 7, 7)};
    int64_t i = 0;
    for (; i + LANES < count; i += LANES, pixels += 3 * LANES, output += 3 * LANES) {
        __m256i level = _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)(levels + i)));
        level = _mm256_sub_epi32(level, _mm256_set1_epi32(to_unit.offset));
        __m256 brightness = _mm256_cvtepi32_ps(level) / (float)to_unit.span;
        __m256 brightest = brightest_channels(pixels);
        for (int64_t j = 0; j < 3; j++) {
            __m256i lanes = _mm256_mullo_epi32(owners[j], _mm256_set1_epi32(3));
            __m256 divisor = _mm256_permutevar8x32_ps(brightest, lanes);
            __m256 black = _mm256_cmp_ps(divisor, _mm256_setzero_ps(), _CMP_EQ_OQ);
            __m256 ratio = _mm256_loadu_ps(pixels + j * LANES) / divisor;
            ratio = _mm256_blendv_ps(ratio, _mm256_set1_ps(1), black);
            _mm256_storeu_ps(output + j * LANES,
                             ratio * _mm256_permutevar8x32_ps(brightness, owners[j]));
        }
    }
    return i;
}

static inline __m128 weighted(__m128i levels, __m256d weights) {
    return _mm256_cvtpd_ps(_mm256_cvtepi32_pd(levels) * weights);
}

/* Four pixels fill a vector of doubles, so nothing is split or joined. */
static inline int64_t blend_first(blend_row row, int64_t count, uint16_t *levels) {
    const __m128i low_half = _mm_set1_epi32(UINT16_MAX);
    double lower = row.lower_weight, upper = 1 - lower;
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        __m128i lefts = _mm_loadu_si128((const __m128i *)(row.left + i));
        __m128i rights = _mm_loadu_si128((const __m128i *)(row.right + i));
        __m256d right = _mm256_loadu_pd(row.right_weights + i), left = 1 - right;
        __m128 sum = weighted(lefts & low_half, left * upper);
        sum += weighted(rights & low_half, right * upper);
        sum += weighted(_mm_srli_epi32(lefts, 16), left * lower);
        sum += weighted(_mm_srli_epi32(rights, 16), right * lower);
        __m128i whole = _mm_cvttps_epi32(sum);
        _mm_storeu_si64(levels + i, _mm_packus_epi32(whole, whole));
    }
    return i;
}

#endif
