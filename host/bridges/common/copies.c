/* Remembering what each shared resource was loaded from, since those files may change or go. */
#include "copies.h"

#include <stdlib.h>
#include <string.h>

#include "../../src/base/hash.h"
#include "fingerprint.h"

/* The last resource that had a name. These last for good, as the hosts do. */
struct origin {
    struct origin *next;
    const oph_host *host;
    pthread_mutex_t lock; /* held over a load, so that its rival finds it recorded */
    oph_graph *graph;     /* that loaded it, or NULL */
    int64_t resource;
    uint64_t digest;
    bool has_copies;
    const char *name;
    char container[];
};

struct sources {
    struct origin *origin;
    bool has_copies;
    uint64_t settings; /* a digest of the op, and of its attributes other than paths */
    int64_t path_count;
    char *paths[BRIDGE_MAX_FORMALS];
};

/* ---- Origins ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct origin *origins;

BRIDGE_HOLD_OVER_FORK(lock)

/* A fork does not wait for a load, so the child forgets those that other threads were in. */
static void forget_loads(void) {
    for (struct origin *origin = origins; origin; origin = origin->next) {
        if (pthread_mutex_trylock(&origin->lock) != 0) origin->graph = NULL;
        origin->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    }
}

__attribute__((constructor)) static void watch_children(void) {
    pthread_atfork(NULL, NULL, forget_loads);
}

/* Called with the lock held. */
static struct origin *find_or_add(const oph_host *host, const char *container, const char *name) {
    struct origin *origin = origins;
    for (; origin; origin = origin->next)
        if (origin->host == host && !strcmp(origin->name, name) &&
            !strcmp(origin->container, container))
            return origin;
    const size_t first = strlen(container) + 1, second = strlen(name) + 1;
    if (!(origin = malloc(sizeof *origin + first + second))) return NULL;
    *origin = (struct origin){.next = origins, .host = host, .lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(origin->container, container, first);
    origin->name = memcpy(origin->container + first, name, second);
    return origins = origin;
}

/* ---- Digests ---- */

static uint64_t add_bytes(uint64_t digest, const void *data, int64_t bytes) {
    return hash_add_bytes(hash_add(digest, (uint64_t)bytes), data, (size_t)bytes);
}

static uint64_t add_strings(uint64_t digest, const oph_string *strings, int64_t count) {
    digest = hash_add(digest, (uint64_t)count);
    for (int64_t i = 0; i < count; i++)
        digest = add_bytes(digest, strings[i].data, strings[i].length);
    return digest;
}

static uint64_t add_tensor(uint64_t digest, const oph_tensor *tensor) {
    digest = hash_add(digest, (uint64_t)tensor->dtype);
    digest = add_bytes(digest, tensor->shape, tensor->rank * (int64_t)sizeof(int64_t));
    return tensor->dtype == OPH_STRING ? add_strings(digest, tensor->data, oph_count(tensor))
                                       : add_bytes(digest, tensor->data, oph_bytes(tensor));
}

/* What cannot be read simply gets a digest that nothing else has. */
static uint64_t add_attribute(uint64_t digest, const oph_attribute *given) {
    static _Atomic uint64_t unread_count;
    digest = hash_add(digest, given ? (uint64_t)given->kind : UINT64_MAX);
    if (!given) return digest;
    switch (given->kind) {
    case OPH_ATTRIBUTE_INT: return add_bytes(digest, given->ints, sizeof(int64_t));
    case OPH_ATTRIBUTE_FLOAT: return add_bytes(digest, given->floats, sizeof(float));
    case OPH_ATTRIBUTE_STRING: return add_strings(digest, given->strings, 1);
    case OPH_ATTRIBUTE_INTS:
        return add_bytes(digest, given->ints, given->count * (int64_t)sizeof(int64_t));
    case OPH_ATTRIBUTE_FLOATS:
        return add_bytes(digest, given->floats, given->count * (int64_t)sizeof(float));
    case OPH_ATTRIBUTE_STRINGS: return add_strings(digest, given->strings, given->count);
    default:
        return given->kind == OPH_ATTRIBUTE_TENSOR && !given->tensor->strides &&
                       !given->tensor->byte_offset
                   ? add_tensor(digest, given->tensor)
                   : hash_add(digest, ++unread_count);
    }
}

/* A path that is no file counts by its name. It is not opened, since a pipe would block. */
static uint64_t digest_of(const struct sources *sources) {
    uint64_t digest = sources->settings;
    for (int64_t i = 0; i < sources->path_count; i++) {
        const char *path = sources->paths[i];
        struct fingerprint file = {0};
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) file = fingerprint_of(path);
        digest = S_ISREG(file.status.st_mode) ? hash_add(~digest, file.digest)
                                              : add_bytes(digest, path, (int64_t)strlen(path));
    }
    return digest;
}

