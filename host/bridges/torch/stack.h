/* The arguments and results of one call, on the dispatcher's stack.
 *
 * ophost/_bridges/torch/op.py writes the schema that this reads. Its arguments are, in order:
 *   - the inputs, as Tensor, Tensor? or, if variadic, Tensor[];
 *   - the tensor attributes, then the other attributes; each is optional unless it is required;
 *   - a bool for each optional output, and an int for a variadic one, which is its length or, if
 *     negative, stands for that of the variadic input.
 * Its results are the outputs, typed as inputs are. */
#ifndef OPHOST_TORCH_STACK_H
#define OPHOST_TORCH_STACK_H

#include "shim.h"

struct attribute {
    oph_attribute base;
    union {
        int64_t integer;
        float real;
        oph_string string;
        oph_tensor tensor;
    };
    void *list;
};

/* The arrays are the `few` ones unless a variadic argument is long. */
struct call {
    bridge_node_spec spec;
    oph_tensor *inputs;
    AtenTensorHandle *outputs;
    bool *present; /* the inputs, then the outputs */
    void *many;
    const oph_tensor *on_gpu; /* the first input that is, or NULL */
    struct dense_copy *copies;
    const oph_attribute *attribute_list[BRIDGE_MAX_FORMALS];
    struct attribute attributes[BRIDGE_MAX_FORMALS];
    oph_tensor few_inputs[BRIDGE_MAX_FORMALS];
    AtenTensorHandle few_outputs[BRIDGE_MAX_FORMALS];
    bool few_present[2 * BRIDGE_MAX_FORMALS];
};

/* The call borrows from the stack. Also after a failure, go on to stack_release and call_free. */
bridge_error *stack_read(const bridge_op *op, const StableIValue *stack, struct call *call);

/* Releases the arguments on the stack, which PyTorch hands over to the kernel. */
void stack_release(const oph_op_info *op, const StableIValue *stack);

/* Moves the call's outputs to the stack. */
bridge_error *stack_write(struct call *call, StableIValue *stack);

void call_free(struct call *call);

#endif
