/* The functions of CUDA and cuBLAS that the plugin calls. */
#include "stand_in.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <cublas_v2.h>
#include <cuda.h>

#include "runtime.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct stand_in stand_in;

static cudaError_t answer(void) {
    return ++stand_in.call_count == stand_in.failing_call ? cudaErrorMemoryAllocation : cudaSuccess;
}

static cudaError_t note(const char *name, const char *details) {
    const bool is_unsafe = strstr("cudaMalloc cudaFree cudaStreamSynchronize cudaEventQuery "
                                  "cublasCreate cublasDestroy",
                                  name);
    stand_in.is_capture_broken |=
        (is_unsafe && !stand_in.is_relaxed) ||
        (strncmp(name, "cuda", 4) == 0 && strcmp(details, "captured") == 0);
    const size_t length = strlen(stand_in.calls);
    (void)snprintf(stand_in.calls + length, sizeof stand_in.calls - length, "%s@%d%s%s; ", name,
                   stand_in.device, *details ? " " : "", details);
    return answer();
}

/* Defines a function that is only written down. */
#define NOTED(name, details, ...)                                                                  \
    cudaError_t name(__VA_ARGS__) {                                                                \
        return note(#name, details);                                                               \
    }

/* ---- Devices ---- */

static char contexts[4]; /* one for each device, after one that stands for none */

static CUresult get_context(CUcontext *out_context) {
    *out_context = stand_in.device < 0 ? NULL : (CUcontext)&contexts[1 + stand_in.device];
    return (CUresult)answer();
}

static CUresult set_context(CUcontext context) {
    stand_in.device = context ? (int)((char *)context - contexts) - 1 : -1;
    return (CUresult)answer();
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **out_function,
                                             unsigned version, unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *out_result) {
    *out_function = strcmp(symbol, "cuCtxGetCurrent") == 0   ? (void *)get_context
                    : strcmp(symbol, "cuCtxSetCurrent") == 0 ? (void *)set_context
                                                             : NULL;
    return answer();
}

cudaError_t cudaSetDevice(int device) {
    const cudaError_t status = answer();
    if (status == cudaSuccess) stand_in.device = device;
    return status;
}

cudaError_t cudaGetDeviceCount(int *out_count) {
    *out_count = 3;
    return answer();
}

cudaError_t cudaDriverGetVersion(int *out_version) {
    *out_version = CUDA_VERSION;
    return answer();
}

cudaError_t cudaDeviceGetAttribute(int *out_value, enum cudaDeviceAttr attribute, int device) {
    *out_value = attribute == cudaDevAttrPageableMemoryAccess && stand_in.reads_pageable;
    if (attribute == cudaDevAttrComputeCapabilityMajor) *out_value = 7;
    if (attribute == cudaDevAttrComputeCapabilityMinor)
        *out_value = device && device == stand_in.old_device ? 0 : 5;
    return answer();
}

const char *cudaGetErrorString(cudaError_t error) {
    return "as the test asked";
}

const char *cudaGetErrorName(cudaError_t error) {
    return "name";
}

/* ---- Memory, streams and events ---- */

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *out_attributes,
                                     const void *pointer) {
    out_attributes->type =
        stand_in.source_is_pinned ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
    return answer();
}

NOTED(cudaMalloc, "", void **out_memory, size_t bytes)
NOTED(cudaFree, "", void *memory)
NOTED(cudaMemcpyAsync, from, void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
      cudaStream_t stream)
NOTED(cudaMemcpyPeerAsync, to_device > from_device ? "up" : "down", void *to, int to_device,
      const void *from, int from_device, size_t bytes, cudaStream_t stream)
NOTED(cudaStreamCreateWithFlags, flags &cudaStreamNonBlocking ? "" : "blocking",
      cudaStream_t *out_stream, unsigned flags)
NOTED(cudaStreamDestroy, "", cudaStream_t stream)
NOTED(cudaStreamSynchronize, (char *)stream, cudaStream_t stream)
NOTED(cudaEventCreateWithFlags, "", cudaEvent_t *out_event, unsigned flags)
NOTED(cudaEventDestroy, "", cudaEvent_t event)
NOTED(cudaEventRecord, (char *)stream, cudaEvent_t event, cudaStream_t stream)
NOTED(cudaStreamWaitEvent, (char *)stream, cudaStream_t stream, cudaEvent_t event, unsigned flags)

