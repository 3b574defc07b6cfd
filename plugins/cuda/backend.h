/* All that the kernels ask of a GPU. This folder implements it with CUDA and cuBLAS, and the tests
 * implement it on their mock devices. Each function works on the call's stream, in order, and
 * records why it fails. [in `compute`, with the call's device current] */
#ifndef CUDA_BACKEND_H
#define CUDA_BACKEND_H

#include <ophost/plugin.h>

#include "jobs/cell.h"
#include "jobs/lstm_grad.h"
#include "jobs/map.h"
#include "jobs/reduce.h"
#include "jobs/transition.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The kind of device that the kernels are for. */
extern const char backend_device_kind[];

/* launch_NAME queues the items [0, count) of a NAME_job. There may be none. */
#define JOBS(X)                                                                                    \
    X(map)                                                                                         \
    X(choose) X(fill) X(gather) X(add_back) X(reduce) X(softmax) X(cell) X(lstm_grad) X(transition)
#define DECLARE_LAUNCH(name)                                                                       \
    oph_code launch_##name(oph_call *call, const name##_job *job, int64_t count);
JOBS(DECLARE_LAUNCH)
#undef DECLARE_LAUNCH

/* The arguments of BLAS's sgemm, so column-major, for `batch` products whose matrices lie a stride
 * apart. No size is zero. */
typedef struct gemm {
    struct {
        const float *a, *b;
        float *c;
    } arrays;
    bool transpose_a, transpose_b;
    int64_t m, n, k, lda, ldb, ldc;
    int64_t batch, stride_a, stride_b, stride_c;
    float alpha, beta;
} gemm;

oph_code backend_gemm(oph_call *call, const gemm *product);

/* Both have finished with the host's memory when they return, so a download waits for the stream.
 * `bytes` is not zero. In a capture they queue nothing, and fail as backend_refuse_capture does. */
oph_code backend_upload(oph_call *call, void *to, const void *from, int64_t bytes);
oph_code backend_download(oph_call *call, void *to, const void *from, int64_t bytes);

static inline oph_code backend_refuse_capture(oph_call *call) {
    return oph_fail(call, OPH_UNSUPPORTED,
                    "its kernel copies between the host and the GPU, which a replay cannot do; "
                    "call it outside the stream's capture");
}

/* Returns from the caller if `expression` fails. */
#define TRY(expression)                                                                            \
    do {                                                                                           \
        const oph_code tried = (expression);                                                       \
        if (tried != OPH_OK) return tried;                                                         \
    } while (0)

#ifdef __cplusplus
}
#endif

#endif
