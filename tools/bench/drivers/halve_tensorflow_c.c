/* sdk/examples/halve.c, written for TensorFlow's C interface, which is all that a bridge can use.
 */
#include <stdbool.h>
#include <stdint.h>

/* ops.h names these as C++ does, with no `struct`. */
typedef struct TF_DimensionHandle TF_DimensionHandle;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TF_ShapeHandle TF_ShapeHandle;

#include <tensorflow/c/kernels.h>
#include <tensorflow/c/ops.h>

enum { MAX_RANK = 254 };

static void halve(void *kernel, TF_OpKernelContext *context) {
    (void)kernel;
    TF_Status *status = TF_NewStatus();
    TF_Tensor *x = NULL;
    TF_GetInput(context, 0, &x, status);
    int64_t shape[MAX_RANK];
    int64_t count = 1;
    int rank = TF_NumDims(x);
    for (int i = 0; i < rank; i++) count *= shape[i] = TF_Dim(x, i);
    TF_Tensor *y =
        TF_AllocateOutput(context, 0, TF_FLOAT, shape, rank, (size_t)count * sizeof(float), status);
    if (y) {
        const float *in = TF_TensorData(x);
        float *out = TF_TensorData(y);
        for (int64_t i = 0; i < count; i++) out[i] = in[i] / 2;
        TF_DeleteTensor(y);
    } else {
        TF_OpKernelContext_Failure(context, status);
    }
    TF_DeleteTensor(x);
    TF_DeleteStatus(status);
}

static void keep_shape(TF_ShapeInferenceContext *context, TF_Status *status) {
    TF_ShapeHandle *shape = TF_NewShapeHandle();
    TF_ShapeInferenceContextGetInput(context, 0, shape, status);
    TF_ShapeInferenceContextSetOutput(context, 0, shape, status);
    TF_DeleteShapeHandle(shape);
}

__attribute__((constructor)) static void register_op(void) {
    TF_Status *status = TF_NewStatus();
    TF_OpDefinitionBuilder *op = TF_NewOpDefinitionBuilder("PlainHalve");
    TF_OpDefinitionBuilderAddInput(op, "x: float");
    TF_OpDefinitionBuilderAddOutput(op, "y: float");
    TF_OpDefinitionBuilderSetShapeInferenceFunction(op, keep_shape);
    TF_RegisterOpDefinition(op, status);
    TF_RegisterKernelBuilder("PlainHalve",
                             TF_NewKernelBuilder("PlainHalve", "CPU", NULL, halve, NULL), status);
    TF_DeleteStatus(status);
}
