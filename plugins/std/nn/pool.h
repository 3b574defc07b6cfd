/* What the pools share with their gradients. */
#ifndef STD_NN_POOL_H
#define STD_NN_POOL_H

#include "window.h"

/* The attributes after the window's. AveragePool has no dilations before version 19. */
enum {
    NN_CEIL_MODE = NN_WINDOW_ATTRIBUTES,
    NN_STORAGE_ORDER,
    NN_COUNT_INCLUDE_PAD = NN_STORAGE_ORDER,
    NN_POOL_DILATIONS
};

/* nn_window_read, with a pool's attributes. */
oph_code nn_pool_window(oph_call *call, int32_t rank, const oph_dim *dims, nn_window *out_window);

/* Lists what the average at each position is divided by, as float32 or float64. A window may
 * overhang the padding, with ceil_mode, and that part never counts. */
oph_code nn_pool_divisors(oph_call *call, const nn_window *window, bool counts_padding,
                          oph_dtype dtype, void *divisors);

#endif
