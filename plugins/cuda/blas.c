/* Matrix products, through cuBLAS. Each stream has a handle, and with it a workspace, of its own,
 * so that no two streams share one and results are the same in each run. */
#include <pthread.h>
#include <stdlib.h>

#include <cublas_v2.h>

#include "runtime.h"

/* Kernels of other plugins need `stream` to be a plain cudaStream_t, so the handles are kept beside
 * the streams. Streams belong to the process, and so does this list. */
typedef struct entry {
    struct entry *next;
    cudaStream_t stream;
    cublasHandle_t handle;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;

/* The link that points at the stream's entry, or at NULL. Called with the lock held. */
static entry **find_link(cudaStream_t stream) {
    entry **link = &entries;
    while (*link && (*link)->stream != stream) link = &(*link)->next;
    return link;
}

static oph_code check_blas(oph_call *call, cublasStatus_t status, const char *action) {
    if (status == CUBLAS_STATUS_SUCCESS) return OPH_OK;
    return oph_fail(call, status == CUBLAS_STATUS_ALLOC_FAILED ? OPH_OUT_OF_MEMORY : OPH_FAILED,
                    "%s failed: %s (%s)", action, cublasGetStatusString(status),
                    cublasGetStatusName(status));
}

static void destroy_handle(oph_call *call, cublasHandle_t handle) {
    const cublasStatus_t status = cublasDestroy(handle);
    if (status != CUBLAS_STATUS_SUCCESS)
        oph_log(call, OPH_LOG_ERROR, "cublasDestroy failed: %s", cublasGetStatusString(status));
}

static oph_code create_handle(oph_call *call, cublasHandle_t *out_handle) {
    TRY(check_blas(call, cublasCreate(out_handle), "cublasCreate"));
    cublasStatus_t status = cublasSetStream(*out_handle, call->stream);
    /* This mode keeps float32's precision, which TF32 does not. */
    if (status == CUBLAS_STATUS_SUCCESS)
        status = cublasSetMathMode(*out_handle, CUBLAS_DEFAULT_MATH);
    if (status != CUBLAS_STATUS_SUCCESS) destroy_handle(call, *out_handle);
    return check_blas(call, status, "setting up cuBLAS");
}

/* One thread at a time uses a stream, so no other can add its entry meanwhile. */
static oph_code find_handle(oph_call *call, cublasHandle_t *out_handle) {
    pthread_mutex_lock(&lock);
    const entry *found = *find_link(call->stream);
    pthread_mutex_unlock(&lock);
    if (found) {
        *out_handle = found->handle;
        return OPH_OK;
    }
    TRY(create_handle(call, out_handle));
    entry *added = malloc(sizeof *added);
    if (!added) {
        destroy_handle(call, *out_handle);
        return oph_fail(call, OPH_OUT_OF_MEMORY, "out of memory for a cuBLAS handle");
    }
    pthread_mutex_lock(&lock);
    *added = (entry){entries, call->stream, *out_handle};
    entries = added;
    pthread_mutex_unlock(&lock);
    return OPH_OK;
}

void forget_blas_handle(oph_call *call, cudaStream_t stream) {
    pthread_mutex_lock(&lock);
    entry **link = find_link(stream), *found = *link;
    if (found) *link = found->next;
    pthread_mutex_unlock(&lock);
    if (found) destroy_handle(call, found->handle);
    free(found);
}

oph_code backend_gemm(oph_call *call, const gemm *product) {
    cublasHandle_t handle = NULL;
    TRY(find_handle(call, &handle));
    const cublasOperation_t form_a = product->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasOperation_t form_b = product->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasStatus_t status =
        product->batch == 1
            ? cublasSgemm_64(handle, form_a, form_b, product->m, product->n, product->k,
                             &product->alpha, product->arrays.a, product->lda, product->arrays.b,
                             product->ldb, &product->beta, product->arrays.c, product->ldc)
            : cublasSgemmStridedBatched_64(
                  handle, form_a, form_b, product->m, product->n, product->k, &product->alpha,
                  product->arrays.a, product->lda, product->stride_a, product->arrays.b,
                  product->ldb, product->stride_b, &product->beta, product->arrays.c, product->ldc,
                  product->stride_c, product->batch);
    return check_blas(call, status, "a matrix product");
}
