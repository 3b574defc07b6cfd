/* The hosts of the process, and the plugins in them. A framework never forgets an op, so neither is
 * ever released.
 *
 * A host has one op of each name, so a second build of a plugin needs a second host. That also
 * keeps the resources of one build, whose layout may differ, from the code of the other. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "bridge.h"
#include "fingerprint.h"

struct loaded {
    struct loaded *next;
    oph_library *library;
    struct fingerprint file;
    bridge_plugin plugin;
    bridge_op ops[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static oph_host **hosts;
static int64_t host_count;
static struct loaded *plugins; /* newest first; an item never changes */

BRIDGE_HOLD_OVER_FORK(lock)

/* ---- Hosts ---- */

/* Makes the next one if it is wanted. NULL if there is no memory. */
static oph_host *find_or_make_host(int64_t number) {
    pthread_mutex_lock(&lock);
    oph_host **grown =
        number == host_count ? realloc(hosts, (size_t)(number + 1) * sizeof *hosts) : NULL;
    if (grown) {
        hosts = grown;
        oph_error *error = oph_host_create(NULL, &hosts[number]);
        host_count += !error;
        oph_error_release(error);
    }
    pthread_mutex_unlock(&lock);
    return oph_bridge_host_at(number);
}

oph_host *oph_bridge_host(void) {
    return find_or_make_host(0);
}

oph_host *oph_bridge_host_at(int64_t number) {
    pthread_mutex_lock(&lock);
    oph_host *host = number < host_count ? hosts[number] : NULL;
    pthread_mutex_unlock(&lock);
    return host;
}

/* ---- The list of plugins ---- */

static bool are_namesakes(const oph_op_info *a, const oph_op_info *b) {
    return strcmp(a->name, b->name) == 0 && strcmp(a->domain, b->domain) == 0;
}

static int64_t last_version(const oph_library_info *library, const oph_op_info *op) {
    int64_t until = INT64_MAX;
    for (int64_t i = 0; i < library->op_count; i++) {
        const oph_op_info *other = library->ops[i];
        if (other->since > op->since && other->since <= until && are_namesakes(other, op))
            until = other->since - 1;
    }
    return until;
}

static bool has_gpu_kernel(const oph_library_info *library, const oph_op_info *op) {
    for (int64_t i = 0; i < library->kernel_count; i++) {
        const oph_kernel *kernel = library->kernels[i];
        const char *dot = strrchr(kernel->op, '.');
        if (kernel->device && strcmp(kernel->device, "cuda") == 0 &&
            strcmp(dot ? dot + 1 : kernel->op, op->name) == 0)
            return true;
    }
    return false;
}

/* Called with the lock held. */
static struct loaded *add(int64_t host_number, oph_library *library) {
    const oph_library_info *info = oph_library_describe(library);
    struct loaded *loaded = malloc(sizeof *loaded + (size_t)info->op_count * sizeof(bridge_op));
    if (!loaded) return NULL;
    const struct fingerprint file = fingerprint_of(info->path);
    *loaded =
        (struct loaded){plugins, library, file, {info, loaded->ops, host_number, file.digest}};
    for (int64_t i = 0; i < info->op_count; i++)
        loaded->ops[i] = (bridge_op){info->ops[i], last_version(info, info->ops[i]),
                                     oph_library_describe_worker(library, NULL), hosts[host_number],
                                     has_gpu_kernel(info, info->ops[i])};
    oph_library_retain(library);
    return plugins = loaded;
}

/* NULL if there is no memory. */
static const struct loaded *find_or_add(int64_t host_number, oph_library *library) {
    pthread_mutex_lock(&lock);
    const struct loaded *loaded = plugins;
    while (loaded && loaded->library != library) loaded = loaded->next;
    if (!loaded) loaded = add(host_number, library);
    pthread_mutex_unlock(&lock);
    return loaded;
}

bridge_error *oph_bridge_adopt_library(oph_library *library, const bridge_plugin **out_plugin) {
    const struct loaded *loaded = find_or_add(0, library);
    oph_library_release(library);
    *out_plugin = loaded ? &loaded->plugin : NULL;
    return loaded ? NULL : oph_bridge_no_memory();
}

