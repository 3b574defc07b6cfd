/* Lists of issued ids. */
#include "ids.h"

#include <stdlib.h>

struct ids {
    struct ids *next_abandoned;
    size_t count, capacity;
    int64_t items[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ids *abandoned;

BRIDGE_HOLD_OVER_FORK(lock)

static bool is_live(int64_t id) {
    const oph_tensor view = id_view(&id);
    return oph_bridge_identify_resource(&view);
}

/* Forgets those that have ended, so a list does not grow with every run. */
static bool make_room(struct ids **link) {
    struct ids *ids = *link;
    if (ids && ids->count < ids->capacity) return true;
    size_t count = 0;
    for (size_t i = 0; ids && i < ids->count; i++)
        if (is_live(ids->items[i])) ids->items[count++] = ids->items[i];
    if (ids) ids->count = count;
    const size_t capacity = 2 * count + 8;
    if (!(ids = realloc(ids, sizeof *ids + capacity * sizeof(int64_t)))) return false;
    *ids = (struct ids){.count = count, .capacity = capacity};
    *link = ids;
    return true;
}

bool ids_add(struct ids **ids, int64_t id) {
    pthread_mutex_lock(&lock);
    const bool fits = make_room(ids);
    if (fits) (*ids)->items[(*ids)->count++] = id;
    pthread_mutex_unlock(&lock);
    return fits;
}

int64_t ids_last(struct ids *const *ids) {
    pthread_mutex_lock(&lock);
    const int64_t id = *ids && (*ids)->count ? (*ids)->items[(*ids)->count - 1] : 0;
    pthread_mutex_unlock(&lock);
    return is_live(id) ? id : 0;
}

void ids_abandon(struct ids *ids) {
    if (!ids) return;
    pthread_mutex_lock(&lock);
    ids->next_abandoned = abandoned;
    abandoned = ids;
    pthread_mutex_unlock(&lock);
}

int64_t oph_jax_take_abandoned_id(void) {
    pthread_mutex_lock(&lock);
    for (struct ids *empty; (empty = abandoned) && !empty->count; free(empty))
        abandoned = empty->next_abandoned;
    const int64_t id = abandoned ? abandoned->items[--abandoned->count] : 0;
    pthread_mutex_unlock(&lock);
    return id;
}
