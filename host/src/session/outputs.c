/* A runner's outputs: binding, delivering and taking them. */
#include "session/outputs.h"

#include "session/queue.h"
#include "session/session.h"
#include "session/transfer.h"

/* A result of this size or more is handed over in its buffer rather than copied. */
enum { SHARED_FROM = 16384 };

/* A copy to a device may only point at an input or at a constant's upload. */
static bool is_written_by_step(const struct slot *slot) {
    if (!slot->shared || !slot->planned->device) return slot->shared;
    return slot->frame->steps[slot->planned->producer].planned->operation->kind != OPERATION_COPY;
}

void outputs_init(oph_runner *runner) {
    bool is_allocated = runner->thread.allocate_output;
    for (int64_t i = 0; i < runner->output_count; i++) {
        struct result *result = &runner->results[i];
        struct slot *slot = result->slot = frame_result(runner->frame, i);
        /* A value may be fetched twice. Its destination marks a slot that is a target already. */
        result->target =
            is_written_by_step(slot) && !slot->destination ? slot : &runner->frame->temporaries[i];
        tensor_set_device(&result->target->tensor, slot->planned->device);
        result->destination.output = i;
        result->target->destination = &result->destination;
        result->handle = (oph_tensor){
            .data = &result->resource, .device_type = OPH_DEVICE_CPU, .dtype = OPH_HANDLE};
        oph_dtype dtype = slot->planned->variable->fact.type.dtype;
        runner->needs_delivery |= dtype == OPH_HANDLE || (is_allocated && result->target != slot);
    }
    for (int64_t i = 0; !is_allocated && i < runner->output_count; i++)
        runner->results[i].target->destination = NULL;
}

/* ---- After a run ---- */

void outputs_note_handles(oph_runner *runner) {
    for (int64_t i = 0; i < runner->output_count; i++)
        runner->needs_delivery |= runner->results[i].slot->tensor.dtype == OPH_HANDLE;
}

oph_error *outputs_deliver(oph_runner *runner) {
    for (int64_t i = 0; i < runner->output_count; i++) {
        struct result *result = &runner->results[i];
        const struct destination *destination = result->target->destination;
        if (result->target != result->slot && destination &&
            (destination->is_bound || dtype_is_plain(result->slot->tensor.dtype)))
            TRY(graph_error(runner->thread.program->graph,
                            transfer_copy(result->target, result->slot)));
    }
    for (int64_t i = 0; i < runner->output_count; i++) {
        struct result *result = &runner->results[i];
        if (result->slot->tensor.dtype != OPH_HANDLE) continue;
        resource_retain(result->resource = handle_of(&result->slot->tensor), HOLDER_RUN);
        runner->holds_values = true;
        runner->is_ready = false;
    }
    return NULL;
}

void outputs_release(oph_runner *runner) {
    for (int64_t i = 0; i < runner->output_count; i++) {
        struct result *result = &runner->results[i];
        struct slot *root = &runner->frame->slots[result->slot->planned->root];
        if (root->shared) slot_unshare(root);
        resource_release(result->resource, HOLDER_RUN);
        result->resource = NULL;
    }
}

/* ---- Binding ---- */

static oph_error *check_buffer(const oph_tensor *tensor) {
    size_t bytes = 0;
    TRY(tensor_check(tensor, &bytes));
    if (dtype_is_plain(tensor->dtype) && (!bytes || tensor_is_dense(tensor))) return NULL;
    return error_new(OPH_INVALID_ARGUMENT, "a bound output must be numeric, dense and aligned");
}

oph_error *outputs_bind(oph_runner *runner, int64_t index, const oph_tensor *tensor) {
    if (outputs_move(runner, index, tensor)) return NULL;
    if (tensor) TRY(check_buffer(tensor));
    if (tensor) TRY(session_check_host_outputs(runner->session));
    struct result *result = &runner->results[index];
    struct destination *destination = &result->destination;
    struct slot *target = result->target;
    destination->is_bound = tensor != NULL;
    if (tensor) {
        for (int32_t i = 0; i < tensor->rank; i++) result->bound_shape[i] = tensor->shape[i];
        destination->bound =
            (oph_tensor){.data = tensor->data ? tensor_start(tensor) : (void *)&no_data,
                         .rank = tensor->rank,
                         .dtype = tensor->dtype,
                         .shape = result->bound_shape};
    }
    target->destination = tensor || runner->thread.allocate_output ? destination : NULL;
    runner->needs_delivery |= target != result->slot;
    slot_invalidate(target);
    return NULL;
}

oph_error *oph_runner_bind_output(oph_runner *runner, int64_t index, const oph_tensor *tensor) {
    REQUIRE(runner);
    TRY(runner_check_index("output", index, runner->output_count));
    TRY(outputs_bind(runner, index, tensor));
    runner->has_outputs = false;
    return NULL;
}

/* ---- Reading ---- */

const oph_tensor *oph_runner_output(const oph_runner *runner, int64_t index) {
    if (!runner || !runner->has_outputs || index < 0 || index >= runner->output_count) return NULL;
    const struct result *result = &runner->results[index];
    if (result->slot->tensor.dtype == OPH_HANDLE) return result->resource ? &result->handle : NULL;
    return result->target->destination && dtype_is_plain(result->slot->tensor.dtype)
               ? &result->target->tensor
               : &result->slot->tensor;
}

/* The storage that a result fills, if nobody else has it yet. */
static struct storage *storage_to_share(const struct slot *slot, const oph_tensor *tensor) {
    const struct shared_buffer *shared = slot->frame->slots[slot->planned->root].shared;
    struct storage *storage = shared ? shared->buffer.storage : NULL;
    bool fits = storage && storage->data == tensor->data &&
                (slot->bytes >= SHARED_FROM || !tensor_is_on_host(tensor)) &&
                shared->buffer.capacity / 2 <= slot->bytes;
    return fits && dtype_is_plain(tensor->dtype) && owner_is_sole(&storage->owner) ? storage : NULL;
}

oph_error *oph_runner_take_output(oph_runner *runner, int64_t index, oph_value **out_value) {
    REQUIRE(out_value);
    *out_value = NULL;
    REQUIRE(runner);
    TRY(runner_check_index("output", index, runner->output_count));
    const oph_tensor *tensor = oph_runner_output(runner, index);
    if (!tensor)
        return error_new(OPH_INVALID_ARGUMENT, "output %" PRId64 " is not there: %s", index,
                         runner->has_outputs ? "its handle has been taken"
                                             : "no run has succeeded since the last binding");
    struct result *result = &runner->results[index];
    if (result->resource) {
        TRY(handle_create(result->resource, out_value));
        resource_release(result->resource, HOLDER_RUN);
        result->resource = NULL;
        return NULL;
    }
    struct storage *storage = storage_to_share(result->slot, tensor);
    struct device *device = thread_device_of(&runner->thread, tensor);
    if (device) TRY(queue_drain_all(&runner->thread));
    if (!storage && device)
        return device_copy_value(runner->arena.host, device, device, tensor, out_value);
    if (!storage) return value_copy(runner->arena.host, tensor, out_value);
    runner->is_ready = false;
    return value_share(runner->arena.host, tensor, &storage->owner, out_value);
}
