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

/* What an average at `position` is divided by. A window may overhang the padding, with ceil_mode,
 * and that part never counts. */
double nn_pool_divisor(const nn_window *window, int64_t position, bool counts_padding);

#endif
