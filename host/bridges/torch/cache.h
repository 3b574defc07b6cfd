/* The nodes of one op. PyTorch has calls and no nodes, so there is one for each combination of
 * attributes and optional arguments, and the least recently used go. */
#ifndef OPHOST_TORCH_CACHE_H
#define OPHOST_TORCH_CACHE_H

#include <pthread.h>
#include <stdatomic.h>

#include "../common/bridge.h"

struct cached_node {
    struct cached_node *next;
    atomic_int_fast64_t references; /* the cache's, and one for each call in progress */
    bridge_node *node;
    size_t key_size;
    char key[];
};

struct cache {
    pthread_mutex_t lock;
    struct cached_node *newest;
};

/* Finds or makes the node for `spec`. The caller passes it to cache_release. [any thread] */
bridge_error *cache_acquire(struct cache *cache, const bridge_node_spec *spec,
                            struct cached_node **out_node);
void cache_release(struct cached_node *node);

#endif
