/* Runs one example in all the ways that need no knowledge of its results. */
#ifndef OPHOST_CHECK_PROBE_H
#define OPHOST_CHECK_PROBE_H

#include "trial.h"

enum reply {
    REPLY_ACCEPTED,
    REPLY_REFUSED,
    REPLY_TOO_COSTLY /* it was not run, or it needs too much memory */
};

enum probe_flags {
    PROBE_THREADS = 1,  /* also in a session that has several */
    PROBE_PREPARED = 2, /* also from constants, if the op has `prepare` */
};

/* Runs it on both layouts of memory, and fails the check if an element is not written, if the
 * results differ, or if anything leaks. A NULL example is too costly. */
enum reply probe(const struct subject *subject, const struct example *example, unsigned flags);

/* The same for a derived example, which then goes with all else that was kept since `mark`. */
enum reply probe_and_drop(const struct subject *subject, const struct example *example,
                          unsigned flags, const void *mark);

/* From now on, probes that come after so many milliseconds are too costly; zero means never. */
void probe_set_budget(double milliseconds);

/* A number that the op takes for a size or a count may rightly keep it busy for good. So this ends
 * the check as passed if a phase is slow, and gives the plugin little memory, until it is false. */
void expect_large_numbers(bool expected);

/* Gives `attempt` each rung of a ladder, until one is too costly. Where the op stops accepting, it
 * finds the last number that it does accept, which is where a limit is most often wrong. */
void climb(enum reply (*attempt)(void *context, int64_t number), void *context,
           const int64_t *ladder, size_t rung_count);
#define CLIMB(attempt, context, ...)                                                               \
    climb(attempt, context, (const int64_t[]){__VA_ARGS__},                                        \
          sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* For results that differed between the layouts. `matches` runs again on a layout, and says whether
 * it got what that layout first gave. True if it always does, so that chance is not the cause. */
bool depends_on_layout(bool (*matches)(void *context, enum layout layout), void *context);

#define UNINITIALISED "as if it read memory that is uninitialised, freed or just out of bounds"

#endif
