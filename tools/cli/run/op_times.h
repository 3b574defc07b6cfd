/* The time that the steps of a run took, by op. */
#ifndef OPHOST_CLI_OP_TIMES_H
#define OPHOST_CLI_OP_TIMES_H

#include <stdio.h>

#include "common/problem.h"

enum { MAX_DEPTH = 64, MAX_OP_NAME = 128 };

/* There is one for each op on each device, and for each way that copies go. */
typedef struct op_time {
    char name[2 * MAX_OP_NAME];
    int64_t calls;
    int64_t nanoseconds; /* without the nodes in its bodies */
} op_time;

/* Zero is an empty one. */
typedef struct op_times {
    op_time *rows;
    size_t count;
    bool out_of_memory;
    /* A node is reported after the nodes of its bodies. For each depth, this is the time that has
     * gone on nodes there, and on recording them, since the last node one level out. */
    int64_t inside[MAX_DEPTH + 2];
} op_times;

/* As "domain.Name". */
void name_op(const oph_step_info *step, char name[MAX_OP_NAME]);

/* Call it last of all that is done for a step, so that a loop's time leaves all of that out. */
void op_times_add(op_times *times, const oph_step_info *step);

/* Puts the slowest first. It fails if a step could not be recorded. */
bool op_times_sort(op_times *times, problem *why);
int64_t op_times_total(const op_times *times);
void op_times_print(const op_times *times, FILE *table);
void op_times_release(op_times *times);

#endif
