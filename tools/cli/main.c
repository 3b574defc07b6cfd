/* The `ophost` command: chooses a command, runs it and reports its failure. */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/suggestion.h"
#include "commands.h"

static void write_overview(FILE *stream) {
    (void)fputs("usage: ophost COMMAND [ARGUMENT]...\n"
                "       ophost --help | --version\n\n" OVERVIEW_PURPOSE "\n\n",
                stream);
    for (int i = 0; i < COMMAND_COUNT; i++)
        (void)fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    (void)fputs("\n\"ophost COMMAND --help\" gives the options of a command.\n" OVERVIEW_STATUS
                "\n",
                stream);
}

static void refuse_command(const char *word) {
    struct suggestion meant = {.wanted = word, .may_be_abbreviated = true};
    for (int i = 0; i < COMMAND_COUNT; i++) suggestion_offer(&meant, commands[i]->name);
    (void)fprintf(stderr, "ophost: unknown command \"%s\"%s\n", word,
                  suggestion_text(&meant, TEXT(128)));
    if (!meant.best) write_overview(stderr);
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
    for (int i = 0; i < COMMAND_COUNT; i++) {
        const command *chosen = commands[i];
        if (strcmp(chosen->name, first) != 0) continue;
        return chosen->program ? hand_over(chosen, words) : command_run(chosen, count, words);
    }
    if (strcmp(first, "--version") == 0) {
        printf("ophost %s\n", oph_version());
        return STATUS_SUCCESS;
    }
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0) {
        write_overview(stdout);
        return STATUS_SUCCESS;
    }
    if (count > 0)
        refuse_command(first);
    else
        write_overview(stderr);
    return STATUS_USAGE;
}

int main(int count, char **words) {
    /* A closed pipe or a limit on file size is then a failed write, which is reported. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    return status_after_output(dispatch(count - 1, words + 1));
}
