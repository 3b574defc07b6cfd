/* How far two .npy files are apart. The second is the reference. */
#ifndef OPHOST_CLI_COMPARE_MEASURE_H
#define OPHOST_CLI_COMPARE_MEASURE_H

#include "closeness.h"
#include "common/problem.h"

enum { HEAT_ROWS = 24, HEAT_COLUMNS = 64 };

/* The last axis runs across, and the others down. A cell has the worst of its elements. */
typedef struct heat_map {
    int rows;
    int columns;
    struct heat_cell {
        float worst;
        bool differs;
    } cells[HEAT_ROWS][HEAT_COLUMNS];
} heat_map;

typedef struct measurement {
    /* What the caller wants beyond the rest, which takes longer. */
    bool wants_step;
    heat_map *heat; /* zeroed, or NULL */

    int64_t count;
    gaps found;
    int64_t worst_index[OPH_MAX_RANK];
    int64_t first_step; /* the least index on the first axis at which they differ */
} measurement;

/* The files have one shape, and hold both strings or both numbers. */
bool measure(oph_npy *const files[2], const tolerance *allowed, measurement *result, problem *why);

/* Looks for `axes` such that the first file is close to numpy.transpose(second, axes). */
bool find_transpose(oph_npy *const files[2], const tolerance *allowed, int32_t axes[OPH_MAX_RANK],
                    bool *out_found, problem *why);

#endif
