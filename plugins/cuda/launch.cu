/* Runs jobs on the GPU. This is the one file that needs nvcc. */
#include "runtime.h"

enum { BLOCK_THREADS = 256, MOST_BLOCKS = 1 << 16 };

/* Without __grid_constant__, each thread would copy the job in order to take its address. */
template <typename Job, void (*run_item)(const Job *, int64_t)>
static __global__ void __launch_bounds__(BLOCK_THREADS)
    run_items(const __grid_constant__ Job job, int64_t count) {
    const int64_t threads = int64_t{gridDim.x} * BLOCK_THREADS;
    for (int64_t i = int64_t{blockIdx.x} * BLOCK_THREADS + threadIdx.x; i < count; i += threads)
        run_item(&job, i);
}

/* Unlike <<<...>>>, cudaLaunchKernel returns the status of this launch alone. */
static oph_code launch(oph_call *call, const void *kernel, const void *job, int64_t count) {
    if (count == 0) return OPH_OK;
    const int64_t blocks = (count + BLOCK_THREADS - 1) / BLOCK_THREADS;
    const dim3 grid(static_cast<unsigned>(blocks < MOST_BLOCKS ? blocks : int64_t{MOST_BLOCKS}));
    void *arguments[] = {const_cast<void *>(job), &count};
    const auto stream = static_cast<cudaStream_t>(call->stream);
    return check_cuda(call, cudaLaunchKernel(kernel, grid, BLOCK_THREADS, arguments, 0, stream),
                      "launching a kernel");
}

#define DEFINE_LAUNCH(name)                                                                        \
    oph_code launch_##name(oph_call *call, const name##_job *job, int64_t count) {                 \
        return launch(call, (const void *)run_items<name##_job, name##_item>, job, count);         \
    }
JOBS(DEFINE_LAUNCH)
