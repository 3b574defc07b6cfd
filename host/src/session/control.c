/* Running If and Loop, and the parts that Scan shares with them. */
#include "session/control.h"

#include <assert.h>
#include <inttypes.h>

#include "session/declared.h"
#include "session/empty_stack.h"
#include "session/pack.h"
#include "session/queue.h"
#include "session/scan.h"

/* A capture may be on any device if only its shape is read. */
COLD __attribute__((noinline)) static void enter_with_devices(const struct step *step, int body,
                                                              struct frame *frame) {
    const slot_list *captures = &frame->plan->captures;
    for (int64_t i = 0; i < captures->count; i++)
        control_place_like(&frame->slots[captures->items[i]],
                           step_input(step, step->planned->first_captures[body] + i));
    frame->thread->outer_controls += !step->frame->depth;
}

oph_error *control_enter(const struct step *step, int body, struct thread_context *thread,
                         int64_t temporary_count, struct frame **inout_frame) {
    const struct plan *plan = step->planned->bodies[body];
    if (UNLIKELY(!*inout_frame))
        TRY(frame_create(plan, thread, temporary_count, step->frame->depth + 1, inout_frame));
    struct frame *frame = *inout_frame;
    assert(frame->thread == thread && frame->temporary_count == temporary_count);
    if (UNLIKELY(thread->program->devices.count)) enter_with_devices(step, body, frame);
    /* Declared types are checked again when a named size changes: [N] may no longer fit [3]. */
    frame->changes += frame->sizes_version != thread->sizes_version;
    frame->sizes_version = thread->sizes_version;
    const int64_t first = step->planned->first_captures[body];
    for (int64_t i = 0; i < plan->captures.count; i++) {
        struct slot *inner = &frame->slots[plan->captures.items[i]];
        const struct slot *outer = step_input(step, first + i);
        if (UNLIKELY(inner->source != outer->source)) slot_set_source(inner, outer->source);
        TRY(slot_bind(inner, &outer->tensor));
    }
    return NULL;
}

static bool is_bytewise(const oph_tensor *tensor) {
    return tensor_is_on_host(tensor) && dtype_is_plain(tensor->dtype);
}

oph_error *control_keep(struct slot *temporary, const struct slot *result) {
    temporary->is_bytewise = false;
    control_place_like(temporary, result);
    TRY(transfer_copy(temporary, result));
    temporary->is_bytewise = is_bytewise(&result->tensor);
    return NULL;
}

oph_error *control_pace(struct thread_context *thread) {
    enum { MOST_STEPS_AHEAD = 16 };
    if (!thread->workspace.stop->allowed_microseconds) return NULL;
    return ++thread->device_steps % MOST_STEPS_AHEAD ? NULL : queue_drain_all(thread);
}

static inline oph_error *run_body(struct step *step, struct frame *frame) {
    oph_error *error = frame_run(frame);
    if (!error) error = declared_check(frame);
    step->error_has_location = error != NULL;
    return error;
}

static oph_error *check_single(const struct slot *slot, oph_dtype dtype, const char *what) {
    if (slot->tensor.dtype == dtype && slot->bytes == (size_t)oph_dtype_size(dtype)) return NULL;
    oph_type type = type_of(&slot->tensor);
    return control_not_single(what, slot->planned->variable->name, TYPE_TEXT(&type, NULL), dtype);
}

static oph_error *read_condition(const struct slot *slot, uint8_t *out_condition) {
    TRY(check_single(slot, OPH_BOOL, "condition"));
    *out_condition = oph_u8(&slot->tensor)[0] != 0;
    return NULL;
}

/* ---- Stacks ---- */

oph_error *control_size_stack(struct slot *output, const oph_tensor *item, const char *name,
                              int64_t axis, int64_t length, int32_t *out_axis) {
    TRY(stack_check_item(name, item->dtype, item->rank));
    TRY(scan_axis_resolve(name, axis, item->rank + 1, out_axis));
    int64_t shape[OPH_MAX_RANK];
    oph_type type = type_with_axis(type_of(item), *out_axis, length, shape);
    return slot_resize(output, type.dtype, type.rank, type.dims);
}

oph_error *control_changed(const struct slot *item, int64_t iteration, const oph_type *before) {
    oph_type now = type_of(&item->tensor);
    const struct variable *variable = item->planned->variable;
    return error_new(
        OPH_INVALID_ARGUMENT,
        "\"%s\" is %s in step %" PRId64 ", but was %s before; it must keep its type and shape%s",
        variable->name, TYPE_TEXT(&now, NULL), iteration, TYPE_TEXT(before, NULL),
        variable->is_kept_for_gradient ? ", since a gradient stacks it; so a Scan inside this loop "
                                         "must always take the same number of steps"
                                       : "");
}

