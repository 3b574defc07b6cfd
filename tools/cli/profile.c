/* The profile of a run. Events go straight to the file, so a long loop takes no memory. */
#include "profile.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/json_write.h"
#include "common/whole_file.h"

enum { MAX_DEPTH = 64, MAX_OP_NAME = 128, MAX_ROW_NAME = 2 * MAX_OP_NAME };

typedef struct op_total {
    char name[MAX_ROW_NAME];
    int64_t calls;
    int64_t nanoseconds; /* without the nodes in its bodies */
} op_total;

struct profile {
    whole_file trace;
    int64_t origin;
    int64_t event_count;
    op_total *totals;
    size_t total_count;
    bool out_of_memory;
    /* A node is reported after the nodes of its bodies. For each depth, this is the time that has
     * gone on nodes there, and on recording them, since the last node one level out. */
    int64_t inside[MAX_DEPTH + 2];
};

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

bool profile_create(const char *path, profile **out_profile, problem *why) {
    profile *created = *out_profile = calloc(1, sizeof *created);
    if (!created) return problem_set(why, "out of memory");
    if (!whole_file_open(&created->trace, path, why)) return false;
    created->origin = now();
    (void)fputs("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [", created->trace.stream);
    return true;
}

static op_total *find_total(profile *recorded, const char *name) {
    for (size_t i = 0; i < recorded->total_count; i++)
        if (strcmp(recorded->totals[i].name, name) == 0) return &recorded->totals[i];
    op_total *longer = reallocarray(recorded->totals, recorded->total_count + 1, sizeof *longer);
    if (!longer) return NULL;
    recorded->totals = longer;
    op_total *total = &longer[recorded->total_count++];
    *total = (op_total){.calls = 0};
    (void)snprintf(total->name, sizeof total->name, "%s", name);
    return total;
}

/* A "complete" event, whose times are in microseconds. */
static void write_event(profile *recorded, const oph_step_info *step, const char *op) {
    FILE *stream = recorded->trace.stream;
    (void)fprintf(stream, "%s\n{\"name\": ", recorded->event_count++ ? "," : "");
    write_json_text(stream, step->node);
    (void)fputs(", \"cat\": ", stream);
    write_json_text(stream, op);
    (void)fprintf(stream, ", \"ph\": \"X\", \"ts\": %.3f, \"dur\": %.3f, \"pid\": 1, \"tid\": 1",
                  (double)(step->start_nanoseconds - recorded->origin) / 1e3,
                  (double)(step->end_nanoseconds - step->start_nanoseconds) / 1e3);
    (void)fputs(", \"args\": {\"device\": ", stream);
    write_json_text(stream, step->device);
    if (step->source_device) {
        (void)fputs(", \"source_device\": ", stream);
        write_json_text(stream, step->source_device);
    }
    (void)fputs("}}", stream);
}

/* The table has a row for each op on each device, and for each way that copies go. */
static void name_row(const oph_step_info *step, const char *op, char *row, size_t capacity) {
    if (step->source_device)
        (void)snprintf(row, capacity, "copy from %s to %s", step->source_device, step->device);
    else if (strcmp(step->device, "cpu") != 0)
        (void)snprintf(row, capacity, "%s on %s", op, step->device);
    else
        (void)snprintf(row, capacity, "%s", op);
}

void profile_observe(void *user_data, const oph_step_info *step) {
    profile *recorded = user_data;
    char op[MAX_OP_NAME], row[MAX_ROW_NAME];
    (void)snprintf(op, sizeof op, "%s%s%s", step->domain, *step->domain ? "." : "", step->op);
    write_event(recorded, step, op);
    name_row(step, op, row, sizeof row);

    int64_t *inside = &recorded->inside[step->depth < MAX_DEPTH ? step->depth : MAX_DEPTH];
    op_total *total = find_total(recorded, row);
    recorded->out_of_memory |= !total;
    if (!total) return;
    total->calls++;
    total->nanoseconds += step->end_nanoseconds - step->start_nanoseconds - inside[1];
    inside[1] = 0;
    inside[0] += now() - step->start_nanoseconds;
}

static int slowest_first(const void *left, const void *right) {
    int64_t first = ((const op_total *)left)->nanoseconds;
    int64_t second = ((const op_total *)right)->nanoseconds;
    return (first < second) - (first > second);
}

static void print_table(profile *recorded, FILE *table) {
    int64_t sum = 0;
    for (size_t i = 0; i < recorded->total_count; i++) sum += recorded->totals[i].nanoseconds;
    if (recorded->totals)
        qsort(recorded->totals, recorded->total_count, sizeof(op_total), slowest_first);
    (void)fprintf(table, "%12s %7s %9s  %s\n", "time (ms)", "share", "calls", "op");
    for (size_t i = 0; i < recorded->total_count; i++) {
        const op_total *total = &recorded->totals[i];
        double time = (double)total->nanoseconds;
        (void)fprintf(table, "%12.4f %6.1f%% %9" PRId64 "  %s\n", time / 1e6,
                      sum ? 100 * time / (double)sum : 0, total->calls, total->name);
    }
}

bool profile_finish(profile *recorded, FILE *table, problem *why) {
    if (recorded->out_of_memory) return problem_set(why, "out of memory");
    (void)fputs("\n]}\n", recorded->trace.stream);
    if (!whole_file_commit(&recorded->trace, why)) return false;
    print_table(recorded, table);
    return true;
}

void profile_release(profile *recorded) {
    if (!recorded) return;
    whole_file_discard(&recorded->trace);
    free(recorded->totals);
    free(recorded);
}
