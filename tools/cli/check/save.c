/* Finishes the folder of a failure. It appears under its name only when it is whole. */
#include "save.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/whole_file.h"
#include "report.h"

bool save_prepare(const struct settings *settings, char draft[PATH_MAX], problem *why) {
    (void)snprintf(draft, PATH_MAX, "%s/.ophost-check-%d", settings->save_folder, (int)getpid());
    return make_folders(draft, why);
}

/* Quotes any text as one word of the shell's. */
static void write_word(FILE *stream, const char *before, const char *text) {
    (void)fprintf(stream, "%s'", before);
    for (; *text; text++) (void)(*text == '\'' ? fputs("'\\''", stream) : fputc(*text, stream));
    (void)fputc('\'', stream);
}

static void write_selection(FILE *stream, const struct selection *only) {
    (void)fprintf(stream, " --only %s", only->check);
    if (!only->history) return;
    (void)fprintf(stream, ":%d:", only->history);
    for (int i = 0, count = 0; i < MOST_STEPS; i++)
        if (only->steps[i]) (void)fprintf(stream, "%s%d", count++ ? "," : "", i + 1);
}

static void write_command(FILE *stream, const struct settings *settings) {
    char program[PATH_MAX];
    (void)fputs(
        "#!/bin/sh\n# Repeats the failure. To stop at it in a debugger: ./repeat.sh gdb --args\n",
        stream);
    write_word(stream, "cd ", settings->user_folder);
    (void)fputs(" || exit 2\n", stream);
    const char *path = getenv("OPHOST_PLUGIN_PATH");
    if (path) write_word(stream, "export OPHOST_PLUGIN_PATH=", path);
    write_word(stream, path ? "\nexec \"$@\" " : "exec \"$@\" ",
               realpath("/proc/self/exe", program) ? program : "ophost-check");
    for (int i = 0; i < settings->plugin_count; i++)
        write_word(stream, i < settings->plugin_count - 1 ? " -p " : " ", settings->plugins[i]);
    for (const struct override *override = settings->overrides;
         override < settings->overrides + settings->override_count; override++) {
        write_word(stream, " --attr ", override->op);
        write_word(stream, ".", override->name);
        write_word(stream, "=", override->value);
    }
    if (settings->only_op) write_word(stream, " --op ", settings->only_op);
    (void)fprintf(stream, " --seed %" PRIu64 " --timeout %" PRId64, settings->seed,
                  settings->seconds);
    if (settings->has_most_elements)
        (void)fprintf(stream, " --max-elements %" PRId64, settings->most_elements);
    write_selection(stream, &settings->only);
    (void)fputc('\n', stream);
}

static bool write_files(const struct settings *repeat, const char *draft,
                        const struct verdict *verdict, problem *why) {
    char path[PATH_MAX];
    whole_file file;
    (void)snprintf(path, sizeof path, "%s/report.txt", draft);
    if (!whole_file_open(&file, path, why)) return false;
    write_verdict(file.stream, repeat->only.check, verdict);
    if (!whole_file_commit(&file, why)) return false;
    (void)snprintf(path, sizeof path, "%s/repeat.sh", draft);
    if (!whole_file_open(&file, path, why)) return false;
    write_command(file.stream, repeat);
    struct stat status;
    return whole_file_commit(&file, why) &&
           ((stat(path, &status) == 0 &&
             chmod(path, status.st_mode | (status.st_mode & 0444) >> 2) == 0) ||
            problem_from_errno(why, "cannot make %s executable", path));
}

bool save_failure(const struct settings *repeat, const char *draft, struct verdict *verdict,
                  problem *why) {
    if (!write_files(repeat, draft, verdict, why)) return false;
    char name[sizeof verdict->subject], path[PATH_MAX];
    memcpy(name, verdict->subject, sizeof name);
    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !(c > name && strchr(".-", *c))) *c = '_';
    /* What an earlier run has saved stays. */
    for (int copy = 1;; copy++) {
        (void)snprintf(path, sizeof path, copy == 1 ? "%s/%s-%s" : "%s/%s-%s-%d",
                       repeat->save_folder, name, repeat->only.check, copy);
        if (rename(draft, path) == 0) break;
        if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR)
            return problem_from_errno(why, "cannot write %s", path);
    }
    APPEND(verdict->notes, "saved in %s\n", path);
    return true;
}