/* A stack of blanks has the shape [steps, ..., 0]. Whether `other` starts with those steps. */
static bool blank_fits(const oph_type *blank, const oph_type *other, bool other_is_blank) {
    int32_t rank = blank->rank - 1;
    return rank <= other->rank - other_is_blank &&
           shapes_agree(rank, blank->dims, rank, other->dims);
}

oph_error *control_fit_item(const struct slot *item, int64_t iteration, const oph_type *before,
                            bool were_blank, bool *out_starts_again) {
    oph_type now = type_of(&item->tensor);
    bool fits = item->is_blank ? blank_fits(&now, before, were_blank)
                               : !were_blank && slot_has_shape(item, before->dtype, before->rank,
                                                               before->dims);
    *out_starts_again = !fits && were_blank && blank_fits(before, &now, item->is_blank);
    return fits || *out_starts_again ? NULL : control_changed(item, iteration, before);
}

/* ---- If ---- */

static oph_error *run_if(struct step *step) {
    uint8_t condition = 0;
    TRY(read_condition(step_input(step, 0), &condition));
    struct frame **branch = &step->control->bodies[!condition];
    TRY(control_enter(step, !condition, step->frame->thread, 0, branch));
    TRY(run_body(step, *branch));
    for (int64_t i = 0; i < step->call.site->output_count; i++) {
        struct slot *output = step_output(step, i);
        const struct slot *result = frame_result(*branch, i);
        if (UNLIKELY(output->is_blank != result->is_blank))
            control_set_blank(output, result->is_blank);
        TRY(transfer_copy(output, result));
    }
    return NULL;
}

/* ---- Loop ---- */

/* Puts an item after the `used` bytes of a stack on a device, of which the first `kept` count. */
static oph_error *push_on_device(struct slot *temporary, const struct slot *item, size_t used,
                                 size_t kept) {
    struct thread_context *thread = temporary->frame->thread;
    struct buffer *buffer = &temporary->shared->buffer;
    struct device *device = slot_device(item);
    if (buffer->capacity < used + temporary->bytes) {
        struct buffer larger = {0};
        TRY(queue_renew_buffer(thread, device, &larger, 2 * used + temporary->bytes));
        struct buffer old = *buffer;
        *buffer = larger;
        oph_error *error = kept ? transfer_bytes(thread, device, larger.storage->data, device,
                                                 old.storage->data, kept)
                                : NULL;
        oph_error *later = old.storage ? queue_outlast(thread, &old.storage->owner) : NULL;
        buffer_free(&old, slot_budget(temporary));
        if (error) oph_error_release(later);
        TRY(error ? error : later);
    }
    return transfer_bytes(thread, device, buffer->storage->data + used, device, item->tensor.data,
                          item->bytes);
}

/* The number of steps is not known ahead, so the items of a stacked output are gathered in a
 * temporary, which has the shape of one item. */
static oph_error *push_item(struct slot *temporary, const struct slot *item, int64_t iteration) {
    const oph_tensor *tensor = &item->tensor;
    bool starts = iteration == 0;
    if (!starts && (temporary->is_blank ||
                    !slot_has_shape(temporary, tensor->dtype, tensor->rank, tensor->shape))) {
        oph_type before = type_of(&temporary->tensor);
        TRY(control_fit_item(item, iteration, &before, temporary->is_blank, &starts));
    }
    if (starts) {
        TRY(stack_check_item(item->planned->variable->name, tensor->dtype, tensor->rank));
        TRY(slot_set_shape(temporary, tensor->dtype, tensor->rank, tensor->shape));
        scratch_reset(&temporary->strings, slot_budget(temporary));
        temporary->is_blank = item->is_blank;
        temporary->is_bytewise = is_bytewise(tensor);
    }
    if (!temporary->bytes) return NULL;
    struct buffer *buffer = &temporary->shared->buffer;
    size_t used = (size_t)iteration * temporary->bytes;
    const bool is_special = !temporary->is_bytewise;
    if (UNLIKELY(is_special) && !tensor_is_on_host(tensor))
        return push_on_device(temporary, item, used, starts ? 0 : used);
    if (buffer->capacity < used + temporary->bytes)
        TRY(buffer_replace(buffer, slot_budget(temporary), 2 * used + temporary->bytes,
                           starts ? 0 : used));
    if (starts) memset(buffer->storage->data, 0, used);
    char *at = buffer->storage->data + used;
    if (item->is_blank) memset(at, 0, temporary->bytes);
    copy_bytes(at, tensor->data, item->bytes);
    return UNLIKELY(is_special)
               ? slot_keep_strings(temporary, (oph_string *)at, item->bytes / sizeof(oph_string))
               : NULL;
}

