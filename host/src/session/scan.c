/* Running Scan. One that carries no state, and whose body is pure, is a map: its items then run on
 * the pool's threads, each with a frame of its own. */
#include "session/scan.h"

#include <assert.h>
#include <inttypes.h>

#include "base/pool.h"
#include "session/declared.h"
#include "session/empty_stack.h"

/* Where item t of a sequence lies: `rows` runs of `width` bytes, `pitch` apart, from
 * `first + t * stride`. Along axis 0 there is one row, and an input needs no copy. */
struct cursor {
    struct slot *item; /* in the body */
    char *first;
    ptrdiff_t stride;
    int64_t rows;
    size_t width;
    size_t pitch;
    int32_t axis;
    bool is_bytewise; /* it walks numbers in host memory */
    struct device *device;
};

/* The items that one thread runs. The first part is on the step's own thread. */
struct scan_part {
    struct frame *body;
    struct cursor *cursors;       /* the feeds, then the scanned outputs */
    struct thread_context thread; /* not used by the first part */
    oph_error *error;
    int64_t failed_iteration;
    bool error_has_location;
};

struct scan {
    struct step *step;
    const struct scan_axis *axes;
    int64_t carried;
    int64_t sequences;
    int64_t feeds; /* each sequence, once for each device that reads it */
    int64_t stacks;
    int64_t length;
    atomic_bool failed;
    /* After any other failure the parts that have begun go on, to find the earliest error. */
    atomic_bool cancelled;
};

static void cursor_init(struct cursor *cursor, const struct slot *slot, int32_t axis,
                        bool reversed) {
    const oph_tensor *sequence = &slot->tensor;
    cursor->device = slot_device(slot);
    cursor->is_bytewise = !cursor->device && sequence->dtype != OPH_STRING;
    int64_t length = sequence->shape[axis];
    cursor->axis = axis;
    cursor->rows = 1;
    cursor->width = (size_t)oph_dtype_size(sequence->dtype);
    for (int32_t i = 0; i < axis; i++) cursor->rows *= sequence->shape[i];
    for (int32_t i = axis + 1; i < sequence->rank; i++) cursor->width *= (size_t)sequence->shape[i];
    if (!cursor->rows) cursor->width = 0;
    if (!cursor->width) cursor->rows = 1;
    cursor->pitch = cursor->width * (size_t)length;
    cursor->stride = reversed ? -(ptrdiff_t)cursor->width : (ptrdiff_t)cursor->width;
    cursor->first = sequence->data ? sequence->data : (char *)cursor;
    if (reversed && length) cursor->first += cursor->pitch - cursor->width;
}

static oph_error *measure(struct scan *scan) {
    const struct slot *first = step_input(scan->step, scan->carried);
    for (int64_t i = 0; i < scan->sequences; i++) {
        const struct slot *sequence = step_input(scan->step, scan->carried + i);
        const char *name = sequence->planned->variable->name;
        int32_t axis = 0;
        TRY(scan_axis_resolve(name, scan->axes[i].axis, sequence->tensor.rank, &axis));
        if (i == 0) scan->length = sequence->tensor.shape[axis];
        TRY(scan_check_lengths(name, sequence->tensor.shape[axis], first->planned->variable->name,
                               scan->length));
    }
    return NULL;
}

