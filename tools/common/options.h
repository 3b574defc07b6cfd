/* Command lines: one description of a command drives its parsing, help, man page and completion. */
#ifndef OPHOST_COMMON_OPTIONS_H
#define OPHOST_COMMON_OPTIONS_H

#include <stdio.h>

#include "common/problem.h"

enum { STATUS_SUCCESS = 0, STATUS_FAILURE = 1, STATUS_USAGE = 2 };
enum { MAX_OPTIONS = 32, MAX_OPERANDS = 2 };

typedef struct command_option {
    const char *name; /* without dashes */
    char letter;      /* or zero */
    bool repeats;
    const char *value; /* as the help calls it; NULL for a flag */
    const char *help;
} command_option;

typedef struct arguments arguments;

typedef struct command {
    const char *name;
    const char *summary;                /* one line */
    const char *details;                /* printed after the options */
    const char *operands[MAX_OPERANDS]; /* as the help calls them; each is required */
    command_option options[MAX_OPTIONS];
    /* Returns a status, with a problem to print unless it succeeded or has said why itself. */
    int (*run)(const arguments *given, problem *why);
    /* Instead of all but `name` and `summary`: a program beside ours that takes the command line.
     * `details` then says why it may be missing. */
    const char *program;
} command;

struct arguments {
    const command *command;
    char **words; /* as they were given, from the command's name on */
    int word_count;
    const char *operands[MAX_OPERANDS];
    bool help;
    struct given_option *options;
    int option_count;
};

/* What follows the help of an option that repeats. */
#define REPEATS_REMARK " (may be repeated)"

/* The command's options, and then --help; NULL after that. */
const command_option *command_option_at(const command *chosen, int index);

/* `words[0]` is the command's name. The caller releases `out_given`, whatever the outcome. */
bool arguments_parse(const command *chosen, int count, char **words, arguments *out_given,
                     problem *why);
void arguments_release(arguments *given);

/* Options are looked up by name. A flag counts as often as it was given. */
int option_count(const arguments *given, const char *name);
const char *option_text(const arguments *given, const char *name, int index); /* or NULL */

/* Leaves `number` as it is if the option was not given. */
bool option_integer(const arguments *given, const char *name, int64_t lowest, int64_t highest,
                    int64_t *number, problem *why);

/* One line, such as "ophost run MODEL [OPTION]...". */
void command_write_synopsis(FILE *stream, const command *chosen);

/* Runs the command on the words or writes its help, prints any failure and gives the status. */
int command_run(const command *chosen, int count, char **words);

/* Flushes standard output, and gives `status` unless a write to it failed. */
int status_after_output(int status);

#endif
