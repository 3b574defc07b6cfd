/* Deciding whether elements are close. */
#include "closeness.h"

#include <math.h>
#include <string.h>

#include "common/elements.h"

/* Rounds a float that is not negative to the nearest float16: adding a number 2^13 times as large
 * pushes the bits that float16 lacks off the end. */
static inline float round_to_half(float number) {
    enum { EXPONENT = 0x7f800000 };
    uint32_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    bits &= EXPONENT;
    float scale = 0;
    memcpy(&scale, &bits, sizeof scale);
    float large = (scale < 0x1p-14F ? 0x1p-14F : scale) * 0x1p13F;
    float sum = number + large;
    return number >= 65520 ? INFINITY : sum - large;
}

#define AS_IT_IS(number) (number)

/* The bits of a distance sort as it does, with NaN on top. Its sign bit is free to say that the
 * elements differ, so one integer maximum finds the worst, and the loop has no branch. */
#define DEFINE_GAPS(name, type, bits_type, magnitude, rounded)                                     \
    static gaps name(const type *values, const type *references, int64_t count,                    \
                     const tolerance *allowed) {                                                   \
        const type relative = (type)allowed->relative, absolute = (type)allowed->absolute;         \
        const int equal_nan = allowed->equal_nan, sign = 8 * sizeof(type) - 1;                     \
        bits_type differing = 0, top = 0;                                                          \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type x = values[i], y = references[i];                                                 \
            type distance = rounded(magnitude(x - y));                                             \
            type share = rounded(relative * magnitude(y));                                         \
            bits_type same = (x == y) | (equal_nan & (x != x) & (y != y));                         \
            bits_type near = (distance <= rounded(absolute + share)) & (magnitude(y) < INFINITY);  \
            bits_type differs = (same | near) ^ 1, score = 0;                                      \
            memcpy(&score, &distance, sizeof score);                                               \
            score = (score & (same - 1)) | differs << sign;                                        \
            top = score > top ? score : top;                                                       \
            differing += differs;                                                                  \
        }                                                                                          \
        type worst = 0;                                                                            \
        memcpy(&worst, &top, sizeof worst);                                                        \
        return (gaps){(int64_t)differing, isnan(worst) ? INFINITY : magnitude(worst)};             \
    }
DEFINE_GAPS(half_gaps, float, uint32_t, fabsf, round_to_half)
DEFINE_GAPS(float_gaps, float, uint32_t, fabsf, AS_IT_IS)
DEFINE_GAPS(double_gaps, double, uint64_t, fabs, AS_IT_IS)

/* Every float16, by its bits. */
static const float *halves(void) {
    static float table[UINT16_MAX + 1];
    if (table[1] != 0) return table;
    for (int i = 0; i <= UINT16_MAX; i++)
        table[i] = (float)element_float(
            &(oph_tensor){.data = &(uint16_t){(uint16_t)i}, .dtype = OPH_FLOAT16}, 0);
    return table;
}

static gaps compare_halves(const void *const starts[2], int64_t count, const tolerance *allowed) {
    const float *table = halves();
    float numbers[2][LONGEST_RUN];
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < count; i++)
            numbers[side][i] = table[((const uint16_t *)starts[side])[i]];
    tolerance rounded = {round_to_dtype(OPH_FLOAT16, allowed->relative),
                         round_to_dtype(OPH_FLOAT16, allowed->absolute), allowed->equal_nan};
    return half_gaps(numbers[0], numbers[1], count, &rounded);
}

static const double *as_doubles(oph_dtype dtype, const void *start, int64_t count, double *room) {
#define WIDEN(constant, type)                                                                      \
    case constant:                                                                                 \
        for (int64_t i = 0; i < count; i++) room[i] = (double)((const type *)start)[i];            \
        return room;
    switch (dtype) {
    case OPH_FLOAT64:
        return start;
        WIDEN(OPH_FLOAT32, float)
        WIDEN(OPH_INT8, int8_t)
        WIDEN(OPH_INT16, int16_t)
        WIDEN(OPH_INT32, int32_t)
        WIDEN(OPH_INT64, int64_t)
        WIDEN(OPH_BOOL, bool)
        WIDEN(OPH_UINT8, uint8_t)
        WIDEN(OPH_UINT16, uint16_t)
        WIDEN(OPH_UINT32, uint32_t)
        WIDEN(OPH_UINT64, uint64_t)
    case OPH_FLOAT16:
        for (int64_t i = 0; i < count; i++) room[i] = halves()[((const uint16_t *)start)[i]];
        return room;
    default: /* any other float */
        for (int64_t i = 0; i < count; i++)
            room[i] = element_float(&(oph_tensor){.data = (void *)start, .dtype = dtype}, i);
        return room;
    }
#undef WIDEN
}

/* The files may pad their strings to different widths. */
static gaps compare_strings(const element_run sides[2], int64_t first, int64_t count) {
    const element_run *narrow = &sides[sides[1].bytes < sides[0].bytes];
    const element_run *wide = &sides[sides[1].bytes >= sides[0].bytes];
    gaps found = {0};
    for (int64_t i = first; i < first + count; i++) {
        const char *longer = wide->data + i * wide->bytes;
        bool differs = memcmp(narrow->data + i * narrow->bytes, longer, (size_t)narrow->bytes) != 0;
        for (int64_t at = narrow->bytes; at < wide->bytes; at++) differs |= longer[at] != 0;
        found.differing += differs;
    }
    return found;
}

gaps gaps_between(const element_run sides[2], int64_t first, int64_t count,
                  const tolerance *allowed) {
    if (sides[0].dtype == OPH_STRING) return compare_strings(sides, first, count);
    const void *const starts[] = {sides[0].data + first * sides[0].bytes,
                                  sides[1].data + first * sides[1].bytes};
    oph_dtype shared = sides[0].dtype == sides[1].dtype ? sides[0].dtype : OPH_DTYPE_UNKNOWN;
    if (shared == OPH_FLOAT32) return float_gaps(starts[0], starts[1], count, allowed);
    if (shared == OPH_FLOAT16) return compare_halves(starts, count, allowed);
    if (shared && !dtype_is_float(shared) &&
        memcmp(starts[0], starts[1], (size_t)(count * sides[0].bytes)) == 0)
        return (gaps){0};
    double room[2][LONGEST_RUN];
    return double_gaps(as_doubles(sides[0].dtype, starts[0], count, room[0]),
                       as_doubles(sides[1].dtype, starts[1], count, room[1]), count, allowed);
}
