/* The CUDA plugin's back end, on the mock devices: its jobs run item by item on their streams, and
 * OpenBLAS stands in for cuBLAS. */
#include <cblas.h>

#include "backend.h"
#include "mock_device.h"

const char backend_device_kind[] = MOCK_KIND;

#define QUEUE(call, run, job, count)                                                               \
    mock_launch_job(call, run, job, sizeof *(job), sizeof(job)->arrays / sizeof(void *), count)

/* Backwards, which shows an item that counts on the one before it. */
#define DEFINE_LAUNCH(name)                                                                        \
    static void run_##name(const void *job, int64_t count) {                                       \
        while (count > 0) name##_item(job, --count);                                               \
    }                                                                                              \
    oph_code launch_##name(oph_call *call, const name##_job *job, int64_t count) {                 \
        return count ? QUEUE(call, run_##name, job, count) : OPH_OK;                               \
    }
JOBS(DEFINE_LAUNCH)

static void run_gemm(const void *job, int64_t count) {
    const gemm *product = job;
    for (int64_t i = 0; i < count; i++) {
        cblas_sgemm(CblasColMajor, product->transpose_a ? CblasTrans : CblasNoTrans,
                    product->transpose_b ? CblasTrans : CblasNoTrans, (int)product->m,
                    (int)product->n, (int)product->k, product->alpha,
                    product->arrays.a + i * product->stride_a, (int)product->lda,
                    product->arrays.b + i * product->stride_b, (int)product->ldb, product->beta,
                    product->arrays.c + i * product->stride_c, (int)product->ldc);
    }
}

oph_code backend_gemm(oph_call *call, const gemm *product) {
    if (product->m < 1 || product->n < 1 || product->k < 1 || product->batch < 1 ||
        product->lda < (product->transpose_a ? product->k : product->m) ||
        product->ldb < (product->transpose_b ? product->n : product->k) ||
        product->ldc < product->m)
        return oph_fail(call, OPH_FAILED, "BLAS would refuse the sizes of this product");
    return QUEUE(call, run_gemm, product, product->batch);
}

static oph_code copy_bytes(oph_call *call, void *to, const void *from, int64_t bytes,
                           bool is_upload) {
    uint64_t capture = 0;
    TRY(mock_device.find_capture(call, call->stream, &capture));
    if (capture) return backend_refuse_capture(call);
    oph_tensor target = {to, OPH_DEVICE_CPU, .rank = 1, .dtype = OPH_UINT8, .shape = &bytes};
    oph_tensor source = target, *on_device = is_upload ? &target : &source;
    source.data = (void *)from;
    on_device->device_type = MOCK_TYPE;
    on_device->device_index = (int32_t)call->device_index;
    return mock_device.copy(call, call->stream, &target, &source);
}

oph_code backend_upload(oph_call *call, void *to, const void *from, int64_t bytes) {
    return copy_bytes(call, to, from, bytes, true);
}

oph_code backend_download(oph_call *call, void *to, const void *from, int64_t bytes) {
    TRY(copy_bytes(call, to, from, bytes, false));
    return mock_device.synchronize(call, call->stream);
}
