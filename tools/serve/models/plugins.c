/* Keeps a host's plugins in step with their files. */
#include "plugins.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "serve/base/log.h"

struct plugin {
    struct plugin *next;
    char path[PATH_MAX + NAME_MAX + 1];
    oph_library *library; /* the newest generation that loaded, or NULL */
    bool is_displaced;    /* `library` came from another folder than `path` is in */
    problem failure;      /* of the last attempt, or "" */
};

/* The plugin that has the file name of `path`, or else a new one at that path; or NULL. */
static struct plugin *find_or_add(plugin_list *list, const char *path) {
    struct plugin **link = &list->first;
    while (*link && strcmp(basename((*link)->path), basename(path)) != 0) link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof **link)))
        (void)snprintf((*link)->path, sizeof(*link)->path, "%s", path);
    return *link;
}

static void unload(plugin_list *list, struct plugin *plugin) {
    if (!plugin->library) return;
    log_event(OPH_LOG_INFO, "unloaded plugin %s", oph_library_describe(plugin->library)->path);
    (void)succeeded(oph_host_unload_plugin(list->host, plugin->library), &plugin->failure);
    oph_library_release(plugin->library);
    plugin->library = NULL;
}

/* The host gives the same library for a file that has not changed, and keeps it if one fails. */
static void load(plugin_list *list, struct plugin *plugin) {
    if (plugin->library && plugin->is_displaced) unload(list, plugin);
    plugin->is_displaced = false;
    /* A shipped plugin that the host found stays in this process, which no load would allow. */
    if (list->isolates && plugin->library && !oph_library_describe_worker(plugin->library, NULL))
        return;
    oph_library *library = NULL;
    plugin->failure.text[0] = '\0';
    if (!succeeded(oph_host_load_plugin(list->host, plugin->path, &library), &plugin->failure)) {
        log_event(OPH_LOG_ERROR, "%s", plugin->failure.text);
        return;
    }
    if (library != plugin->library)
        log_event(OPH_LOG_INFO, "loaded plugin %s, generation %" PRId64, plugin->path,
                  oph_library_describe(library)->generation);
    oph_library_release(plugin->library);
    plugin->library = library;
}

/* Hidden files are passed over: the host keeps its copies among them. */
static int is_plugin(const struct dirent *entry) {
    return fnmatch("*.so", entry->d_name, FNM_PERIOD) == 0;
}

static void add_folder(plugin_list *list, const char *folder) {
    char real[PATH_MAX];
    struct dirent **entries = NULL;
    int count = realpath(folder, real) ? scandir(real, &entries, is_plugin, alphasort) : -1;
    if (count < 0 && errno != ENOENT) {
        problem why;
        problem_from_errno(&why, "cannot read %s", folder);
        log_event(OPH_LOG_ERROR, "%s", why.text);
    }
    for (int i = 0; i < count; i++) {
        char path[sizeof list->first->path];
        (void)snprintf(path, sizeof path, "%s/%s", real, entries[i]->d_name);
        free(entries[i]);
        struct plugin *plugin = find_or_add(list, path);
        if (!plugin || strcmp(plugin->path, path) == 0) continue;
        plugin->is_displaced = true;
        memcpy(plugin->path, path, strlen(path) + 1);
    }
    free(entries);
}

/* These go before any is loaded, since a renamed file would clash with its old self. */
static void drop_deleted(plugin_list *list) {
    for (struct plugin **link = &list->first, *plugin; (plugin = *link);) {
        struct stat status;
        if (lstat(plugin->path, &status) == 0) {
            link = &plugin->next;
            continue;
        }
        unload(list, plugin);
        *link = plugin->next;
        free(plugin);
    }
}

void plugins_refresh(plugin_list *list, const char *folder) {
    add_folder(list, folder);
    drop_deleted(list);
    for (struct plugin *plugin = list->first; plugin; plugin = plugin->next) load(list, plugin);
}

bool plugins_check_session(plugin_list *list, const oph_session *session, problem *why) {
    const oph_graph_info *info = oph_session_describe(session);
    const struct plugin *failed = NULL;
    for (int64_t i = 0; i < info->library_count; i++) {
        struct plugin *plugin = find_or_add(list, oph_library_describe(info->libraries[i])->path);
        if (!plugin) return problem_set(why, "out of memory");
        if (*plugin->failure.text) failed = plugin;
        if (plugin->library) continue;
        oph_library_retain(plugin->library = info->libraries[i]);
        plugin->is_displaced = plugin == failed;
    }
    return !failed || problem_set(why, "%s", failed->failure.text);
}

bool plugins_explain(const plugin_list *list, problem *why) {
    for (const struct plugin *plugin = list->first; plugin; plugin = plugin->next) {
        problem before = *why;
        if (*plugin->failure.text)
            problem_set(why, "%s; a plugin failed: %s", before.text, plugin->failure.text);
    }
    return false;
}

void plugins_keep_workers(const plugin_list *list, worker_table *workers) {
    for (const struct plugin *plugin = list->first; plugin; plugin = plugin->next)
        workers_keep(workers, plugin->library);
}

void plugins_release(plugin_list *list) {
    for (struct plugin *plugin; (plugin = list->first);) {
        list->first = plugin->next;
        oph_library_release(plugin->library);
        free(plugin);
    }
}
