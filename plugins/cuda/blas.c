/* Matrix products, through cuBLAS. Each stream has a handle, and with it a workspace, of its own,
 * so that no two streams share one and results are the same in each run. */
#include <pthread.h>
#include <stdlib.h>

#include <cublas_v2.h>

#include "runtime.h"

/* Kernels of other plugins need `stream` to be a plain cudaStream_t, so the handles are kept beside
 * the streams. Streams belong to the process, and so does this list. The handle of a stream that
 * the embedder made stays for good. */
typedef struct entry {
    struct entry *next;
    cudaStream_t stream;
    int64_t device_index; /* each GPU has a stream NULL */
    pthread_mutex_t lock; /* threads may share the embedder's stream, but not a workspace */
    cublasHandle_t handle;
    bool lacks_workspace;
} entry;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;

/* The link that points at the stream's entry, or at NULL. Called with the lock held. */
static entry **find_link(const oph_call *call, cudaStream_t stream) {
    entry **link = &entries;
    while (*link && ((*link)->stream != stream || (*link)->device_index != call->device_index))
        link = &(*link)->next;
    return link;
}

static oph_code check_blas(oph_call *call, cublasStatus_t status, const char *action) {
    if (status == CUBLAS_STATUS_SUCCESS) return OPH_OK;
    /* cublasCreate gives either when the GPU is full. */
    const bool is_short =
        status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_NOT_INITIALIZED;
    return oph_fail(call, is_short ? OPH_OUT_OF_MEMORY : OPH_FAILED, "%s failed: %s (%s)", action,
                    cublasGetStatusString(status), cublasGetStatusName(status));
}

static void destroy_handle(oph_call *call, cublasHandle_t handle) {
    const cublasStatus_t status = cublasDestroy(handle);
    if (status != CUBLAS_STATUS_SUCCESS)
        oph_log(call, OPH_LOG_ERROR, "cublasDestroy failed: %s", cublasGetStatusString(status));
}

static oph_code create_handle(oph_call *call, cublasHandle_t *out_handle) {
    cublasHandle_t handle = NULL;
    TRY(check_blas(call, cublasCreate(&handle), "cublasCreate"));
    cublasStatus_t status = cublasSetStream(handle, call->stream);
    /* This mode keeps float32's precision, which TF32 does not. */
    if (status == CUBLAS_STATUS_SUCCESS) status = cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH);
    if (status == CUBLAS_STATUS_SUCCESS)
        *out_handle = handle;
    else
        destroy_handle(call, handle);
    return check_blas(call, status, "setting up cuBLAS");
}

/* Finds or adds the stream's entry, which may have no handle yet. NULL if there is no memory. */
static entry *find_entry(const oph_call *call) {
    pthread_mutex_lock(&lock);
    entry **link = find_link(call, call->stream);
    if (!*link && (*link = malloc(sizeof **link)))
        **link = (entry){.stream = call->stream,
                         .device_index = call->device_index,
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    entry *found = *link;
    pthread_mutex_unlock(&lock);
    return found;
}

void forget_blas_handle(oph_call *call, cudaStream_t stream) {
    pthread_mutex_lock(&lock);
    entry **link = find_link(call, stream), *found = *link;
    if (found) *link = found->next;
    pthread_mutex_unlock(&lock);
    if (found && found->handle) destroy_handle(call, found->handle);
    free(found);
}

/* In a capture, cuBLAS gets its workspace from memory nodes. A child graph, as XLA makes of each
 * call, cannot have those, and one buffer of ours would be shared by replays on any stream. So
 * there it works with none. Setting the stream brings its own back. */
static oph_code choose_workspace(oph_call *call, entry *self) {
    bool is_captured = false;
    TRY(ask_if_captured(call, &is_captured));
    if (is_captured == self->lacks_workspace) return OPH_OK;
    const cublasStatus_t status = is_captured ? cublasSetWorkspace(self->handle, NULL, 0)
                                              : cublasSetStream(self->handle, self->stream);
    TRY(check_blas(call, status, "choosing a workspace"));
    self->lacks_workspace = is_captured;
    return OPH_OK;
}

static oph_code multiply(oph_call *call, cublasHandle_t handle, const gemm *product) {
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

oph_code backend_gemm(oph_call *call, const gemm *product) {
    entry *found = find_entry(call);
    if (!found) return oph_fail(call, OPH_OUT_OF_MEMORY, "out of memory for a cuBLAS handle");
    oph_code code = OPH_OK;
    pthread_mutex_lock(&found->lock);
    if (!found->handle) DESPITE_CAPTURES(code = create_handle(call, &found->handle));
    if (code == OPH_OK) code = choose_workspace(call, found);
    if (code == OPH_OK) DESPITE_CAPTURES(code = multiply(call, found->handle, product));
    pthread_mutex_unlock(&found->lock);
    return code;
}
