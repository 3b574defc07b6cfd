/* Times the warm runs of one runner, or of two in turns. */
#ifndef OPHOST_CLI_TIMING_H
#define OPHOST_CLI_TIMING_H

#include "common/problem.h"

enum { MIN_TURNS = 5, MAX_TURNS = 20 };

/* Of some numbers: `low` and `high` are the 10th and 90th percentiles. */
typedef struct spread {
    double least, low, median, high, most;
} spread;

/* The caller sets `runner`, and leaves the rest zero. Times are in seconds for one run. */
typedef struct timing {
    oph_runner *runner;
    int64_t runs;
    spread seconds;

    int64_t batch;   /* runs in a sample, so that reading the clock does not count */
    double *samples; /* in the order of the turns, until they are summed up */
    size_t sample_count, sample_capacity;
    double turn_medians[MAX_TURNS];
    int turn_count;
} timing;

/* For each runner: exactly `runs` runs, or with zero as many as fit in `seconds`. */
typedef struct timing_budget {
    double seconds;
    int64_t runs;
} timing_budget;

/* Warms the runners up and times them. The caller releases each timing, whatever the outcome. */
bool time_in_turns(timing *timings, int count, timing_budget budget, problem *why);

/* The time of `other` over that of `base`, turn by turn. */
spread timing_ratio(const timing *base, const timing *other);
void timing_release(timing *timed);

#endif
