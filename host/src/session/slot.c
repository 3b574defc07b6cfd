/* Slots: their shapes, their memory, and the strings and resources that they keep. */
#include "session/slot.h"

#include <assert.h>
#include <inttypes.h>

#include "session/frame.h"
#include "session/queue.h"
#include "session/reshape.h"

static void invalidate_consumers(const struct slot *slot) {
    for (int64_t i = 0; slot->planned && i < slot->planned->consumers.count; i++)
        slot->frame->steps[slot->planned->consumers.items[i]].run = reshape_run;
}

void slot_invalidate(const struct slot *slot) {
    if (!slot->planned || slot->planned->producer == NO_INDEX) return;
    struct step *step = &slot->frame->steps[slot->planned->producer];
    if (step->planned->operation->kind == OPERATION_OP) step->run = reshape_run;
}

static oph_error *check_type(const struct slot *slot, const oph_type *given) {
    const struct variable *variable = slot->planned->variable;
    const oph_type *type = &variable->fact.type;
    if ((!type->dtype || type->dtype == given->dtype) &&
        shapes_agree(type->rank, type->dims, given->rank, given->dims))
        return NULL;
    bool is_integer = type->dtype == OPH_HANDLE && given->dtype == OPH_INT64;
    /* An op is to blame only if what it contradicts is its own signature or shape function. */
    bool blames_op = variable->producer && variable->producer->kind == OPERATION_OP &&
                     !variable->relies_on_declaration;
    return error_fault(
        blames_op ? FAULT_SHAPE : NULL, OPH_INVALID_ARGUMENT, "\"%s\" is %s, but %s %s%s",
        *variable->name ? variable->name : "an unnamed output", TYPE_TEXT(given, NULL),
        variable->producer ? "was declared or inferred to be" : "must be",
        TYPE_TEXT(type, &slot->frame->thread->program->symbols),
        is_integer ? "; a plain integer is never taken for a handle" : "");
}

oph_error *slot_change_shape(struct slot *slot, oph_dtype dtype, int32_t rank,
                             const int64_t *shape) {
    size_t bytes = 0;
    TRY(shape_bytes(dtype, rank, shape, &bytes));
    oph_type type = type_make(dtype, rank, shape);
    if (slot->planned) TRY(check_type(slot, &type));
    if (rank > SMALL_RANK && !slot->large_shape)
        NEED(slot->large_shape = ARENA_NEW(&slot->frame->arena, int64_t, OPH_MAX_RANK));
    int64_t *kept = rank > SMALL_RANK ? slot->large_shape : slot->small_shape;
    for (int32_t i = 0; i < rank; i++) kept[i] = shape[i];
    slot->tensor.shape = kept;
    slot->tensor.rank = rank;
    slot->tensor.dtype = dtype;
    slot->bytes = bytes;
    slot->frame->changes++;
    invalidate_consumers(slot);
    return NULL;
}

void slot_set_source(struct slot *slot, oph_value *source) {
    if (slot->source != source) invalidate_consumers(slot);
    slot->source = source;
}

/* The slot is about to be written, so no user of its buffer is live, and nothing need be kept. */
static oph_error *renew_shared_buffer(const struct slot *slot, size_t capacity) {
    struct shared_buffer *shared = slot->shared;
    struct device *device = slot_device(slot);
    oph_error *error =
        device ? queue_renew_buffer(slot->frame->thread, device, &shared->buffer, capacity)
               : buffer_replace(&shared->buffer, slot_budget(slot), capacity, 0);
    for (struct slot *user = shared->users; user; user = user->next_user) {
        if (user->derivations) continue; /* it points at a derived weight instead */
        user->tensor.data = error ? NULL : shared->buffer.storage->data;
        if (error) slot_invalidate(user);
    }
    return error;
}

oph_error *slot_no_memory(int64_t output) {
    return error_new(OPH_OUT_OF_MEMORY, "the embedder gave no memory for output %" PRId64, output);
}

static oph_error *use_destination(struct slot *slot) {
    const struct destination *destination = slot->destination;
    const oph_tensor *tensor = &slot->tensor;
    if (!destination->is_bound) {
        const struct thread_context *thread = slot->frame->thread;
        slot->tensor.data = thread->allocate_output(thread->user_data, destination->output, tensor);
        return tensor->data || !slot->bytes ? NULL : slot_no_memory(destination->output);
    }
    slot->tensor.data = destination->bound.data;
    if (slot_has_shape(slot, destination->bound.dtype, destination->bound.rank,
                       destination->bound.shape))
        return NULL;
    oph_type ours = type_of(tensor);
    oph_type theirs = type_of(&destination->bound);
    slot_invalidate(slot);
    return error_new(OPH_INVALID_ARGUMENT,
                     "output %" PRId64 " is %s, but the buffer bound to it is %s",
                     destination->output, TYPE_TEXT(&ours, NULL), TYPE_TEXT(&theirs, NULL));
}

