/* Parses command lines. */
#include "common/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggestion.h"

/* What getopt_long returns for an operand, and for option 0 of the table if it has no letter. */
enum { CODE_OPERAND = 1, CODE_FIRST_LONG = 256 };

struct given_option {
    const command_option *option;
    const char *value;
};

static const command_option help_option = {"help", 'h', false, NULL, "show this help"};

const command_option *command_option_at(const command *chosen, int index) {
    int length = 0;
    while (length < MAX_OPTIONS && chosen->options[length].name) length++;
    if (index == length) return &help_option;
    return index < length ? &chosen->options[index] : NULL;
}

static int option_code(const command *chosen, int index) {
    char letter = command_option_at(chosen, index)->letter;
    return letter ? letter : CODE_FIRST_LONG + index;
}

static const command_option *option_for_code(const command *chosen, int code) {
    for (int i = 0; command_option_at(chosen, i); i++)
        if (option_code(chosen, i) == code) return command_option_at(chosen, i);
    return NULL;
}

/* ---- Parsing ---- */

typedef struct getopt_tables {
    char letters[2 * MAX_OPTIONS + 4];
    struct option names[MAX_OPTIONS + 2];
} getopt_tables;

static getopt_tables make_tables(const command *chosen) {
    /* The dash gives operands in place, and the colon leaves the messages to us. */
    getopt_tables tables = {.letters = "-:"};
    char *next = tables.letters + strlen(tables.letters);
    for (int i = 0; command_option_at(chosen, i); i++) {
        const command_option *option = command_option_at(chosen, i);
        tables.names[i] = (struct option){option->name, option->value ? required_argument : 0, NULL,
                                          option_code(chosen, i)};
        if (option->letter) *next++ = option->letter;
        if (option->letter && option->value) *next++ = ':';
    }
    return tables;
}

static bool add_operand(arguments *given, const char *word, problem *why) {
    for (int i = 0; i < MAX_OPERANDS && given->command->operands[i]; i++) {
        if (given->operands[i]) continue;
        given->operands[i] = word;
        return true;
    }
    const command_option *option = NULL;
    for (int i = 0; strchr(word, '=') && (option = command_option_at(given->command, i)); i++)
        if (option->value && strchr(option->value, '='))
            return problem_set(why, "unexpected argument \"%s\"; put --%s before it", word,
                               option->name);
    return problem_set(why, "unexpected argument \"%s\"", word);
}

static bool add_option(arguments *given, const command_option *option, problem *why) {
    if (option->value && !*optarg)
        return problem_set(why, "--%s needs %s, but is empty", option->name, option->value);
    if (option->value && !option->repeats && option_count(given, option->name))
        return problem_set(why, "--%s is given twice", option->name);
    given->help |= option == &help_option;
    given->options[given->option_count++] = (struct given_option){option, optarg};
    return true;
}

static bool explain_refusal(const command *chosen, const char *word, problem *why) {
    const command_option *option = option_for_code(chosen, optopt);
    if (option && option->value) return problem_set(why, "%s needs %s", word, option->value);
    if (option) return problem_set(why, "--%s takes no value", option->name);
    return problem_set(why, "unknown option -%c", optopt);
}

/* getopt_long would take the start of a name, which a later option could make ambiguous. */
static bool check_spelling(const command *chosen, const char *word, problem *why) {
    if (strncmp(word, "--", 2) != 0 || !word[2]) return true;
    char name[64];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 2, "="), word + 2);
    const command_option *option = NULL;
    struct suggestion meant = {.wanted = name, .may_be_abbreviated = true};
    for (int i = 0; (option = command_option_at(chosen, i)); i++) {
        if (strcmp(name, option->name) == 0) return true;
        suggestion_offer(&meant, option->name);
    }
    if (!meant.best) return problem_set(why, "unknown option --%s", name);
    return problem_set(why, "unknown option --%s (did you mean --%s?)", name, meant.best);
}

bool arguments_parse(const command *chosen, int count, char **words, arguments *out_given,
                     problem *why) {
    size_t letters = 1; /* each may be an option of its own, as in -abc */
    for (int i = 0; i < count; i++) letters += strlen(words[i]);
    struct given_option *options = calloc(letters, sizeof *options);
    *out_given = (arguments){chosen, words, count, .options = options, .option_count = 0};
    if (!options) return problem_set(why, "out of memory");

    getopt_tables tables = make_tables(chosen);
    optind = 0;
    for (int next = 1; next < count; next = optind) {
        if (!check_spelling(chosen, words[next], why)) return false;
        int code = getopt_long(count, words, tables.letters, tables.names, NULL);
        if (code == -1) break;
        const command_option *option = option_for_code(chosen, code);
        bool taken = code == CODE_OPERAND ? add_operand(out_given, optarg, why)
                     : option             ? add_option(out_given, option, why)
                                          : explain_refusal(chosen, words[optind - 1], why);
        if (!taken) return false;
    }
    for (int i = optind ? optind : 1; i < count; i++)
        if (!add_operand(out_given, words[i], why)) return false;
    for (int i = 0; i < MAX_OPERANDS && !out_given->help; i++)
        if (chosen->operands[i] && !out_given->operands[i])
            return problem_set(why, "%s is missing", chosen->operands[i]);
    return true;
}

void arguments_release(arguments *given) {
    free(given->options);
    *given = (arguments){0};
}

/* ---- Looking up ---- */

int option_count(const arguments *given, const char *name) {
    int count = 0;
    for (int i = 0; i < given->option_count; i++)
        count += strcmp(given->options[i].option->name, name) == 0;
    return count;
}

const char *option_text(const arguments *given, const char *name, int index) {
    for (int i = 0; i < given->option_count; i++)
        if (strcmp(given->options[i].option->name, name) == 0 && index-- == 0)
            return given->options[i].value;
    return NULL;
}

bool option_integer(const arguments *given, const char *name, int64_t lowest, int64_t highest,
                    int64_t *number, problem *why) {
    const char *text = option_text(given, name, 0);
    if (!text) return true;
    char *end = NULL;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (!*end && !errno && *number >= lowest && *number <= highest) return true;
    return problem_set(why, "--%s needs a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                       name, lowest, highest, text);
}
