/* The served folder. */
#include "repository.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <uninstalled/host_private.h>

#include "common/pip_plugins.h"
#include "serve/base/blocks.h"
#include "serve/base/log.h"

#define PLUGIN_FOLDER "plugins"

struct served_model {
    _Atomic(served_model *) next; /* models are only added, so readers need no lock */
    char name[NAME_MAX + 1];
    model_traffic traffic;
    sequence_table sequences;
    bool stays_unloaded; /* under the repository's `loading` */

    pthread_mutex_t lock; /* of what follows; never held while a model loads or runs */
    version_list versions;
    problem reason;
};

struct model_repository {
    const server_settings *settings;
    oph_host *host;
    pthread_mutex_t adding;
    _Atomic(served_model *) first;
    pthread_mutex_t loading; /* one load at a time; no inference waits for it */
    pip_plugins installed;
    plugin_list plugins;
    worker_table workers;
};

/* ---- Models ---- */

const char *model_name(const served_model *model) {
    return model->name;
}

model_traffic *model_traffic_of(served_model *model) {
    return &model->traffic;
}

sequence_table *model_sequences(served_model *model) {
    return &model->sequences;
}

model_version *model_find_version(served_model *model, const char *number) {
    pthread_mutex_lock(&model->lock);
    model_version *version = version_retain(versions_find(&model->versions, number));
    pthread_mutex_unlock(&model->lock);
    return version;
}

version_list model_versions(served_model *model, problem *out_reason) {
    pthread_mutex_lock(&model->lock);
    version_list versions = versions_copy(&model->versions);
    problem_set(out_reason, "%s",
                versions.count == model->versions.count ? model->reason.text : "out of memory");
    pthread_mutex_unlock(&model->lock);
    return versions;
}

bool model_check_version(served_model *model, const model_version *version, problem *why) {
    if (traffic_count_stuck(&model->traffic, version->session))
        return problem_set(why, "a run is stuck, long past its deadline, in a kernel that does not "
                                "stop; it serves again when that run ends, or after a new load");
    oph_error *error = oph_session_check_workers(version->session);
    bool has_lost_state = oph_error_code(error) == OPH_STATE_LOST;
    if (succeeded(error, why)) return true;
    return has_lost_state &&
           problem_prefix(why, "it has lost state, and the load route or SIGHUP makes it anew: ");
}

/* Takes over `versions`. With NULL, the model keeps those that it has. */
static void publish(served_model *model, const version_list *versions, const char *reason) {
    version_list old = {0};
    pthread_mutex_lock(&model->lock);
    if (versions) {
        old = model->versions;
        model->versions = *versions;
    }
    problem_set(&model->reason, "%s", reason);
    pthread_mutex_unlock(&model->lock);
    versions_release(&old);
}

/* ---- Listing ---- */

oph_host *repository_host(const model_repository *repository) {
    return repository->host;
}

worker_table *repository_workers(model_repository *repository) {
    return &repository->workers;
}

int64_t repository_count_stuck_runs(const model_repository *repository) {
    int64_t count = 0;
    for (served_model *model = repository->first; model; model = model->next)
        count += traffic_count_stuck(&model->traffic, NULL);
    return count;
}

served_model *repository_next(const model_repository *repository, const served_model *previous) {
    return previous ? previous->next : repository->first;
}

served_model *repository_find(const model_repository *repository, const char *name) {
    served_model *model = repository->first;
    while (model && strcmp(model->name, name) != 0) model = model->next;
    return model;
}

