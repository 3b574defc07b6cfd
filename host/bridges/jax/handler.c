/* Answers XLA: what a handler is, what a call is, and its runs. */
#include "handler.h"

#include <stdatomic.h>
#include <string.h>

#include "../common/trampolines.h"
#include "call.h"

/* The CUDA plugin of JAX has its own copy of XLA, which numbers types by itself. */
struct platform {
    int64_t call_type;
    bool has_streams;
};

static struct platform cpu = {0, false}, cuda = {0, true};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

BRIDGE_HOLD_OVER_FORK(lock)

/* Takes the error. */
__attribute__((cold)) static xla_error *report(const xla_api *api, bridge_error *error) {
    xla_error_arguments arguments = {sizeof arguments, NULL, error->message, XLA_INTERNAL};
#define MATCH(ours, theirs, number)                                                                \
    arguments.errc = error->code == (ours) ? (number) : arguments.errc;
    XLA_CODES(MATCH)
#undef MATCH
    xla_error *theirs = api->Error_Create(&arguments);
    oph_bridge_error_release(error);
    return theirs;
}

/* ---- The life of a call ---- */

static xla_error *register_type(struct platform *platform, const xla_api *api) {
    static const xla_type_info info = {.struct_size = sizeof info, .deleter = call_release};
    /* Two names, in case one copy of XLA serves both platforms. */
    const char *name = platform->has_streams ? "ophost.cuda_call" : "ophost.call";
    xla_type_arguments arguments = {
        sizeof arguments, NULL, {name, strlen(name)}, &platform->call_type, &info};
    pthread_mutex_lock(&lock);
    xla_error *error = platform->call_type ? NULL : api->Type_Register(&arguments);
    pthread_mutex_unlock(&lock);
    return error;
}

static const xla_array *find_words(const xla_attributes *attributes, const char *name) {
    for (int64_t i = 0; i < attributes->size; i++) {
        const xla_bytes *found = attributes->names[i];
        const xla_array *array = attributes->attrs[i];
        if (found->len == strlen(name) && memcmp(found->ptr, name, found->len) == 0)
            return attributes->types[i] == XLA_ARRAY && array->dtype == XLA_INT64 && array->size
                       ? array
                       : NULL;
    }
    return NULL;
}

static bridge_error *read_call(const xla_attributes *attributes, struct call **out_call) {
    const xla_array *words = find_words(attributes, "node");
    const xla_array *flags = find_words(attributes, "flags");
    if (!words || !flags)
        return oph_bridge_error(OPH_BAD_FILE, "the program's call of ophost describes no node");
    struct node *node = NULL;
    BRIDGE_TRY(nodes_acquire(words->data, words->size, &node));
    return call_create(node, *(const int64_t *)flags->data, out_call);
}

static xla_error *instantiate(struct platform *platform, const xla_frame *frame,
                              struct call *_Atomic *dedicated) {
    struct call *call = NULL;
    bridge_error *failure = read_call(&frame->attrs, &call);
    if (failure) return report(frame->api, failure);
    xla_state_arguments arguments = {sizeof arguments,     NULL, frame->ctx, XLA_INSTANTIATE,
                                     &platform->call_type, call};
    xla_error *error = frame->api->State_Set(&arguments);
    if (error) call_release(call);
    if (!error && dedicated) *dedicated = &call->node->plain_call;
    return error;
}

static bool asks_for_metadata(const xla_frame *frame) {
    return frame->extension_start && frame->extension_start->type == XLA_METADATA;
}

/* XLA asks this when a handler is registered, and refuses a version above its own. */
static xla_error *describe(struct platform *platform, const xla_frame *frame, uint32_t traits) {
    xla_metadata *metadata = ((xla_metadata_extension *)frame->extension_start)->metadata;
    xla_error *error = register_type(platform, frame->api);
    metadata->api_version = (xla_version){sizeof(xla_version), NULL, XLA_MAJOR, XLA_MINOR};
    metadata->traits = traits;
    metadata->state_type_id = platform->call_type;
    return error;
}

/* ---- A run ---- */

static xla_error *find_stream(const xla_frame *frame, bridge_stream *out_stream) {
    xla_stream_arguments stream = {sizeof stream, NULL, frame->ctx, NULL};
    xla_ordinal_arguments device = {sizeof device, NULL, frame->ctx, 0};
    xla_error *error = frame->api->Stream_Get(&stream);
    if (!error) error = frame->api->DeviceOrdinal_Get(&device);
    *out_stream = (bridge_stream){device.device_ordinal, stream.stream};
    return error;
}

static inline xla_error *handle(struct platform *platform, const xla_frame *frame,
                                uint32_t traits) {
    if (asks_for_metadata(frame)) return describe(platform, frame, traits);
    if (frame->stage == XLA_INSTANTIATE) return instantiate(platform, frame, NULL);
    xla_state_arguments state = {sizeof state,         NULL, frame->ctx, XLA_INSTANTIATE,
                                 &platform->call_type, NULL};
    bridge_stream stream;
    xla_error *error = frame->api->State_Get(&state);
    if (!error && platform->has_streams) error = find_stream(frame, &stream);
    if (error) return error;
    bridge_error *failure = call_run(state.state, frame, platform->has_streams ? &stream : NULL);
    return failure ? report(frame->api, failure) : NULL;
}

xla_error *oph_jax_on_cpu(xla_frame *frame) {
    return handle(&cpu, frame, 0);
}

xla_error *oph_jax_on_cuda(xla_frame *frame) {
    return handle(&cuda, frame, 0);
}

xla_error *oph_jax_on_cuda_capturable(xla_frame *frame) {
    return handle(&cuda, frame, XLA_CAPTURABLE);
}

/* ---- Dedicated handlers ---- */

/* The programs that use a handler share its node's plain call, which lives while any of them does.
 * A program's own call may be another, if the op has a handle among the outputs left out. */
static struct call *_Atomic dedicated_calls[TRAMPOLINE_COUNT];

__attribute__((noinline)) static xla_error *handle_dedicated(const xla_frame *frame, int number) {
    if (asks_for_metadata(frame)) return describe(&cpu, frame, 0);
    if (frame->stage == XLA_INSTANTIATE) return instantiate(&cpu, frame, &dedicated_calls[number]);
    bridge_error *failure = call_run(dedicated_calls[number], frame, NULL);
    return failure ? report(frame->api, failure) : NULL;
}

#define DEFINE(number)                                                                             \
    static xla_error *handler_##number(xla_frame *frame) {                                         \
        return handle_dedicated(frame, number);                                                    \
    }
#define LIST(number) handler_##number,

EACH_TRAMPOLINE(DEFINE)

xla_handler *oph_jax_dedicated_handler(int64_t number) {
    static xla_handler *const handlers[] = {EACH_TRAMPOLINE(LIST)};
    return number < TRAMPOLINE_COUNT ? handlers[number] : NULL;
}
