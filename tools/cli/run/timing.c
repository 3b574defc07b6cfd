/* Timing. Short turns, in alternating order, give two runners the same share of a machine's
 * changes of speed, and the spread of the turns' ratios shows how far to trust their median. */
#include "timing.h"

#include <math.h>
#include <stdlib.h>

#include "common/clock.h"
#include "interrupt.h"

enum { MAX_SAMPLES = 100000 };
static const double shortest_sample = 10e-6;

static double now(void) {
    return (double)monotonic_nanoseconds() / 1e9;
}

/* ---- Spreads ---- */

static int smallest_first(const void *left, const void *right) {
    double first = *(const double *)left, second = *(const double *)right;
    return (first > second) - (first < second);
}

static double quantile(const double *sorted, size_t count, double fraction) {
    double position = fraction * (double)(count - 1);
    double below = sorted[(size_t)floor(position)], above = sorted[(size_t)ceil(position)];
    return below + (above - below) * (position - floor(position));
}

/* Sorts the numbers, of which there is at least one. */
static spread spread_of(double *numbers, size_t count) {
    qsort(numbers, count, sizeof *numbers, smallest_first);
    return (spread){numbers[0], quantile(numbers, count, 0.1), quantile(numbers, count, 0.5),
                    quantile(numbers, count, 0.9), numbers[count - 1]};
}

/* ---- Runs ---- */

static bool time_batch(oph_runner *runner, int64_t runs, double *out_seconds, problem *why) {
    oph_error *error = NULL;
    int64_t start = monotonic_nanoseconds();
    for (int64_t i = 0; !error && i < runs; i++) error = oph_runner_run(runner);
    *out_seconds = (double)(monotonic_nanoseconds() - start) / 1e9;
    return succeeded(error, why);
}

/* Doubles the batch until it is long enough to time, and the samples will be few enough. Each size
 * gets a second try, so that one run that was held up does not end the search. */
static bool warm_up(timing *timed, timing_budget budget, problem *why) {
    const double wanted = fmax(shortest_sample, budget.runs ? 0 : budget.seconds / MAX_SAMPLES);
    cancel_on_interrupt(timed->runner);
    timed->batch = 1;
    for (int long_enough = 0; long_enough < 2;) {
        double seconds = 0;
        if (!time_batch(timed->runner, timed->batch, &seconds, why)) return false;
        long_enough = seconds < wanted ? 0 : long_enough + 1;
        if (!long_enough) timed->batch *= 2;
    }
    if (timed->batch < budget.runs / MAX_SAMPLES) timed->batch = budget.runs / MAX_SAMPLES;
    return true;
}

static bool take_sample(timing *timed, int64_t runs, problem *why) {
    if (timed->sample_count == timed->sample_capacity) {
        size_t capacity = 2 * timed->sample_capacity + 1024;
        double *samples = reallocarray(timed->samples, capacity, sizeof *samples);
        if (!samples) return problem_set(why, "out of memory");
        timed->samples = samples;
        timed->sample_capacity = capacity;
    }
    double seconds = 0;
    if (!time_batch(timed->runner, runs, &seconds, why)) return false;
    timed->samples[timed->sample_count++] = seconds / (double)runs;
    timed->runs += runs;
    return true;
}

/* Runs until `total_runs` have been timed in all, or else for `seconds`, but at least once. */
static bool take_turn(timing *timed, int64_t total_runs, double seconds, problem *why) {
    const size_t first = timed->sample_count;
    const double end = now() + seconds;
    cancel_on_interrupt(timed->runner);
    do {
        int64_t left = total_runs ? total_runs - timed->runs : timed->batch;
        if (!take_sample(timed, left < timed->batch ? left : timed->batch, why)) return false;
    } while (total_runs ? timed->runs < total_runs : now() < end);
    timed->turn_medians[timed->turn_count++] =
        spread_of(timed->samples + first, timed->sample_count - first).median;
    return true;
}

static bool take_turns(timing *timings, int count, timing_budget budget, problem *why) {
    for (int i = 0; i < count; i++)
        if (!warm_up(&timings[i], budget, why)) return false;
    const int turns = budget.runs && budget.runs < MAX_TURNS ? (int)budget.runs : MAX_TURNS;
    const double end = now() + count * budget.seconds;
    for (int turn = 0; turn < turns && (budget.runs || turn < MIN_TURNS || now() < end); turn++) {
        for (int i = 0; i < count; i++) {
            timing *timed = &timings[turn % 2 ? count - 1 - i : i];
            if (!take_turn(timed, budget.runs * (turn + 1) / turns, budget.seconds / turns, why))
                return false;
        }
    }
    return true;
}

bool time_in_turns(timing *timings, int count, timing_budget budget, problem *why) {
    bool timed = take_turns(timings, count, budget, why);
    cancel_on_interrupt(NULL);
    for (int i = 0; timed && i < count; i++)
        timings[i].seconds = spread_of(timings[i].samples, timings[i].sample_count);
    return timed;
}

spread timing_ratio(const timing *base, const timing *other) {
    double ratios[MAX_TURNS] = {0};
    for (int i = 0; i < base->turn_count; i++)
        ratios[i] = other->turn_medians[i] / base->turn_medians[i];
    return spread_of(ratios, (size_t)base->turn_count);
}

void timing_release(timing *timed) {
    free(timed->samples);
}
