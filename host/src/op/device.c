/* Devices. */
#include "op/device.h"

#include <inttypes.h>
#include <string.h>

#include "base/sized.h"
#include "op/call.h"

/* ---- Callbacks ---- */

static oph_host *host_of(const struct device *device) {
    return device->kind->library->arena.host;
}

static struct call start(const struct device *device, struct workspace *workspace) {
    struct call call =
        call_for_library(device->kind->library, device->kind->descriptor.user_data, workspace);
    call.base.device_index = device->index;
    return call;
}

static oph_error *finish(const struct device *device, struct call *call, oph_code code) {
    oph_error *error = call_check(call, code);
    workspace_free(call->workspace);
    return error ? error_prefix(error, "%s: ", device->name) : NULL;
}

/* The body of a function that passes its arguments on to one of the plugin's callbacks. */
#define FORWARD(device, callback, ...)                                                             \
    struct call call = start(device, WORKSPACE(host_of(device)));                                  \
    return finish(device, &call, (device)->kind->descriptor.callback(&call.base, __VA_ARGS__))
#define FORWARD_VOID(device, callback, ...)                                                        \
    struct call call = start(device, WORKSPACE(host_of(device)));                                  \
    (device)->kind->descriptor.callback(&call.base, __VA_ARGS__);                                  \
    call_end(&call)

static oph_error *count_devices(const struct device *device, int64_t *out_count) {
    FORWARD(device, count, out_count);
}
static oph_error *allocate_memory(const struct device *device, size_t bytes, void **out_memory) {
    FORWARD(device, allocate, bytes, out_memory);
}
static void free_memory(const struct device *device, void *memory) {
    FORWARD_VOID(device, free, memory);
}
oph_error *device_check(const struct device *device) {
    if (!device->kind->descriptor.check) return NULL;
    struct call call = start(device, WORKSPACE(host_of(device)));
    return finish(device, &call, device->kind->descriptor.check(&call.base));
}
oph_error *device_create_stream(const struct device *device, void **out_stream) {
    FORWARD(device, create_stream, out_stream);
}
void device_destroy_stream(const struct device *device, void *stream) {
    FORWARD_VOID(device, destroy_stream, stream);
}
oph_error *device_synchronize(const struct device *device, void *stream) {
    FORWARD(device, synchronize, stream);
}
oph_error *device_copy(const struct device *device, void *stream, const oph_tensor *to,
                       const oph_tensor *from) {
    if (!oph_count(from)) return NULL;
    FORWARD(device, copy, stream, to, from);
}
oph_error *device_create_event(const struct device *device, void **out_event) {
    FORWARD(device, create_event, out_event);
}
void device_destroy_event(const struct device *device, void *event) {
    FORWARD_VOID(device, destroy_event, event);
}
oph_error *device_record_event(const struct device *device, void *event, void *stream) {
    FORWARD(device, record_event, event, stream);
}
oph_error *device_wait_event(const struct device *device, void *event, void *stream) {
    FORWARD(device, wait_event, event, stream);
}
oph_error *device_query_event(const struct device *device, void *event, int64_t *out_reached) {
    FORWARD(device, query_event, event, out_reached);
}
oph_error *device_inspect_stream(const struct device *device, void *stream, uint64_t *out_capture) {
    *out_capture = 0;
    if (!device->kind->descriptor.query_event)
        return error_new(OPH_UNSUPPORTED,
                         "%s cannot use a caller's stream, since its plugin has no `query_event`",
                         device->name);
    if (!device->kind->descriptor.find_capture) return NULL;
    FORWARD(device, find_capture, stream, out_capture);
}
oph_error *device_watch_capture(const struct device *device, void *stream,
                                void (*ended)(void *context), void *context) {
    FORWARD(device, watch_capture, stream, ended, context);
}
oph_error *device_enter(const struct device *device, int64_t *out_saved) {
    if (!device->kind->descriptor.enter) return NULL;
    FORWARD(device, enter, out_saved);
}
oph_error *device_leave(const struct device *device, int64_t saved) {
    if (!device->kind->descriptor.leave) return NULL;
    FORWARD(device, leave, saved);
}

/* ---- Memory ---- */

struct device_block {
    struct storage storage;
    struct device *device;
    size_t capacity;
    struct device_block *next;
    atomic_bool is_exported;
    int64_t fork_count; /* its device's, when it was last handed out */
};

