/* The cache of nodes, and its keys. */
#include "cache.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_NODES = 64, SHORT_KEY = 512 };

/* Like snprintf, it counts what does not fit. */
struct key {
    char *data;
    size_t size, capacity;
};

static void append(struct key *key, const void *data, size_t bytes) {
    if (bytes && key->size + bytes <= key->capacity) memcpy(key->data + key->size, data, bytes);
    key->size += bytes;
}

static void append_number(struct key *key, int64_t number) {
    append(key, &number, sizeof number);
}

static void append_tensor(struct key *key, const oph_tensor *tensor) {
    append_number(key, tensor->dtype);
    append_number(key, tensor->rank);
    append(key, tensor->shape, (size_t)tensor->rank * sizeof(int64_t));
    int64_t size = oph_dtype_size(tensor->dtype);
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++) {
        int64_t offset = 0;
        for (int64_t axis = tensor->rank, rest = i; axis-- > 0; rest /= tensor->shape[axis])
            offset += rest % tensor->shape[axis] * tensor->strides[axis];
        append(key, (const char *)tensor->data + offset * size, (size_t)size);
    }
}

static void append_attribute(struct key *key, const oph_attribute *attribute) {
    append_number(key, (intptr_t)attribute->name);
    append_number(key, attribute->count);
    if (attribute->tensor) append_tensor(key, attribute->tensor);
    if (attribute->ints) append(key, attribute->ints, (size_t)attribute->count * sizeof(int64_t));
    if (attribute->floats) append(key, attribute->floats, (size_t)attribute->count * sizeof(float));
    for (int64_t i = 0; attribute->strings && i < attribute->count; i++) {
        append_number(key, attribute->strings[i].length);
        append(key, attribute->strings[i].data, (size_t)attribute->strings[i].length);
    }
}

static void fill_key(struct key *key, const bridge_node_spec *spec) {
    /* The key of an op with state leaves out the thread count, or a new count would reset it. */
    bool has_state = spec->op->info->flags & OPH_OP_HAS_STATE;
    const int64_t counts[] = {has_state ? 0 : spec->threads, spec->input_count, spec->output_count};
    append(key, counts, sizeof counts);
    append(key, spec->has_input, (size_t)spec->input_count);
    append(key, spec->has_output, (size_t)spec->output_count);
    for (int64_t i = 0; i < spec->attribute_count; i++) {
        const oph_attribute *attribute = spec->attributes[i];
        append_attribute(key, attribute);
        char folder[PATH_MAX];
        if (attribute->kind == OPH_ATTRIBUTE_PATH && attribute->strings->length &&
            attribute->strings->data[0] != '/' && getcwd(folder, sizeof folder))
            append(key, folder, strlen(folder) + 1);
    }
}

void cache_release(struct cached_node *node) {
    if (!node || --node->references) return;
    oph_bridge_node_release(node->node);
    free(node);
}

/* Called with the lock held. What it finds becomes the newest. */
static struct cached_node *find(struct cache *cache, const struct key *key) {
    for (struct cached_node **link = &cache->newest, *node; (node = *link); link = &node->next) {
        if (node->key_size != key->size || memcmp(node->key, key->data, key->size) != 0) continue;
        *link = node->next;
        node->next = cache->newest;
        return cache->newest = node;
    }
    return NULL;
}

/* Called with the lock held. Nodes with state stay, or their ops would forget at odd times. */
static bridge_error *add(struct cache *cache, const struct key *key, const bridge_node_spec *spec) {
    struct cached_node *node = malloc(sizeof *node + key->size);
    if (!node) return oph_bridge_no_memory();
    bridge_error *error = oph_bridge_node_create(spec, &node->node);
    if (error) {
        free(node);
        return error;
    }
    atomic_init(&node->references, 1);
    node->key_size = key->size;
    memcpy(node->key, key->data, key->size);
    node->next = cache->newest;
    cache->newest = node;
    if (spec->op->info->flags & OPH_OP_HAS_STATE) return NULL;
    for (int count = 1; node->next && count < MAX_NODES; count++) node = node->next;
    cache_release(node->next);
    node->next = NULL;
    return NULL;
}

bridge_error *cache_acquire(struct cache *cache, const bridge_node_spec *spec,
                            struct cached_node **out_node) {
    char room[SHORT_KEY];
    struct key key = {room, 0, sizeof room};
    /* It loops because another thread may change the current folder between two passes. */
    for (fill_key(&key, spec); key.size > key.capacity; fill_key(&key, spec)) {
        if (key.data != room) free(key.data);
        key = (struct key){malloc(key.size), 0, key.size};
        if (!key.data) return oph_bridge_no_memory();
    }
    pthread_mutex_lock(&cache->lock);
    bridge_error *error = find(cache, &key) ? NULL : add(cache, &key, spec);
    if (!error) (*out_node = cache->newest)->references++;
    pthread_mutex_unlock(&cache->lock);
    if (key.data != room) free(key.data);
    return error;
}
