/* The steps that run kernels: inferring when shapes change, and the care that some need each time.
 */
#include <inttypes.h>

#include "op/load.h"
#include "session/queue.h"

/* Why a step cannot be a bare call of its kernel. */
enum {
    CARE_ALIAS = 1,     /* output 0 follows input 0 */
    CARE_CONTENTS = 2,  /* its shapes depend on the contents of inputs */
    CARE_RESOURCES = 4, /* it takes resources, to be checked and perhaps locked */
    CARE_STATE = 8,     /* its state must be locked */
    CARE_OUTPUTS = 16,  /* an output is placed in each run, or holds strings or a handle */
    CARE_DEVICE = 32,   /* its kernel queues work on a device */
};

/* Inputs that decide shapes are small. If they are larger than this, the step infers each time. */
enum { CONTENTS_LIMIT = 512 };

static const struct signature *signature_of(const struct step *step) {
    return &step->call.site->op->signature;
}

static struct node_state *state_of(const struct step *step) {
    return &step->frame->lane->states[step->planned->operation->state_index];
}

/* ---- What kernels ask of their outputs ---- */

static oph_error *allocate_output(struct call *call, int64_t output, int32_t rank,
                                  const int64_t *shape) {
    struct slot *slot = step_output(step_of(&call->base), output);
    if (slot->is_dynamic) return slot_resize(slot, slot->tensor.dtype, rank, shape);
    size_t bytes = 0;
    TRY(shape_bytes(slot->tensor.dtype, rank, shape, &bytes));
    if (shape_equal(&slot->tensor, rank, shape)) return NULL;
    return error_fault(
        FAULT_SHAPE, OPH_INVALID_ARGUMENT, "the kernel gives %s the shape %s, but %s was inferred",
        ARGUMENT_TEXT(&call->site->op->signature.outputs, output), SHAPE_TEXT(rank, shape, NULL),
        SHAPE_TEXT(slot->tensor.rank, slot->tensor.shape, NULL));
}

static void keep_resource(struct call *call, int64_t output, oph_resource *resource) {
    slot_hold(step_output(step_of(&call->base), output), resource);
}

static oph_error *device_scratch(struct call *call, size_t bytes, void **out_memory) {
    struct step *step = step_of(&call->base);
    oph_error *error = queue_scratch(step->frame->lane, step->queue, bytes, out_memory);
    step->queue->is_busy = true;
    return error;
}

