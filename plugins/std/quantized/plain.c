/* The 8-bit kernels for any processor. The other levels have the same primitives. */
#include <math.h>

#include "level.h"

#define KERNEL static
#define INLINE static inline __attribute__((always_inline))

enum { LANES = 4, TILE_VECTORS = 2, GROUP = 1 };
typedef uint32_t __attribute__((may_alias)) part; /* GROUP of them fill a lane */
#include "vectors.h"

#define EACH_LANE(type, expression)                                                                \
    type result;                                                                                   \
    for (int i = 0; i < LANES; i++) result[i] = (expression);                                      \
    return result

/* Of each lane, the lowest byte. */
INLINE words load_bytes(const uint8_t *x) {
    EACH_LANE(words, x[i]);
}
INLINE void store_bytes(uint8_t *y, words x) {
    for (int i = 0; i < LANES; i++) y[i] = (uint8_t)x[i];
}

/* The parts of each lane as a panel keeps them, in bytes. They are stored unsigned, and loaded
 * signed. */
INLINE words load_groups(const int8_t *x) {
    EACH_LANE(words, (uint32_t)(int32_t)x[i]);
}
INLINE void store_groups(int8_t *y, words x) {
    store_bytes((uint8_t *)y, x);
}

/* Adds to each lane the products of its unsigned numbers in `a` and its signed ones in `b`. */
INLINE words add_products(words sum, words a, words b) {
    return sum + a * b;
}

/* Where either is NaN, these give `b`. */
INLINE floats smaller(floats a, floats b) {
    EACH_LANE(floats, a[i] < b[i] ? a[i] : b[i]);
}
INLINE floats larger(floats a, floats b) {
    EACH_LANE(floats, a[i] > b[i] ? a[i] : b[i]);
}

/* Ties go to the even number. */
INLINE words nearest(floats x) {
    EACH_LANE(words, (uint32_t)lrintf(x[i]));
}

#define LEVEL quant_plain
#define LEVEL_NAME "plain"
#include "kernels.h"
