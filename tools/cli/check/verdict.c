/* Puts verdicts together, in a child or in its supervisor. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "progress.h"

void append_text(char *text, unsigned long capacity, const char *format, ...) {
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + length, capacity - length, format, arguments);
    va_end(arguments);
}

void progress_begin_verdict(const struct progress *progress, enum result result,
                            struct verdict *out_verdict) {
    *out_verdict =
        (struct verdict){result, .history = progress->history, .step_count = progress->step_count};
    memcpy(out_verdict->subject, progress->subject, sizeof out_verdict->subject - 1);
}

void progress_locate(const struct progress *progress, const char *phase, struct verdict *verdict) {
    if (phase) APPEND(verdict->detail, " while %s", phase);
    if (progress->example[0]) APPEND(verdict->detail, " (%.319s)", progress->example);
}
