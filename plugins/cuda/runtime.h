/* What the files that call CUDA and cuBLAS share. */
#ifndef CUDA_PLUGIN_RUNTIME_H
#define CUDA_PLUGIN_RUNTIME_H

#include <cuda_runtime_api.h>

#include "backend.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const oph_device cuda_device;

/* OPH_OK for cudaSuccess. Otherwise it records that `action` failed, and why. */
oph_code check_cuda(oph_call *call, cudaError_t status, const char *action);

/* While some stream is being captured, CUDA by default fails an allocation, a query or a wait
 * anywhere, and the capture with it. This runs a statement that may make such calls.
 * Setting the mode fails only for one that does not exist. */
#define DESPITE_CAPTURES(statement)                                                                \
    do {                                                                                           \
        enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;                            \
        (void)cudaThreadExchangeStreamCaptureMode(&mode);                                          \
        statement;                                                                                 \
        (void)cudaThreadExchangeStreamCaptureMode(&mode);                                          \
    } while (0)

/* Whether the call's stream is being captured. */
oph_code ask_if_captured(oph_call *call, bool *out_is_captured);

/* Destroys the cuBLAS handle of a stream, if it has one. [with the stream's device current] */
void forget_blas_handle(oph_call *call, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
