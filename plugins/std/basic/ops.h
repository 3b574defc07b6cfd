/* The callbacks that the tables of this folder name, by the file that defines them. A kernel relies
 * on the checks of its shape function, whose name ends in `_infer`. */
#ifndef STD_BASIC_OPS_H
#define STD_BASIC_OPS_H

#include "common.h"

/* unary.c. X(name): each is a function with no parameters, and the kernel `std_name`. */
// clang-format off
#define STD_PLAIN_UNARIES(X)                                                                       \
    X(abs) X(atan) X(ceil) X(cos) X(erf) X(exp) X(floor) X(is_nan) X(log) X(mish) X(neg)           \
    X(reciprocal) X(relu) X(round) X(sigmoid) X(sign) X(sin) X(softplus) X(softsign) X(sqrt)       \
    X(tan) X(tanh) X(asin) X(acos) X(sinh) X(cosh) X(asinh) X(acosh) X(atanh) X(expm1) X(log1p)    \
    X(bitwise_not)
// clang-format on
#define STD_DECLARE_UNARY(name) std_callback std_##name;
STD_PLAIN_UNARIES(STD_DECLARE_UNARY)
std_callback std_clip, std_clip_infer, std_gelu, std_gelu_infer, std_hard_sigmoid, std_hard_swish,
    std_is_inf, std_leaky_relu, std_logical_not, std_elu, std_swish;

/* binary.c */
std_callback std_add, std_sub, std_mul, std_div, std_mod, std_pow, std_prelu;
std_callback std_equal, std_less, std_less_or_equal, std_greater, std_greater_or_equal,
    std_logical_and, std_logical_or, std_logical_xor;
std_callback std_bitwise_and, std_bitwise_or, std_bitwise_xor, std_bit_shift;
std_callback std_maximum, std_minimum, std_sum, std_mean;
std_kernel std_maximum_into, std_minimum_into;

/* where.c */
std_callback std_where;

/* binary_shapes.c */
std_callback std_broadcast_infer, std_add_infer, std_sub_infer, std_mul_infer, std_div_infer,
    std_mod_infer, std_equal_infer, std_where_infer, std_prelu_infer, std_bit_shift_infer;

/* cast.c */
std_callback std_cast, std_cast_infer, std_cast_like_infer, std_bit_cast, std_bit_cast_infer;
/* The ONNX type whose number is in `attribute`. */
oph_code std_read_onnx_type(oph_call *call, const oph_attribute *attribute, oph_dtype *out_dtype);
/* Gives an output that type. [in `infer`] */
oph_code std_set_output_onnx_type(oph_call *call, int64_t output, const oph_attribute *attribute);
/* Gives output 0 the type in the attribute `dtype`, or else that of input 0. */
std_callback std_like_infer;

/* reduce.c */
std_callback std_reduce_infer, std_reduce_l1, std_reduce_l2, std_reduce_log_sum_exp, std_reduce_max,
    std_reduce_mean, std_reduce_min, std_reduce_prod, std_reduce_sum, std_reduce_sum_square;

/* running.c */
std_callback std_cum_sum, std_cum_sum_infer, std_cum_prod, std_log_cum_sum_exp;
oph_code std_running_sum(oph_call *call, bool reverse);

/* select.c */
std_callback std_arg_max, std_arg_min, std_arg_infer, std_top_k, std_top_k_infer;

/* non_zero.c */
std_callback std_non_zero, std_non_zero_infer;

/* pack.c */
std_callback std_pack_codes, std_pack_codes_infer, std_unpack_codes, std_unpack_codes_infer;

/* unique.c */
std_callback std_unique, std_unique_infer;

/* random.c */
std_callback std_random_infer, std_random_normal, std_random_uniform, std_bernoulli,
    std_multinomial;
oph_code std_random_create(oph_call *call, void **out_state);
void std_random_destroy(oph_call *call, void *state);

/* reshape.c */
std_callback std_reshape_infer, std_flatten_infer, std_squeeze_infer, std_unsqueeze_infer,
    std_dropout, std_dropout_infer, std_shape_of, std_shape_of_infer, std_size, std_size_infer;

/* symbols.c: gives output 0 the symbolic values of input 0. */
std_callback std_forward_symbols;
/* symbols.c: checks the attribute `axis`, if it is given, against input 0. */
std_callback std_axis_infer;

/* view.c */
std_callback std_transpose, std_transpose_infer, std_expand, std_expand_infer, std_tile,
    std_tile_infer, std_slice, std_slice_infer;
std_kernel std_tile_into, std_slice_into;

/* blocks.c */
std_callback std_depth_to_space, std_depth_to_space_infer, std_space_to_depth,
    std_space_to_depth_infer;

/* concat.c */
std_callback std_concat, std_concat_infer, std_split, std_split_infer;
/* Copies to `part` the slab of `whole` that begins at `start` along `axis`. */
oph_code std_split_off(poller *poll, const oph_tensor *whole, int32_t axis, int64_t start,
                       const oph_tensor *part);

/* pad.c */
std_callback std_pad, std_pad_infer;
std_kernel std_pad_into;

/* trilu.c */
std_callback std_trilu, std_trilu_infer;

/* gather.c */
std_callback std_gather, std_gather_infer, std_gather_elements, std_gather_elements_infer,
    std_gather_nd, std_gather_nd_infer;

/* scatter.c */
std_callback std_scatter_elements, std_scatter_elements_infer, std_scatter_nd, std_scatter_nd_infer;

/* generate.c */
std_callback std_constant, std_constant_infer, std_constant_of_shape, std_constant_of_shape_infer,
    std_range, std_range_infer, std_one_hot, std_one_hot_infer;

#endif
