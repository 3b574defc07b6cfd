/* What a check finds. */
#ifndef OPHOST_CHECK_VERDICT_H
#define OPHOST_CHECK_VERDICT_H

#include <stdbool.h>

enum result { RESULT_PASSED, RESULT_FAILED, RESULT_NOT_CHECKED, RESULT_COUNT };

/* In a child's notes, a frame of a backtrace is this mark, an address, a space and a file's path.
 */
#define FRAME_MARK '@'

struct verdict {
    enum result result;
    bool is_skipped;   /* the check does not apply, so it passes with no line in the report */
    bool needs_output; /* what the process printed may explain it */
    int history;       /* the one that failed, after `step_count` steps; zero for none */
    int step_count;
    char subject[160];
    char detail[1200]; /* one line; that of a failure starts with its kind and a colon */
    char notes[16000]; /* lines: backtraces, steps and a sanitizer's report */
};

/* Appends to one of a verdict's texts, as far as there is room. */
#define APPEND(array, ...) append_text(array, sizeof(array), __VA_ARGS__)
__attribute__((format(printf, 3, 4))) void append_text(char *text, unsigned long capacity,
                                                       const char *format, ...);

#endif
