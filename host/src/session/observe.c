/* Running a frame while the embedder or a watcher is told of each step. */
#include "session/observe.h"

#include "base/clock.h"
#include "session/frame.h"
#include "session/listing.h"
#include "session/queue.h"

static oph_error *report(struct step *step, int64_t start) {
    const struct site *site = step->call.site;
    enum operation_kind kind = step->planned->operation->kind;
    if (kind == OPERATION_CHECK || (kind == OPERATION_COPY && !step->has_copied)) return NULL;
    struct thread_context *thread = step->frame->thread;
    TRY(location_error(&site->location, queue_drain_all(thread)));
    int64_t end = clock_precise();
    if (thread->watcher) TRY(thread->watcher->follow(thread->watcher, step));
    if (!thread->observe) return NULL;
    void *names = NULL;
    TRY(call_scratch(&step->call, (size_t)site->output_count * sizeof(char *), &names));
    oph_step_info info = step_describe(step->frame->plan, step->planned, step->frame->depth, names);
    info.start_nanoseconds = start;
    info.end_nanoseconds = end;
    info.outputs = step->call.base.outputs;
    if (info.source_device)
        info.source_device = device_name(thread_device_of(thread, step->call.base.inputs[0]));
    thread->observe(thread->user_data, &info);
    return NULL;
}

static oph_error *run_and_report(struct frame *frame) {
    struct stop *stop = frame->thread->workspace.stop;
    for (struct step *step = frame->steps;; step++) {
        oph_code code = frame_check_stop(stop, step, frame->end);
        if (code) return stop_error(stop, code);
        if (step == frame->end) return NULL;
        int64_t start = clock_precise();
        code = call_outcome(&step->call, step->run(&step->call.base));
        if (code) return frame_step_error(step, code);
        running_set(NULL);
        TRY(report(step, start));
    }
}

oph_error *observe_run(struct frame *frame) {
    struct watcher *watcher = frame->thread->watcher;
    /* The copies that give a body its inputs may still be queued. */
    oph_error *error = watcher ? queue_drain_all(frame->thread) : NULL;
    if (watcher && !error) error = watcher->enter(watcher, frame);
    if (!error) error = run_and_report(frame);
    oph_error *last = watcher && !frame->depth ? watcher->finish(watcher, !error) : NULL;
    if (!error) return last;
    oph_error_release(last);
    return error;
}
