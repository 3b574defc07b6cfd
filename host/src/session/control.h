/* The steps for If, Loop and Scan, and what the three share. */
#ifndef OPHOST_SESSION_CONTROL_H
#define OPHOST_SESSION_CONTROL_H

#include "session/frame.h"
#include "session/transfer.h"

/* Made when the step first runs. */
struct control {
    struct arena arena;
    struct frame *bodies[2];
    struct scan_part *parts; /* of Scan: one for each thread */
    int64_t part_count;
    struct program *program; /* of an op's definition; see session/deferred.h */
    struct store *store;     /* of a packing on a device; see session/pack.c */
};

MUST_USE oph_error *control_create(struct step *step);
oph_code control_run(oph_call *base);
void control_free(struct step *step);

/* The first temporaries of a loop's frame hold its carried values, two for each, used in turn: a
 * body may pass one carried value on as another, so the old ones must last until all the new are
 * written. */
static inline int64_t carried_temporary_count(const struct operation *operation) {
    return 2 * operation->carried_count;
}

/* Creates the frame of a body unless it exists, and binds the values that it captures. */
MUST_USE oph_error *control_enter(const struct step *step, int body, struct thread_context *thread,
                                  int64_t temporary_count, struct frame **inout_frame);

static inline void control_place_like(struct slot *slot, const struct slot *other) {
    slot->tensor.device_type = other->tensor.device_type;
    slot->tensor.device_index = other->tensor.device_index;
}

/* Copies a carried value whose shape has changed, or that is not numbers in host memory. */
MUST_USE oph_error *control_keep(struct slot *temporary, const struct slot *result);

/* After each step of a loop that uses devices. The host runs ahead of them, so a run with a
 * deadline waits for them now and then, or it would end long after that. */
MUST_USE oph_error *control_pace(struct thread_context *thread);

/* Hands `count` of a body's results to its inputs for the next iteration. All are copied before any
 * input changes, since a result may be one of the inputs. One that is passed on as it is stays. */
MUST_USE static inline oph_error *control_carry(struct frame *body, int64_t first_input,
                                                int64_t first_result, int64_t count,
                                                int64_t iteration) {
    struct slot *inputs = body->slots + first_input;
    struct slot *temporaries = body->temporaries + (iteration & 1) * count;
    for (int64_t i = 0; i < count; i++) {
        const struct slot *result = frame_result(body, first_result + i);
        const oph_tensor *tensor = &result->tensor;
        if (result == &inputs[i]) continue;
        if (UNLIKELY(!slot_has_shape(&temporaries[i], tensor->dtype, tensor->rank, tensor->shape) ||
                     !temporaries[i].is_bytewise))
            TRY(control_keep(&temporaries[i], result));
        else
            copy_bytes(temporaries[i].tensor.data, tensor->data, result->bytes);
    }
    for (int64_t i = 0; i < count; i++)
        if (frame_result(body, first_result + i) != &inputs[i])
            TRY(slot_bind(&inputs[i], &temporaries[i].tensor));
    return NULL;
}

/* A blank stands for a value that a gradient would need from a branch which was not taken. It has
 * the shape [0], or [steps, ..., 0] as a stack of blanks, and nothing reads it. In a stack with
 * other items it takes their shape (as zeros, in host memory), so the branch may change from step
 * to step. */
static inline void control_set_blank(struct slot *slot, bool is_blank) {
    slot->frame->changes += slot->is_blank != is_blank;
    slot->is_blank = is_blank;
}

/* Says whether the stack must start again in the shape of `item`, since it has only blanks so far.
 * It is an error if the item does not go with those before it. */
MUST_USE oph_error *control_fit_item(const struct slot *item, int64_t iteration,
                                     const oph_type *before, bool were_blank,
                                     bool *out_starts_again);

/* Sizes `output` as `length` items like `item`, stacked along `axis`; and gives that axis. */
MUST_USE oph_error *control_size_stack(struct slot *output, const oph_tensor *item,
                                       const char *name, int64_t axis, int64_t length,
                                       int32_t *out_axis);

/* The error for an item that is not like the first, or a state that is not like the last. */
COLD MUST_USE NON_NULL oph_error *control_changed(const struct slot *item, int64_t iteration,
                                                  const oph_type *before);

#endif
