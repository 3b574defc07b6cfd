/* The `ophost` command: chooses a command, runs it and reports its failure. */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"

#define COMMAND_ADDRESS(name) &name##_command,
static const command *const commands[] = {COMMANDS(COMMAND_ADDRESS) NULL};
#undef COMMAND_ADDRESS

static void write_overview(FILE *stream) {
    (void)fputs("usage: ophost COMMAND [ARGUMENT]...\n"
                "       ophost --help | --version\n\n"
                "Runs ONNX models whose operators come from plugins.\n\n",
                stream);
    for (const command *const *each = commands; *each; each++)
        (void)fprintf(stream, "  %-10s%s\n", (*each)->name, (*each)->summary);
    (void)fputs("\n\"ophost COMMAND --help\" gives the options of a command.\n"
                "The exit status is 0 for success, 1 for failure and 2 for wrong usage.\n",
                stream);
}

/* Returns only if the command's program cannot be started. */
static int hand_over(const command *chosen, char **words) {
    char own[PATH_MAX];
    char *path = NULL;
    if (realpath("/proc/self/exe", own) &&
        asprintf(&path, "%s/%s", dirname(own), chosen->program) >= 0) {
        words[0] = path;
        execv(path, words);
    }
    (void)fprintf(stderr, "ophost: cannot start %s: %s. %s\n", path ? path : chosen->program,
                  strerror(errno), chosen->details);
    free(path);
    return STATUS_FAILURE;
}

static int dispatch(int count, char **words) {
    const char *first = count > 0 ? words[0] : "";
    for (const command *const *each = commands; *each; each++)
        if (strcmp((*each)->name, first) == 0)
            return (*each)->program ? hand_over(*each, words) : command_run(*each, count, words);
    if (strcmp(first, "--version") == 0) {
        printf("ophost %s\n", oph_version());
        return STATUS_SUCCESS;
    }
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0) {
        write_overview(stdout);
        return STATUS_SUCCESS;
    }
    if (count > 0) (void)fprintf(stderr, "ophost: unknown command \"%s\"\n", first);
    write_overview(stderr);
    return STATUS_USAGE;
}

int main(int count, char **words) {
    /* A closed pipe or a limit on file size is then a failed write, which is reported. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    return status_after_output(dispatch(count - 1, words + 1));
}
