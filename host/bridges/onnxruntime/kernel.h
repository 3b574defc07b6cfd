/* The kernel of one node of an ONNX Runtime session. */
#ifndef OPHOST_ONNXRUNTIME_KERNEL_H
#define OPHOST_ONNXRUNTIME_KERNEL_H

#include "custom_op.h"
#include "order.h"

enum { ON_HOST = -1 };

/* An input or an output of the node. */
struct port {
    oph_dtype dtype; /* of an output, as ONNX Runtime has it in its graph */
    int16_t gpu;     /* the one that it must be on, or ON_HOST */
    bool is_present;
};

/* A run finds its kernel out of the cache, so that of a small op takes one line. */
struct kernel {
    _Alignas(64) bridge_node *node;
    const struct ort *ort;
    const oph_op_info *op;
    struct ordered_node *order; /* or NULL */
    uint32_t input_count;
    int16_t gpu;         /* of the CUDA provider, or ON_HOST */
    struct port ports[]; /* the inputs, then the outputs */
};

#endif
