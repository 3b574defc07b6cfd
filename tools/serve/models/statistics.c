/* What a version of a model has done since it was loaded. */
#include "statistics.h"

#include <inttypes.h>

#include "common/clock.h"

static void add(timed_count *total, int64_t nanoseconds) {
    total->count++;
    total->nanoseconds += nanoseconds;
}

void statistics_count_run(model_statistics *statistics, int64_t rows, int64_t nanoseconds) {
    statistics->rows += rows;
    statistics->executions++;
    if (rows <= LARGEST_LISTED_BATCH) add(&statistics->batches[rows], nanoseconds);
}

void statistics_count_request(model_statistics *statistics, int64_t total, int64_t queue,
                              int64_t compute, bool failed) {
    statistics->last_milliseconds = nanoseconds_on(CLOCK_REALTIME) / 1000000;
    add(failed ? &statistics->failures : &statistics->successes, total);
    if (failed) return;
    statistics->queue_nanoseconds += queue;
    statistics->compute_nanoseconds += compute;
}

/* `before` is punctuation. */
static void write_duration(FILE *stream, const char *before, const char *name, int64_t count,
                           int64_t nanoseconds) {
    (void)fprintf(stream, "%s\"%s\":{\"count\":%" PRId64 ",\"ns\":%" PRId64 "}", before, name,
                  count, nanoseconds);
}

/* The host binds inputs and gives outputs within its run, so those stages have no time of their
 * own. Ends the object. */
static void write_stages(FILE *stream, int64_t count, int64_t nanoseconds) {
    write_duration(stream, ",", "compute_input", count, 0);
    write_duration(stream, ",", "compute_infer", count, nanoseconds);
    write_duration(stream, ",", "compute_output", count, 0);
    (void)fputc('}', stream);
}

void statistics_write(FILE *stream, const model_statistics *statistics) {
    (void)fprintf(stream,
                  ",\"last_inference\":%" PRId64 ",\"inference_count\":%" PRId64
                  ",\"execution_count\":%" PRId64 ",\"inference_stats\":",
                  statistics->last_milliseconds, statistics->rows, statistics->executions);
    int64_t count = statistics->successes.count;
    write_duration(stream, "{", "success", count, statistics->successes.nanoseconds);
    write_duration(stream, ",", "fail", statistics->failures.count,
                   statistics->failures.nanoseconds);
    write_duration(stream, ",", "queue", count, statistics->queue_nanoseconds);
    write_duration(stream, ",", "cache_hit", 0, 0);
    write_duration(stream, ",", "cache_miss", 0, 0);
    write_stages(stream, count, statistics->compute_nanoseconds);

    (void)fputs(",\"batch_stats\":[", stream);
    for (int rows = 0, written = 0; rows <= LARGEST_LISTED_BATCH; rows++) {
        const timed_count *batches = &statistics->batches[rows];
        if (!batches->count) continue;
        (void)fprintf(stream, "%s{\"batch_size\":%d", written++ ? "," : "", rows);
        write_stages(stream, batches->count, batches->nanoseconds);
    }
    (void)fputc(']', stream);
}
