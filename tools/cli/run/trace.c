/* The trace of a run. Events go straight to the file, so a long loop takes no memory. */
#include "trace.h"

#include "common/clock.h"
#include "common/json_write.h"
#include "op_times.h"

bool trace_open(trace *events, const char *path, problem *why) {
    if (!whole_file_open(&events->file, path, why)) return false;
    events->origin = monotonic_nanoseconds();
    (void)fputs("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [", events->file.stream);
    return true;
}

/* A "complete" event, whose times are in microseconds. */
void trace_add(trace *events, const oph_step_info *step) {
    FILE *stream = events->file.stream;
    char op[MAX_OP_NAME];
    name_op(step, op);
    (void)fprintf(stream, "%s\n{\"name\": ", events->event_count++ ? "," : "");
    write_json_text(stream, step->node);
    (void)fputs(", \"cat\": ", stream);
    write_json_text(stream, op);
    (void)fprintf(stream, ", \"ph\": \"X\", \"ts\": %.3f, \"dur\": %.3f, \"pid\": 1, \"tid\": 1",
                  (double)(step->start_nanoseconds - events->origin) / 1e3,
                  (double)(step->end_nanoseconds - step->start_nanoseconds) / 1e3);
    (void)fputs(", \"args\": {\"device\": ", stream);
    write_json_text(stream, step->device);
    if (step->source_device) {
        (void)fputs(", \"source_device\": ", stream);
        write_json_text(stream, step->source_device);
    }
    (void)fputs("}}", stream);
}

bool trace_commit(trace *events, problem *why) {
    (void)fputs("\n]}\n", events->file.stream);
    return whole_file_commit(&events->file, why);
}

void trace_release(trace *events) {
    whole_file_discard(&events->file);
}
