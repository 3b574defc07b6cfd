/* The TensorFlow bridge: each op of a plugin becomes a TensorFlow op with a CPU kernel.
 *
 * TensorFlow ends the process over a definition that it dislikes, and gives a meaning to names such
 * as "shared_name". So definitions have names of our own making, which ophost.tensorflow hides:
 *
 *   input0, output0    An argument, by its index in the signature. One that is optional or variadic
 *                      is a list.
 *   input0_type        Its type, or list of types, unless the signature allows only one.
 *   attribute0_NAME    An attribute, as a list that is empty if it is left out. A tensor is the
 *                      bytes of a .npy file, since eager mode cannot pass tensor attributes.
 *   empty_lists        The indices of the attributes that are given, as lists with no items.
 *   hidden_outputs     The indices of the optional outputs that only the op's gradient wants.
 *   is_eager           Of a loading op: 1 to load in each call, since eager mode never deletes a
 *                      kernel and so would never let go of the kernel's resource.
 *   files              Of an op with path attributes: a list of strings, after the other inputs.
 *                      A SavedModel can point an input at its own copy of a file, but no attribute.
 *   file_attributes    For each of `files`, the index of the attribute that it stands for.
 *   anchor             Of a stateless loading op: a last input, which is not read. It is never a
 *                      constant, so the node is not folded into an id that would be stale.
 *
 * A SavedModel of an earlier release must load, so whatever is added here needs a default. */
#ifndef OPHOST_BRIDGES_TENSORFLOW_H
#define OPHOST_BRIDGES_TENSORFLOW_H

#include "../../src/tensor/dtype.h"
#include "../common/bridge.h"
#include "api.h"

/* Registers op `index` of the plugin. `name` must be new to TensorFlow, and match
 * [A-Z][A-Za-z0-9_]*. With `is_stateless`, it is for resources that nothing changes.
 * [one thread at a time] */
OPH_EXPORT bridge_error *oph_tensorflow_register(const bridge_plugin *plugin, int64_t index,
                                                 const char *name, bool is_stateless);

/* ---- api.c ---- */

extern tf_api tf; /* filled by tf_bind */
bridge_error *tf_bind(void);

/* A handle is an int64. What the other side lacks is zero. */
static inline tf_dtype dtype_to_tf(oph_dtype dtype) {
    return dtype_traits(dtype).tensorflow;
}
static inline const char *dtype_name_in_tf(oph_dtype dtype) {
#define TENSORFLOW_NAME(dtype, fraction, onnx, npy, constant, number, name, kserve) name,
    static const char *const names[] = {DTYPE_TABLE(TENSORFLOW_NAME)};
#undef TENSORFLOW_NAME
    const int index = dtype_index(dtype);
    return index < 0 ? NULL : names[index];
}

static inline bool is_ok(const TF_Status *status) {
    return tf.GetCode(status) == 0;
}

/* Takes the error, if any, and puts it in `status` unless that has failed already. */
void report(TF_Status *status, bridge_error *error);

/* ---- definition.c ---- */

typedef struct tf_name {
    char text[64];
} tf_name;

tf_name type_attribute_name(const char *side, int64_t index); /* side: "input" or "output" */
tf_name attribute_name(const oph_op_info *op, int64_t index);

static inline bool is_list(const oph_argument_info *argument) {
    return argument->flags & (OPH_ARGUMENT_OPTIONAL | OPH_ARGUMENT_VARIADIC);
}

static inline bool has_paths(const oph_op_info *op) {
    for (int64_t i = 0; i < op->attribute_count; i++)
        if (op->attributes[i]->kind == OPH_ATTRIBUTE_PATH) return true;
    return false;
}

/* The op that was registered under a name, or NULL. */
const bridge_op *find_op(oph_string name);

/* ---- create.c ---- */

/* TensorFlow numbers the tensors that a node has, and the host the positions in its signature. */
struct ports {
    int64_t count;
    bool *present; /* per position */
};

/* Those that a node gives, by their indices in the signature. The others have no name. */
struct attributes {
    oph_attribute items[BRIDGE_MAX_FORMALS];
    void *payloads[BRIDGE_MAX_FORMALS];
    oph_value *tensors[BRIDGE_MAX_FORMALS];
};

struct kernel {
    const bridge_op *bridged;
    const oph_op_info *op;
    bridge_node *node;   /* NULL if it has files */
    struct files *files; /* or NULL */
    bool tensors_own_ids;
    struct ports inputs, outputs;
    /* For each argument that is an output: its number in TensorFlow if the signature gives its
     * shape, so that it is allocated only once; otherwise -1. */
    int settled_outputs[BRIDGE_MAX_FORMALS];
};

void attributes_free(struct attributes *attributes);

/* `items` is as in a struct attributes. */
bridge_error *create_node(const struct kernel *kernel, const oph_attribute *items, bool has_copies,
                          bridge_node **out_node);

void *create_kernel(TF_OpKernelConstruction *construction);
void delete_kernel(void *kernel);

/* ---- files.c ---- */

/* The nodes of a kernel whose paths come as inputs: one for each set of paths that it has seen. */
struct files;

/* On success it has taken `attributes` over. `indices` is the node's file_attributes. */
bridge_error *files_create(const oph_op_info *op, struct attributes *attributes,
                           const int64_t *indices, int64_t count, struct files **out_files);
void files_release(struct files *files);

/* The node for the paths of this run, which start at the input `first`. [any thread] */
bridge_error *files_find_node(const struct kernel *kernel, TF_OpKernelContext *context, int first,
                              TF_Status *status, bridge_node **out_node);

/* ---- compute.c ---- */

void compute(void *kernel, TF_OpKernelContext *context);

#endif
