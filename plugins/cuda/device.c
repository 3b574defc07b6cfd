/* The kind of device "cuda": memory, copies, streams and events, through the CUDA runtime. */
#include <pthread.h>
#include <string.h>

#include <cuda.h>

#include "runtime.h"

const char backend_device_kind[] = "cuda";

oph_code check_cuda(oph_call *call, cudaError_t status, const char *action) {
    if (status == cudaSuccess) return OPH_OK;
    return oph_fail(call, status == cudaErrorMemoryAllocation ? OPH_OUT_OF_MEMORY : OPH_FAILED,
                    "%s failed: %s (%s)", action, cudaGetErrorString(status),
                    cudaGetErrorName(status));
}

/* For callbacks that cannot fail. As the process exits, the runtime may have gone first, and has
 * then freed everything. */
static void log_failure(oph_call *call, cudaError_t status, const char *action) {
    if (status != cudaSuccess && status != cudaErrorCudartUnloading)
        oph_log(call, OPH_LOG_ERROR, "%s failed: %s", action, cudaGetErrorString(status));
}

/* ---- The current device ---- */

/* What is saved is the driver's current context. Going back with cudaSetDevice would make a context
 * on GPU 0, and take memory there, in a process that uses only GPU 1. */
static CUresult (*get_context)(CUcontext *out_context);
static CUresult (*set_context)(CUcontext context);

static cudaError_t find_driver_function(const char *name, void *out_function) {
    enum { DRIVER_VERSION = 12000 };
    void *found = NULL;
    const cudaError_t status =
        cudaGetDriverEntryPointByVersion(name, &found, DRIVER_VERSION, cudaEnableDefault, NULL);
    memcpy(out_function, &found, sizeof found);
    return status == cudaSuccess && !found ? cudaErrorInsufficientDriver : status;
}

static cudaError_t find_context_functions(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    cudaError_t status = cudaSuccess;
    pthread_mutex_lock(&lock);
    if (!get_context) status = find_driver_function("cuCtxGetCurrent", &get_context);
    if (!set_context && status == cudaSuccess)
        status = find_driver_function("cuCtxSetCurrent", &set_context);
    pthread_mutex_unlock(&lock);
    return status;
}

/* The host calls nothing else until this has succeeded. */
static oph_code count(oph_call *call, int64_t *out_count) {
    int found = 0, driver_version = 0;
    const cudaError_t status = cudaGetDeviceCount(&found);
    *out_count = found;
    /* The runtime's own words for a driver that is missing are that it is too old. */
    if (status != cudaSuccess && cudaDriverGetVersion(&driver_version) == cudaSuccess &&
        driver_version == 0)
        return oph_fail(call, OPH_NOT_FOUND, "no NVIDIA driver is installed");
    TRY(check_cuda(call, status, "looking for GPUs"));
    return check_cuda(call, find_context_functions(), "opening the driver");
}

/* meson.build has no code for an older one, which would fail at its first launch. */
static oph_code check(oph_call *call) {
    enum { OLDEST = 75 };
    const int index = (int)call->device_index;
    int major = 0, minor = 0;
    cudaError_t status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index);
    if (status == cudaSuccess)
        status = cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index);
    TRY(check_cuda(call, status, "asking for the GPU's compute capability"));
    if (10 * major + minor >= OLDEST) return OPH_OK;
    return oph_fail(call, OPH_UNSUPPORTED, "the GPU is sm_%d%d, but cuda.so needs sm_%d or later",
                    major, minor, OLDEST);
}

/* The driver gives the errors of these two functions the same numbers as the runtime does. */
static cudaError_t select_device(const oph_call *call, CUcontext *out_saved) {
    const cudaError_t status = (cudaError_t)get_context(out_saved);
    return status == cudaSuccess ? cudaSetDevice((int)call->device_index) : status;
}

static cudaError_t restore_device(CUcontext saved) {
    return (cudaError_t)set_context(saved);
}

static oph_code enter(oph_call *call, int64_t *out_saved) {
    CUcontext saved = NULL;
    const cudaError_t status = select_device(call, &saved);
    memcpy(out_saved, &saved, sizeof *out_saved);
    return check_cuda(call, status, "selecting the GPU");
}

static oph_code leave(oph_call *call, int64_t saved) {
    CUcontext context;
    memcpy(&context, &saved, sizeof saved);
    return check_cuda(call, restore_device(context), "restoring the current GPU");
}

