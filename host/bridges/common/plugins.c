/* The one host of the process, and the plugins in it. A framework never forgets an op, so neither
 * is ever released. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "bridge.h"

struct loaded {
    struct loaded *next;
    oph_library *library;
    bridge_plugin plugin;
    bridge_op ops[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static oph_host *host;
static struct loaded *plugins;

BRIDGE_HOLD_OVER_FORK(lock)

oph_host *oph_bridge_host(void) {
    pthread_mutex_lock(&lock);
    if (!host) oph_error_release(oph_host_create(NULL, &host));
    oph_host *result = host;
    pthread_mutex_unlock(&lock);
    return result;
}

static int64_t last_version(const oph_library_info *library, const oph_op_info *op) {
    int64_t until = INT64_MAX;
    for (int64_t i = 0; i < library->op_count; i++) {
        const oph_op_info *other = library->ops[i];
        if (other->since > op->since && other->since <= until &&
            strcmp(other->name, op->name) == 0 && strcmp(other->domain, op->domain) == 0)
            until = other->since - 1;
    }
    return until;
}

/* Called with the lock held. */
static const bridge_plugin *find_or_add(oph_library *library) {
    for (struct loaded *loaded = plugins; loaded; loaded = loaded->next)
        if (loaded->library == library) return &loaded->plugin;
    const oph_library_info *info = oph_library_describe(library);
    struct loaded *loaded = malloc(sizeof *loaded + (size_t)info->op_count * sizeof(bridge_op));
    if (!loaded) return NULL;
    *loaded = (struct loaded){plugins, library, {info, loaded->ops}};
    for (int64_t i = 0; i < info->op_count; i++)
        loaded->ops[i] = (bridge_op){info->ops[i], last_version(info, info->ops[i]),
                                     oph_library_describe_worker(library, NULL)};
    oph_library_retain(library);
    plugins = loaded;
    return &loaded->plugin;
}

/* The host's own advice is to unload the other one, which cannot be done here. */
static bridge_error *check_same_way(const oph_library *loaded, bool is_isolated) {
    if (!loaded || oph_library_describe_worker(loaded, NULL) == is_isolated) return NULL;
    return oph_bridge_error(OPH_ALREADY_EXISTS,
                            "%s is already loaded %s isolation, and a framework has only one op of "
                            "each name; load it in the same way everywhere in a process",
                            oph_library_describe(loaded)->path, is_isolated ? "without" : "with");
}

static bridge_error *load(oph_host *shared, const char *plugin, const oph_worker_options *worker,
                          oph_library **out_library) {
    oph_error *error = worker ? oph_host_load_isolated(shared, plugin, worker, out_library)
                              : oph_host_load_plugin(shared, plugin, out_library);
    bridge_error *clash =
        check_same_way(error ? oph_error_rival(error) : *out_library, worker != NULL);
    if (!clash) return oph_bridge_host_error(error);
    oph_error_release(error);
    oph_library_release(*out_library);
    return clash;
}

bridge_error *oph_bridge_load_plugin(const char *plugin, const oph_worker_options *worker,
                                     const bridge_plugin **out_plugin) {
    *out_plugin = NULL;
    oph_host *shared = oph_bridge_host();
    if (!shared) return oph_bridge_no_memory();
    oph_library *library = NULL;
    BRIDGE_TRY(load(shared, plugin, worker, &library));
    return oph_bridge_adopt_library(library, out_plugin);
}

bridge_error *oph_bridge_adopt_library(oph_library *library, const bridge_plugin **out_plugin) {
    pthread_mutex_lock(&lock);
    *out_plugin = find_or_add(library);
    pthread_mutex_unlock(&lock);
    oph_library_release(library);
    return *out_plugin ? NULL : oph_bridge_no_memory();
}