static void free_blocks(const struct device *device, struct device_block *block) {
    for (struct device_block *next; block; block = next) {
        next = block->next;
        free_memory(device, block->storage.data);
        host_free(block);
    }
}

/* Called with the lock held. Takes the oldest blocks out of the pool, to leave at most `bytes`. */
static struct device_block *cut_pool(struct device *device, size_t bytes) {
    if (device->free_bytes <= bytes) return NULL;
    struct device_block **link = &device->free_blocks;
    for (device->free_bytes = 0; (*link)->capacity <= bytes - device->free_bytes;
         link = &(*link)->next)
        device->free_bytes += (*link)->capacity;
    struct device_block *cut = *link;
    *link = NULL;
    return cut;
}

/* Other libraries cannot ask for the pool's memory, so it keeps no more than is in use. Nothing but
 * freeing a block waits for streams that the host does not know. */
static void return_block(struct owner *owner) {
    enum { ALWAYS_KEPT = 64 << 20 };
    struct device_block *block = CONTAINER_OF(owner, struct device_block, storage.owner);
    struct device *device = block->device;
    const bool is_exported = block->is_exported;
    lock_acquire(&device->pool_lock);
    device->used_bytes -= block->capacity;
    block->next = is_exported ? NULL : device->free_blocks;
    if (!is_exported) {
        device->free_blocks = block;
        device->free_bytes += block->capacity;
    }
    struct device_block *cut = cut_pool(device, ALWAYS_KEPT + device->used_bytes);
    lock_release(&device->pool_lock);
    free_blocks(device, cut);
    if (is_exported) free_blocks(device, block);
    oph_library_release(device->kind->library);
}

bool device_storage_is_exported(struct storage *storage) {
    return storage->owner.destroy == return_block &&
           CONTAINER_OF(storage, struct device_block, storage)->is_exported;
}

void oph_value_mark_exported(oph_value *value) {
    if (value && value->storage && value->storage->destroy == return_block)
        CONTAINER_OF(value->storage, struct device_block, storage.owner)->is_exported = true;
}

/* The smallest free block that is large enough, and wastes no more than it uses. */
static struct device_block *take_block(struct device *device, size_t bytes) {
    struct device_block **best = NULL;
    lock_acquire(&device->pool_lock);
    for (struct device_block **link = &device->free_blocks; *link; link = &(*link)->next)
        if ((*link)->capacity >= bytes && (*link)->capacity / 2 <= bytes &&
            (!best || (*link)->capacity < (*best)->capacity))
            best = link;
    struct device_block *block = best ? *best : NULL;
    if (block) {
        *best = block->next;
        device->free_bytes -= block->capacity;
    }
    lock_release(&device->pool_lock);
    return block;
}

bool device_empty_pool(struct device *device) {
    lock_acquire(&device->pool_lock);
    struct device_block *cut = cut_pool(device, 0);
    lock_release(&device->pool_lock);
    const bool had_any = cut != NULL;
    free_blocks(device, cut);
    return had_any;
}

static oph_error *create_block(struct device *device, size_t bytes,
                               struct device_block **out_block) {
    struct device_block *block = host_allocate(host_of(device), sizeof *block);
    NEED(block);
    void *memory = NULL;
    oph_error *error = allocate_memory(device, bytes, &memory);
    if (oph_error_code(error) == OPH_OUT_OF_MEMORY) {
        oph_error_release(error);
        device_empty_pool(device);
        error = allocate_memory(device, bytes, &memory);
    }
    if (error) {
        host_free(block);
        return error_prefix(error, "cannot allocate %zu bytes on ", bytes);
    }
    *block = (struct device_block){.storage.data = memory, .device = device, .capacity = bytes};
    *out_block = block;
    return NULL;
}

oph_error *device_allocate(struct device *device, size_t bytes, struct storage **out_storage) {
    enum { GRANULE = 256 };
    bytes = bytes ? (bytes + GRANULE - 1) / GRANULE * GRANULE : GRANULE;
    struct device_block *block = take_block(device, bytes);
    if (!block) TRY(create_block(device, bytes, &block));
    lock_acquire(&device->pool_lock);
    device->used_bytes += block->capacity;
    lock_release(&device->pool_lock);
    block->fork_count = device->fork_count;
    owner_init(&block->storage.owner, return_block);
    oph_library_retain(device->kind->library);
    *out_storage = &block->storage;
    return NULL;
}

/* ---- Order between streams ---- */

