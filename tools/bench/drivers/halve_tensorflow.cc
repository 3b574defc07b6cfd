// sdk/examples/halve.c, written natively for TensorFlow's C++ interface.
#include <tensorflow/core/framework/op.h>
#include <tensorflow/core/framework/op_kernel.h>
#include <tensorflow/core/framework/shape_inference.h>

namespace {

class Halve : public tensorflow::OpKernel {
  public:
    using OpKernel::OpKernel;

    void Compute(tensorflow::OpKernelContext *context) override {
        const tensorflow::Tensor &x = context->input(0);
        tensorflow::Tensor *y = nullptr;
        OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
        const float *in = x.flat<float>().data();
        float *out = y->flat<float>().data();
        for (int64_t i = 0, n = x.NumElements(); i < n; i++) out[i] = in[i] / 2;
    }
};

REGISTER_OP("NativeHalve")
    .Input("x: float")
    .Output("y: float")
    .SetShapeFn([](tensorflow::shape_inference::InferenceContext *context) {
        context->set_output(0, context->input(0));
        return absl::OkStatus();
    });
REGISTER_KERNEL_BUILDER(Name("NativeHalve").Device(tensorflow::DEVICE_CPU), Halve);

} // namespace