/* Readies a part's frame and its cursors on the inputs. */
static oph_error *start(const struct scan *scan, struct scan_part *part,
                        struct thread_context *thread) {
    const struct step *step = scan->step;
    int64_t carried_temporaries = carried_temporary_count(step->planned->operation);
    if (!part->cursors)
        NEED(part->cursors =
                 ARENA_NEW(&step->control->arena, struct cursor, scan->feeds + scan->stacks));
    TRY(control_enter(step, 0, thread, carried_temporaries + scan->feeds, &part->body));
    struct frame *body = part->body;
    for (int64_t i = 0; i < scan->carried; i++)
        TRY(slot_bind(&body->slots[i], &step_input(step, i)->tensor));
    for (int64_t i = 0; i < scan->feeds; i++) {
        const struct slot *sequence = step_input(step, scan->carried + i);
        int32_t item = body->plan->items.items[i];
        struct scan_axis along = scan->axes[plan_position(body->plan, item) - scan->carried];
        struct cursor *cursor = &part->cursors[i];
        cursor_init(cursor, sequence,
                    (int32_t)(along.axis + (along.axis < 0 ? sequence->tensor.rank : 0)),
                    along.reversed);
        cursor->item = &body->slots[item];
        int64_t dims[OPH_MAX_RANK];
        oph_type type = type_without_axis(type_of(&sequence->tensor), cursor->axis, dims);
        TRY(slot_set_shape(cursor->item, type.dtype, type.rank, dims));
        if (cursor->rows == 1 || !scan->length) continue;
        struct slot *temporary = &body->temporaries[carried_temporaries + i];
        control_place_like(temporary, sequence);
        TRY(slot_resize(temporary, type.dtype, type.rank, dims));
        cursor->item->tensor.data = temporary->tensor.data;
    }
    return NULL;
}

/* Sizes a stack once an item has shown its shape, or checks a later item against it. */
static oph_error *fit_stack(const struct scan *scan, const struct scan_part *part, int64_t index,
                            int64_t iteration) {
    struct cursor *cursor = &part->cursors[scan->feeds + index];
    struct slot *output = step_output(scan->step, scan->carried + index);
    struct slot *item = cursor->item = frame_result(part->body, scan->carried + index);
    bool starts = iteration == 0;
    if (!starts) {
        int64_t dims[OPH_MAX_RANK];
        oph_type before = type_without_axis(type_of(&output->tensor), cursor->axis, dims);
        TRY(control_fit_item(item, iteration, &before, output->is_blank, &starts));
    }
    if (!starts) return NULL;
    struct scan_axis along = scan->axes[scan->sequences + index];
    int32_t axis = 0;
    TRY(control_size_stack(output, &item->tensor, item->planned->variable->name, along.axis,
                           scan->length, &axis));
    control_set_blank(output, item->is_blank);
    if (item->planned->variable->may_be_blank && tensor_is_on_host(&output->tensor))
        memset(output->tensor.data, 0, output->bytes);
    cursor_init(cursor, output, axis, along.reversed);
    return NULL;
}

/* Checks the shapes of an iteration's results: the first, and any in which a shape changed. */
static oph_error *fit_results(const struct scan *scan, const struct scan_part *part,
                              int64_t iteration) {
    for (int64_t i = 0; i < scan->carried; i++) {
        oph_type before = type_of(&step_input(scan->step, i)->tensor);
        const struct slot *result = frame_result(part->body, i);
        if (!slot_has_shape(result, before.dtype, before.rank, before.dims))
            return control_changed(result, iteration, &before);
    }
    for (int64_t i = 0; i < scan->stacks; i++) TRY(fit_stack(scan, part, i, iteration));
    return NULL;
}

/* Queues the copies between the rows of an item and their places, the first of which is `at`. */
static oph_error *move_on_device(const struct cursor *cursor, char *at, bool is_feeding) {
    struct thread_context *thread = cursor->item->frame->thread;
    char *item = cursor->item->tensor.data;
    for (int64_t row = 0; row < cursor->rows; row++, at += cursor->pitch, item += cursor->width) {
        TRY(transfer_bytes(thread, cursor->device, is_feeding ? item : at, cursor->device,
                           is_feeding ? at : item, cursor->width));
        oph_code code = stop_check(thread->workspace.stop);
        if (code) return stop_error(thread->workspace.stop, code);
    }
    return NULL;
}

