/* Time by op. */
#include "op_times.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"

void name_op(const oph_step_info *step, char name[MAX_OP_NAME]) {
    (void)snprintf(name, MAX_OP_NAME, "%s%s%s", step->domain, *step->domain ? "." : "", step->op);
}

static void name_row(const oph_step_info *step, op_time *row) {
    char op[MAX_OP_NAME];
    name_op(step, op);
    if (step->source_device)
        (void)snprintf(row->name, sizeof row->name, "copy from %s to %s", step->source_device,
                       step->device);
    else if (strcmp(step->device, "cpu") != 0)
        (void)snprintf(row->name, sizeof row->name, "%s on %s", op, step->device);
    else
        (void)snprintf(row->name, sizeof row->name, "%s", op);
}

static op_time *find_row(op_times *times, const oph_step_info *step) {
    op_time wanted = {.calls = 0};
    name_row(step, &wanted);
    for (size_t i = 0; i < times->count; i++)
        if (strcmp(times->rows[i].name, wanted.name) == 0) return &times->rows[i];
    op_time *longer = reallocarray(times->rows, times->count + 1, sizeof *longer);
    if (!longer) return NULL;
    times->rows = longer;
    longer[times->count] = wanted;
    return &longer[times->count++];
}

void op_times_add(op_times *times, const oph_step_info *step) {
    int64_t *inside = &times->inside[step->depth < MAX_DEPTH ? step->depth : MAX_DEPTH];
    op_time *row = find_row(times, step);
    times->out_of_memory |= !row;
    if (!row) return;
    row->calls++;
    row->nanoseconds += step->end_nanoseconds - step->start_nanoseconds - inside[1];
    inside[1] = 0;
    inside[0] += monotonic_nanoseconds() - step->start_nanoseconds;
}

static int slowest_first(const void *left, const void *right) {
    int64_t first = ((const op_time *)left)->nanoseconds;
    int64_t second = ((const op_time *)right)->nanoseconds;
    return (first < second) - (first > second);
}

bool op_times_sort(op_times *times, problem *why) {
    if (times->out_of_memory) return problem_set(why, "out of memory");
    if (times->rows) qsort(times->rows, times->count, sizeof *times->rows, slowest_first);
    return true;
}

int64_t op_times_total(const op_times *times) {
    int64_t total = 0;
    for (size_t i = 0; i < times->count; i++) total += times->rows[i].nanoseconds;
    return total;
}

void op_times_print(const op_times *times, FILE *table) {
    const int64_t total = op_times_total(times);
    (void)fprintf(table, "%12s %7s %9s  %s\n", "time (ms)", "share", "calls", "op");
    for (size_t i = 0; i < times->count; i++) {
        const op_time *row = &times->rows[i];
        double time = (double)row->nanoseconds;
        (void)fprintf(table, "%12.6f %6.1f%% %9" PRId64 "  %s\n", time / 1e6,
                      total ? 100 * time / (double)total : 0, row->calls, row->name);
    }
}

void op_times_release(op_times *times) {
    free(times->rows);
}
