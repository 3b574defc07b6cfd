/* What `ophost bench` prints. */
#ifndef OPHOST_CLI_BENCH_REPORT_H
#define OPHOST_CLI_BENCH_REPORT_H

#include "op_times.h"
#include "timing.h"

typedef struct build_result {
    const char *plugin; /* its path, if two builds are compared and this one has the plugin */
    double first_seconds;
    const timing *warm;
    op_times ops; /* of a typical run */
} build_result;

typedef struct bench_report {
    build_result builds[2];
    int build_count;
    const char *differing_output; /* the first that the builds' first runs disagree on, or NULL */
} bench_report;

void bench_report_print(const bench_report *report);
void bench_report_print_json(const bench_report *report);

#endif