oph_error *step_init(struct step *step) {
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

void step_free(struct step *step) {
    if (step->replica) owner_release(&step->replica->owner);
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
        pthread_rwlock_unlock(&resource->lock);
}

static oph_error *enter_resources(const struct step *step, bool *out_locked) {
    const struct argument_list *inputs = &signature_of(step)->inputs;
    for (int64_t i = 0; i < step->call.base.input_count; i++) {
        const struct slot *slot = step_input(step, i);
        if (!slot || slot->tensor.dtype != OPH_HANDLE) continue;
        TRY(check_resource(inputs, i, handle_of(&slot->tensor)));
        if (UNLIKELY(*handle_of(&slot->tensor)->device)) TRY(check_resource_device(step, i));
        *out_locked |= resource_needs_lock(handle_of(&slot->tensor));
    }
    bool writes = false;
    for (oph_resource *resource = NULL;
         *out_locked && (resource = next_to_lock(step, resource, &writes));) {
        if (!(writes ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&resource->lock)) continue;
        unlock_resources(step, resource);
        return error_new(OPH_INVALID_ARGUMENT,
                         "its %s is being changed by the kernel that started this run",
                         resource->type->descriptor.name);
    }
    return NULL;
}

/* ---- Outputs ---- */

static bool output_needs_care(const struct slot *slot) {
    return slot->is_dynamic || !dtype_is_plain(slot->tensor.dtype) ||
           (slot->destination && !slot->destination->is_bound);
}

static oph_error *open_outputs(const struct step *step) {
    for (int64_t i = step->cares & CARE_ALIAS; i < step->call.base.output_count; i++) {
        struct slot *slot = step_output(step, i);
        if (!slot || !output_needs_care(slot)) continue;
        slot->is_pending = true;
        slot->tensor.data = NULL;
        if (!slot->is_dynamic) TRY(slot_place(slot));
    }
    return NULL;
}

static oph_error *settle_handle(const struct step *step, int64_t output, struct slot *slot) {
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

static oph_error *settle_outputs(const struct step *step) {
    for (int64_t i = step->cares & CARE_ALIAS; i < step->call.base.output_count; i++) {
        struct slot *slot = step_output(step, i);
        if (!slot) continue;
        if (slot->is_pending)
            return error_fault(FAULT_UNWRITTEN, OPH_FAILED,
                               "the shape of %s depends on the data, but the kernel did not call "
                               "oph_allocate_output",
                               ARGUMENT_TEXT(&signature_of(step)->outputs, i));
        if (slot->tensor.dtype == OPH_STRING)
            TRY(slot_keep_strings(slot, slot->tensor.data, slot->bytes / sizeof(oph_string)));
        if (slot->tensor.dtype == OPH_HANDLE) TRY(settle_handle(step, i, slot));
    }
    return NULL;
}

/* ---- Ways to run ---- */

static oph_code run_alias(oph_call *base) {
    struct step *step = step_of(base);
    step_output(step, 0)->tensor.data = step_input(step, 0)->tensor.data;
    return OPH_OK;
}

static oph_code run_on_device(struct step *step) {
    const struct device *device = step->queue->device;
    int64_t saved = 0;
    oph_code code = call_fail(&step->call, device_enter(device, &saved));
    if (code) return code;
    /* Also set before, since the kernel may queue work and then have a buffer grow. */
    step->queue->is_busy = true;
    code = step->compute(&step->call.base);
    step->queue->is_busy = true;
    oph_code left = call_fail(&step->call, device_leave(device, saved));
    return code ? code : left;
}

/* Strings and handles are settled under the locks, since they may point into what those guard. */
static oph_code run_with_care(oph_call *base) {
    struct step *step = step_of(base);
    uint32_t cares = step->cares;
    if (cares & CARE_ALIAS) run_alias(base);
    if (!step->compute) return OPH_OK;
    bool locked = false;
    oph_error *error = cares & CARE_OUTPUTS ? open_outputs(step) : NULL;
    if (!error && cares & CARE_RESOURCES) error = enter_resources(step, &locked);
    if (UNLIKELY(error)) return call_fail(&step->call, error);
    if (cares & CARE_STATE) pthread_mutex_lock(&state_of(step)->lock);
    oph_code code = cares & CARE_DEVICE ? run_on_device(step) : step->compute(base);
    if (!code && cares & CARE_OUTPUTS) code = call_fail(&step->call, settle_outputs(step));
    if (cares & CARE_STATE) pthread_mutex_unlock(&state_of(step)->lock);
    if (locked) unlock_resources(step, NULL);
    return code;
}

/* An input whose contents the shape function read, and which can change; or NULL. */
static const struct slot *deciding_input(const struct step *step, int64_t input) {
    const struct slot *slot = step_input(step, input);
    return slot && step->contents_read >> (input < 63 ? input : 63) & 1 &&
                   !slot->planned->variable->constant && tensor_is_on_host(&slot->tensor)
               ? slot
               : NULL;
}

static oph_code run_if_contents_same(oph_call *base) {
    struct step *step = step_of(base);
    const char *seen = step->contents;
    for (int64_t i = 0; i < base->input_count; i++) {
        const struct slot *slot = deciding_input(step, i);
        if (!slot || !slot->bytes) continue;
        if (memcmp(seen, slot->tensor.data, slot->bytes) != 0) return step_reshape(base);
        seen += slot->bytes;
    }
    return run_with_care(base);
}

static oph_code run_load(oph_call *base) {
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

/* ---- Reshaping ---- */

static oph_error *infer(struct step *step, struct inferring *inferring) {
    struct call *call = &step->call;
    void *memory = NULL;
    TRY(inferring_start(inferring, call, NULL));
    TRY(call_scratch(call, (size_t)call->base.input_count * sizeof(struct fact), &memory));
    struct fact *facts = memory;
    for (int64_t i = 0; i < call->base.input_count; i++) {
        const oph_tensor *tensor = call->base.inputs[i];
        if (!tensor) continue;
        facts[i] = (struct fact){.type = type_of(tensor), .constant = tensor};
        if (!tensor_is_on_host(tensor))
            facts[i].constant = step_input(step, i)->planned->variable->fact.constant;
        if (tensor->dtype == OPH_HANDLE)
            facts[i].type.resource_type = handle_of(tensor)->type->descriptor.name;
        inferring->inputs[i] = &facts[i];
    }
    for (int64_t i = 0; i < call->base.output_count; i++)
        if (step_output(step, i)) TRY(inferring_want(inferring, call, i));
    return inferring_run(inferring, call);
}

static oph_error *shape_alias(struct step *step, const oph_type *type) {
    const oph_tensor *source = &step_input(step, 0)->tensor;
    oph_tensor view = {.rank = type->rank, .dtype = type->dtype, .shape = type->dims};
    size_t bytes = 0;
    if (shape_is_known(type)) TRY(shape_bytes(type->dtype, type->rank, type->dims, &bytes));
    if (shape_is_known(type) && tensor_can_alias(&view, source))
        return slot_set_shape(step_output(step, 0), type->dtype, type->rank, type->dims);
    oph_type given = type_of(source);
    return error_fault(FAULT_SHAPE, OPH_INVALID_ARGUMENT,
                       "its output is the bytes of its input, but %s cannot be seen as %s",
                       TYPE_TEXT(&given, NULL), TYPE_TEXT(type, NULL));
}

static oph_error *shape_output(struct step *step, int64_t output, const oph_type *type) {
    struct slot *slot = step_output(step, output);
    if (!type->dtype)
        return error_fault(FAULT_SHAPE, OPH_INVALID_ARGUMENT,
                           "neither the signature nor the shape function gives the type of %s",
                           ARGUMENT_TEXT(&signature_of(step)->outputs, output));
    if (output == 0 && step->cares & CARE_ALIAS) return shape_alias(step, type);
    slot->is_dynamic = !shape_is_known(type);
    if (slot->is_dynamic) {
        /* The kernel may read the type before it allocates. With no rank, any shape is a change. */
        if (slot->tensor.dtype != type->dtype) slot->tensor.rank = OPH_RANK_UNKNOWN;
        slot->tensor.dtype = type->dtype;
    } else {
        TRY(slot_set_shape(slot, type->dtype, type->rank, type->dims));
    }
    if (!output_needs_care(slot) || step->memo) return slot_place(slot);
    step->cares |= CARE_OUTPUTS;
    return NULL;
}

static oph_error *refresh_prepared(struct step *step) {
    const oph_call *base = &step->call.base;
    for (int64_t i = 0; i < base->input_count; i++) {
        oph_value *source = step_input(step, i) ? step_input(step, i)->source : NULL;
        struct prepared **kept = &step->prepared[i];
        if (source == (*kept ? (*kept)->value : NULL)) continue;
        if (*kept) owner_release(&(*kept)->owner);
        *kept = NULL;
        ((const void **)base->prepared)[i] = NULL;
        if (!source) continue;
        if (step->cares & CARE_STATE) pthread_mutex_lock(&state_of(step)->lock);
        oph_error *error =
            prepared_acquire(step->call.site, base->state, base->thread_count, i, source, kept);
        if (step->cares & CARE_STATE) pthread_mutex_unlock(&state_of(step)->lock);
        TRY(error);
        ((const void **)base->prepared)[i] = (*kept)->blob;
    }
    return NULL;
}

/* Copies the inputs that decided the shapes, and says whether comparing with that copy will do. */
static oph_error *remember_contents(struct step *step, bool *out_comparable) {
    size_t total = 0;
    for (int64_t i = 0; i < step->call.base.input_count; i++) {
        const struct slot *slot = deciding_input(step, i);
        if (!slot) continue;
        step->cares |= CARE_CONTENTS;
        *out_comparable =
            dtype_is_plain(slot->tensor.dtype) && slot->bytes <= CONTENTS_LIMIT - total;
        if (!*out_comparable) break;
        if (!step->contents)
            NEED(step->contents = ARENA_NEW(&step->frame->arena, char, CONTENTS_LIMIT));
        copy_bytes(step->contents + total, slot->tensor.data, slot->bytes);
        total += slot->bytes;
    }
    return NULL;
}

static oph_error *join_queue(struct step *step) {
    struct device *device = step->call.site->device;
    TRY(queue_find(step->frame->lane, device, &step->queue));
    step->cares |= CARE_DEVICE;
    step->call.base.stream = step->queue->stream;
    step->call.base.device_index = device->index;
    return NULL;
}

static oph_error *reshape(struct step *step) {
    const struct site *site = step->call.site;
    step->cares = (op_has(site->op, OPH_OP_ALIASES_INPUT) ? CARE_ALIAS : 0) |
                  (op_is_serial(site->op) ? CARE_STATE : 0);
    for (int64_t i = 0; i < site->input_count; i++)
        if (argument_at(&signature_of(step)->inputs, i)->resource) step->cares |= CARE_RESOURCES;
    struct inferring inferring;
    TRY(infer(step, &inferring));
    struct compute compute;
    TRY(site_choose_kernel(site, inferring_dtype(&inferring, site), &compute));
    call_use_kernel(&step->call, compute);
    step->compute = compute.run;
    if (site->device && step->compute) TRY(join_queue(step));
    for (int64_t i = 0; i < site->output_count; i++)
        if (inferring.outputs[i]) TRY(shape_output(step, i, &inferring.outputs[i]->fact.type));
    if (step->prepared) TRY(refresh_prepared(step));
    step->contents_read = inferring.contents_read;
    bool comparable = true;
    if (step->contents_read) TRY(remember_contents(step, &comparable));

    if (step->memo)
        step->run = run_load;
    else if (step->cares & CARE_CONTENTS)
        step->run = comparable ? run_if_contents_same : step_reshape;
    else if (step->cares == CARE_ALIAS && !step->compute)
        step->run = run_alias;
    else
        step->run = step->cares ? run_with_care : step->compute;
    return NULL;
}

oph_code step_reshape(oph_call *base) {
    struct step *step = step_of(base);
    step->run = step_reshape;
    oph_error *error = reshape(step);
    if (error) return call_fail(&step->call, error);
    /* The kernel starts with all of the scratch memory, as it will from now on. */
    step->call.workspace->round++;
    return step->memo ? run_load(base) : run_with_care(base);
}