/* Sets `status` to the first failure of selecting the call's device, evaluating `expression`, and
 * restoring the caller's device. */
#define ON_DEVICE(call, status, expression)                                                        \
    do {                                                                                           \
        CUcontext saved = NULL;                                                                    \
        (status) = select_device(call, &saved);                                                    \
        if ((status) != cudaSuccess) break;                                                        \
        DESPITE_CAPTURES((status) = (expression));                                                 \
        const cudaError_t restored = restore_device(saved);                                        \
        if ((status) == cudaSuccess) (status) = restored;                                          \
    } while (0)

/* The body of a callback that can fail, and of one that cannot. */
#define CHECKED(call, action, expression)                                                          \
    cudaError_t status;                                                                            \
    ON_DEVICE(call, status, expression);                                                           \
    return check_cuda(call, status, action)
#define LOGGED(call, action, expression)                                                           \
    cudaError_t status;                                                                            \
    ON_DEVICE(call, status, expression);                                                           \
    log_failure(call, status, action)

/* ---- Captures ---- */

/* Gives zero and no graph unless the stream is being captured. */
static cudaError_t read_capture(cudaStream_t stream, uint64_t *out_capture,
                                cudaGraph_t *out_graph) {
    enum cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
    unsigned long long id = 0;
#if CUDART_VERSION >= 13000
    const cudaError_t status =
        cudaStreamGetCaptureInfo(stream, &state, &id, out_graph, NULL, NULL, NULL);
#else
    const cudaError_t status = cudaStreamGetCaptureInfo(stream, &state, &id, out_graph, NULL, NULL);
#endif
    *out_capture = state == cudaStreamCaptureStatusActive ? id + 1 : 0;
    return state == cudaStreamCaptureStatusInvalidated ? cudaErrorStreamCaptureInvalidated : status;
}

static oph_code find_capture(oph_call *call, void *stream, uint64_t *out_capture) {
    CHECKED(call, "asking about a capture", read_capture(stream, out_capture, NULL));
}

/* Each copy and instance of a graph has a reference to its user objects. One that the graph refuses
 * is never released, since that would call `ended`. */
static cudaError_t attach_to_graph(cudaStream_t stream, cudaHostFn_t ended, void *context) {
    cudaGraph_t graph = NULL;
    cudaUserObject_t object = NULL;
    cudaError_t status = read_capture(stream, &(uint64_t){0}, &graph);
    if (status == cudaSuccess)
        status = cudaUserObjectCreate(&object, context, ended, 1, cudaUserObjectNoDestructorSync);
    if (status != cudaSuccess) return status;
    return cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
}

static oph_code watch_capture(oph_call *call, void *stream, void (*ended)(void *context),
                              void *context) {
    CHECKED(call, "watching a capture", attach_to_graph(stream, ended, context));
}

oph_code ask_if_captured(oph_call *call, bool *out_is_captured) {
    uint64_t capture = 0;
    const cudaError_t status = read_capture(call->stream, &capture, NULL);
    *out_is_captured = capture != 0;
    return check_cuda(call, status, "asking about a capture");
}

static oph_code check_not_captured(oph_call *call) {
    bool is_captured = false;
    TRY(ask_if_captured(call, &is_captured));
    return is_captured ? backend_refuse_capture(call) : OPH_OK;
}

/* ---- Memory ---- */

static oph_code allocate(oph_call *call, uint64_t bytes, void **out_memory) {
    CHECKED(call, "cudaMalloc", cudaMalloc(out_memory, bytes));
}

static void free_memory(oph_call *call, void *memory) {
    LOGGED(call, "cudaFree", cudaFree(memory));
}

/* Memory that the GPU cannot read has been staged when cudaMemcpyAsync returns. Any other may be
 * read only when the stream gets there: what someone has pinned, and on some systems all of it. */
static cudaError_t upload(const oph_call *call, cudaStream_t stream, void *to, const void *from,
                          size_t bytes) {
    struct cudaPointerAttributes source;
    int reads_pageable = 0;
    cudaError_t status = cudaPointerGetAttributes(&source, from);
    if (status == cudaSuccess)
        status = cudaDeviceGetAttribute(&reads_pageable, cudaDevAttrPageableMemoryAccess,
                                        (int)call->device_index);
    if (status == cudaSuccess) status = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
    if (status != cudaSuccess) return status;
    const bool is_staged = source.type == cudaMemoryTypeUnregistered && !reads_pageable;
    return is_staged ? cudaSuccess : cudaStreamSynchronize(stream);
}

