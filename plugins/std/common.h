/* What all the standard operators share: axes, broadcasting, and sizes that cannot overflow. */
#ifndef STD_COMMON_H
#define STD_COMMON_H

#include <stdbool.h>

#include <ophost/plugin.h>

#include "../shared/polling.h"
#include "arguments.h"

/* Returns from the caller if `expression` fails. */
#define STD_TRY(expression)                                                                        \
    do {                                                                                           \
        oph_code tried_code = (expression);                                                        \
        if (tried_code != OPH_OK) return tried_code;                                               \
    } while (0)

static inline int64_t std_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}
static inline int64_t std_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* ---- In `compute` ---- */

/* The work of an element that is found by a division or an index, for a poller. */
enum { STD_INDEXED_WORK = 32 };

/* The product of shape[begin, end). The host refuses any shape for which it could overflow. */
static inline int64_t std_product(const int64_t *shape, int64_t begin, int64_t end) {
    int64_t product = 1;
    for (int64_t i = begin; i < end; i++) product *= shape[i];
    return product;
}

/* An axis that `infer` has checked, counted from the front. */
static inline int32_t std_front_axis(int64_t axis, int32_t rank) {
    return (int32_t)(axis < 0 ? axis + rank : axis);
}

/* ---- In `infer`, where dimensions may be named or unknown ---- */

/* Checks that `axis`, which messages call `name`, lies in [-rank, rank), and counts it from the
 * front. */
oph_code std_axis(oph_call *call, const char *name, int64_t axis, int32_t rank, int32_t *out_axis);

/* A sum, a product, and the product of dims[begin, end). A name survives adding zero and
 * multiplying by one. Overflow is an error. */
oph_code std_dim_add(oph_call *call, oph_dim a, oph_dim b, oph_dim *out_dim);
oph_code std_dim_multiply(oph_call *call, oph_dim a, oph_dim b, oph_dim *out_dim);
oph_code std_dim_product(oph_call *call, const oph_dim *dims, int32_t begin, int32_t end,
                         oph_dim *out_dim);

/* Whether two dimensions are surely not the same. */
static inline bool std_dims_differ(oph_dim a, oph_dim b) {
    return a != b && oph_dim_is_known(a) && oph_dim_is_known(b);
}

/* The more telling of two dimensions that must be the same. */
static inline oph_dim std_dim_merge(oph_dim a, oph_dim b) {
    return oph_dim_is_known(b) || a == OPH_DIM_UNKNOWN ? b : a;
}

/* What two dimensions broadcast to, if they can. Two different names give an unknown dimension,
 * since either may turn out to be 1. */
static inline oph_dim std_dim_broadcast(oph_dim a, oph_dim b) {
    if (a == b || b == 1) return a;
    if (a == 1 || oph_dim_is_known(b)) return b;
    return oph_dim_is_known(a) ? a : OPH_DIM_UNKNOWN;
}

/* A shape that a function builds up. */
typedef struct std_shape {
    int32_t rank;
    oph_dim dims[OPH_MAX_RANK];
} std_shape;

/* Broadcasts `shape` with `dims` by NumPy's rule, in place. Both ranks are known. */
oph_code std_broadcast(oph_call *call, std_shape *shape, int32_t rank, const oph_dim *dims);

/* Checks that the input `name`, if present, can be broadcast to `dims`. */
oph_code std_check_broadcast(oph_call *call, const char *name, const oph_type *type, int32_t rank,
                             const oph_dim *dims);

/* Gives an output `rank` unknown dimensions. A rank above OPH_MAX_RANK is an error. */
oph_code std_set_output_rank(oph_call *call, int64_t output, int64_t rank);

/* ---- In both ---- */

/* The int attribute `name`, or `absent` if this version of the op has none. */
int64_t std_int_attribute_or(oph_call *call, const char *name, int64_t absent);

/* Finds `text`, the value of the attribute `name`, in `choices`, which ends in NULL. */
oph_code std_choose(oph_call *call, const char *name, const char *text, const char *const *choices,
                    int32_t *out_choice);

/* The same for attribute `index`. One that this version of the op lacks gives the first choice. */
oph_code std_choose_attribute(oph_call *call, int64_t index, const char *const *choices,
                              int32_t *out_choice);

#endif