/* ---- Sources ---- */

bridge_error *sources_create(struct draft *draft, const char *container, const char *name,
                             struct sources **out_sources) {
    const oph_op_info *op = draft->op->info;
    struct sources *sources = *out_sources = malloc(sizeof *sources);
    if (!sources) return oph_bridge_no_memory();
    *sources = (struct sources){.has_copies = draft->has_copies, .settings = (uintptr_t)op};
    for (int64_t i = 0; i < op->attribute_count; i++) {
        const oph_attribute_info *formal = op->attributes[i];
        if (formal->kind != OPH_ATTRIBUTE_PATH) {
            sources->settings =
                add_attribute(sources->settings, draft_attribute(draft, formal->name));
            continue;
        }
        const char *path = draft_string(draft, formal->name);
        if (!path || !(sources->paths[sources->path_count++] = strdup(path)))
            return oph_bridge_no_memory();
    }
    if (!sources->path_count) {
        free(sources);
        *out_sources = NULL;
        return NULL;
    }
    pthread_mutex_lock(&lock);
    sources->origin = find_or_add(draft->op->host, container, name);
    pthread_mutex_unlock(&lock);
    return sources->origin ? NULL : oph_bridge_no_memory();
}

void sources_release(struct sources *sources) {
    for (int64_t i = 0; sources && i < sources->path_count; i++) free(sources->paths[i]);
    free(sources);
}

/* Unlike an address, the number in "<fst.Fst #1: ...>" is never used again. */
static int64_t number_of(const oph_value *handle) {
    char text[1024];
    oph_tensor_format(oph_value_tensor(handle), text, sizeof text);
    const char *mark = strchr(text, '#');
    return mark ? strtoll(mark + 1, NULL, 10) : -1;
}

static void record(const struct sources *sources, oph_graph *graph, int64_t resource) {
    struct origin *origin = sources->origin;
    if (origin->graph && origin->resource == resource) return;
    oph_graph_retain(graph);
    oph_graph_release(origin->graph);
    origin->graph = graph;
    origin->resource = resource;
    origin->digest = digest_of(sources);
    origin->has_copies = sources->has_copies;
}

/* Two files that are not copies may be equal and yet mean other things, as two lists of the files
 * beside them do. */
static oph_value *find_equal(const struct sources *sources, load_function *load,
                             const void *context) {
    const struct origin *origin = sources->origin;
    if (!origin->graph || !(origin->has_copies || sources->has_copies) ||
        origin->digest != digest_of(sources))
        return NULL;
    oph_value *handle = NULL;
    oph_error_release(load(context, origin->graph, &handle));
    if (handle && number_of(handle) == origin->resource) return handle;
    oph_value_release(handle);
    return NULL;
}

oph_error *sources_load(const struct sources *sources, oph_graph *graph, load_function *load,
                        const void *context, oph_value **out_handle) {
    pthread_mutex_lock(&sources->origin->lock);
    oph_error *error = load(context, graph, out_handle);
    if (!error) {
        record(sources, graph, number_of(*out_handle));
    } else if (oph_error_code(error) == OPH_ALREADY_EXISTS &&
               (*out_handle = find_equal(sources, load, context))) {
        oph_error_release(error);
        error = NULL;
    }
    pthread_mutex_unlock(&sources->origin->lock);
    return error;
}
