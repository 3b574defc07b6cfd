/* Running a definition as a small program of its own, on the thread of the step. */
#include "session/deferred.h"

#include "session/control.h"
#include "session/declared.h"

static bool is_current(const struct step *step) {
    const struct frame *frame = step->control ? step->control->bodies[0] : NULL;
    for (int64_t i = 0, next = 0; frame && i < step->call.base.input_count; i++) {
        if (!step_input(step, i)) continue;
        const oph_type *type = &frame->plan->block->inputs.items[next++]->fact.type;
        if (!slot_has_shape(step_input(step, i), type->dtype, type->rank, type->dims)) return false;
    }
    return frame != NULL;
}

oph_error *deferred_compile(struct step *step) {
    if (is_current(step)) return NULL;
    control_free(step);
    TRY(control_create(step));
    struct control *control = step->control;
    struct thread_context *thread = step->frame->thread;
    oph_error *error = program_create_for_call(thread->program, step->planned->operation,
                                               &step->call.base, &control->program);
    step->error_has_location = error != NULL;
    TRY(error);
    const struct block *block = &control->program->block;
    const struct plan *plan = NULL;
    if (control->program->stateful.count)
        return error_new(OPH_UNSUPPORTED, "its definition has an op with a state, so the types and "
                                          "the ranks of its inputs must be declared");
    TRY(plan_create(&control->arena, control->program, block, block->outputs.items,
                    block->outputs.count, PLAN_ALL_EFFECTS, NULL, &plan));
    return frame_create(plan, thread, 0, step->frame->depth + 1, &control->bodies[0]);
}

static oph_error *run_frame(struct step *step, struct frame *frame) {
    for (int64_t i = 0, next = 0; i < step->call.base.input_count; i++) {
        const struct slot *input = step_input(step, i);
        if (!input) continue;
        TRY(slot_bind(&frame->slots[next], &input->tensor));
        slot_set_source(&frame->slots[next++], input->source);
    }
    oph_error *error = frame_run(frame);
    if (!error) error = declared_check(frame);
    step->error_has_location = error != NULL;
    return error;
}

static oph_error *copy_results(const struct step *step, const struct frame *frame) {
    for (int64_t i = 0, next = 0; i < step->call.base.output_count; i++)
        if (step_output(step, i)) TRY(slot_copy(step_output(step, i), frame_result(frame, next++)));
    return NULL;
}

/* The frame may be replaced before the run ends, so it keeps no resource beyond this step. To an
 * observer the op is one step. */
oph_code deferred_run(oph_call *base) {
    struct step *step = step_of(base);
    struct frame *frame = step->control->bodies[0];
    struct thread_context *thread = frame->thread;
    struct slot *outer_holding = thread->holding;
    bool is_observed = thread->is_observed;
    thread->holding = NULL;
    thread->is_observed = false;
    oph_error *error = run_frame(step, frame);
    thread->is_observed = is_observed;

    struct slot *inner_holding = thread->holding;
    thread->holding = outer_holding;
    if (!error) error = copy_results(step, frame);
    outer_holding = thread->holding;
    thread->holding = inner_holding;
    slot_release_held(thread);
    thread->holding = outer_holding;
    return call_fail(&step->call, error);
}