const bridge_op *oph_bridge_op_in_host(const bridge_op *op, int64_t host_number) {
    pthread_mutex_lock(&lock);
    const struct loaded *loaded = plugins;
    pthread_mutex_unlock(&lock);
    for (; loaded; loaded = loaded->next) {
        if (loaded->plugin.host_number != host_number) continue;
        for (int64_t i = 0; i < loaded->plugin.info->op_count; i++)
            if (loaded->ops[i].info->since == op->info->since &&
                are_namesakes(loaded->ops[i].info, op->info))
                return &loaded->ops[i];
    }
    return NULL;
}

/* ---- Loading ---- */

/* The host's own advice is to unload the other one, which cannot be done here. */
static bridge_error *check_same_way(const oph_library *loaded, bool is_isolated) {
    if (oph_library_describe_worker(loaded, NULL) == is_isolated) return NULL;
    return oph_bridge_error(OPH_ALREADY_EXISTS,
                            "%s is already loaded %s isolation, and a framework has only one op of "
                            "each name; load it in the same way everywhere in a process",
                            oph_library_describe(loaded)->path, is_isolated ? "without" : "with");
}

/* As the host tells a path from a domain. */
static bool is_path(const char *plugin) {
    size_t length = strlen(plugin);
    return strchr(plugin, '/') || (length >= 3 && strcmp(plugin + length - 3, ".so") == 0);
}

/* Says why `known`, which the host gave or else refused a request for, is not what was wanted.
 * `*out_is_rival` says whether a host without it would do. */
static bridge_error *check_is_wanted(const bridge_request *request, const struct loaded *known,
                                     const oph_error *refusal, bool *out_is_rival) {
    const char *path = known->plugin.info->path;
    bool is_same = !is_path(request->plugin) || fingerprint_matches(&known->file, request->plugin);
    if (is_same) BRIDGE_TRY(check_same_way(known->library, request->worker != NULL));
    if (is_same && !refusal) return NULL;
    *out_is_rival = true;
    const char *advice = "only ONNX Runtime can have two builds of a plugin, each in sessions of "
                         "its own; in other frameworks, start a new process";
    if (refusal && oph_library_describe_worker(known->library, NULL) == (request->worker != NULL))
        return oph_bridge_error(OPH_ALREADY_EXISTS, "%s; %s", oph_error_message(refusal), advice);
    return oph_bridge_error(OPH_ALREADY_EXISTS, "%s is not the build that was loaded from %s; %s",
                            request->plugin, path, advice);
}

/* If another build is in the way, `*out_plugin` is that one, beside the error. */
static bridge_error *load(int64_t host_number, const bridge_request *request,
                          const bridge_plugin **out_plugin) {
    *out_plugin = NULL;
    oph_host *host = find_or_make_host(host_number);
    if (!host) return oph_bridge_no_memory();
    oph_library *library = NULL;
    oph_error *refusal =
        request->worker ? oph_host_load_isolated(host, request->plugin, request->worker, &library)
                        : oph_host_load_plugin(host, request->plugin, &library);
    if (refusal && !oph_error_clashing_library(refusal)) return oph_bridge_host_error(refusal);
    const struct loaded *known =
        find_or_add(host_number, refusal ? oph_error_clashing_library(refusal) : library);
    bool is_rival = false;
    bridge_error *error =
        known ? check_is_wanted(request, known, refusal, &is_rival) : oph_bridge_no_memory();
    if (!error || is_rival) *out_plugin = &known->plugin;
    oph_error_release(refusal);
    oph_library_release(library);
    return error;
}

bridge_error *oph_bridge_load_plugin(const char *plugin, const oph_worker_options *worker,
                                     const bridge_plugin **out_plugin) {
    bridge_error *error = load(0, &(bridge_request){plugin, worker}, out_plugin);
    if (error) *out_plugin = NULL;
    return error;
}

bridge_error *oph_bridge_load_together(const bridge_request *requests, int64_t count,
                                       const bridge_plugin **out_plugins) {
    for (int64_t host_number = 0, loaded = 0; loaded < count;) {
        bridge_error *error = load(host_number, &requests[loaded], &out_plugins[loaded]);
        if (!error) {
            loaded++;
            continue;
        }
        const bridge_plugin *rival = out_plugins[loaded];
        for (int64_t i = 0; i < loaded; i++)
            if (out_plugins[i] == rival) rival = NULL;
        /* A plugin that clashes with the others would do so in every host. */
        if (!rival) return error;
        oph_bridge_error_release(error);
        host_number++;
        loaded = 0;
    }
    return NULL;
}
