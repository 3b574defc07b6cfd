/* The inner loops, written without branches so that the compiler can vectorise them.
 *
 * This file is compiled once for each instruction set, and once with no vectors. The precision and
 * order of each operation are part of the result: a last bit decides on which side of an integer a
 * level falls, and the final stretch can turn one level into the step from black to white. */
#include "loops.h"

#if defined(__AVX2__) && !defined(__AVX512F__)
#include "avx2_loops.h"
#else
#define read_first_rgb(pixels, count, values) 0
#define write_first_rgb(pixels, count, levels, to_unit, output) 0
#define blend_first(row, count, levels) 0
#endif

/* Forced, so that each caller's constant channel count reaches the loop. */
#define SPECIALISED static inline __attribute__((always_inline))

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

/* ---- Pixels ---- */

/* Both round half to even: the sum has no bits left for a fraction. Unlike rint, this needs no
 * instruction that an older processor lacks. */
static inline int32_t round_float(float positive) {
    return (int32_t)((positive + 0x1p23F) - 0x1p23F);
}

static inline int32_t round_double(double positive) {
    return (int32_t)((positive + 0x1p52) - 0x1p52);
}

static inline uint16_t value_of_uint8(uint8_t channel) {
    return (uint16_t)(channel * (UINT16_MAX / UINT8_MAX));
}

static inline uint16_t value_of_uint16(uint16_t channel) {
    return channel;
}

/* The clamps also keep NaN, which is refused afterwards, away from the conversion. */
static inline uint16_t value_of_float32(float channel) {
    float scaled = channel * UINT16_MAX;
    scaled = LARGER(scaled, 0);
    return (uint16_t)round_float(SMALLER(scaled, UINT16_MAX));
}

static inline uint16_t value_of_float64(double channel) {
    double scaled = channel * UINT16_MAX;
    scaled = LARGER(scaled, 0);
    return (uint16_t)round_double(SMALLER(scaled, UINT16_MAX));
}

#define NEVER(channel) 0
#define OUTSIDE_UNIT(channel) (!((channel) >= -1) | !((channel) <= 1))

/* NOLINTBEGIN(bugprone-macro-parentheses): `channel` and `real` are types. */

#define DEFINE_READ(type, channel, IS_INVALID)                                                     \
    SPECIALISED bool read_##type##_as(const channel *restrict pixels, int channels, int64_t count, \
                                      uint16_t *restrict values) {                                 \
        int invalid = 0;                                                                           \
        for (int64_t i = 0; i < count; i++, pixels += channels) {                                  \
            channel brightest = pixels[0];                                                         \
            invalid |= IS_INVALID(brightest);                                                      \
            if (channels > 1) {                                                                    \
                channel green = pixels[1], blue = pixels[2];                                       \
                invalid |= IS_INVALID(green) | IS_INVALID(blue);                                   \
                brightest = LARGER(brightest, green);                                              \
                brightest = LARGER(brightest, blue);                                               \
            }                                                                                      \
            values[i] = value_of_##type(brightest);                                                \
        }                                                                                          \
        return !invalid;                                                                           \
    }                                                                                              \
    static bool read_##type(const void *pixels, int channels, int64_t count, uint16_t *values) {   \
        if (channels == 1) return read_##type##_as(pixels, 1, count, values);                      \
        if (channels == 3) return read_##type##_as(pixels, 3, count, values);                      \
        return read_##type##_as(pixels, 4, count, values);                                         \
    }

/* Changing V in HSV keeps each channel's ratio to the brightest; black has none, and turns grey.
 * Dividing first makes that ratio at most 1, so no result passes 1, and no tiny pixel overflows. */