static cudaError_t queue_copy(const oph_call *call, cudaStream_t stream, const oph_tensor *to,
                              const oph_tensor *from) {
    const size_t bytes = (size_t)oph_bytes(from);
    if (from->device_type != OPH_DEVICE_CUDA)
        return upload(call, stream, to->data, from->data, bytes);
    if (to->device_type != OPH_DEVICE_CUDA || to->device_index == from->device_index)
        return cudaMemcpyAsync(to->data, from->data, bytes, cudaMemcpyDefault, stream);
    /* This needs no peer access, which is the embedder's to turn on. */
    return cudaMemcpyPeerAsync(to->data, to->device_index, from->data, from->device_index, bytes,
                               stream);
}

static oph_code copy(oph_call *call, void *stream, const oph_tensor *to, const oph_tensor *from) {
    CHECKED(call, "a copy", queue_copy(call, stream, to, from));
}

oph_code backend_upload(oph_call *call, void *to, const void *from, int64_t bytes) {
    TRY(check_not_captured(call));
    cudaError_t status;
    DESPITE_CAPTURES(status = upload(call, call->stream, to, from, (size_t)bytes));
    return check_cuda(call, status, "a copy to the GPU");
}

static cudaError_t download(cudaStream_t stream, void *to, const void *from, size_t bytes) {
    const cudaError_t status = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
    return status == cudaSuccess ? cudaStreamSynchronize(stream) : status;
}

oph_code backend_download(oph_call *call, void *to, const void *from, int64_t bytes) {
    TRY(check_not_captured(call));
    cudaError_t status;
    DESPITE_CAPTURES(status = download(call->stream, to, from, (size_t)bytes));
    return check_cuda(call, status, "a copy from the GPU");
}

/* ---- Streams and events ---- */

/* A blocking stream, whose work follows what is on the legacy default stream. That is the stream
 * for which a DLPack producer is asked to make its tensor ready. */
static oph_code create_stream(oph_call *call, void **out_stream) {
    CHECKED(call, "creating a stream",
            cudaStreamCreateWithFlags((cudaStream_t *)out_stream, cudaStreamDefault));
}

/* The handle is forgotten whatever fails, since a later stream may get the same address. */
static void destroy_stream(oph_call *call, void *stream) {
    CUcontext saved = NULL;
    const cudaError_t selected = select_device(call, &saved);
    log_failure(call, selected, "selecting the GPU");
    DESPITE_CAPTURES(forget_blas_handle(call, stream));
    log_failure(call, cudaStreamDestroy(stream), "destroying a stream");
    if (selected == cudaSuccess)
        log_failure(call, restore_device(saved), "restoring the current GPU");
}

static oph_code synchronize(oph_call *call, void *stream) {
    CHECKED(call, "queued work", cudaStreamSynchronize(stream));
}

static oph_code create_event(oph_call *call, void **out_event) {
    CHECKED(call, "creating an event",
            cudaEventCreateWithFlags((cudaEvent_t *)out_event, cudaEventDisableTiming));
}

static void destroy_event(oph_call *call, void *event) {
    LOGGED(call, "destroying an event", cudaEventDestroy(event));
}

static oph_code record_event(oph_call *call, void *event, void *stream) {
    CHECKED(call, "recording an event", cudaEventRecord(event, stream));
}

static oph_code wait_event(oph_call *call, void *event, void *stream) {
    CHECKED(call, "waiting for an event", cudaStreamWaitEvent(stream, event, cudaEventWaitDefault));
}

static cudaError_t query(cudaEvent_t event, int64_t *out_reached) {
    const cudaError_t status = cudaEventQuery(event);
    *out_reached = status == cudaSuccess;
    return status == cudaErrorNotReady ? cudaSuccess : status;
}

static oph_code query_event(oph_call *call, void *event, int64_t *out_reached) {
    CHECKED(call, "asking about an event", query(event, out_reached));
}

const oph_device cuda_device = {
    .size = sizeof(oph_device),
    .name = backend_device_kind,
    .type = OPH_DEVICE_CUDA,
    .count = count,
    .allocate = allocate,
    .free = free_memory,
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
    .synchronize = synchronize,
    .copy = copy,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record_event = record_event,
    .wait_event = wait_event,
    .enter = enter,
    .leave = leave,
    .check = check,
    .query_event = query_event,
    .find_capture = find_capture,
    .watch_capture = watch_capture,
};