static oph_error *finish_stack(struct slot *output, const struct slot *temporary, const char *name,
                               int64_t iterations) {
    int32_t axis = 0;
    TRY(control_size_stack(output, &temporary->tensor, name, 0, iterations, &axis));
    control_set_blank(output, temporary->is_blank);
    if (!output->bytes) return NULL;
    struct device *device = slot_device(output);
    TRY(transfer_bytes(output->frame->thread, device, output->tensor.data, device,
                       temporary->shared->buffer.storage->data, output->bytes));
    if (output->tensor.dtype != OPH_STRING) return NULL;
    return slot_keep_strings(output, output->tensor.data, output->bytes / sizeof(oph_string));
}

struct loop {
    struct frame *body;
    int64_t limit;
    int64_t iteration;
    uint8_t condition;
    bool has_condition; /* without one, the body's is ignored */
};

static oph_error *start_loop(struct step *step, struct loop *loop) {
    static const int64_t one = 1;
    const struct operation *operation = step->planned->operation;
    const struct slot *limit = operation->site.input_count > 0 ? step_input(step, 0) : NULL;
    const struct slot *condition = operation->site.input_count > 1 ? step_input(step, 1) : NULL;
    if (limit) TRY(check_single(limit, OPH_INT64, "trip count"));
    *loop = (struct loop){.limit = limit ? oph_i64(&limit->tensor)[0] : INT64_MAX,
                          .condition = 1,
                          .has_condition = condition};
    if (condition) TRY(read_condition(condition, &loop->condition));

    int64_t temporaries = carried_temporary_count(operation) + operation->site.output_count -
                          operation->carried_count;
    TRY(control_enter(step, 0, step->frame->thread, temporaries, &step->control->bodies[0]));
    loop->body = step->control->bodies[0];
    struct slot *inputs = loop->body->slots;
    void *const singles[] = {&loop->iteration, &loop->condition};
    for (int i = 0; i < 2; i++) {
        const oph_type *type = &inputs[i].planned->variable->fact.type;
        TRY(slot_bind(&inputs[i], &(oph_tensor){.data = singles[i],
                                                .rank = type->rank,
                                                .dtype = type->dtype,
                                                .shape = &one}));
    }
    for (int64_t i = 2; i < operation->site.input_count; i++)
        TRY(slot_bind(&inputs[i], &step_input(step, i)->tensor));
    return NULL;
}

static oph_error *run_loop(struct step *step) {
    int64_t carried = step->planned->operation->carried_count;
    int64_t output_count = step->call.site->output_count;
    struct loop loop = {0};
    TRY(start_loop(step, &loop));
    struct frame *body = loop.body;
    struct slot *stacks =
        body->temporaries + carried_temporary_count(step->planned->operation) - carried;
    const bool uses_devices = body->plan->uses_devices;
    for (; loop.iteration < loop.limit && loop.condition; loop.iteration++) {
        TRY(run_body(step, body));
        uint8_t condition = 1;
        if (loop.has_condition) TRY(read_condition(frame_result(body, 0), &condition));
        for (int64_t i = carried; i < output_count; i++)
            TRY(push_item(&stacks[i], frame_result(body, 1 + i), loop.iteration));
        TRY(control_carry(body, 2, 1, carried, loop.iteration));
        loop.condition = condition;
        if (UNLIKELY(uses_devices)) TRY(control_pace(body->thread));
    }
    for (int64_t i = 0; i < carried; i++)
        TRY(transfer_copy(step_output(step, i), &body->slots[2 + i]));
    for (int64_t i = carried; i < output_count; i++) {
        const struct variable *item = frame_result(body, 1 + i)->planned->variable;
        TRY(loop.iteration
                ? finish_stack(step_output(step, i), &stacks[i], item->name, loop.iteration)
                : empty_stack_make(step, step_output(step, i), item, 0));
    }
    return NULL;
}

/* ---- The step ---- */

oph_error *control_create(struct step *step) {
    NEED(step->control = host_allocate(step->frame->arena.host, sizeof *step->control));
    step->control->arena.host = step->frame->arena.host;
    return NULL;
}

oph_code control_run(oph_call *base) {
    struct step *step = step_of(base);
    oph_error *error = UNLIKELY(!step->control) ? control_create(step) : NULL;
    if (error) return call_fail(&step->call, error);
    enum operation_kind kind = step->planned->operation->kind;
    return call_fail(&step->call, kind == OPERATION_IF     ? run_if(step)
                                  : kind == OPERATION_LOOP ? run_loop(step)
                                                           : scan_run(step));
}

void control_free(struct step *step) {
    struct control *control = step->control;
    if (!control) return;
    scan_free(control);
    pack_free(step);
    for (int i = 0; i < 2; i++) frame_free(control->bodies[i]);
    arena_free(&control->arena);
    program_free(control->program);
    host_free(control);
    step->control = NULL;
}
