/* A plugin's op as ONNX Runtime's custom ops. */
#ifndef OPHOST_ONNXRUNTIME_CUSTOM_OP_H
#define OPHOST_ONNXRUNTIME_CUSTOM_OP_H

#include "api.h"

/* The session config entry with the number of the host that has its plugins, if not the first. */
#define HOST_ENTRY "ophost.host"

/* An op with one choice of element types. ONNX Runtime hands `base` back to each callback, which
 * is how a callback finds the rest. */
struct custom_op {
    OrtCustomOp base;
    const struct ort *ort;
    const bridge_op *op;
    int64_t assumed_version; /* of its domain, for a model of which nothing is known */
    char unused_name[24];    /* its name in a session that has another version of the op */
    bool is_cuda;            /* for the CUDA provider, and not the CPU's */
    uint32_t host_inputs;    /* if so, bit i: it takes input i of the signature in host memory */
    oph_dtype inputs[BRIDGE_MAX_FORMALS]; /* per argument; unknown if the choice leaves it open */
    oph_dtype outputs[BRIDGE_MAX_FORMALS];
};

static inline const struct custom_op *custom_op_of(const OrtCustomOp *base) {
    return (const struct custom_op *)base;
}

/* custom_op.c: all the choices for one op, in an array that the caller frees. */
bridge_error *custom_ops_create(const struct ort *ort, const bridge_op *op, int64_t assumed_version,
                                struct custom_op **out_ops, int64_t *out_count);

/* cuda.c: puts the choices for the CUDA provider after those, for the kernels of `plugins`. */
bridge_error *custom_ops_add_cuda(const bridge_plugin *const *plugins, size_t plugin_count,
                                  struct custom_op **ops, int64_t *count);

/* shapes.c: the shape function, and the same inference for a kernel that is being made. */
OrtStatus *shapes_infer(const OrtCustomOp *base, OrtShapeInferContext *context);
bridge_error *shapes_check(const struct ort *ort, const bridge_node_spec *spec,
                           const OrtKernelInfo *info);

/* kernel.c */
OrtStatus *kernel_create(const OrtCustomOp *base, const OrtApi *table, const OrtKernelInfo *info,
                         void **out_kernel);
void kernel_destroy(void *kernel);

/* run.c */
OrtStatus *kernel_compute(void *kernel, OrtKernelContext *context);

#endif
