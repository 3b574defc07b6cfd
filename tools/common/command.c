/* Runs a command, or writes its help. */
#include "common/options.h"
#include "common/pip_plugins.h"

enum { HELP_COLUMN = 28 };

void command_write_synopsis(FILE *stream, const command *chosen) {
    (void)fprintf(stream, "ophost %s", chosen->name);
    for (int i = 0; i < MAX_OPERANDS && chosen->operands[i]; i++)
        (void)fprintf(stream, " %s", chosen->operands[i]);
    (void)fputs(" [OPTION]...\n", stream);
}

static void write_help(const command *chosen) {
    printf("usage: ");
    command_write_synopsis(stdout, chosen);
    printf("\n%s\n\n", chosen->summary);
    const command_option *option = NULL;
    for (int i = 0; (option = command_option_at(chosen, i)); i++) {
        int width = option->letter ? printf("  -%c, --%s", option->letter, option->name)
                                   : printf("      --%s", option->name);
        if (option->value) width += printf(" %s", option->value);
        printf("%*s%s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", option->help,
               option->repeats ? REPEATS_REMARK : "");
    }
    printf("\n%s\n", chosen->details);
}

int command_run(const command *chosen, int count, char **words) {
    problem why = {{0}};
    arguments given;
    int status = STATUS_SUCCESS;
    if (!arguments_parse(chosen, count, words, &given, &why))
        status = STATUS_USAGE;
    else if (given.help)
        write_help(chosen);
    else
        status = chosen->run(&given, &why);
    arguments_release(&given);
    if (status != STATUS_SUCCESS && why.text[0])
        (void)fprintf(stderr, "ophost: %s%s\n", why.text, pip_plugins_advice(why.text));
    if (status == STATUS_USAGE) {
        (void)fputs("usage: ", stderr);
        command_write_synopsis(stderr, chosen);
        (void)fprintf(stderr, "See \"ophost %s --help\".\n", chosen->name);
    }
    return status;
}

int status_after_output(int status) {
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    perror("ophost: cannot write to standard output");
    return STATUS_FAILURE;
}
