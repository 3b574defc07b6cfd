/* Devices: a plugin's callbacks, and a pool of each device's memory. A device lasts as long as its
 * library. NULL stands for the CPU throughout. */
#ifndef OPHOST_OP_DEVICE_H
#define OPHOST_OP_DEVICE_H

#include "base/budget.h"
#include "base/lock.h"
#include "op/registry.h"

struct device {
    struct device_kind *kind;
    int64_t index;
    char name[64]; /* such as "cuda:1" */

    struct lock pool_lock;
    struct device_block *free_blocks; /* the most recently used first */
    size_t free_bytes;
    size_t used_bytes;
    void *serial_event; /* see device_follow_serial; likewise under `pool_lock` */
    bool has_serial_event;
    struct lock stream_lock;
    void *stream; /* for copies outside any run */
    bool has_stream;
    int64_t fork_count; /* between the process that opened it and this one */
};

struct device_kind {
    oph_device descriptor;
    oph_library *library;
    struct lock lock;
    struct device *devices; /* once they have been counted */
    int64_t count;
};

/* Checks a plugin's descriptor, and adds it to the library. */
MUST_USE oph_error *device_kind_add(oph_library *library, const oph_device *descriptor);

/* Counts the devices, unless that has been done. */
MUST_USE oph_error *device_kind_open(struct device_kind *kind);

static inline const char *device_name(const struct device *device) {
    return device ? device->name : "cpu";
}

static inline bool tensor_is_on_host(const oph_tensor *tensor) {
    return tensor->device_type == OPH_DEVICE_CPU || tensor->device_type == 0;
}

static inline bool tensor_is_on(const oph_tensor *tensor, const struct device *device) {
    if (!device) return tensor_is_on_host(tensor);
    return tensor->device_type == device->kind->descriptor.type &&
           tensor->device_index == device->index;
}

static inline void tensor_set_device(oph_tensor *tensor, const struct device *device) {
    tensor->device_type = device ? (int32_t)device->kind->descriptor.type : OPH_DEVICE_CPU;
    tensor->device_index = device ? (int32_t)device->index : 0;
}

/* Checks a view from outside that is on a device, and gives it in the form that kernels get. */
MUST_USE oph_error *device_check_view(const oph_tensor *view, oph_tensor *out_dense);

/* At least `bytes` of the device's memory. The storage keeps the plugin loaded, and goes back to
 * the pool when it is released, by which time no stream may be using it. */
MUST_USE oph_error *device_allocate(struct device *device, size_t bytes,
                                    struct storage **out_storage);

/* Whether oph_value_mark_exported has ruled out using it again. Any storage may be asked about. */
bool device_storage_is_exported(struct storage *storage);

/* Frees the blocks that wait in the pool, and says whether there were any. */
bool device_empty_pool(struct device *device);

/* A new value on `to`, with the contents of a dense numeric tensor on `from`. At least one of the
 * two is a device. It returns when the copy is complete. */
MUST_USE oph_error *device_copy_value(oph_host *host, struct device *to, struct device *from,
                                      const oph_tensor *tensor, oph_value **out_value);

/* The device whose memory holds a value, even if its plugin has since been unloaded or replaced. */
struct device *device_of_value(const oph_value *value);

/* A value that never changes, in host memory: itself, or a copy that it keeps. Borrowed. */
MUST_USE oph_error *device_value_on_host(oph_value *value, oph_value **out_value);

/* Kernels that need a lock on the host need an order on the device too, whatever their streams. The
 * first comes before such a kernel and the second after it, both under the kernel's locks. */
MUST_USE oph_error *device_follow_serial(struct device *device, void *stream);
MUST_USE oph_error *device_mark_serial(struct device *device, void *stream);

/* Waits until the event's last mark is reached. */
MUST_USE oph_error *device_await_event(struct device *device, void *event);

/* Checks that the device can use a stream of the embedder's, and finds its capture or zero. */
MUST_USE oph_error *device_inspect_stream(const struct device *device, void *stream,
                                          uint64_t *out_capture);

/* The plugin's callbacks, as in <ophost/device.h>. Errors name the device. */
MUST_USE oph_error *device_check(const struct device *device);
MUST_USE oph_error *device_create_stream(const struct device *device, void **out_stream);
void device_destroy_stream(const struct device *device, void *stream);
MUST_USE oph_error *device_synchronize(const struct device *device, void *stream);
MUST_USE oph_error *device_copy(const struct device *device, void *stream, const oph_tensor *to,
                                const oph_tensor *from);
MUST_USE oph_error *device_create_event(const struct device *device, void **out_event);
void device_destroy_event(const struct device *device, void *event);
MUST_USE oph_error *device_record_event(const struct device *device, void *event, void *stream);
MUST_USE oph_error *device_wait_event(const struct device *device, void *event, void *stream);
MUST_USE oph_error *device_query_event(const struct device *device, void *event,
                                       int64_t *out_reached);
MUST_USE oph_error *device_watch_capture(const struct device *device, void *stream,
                                         void (*ended)(void *context), void *context);
MUST_USE oph_error *device_enter(const struct device *device, int64_t *out_saved);
MUST_USE oph_error *device_leave(const struct device *device, int64_t saved);

#endif