static inline oph_error *feed(const struct cursor *cursor, int64_t iteration) {
    char *at = cursor->first + iteration * cursor->stride;
    if (cursor->rows == 1) {
        cursor->item->tensor.data = at;
        return NULL;
    }
    if (UNLIKELY(cursor->device)) return move_on_device(cursor, at, true);
    for (int64_t row = 0; row < cursor->rows; row++)
        copy_bytes((char *)cursor->item->tensor.data + row * cursor->width,
                   at + row * cursor->pitch, cursor->width);
    return NULL;
}

static oph_error *collect_strings(const struct cursor *cursor, struct slot *output, char *at) {
    const char *from = cursor->item->tensor.data;
    for (int64_t row = 0; cursor->width && row < cursor->rows;
         row++, at += cursor->pitch, from += cursor->width) {
        memcpy(at, from, cursor->width);
        TRY(slot_keep_strings(output, (oph_string *)at, cursor->width / sizeof(oph_string)));
    }
    return NULL;
}

static inline oph_error *collect(const struct cursor *cursor, struct slot *output,
                                 int64_t iteration) {
    char *at = cursor->first + iteration * cursor->stride;
    const char *from = cursor->item->tensor.data;
    if (UNLIKELY(cursor->item->is_blank)) return NULL;
    if (UNLIKELY(!cursor->is_bytewise))
        return cursor->device ? move_on_device(cursor, at, false)
                              : collect_strings(cursor, output, at);
    for (int64_t row = 0; row < cursor->rows; row++, at += cursor->pitch, from += cursor->width)
        copy_bytes(at, from, cursor->width);
    return NULL;
}

static oph_error *run_iterations(const struct scan *scan, struct scan_part *part, int64_t begin,
                                 int64_t end) {
    struct frame *body = part->body;
    const struct cursor *sequences = part->cursors;
    const struct cursor *stacks = sequences + scan->feeds;
    const bool uses_devices = body->plan->uses_devices;
    uint64_t checked = body->changes - 1;
    for (int64_t iteration = begin; iteration < end && !scan->cancelled; iteration++) {
        for (int64_t i = 0; i < scan->feeds; i++) TRY(feed(&sequences[i], iteration));
        oph_error *error = frame_run(body);
        if (UNLIKELY(error)) {
            part->error_has_location = true;
            return error;
        }
        if (UNLIKELY(checked != body->changes)) {
            TRY(fit_results(scan, part, iteration));
            error = declared_check(body);
            part->error_has_location = error != NULL;
            TRY(error);
            checked = body->changes;
        }
        for (int64_t i = 0; i < scan->stacks; i++)
            TRY(collect(&stacks[i], step_output(scan->step, scan->carried + i), iteration));
        TRY(control_carry(body, 0, 0, scan->carried, iteration));
        if (UNLIKELY(uses_devices)) TRY(control_pace(body->thread));
    }
    return NULL;
}

/* ---- In parallel ---- */

static void map_items(void *context, int64_t begin, int64_t end, int64_t index) {
    struct scan *scan = context;
    struct scan_part *part = &scan->step->control->parts[index];
    assert(index < scan->step->control->part_count);
    if (scan->failed) return;
    part->failed_iteration = begin;
    part->error = run_iterations(scan, part, begin + 1, end + 1);
    if (part->error) scan->failed = true;
    if (oph_error_code(part->error) == OPH_CANCELLED) scan->cancelled = true;
}

static bool can_map(const struct scan *scan) {
    const struct step *step = scan->step;
    bool can = !scan->carried && scan->length > 2 && step->control->part_count > 1 &&
               !step->frame->thread->is_observed && !step->planned->bodies[0]->block->is_serial &&
               !step->planned->bodies[0]->uses_devices;
    /* Threads cannot share an output whose strings are copied into one scratch area, nor one that
     * is resized when the first item that is not a blank arrives. */
    for (int64_t i = 0; i < scan->stacks; i++)
        can &= step_output(step, i)->tensor.dtype != OPH_STRING &&
               !step_output(step, i)->planned->variable->may_be_blank;
    return can;
}

