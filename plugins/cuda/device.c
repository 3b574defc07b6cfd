/* The kind of device "cuda": memory, copies, streams and events, through the CUDA runtime. */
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

static oph_code count(oph_call *call, int64_t *out_count) {
    int found = 0, driver_version = 0;
    const cudaError_t status = cudaGetDeviceCount(&found);
    *out_count = found;
    /* The runtime's own words for a driver that is missing are that it is too old. */
    if (status != cudaSuccess && cudaDriverGetVersion(&driver_version) == cudaSuccess &&
        driver_version == 0)
        return oph_fail(call, OPH_NOT_FOUND, "no NVIDIA driver is installed");
    return check_cuda(call, status, "looking for GPUs");
}

/* ---- The current device ---- */

static cudaError_t select_device(const oph_call *call, int *out_saved) {
    const cudaError_t status = cudaGetDevice(out_saved);
    /* Also where the number is the same: that binds the context on a thread that is new to CUDA. */
    return status == cudaSuccess ? cudaSetDevice((int)call->device_index) : status;
}

static cudaError_t restore_device(const oph_call *call, int saved) {
    return saved == call->device_index ? cudaSuccess : cudaSetDevice(saved);
}

static oph_code enter(oph_call *call, int64_t *out_saved) {
    int saved = 0;
    const cudaError_t status = select_device(call, &saved);
    *out_saved = saved;
    return check_cuda(call, status, "selecting the GPU");
}

static oph_code leave(oph_call *call, int64_t saved) {
    return check_cuda(call, restore_device(call, (int)saved), "restoring the current GPU");
}

/* Sets `status` to the first failure of selecting the call's device, evaluating `expression`, and
 * restoring the caller's device. */
#define ON_DEVICE(call, status, expression)                                                        \
    do {                                                                                           \
        int saved = 0;                                                                             \
        (status) = select_device(call, &saved);                                                    \
        if ((status) != cudaSuccess) break;                                                        \
        (status) = (expression);                                                                   \
        const cudaError_t restored = restore_device(call, saved);                                  \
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

/* ---- Memory ---- */

static oph_code allocate(oph_call *call, uint64_t bytes, void **out_memory) {
    CHECKED(call, "cudaMalloc", cudaMalloc(out_memory, bytes));
}

static void free_memory(oph_call *call, void *memory) {
    LOGGED(call, "cudaFree", cudaFree(memory));
}

/* Pageable memory has been staged when cudaMemcpyAsync returns. Memory that the driver knows,
 * because someone pinned it, is read only when the stream gets there. */
static cudaError_t upload(void *to, const void *from, size_t bytes, cudaStream_t stream) {
    struct cudaPointerAttributes source;
    cudaError_t status = cudaPointerGetAttributes(&source, from);
    if (status == cudaSuccess) status = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
    if (status != cudaSuccess || source.type == cudaMemoryTypeUnregistered) return status;
    return cudaStreamSynchronize(stream);
}

static cudaError_t queue_copy(cudaStream_t stream, const oph_tensor *to, const oph_tensor *from) {
    const size_t bytes = (size_t)oph_bytes(from);
    if (from->device_type != OPH_DEVICE_CUDA) return upload(to->data, from->data, bytes, stream);
    if (to->device_type != OPH_DEVICE_CUDA || to->device_index == from->device_index)
        return cudaMemcpyAsync(to->data, from->data, bytes, cudaMemcpyDefault, stream);
    /* This needs no peer access, which is the embedder's to turn on. */
    return cudaMemcpyPeerAsync(to->data, to->device_index, from->data, from->device_index, bytes,
                               stream);
}

static oph_code copy(oph_call *call, void *stream, const oph_tensor *to, const oph_tensor *from) {
    CHECKED(call, "a copy", queue_copy(stream, to, from));
}

oph_code backend_upload(oph_call *call, void *to, const void *from, int64_t bytes) {
    return check_cuda(call, upload(to, from, (size_t)bytes, call->stream), "a copy to the GPU");
}

oph_code backend_download(oph_call *call, void *to, const void *from, int64_t bytes) {
    cudaError_t status = cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDefault, call->stream);
    if (status == cudaSuccess) status = cudaStreamSynchronize(call->stream);
    return check_cuda(call, status, "a copy from the GPU");
}

/* ---- Streams and events ---- */

/* A blocking stream, whose work follows what is on the legacy default stream. That is the stream
 * for which a DLPack producer is asked to make its tensor ready. */
static oph_code create_stream(oph_call *call, void **out_stream) {
    CHECKED(call, "creating a stream",
            cudaStreamCreateWithFlags((cudaStream_t *)out_stream, cudaStreamDefault));
}

static void destroy_stream(oph_call *call, void *stream) {
    LOGGED(call, "destroying a stream",
           (forget_blas_handle(call, stream), cudaStreamDestroy(stream)));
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
};
