/* One load of a model. */
#include "versions.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "file_stamp.h"

/* ---- One version ---- */

/* Counts the model files in FOLDER/SUBFOLDER, and gives the path of one. */
static int find_files(const char *folder, const char *subfolder, char path[PATH_MAX]) {
    static const char *const names[] = {"model.onnx", "model.onnxtxt"};
    int count = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char tried[PATH_MAX];
        int length = snprintf(tried, sizeof tried, "%s/%s%s%s", folder, subfolder,
                              *subfolder ? "/" : "", names[i]);
        if (length >= PATH_MAX || access(tried, F_OK) != 0) continue;
        memcpy(path, tried, (size_t)length + 1);
        count++;
    }
    return count;
}

static bool has_config(const char *folder) {
    char path[PATH_MAX + sizeof CONFIG_FILE];
    (void)snprintf(path, sizeof path, "%s/" CONFIG_FILE, folder);
    return access(path, F_OK) == 0;
}

static bool check_inputs(const oph_session *session, problem *why) {
    const oph_graph_info *info = oph_session_describe(session);
    for (int64_t i = 0; i < info->input_count; i++)
        if (info->inputs[i]->type->dtype == OPH_HANDLE)
            return problem_set(why, "input \"%s\" is a handle, which no request can supply",
                               info->inputs[i]->name);
    return true;
}

/* Covers the version's folder, where any external data lies, its configuration, and the files that
 * its nodes name, wherever they are. */
static char *take_stamp(const char *model_folder, const char *own_folder,
                        const oph_graph_info *info, int64_t read_time) {
    char **paths = calloc((size_t)info->path_count + 3, sizeof *paths);
    bool is_listed = paths && (paths[0] = strdup(own_folder)) &&
                     asprintf(&paths[1], "%s/" CONFIG_FILE, model_folder) >= 0;
    int64_t count = is_listed ? 2 : 1;
    for (int64_t i = 0; is_listed && i < info->path_count; i++) {
        const char *path = info->paths[i];
        if (!*path) continue;
        is_listed = asprintf(&paths[count], "%s/%s", *path == '/' ? "" : own_folder, path) >= 0;
        count += is_listed;
    }
    char *stamp = is_listed ? file_stamp_take(paths, read_time) : NULL;
    while (paths && count) free(paths[--count]);
    free(paths);
    return stamp;
}

static bool open_version(plugin_list *plugins, const char *folder, const char *subfolder,
                         const oph_session_options *options, model_version *version, problem *why) {
    char path[PATH_MAX];
    int files = find_files(folder, subfolder, path);
    if (files != 1)
        return problem_set(why, "%s/%s needs one of model.onnx and model.onnxtxt, but has %s",
                           folder, subfolder, files ? "both" : "neither");
    int64_t read_time = nanoseconds_on(CLOCK_REALTIME);
    oph_graph *graph = NULL;
    if (!succeeded(oph_graph_load(plugins->host, path, &graph), why)) return false;
    bool is_open = succeeded(oph_session_create(graph, options, &version->session), why) ||
                   plugins_explain(plugins, why);
    const oph_graph_info *info = oph_session_describe(version->session);
    is_open =
        is_open && plugins_check_session(plugins, version->session, why) &&
        check_inputs(version->session, why) &&
        model_config_read(folder, info, &version->config, why) &&
        batch_axis_find(path, graph, version->session, &version->config, &version->batch, why);
    oph_graph_release(graph);
    if (!is_open) return false;
    *strrchr(path, '/') = '\0';
    if (*subfolder && has_config(path))
        return problem_set(why, "%s/" CONFIG_FILE " is not read; move it up into %s", path, folder);
    version->stamp = take_stamp(folder, path, info, read_time);
    return true;
}

model_version *version_retain(model_version *version) {
    if (version) version->references++;
    return version;
}

void version_release(model_version *version) {
    if (!version || --version->references) return;
    oph_session_release(version->session);
    model_config_release(&version->config);
    batch_axis_release(&version->batch);
    pthread_mutex_destroy(&version->open_batches.lock);
    free(version->stamp);
    free(version);
}

/* The host gives the same library for a plugin whose contents have not changed. */
bool version_is_same(const model_version *one, const model_version *other) {
    const oph_graph_info *ours = oph_session_describe(one->session);
    const oph_graph_info *theirs = oph_session_describe(other->session);
    bool is_same = one->stamp && other->stamp && strcmp(one->stamp, other->stamp) == 0 &&
                   ours->library_count == theirs->library_count;
    for (int64_t i = 0; is_same && i < ours->library_count; i++)
        is_same = ours->libraries[i] == theirs->libraries[i];
    return is_same;
}

/* ---- Lists ---- */

/* As in Triton, a name with a leading zero is not a version. */
static int is_version(const struct dirent *entry) {
    size_t digits = strspn(entry->d_name, "0123456789");
    return !entry->d_name[digits] && digits <= VERSION_DIGITS && entry->d_name[0] != '0';
}

/* `subfolder` is "" for a model with no numbered folders. */
static bool add_version(plugin_list *plugins, const char *folder, const char *subfolder,
                        const oph_session_options *options, version_list *versions, problem *why) {
    model_version *version = calloc(1, sizeof *version);
    if (!version) return problem_set(why, "out of memory");
    pthread_mutex_init(&version->open_batches.lock, NULL);
    versions->items[versions->count++] = version_retain(version);
    const char *number = *subfolder ? subfolder : "1";
    memcpy(version->number, number, strlen(number) + 1);
    return open_version(plugins, folder, subfolder, options, version, why);
}

bool versions_load(plugin_list *plugins, const char *folder, const oph_session_options *options,
                   version_list *out_versions, problem *why) {
    *out_versions = (version_list){0};
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_version, versionsort);
    if (count < 0) return problem_from_errno(why, "cannot read %s", folder);
    char path[PATH_MAX];
    version_list versions = {calloc((size_t)count + 1, sizeof(model_version *)), 0};
    bool loaded = false;
    if (!versions.items)
        problem_set(why, "out of memory");
    else if (count && find_files(folder, "", path))
        problem_set(why, "%s lies beside numbered versions; move it into one", path);
    else
        loaded = count || add_version(plugins, folder, "", options, &versions, why);
    for (int i = 0; i < count; i++) {
        loaded =
            loaded && add_version(plugins, folder, entries[i]->d_name, options, &versions, why);
        free(entries[i]);
    }
    free(entries);
    if (loaded)
        *out_versions = versions;
    else
        versions_release(&versions);
    return loaded;
}

model_version *versions_find(const version_list *versions, const char *number) {
    for (int i = versions->count - 1; i >= 0; i--)
        if (!*number || strcmp(versions->items[i]->number, number) == 0) return versions->items[i];
    return NULL;
}

version_list versions_copy(const version_list *versions) {
    version_list copy = {0};
    if (versions->count) copy.items = calloc((size_t)versions->count, sizeof(model_version *));
    for (; copy.items && copy.count < versions->count; copy.count++)
        copy.items[copy.count] = version_retain(versions->items[copy.count]);
    return copy;
}

void versions_release(version_list *versions) {
    for (int i = 0; i < versions->count; i++) version_release(versions->items[i]);
    free(versions->items);
    *versions = (version_list){0};
}
