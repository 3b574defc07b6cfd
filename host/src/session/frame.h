/* A frame: one thread's instance of a plan, with its slots, buffers and steps.
 *
 * Running a step is one indirect call. While the step needs nothing from the host, that is the
 * kernel itself. When the shape of a slot changes, each step that reads it is pointed at
 * reshape_run instead, which infers, sizes the outputs and points the step back. */
#ifndef OPHOST_SESSION_FRAME_H
#define OPHOST_SESSION_FRAME_H

#include "base/running.h"
#include "session/observe.h"
#include "session/step.h"

struct frame {
    struct step *steps;
    struct step *end;
    struct thread_context *thread;
    uint64_t changes;         /* counts the changes of shape in its slots */
    uint64_t checked_changes; /* that count when its declared types were last checked */
    struct slot *slots;       /* as in the plan */
    struct slot *temporaries; /* they follow `slots` in one array */

    struct arena arena;
    const struct plan *plan;
    struct shared_buffer *buffers; /* the plan's, and then one for each temporary */
    int64_t temporary_count;
    uint64_t sizes_version; /* of a body: the thread's, when it was last entered */
    int64_t depth;          /* how many bodies lie around it */
};

MUST_USE oph_error *frame_create(const struct plan *plan, struct thread_context *thread,
                                 int64_t temporary_count, int64_t depth, struct frame **out_frame);
void frame_free(struct frame *frame);

/* Frees the buffers and the frames of bodies. The next run makes what it needs again. */
void frame_trim(struct frame *frame);

static inline struct budget *slot_budget(const struct slot *slot) {
    return slot->frame->thread->workspace.budget;
}

static inline struct device *slot_device(const struct slot *slot) {
    return tensor_is_on_host(&slot->tensor) ? NULL
                                            : thread_device_of(slot->frame->thread, &slot->tensor);
}

static inline struct slot *frame_result(const struct frame *frame, int64_t index) {
    return &frame->slots[frame->plan->results.items[index]];
}

/* The error of a step that returned `code`, with its location. */
COLD MUST_USE NON_NULL oph_error *frame_step_error(struct step *step, oph_code code);

oph_code frame_check_stop_slow_path(struct stop *stop, const struct step *step,
                                    const struct step *end);

/* Comes before each step, and with `end` after the last: gives the code for why the run must stop.
 * A run with a deadline is off the fast path here anyway, so it also notes the step. */
static inline oph_code frame_check_stop(struct stop *stop, const struct step *step,
                                        const struct step *end) {
    return UNLIKELY(stop_is_possible(stop)) ? frame_check_stop_slow_path(stop, step, end) : OPH_OK;
}

MUST_USE static inline __attribute__((always_inline)) oph_error *frame_run(struct frame *frame) {
    struct thread_context *thread = frame->thread;
    struct stop *stop = thread->workspace.stop;
    thread->workspace.round++;
    if (UNLIKELY(thread->is_observed)) return observe_run(frame);
    for (struct step *step = frame->steps, *end = frame->end;; step++) {
        oph_code code = frame_check_stop(stop, step, end);
        if (UNLIKELY(code)) return stop_error(stop, code);
        if (step == end) return NULL;
        code = call_outcome(&step->call, step->run(&step->call.base));
        if (UNLIKELY(code)) return frame_step_error(step, code);
    }
}

#endif
