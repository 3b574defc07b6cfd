/* The loops of reductions. */
#ifndef STD_BASIC_REDUCE_LOOPS_H
#define STD_BASIC_REDUCE_LOOPS_H

#include "elements.h"

/* Reduces `width` neighbouring columns, at most STD_CHUNK, of `length` rows that lie `stride`
 * elements apart. There is at least one row. */
typedef void (*std_column_loop)(const void *input, int64_t length, int64_t stride, void *result,
                                int64_t width);

/* Reduces each of `count` dense rows of `length` elements, which is not zero. */
typedef void (*std_row_loop)(const void *input, int64_t length, void *result, int64_t count);

typedef struct std_reduction {
    std_column_loop columns[STD_LOOP_KINDS]; /* a type with no loop goes through float64 */
    std_row_loop rows[STD_LOOP_KINDS];       /* where rows are faster than single columns */
    double of_nothing;                       /* converted to the nearest that the type has */
} std_reduction;

/* X(name): each is a reduction `std_reduction_name`, and the kernel `std_reduce_name` of an op. */
#define STD_REDUCTIONS(X)                                                                          \
    X(sum) X(mean) X(prod) X(max) X(min) X(l1) X(l2) X(sum_square) X(log_sum_exp)

#define STD_DECLARE_REDUCTION(name) extern const std_reduction std_reduction_##name;
STD_REDUCTIONS(STD_DECLARE_REDUCTION)

/* Which axes a Reduce op reduces: bit i stands for axis i. [in `compute`] */
oph_code std_reduced_axes(oph_call *call, uint64_t *out_mask);

/* Reduces those axes of `data`. Of `output`, only the type and the number of elements matter. */
oph_code std_reduce_along(oph_call *call, const std_reduction *reduction, const oph_tensor *data,
                          uint64_t reduced, const oph_tensor *output);

#endif
