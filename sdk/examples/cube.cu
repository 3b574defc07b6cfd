/* An op and its gradient, each with a kernel for the CPU and one for NVIDIA GPUs. cuda.so supplies
 * the devices. */
#include <ophost/plugin.h>

/* What each op does to one element. */
struct cube {
    const float *x;
    float *y;

    explicit cube(oph_call *call)
        : x(oph_f32(oph_input(call, 0))), y(oph_f32(oph_output(call, 0))) {
    }
    __host__ __device__ void operator()(int64_t i) const {
        y[i] = x[i] * x[i] * x[i];
    }
};

struct cube_grad {
    const float *x, *y_grad;
    float *x_grad;

    explicit cube_grad(oph_call *call)
        : x(oph_f32(oph_input(call, 0))), y_grad(oph_f32(oph_input(call, 1))),
          x_grad(oph_f32(oph_output(call, 0))) {
    }
    __host__ __device__ void operator()(int64_t i) const {
        x_grad[i] = 3 * x[i] * x[i] * y_grad[i];
    }
};

template <typename Item> static oph_code on_cpu(oph_call *call) {
    const Item item(call);
    for (int64_t i = 0, count = oph_count(oph_input(call, 0)); i < count; i++) item(i);
    return OPH_OK;
}

template <typename Item> static __global__ void for_all(Item item, int64_t count) {
    const int64_t threads = gridDim.x * blockDim.x;
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads) item(i);
}

/* The tensors are on the node's GPU, which is the current one. Queue the work and return. */
template <typename Item> static oph_code on_gpu(oph_call *call) {
    const auto stream = static_cast<cudaStream_t>(call->stream);
    for_all<<<512, 256, 0, stream>>>(Item(call), oph_count(oph_input(call, 0)));
    const cudaError_t status = cudaGetLastError();
    if (status == cudaSuccess) return OPH_OK;
    return oph_fail(call, OPH_FAILED, "the launch failed: %s", cudaGetErrorString(status));
}

static constexpr oph_op op(const char *signature, const char *doc, oph_code (*compute)(oph_call *),
                           const char *gradient = nullptr) {
    oph_op made = {sizeof made, signature, doc, compute};
    made.gradient = gradient;
    return made;
}

const oph_plugin *oph_plugin_entry(const oph_api *) {
    static const oph_op forward =
        op("Cube(x: float32[*S]) -> (y: float32[*S])", "Raises each element to the third power.",
           on_cpu<cube>, "CubeGrad");
    static const oph_op backward =
        op("CubeGrad(x: float32[*S], y_grad: float32[*S]) -> (x_grad: float32[*S])",
           "The gradient of Cube.", on_cpu<cube_grad>);
    static const oph_kernel gpu[] = {
        {sizeof(oph_kernel), "Cube", 0, "cuda", OPH_FLOAT32, 0, on_gpu<cube>},
        {sizeof(oph_kernel), "CubeGrad", 0, "cuda", OPH_FLOAT32, 0, on_gpu<cube_grad>},
    };
    static const oph_op *const ops[] = {&forward, &backward, nullptr};
    static const oph_kernel *const kernels[] = {&gpu[0], &gpu[1], nullptr};
    static const oph_plugin plugin = {sizeof plugin, "cube", ops, nullptr, kernels};
    return &plugin;
}
