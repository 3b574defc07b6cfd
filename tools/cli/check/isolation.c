/* Prepares the process and the folder in which the checks run. */
#include "isolation.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* glibc's caches of freed blocks hide them from mallinfo2 and from M_PERTURB, and can be turned off
 * only as a program starts. */
void restart_without_malloc_caches(const arguments *given) {
    static const char marker[] = "OPHOST_CHECK_RESTARTED";
    if (getenv(marker)) {
        unsetenv(marker);
        return;
    }
    char **words = calloc((size_t)given->word_count + 2, sizeof *words);
    if (!words) return;
    words[0] = program_invocation_name;
    memcpy(words + 1, given->words, (size_t)given->word_count * sizeof *words);
    char tunables[1024], program[PATH_MAX];
    /* glibc 2.39 ignores the whole list if it ends in a colon. */
    const char *users = getenv("GLIBC_TUNABLES");
    if (!users) users = "";
    (void)snprintf(tunables, sizeof tunables,
                   "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0%s%s", *users ? ":" : "",
                   users);
    if (realpath("/proc/self/exe", program) && setenv("GLIBC_TUNABLES", tunables, 1) == 0 &&
        setenv(marker, "1", 1) == 0)
        execv(program, words);
    free(words);
}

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

bool run_in_temporary_folder(const struct settings *settings, int64_t seconds,
                             struct report *report, problem *why) {
    const char *parent = getenv("TMPDIR");
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s/ophost-check-XXXXXX",
                   parent && parent[0] ? parent : "/tmp");
    if (!mkdtemp(folder)) return problem_from_errno(why, "cannot make the folder %s", folder);
    anchor_plugin_path(settings->user_folder);
    bool done = run_checks(settings, folder, seconds, report);
    if (!done && errno == EINTR)
        problem_set(why, "interrupted");
    else if (!done)
        problem_from_errno(why, "cannot start a process");
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return done;
}
