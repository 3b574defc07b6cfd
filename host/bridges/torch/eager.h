/* An eager call that goes round PyTorch's dispatcher, where that would only find our own kernel.
 *
 * The Python extension reads the call's arguments, and reaches the rest through `struct eager`, so
 * that neither library links the other. */
#ifndef OPHOST_TORCH_EAGER_H
#define OPHOST_TORCH_EAGER_H

#include "../common/bridge.h"

/* An at::Tensor. */
typedef struct AtenTensorOpaque *AtenTensorHandle;

/* The arrays go by position. */
struct eager_call {
    struct cache *cache; /* the op's, which its operator uses too */
    bridge_node_spec spec;
    AtenTensorHandle inputs[BRIDGE_MAX_FORMALS];
    bool has_out;
    AtenTensorHandle out[BRIDGE_MAX_FORMALS];

    /* What `admit` finds. */
    bool may_have_tangent; /* some tensor is known to autograd */
    oph_tensor input_views[BRIDGE_MAX_FORMALS];
    oph_tensor out_views[BRIDGE_MAX_FORMALS];

    /* What `run` gives: a new tensor, or NULL if the output is absent or was written to `out`. */
    AtenTensorHandle results[BRIDGE_MAX_FORMALS];
    bridge_error *error;
};

struct eager {
    /* Whether the thread and the tensors are plain, with no gradient wanted, and each `out` can be
     * written in place. It calls no plugin, and takes no lock that a kernel may hold. */
    bool (*admit)(struct eager_call *call);
    /* Without the GIL. After a failure there are no results. */
    bridge_error *(*run)(struct eager_call *call);
    /* With the GIL. Consumes a result, and gives its PyObject, or NULL with an exception. */
    void *(*wrap)(AtenTensorHandle result);
    void (*release_error)(bridge_error *error);
    struct cache *(*cache_of)(const bridge_op *op);
};

/* The op's cache, or NULL if it has no operator. It is in kernel.c. */
struct cache *kernel_cache_of(const bridge_op *op);

#endif
