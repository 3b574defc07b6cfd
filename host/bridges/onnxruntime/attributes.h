/* A node's attributes. ONNX Runtime gives them by name only, so those of the signature are asked
 * for, and any other goes unseen. Each keeps the kind that the model gave it; the host checks it.
 */
#ifndef OPHOST_ONNXRUNTIME_ATTRIBUTES_H
#define OPHOST_ONNXRUNTIME_ATTRIBUTES_H

#include "api.h"

struct attribute {
    oph_attribute base;
    void *elements; /* numbers, or the text of strings */
    oph_string *strings;
    OrtValue *value;
    oph_tensor tensor;
};

/* Starts as zeros. */
struct attributes {
    const oph_attribute *list[BRIDGE_MAX_FORMALS];
    int64_t count;
    struct attribute items[BRIDGE_MAX_FORMALS];
};

/* Kernels and shape functions are offered different ways to read them. */
bridge_error *attributes_of_kernel(const struct ort *ort, const oph_op_info *op,
                                   const OrtKernelInfo *info, struct attributes *attributes);
bridge_error *attributes_of_inference(const struct ort *ort, const oph_op_info *op,
                                      const OrtShapeInferContext *context,
                                      struct attributes *attributes);

/* Also after a failure. */
void attributes_free(const struct ort *ort, struct attributes *attributes);

#endif