#define DEFINE_WRITE(type, channel, real)                                                          \
    SPECIALISED void write_##type##_as(const channel *restrict pixels, int channels,               \
                                       int64_t count, const uint16_t *restrict levels,             \
                                       stretch to_unit, real *restrict output) {                   \
        for (int64_t i = 0; i < count; i++, pixels += channels) {                                  \
            real brightness = (real)(levels[i] - to_unit.offset) / (real)to_unit.span;             \
            if (channels == 1) {                                                                   \
                output[i] = brightness;                                                            \
                continue;                                                                          \
            }                                                                                      \
            real red = pixels[0], green = pixels[1], blue = pixels[2];                             \
            real brightest = LARGER(red, green);                                                   \
            brightest = LARGER(brightest, blue);                                                   \
            real divisor = brightest == 0 ? 1 : brightest;                                         \
            output[3 * i] = (brightest == 0 ? 1 : red) / divisor * brightness;                     \
            output[3 * i + 1] = (brightest == 0 ? 1 : green) / divisor * brightness;               \
            output[3 * i + 2] = (brightest == 0 ? 1 : blue) / divisor * brightness;                \
        }                                                                                          \
    }                                                                                              \
    static void write_##type(const void *pixels, int channels, int64_t count,                      \
                             const uint16_t *levels, stretch to_unit, void *output) {              \
        if (channels == 1) write_##type##_as(pixels, 1, count, levels, to_unit, output);           \
        if (channels == 3) write_##type##_as(pixels, 3, count, levels, to_unit, output);           \
        if (channels == 4) write_##type##_as(pixels, 4, count, levels, to_unit, output);           \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_READ(uint8, uint8_t, NEVER)
DEFINE_READ(uint16, uint16_t, NEVER)
DEFINE_READ(float32, float, OUTSIDE_UNIT)
DEFINE_READ(float64, double, OUTSIDE_UNIT)

DEFINE_WRITE(uint8, uint8_t, double)
DEFINE_WRITE(uint16, uint16_t, double)
DEFINE_WRITE(float32, float, float)
DEFINE_WRITE(float64, double, double)

static bool read_floats(const void *pixels, int channels, int64_t count, uint16_t *values) {
    int64_t done = 0;
    if (channels == 3) done = read_first_rgb(pixels, count, values);
    return read_float32((const float *)pixels + 3 * done, channels, count - done, values + done);
}

static void write_floats(const void *pixels, int channels, int64_t count, const uint16_t *levels,
                         stretch to_unit, void *output) {
    int64_t done = 0;
    if (channels == 3) done = write_first_rgb(pixels, count, levels, to_unit, output);
    write_float32((const float *)pixels + 3 * done, channels, count - done, levels + done, to_unit,
                  (float *)output + 3 * done);
}

/* ---- Levels ---- */

static void widen_range(const uint16_t *values, int64_t count, value_range *range) {
    uint16_t low = range->low, high = range->high;
    for (int64_t i = 0; i < count; i++) {
        low = SMALLER(low, values[i]);
        high = LARGER(high, values[i]);
    }
    *range = (value_range){low, high};
}

static void bin(uint16_t *values, int64_t count, stretch to_unit, int32_t levels_per_bin) {
    /* Vectors cannot divide integers. The middle of a level is at least 1 part in 32,768 away from
     * the edge of its bin, which is far more than the error of this product. */
    float bins_per_level = 1 / (float)levels_per_bin;
    for (int64_t i = 0; i < count; i++) {
        double unit = (double)(values[i] - to_unit.offset) / to_unit.span;
        float middle = (float)round_double(unit * TOP_LEVEL) + 0.5F;
        values[i] = (uint16_t)(int32_t)(middle * bins_per_level);
    }
}

static void blend(const blend_row *row, int64_t count, uint16_t *restrict levels) {
    const uint32_t *lefts = row->left, *rights = row->right;
    const double *right_weights = row->right_weights;
    double lower = row->lower_weight, upper = 1 - lower;
    for (int64_t i = blend_first(*row, count, levels); i < count; i++) {
        double right = right_weights[i], left = 1 - right;
        float sum = (float)((int32_t)(lefts[i] & UINT16_MAX) * (left * upper));
        sum += (float)((int32_t)(rights[i] & UINT16_MAX) * (right * upper));
        sum += (float)((int32_t)(lefts[i] >> 16) * (left * lower));
        sum += (float)((int32_t)(rights[i] >> 16) * (right * lower));
        levels[i] = (uint16_t)(int32_t)sum;
    }
}

/* ---- Histograms ---- */

/* Hands out `excess` one at a time, in evenly strided sweeps over the `open` bins that are below
 * the limit. A sweep always finishes, so it can hand out more than there was. */
static void spread_remainder(int32_t *counts, int32_t bins, int32_t limit, int32_t excess,
                             int32_t open) {
    for (int32_t first = 0; excess > 0 && open > 0; first++) {
        /* A sweep that starts after the last open bin would change nothing. */
        while (counts[bins - 1] == limit) bins--;
        if (first >= bins) first = 0;
        int32_t stride = LARGER(open / excess, 1);
        for (int32_t i = first; i < bins; i += stride) {
            int32_t count = counts[i];
            counts[i] = count + (count < limit);
            excess -= count < limit;
            open -= count == limit - 1;
        }
    }
}

static void clip(int32_t *counts, int32_t bins, int32_t area, int32_t limit) {
    int32_t excess = area;
    for (int32_t i = 0; i < bins; i++) excess -= SMALLER(counts[i], limit);

    /* Every bin gets an equal share. One that would then lack no more than a share is filled. */
    int32_t share = excess / bins, remainder = area, open = 0;
    for (int32_t i = 0; i < bins; i++) {
        int32_t raised = counts[i] + share;
        counts[i] = raised < limit - share ? raised : limit;
        remainder -= counts[i];
        open += counts[i] < limit;
    }
    spread_remainder(counts, bins, limit, remainder, open);
}

static void push_map(int32_t *restrict counts, int32_t bins, int32_t area,
                     uint32_t *restrict pairs) {
    for (int32_t i = 0, total = 0; i < bins; i++) counts[i] = total += counts[i];
    double levels_per_pixel = (double)TOP_LEVEL / area;
    for (int32_t i = 0; i < bins; i++) {
        double level = counts[i] * levels_per_pixel;
        pairs[i] = pairs[i] >> 16 | (uint32_t)(int32_t)SMALLER(level, TOP_LEVEL) << 16;
    }
}

const image_loops LOOPS_SYMBOL = {
    .name = LOOPS_NAME,
    .read = {read_uint8, read_uint16, read_floats, read_float64},
    .widen_range = widen_range,
    .bin = bin,
    .clip = clip,
    .push_map = push_map,
    .blend = blend,
    .write = {write_uint8, write_uint16, write_floats, write_float64},
};