oph_error *device_follow_serial(struct device *device, void *stream) {
    lock_acquire(&device->pool_lock);
    oph_error *error =
        device->has_serial_event ? device_wait_event(device, device->serial_event, stream) : NULL;
    lock_release(&device->pool_lock);
    return error;
}

/* The new mark must also cover any that another kernel has made since this one followed. */
oph_error *device_mark_serial(struct device *device, void *stream) {
    lock_acquire(&device->pool_lock);
    oph_error *error = device->has_serial_event
                           ? device_wait_event(device, device->serial_event, stream)
                           : device_create_event(device, &device->serial_event);
    device->has_serial_event |= !error;
    if (!error) error = device_record_event(device, device->serial_event, stream);
    lock_release(&device->pool_lock);
    return error;
}

/* On a stream of its own, so that it holds up no copy. */
oph_error *device_await_event(struct device *device, void *event) {
    int64_t is_reached = 0;
    TRY(device_query_event(device, event, &is_reached));
    if (is_reached) return NULL;
    void *stream = NULL;
    TRY(device_create_stream(device, &stream));
    oph_error *error = device_wait_event(device, event, stream);
    if (!error) error = device_synchronize(device, stream);
    device_destroy_stream(device, stream);
    return error;
}

/* ---- Copies outside a run ---- */

oph_error *device_check_view(const oph_tensor *view, oph_tensor *out_dense) {
    oph_tensor as_if_on_host = *view;
    tensor_set_device(&as_if_on_host, NULL);
    size_t bytes = 0;
    TRY(tensor_check(&as_if_on_host, &bytes));
    if (!dtype_is_plain(view->dtype) || (bytes && !tensor_is_dense(view)))
        return error_new(
            OPH_UNSUPPORTED,
            "a tensor on a device must be numeric, dense and aligned; make it contiguous");
    *out_dense = (oph_tensor){tensor_start(view),
                              view->device_type,
                              view->device_index,
                              view->rank,
                              view->dtype,
                              view->shape,
                              NULL,
                              0};
    return NULL;
}

static oph_error *copy_now(struct device *device, const oph_tensor *to, const oph_tensor *from) {
    lock_acquire(&device->stream_lock);
    oph_error *error = device->has_stream ? NULL : device_create_stream(device, &device->stream);
    device->has_stream = !error;
    if (!error) error = device_copy(device, device->stream, to, from);
    if (!error) error = device_synchronize(device, device->stream);
    lock_release(&device->stream_lock);
    return error;
}

static oph_error *allocate_value(oph_host *host, struct device *device, const oph_tensor *like,
                                 oph_value **out_value) {
    if (!device) return value_allocate(host, like->dtype, like->rank, like->shape, out_value);
    struct storage *storage = NULL;
    TRY(device_allocate(device, (size_t)oph_bytes(like), &storage));
    oph_tensor view = {
        .data = storage->data, .rank = like->rank, .dtype = like->dtype, .shape = like->shape};
    tensor_set_device(&view, device);
    oph_error *error = value_share(host, &view, &storage->owner, out_value);
    owner_release(&storage->owner);
    return error;
}

oph_error *device_copy_value(oph_host *host, struct device *to, struct device *from,
                             const oph_tensor *tensor, oph_value **out_value) {
    *out_value = NULL;
    if (!dtype_is_plain(tensor->dtype))
        return error_new(OPH_UNSUPPORTED, "a %s tensor cannot leave host memory",
                         oph_dtype_name(tensor->dtype));
    /* A copy between two devices goes through host memory. They may be of different kinds, and
     * another library's writes to `tensor` are ordered only before the streams of its own
     * device. */
    oph_value *staged = NULL;
    if (to && from && to != from) TRY(device_copy_value(host, NULL, from, tensor, &staged));
    oph_tensor source = staged ? staged->tensor : *tensor;
    tensor_set_device(&source, staged ? NULL : from);
    oph_value *value = NULL;
    oph_error *error = allocate_value(host, to, tensor, &value);
    if (!error) error = copy_now(to ? to : from, &value->tensor, &source);
    oph_value_release(staged);
    if (error)
        oph_value_release(value);
    else
        *out_value = value;
    return error;
}

static const struct device_block *block_of(const oph_value *value) {
    assert(value->storage->destroy == return_block);
    return CONTAINER_OF(value->storage, struct device_block, storage.owner);
}

struct device *device_of_value(const oph_value *value) {
    return tensor_is_on_host(&value->tensor) ? NULL : block_of(value)->device;
}

