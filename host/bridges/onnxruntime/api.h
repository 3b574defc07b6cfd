/* ONNX Runtime's C interface as the bridge sees it, and its tensors and errors in our terms. */
#ifndef OPHOST_ONNXRUNTIME_API_H
#define OPHOST_ONNXRUNTIME_API_H

#include <stdlib.h>

#include "../../src/tensor/dtype.h"
#include "../common/bridge.h"
#include "declarations.h"

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtApi OrtApi;
typedef struct OrtCustomOp OrtCustomOp;
typedef struct OrtCustomOpDomain OrtCustomOpDomain;
typedef struct OrtKernelContext OrtKernelContext;
typedef struct OrtKernelInfo OrtKernelInfo;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtLogger OrtLogger;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtOpAttr OrtOpAttr;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtShapeInferContext OrtShapeInferContext;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;

#define CONSTANT(name, value) name = (value),
/* NOLINTNEXTLINE(*-macro-parentheses) */
#define FIELD(result, name, parameters) result(*name) parameters;
#define FUNCTION(slot, result, name, parameters) FIELD(result, name, parameters)

typedef enum { ORT_ERROR_CODES(CONSTANT) } OrtErrorCode;
typedef enum { ORT_CHARACTERISTICS(CONSTANT) } OrtCustomOpInputOutputCharacteristic;
typedef enum { ORT_MEMORY_TYPES(CONSTANT) } OrtMemType;
typedef enum { ORT_DEVICE_TYPES(CONSTANT) } OrtMemoryInfoDeviceType;
typedef enum { ORT_DEVICE_MEMORY_TYPES(CONSTANT) } OrtDeviceMemoryType;
typedef enum { ORT_OPTIMIZATION_LEVELS(CONSTANT) } GraphOptimizationLevel;
typedef enum { ORT_ATTRIBUTE_TYPES(CONSTANT) } OrtOpAttrType;
typedef enum { ORT_ELEMENT_TYPES(CONSTANT) } ONNXTensorElementDataType;

typedef struct OrtApiBase {
    ORT_BASE_FIELDS(FIELD)
} OrtApiBase;

struct OrtCustomOp {
    uint32_t version;
    ORT_CUSTOM_OP_FIELDS(FIELD)
};

/* The functions of one copy of ONNX Runtime. A process may have several. */
struct ort {
    ORT_FUNCTIONS(FUNCTION)
    ORT_FUNCTIONS_25(FUNCTION) /* NULL in version 24 */
    long release;              /* the minor number */
};

#undef CONSTANT
#undef FIELD
#undef FUNCTION

/* Fills `ort`, or says that this release is too old. */
OrtStatus *ort_read_table(const OrtApiBase *base, struct ort *ort);

/* Each takes its error over, and gives NULL for NULL. */
OrtStatus *ort_status(const struct ort *ort, bridge_error *error);
bridge_error *ort_error(const struct ort *ort, OrtStatus *status);

/* Releases the status. */
bool ort_succeeded(const struct ort *ort, OrtStatus *status);

/* Returns from a function that gives a bridge_error, if a call of `ort` fails. */
#define ORT_TRY(call)                                                                              \
    do {                                                                                           \
        OrtStatus *refusal = ort->call;                                                            \
        if (refusal) return ort_error(ort, refusal);                                               \
    } while (0)

/* A type that the other side lacks becomes the unknown one. */
static inline oph_dtype ort_to_dtype(ONNXTensorElementDataType type) {
    return dtype_from_onnx(type);
}
static inline ONNXTensorElementDataType ort_from_dtype(oph_dtype dtype) {
    return (ONNXTensorElementDataType)(dtype == OPH_HANDLE ? 0 : dtype_traits(dtype).onnx);
}

bridge_error *ort_copy_strings(const struct ort *ort, const OrtValue *value, oph_tensor *view);

/* A view of a tensor. Only strings are copied; pass the view to ort_view_free, also on failure. */
static inline bridge_error *ort_view(const struct ort *ort, const OrtValue *value,
                                     oph_tensor *view) {
    *view = (oph_tensor){.device_type = OPH_DEVICE_CPU};
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    size_t rank = 0;
    ORT_TRY(GetTensorElementTypeAndShapeDataReference(value, &type, &view->shape, &rank));
    view->rank = (int32_t)rank;
    view->dtype = ort_to_dtype(type);
    if (!view->dtype)
        return oph_bridge_error(OPH_UNSUPPORTED, "ophost has no tensors of ONNX's element type %d",
                                (int)type);
    if (view->dtype == OPH_STRING) return ort_copy_strings(ort, value, view);
    ORT_TRY(GetTensorMutableData((OrtValue *)value, &view->data));
    return NULL;
}

static inline void ort_view_free(const oph_tensor *view) {
    if (view->dtype == OPH_STRING) free(view->data);
}

#endif
