/* The table of handle ids. Ids only grow, so it stays sorted. */
#include "handles.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

struct entry {
    int64_t id;
    oph_value *handle;
    const void *issuer;
    struct entry *next_ended;
    bool is_shared;
    char container[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry **entries;
static size_t count, capacity;
static int64_t first_id, next_id;

BRIDGE_HOLD_OVER_FORK(lock)

/* In [2^61, 2^62), far from any size or index, and with room to count upwards. */
static int64_t random_start(void) {
    uint64_t bits = 0;
    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        bits = (uint64_t)now.tv_nsec << 34 ^ (uint64_t)now.tv_sec << 12;
    }
    return (int64_t)(bits >> 3 | UINT64_C(1) << 61);
}

static bool make_room(void) {
    if (count < capacity) return true;
    size_t wanted = capacity ? 2 * capacity : 16;
    struct entry **grown = realloc(entries, wanted * sizeof *grown);
    if (!grown) return false;
    entries = grown;
    capacity = wanted;
    return true;
}

bridge_error *handles_issue(oph_value *handle, const void *issuer, const char *container,
                            int64_t *out_id) {
    size_t bytes = container ? strlen(container) + 1 : 0;
    struct entry *entry = malloc(sizeof *entry + bytes);
    pthread_mutex_lock(&lock);
    bool fits = entry && make_room();
    if (fits) {
        if (!first_id) first_id = next_id = random_start();
        *entry = (struct entry){next_id++, handle, issuer, NULL, container != NULL};
        if (container) memcpy(entry->container, container, bytes);
        entries[count++] = entry;
        *out_id = entry->id;
    }
    pthread_mutex_unlock(&lock);
    if (fits) return NULL;
    free(entry);
    oph_value_release(handle);
    return oph_bridge_no_memory();
}

static int compare(const void *id, const void *element) {
    int64_t a = *(const int64_t *)id;
    int64_t b = (*(struct entry *const *)element)->id;
    return (a > b) - (a < b);
}

/* Called with the lock held. */
static struct entry **find_entry(int64_t id) {
    return count ? bsearch(&id, entries, count, sizeof *entries, compare) : NULL;
}

oph_value *handles_find(int64_t id) {
    pthread_mutex_lock(&lock);
    struct entry **found = find_entry(id);
    oph_value *handle = found ? (*found)->handle : NULL;
    if (handle) oph_value_retain(handle);
    pthread_mutex_unlock(&lock);
    return handle;
}

const void *oph_bridge_identify_resource(const oph_tensor *id) {
    if (!handles_is_id(id)) return NULL;
    pthread_mutex_lock(&lock);
    struct entry **found = find_entry(handles_id_in(id));
    const oph_resource *resource = found ? handles_resource_in((*found)->handle) : NULL;
    pthread_mutex_unlock(&lock);
    return resource;
}

const char *handles_explain(int64_t id) {
    pthread_mutex_lock(&lock);
    bool was_issued = id >= first_id && id < next_id;
    pthread_mutex_unlock(&lock);
    return was_issued ? "is stale: it was released, its container was cleared, or the session or "
                        "tensor that owned it has gone; load the resource again"
                      : "was not issued in this process; pass the output of the op that makes the "
                        "resource, not a saved or invented number";
}

bridge_error *oph_bridge_find_handle(int64_t id, oph_value **out_handle) {
    if ((*out_handle = handles_find(id))) return NULL;
    return oph_bridge_error(OPH_INVALID_ARGUMENT, "the handle id %" PRId64 " %s", id,
                            handles_explain(id));
}

bridge_error *oph_bridge_copy_id(int64_t id, int64_t *out_id) {
    oph_value *handle = NULL;
    BRIDGE_TRY(oph_bridge_find_handle(id, &handle));
    return handles_issue(handle, NULL, NULL, out_id);
}

/* Called without the lock, since a resource's destructor may take long or use a bridge. */
static void destroy(struct entry *ended) {
    for (struct entry *next; ended; ended = next) {
        next = ended->next_ended;
        oph_value_release(ended->handle);
        free(ended);
    }
}

int32_t oph_bridge_release_handle(int64_t id) {
    pthread_mutex_lock(&lock);
    struct entry **found = find_entry(id);
    struct entry *ended = found ? *found : NULL;
    if (found) memmove(found, found + 1, (size_t)(entries + --count - found) * sizeof *found);
    pthread_mutex_unlock(&lock);
    destroy(ended);
    return found != NULL;
}

/* Ends the ids that meet both conditions; NULL is no condition. */
static void release_where(const void *issuer, const char *container) {
    struct entry *ended = NULL;
    size_t kept = 0;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = entries[i];
        if ((!issuer || entry->issuer == issuer) &&
            (!container || (entry->is_shared && strcmp(entry->container, container) == 0))) {
            entry->next_ended = ended;
            ended = entry;
        } else {
            entries[kept++] = entry;
        }
    }
    count = kept;
    pthread_mutex_unlock(&lock);
    destroy(ended);
}

void handles_release_issued(const void *issuer) {
    release_where(issuer, NULL);
}

void oph_bridge_release_all_handles(void) {
    release_where(NULL, NULL);
}

void oph_bridge_clear_container(const char *container) {
    if (!container) container = "";
    /* The hosts first, or a loading op could take the old resource under a new id in between. */
    for (int64_t number = 0; oph_bridge_host_at(number); number++)
        oph_host_clear_container(oph_bridge_host_at(number), container);
    release_where(NULL, container);
}
