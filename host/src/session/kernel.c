/* Running a kernel's step that needs more than the bare call. */
#include "session/kernel.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "op/load.h"
#include "op/prepared.h"
#include "resource/container.h"
#include "session/flight.h"
#include "session/queue.h"

/* ---- What kernels ask of their outputs ---- */

oph_error *kernel_confirm_output(struct call *call, int64_t output, int32_t rank,
                                 const int64_t *shape) {
    const oph_tensor *tensor = call->base.outputs[output];
    size_t bytes = 0;
    TRY(shape_bytes(tensor->dtype, rank, shape, &bytes));
    if (shape_equal(tensor, rank, shape)) return NULL;
    return error_fault(
        FAULT_SHAPE, OPH_INVALID_ARGUMENT, "the kernel gives %s the shape %s, but %s was inferred",
        ARGUMENT_TEXT(&call->site->op->signature.outputs, output), SHAPE_TEXT(rank, shape, NULL),
        SHAPE_TEXT(tensor->rank, tensor->shape, NULL));
}

static oph_error *allocate_output(struct call *call, int64_t output, int32_t rank,
                                  const int64_t *shape) {
    struct slot *slot = step_output(step_of(&call->base), output);
    /* A dynamic slot starts with a negative rank, so slot_resize would let the same one pass. */
    if (!slot->is_dynamic || rank < 0) return kernel_confirm_output(call, output, rank, shape);
    return slot_resize(slot, slot->tensor.dtype, rank, shape);
}

static void keep_resource(struct call *call, int64_t output, oph_resource *resource) {
    slot_hold(step_output(step_of(&call->base), output), resource);
}

static oph_error *device_scratch(struct call *call, size_t bytes, void **out_memory) {
    struct step *step = step_of(&call->base);
    oph_error *error = queue_scratch(step->frame->thread, step->queue, bytes, out_memory);
    step->queue->is_busy = true;
    return error;
}

oph_error *kernel_init(struct step *step) {
    static const struct call_outputs hooks = {allocate_output, keep_resource, device_scratch};
    const struct op *op = step->call.site->op;
    struct arena *arena = &step->frame->arena;
    int64_t input_count = step->call.base.input_count;
    step->call.outputs = &hooks;
    NEED(step->call.base.prepared = ARENA_NEW(arena, const void *, input_count));
    if (op_has(op, OPH_OP_PREPARES) && !step->call.site->device)
        NEED(step->prepared = ARENA_NEW(arena, struct prepared *, input_count));
    if (op_has(op, OPH_OP_LOADS_RESOURCE))
        NEED(step->memo = ARENA_NEW(arena, struct shared_memo, 1));
    if (op_has(op, OPH_OP_HAS_STATE)) step->call.base.state = state_of(step)->state;
    return NULL;
}

void kernel_free(struct step *step) {
    for (int64_t i = 0; step->prepared && i < step->call.base.input_count; i++)
        if (step->prepared[i]) owner_release(&step->prepared[i]->owner);
}

/* ---- Resources ---- */

static oph_error *check_resource(const struct argument_list *list, int64_t position,
                                 const oph_resource *resource) {
    const struct resource_type *expected = argument_at(list, position)->resource;
    if (!expected || resource->type == expected) return NULL;
    const oph_resource_type *ours = &expected->descriptor;
    const oph_resource_type *theirs = &resource->type->descriptor;
    if (strcmp(ours->name, theirs->name) != 0)
        return error_new(OPH_INVALID_ARGUMENT, "%s is resource<%s>, but must be resource<%s>",
                         ARGUMENT_TEXT(list, position), theirs->name, ours->name);
    if (resource->type->worker != expected->worker)
        return resource_elsewhere(ARGUMENT_TEXT(list, position), resource->type->worker,
                                  expected->worker);
    if (ours->version == theirs->version) return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "%s is a %s of layout version %" PRId64 ", but the op needs version %" PRId64
                     "; load the resource again",
                     ARGUMENT_TEXT(list, position), ours->name, theirs->version, ours->version);
}

static oph_error *check_resource_device(const struct step *step, int64_t input) {
    const struct argument_list *inputs = &signature_of(step)->inputs;
    const char *theirs = handle_of(&step_input(step, input)->tensor)->device;
    const char *ours = device_name(step->call.site->device);
    if (!argument_at(inputs, input)->resource || strcmp(theirs, ours) == 0) return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "%s belongs to %s, but the node runs on %s; place both on one device",
                     ARGUMENT_TEXT(inputs, input), theirs, ours);
}

