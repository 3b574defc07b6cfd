/* What a version of a model has done since it was loaded, for Triton's statistics route. */
#ifndef OPHOST_SERVE_STATISTICS_H
#define OPHOST_SERVE_STATISTICS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Larger batches count in the totals alone. */
enum { LARGEST_LISTED_BATCH = 1024 };

typedef struct timed_count {
    _Atomic int64_t count, nanoseconds;
} timed_count;

/* It starts as zero. [any thread] */
typedef struct model_statistics {
    _Atomic int64_t last_milliseconds; /* since the epoch */
    _Atomic int64_t rows, executions;
    _Atomic int64_t queue_nanoseconds, compute_nanoseconds; /* of the successes */
    timed_count successes, failures;
    timed_count batches[LARGEST_LISTED_BATCH + 1]; /* by rows */
} model_statistics;

/* Counts an execution that succeeded. A model that takes no batches has one row in each. */
void statistics_count_run(model_statistics *statistics, int64_t rows, int64_t nanoseconds);

/* The times are in nanoseconds. */
void statistics_count_request(model_statistics *statistics, int64_t total, int64_t queue,
                              int64_t compute, bool failed);

/* Writes members of a JSON object, each after a comma. */
void statistics_write(FILE *stream, const model_statistics *statistics);

#endif
