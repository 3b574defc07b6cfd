/* Readying a kernel's step for new shapes: inferring, finding memory for its outputs, and choosing
 * how it runs. */
#include "session/reshape.h"

#include <string.h>

#include "op/prepared.h"
#include "session/deferred.h"
#include "session/derived.h"
#include "session/kernel.h"
#include "session/queue.h"

/* ---- Shapes ---- */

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
    const struct operation *operation = step->planned->operation;
    for (int64_t i = 0; i < call->base.output_count; i++)
        if (step_output(step, i) || (operation->kind == OPERATION_CHECK && operation->outputs[i]))
            TRY(inferring_want(inferring, call, i));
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
    if (output == 0 && step->slow_path_flags & SLOW_PATH_ALIAS) return shape_alias(step, type);
    slot->is_dynamic = !shape_is_known(type);
    if (slot->is_dynamic) {
        /* The kernel may read the element type before it allocates. Forgetting the rank makes the
         * shape that it then gives count as a change, so that the slot's readers infer again. */
        if (slot->tensor.dtype != type->dtype) slot->tensor.rank = OPH_RANK_UNKNOWN;
        slot->tensor.dtype = type->dtype;
    } else {
        TRY(slot_set_shape(slot, type->dtype, type->rank, type->dims));
    }
    if (!output_is_reset_each_run(slot) || step->memo) return slot_assign_buffer(slot);
    step->slow_path_flags |= SLOW_PATH_OUTPUTS;
    return NULL;
}

/* ---- Shapes that depend on contents ---- */

/* Inputs that decide shapes are small. If they are larger than this, the step infers each time. */
enum { CONTENTS_LIMIT = 512 };

/* An input whose contents the shape function read, and which can change; or NULL. */
static const struct slot *deciding_input(const struct step *step, int64_t input) {
    const struct slot *slot = step_input(step, input);
    return slot && step->contents_read & contents_bit(input) &&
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
        if (memcmp(seen, slot->tensor.data, slot->bytes) != 0) return reshape_run(base);
        seen += slot->bytes;
    }
    return kernel_run_checked(base);
}

/* Copies the inputs that decided the shapes, and says whether comparing with that copy will do. */
static oph_error *remember_contents(struct step *step, bool *out_comparable) {
    size_t total = 0;
    for (int64_t i = 0; i < step->call.base.input_count; i++) {
        const struct slot *slot = deciding_input(step, i);
        if (!slot) continue;
        step->slow_path_flags |= SLOW_PATH_CONTENTS;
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

/* ---- The step ---- */

static oph_error *refresh_prepared(struct step *step) {
    const oph_call *base = &step->call.base;
    for (int64_t i = 0; i < base->input_count; i++) {
        const struct slot *input = step_input(step, i);
        oph_value *source = input && tensor_is_on_host(&input->tensor) ? input->source : NULL;
        struct prepared **kept = &step->prepared[i];
        if (source == (*kept ? (*kept)->value : NULL)) continue;
        if (*kept) owner_release(&(*kept)->owner);
        *kept = NULL;
        ((const void **)base->prepared)[i] = NULL;
        if (!source) continue;
        if (step->slow_path_flags & SLOW_PATH_STATE) TRY(state_lock(state_of(step)));
        oph_error *error =
            prepared_acquire(step->call.site, base->state, base->thread_count, i, source, kept);
        if (step->slow_path_flags & SLOW_PATH_STATE) kernel_lock_release(&state_of(step)->lock);
        TRY(error);
        ((const void **)base->prepared)[i] = (*kept)->blob;
    }
    return NULL;
}

static oph_error *join_queue(struct step *step) {
    struct device *device = step->call.site->device;
    TRY(queue_find(step->frame->thread, device, &step->queue));
    step->slow_path_flags |= SLOW_PATH_DEVICE;
    step->call.base.device_index = device->index;
    return NULL;
}

static oph_error *reshape(struct step *step) {
    const struct site *site = step->call.site;
    step->slow_path_flags = (op_has(site->op, OPH_OP_ALIASES_INPUT) ? SLOW_PATH_ALIAS : 0) |
                            (op_is_serial(site->op) ? SLOW_PATH_STATE : 0);
    for (int64_t i = 0; i < site->input_count; i++)
        if (argument_at(&signature_of(step)->inputs, i)->resource)
            step->slow_path_flags |= SLOW_PATH_RESOURCES;
    struct inferring inferring;
    TRY(infer(step, &inferring));
    struct compute compute;
    oph_error *error = site_choose_kernel(site, inferring_types(&inferring, site), &compute);
    if (error && step->planned->operation->is_deferred) {
        oph_error_release(error);
        TRY(deferred_compile(step));
        step->compute = deferred_run;
        step->slow_path_flags = 0;
        if (!inferring.contents_read) step->run = deferred_run;
        return NULL;
    }
    TRY(error);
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
        step->run = kernel_run_load;
    else if (step->slow_path_flags & SLOW_PATH_CONTENTS)
        step->run = comparable ? run_if_contents_same : reshape_run;
    else if (step->slow_path_flags == SLOW_PATH_ALIAS && !step->compute)
        step->run = kernel_run_alias;
    else
        step->run = step->slow_path_flags ? kernel_run_checked : step->compute;
    return NULL;
}

static oph_code run_nothing(oph_call *base) {
    (void)base;
    return OPH_OK;
}

static oph_code run_check(struct step *step) {
    struct inferring inferring;
    oph_error *error = infer(step, &inferring);
    step->call.workspace->round += !error;
    if (!error && !inferring.contents_read) step->run = run_nothing;
    return call_fail(&step->call, error);
}

static oph_code run_kernel(struct step *step) {
    oph_call *base = &step->call.base;
    oph_error *error = reshape(step);
    if (error) return call_fail(&step->call, error);
    /* A new round frees the scratch memory that inference used, for the kernel. */
    step->call.workspace->round++;
    /* Only here is a kernel watched for leaving the floating-point mode changed, which would cost
     * too much on the hot path. A plugin that has been caught comes this way in every run. */
    step->call.mode = float_mode_get();
    oph_code code = step->memo ? kernel_run_load(base) : kernel_run_checked(base);
    call_restore_mode(&step->call);
    if (step->call.library->changes_float_mode) step->run = reshape_run;
    return code ? code : call_fail(&step->call, derived_keep(step));
}

oph_code reshape_run(oph_call *base) {
    struct step *step = step_of(base);
    step->run = reshape_run;
    if (step->planned->operation->kind == OPERATION_CHECK) return run_check(step);
    oph_code code = call_fail(&step->call, derived_recall(step));
    if (!code && !step->derived) code = run_kernel(step);
    if (!code && step->derived) step->run = run_nothing;
    return code;
}
