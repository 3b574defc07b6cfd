/* Devices: memory, copies, streams and events, supplied by a plugin. Plugins get this header
 * through <ophost/plugin.h>. One that only adds kernels for someone else's device needs none of it.
 */
#ifndef OPHOST_DEVICE_H
#define OPHOST_DEVICE_H

#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

struct oph_call;

/* A kind of device, such as "cuda", whose devices are called "cuda:0", "cuda:1" and so on. Each
 * callback finds which one is meant in the call's `device_index`, and gets this `user_data`.
 *
 * Work on one stream happens in order, at some time after it was queued. A runner has a stream of
 * its own on each device, which it drains at the end of each run. The host frees nothing that
 * queued work uses. [any thread; an event, or a stream from `create_stream`, by one thread at a
 * time] */
typedef struct oph_device {
    uint64_t size;
    const char *name;
    int64_t type; /* DLPack's number for it; no two kinds in a host may have the same */

    /* How many there are. Where there can be none, as with no driver, fail with the reason. */
    oph_code (*count)(struct oph_call *call, int64_t *out_count);

    /* `bytes` is not zero. With no room left, return OPH_OUT_OF_MEMORY. The host pools blocks,
     * but frees one that another library may be using, so `free` waits for the device's work. */
    oph_code (*allocate)(struct oph_call *call, uint64_t bytes, void **out_memory);
    void (*free)(struct oph_call *call, void *memory);

    /* A stream is what kernels get in `stream`. `synchronize` waits for all that was queued, also
     * when it fails. */
    oph_code (*create_stream)(struct oph_call *call, void **out_stream);
    void (*destroy_stream)(struct oph_call *call, void *stream);
    oph_code (*synchronize)(struct oph_call *call, void *stream);

    /* Queues a copy between dense tensors of one size that is not zero. Each is in host memory or
     * on a device of this kind. Host memory in `from` may change as soon as this returns; host
     * memory in `to` is read only after `synchronize`. */
    oph_code (*copy)(struct oph_call *call, void *stream, const oph_tensor *to,
                     const oph_tensor *from);

    /* `record_event` marks what has been queued on a stream of the event's device so far.
     * `wait_event` holds back later work on `stream`, which may be another device's, until the last
     * mark made before the call is reached. */
    oph_code (*create_event)(struct oph_call *call, void **out_event);
    void (*destroy_event)(struct oph_call *call, void *event);
    oph_code (*record_event)(struct oph_call *call, void *event, void *stream);
    oph_code (*wait_event)(struct oph_call *call, void *event, void *stream);

    /* Optional, and called around each kernel, whichever plugin it is from: `enter` makes the
     * device the thread's current one, and `leave` puts back what `enter` saved. */
    oph_code (*enter)(struct oph_call *call, int64_t *out_saved);
    oph_code (*leave)(struct oph_call *call, int64_t saved);

    void *user_data;

    /* Version 2. Optional: fails, with the reason, if this one of the devices cannot be used. */
    oph_code (*check)(struct oph_call *call);

    /* Optional, and needed for running on streams that the embedder made. It says, with
     * no wait, whether the event's last mark has been reached. */
    oph_code (*query_event)(struct oph_call *call, void *event, int64_t *out_reached);

    /* Optional, as a pair, for streams whose work can be recorded and replayed, as in a CUDA graph.
     * `find_capture` gives a number for the recording in progress that no other has, or else zero.
     * After `watch_capture` has succeeded, `ended` is called once, on any thread, when no replay of
     * that recording is running or can be started. No callback may disturb a recording on a stream
     * that it was not given. */
    oph_code (*find_capture)(struct oph_call *call, void *stream, uint64_t *out_capture);
    oph_code (*watch_capture)(struct oph_call *call, void *stream, void (*ended)(void *context),
                              void *context);
} oph_device;

#ifdef __cplusplus
}
#endif

#endif
