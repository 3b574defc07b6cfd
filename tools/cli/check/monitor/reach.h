/* Finds the blocks of a plugin's that nothing points to. */
#ifndef OPHOST_CHECK_REACH_H
#define OPHOST_CHECK_REACH_H

#include "heap.h"

struct lost {
    const struct block *first; /* one that no other lost block points to, if there is one */
    int64_t blocks, bytes;
};

/* Looks among those from `first_serial` on. No other thread may run a plugin's code meanwhile. */
struct lost find_lost_blocks(int64_t first_serial);

#endif
