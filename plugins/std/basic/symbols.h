/* Small integer tensors as inference knows them: lists of axes and sizes, and symbolic values. */
#ifndef STD_BASIC_SYMBOLS_H
#define STD_BASIC_SYMBOLS_H

#include "common.h"

/* ---- Lists that decide a shape ---- */

enum { STD_LIST_ABSENT = -1, STD_LIST_UNKNOWN = -2 };

/* `count` may be one of the above. An item may be named or unknown, but not when the op runs. */
typedef struct std_list {
    int64_t count;
    oph_dim items[OPH_MAX_VALUES];
} std_list;

/* Reads the integer input that messages call `name`, which is a vector or a scalar. [in `infer`] */
oph_code std_input_list(oph_call *call, int64_t input, const char *name, std_list *out_list);

/* Reads an input that `infer` has read, or NULL. [in `compute`] */
void std_tensor_list(const oph_tensor *tensor, std_list *out_list);

/* Reads an attribute of the kind `ints`, or NULL. */
oph_code std_attribute_list(oph_call *call, const oph_attribute *attribute, std_list *out_list);

/* Whether the list is absent or known in full. */
bool std_list_is_known(const std_list *list);

/* Checks that a known list names distinct axes, and counts them from the front. Bit i of the mask
 * tells whether axis i is among them. */
oph_code std_list_axes(oph_call *call, const char *name, std_list *list, int32_t rank,
                       uint64_t *out_mask);

/* Reads an input that gives a shape, whose rank may turn out unknown. [in `infer`] */
oph_code std_input_shape(oph_call *call, int64_t input, const char *name, std_shape *out_shape);

/* Checks that no dimension of a shape that an input gave is negative. */
oph_code std_check_sizes(oph_call *call, const char *name, const std_shape *shape);

/* Checks that an input, if present, has one element. ONNX asks for a scalar, but exporters also
 * write a vector of one. [in `infer`] */
oph_code std_check_single(oph_call *call, int64_t input, const char *name);

/* Reads an integer input that has one element and is at least `least`. It is OPH_DIM_UNKNOWN if the
 * input is absent or not known yet. [in `infer`] */
oph_code std_input_size(oph_call *call, int64_t input, const char *name, int64_t least,
                        oph_dim *out_size);

/* Checks that the int attribute `index` is from `least` to `most`. */
oph_code std_check_attribute(oph_call *call, int64_t index, int64_t least, int64_t most);

/* Checks that an input whose rank is known has at least `least` axes. [in `infer`] */
oph_code std_check_rank(oph_call *call, int64_t input, const char *name, int32_t least);

/* ---- Symbolic values ---- */

/* An int64 tensor of oph_dim, on which a kernel that only moves elements can run as it is. */
typedef struct std_symbols {
    oph_tensor tensor;
    oph_dim items[OPH_MAX_VALUES];
} std_symbols;

/* Whether the host wants symbolic values of an output. If so, `out_symbols` has its shape and no
 * contents. Ask this first, since reading an input's values makes the host watch them. */
bool std_output_symbols(oph_call *call, int64_t output, std_symbols *out_symbols);

/* Whether an input can hold symbolic values. If so, they are read, with unknown ones filled in. */
bool std_input_symbols(oph_call *call, int64_t input, std_symbols *out_symbols);

/* Sets the values of an output, as its dtype holds them. */
oph_code std_emit_symbols(oph_call *call, int64_t output, std_symbols *symbols);

#endif
