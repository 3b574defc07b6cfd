/* One load of a model. */
#include "versions.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static bool check_inputs(const oph_session *session, problem *why) {
    const oph_graph_info *info = oph_session_describe(session);
    for (int64_t i = 0; i < info->input_count; i++)
        if (info->inputs[i]->type->dtype == OPH_HANDLE)
            return problem_set(why, "input \"%s\" is a handle, which no request can supply",
                               info->inputs[i]->name);
    return true;
}

static bool open_session(plugin_list *plugins, const char *folder, const char *subfolder,
                         const oph_session_options *options, oph_session **out_session,
                         problem *why) {
    char path[PATH_MAX];
    int files = find_files(folder, subfolder, path);
    if (files != 1)
        return problem_set(why, "%s/%s needs one of model.onnx and model.onnxtxt, but has %s",
                           folder, subfolder, files ? "both" : "neither");
    oph_graph *graph = NULL;
    if (!succeeded(oph_graph_load(plugins->host, path, &graph), why)) return false;
    oph_error *error = oph_session_create(graph, options, out_session);
    oph_graph_release(graph);
    if (!succeeded(error, why)) return plugins_explain(plugins, why);
    return plugins_check_session(plugins, *out_session, why) && check_inputs(*out_session, why);
}

/* As in Triton, a name with a leading zero is not a version. */
static int is_version(const struct dirent *entry) {
    size_t digits = strspn(entry->d_name, "0123456789");
    return !entry->d_name[digits] && digits <= VERSION_DIGITS && entry->d_name[0] != '0';
}

static bool list_versions(const char *folder, version_list *out_versions, bool *out_numbered,
                          problem *why) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_version, versionsort);
    if (count < 0) return problem_from_errno(why, "cannot read %s", folder);
    model_version *items = calloc(count ? (size_t)count : 1, sizeof *items);
    if (items) items[0].number[0] = '1';
    for (int i = 0; i < count; i++) {
        if (items) memcpy(items[i].number, entries[i]->d_name, strlen(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    if (!items) return problem_set(why, "out of memory");
    *out_versions = (version_list){items, count ? count : 1};
    *out_numbered = count > 0;
    return true;
}

bool versions_load(plugin_list *plugins, const char *folder, const oph_session_options *options,
                   version_list *out_versions, problem *why) {
    *out_versions = (version_list){0};
    bool numbered = false;
    char path[PATH_MAX];
    bool loaded = list_versions(folder, out_versions, &numbered, why);
    if (numbered && find_files(folder, "", path))
        loaded = problem_set(why, "%s lies beside numbered versions; move it into one", path);
    for (int i = 0; loaded && i < out_versions->count; i++) {
        model_version *version = &out_versions->items[i];
        loaded = open_session(plugins, folder, numbered ? version->number : "", options,
                              &version->session, why);
    }
    if (!loaded) versions_release(out_versions);
    return loaded;
}

const model_version *versions_find(const version_list *versions, const char *number) {
    for (int i = versions->count - 1; i >= 0; i--)
        if (!*number || strcmp(versions->items[i].number, number) == 0) return &versions->items[i];
    return NULL;
}

version_list versions_copy(const version_list *versions) {
    version_list copy = {0};
    if (versions->count) copy.items = calloc((size_t)versions->count, sizeof *copy.items);
    for (; copy.items && copy.count < versions->count; copy.count++) {
        copy.items[copy.count] = versions->items[copy.count];
        oph_session_retain(copy.items[copy.count].session);
    }
    return copy;
}

void versions_release(version_list *versions) {
    for (int i = 0; i < versions->count; i++) oph_session_release(versions->items[i].session);
    free(versions->items);
    *versions = (version_list){0};
}
