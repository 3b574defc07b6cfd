/* Prints the verdicts of `ophost check`: for people, as JSON, or as TAP. */
#ifndef OPHOST_CHECK_REPORT_H
#define OPHOST_CHECK_REPORT_H

#include "child.h"

enum report_format { REPORT_TEXT, REPORT_JSON, REPORT_TAP };

struct report {
    enum report_format format;
    int counts[RESULT_COUNT];
};

void report_begin(const struct report *report, const char *plugin, uint64_t seed);
void report_add(struct report *report, const char *check, const struct verdict *verdict);
void report_end(const struct report *report);

#endif