/* The resource to be locked that has the lowest address above `after`, or NULL. Taking them in that
 * order rules out deadlock, and takes one that is passed twice only once. */
static oph_resource *next_to_lock(const struct step *step, const oph_resource *after,
                                  bool *out_writes) {
    oph_resource *next = NULL;
    for (int64_t i = 0; i < step->call.base.input_count; i++) {
        const struct argument *argument = argument_at(&signature_of(step)->inputs, i);
        if (!argument->resource || !step_input(step, i)) continue;
        if (argument->resource->descriptor.flags & OPH_RESOURCE_THREAD_SAFE) continue;
        oph_resource *resource = handle_of(&step_input(step, i)->tensor);
        if (!resource_needs_lock(resource) || (uintptr_t)resource <= (uintptr_t)after ||
            (next && (uintptr_t)resource > (uintptr_t)next))
            continue;
        *out_writes =
            argument_has(argument, OPH_ARGUMENT_MUTABLE) || (resource == next && *out_writes);
        next = resource;
    }
    return next;
}

/* Unlocks those below `end`, or all for NULL. */
static void unlock_resources(const struct step *step, const oph_resource *end) {
    bool writes = false;
    for (oph_resource *resource = NULL; (resource = next_to_lock(step, resource, &writes)) != end;)
        kernel_lock_release(&resource->lock);
}

static oph_error *lock_resources(const struct step *step, bool *out_locked) {
    const struct argument_list *inputs = &signature_of(step)->inputs;
    for (int64_t i = 0; i < step->call.base.input_count; i++) {
        const struct slot *slot = step_input(step, i);
        if (!slot || slot->tensor.dtype != OPH_HANDLE) continue;
        TRY(check_resource(inputs, i, handle_of(&slot->tensor)));
        if (UNLIKELY(*handle_of(&slot->tensor)->device)) TRY(check_resource_device(step, i));
        *out_locked |= resource_needs_lock(handle_of(&slot->tensor));
        if (!argument_has(argument_at(inputs, i), OPH_ARGUMENT_MUTABLE)) continue;
        if (UNLIKELY(handle_of(&slot->tensor)->capture_count))
            TRY(resource_check_not_captured(handle_of(&slot->tensor)));
        resource_note_change(handle_of(&slot->tensor));
    }
    bool writes = false;
    for (oph_resource *resource = NULL;
         *out_locked && (resource = next_to_lock(step, resource, &writes));) {
        const char *obstacle = kernel_lock_acquire(&resource->lock, writes);
        if (!obstacle) continue;
        unlock_resources(step, resource);
        return error_new(OPH_INVALID_ARGUMENT, "its %s %s", resource->type->descriptor.name,
                         obstacle);
    }
    return NULL;
}

/* ---- Outputs ---- */

/* An output that is an alias belongs to its input. */
static int64_t first_own_output(const struct step *step) {
    return step->slow_path_flags & SLOW_PATH_ALIAS ? 1 : 0;
}

static oph_error *reset_outputs(const struct step *step) {
    for (int64_t i = first_own_output(step); i < step->call.base.output_count; i++) {
        struct slot *slot = step_output(step, i);
        if (!slot || !output_is_reset_each_run(slot)) continue;
        slot->is_pending = true;
        slot->tensor.data = NULL;
        if (!slot->is_dynamic) TRY(slot_assign_buffer(slot));
    }
    return NULL;
}

static oph_error *retain_handle(const struct step *step, int64_t output, struct slot *slot) {
    const struct argument_list *outputs = &signature_of(step)->outputs;
    oph_resource *resource = handle_of(&slot->tensor);
    if (!resource)
        return error_fault(FAULT_UNWRITTEN, OPH_FAILED,
                           "the kernel did not set the handle %s; call oph_output_resource",
                           ARGUMENT_TEXT(outputs, output));
    if (resource->host != call_host(&step->call))
        return error_new(OPH_INVALID_ARGUMENT, "the handle %s belongs to another host",
                         ARGUMENT_TEXT(outputs, output));
    if (resource != slot->held) {
        resource_retain(resource, HOLDER_RUN);
        slot_hold(slot, resource);
    }
    return check_resource(outputs, output, resource);
}

