/* Watch points: the labels of a program under names that are unique, in the order of computation.
 */
#ifndef OPHOST_WATCH_POINTS_H
#define OPHOST_WATCH_POINTS_H

#include "compile/program.h"

struct point {
    oph_watch_point info; /* with no tensor */
    const struct label *label;
    int64_t order;

    /* Of the run in progress. */
    bool is_reported;
    LIST(oph_value *) steps;
};

struct points {
    int64_t count;
    struct point *by_label;
    bool *watched; /* by label */
    struct point **in_order;
    struct map uses; /* from each name that is taken to how often it was wanted */
};

/* Makes a point for every label, and marks those that the options ask for. */
MUST_USE oph_error *points_create(struct arena *arena, const struct program *program,
                                  const oph_watch_options *options, struct points *out_points);

/* The name of one step of a value that cannot be stacked. */
MUST_USE oph_error *points_name_step(struct arena *arena, const struct points *points,
                                     const struct point *point, int64_t step,
                                     const char **out_name);

#endif
