/* The failures of the tools. */
#include "common/problem.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void append(problem *why, const char *text) {
    size_t used = strlen(why->text);
    size_t length = strnlen(text, sizeof why->text - 1 - used);
    memcpy(why->text + used, text, length);
    why->text[used + length] = '\0';
}

bool problem_set(problem *why, const char *format, ...) {
    va_list list;
    va_start(list, format);
    (void)vsnprintf(why->text, sizeof why->text, format, list);
    va_end(list);
    return false;
}

bool problem_prefix(problem *why, const char *format, ...) {
    problem rest = *why;
    va_list list;
    va_start(list, format);
    (void)vsnprintf(why->text, sizeof why->text, format, list);
    va_end(list);
    append(why, rest.text);
    return false;
}

bool problem_from_errno(problem *why, const char *format, ...) {
    char buffer[128];
    const char *reason = strerror_r(errno, buffer, sizeof buffer);
    va_list list;
    va_start(list, format);
    (void)vsnprintf(why->text, sizeof why->text, format, list);
    va_end(list);
    append(why, ": ");
    append(why, reason);
    return false;
}

bool succeeded(oph_error *error, problem *why) {
    if (!error) return true;
    problem_set(why, "%s", oph_error_message(error));
    oph_error_release(error);
    return false;
}
