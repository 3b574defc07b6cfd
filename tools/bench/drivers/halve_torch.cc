// Halve as a native operator, on PyTorch's stable C++ interface. It is there under two names, so
// that the benchmark can give one of them a gradient.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

using torch::stable::Tensor;

// It allocates through the shim, which is quicker than a call of empty_like through the dispatcher.
static Tensor halve(Tensor x) {
    STD_TORCH_CHECK(x.scalar_type() == torch::headeronly::ScalarType::Float, "x must be float32");
    STD_TORCH_CHECK(x.is_contiguous(), "x must be contiguous");
    AtenTensorHandle handle = nullptr;
    TORCH_ERROR_CODE_CHECK(aoti_torch_empty_strided(x.dim(), x.sizes().data(), x.strides().data(),
                                                    aoti_torch_dtype_float32(),
                                                    aoti_torch_device_type_cpu(), -1, &handle));
    Tensor y(handle);
    const float *in = x.const_data_ptr<float>();
    float *out = y.mutable_data_ptr<float>();
    for (int64_t i = 0, count = x.numel(); i < count; i++) out[i] = in[i] / 2;
    return y;
}

STABLE_TORCH_LIBRARY(native, library) {
    library.def("halve(Tensor x) -> Tensor");
    library.def("halve_with_gradient(Tensor x) -> Tensor");
}

STABLE_TORCH_LIBRARY_IMPL(native, CPU, library) {
    library.impl("halve", TORCH_BOX(&halve));
    library.impl("halve_with_gradient", TORCH_BOX(&halve));
}
