/* Prints the verdicts of `ophost check`: for people, as JSON, or as TAP. */
#ifndef OPHOST_CHECK_REPORT_H
#define OPHOST_CHECK_REPORT_H

#include <stdint.h>
#include <stdio.h>

#include "progress.h"

enum report_format { REPORT_TEXT, REPORT_JSON, REPORT_TAP };

struct report {
    enum report_format format;
    int counts[RESULT_COUNT];
    bool has_progress_line;
};

void report_begin(const struct report *report, const char *plugin, uint64_t seed);
void report_add(struct report *report, const char *check, const struct verdict *verdict);
void report_end(struct report *report);

/* On a terminal, shows on one line what is being checked. */
void report_progress(struct report *report, const struct progress *progress, int64_t op,
                     int64_t op_count);

/* A verdict as people read it. */
void write_verdict(FILE *stream, const char *check, const struct verdict *verdict);

#endif
