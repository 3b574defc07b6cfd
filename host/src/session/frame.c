/* Making and freeing frames. */
#include "session/frame.h"

#include "session/control.h"
#include "session/derived.h"
#include "session/kernel.h"
#include "session/pack.h"
#include "session/reshape.h"
#include "session/transfer.h"

static void init_slot(struct frame *frame, struct slot *slot, struct shared_buffer *shared) {
    slot->tensor = (oph_tensor){
        .device_type = OPH_DEVICE_CPU, .rank = OPH_RANK_UNKNOWN, .shape = slot->small_shape};
    slot->frame = frame;
    slot->shared = shared;
    if (!shared) return;
    slot->next_user = shared->users;
    shared->users = slot;
}

static oph_error *init_step(struct frame *frame, struct step *step) {
    static oph_code (*const first_runs[])(oph_call * call) = {
        [OPERATION_OP] = reshape_run,    [OPERATION_IF] = control_run,
        [OPERATION_LOOP] = control_run,  [OPERATION_SCAN] = control_run,
        [OPERATION_PACK] = pack_run,     [OPERATION_UNPACK] = unpack_run,
        [OPERATION_COPY] = transfer_run, [OPERATION_CHECK] = reshape_run,
    };
    const struct planned_step *planned = step->planned;
    const struct site *site = &planned->operation->site;
    int64_t count = planned->input_count + site->output_count;
    const oph_tensor **arguments = ARENA_NEW(&frame->arena, const oph_tensor *, count);
    NEED(arguments);
    for (int64_t i = 0; i < count; i++)
        if (planned->inputs[i] != NO_INDEX) arguments[i] = &frame->slots[planned->inputs[i]].tensor;
    step->call = site->op ? call_for(site, &frame->thread->workspace)
                          : (struct call){.workspace = &frame->thread->workspace, .site = site};
    step->call.base.inputs = arguments;
    step->call.base.outputs = arguments + planned->input_count;
    step->run = first_runs[planned->operation->kind];
    return planned->operation->kind == OPERATION_OP ? kernel_init(step) : NULL;
}

/* An arena aligns only to 8 bytes. */
static struct step *allocate_steps(struct arena *arena, int64_t count) {
    char *memory = arena_allocate(arena, (size_t)count * sizeof(struct step) + CACHE_LINE_BYTES, 1);
    return memory ? (void *)(memory + (-(uintptr_t)memory & (CACHE_LINE_BYTES - 1))) : NULL;
}

static oph_error *fill(struct frame *frame) {
    const struct plan *plan = frame->plan;
    struct step *steps = allocate_steps(&frame->arena, plan->steps.count);
    struct slot *slots =
        ARENA_NEW(&frame->arena, struct slot, plan->slots.count + frame->temporary_count);
    struct shared_buffer *buffers =
        ARENA_NEW(&frame->arena, struct shared_buffer, plan->buffer_count + frame->temporary_count);
    NEED(steps && slots && buffers);
    frame->steps = steps;
    frame->end = steps + plan->steps.count;
    frame->slots = slots;
    frame->temporaries = slots + plan->slots.count;
    frame->buffers = buffers;
    for (int64_t i = 0; i < plan->steps.count; i++)
        steps[i] = (struct step){.frame = frame, .planned = &plan->steps.items[i]};
    for (int64_t i = 0; i < frame->temporary_count; i++)
        init_slot(frame, &frame->temporaries[i], &buffers[plan->buffer_count + i]);
    for (int64_t i = 0; i < plan->slots.count; i++) {
        const struct planned_slot *planned = slots[i].planned = &plan->slots.items[i];
        init_slot(frame, &slots[i], planned->buffer == NO_INDEX ? NULL : &buffers[planned->buffer]);
        tensor_set_device(&slots[i].tensor, planned->device);
        slots[i].source = planned->variable->constant;
        slots[i].is_blank = slots[i].source && planned->variable->may_be_blank;
        if (slots[i].source) TRY(slot_bind(&slots[i], &slots[i].source->tensor));
    }
    for (struct step *step = frame->steps; step < frame->end; step++) TRY(init_step(frame, step));
    return NULL;
}

oph_error *frame_create(const struct plan *plan, struct thread_context *thread,
                        int64_t temporary_count, int64_t depth, struct frame **out_frame) {
    oph_host *host = thread->workspace.budget->host;
    struct frame *frame = host_allocate(host, sizeof *frame);
    NEED(frame);
    *frame = (struct frame){.thread = thread,
                            .changes = 1, /* so that its first run is checked */
                            .arena = {.host = host},
                            .plan = plan,
                            .temporary_count = temporary_count,
                            .depth = depth};
    oph_error *error = fill(frame);
    if (error)
        frame_free(frame);
    else
        *out_frame = frame;
    return error;
}

void frame_trim(struct frame *frame) {
    if (!frame->slots) return;
    struct budget *budget = frame->thread->workspace.budget;
    for (struct step *step = frame->steps; step < frame->end; step++) {
        control_free(step);
        if (step->planned->operation->kind == OPERATION_OP) step->run = reshape_run;
    }
    for (int64_t i = 0; i < frame->plan->slots.count + frame->temporary_count; i++)
        scratch_free(&frame->slots[i].strings, budget);
    for (int64_t i = 0; i < frame->plan->buffer_count + frame->temporary_count; i++)
        buffer_free(&frame->buffers[i].buffer, budget);
}

void frame_free(struct frame *frame) {
    if (!frame) return;
    frame_trim(frame);
    for (struct step *step = frame->steps; step != frame->end; step++) {
        kernel_free(step);
        derived_free(step);
        transfer_free(step);
    }
    arena_free(&frame->arena);
    host_free(frame);
}

oph_code frame_check_stop_slow_path(struct stop *stop, const struct step *step,
                                    const struct step *end) {
    if (!stop->allowed_microseconds) return stop_check_slow_path(stop);
    oph_code code = stop_check_slow_path(stop);
    running_set(code || step == end ? NULL : &step->call);
    return code;
}

oph_error *frame_step_error(struct step *step, oph_code code) {
    running_set(NULL);
    oph_error *error = call_error(&step->call, code);
    if (!step->error_has_location) error = location_error(&step->call.site->location, error);
    step->error_has_location = false;
    return error;
}
