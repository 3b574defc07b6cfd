/* Making and freeing frames. */
#include "session/frame.h"

#include "session/queue.h"

static void init_slot(struct frame *frame, struct slot *slot, struct home *home) {
    slot->tensor = (oph_tensor){
        .device_type = OPH_DEVICE_CPU, .rank = OPH_RANK_UNKNOWN, .shape = slot->small_shape};
    slot->frame = frame;
    slot->home = home;
    if (!home) return;
    slot->next_resident = home->residents;
    home->residents = slot;
}

static oph_error *init_step(struct frame *frame, struct step *step) {
    const struct planned_step *planned = step->planned;
    const struct site *site = &planned->operation->site;
    int64_t count = planned->input_count + site->output_count;
    const oph_tensor **arguments = ARENA_NEW(&frame->arena, const oph_tensor *, count);
    NEED(arguments);
    for (int64_t i = 0; i < count; i++)
        if (planned->inputs[i] != NO_INDEX) arguments[i] = &frame->slots[planned->inputs[i]].tensor;
    step->call = site->op ? call_for(site, &frame->lane->workspace)
                          : (struct call){.workspace = &frame->lane->workspace, .site = site};
    step->call.base.inputs = arguments;
    step->call.base.outputs = arguments + planned->input_count;
    step->run = site->op                                     ? step_reshape
                : planned->operation->kind == OPERATION_COPY ? transfer_run
                                                             : control_run;
    return site->op ? step_init(step) : NULL;
}

static oph_error *fill(struct frame *frame) {
    const struct plan *plan = frame->plan;
    struct step *steps = ARENA_NEW(&frame->arena, struct step, plan->steps.count);
    struct slot *slots =
        ARENA_NEW(&frame->arena, struct slot, plan->slots.count + frame->cell_count);
    struct home *homes =
        ARENA_NEW(&frame->arena, struct home, plan->buffer_count + frame->cell_count);
    NEED(steps && slots && homes);
    frame->steps = steps;
    frame->end = steps + plan->steps.count;
    frame->slots = slots;
    frame->cells = slots + plan->slots.count;
    frame->homes = homes;
    for (int64_t i = 0; i < plan->steps.count; i++)
        steps[i] = (struct step){.frame = frame, .planned = &plan->steps.items[i]};
    for (int64_t i = 0; i < frame->cell_count; i++)
        init_slot(frame, &frame->cells[i], &homes[plan->buffer_count + i]);
    for (int64_t i = 0; i < plan->slots.count; i++) {
        const struct planned_slot *planned = slots[i].planned = &plan->slots.items[i];
        init_slot(frame, &slots[i], planned->buffer == NO_INDEX ? NULL : &homes[planned->buffer]);
        tensor_set_device(&slots[i].tensor, planned->device);
        slots[i].source = planned->variable->constant;
        slots[i].is_blank = slots[i].source && planned->variable->may_be_blank;
        if (slots[i].source) TRY(slot_bind(&slots[i], &slots[i].source->tensor));
    }
    for (struct step *step = frame->steps; step < frame->end; step++) TRY(init_step(frame, step));
    return NULL;
}

oph_error *frame_create(const struct plan *plan, struct lane *lane, int64_t cell_count,
                        int64_t depth, struct frame **out_frame) {
    oph_host *host = lane->workspace.budget->host;
    struct frame *frame = host_allocate(host, sizeof *frame);
    NEED(frame);
    *frame = (struct frame){.lane = lane,
                            .arena = {.host = host},
                            .plan = plan,
                            .cell_count = cell_count,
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
    struct budget *budget = frame->lane->workspace.budget;
    for (struct step *step = frame->steps; step < frame->end; step++) {
        control_free(step);
        if (step->planned->operation->kind == OPERATION_OP) step->run = step_reshape;
    }
    for (int64_t i = 0; i < frame->plan->slots.count + frame->cell_count; i++)
        scratch_free(&frame->slots[i].strings, budget);
    for (int64_t i = 0; i < frame->plan->buffer_count + frame->cell_count; i++)
        buffer_free(&frame->homes[i].buffer, budget);
}

void frame_free(struct frame *frame) {
    if (!frame) return;
    frame_trim(frame);
    for (struct step *step = frame->steps; step != frame->end; step++) step_free(step);
    arena_free(&frame->arena);
    host_free(frame);
}

oph_error *step_error(struct step *step, oph_code code) {
    oph_error *error = call_error(&step->call, code);
    if (!step->error_has_location) error = location_error(&step->call.site->location, error);
    step->error_has_location = false;
    return error;
}
