/* Call frames, and the callbacks that need nothing but a frame. */
#include "op/call.h"

#include <assert.h>

#include "base/running.h"
#include "resource/saved_state.h"

void workspace_free(struct workspace *workspace) {
    scratch_free(&workspace->scratch, workspace->budget);
    oph_error_release(workspace->error);
    workspace->error = NULL;
    workspace->user = NULL;
}

static struct workspace *claim(struct call *call) {
    struct workspace *workspace = call->workspace;
    if (workspace->user == call && workspace->user_round == workspace->round) return workspace;
    call->has_used_workspace = true;
    workspace->user = call;
    workspace->user_round = workspace->round;
    scratch_reset(&workspace->scratch, workspace->budget);
    if (UNLIKELY(workspace->error)) oph_error_release(workspace->error);
    workspace->error = NULL;
    return workspace;
}

struct call call_for(const struct site *site, struct workspace *workspace) {
    /* The new call may have the address of the last one, so the round tells them apart. */
    workspace->round++;
    return (struct call){
        .base = {.size = sizeof(oph_call),
                 .api = &call_api,
                 .input_count = site->input_count,
                 .output_count = site->output_count,
                 .attributes = site->attributes,
                 .attribute_count = site->op->signature.attributes.count,
                 .user_data = site->op->descriptor.user_data,
                 .thread_count = workspace->threads},
        .mode = float_mode_get(),
        .workspace = workspace,
        .library = site->op->library,
        .site = site,
    };
}

oph_code call_fail(struct call *call, oph_error *error) {
    if (!error) return OPH_OK;
    oph_code code = oph_error_code(error);
    struct workspace *workspace = claim(call);
    if (workspace->error)
        oph_error_release(error);
    else
        workspace->error = error;
    return code;
}

oph_code call_refuse(struct call *call, oph_error *error) {
    if (error) call->refusal = CALL_REFUSED;
    return call_fail(call, error);
}

oph_error *call_error(struct call *call, oph_code code) {
    assert(code != OPH_OK);
    struct workspace *workspace = claim(call);
    bool was_refused = call->refusal;
    call->refusal = 0;
    oph_error *error = workspace->error;
    workspace->error = NULL;
    if (error) return error;
    /* Of all refusals, only that of oph_allocate leaves no message. */
    if (was_refused || code == OPH_OUT_OF_MEMORY) return error_no_memory();
    if (workspace->stop && (code == OPH_CANCELLED || code == OPH_DEADLINE_EXCEEDED))
        return stop_error(workspace->stop, code);
    return error_fault(FAULT_SILENT, error_known_code(code),
                       "the op failed with code %d (%s) and gave no message", code,
                       oph_code_name(code));
}

void call_restore_mode(const struct call *call) {
    if (!float_mode_set(call->mode) || atomic_exchange(&call->library->changes_float_mode, true))
        return;
    host_log(call_host(call), OPH_LOG_WARNING,
             "%s changed the floating-point mode (rounding mode, traps or flush-to-zero) and did "
             "not restore it; the host does that from now on, which slows the plugin's ops",
             call_name(call));
}

void call_end(const struct call *call) {
    call_restore_mode(call);
    workspace_free(call->workspace);
}

void oph_call_set_cause(oph_call *call, void *cause, void (*release)(void *cause)) {
    error_set_cause(claim(call_of(call))->error, cause, release);
}

uint64_t oph_running_op_format(char *buffer, uint64_t capacity) {
    struct text text = text_in(buffer, capacity);
    const struct call *call = running_get();
    if (call && call->site) location_format(&text, &call->site->location);
    if (call && call->library)
        text_add(&text, "%s of the plugin %s", call->site ? "" : "a resource",
                 call->library->info.path);
    return text.length;
}

oph_error *call_scratch(struct call *call, size_t bytes, void **out_memory) {
    struct workspace *workspace = claim(call);
    return scratch_allocate(&workspace->scratch, workspace->budget, bytes, out_memory);
}

oph_error *call_create_state(const struct site *site, struct workspace *workspace,
                             void **out_state) {
    struct call call = call_for(site, workspace);
    RUNNING(&call);
    oph_code code = site->op->descriptor.create(&call.base, out_state);
    oph_error *error = call_check(&call, code);
    if (code != OPH_OK) return error;
    call_host(&call)->state_count++;
    if (error) call_destroy_state(site, *out_state); /* it ignored a refusal */
    return error;
}

void call_destroy_state(const struct site *site, void *state) {
    oph_host *host = site->op->library->arena.host;
    struct call call = call_for(site, WORKSPACE(host));
    RUNNING(&call);
    if (site->op->descriptor.destroy) site->op->descriptor.destroy(&call.base, state);
    call_end(&call);
    host->state_count--;
}

static oph_library *library_of(const struct resource_type *type) {
    return CONTAINER_OF(type->code, oph_library, owner);
}

struct call call_for_library(oph_library *library, void *user_data, struct workspace *workspace) {
    return (struct call){
        .base = {.size = sizeof(oph_call),
                 .api = &call_api,
                 .user_data = user_data,
                 .thread_count = 1},
        .mode = float_mode_get(),
        .workspace = workspace,
        .library = library,
    };
}

static struct call call_for_type(const struct resource_type *type, struct workspace *workspace) {
    return call_for_library(library_of(type), type->descriptor.user_data, workspace);
}

static void destroy_instance(const struct resource_type *type, void *instance) {
    struct call call = call_for_type(type, WORKSPACE(library_of(type)->arena.host));
    RUNNING(&call);
    if (type->descriptor.destroy) type->descriptor.destroy(&call.base, instance);
    call_end(&call);
}

static void describe_instance(const struct resource_type *type, const void *instance, char *text,
                              size_t capacity) {
    struct call call = call_for_type(type, WORKSPACE(library_of(type)->arena.host));
    RUNNING(&call);
    if (type->descriptor.describe) type->descriptor.describe(&call.base, instance, text, capacity);
    call_end(&call);
}

static uint64_t measure_instance(const struct resource_type *type, const void *instance) {
    struct call call = call_for_type(type, WORKSPACE(library_of(type)->arena.host));
    RUNNING(&call);
    uint64_t bytes = type->descriptor.bytes ? type->descriptor.bytes(&call.base, instance) : 0;
    call_end(&call);
    return bytes;
}

static oph_error *save_instance(const struct resource_type *type, const void *instance,
                                struct state_writer *writer) {
    struct call call = call_for_type(type, WORKSPACE(library_of(type)->arena.host));
    call.saving = writer;
    RUNNING(&call);
    oph_error *error = call_check(&call, type->descriptor.save(&call.base, instance));
    workspace_free(call.workspace);
    return error;
}

static oph_error *restore_instance(const struct resource_type *type, void *instance,
                                   const struct state_record *record) {
    struct call call = call_for_type(type, WORKSPACE(library_of(type)->arena.host));
    RUNNING(&call);
    oph_error *error =
        call_check(&call, type->descriptor.restore(&call.base, instance, record->data,
                                                   record->bytes, record->version));
    workspace_free(call.workspace);
    return error;
}

void call_serve_resource_type(struct resource_type *type) {
    type->destroy = destroy_instance;
    type->describe = describe_instance;
    type->bytes = measure_instance;
    type->save = save_instance;
    type->restore = restore_instance;
}