cudaError_t cudaEventQuery(cudaEvent_t event) {
    const cudaError_t status = note("cudaEventQuery", "");
    return status == cudaSuccess && stand_in.is_event_pending ? cudaErrorNotReady : status;
}

/* ---- Captures ---- */

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    const bool was_relaxed = stand_in.is_relaxed;
    stand_in.is_relaxed = *mode == cudaStreamCaptureModeRelaxed;
    *mode = was_relaxed ? cudaStreamCaptureModeRelaxed : cudaStreamCaptureModeGlobal;
    return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *out_state,
                                     unsigned long long *out_id, cudaGraph_t *out_graph,
                                     const cudaGraphNode_t **out_nodes,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData **out_edges,
#endif
                                     size_t *out_count) {
    *out_state = strcmp((char *)stream, "captured") != 0 ? cudaStreamCaptureStatusNone
                 : stand_in.is_capture_broken            ? cudaStreamCaptureStatusInvalidated
                                                         : cudaStreamCaptureStatusActive;
    *out_id = 0;
    if (out_graph) *out_graph = (cudaGraph_t) "graph";
    return answer();
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t *out_object, void *context, cudaHostFn_t destroy,
                                 unsigned count, unsigned flags) {
    stand_in.end_graph = destroy;
    stand_in.graph_context = context;
    return note("cudaUserObjectCreate", count == 1 ? "once" : "");
}

NOTED(cudaGraphRetainUserObject,
      count == 1 && flags == cudaGraphUserObjectMove ? (char *)graph : "", cudaGraph_t graph,
      cudaUserObject_t object, unsigned count, unsigned flags)

/* ---- cuBLAS ---- */

static cublasStatus_t as_blas(cudaError_t status) {
    return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasCreate(cublasHandle_t *out_handle) {
    const cudaError_t status = note("cublasCreate", "");
    *out_handle = (cublasHandle_t) "handle";
    stand_in.live_handles += status == cudaSuccess;
    return as_blas(status);
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    stand_in.live_handles--;
    return as_blas(note("cublasDestroy", ""));
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    return as_blas(note("cublasSetStream", (char *)stream));
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    return as_blas(note("cublasSetWorkspace", workspace || bytes ? "some" : "none"));
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    return as_blas(note("cublasSetMathMode", mode == CUBLAS_DEFAULT_MATH ? "default" : "other"));
}

cublasStatus_t cublasSgemmStridedBatched_64(cublasHandle_t handle, cublasOperation_t form_a,
                                            cublasOperation_t form_b, int64_t m, int64_t n,
                                            int64_t k, const float *alpha, const float *a,
                                            int64_t lda, long long stride_a, const float *b,
                                            int64_t ldb, long long stride_b, const float *beta,
                                            float *c, int64_t ldc, long long stride_c,
                                            int64_t batch) {
    char details[256];
    (void)snprintf(details, sizeof details,
                   "%c%c m%" PRId64 " n%" PRId64 " k%" PRId64 " alpha%g beta%g a%g,%" PRId64
                   ",%lld b%g,%" PRId64 ",%lld c%g,%" PRId64 ",%lld batch%" PRId64,
                   "NT"[form_a], "NT"[form_b], m, n, k, *alpha, *beta, *a, lda, stride_a, *b, ldb,
                   stride_b, *c, ldc, stride_c, batch);
    return as_blas(note("sgemm", details));
}

cublasStatus_t cublasSgemm_64(cublasHandle_t handle, cublasOperation_t form_a,
                              cublasOperation_t form_b, int64_t m, int64_t n, int64_t k,
                              const float *alpha, const float *a, int64_t lda, const float *b,
                              int64_t ldb, const float *beta, float *c, int64_t ldc) {
    return cublasSgemmStridedBatched_64(handle, form_a, form_b, m, n, k, alpha, a, lda, 0, b, ldb,
                                        0, beta, c, ldc, 0, 1);
}

const char *cublasGetStatusString(cublasStatus_t status) {
    return "as the test asked";
}

const char *cublasGetStatusName(cublasStatus_t status) {
    return "name";
}