/* Gives DIR/NAME, and says whether that is a folder. */
static bool find_folder(const model_repository *repository, const char *name, char path[PATH_MAX]) {
    struct stat status;
    return snprintf(path, PATH_MAX, "%s/%s", repository->settings->folder, name) < PATH_MAX &&
           stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool add_model(model_repository *repository, const char *name, problem *why) {
    _Atomic(served_model *) *link = &repository->first;
    served_model *after = NULL;
    while ((after = *link) && strcmp(after->name, name) < 0) link = &after->next;
    if (after && strcmp(after->name, name) == 0) return true;
    served_model *model = calloc(1, sizeof *model);
    if (!model) return problem_set(why, "out of memory");
    (void)snprintf(model->name, sizeof model->name, "%s", name);
    traffic_init(&model->traffic, model->name, repository->settings);
    sequence_table_init(&model->sequences, &model->traffic);
    pthread_mutex_init(&model->lock, NULL);
    problem_set(&model->reason, "it has not been loaded");
    model->next = after;
    *link = model;
    return true;
}

/* Names come from here alone and never from a request, so none can lead out of the folder. */
bool repository_scan(model_repository *repository, problem *why) {
    DIR *folder = opendir(repository->settings->folder);
    if (!folder) return problem_from_errno(why, "cannot read %s", repository->settings->folder);
    bool added = true;
    pthread_mutex_lock(&repository->adding);
    for (const struct dirent *entry; added && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        char path[PATH_MAX];
        if (*name != '.' && strcmp(name, PLUGIN_FOLDER) != 0 && find_folder(repository, name, path))
            added = add_model(repository, name, why);
    }
    pthread_mutex_unlock(&repository->adding);
    closedir(folder);
    return added;
}

/* ---- Loading; the static functions need `loading` ---- */

static void refresh_plugins(model_repository *repository) {
    char folder[PATH_MAX];
    (void)find_folder(repository, PLUGIN_FOLDER, folder);
    pip_plugins_forget(&repository->installed);
    plugins_refresh(&repository->plugins, folder);
}

static bool needs_load(served_model *model, const model_version *version) {
    oph_error *error = oph_session_check_workers(version->session);
    bool has_lost_state = oph_error_code(error) == OPH_STATE_LOST;
    oph_error_release(error);
    return has_lost_state || traffic_count_stuck(&model->traffic, version->session);
}

/* Puts back each version in service that is the same as its new load, so that it keeps its state.
 * Only a new load can tell, since any new plugin may take over some of a model's nodes. Says
 * whether that leaves the model as it was. */
static bool keep_unchanged(served_model *model, version_list *loaded) {
    int kept = 0;
    for (int i = 0; i < loaded->count; i++) {
        model_version *old = versions_find(&model->versions, loaded->items[i]->number);
        if (!old || !version_is_same(old, loaded->items[i]) || needs_load(model, old)) continue;
        version_release(loaded->items[i]);
        loaded->items[i] = version_retain(old);
        kept++;
    }
    return kept == loaded->count && kept == model->versions.count;
}

static bool load_model(model_repository *repository, served_model *model, bool only_if_changed,
                       problem *why) {
    const server_settings *settings = repository->settings;
    const oph_session_options options = {
        .size = sizeof options,
        .flags = OPH_SESSION_OWN_CONTAINERS |
                 (settings->has_strict_shapes ? OPH_SESSION_STRICT_SHAPES : 0),
        .memory_limit = (uint64_t)settings->memory_bytes,
        .deadline_microseconds = settings->deadline_milliseconds * 1000,
    };
    char folder[PATH_MAX];
    (void)find_folder(repository, model->name, folder);
    version_list versions;
    bool loaded = versions_load(&repository->plugins, folder, &options, &versions, why);
    if (!loaded) {
        publish(model, NULL, why->text);
        problem_prefix(why, "cannot load model \"%s\": ", model->name);
        log_event(OPH_LOG_ERROR, "%s", why->text);
        return false;
    }
    bool is_unchanged = only_if_changed && keep_unchanged(model, &versions);
    publish(model, &versions, "");
    log_event(OPH_LOG_INFO, "%s model \"%s\", version %s", is_unchanged ? "kept" : "loaded",
              model->name, versions_find(&versions, "")->number);
    return true;
}

static void unload_model(served_model *model, const char *reason) {
    if (model->versions.count)
        log_event(OPH_LOG_INFO, "stopped serving model \"%s\": %s", model->name, reason);
    publish(model, &(version_list){0}, reason);
    sequence_table_clear(&model->sequences);
}

/* Ends each change to the models or plugins, and unlocks `loading`. */
static void finish_loading(model_repository *repository) {
    plugins_keep_workers(&repository->plugins, &repository->workers);
    for (const served_model *model = repository->first; model; model = model->next) {
        for (int i = 0; i < model->versions.count; i++) {
            const oph_graph_info *info = oph_session_describe(model->versions.items[i]->session);
            for (int64_t j = 0; j < info->library_count; j++)
                workers_keep(&repository->workers, info->libraries[j]);
        }
    }
    workers_sweep(&repository->workers);
    pthread_mutex_unlock(&repository->loading);
}

bool repository_load(model_repository *repository, served_model *model, problem *why) {
    pthread_mutex_lock(&repository->loading);
    model->stays_unloaded = false;
    refresh_plugins(repository);
    bool loaded = load_model(repository, model, false, why);
    finish_loading(repository);
    return loaded;
}

void repository_unload(model_repository *repository, served_model *model) {
    pthread_mutex_lock(&repository->loading);
    model->stays_unloaded = true;
    unload_model(model, "unloaded");
    finish_loading(repository);
}

bool repository_reload(model_repository *repository, problem *why) {
    if (!repository_scan(repository, why)) return false;
    pthread_mutex_lock(&repository->loading);
    refresh_plugins(repository);
    for (served_model *model = repository->first; model; model = model->next) {
        char folder[PATH_MAX];
        problem logged;
        if (!find_folder(repository, model->name, folder))
            unload_model(model, "its folder is gone");
        else if (!model->stays_unloaded)
            (void)load_model(repository, model, true, &logged);
    }
    if (!repository->first)
        log_event(OPH_LOG_WARNING,
                  "%s has no models; each is a folder in it, with model.onnx or model.onnxtxt",
                  repository->settings->folder);
    finish_loading(repository);
    return true;
}

/* ---- Opening and closing ---- */

static void *allocate_for_host(void *unused, uint64_t bytes, uint64_t alignment) {
    (void)unused;
    return block_allocate(bytes, alignment);
}

static void free_for_host(void *unused, void *block, uint64_t bytes) {
    (void)unused;
    block_free(block, bytes);
}

bool repository_open(const server_settings *settings, model_repository **out_repository,
                     problem *why) {
    *out_repository = NULL;
    model_repository *repository = calloc(1, sizeof *repository);
    if (!repository) return problem_set(why, "out of memory");
    repository->settings = settings;
    repository->installed = (pip_plugins)PIP_PLUGINS(log_from_host);
    repository->workers = (worker_table)WORKER_TABLE;
    pthread_mutex_init(&repository->adding, NULL);
    pthread_mutex_init(&repository->loading, NULL);
    const oph_host_options options = {.size = sizeof options,
                                      .flags = OPH_HOST_RELOAD |
                                               (settings->rewrites ? 0 : OPH_HOST_NO_REWRITES),
                                      .threads = settings->threads,
                                      .allocate = allocate_for_host,
                                      .free = free_for_host,
                                      .log = log_from_host,
                                      .user_data = &repository->installed,
                                      .find_plugin = pip_plugins_find};
    bool created = succeeded(oph_host_create(&options, &repository->host), why) &&
                   isolation_apply(&settings->isolation, repository->host, why);
    repository->plugins = (plugin_list){repository->host, settings->isolation.is_on, NULL};
    if (created && repository_reload(repository, why))
        *out_repository = repository;
    else
        repository_close(repository);
    return *out_repository != NULL;
}

static void log_what_is_alive(oph_host *host) {
    oph_ledger *ledger = NULL;
    oph_error_release(oph_ledger_create(host, &ledger));
    const oph_ledger_info *info = oph_ledger_describe(ledger);
    if (info)
        log_event(OPH_LOG_INFO, "stopped with %" PRId64 " sessions and %" PRId64 " resources alive",
                  info->session_count, info->resource_count);
    oph_ledger_release(ledger);
}

void repository_close(model_repository *repository) {
    if (!repository) return;
    bool had_models = repository->first != NULL;
    for (served_model *model; (model = repository->first);) {
        repository->first = model->next;
        sequence_table_destroy(&model->sequences);
        versions_release(&model->versions);
        traffic_destroy(&model->traffic);
        pthread_mutex_destroy(&model->lock);
        free(model);
    }
    workers_release(&repository->workers);
    plugins_release(&repository->plugins);
    if (had_models) log_what_is_alive(repository->host);
    oph_host_release(repository->host);
    pip_plugins_forget(&repository->installed);
    pthread_mutex_destroy(&repository->adding);
    pthread_mutex_destroy(&repository->loading);
    free(repository);
}
