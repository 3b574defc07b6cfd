/* Reads an option that is a count, a size or a time. */
#include "common/number_option.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool refuse_number(const number_option *option, const char *text, problem *why) {
    if (option->kind == NUMBER_SECONDS)
        problem_set(why, "seconds from %g to %g", (double)option->lowest / 1000,
                    (double)option->highest / 1000);
    else
        problem_set(why, "%s from %" PRId64 " to %" PRId64,
                    option->kind == NUMBER_COUNT ? "a whole number"
                                                 : "bytes, such as 1000, 64K, 16M or 2G,",
                    option->lowest, option->highest);
    problem needed = *why;
    return problem_set(why, "--%s needs %s, not \"%s\"", option->name, needed.text, text);
}

/* A double holds every number in the options' ranges exactly. */
bool number_option_read(const arguments *given, const number_option *option, problem *why) {
    static const char suffixes[] = "KMG";
    const char *text = option_text(given, option->name, 0);
    if (!text) text = option->fallback;
    char *end = NULL;
    double number = option->kind == NUMBER_SECONDS ? strtod(text, &end) * 1000 + 0.5
                                                   : (double)strtoll(text, &end, 10);
    bool has_digits = end != text;
    const char *suffix = option->kind == NUMBER_BYTES && *end ? strchr(suffixes, *end) : NULL;
    if (suffix) number *= 1 << 10 * (suffix - suffixes + 1);
    if (!has_digits || end[suffix != NULL] ||
        !(number >= (double)option->lowest && number < (double)option->highest + 1))
        return refuse_number(option, text, why);
    *option->value = (int64_t)number;
    return true;
}
