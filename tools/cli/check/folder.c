/* Prepares the folder in which the checks run. */
#include "folder.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The host searches from the current folder, which is about to change. */
static void anchor_plugin_path(const char *user_folder) {
    char *anchored = NULL;
    size_t length = 0;
    const char *path = getenv("OPHOST_PLUGIN_PATH");
    FILE *stream = path ? open_memstream(&anchored, &length) : NULL;
    if (!stream) return;
    while (*(path += strspn(path, ":"))) {
        int span = (int)strcspn(path, ":");
        bool relative = path[0] != '/';
        (void)fprintf(stream, "%s%s%.*s:", relative ? user_folder : "", relative ? "/" : "", span,
                      path);
        path += span;
    }
    if (fclose(stream) == 0) setenv("OPHOST_PLUGIN_PATH", anchored, 1);
    free(anchored);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

void remove_folder(const char *path) {
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

bool make_temporary_folder(const char *user_folder, char folder[PATH_MAX], problem *why) {
    const char *parent = getenv("TMPDIR");
    char relative[PATH_MAX];
    (void)snprintf(relative, sizeof relative, "%s/ophost-check-XXXXXX",
                   parent && parent[0] ? parent : "/tmp");
    if (!mkdtemp(relative) || !realpath(relative, folder))
        return problem_from_errno(why, "cannot make the folder %s", relative);
    anchor_plugin_path(user_folder);
    return true;
}