oph_error *slot_assign_buffer(struct slot *slot) {
    oph_dtype dtype = slot->tensor.dtype;
    slot->is_pending = false;
    if (slot->destination && (slot->destination->is_bound || dtype_is_plain(dtype)))
        return use_destination(slot);
    if (!dtype_is_plain(dtype) && !tensor_is_on_host(&slot->tensor))
        return error_new(OPH_UNSUPPORTED,
                         "\"%s\" is a %s, which cannot be on a device; declare its type",
                         slot->planned->variable->name, oph_dtype_name(dtype));
    assert(slot->shared);
    const struct buffer *buffer = &slot->shared->buffer;
    if (buffer->storage && buffer->capacity >= slot->bytes)
        slot->tensor.data = buffer->storage->data;
    else
        TRY(renew_shared_buffer(slot, slot->bytes));
    if (dtype == OPH_HANDLE) *(oph_resource **)slot->tensor.data = NULL;
    if (dtype != OPH_STRING) return NULL;
    scratch_reset(&slot->strings, slot_budget(slot));
    for (size_t i = 0; i < slot->bytes / sizeof(oph_string); i++)
        oph_strings(&slot->tensor)[i] = (oph_string){"", 0};
    return NULL;
}

oph_error *slot_resize(struct slot *slot, oph_dtype dtype, int32_t rank, const int64_t *shape) {
    TRY(slot_set_shape(slot, dtype, rank, shape));
    return slot_assign_buffer(slot);
}

void slot_unshare(struct slot *slot) {
    const struct buffer *buffer = &slot->shared->buffer;
    if (!buffer->storage) return;
    if (owner_is_sole(&buffer->storage->owner) && !device_storage_is_exported(buffer->storage))
        return;
    assert(slot->shared->users == slot && !slot->next_user); /* a result has a buffer to itself */
    /* The producer allocates anew, once it knows the size of this run's result. */
    buffer_free(&slot->shared->buffer, slot_budget(slot));
    slot_invalidate(slot);
}

oph_error *slot_keep_strings(struct slot *slot, oph_string *strings, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (strings[i].length < 0 || (strings[i].length && !strings[i].data) ||
            __builtin_add_overflow(total, (size_t)strings[i].length + 1, &total))
            return error_fault(FAULT_STRING, OPH_INVALID_ARGUMENT,
                               "a string has length %" PRId64 "%s", strings[i].length,
                               strings[i].data ? "" : " and no data");
    void *memory = NULL;
    TRY(scratch_allocate(&slot->strings, slot_budget(slot), total, &memory));
    char *at = memory;
    for (size_t i = 0; i < count; i++) {
        copy_bytes(at, strings[i].data, (size_t)strings[i].length);
        strings[i].data = at;
        at += strings[i].length;
        *at++ = '\0';
    }
    return NULL;
}

void slot_hold(struct slot *slot, oph_resource *resource) {
    assert(slot->tensor.dtype == OPH_HANDLE);
    struct thread_context *thread = slot->frame->thread;
    /* A kernel that uses the old resource may still be queued. */
    if (UNLIKELY(thread->queues) && slot->held) thread->device_error = queue_drain_all(thread);
    resource_release(slot->held, HOLDER_RUN);
    *(oph_resource **)slot->tensor.data = slot->held = resource;
    if (slot->is_holding) return;
    slot->is_holding = true;
    slot->next_holding = thread->holding;
    thread->holding = slot;
}

void slot_release_held(struct thread_context *thread) {
    for (struct slot *slot; (slot = thread->holding);) {
        thread->holding = slot->next_holding;
        slot->is_holding = false;
        resource_release(slot->held, HOLDER_RUN);
        slot->held = NULL;
    }
}

oph_error *slot_copy(struct slot *slot, const struct slot *source) {
    const oph_tensor *tensor = &source->tensor;
    TRY(slot_resize(slot, tensor->dtype, tensor->rank, tensor->shape));
    copy_bytes(slot->tensor.data, tensor->data, slot->bytes);
    if (tensor->dtype == OPH_STRING)
        return slot_keep_strings(slot, slot->tensor.data, slot->bytes / sizeof(oph_string));
    if (tensor->dtype == OPH_HANDLE) {
        resource_retain(handle_of(tensor), HOLDER_RUN);
        slot_hold(slot, handle_of(tensor));
    }
    return NULL;
}