oph_error *device_value_on_host(oph_value *value, oph_value **out_value) {
    struct device *device = device_of_value(value);
    if ((*out_value = device ? value->on_host : value)) return NULL;
    if (block_of(value)->fork_count != device->fork_count)
        return error_new(OPH_UNAVAILABLE,
                         "cannot download a parameter that was on %s when this process forked; "
                         "read it before the fork",
                         device->name);
    oph_value *copy = NULL;
    TRY(error_prefix(device_copy_value(value->arena.host, NULL, device, &value->tensor, &copy),
                     "cannot download a parameter: "));
    if (atomic_compare_exchange_strong(&value->on_host, out_value, copy))
        *out_value = copy;
    else
        oph_value_release(copy);
    return NULL;
}

/* ---- Kinds ---- */

static void close_kind(void *object) {
    struct device_kind *kind = object;
    for (int64_t i = 0; i < kind->count; i++) {
        struct device *device = &kind->devices[i];
        if (device->has_stream) device_destroy_stream(device, device->stream);
        if (device->has_serial_event) device_destroy_event(device, device->serial_event);
        device_empty_pool(device);
        lock_destroy(&device->pool_lock);
        lock_destroy(&device->stream_lock);
    }
    host_free(kind->devices);
    lock_destroy(&kind->lock);
}

oph_error *device_kind_add(oph_library *library, const oph_device *descriptor) {
    enum { LONGEST_NAME = 32 };
    struct device_kind *kind = ARENA_NEW(&library->arena, struct device_kind, 1);
    NEED(kind);
    oph_device *ours = &kind->descriptor;
    TRY(SIZED_READ(oph_device, ours, descriptor));
    if (!ours->name || !*ours->name || strlen(ours->name) > LONGEST_NAME ||
        strchr(ours->name, ':') || strcmp(ours->name, "cpu") == 0 || ours->type <= OPH_DEVICE_CPU ||
        ours->type > INT32_MAX)
        return error_new(OPH_INVALID_ARGUMENT, "a device needs a short name with no colon and a "
                                               "DLPack type, both other than the CPU's");
    if (!ours->count || !ours->allocate || !ours->free || !ours->create_stream ||
        !ours->destroy_stream || !ours->synchronize || !ours->copy || !ours->create_event ||
        !ours->destroy_event || !ours->record_event || !ours->wait_event ||
        !ours->find_capture != !ours->watch_capture)
        return error_new(OPH_INVALID_ARGUMENT,
                         "device \"%s\" lacks a callback that <ophost/device.h> asks for",
                         ours->name);
    kind->library = library;
    lock_init(&kind->lock);
    NEED((ours->name = arena_string(&library->arena, ours->name)) &&
         arena_defer(&library->arena, close_kind, kind) &&
         LIST_APPEND(&library->arena, &library->device_kinds, kind));
    return NULL;
}

static void name_device(struct device *device, struct device_kind *kind, int64_t index) {
    *device = (struct device){.kind = kind, .index = index < 0 ? 0 : index};
    struct text name = text_in(device->name, sizeof device->name);
    text_add(&name, "%s", kind->descriptor.name);
    if (index >= 0) text_add(&name, ":%" PRId64, index);
}

/* In a forked child. Whatever served the stream has stayed with the parent. */
static void forget_stream(struct lock *lock) {
    struct device *device = CONTAINER_OF(lock, struct device, stream_lock);
    device->has_stream = false;
    device->fork_count++;
}

static oph_error *create_devices(struct device_kind *kind) {
    enum { MOST_DEVICES = 1024 };
    struct device whole_kind;
    name_device(&whole_kind, kind, -1);
    int64_t count = 0;
    TRY(count_devices(&whole_kind, &count));
    count = count < 0 ? 0 : count > MOST_DEVICES ? MOST_DEVICES : count;
    NEED(kind->devices =
             host_allocate(host_of(&whole_kind), (size_t)count * sizeof *kind->devices));
    for (int64_t i = 0; i < count; i++) {
        name_device(&kind->devices[i], kind, i);
        lock_init(&kind->devices[i].pool_lock);
        lock_init_repairable(&kind->devices[i].stream_lock, forget_stream);
    }
    kind->count = count;
    return NULL;
}

oph_error *device_kind_open(struct device_kind *kind) {
    lock_acquire(&kind->lock);
    oph_error *error = kind->devices ? NULL : create_devices(kind);
    lock_release(&kind->lock);
    return error;
}