static oph_error *start_helper(const struct scan *scan, struct scan_part *part) {
    const struct thread_context *own = scan->step->frame->thread;
    if (!part->body)
        part->thread = (struct thread_context){
            .workspace = {.stop = own->workspace.stop,
                          .scope = own->workspace.scope,
                          .budget = own->workspace.budget,
                          .threads = 1},
            .program = own->program,
            .states = own->states,
            .hints = own->hints,
            .sizes = own->sizes,
        };
    part->thread.sizes_version = own->sizes_version;
    TRY(start(scan, part, &part->thread));
    for (int64_t i = 0; i < scan->stacks; i++) {
        struct cursor *cursor = &part->cursors[scan->feeds + i];
        *cursor = scan->step->control->parts[0].cursors[scan->feeds + i];
        cursor->item = frame_result(part->body, i);
    }
    return NULL;
}

/* Runs every item but the first. Of several errors, that of the earliest part is returned. */
static oph_error *map_rest(struct scan *scan) {
    struct control *control = scan->step->control;
    int64_t threads =
        control->part_count < scan->length - 1 ? control->part_count : scan->length - 1;
    for (int64_t i = 1; i < threads; i++) TRY(start_helper(scan, &control->parts[i]));
    pool_run(control->arena.host->pool, threads, scan->length - 1, 1, map_items, scan);
    struct scan_part *own = control->parts;
    for (int64_t i = 1; i < threads; i++) {
        struct scan_part *helper = &control->parts[i];
        slot_release_held(&helper->thread);
        if (helper->error && (!own->error || helper->failed_iteration < own->failed_iteration)) {
            oph_error *later = own->error;
            own->error = helper->error;
            own->failed_iteration = helper->failed_iteration;
            own->error_has_location = helper->error_has_location;
            helper->error = later;
        }
        oph_error_release(helper->error);
        helper->error = NULL;
        helper->error_has_location = false;
    }
    oph_error *error = own->error;
    own->error = NULL;
    return error;
}

/* ---- The step ---- */

static oph_error *run(struct scan *scan, struct scan_part *part) {
    struct step *step = scan->step;
    TRY(measure(scan));
    TRY(start(scan, part, step->frame->thread));
    if (scan->length) {
        bool may_map = !scan->carried && step->control->part_count > 1;
        TRY(run_iterations(scan, part, 0, may_map ? 1 : scan->length));
        if (may_map)
            TRY(can_map(scan) ? map_rest(scan) : run_iterations(scan, part, 1, scan->length));
    }
    for (int64_t i = 0; i < scan->carried; i++)
        TRY(transfer_copy(step_output(step, i), &part->body->slots[i]));
    for (int64_t i = 0; !scan->length && i < scan->stacks; i++)
        TRY(empty_stack_make(step, step_output(step, scan->carried + i),
                             frame_result(part->body, scan->carried + i)->planned->variable,
                             scan->axes[scan->sequences + i].axis));
    return NULL;
}

oph_error *scan_run(struct step *step) {
    const struct operation *operation = step->planned->operation;
    struct control *control = step->control;
    if (!control->parts) {
        int64_t count = operation->carried_count ? 1 : step->frame->thread->workspace.threads;
        NEED(control->parts = ARENA_NEW(&control->arena, struct scan_part, count));
        control->part_count = count;
    }
    struct scan scan = {
        .step = step,
        .axes = operation->axes,
        .carried = operation->carried_count,
        .sequences = operation->site.input_count - operation->carried_count,
        .feeds = step->planned->bodies[0]->items.count,
        .stacks = operation->site.output_count - operation->carried_count,
    };
    oph_error *error = run(&scan, control->parts);
    step->error_has_location = control->parts->error_has_location;
    control->parts->error_has_location = false;
    return error;
}

void scan_free(struct control *control) {
    for (int64_t i = 0; i < control->part_count; i++) {
        frame_free(control->parts[i].body);
        if (control->parts[i].thread.program) workspace_free(&control->parts[i].thread.workspace);
    }
}
