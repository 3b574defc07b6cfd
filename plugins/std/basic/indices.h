/* Turns the indices of the gather and scatter ops into checked positions. */
#ifndef STD_BASIC_INDICES_H
#define STD_BASIC_INDICES_H

#include "common.h"

/* `count` blocks of `length` elements, each of which starts at `length * items[i]`. */
typedef struct std_blocks {
    int64_t count;
    int64_t length;
    int64_t *items; /* in scratch memory */
} std_blocks;

/* The kernels' part. An index out of range is an error. */

/* For Gather: the slices along `axis`, within one position of the axes before it. */
oph_code std_slice_blocks(oph_call *call, const oph_tensor *data, const oph_tensor *indices,
                          int32_t axis, std_blocks *out_blocks);

/* For GatherElements and ScatterElements: one element for each index. */
oph_code std_element_blocks(oph_call *call, const oph_tensor *data, const oph_tensor *indices,
                            int32_t axis, std_blocks *out_blocks);

/* For GatherND and ScatterND: one slice for each tuple along the last axis of `indices`. */
oph_code std_tuple_blocks(oph_call *call, const oph_tensor *data, const oph_tensor *indices,
                          int32_t batch_dims, std_blocks *out_blocks);

/* The shape functions' part, for inputs 0 and 1 and the attribute `axis`. */

/* Checks the shapes for std_element_blocks. */
oph_code std_check_element_indices(oph_call *call, int64_t axis);

/* Checks the shapes for std_tuple_blocks, and gives that of the slices, whose rank may be
 * unknown. */
oph_code std_tuple_shape(oph_call *call, int64_t batch_dims, std_shape *out_shape);

#endif
