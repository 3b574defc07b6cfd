/* A frame: one thread's instance of a plan, with its slots, buffers and prebuilt calls.
 *
 * Running a step is one indirect call. While nothing about it needs the host's attention, that is
 * the kernel itself. When the shape of a slot changes, each step that reads it is pointed at
 * step_reshape instead, which infers, sizes the outputs and points the step back. */
#ifndef OPHOST_SESSION_FRAME_H
#define OPHOST_SESSION_FRAME_H

#include <string.h>

#include "op/prepared.h"
#include "resource/container.h"
#include "session/plan.h"

/* What a session keeps for one of its program's `stateful` operations. */
struct node_state {
    void *state;
    bool has_state;
    pthread_mutex_t lock;
    oph_resource *resource; /* a private one */
};

struct frame;
struct step;

/* An observer that the host provides. Unlike the embedder's, it sees slots, and can fail a run. */
struct watcher {
    const bool *watched; /* by label */
    /* Before the first step of each frame, and after each step. */
    oph_error *(*enter)(struct watcher *watcher, const struct frame *frame);
    oph_error *(*follow)(struct watcher *watcher, const struct step *step);
    /* After the outermost frame, whatever the outcome. */
    oph_error *(*finish)(struct watcher *watcher, bool succeeded);
    void (*free)(struct watcher *watcher);
};

/* What the frames on one thread of a run share. */
struct lane {
    struct workspace workspace;
    const struct program *program;
    struct node_state *states;
    const int64_t *sizes; /* by symbol, as the model's inputs give them in this run; or negative */
    struct slot *holding; /* the slots that may hold a reference to a resource */
    struct queue *queues;
    oph_error *device_error; /* from a wait that could not fail the run at once */
    bool is_observed;        /* by either of these */
    struct watcher *watcher;
    void (*observe)(void *user_data, const oph_step_info *step);
    void *user_data;
};

/* The size of a dimension in this run, or a negative number if the model's inputs do not say. */
static inline int64_t lane_size_of(const struct lane *lane, oph_dim dim) {
    return dim >= 0 || dim == OPH_DIM_UNKNOWN ? dim : lane->sizes[dim - OPH_DIM_UNKNOWN - 1];
}

/* Lets go of the resources that the run held. */
void lane_release(struct lane *lane);

/* Where the embedder wants a result. */
struct destination {
    int64_t output;
    bool is_bound;
    oph_tensor bound;
    void *(*allocate)(void *user_data, int64_t output, const oph_tensor *like);
    void *user_data;
};

/* A buffer, and the slots that take turns in it. */
struct home {
    struct buffer buffer;
    struct slot *residents;
};

enum { SMALL_RANK = 4 };

/* One value. A slot that is in no plan, which control flow uses to keep a copy, is called a cell.
 */
struct slot {
    oph_tensor tensor; /* first, so that a call's arrays of tensors are arrays of slots too */
    int64_t small_shape[SMALL_RANK];
    size_t bytes;
    const struct destination *destination;
    oph_value *source; /* the constant, or the parameter's value, that it shows; borrowed */

    struct frame *frame;
    const struct planned_slot *planned; /* NULL in a cell */
    struct home *home;
    struct slot *next_resident;
    int64_t *large_shape;
    struct scratch strings;
    oph_resource *held;
    struct slot *next_holding;
    bool is_holding;
    bool is_dynamic; /* its shape is the kernel's to give, in each run */
    bool is_pending; /* and the kernel has yet to give it */
    bool is_blank;   /* see session/control.h */
};

struct step {
    oph_code (*run)(oph_call *call);
    struct call call;
    struct frame *frame;
    const struct planned_step *planned;

    /* Of a kernel. */
    oph_code (*compute)(oph_call *call);
    uint32_t cares;
    uint64_t contents_read;
    char *contents; /* what the shape function saw of those inputs */
    struct prepared **prepared;
    struct shared_memo *memo;
    struct queue *queue; /* on a device */

    /* Of a copy. */
    struct prepared *replica;
    bool has_copied;

    /* Of control flow. */
    struct control *control;
    bool error_has_location;
};

struct frame {
    struct step *steps;
    struct step *end;
    struct lane *lane;
    uint64_t changes; /* counts the changes of shape in its slots */
    struct slot *slots;
    struct slot *cells;

    struct arena arena;
    const struct plan *plan;
    struct home *homes;
    int64_t cell_count;
    int64_t depth;
};

MUST_USE oph_error *frame_create(const struct plan *plan, struct lane *lane, int64_t cell_count,
                                 int64_t depth, struct frame **out_frame);
void frame_free(struct frame *frame);

