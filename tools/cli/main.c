/* The `ophost` command: chooses a command, runs it and reports its failure. */
#include <signal.h>
#include <string.h>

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

static int run_chosen(const command *chosen, int count, char **words) {
    problem why = {{0}};
    arguments given;
    int status = STATUS_SUCCESS;
    if (!arguments_parse(chosen, count, words, &given, &why))
        status = STATUS_USAGE;
    else if (given.help)
        command_write_help(stdout, chosen);
    else
        status = chosen->run(&given, &why);
    arguments_release(&given);
    if (status != STATUS_SUCCESS && why.text[0]) (void)fprintf(stderr, "ophost: %s\n", why.text);
    if (status == STATUS_USAGE) {
        command_write_usage(stderr, chosen);
        (void)fprintf(stderr, "See \"ophost %s --help\".\n", chosen->name);
    }
    return status;
}

static int dispatch(int count, char **words) {
    const char *first = count > 0 ? words[0] : "";
    for (const command *const *each = commands; *each; each++)
        if (strcmp((*each)->name, first) == 0) return run_chosen(*each, count, words);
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
    int status = dispatch(count - 1, words + 1);
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    perror("ophost: cannot write to standard output");
    return STATUS_FAILURE;
}
