/* Ends the source of a vector level: builds every kernel over its primitives, and gathers them in
 * the table LEVEL. */
#include "math_kernels.h"

#include "epilogue_kernels.h"
#include "product_kernels.h"
#include "row_kernels.h"
#include "transformer_kernels.h"
#include "window_kernels.h"
#include "winograd_kernels.h"

#include "stencil_kernels.h"

const simd_level LEVEL = {.name = LEVEL_NAME,
                          .float_from_half = float_from_half_array,
                          .half_from_float = half_from_float_array,
                          .finish = finish,
                          .sum = sum_row,
                          .standardize = standardize_row,
                          .normalize = normalize_row,
                          .softmax = softmax_row,
                          .mask = mask_row,
                          .weigh = weigh_row,
                          .divide_by_rms = divide_by_rms_row,
                          .softmax_columns = softmax_columns,
                          .narrower = NARROWER_LEVEL,
                          .lanes = LANES,
                          .panel_columns = TILE_VECTORS * LANES,
                          .pack = pack_panel,
                          .multiply = multiply_tile,
                          .dot = dot_tile,
                          .unfold = unfold_planes,
                          .slide = slide_window,
                          .stencil = apply_stencil,
                          .to_winograd = to_winograd,
                          .from_winograd = from_winograd,
                          .transpose = transpose,
                          SIMD_FUNCTIONS(SIMD_ARRAY_ENTRY)};