/* Frees the buffers and the frames of bodies. The next run makes what it needs again. */
void frame_trim(struct frame *frame);

static inline struct slot *frame_result(const struct frame *frame, int64_t index) {
    return &frame->slots[frame->plan->results.items[index]];
}

/* The error of a step that returned `code`, with its location. */
COLD MUST_USE NON_NULL oph_error *step_error(struct step *step, oph_code code);
MUST_USE oph_error *frame_run_observed(struct frame *frame);

MUST_USE static inline oph_error *frame_run(struct frame *frame) {
    struct lane *lane = frame->lane;
    struct stop *stop = lane->workspace.stop;
    lane->workspace.round++;
    if (UNLIKELY(lane->is_observed)) return frame_run_observed(frame);
    for (struct step *step = frame->steps, *end = frame->end;; step++) {
        oph_code code = stop_check(stop);
        if (UNLIKELY(code)) return stop_error(stop, code);
        if (step == end) return NULL;
        code = step->run(&step->call.base);
        if (UNLIKELY(code)) return step_error(step, code);
    }
}

/* ---- Steps ---- */

static inline struct step *step_of(oph_call *base) {
    return CONTAINER_OF(base, struct step, call.base);
}

/* NULL for an argument that is absent. */
static inline struct slot *step_input(const struct step *step, int64_t index) {
    return (struct slot *)step->call.base.inputs[index];
}
static inline struct slot *step_output(const struct step *step, int64_t index) {
    return (struct slot *)step->call.base.outputs[index];
}

/* Starting a kernel's step, letting go of what it holds, and running it after shapes have changed.
 */
MUST_USE oph_error *step_init(struct step *step);
void step_free(struct step *step);
oph_code step_reshape(oph_call *base);

/* In control.c: the same for control flow. */
oph_code control_run(oph_call *base);
void control_free(struct step *step);

/* ---- Slots ---- */

/* Checks a new type and shape against what was inferred, and tells the steps that read the slot. */
MUST_USE oph_error *slot_change_shape(struct slot *slot, oph_dtype dtype, int32_t rank,
                                      const int64_t *shape);

static inline bool slot_has_shape(const struct slot *slot, oph_dtype dtype, int32_t rank,
                                  const int64_t *shape) {
    return slot->tensor.dtype == dtype && shape_equal(&slot->tensor, rank, shape);
}

MUST_USE static inline oph_error *slot_set_shape(struct slot *slot, oph_dtype dtype, int32_t rank,
                                                 const int64_t *shape) {
    return slot_has_shape(slot, dtype, rank, shape) ? NULL
                                                    : slot_change_shape(slot, dtype, rank, shape);
}

/* Shows a dense tensor that lies elsewhere. */
MUST_USE static inline oph_error *slot_bind(struct slot *slot, const oph_tensor *tensor) {
    slot->tensor.data = tensor->data;
    return slot_set_shape(slot, tensor->dtype, tensor->rank, tensor->shape);
}

/* Says which constant or parameter value the slot shows, if any. */
void slot_set_source(struct slot *slot, oph_value *source);

/* Finds memory for the slot's shape, at its destination or else in its home. Strings start empty,
 * a handle starts NULL, and numbers are undefined. */
MUST_USE oph_error *slot_place(struct slot *slot);
MUST_USE oph_error *slot_resize(struct slot *slot, oph_dtype dtype, int32_t rank,
                                const int64_t *shape);

/* Makes the producer of the slot infer and place it again. */
void slot_invalidate(const struct slot *slot);

/* Copies the bytes of `count` string elements into the slot's own memory, and points them there. */
MUST_USE oph_error *slot_keep_strings(struct slot *slot, oph_string *strings, size_t count);

/* Sets a handle slot, which takes over a reference that the run holds. */
void slot_hold(struct slot *slot, oph_resource *resource);

/* Gives up the storage of a slot that has a home to itself, if someone else still uses it. */
void slot_unshare(struct slot *slot);

/* memcpy, without the call for the sizes that loops over scalars and small vectors have. */
static inline void copy_bytes(void *to, const void *from, size_t bytes) {
    if (bytes >= 4 && bytes <= 8) {
        memcpy(to, from, 4);
        memcpy((char *)to + bytes - 4, (const char *)from + bytes - 4, 4);
    } else if (bytes > 8 && bytes <= 16) {
        memcpy(to, from, 8);
        memcpy((char *)to + bytes - 8, (const char *)from + bytes - 8, 8);
    } else if (bytes) {
        memcpy(to, from, bytes);
    }
}

/* Makes the slot a copy of another, with strings and a reference of its own. */
MUST_USE oph_error *slot_assign(struct slot *slot, const struct slot *source);

#endif
