// Halve as a TVM-FFI module. TVM-FFI checks only that the arguments are tensors, so `halve` makes
// the checks that ophost makes from a signature, and `halve_unchecked` trusts its caller.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

using tvm::ffi::TensorView;

static void halve_unchecked(TensorView x, TensorView y) {
    const float *in = static_cast<const float *>(x.data_ptr());
    float *out = static_cast<float *>(y.data_ptr());
    for (int64_t i = 0, count = x.numel(); i < count; i++) out[i] = in[i] / 2;
}

static bool is_dense_float32(TensorView tensor) {
    return tensor.dtype() == DLDataType{kDLFloat, 32, 1} && tensor.device().device_type == kDLCPU &&
           tensor.IsContiguous();
}

static void halve(TensorView x, TensorView y) {
    bool fits = is_dense_float32(x) && is_dense_float32(y) && x.ndim() == y.ndim();
    for (int32_t i = 0; fits && i < x.ndim(); i++) fits = x.size(i) == y.size(i);
    if (!fits) TVM_FFI_THROW(ValueError) << "x and y must be dense float32 tensors of one shape";
    halve_unchecked(x, y);
}

// The caller's framework allocates the output, and gets back a tensor of its own kind.
static tvm::ffi::Tensor halve_allocating(TensorView x) {
    if (!is_dense_float32(x)) TVM_FFI_THROW(ValueError) << "x must be a dense float32 tensor";
    auto y = tvm::ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, x.shape(), x.dtype(), x.device());
    halve_unchecked(x, y);
    return y;
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(halve_allocating, halve_allocating);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(halve, halve);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(halve_unchecked, halve_unchecked);