static oph_error *keep_outputs(const struct step *step) {
    for (int64_t i = first_own_output(step); i < step->call.base.output_count; i++) {
        struct slot *slot = step_output(step, i);
        if (!slot) continue;
        if (slot->is_pending)
            return error_fault(FAULT_UNWRITTEN, OPH_FAILED,
                               "the shape of %s depends on the data, but the kernel did not call "
                               "oph_allocate_output",
                               ARGUMENT_TEXT(&signature_of(step)->outputs, i));
        if (slot->tensor.dtype == OPH_STRING)
            TRY(slot_keep_strings(slot, slot->tensor.data, slot->bytes / sizeof(oph_string)));
        if (slot->tensor.dtype == OPH_HANDLE) TRY(retain_handle(step, i, slot));
    }
    return NULL;
}

/* ---- Ways to run ---- */

oph_code kernel_run_alias(oph_call *base) {
    struct step *step = step_of(base);
    step_output(step, 0)->tensor.data = step_input(step, 0)->tensor.data;
    return OPH_OK;
}

/* Whether its work must follow that of other such kernels on other streams. A resource that it
 * makes may be taken on one. */
static bool is_serial_on_device(const struct step *step, bool has_locks) {
    const struct flight *flight = step->frame->thread->flight;
    if (flight && flight->is_captured) return false; /* nothing that it takes can change */
    for (int64_t i = 0; i < step->call.base.output_count; i++)
        has_locks |= step_output(step, i) && step_output(step, i)->tensor.dtype == OPH_HANDLE;
    for (int64_t i = 0; i < step->call.base.input_count; i++) {
        const struct slot *slot = step_input(step, i);
        has_locks |= slot && slot->tensor.dtype == OPH_HANDLE && *handle_of(&slot->tensor)->device;
    }
    return has_locks;
}

static oph_code run_on_device(struct step *step, bool has_locks) {
    struct device *device = step->queue->device;
    assert(device == step->call.site->device);
    struct flight *flight = step->frame->thread->flight;
    void *stream = step->call.base.stream = step->queue->stream;
    bool is_serial = is_serial_on_device(step, has_locks);
    int64_t saved = 0;
    oph_error *error = flight ? flight_keep_inputs(flight, step) : NULL;
    if (!error && is_serial) error = device_follow_serial(device, stream);
    oph_code code = call_fail(&step->call, error ? error : device_enter(device, &saved));
    if (code) return code;
    /* The queue is marked twice, since growing a buffer inside the kernel drains it. */
    step->queue->is_busy = true;
    code = step->compute(&step->call.base);
    step->frame->thread->is_device_short = code == OPH_OUT_OF_MEMORY && !step->call.refusal;
    step->queue->is_busy = true;
    oph_code left = call_fail(&step->call, device_leave(device, saved));
    oph_code marked =
        is_serial ? call_fail(&step->call, device_mark_serial(device, stream)) : OPH_OK;
    return code ? code : left ? left : marked;
}

/* Strings are copied and handles retained before the locks are released, since a kernel may give
 * ones that lie in its state or its resource. */
oph_code kernel_run_checked(oph_call *base) {
    struct step *step = step_of(base);
    uint32_t flags = step->slow_path_flags;
    if (flags & SLOW_PATH_ALIAS) kernel_run_alias(base);
    if (!step->compute) return OPH_OK;
    bool locked = false;
    oph_error *error = flags & SLOW_PATH_OUTPUTS ? reset_outputs(step) : NULL;
    if (!error && flags & SLOW_PATH_RESOURCES) error = lock_resources(step, &locked);
    if (UNLIKELY(error)) return call_fail(&step->call, error);
    if (flags & SLOW_PATH_STATE && UNLIKELY(error = state_lock(state_of(step)))) {
        if (locked) unlock_resources(step, NULL);
        return call_fail(&step->call, error);
    }
    oph_code code = flags & SLOW_PATH_DEVICE
                        ? run_on_device(step, locked || flags & SLOW_PATH_STATE)
                        : step->compute(base);
    if (!code && flags & SLOW_PATH_OUTPUTS) code = call_fail(&step->call, keep_outputs(step));
    if (flags & SLOW_PATH_STATE) kernel_lock_release(&state_of(step)->lock);
    if (locked) unlock_resources(step, NULL);
    return code;
}

oph_code kernel_run_load(oph_call *base) {
    struct step *step = step_of(base);
    struct slot *slot = step_output(step, 0);
    /* The session keeps a private resource for as long as any of its runners exists. */
    oph_resource *resource = *(oph_resource **)slot->tensor.data = state_of(step)->resource;
    if (resource) return OPH_OK;
    resource = container_recall(call_host(&step->call), step->memo);
    oph_error *error =
        resource ? NULL : load_site(step->call.site, step->call.workspace, step->memo, &resource);
    if (!error) slot_hold(slot, resource);
    return call_fail(&step->call, error);
}
