/* An op with a kernel for the CPU and one for NVIDIA GPUs. cuda.so supplies the devices. */
#include <ophost/plugin.h>

static __host__ __device__ float cube(float x) {
    return x * x * x;
}

static oph_code cube_on_cpu(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0), *y = oph_output(call, 0);
    for (int64_t i = 0, n = oph_count(x); i < n; i++) oph_f32(y)[i] = cube(oph_f32(x)[i]);
    return OPH_OK;
}

static __global__ void cube_all(const float *x, float *y, int64_t count) {
    const int64_t threads = gridDim.x * blockDim.x;
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads)
        y[i] = cube(x[i]);
}

/* The tensors are on the node's GPU, which is the current one. Queue the work and return. */
static oph_code cube_on_gpu(oph_call *call) {
    const oph_tensor *x = oph_input(call, 0), *y = oph_output(call, 0);
    const auto stream = static_cast<cudaStream_t>(call->stream);
    cube_all<<<512, 256, 0, stream>>>(oph_f32(x), oph_f32(y), oph_count(x));
    const cudaError_t status = cudaGetLastError();
    if (status == cudaSuccess) return OPH_OK;
    return oph_fail(call, OPH_FAILED, "the launch failed: %s", cudaGetErrorString(status));
}

const oph_plugin *oph_plugin_entry(const oph_api *) {
    static const oph_op op = {sizeof op, "Cube(x: float32[*S]) -> (y: float32[*S])",
                              "Raises each element to the third power.", cube_on_cpu};
    static const oph_kernel kernel = {sizeof kernel, "Cube", 0,          "cuda",
                                      OPH_FLOAT32,   0,      cube_on_gpu};
    static const oph_op *const ops[] = {&op, nullptr};
    static const oph_kernel *const kernels[] = {&kernel, nullptr};
    static const oph_plugin plugin = {sizeof plugin, "cube", ops, nullptr, kernels};
    return &plugin;
}
