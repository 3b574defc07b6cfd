/* One run of a kernel. Numbers are read and written in TensorFlow's own memory. */
#include <stdalign.h>
#include <stdlib.h>

#include "tensorflow.h"

/* What a run holds for one position. */
struct input {
    TF_Tensor *tensor;
    oph_string *strings;
    int64_t shape[OPH_MAX_RANK];
};

/* TensorFlow aborts if an output is set twice, and a kernel may allocate one again. So one whose
 * shape is not settled is a temporary until the run has succeeded. */
struct output {
    TF_Tensor *tensor;
    bool is_set;
};

/* A call to TensorFlow that fails leaves its reason in `status`, and ends the run. */
struct run {
    const struct kernel *kernel;
    TF_OpKernelContext *context;
    TF_Status *status;
    oph_tensor *views;
    struct input *inputs;
    struct output *outputs;
};

static TF_TString *string_at(void *data, int64_t index) {
    return (TF_TString *)((char *)data + index * TENSORFLOW_STRING_BYTES);
}

/* ---- Inputs ---- */

static bridge_error *refuse_input(const oph_op_info *op, int64_t position, const char *fault) {
    const oph_argument_info *argument = bridge_argument_at(op->inputs, op->input_count, position);
    return oph_bridge_error(OPH_INVALID_ARGUMENT, "%s.%s: \"%s\" has %s", op->domain, op->name,
                            argument->name, fault);
}

static bridge_error *view_input(const struct run *run, int64_t position) {
    struct input *input = &run->inputs[position];
    oph_tensor *view = &run->views[position];
    *view = (oph_tensor){.data = tf.TensorData(input->tensor),
                         .device_type = OPH_DEVICE_CPU,
                         .rank = tf.NumDims(input->tensor),
                         .dtype = dtype_from_tensorflow(tf.TensorType(input->tensor)),
                         .shape = input->shape};
    if (!view->dtype)
        return refuse_input(run->kernel->op, position, "a type that ophost lacks; use tf.cast");
    if (view->rank > OPH_MAX_RANK)
        return refuse_input(run->kernel->op, position, "a rank above the limit of 32");
    for (int i = 0; i < view->rank; i++) input->shape[i] = tf.Dim(input->tensor, i);
    if (view->dtype != OPH_STRING) return NULL;

    int64_t count = oph_count(view);
    if (!(input->strings = malloc((size_t)(count + 1) * sizeof(oph_string))))
        return oph_bridge_no_memory();
    for (int64_t i = 0; i < count; i++) {
        const TF_TString *string = string_at(view->data, i);
        input->strings[i] =
            (oph_string){tf.StringGetDataPointer(string), (int64_t)tf.StringGetSize(string)};
    }
    view->data = input->strings;
    return NULL;
}

/* ---- Outputs ---- */

/* TensorFlow aborts if the product of a shape's first dimensions overflows, even before a zero. */
static bool is_countable(const oph_tensor *like) {
    int64_t count = 1;
    for (int32_t i = 0; i < like->rank; i++)
        if (__builtin_mul_overflow(count, like->shape[i], &count)) return false;
    return true;
}

static bool make_output(const struct run *run, int64_t position, const oph_tensor *like) {
    const struct kernel *kernel = run->kernel;
    struct output *output = &run->outputs[position];
    if (output->tensor) tf.DeleteTensor(output->tensor);
    output->tensor = NULL;
    if (output->is_set || !is_ok(run->status) || !is_countable(like)) return false;
    tf_dtype dtype = dtype_to_tf(like->dtype);
    int index = position < kernel->op->output_count ? kernel->settled_outputs[position] : -1;
    output->is_set = index >= 0 && tf.ExpectedOutputDataType(run->context, index) == dtype;
    output->tensor =
        output->is_set
            ? tf.AllocateOutput(run->context, index, dtype, like->shape, like->rank, 0, run->status)
            : tf.AllocateTemp(run->context, dtype, like->shape, like->rank, NULL, run->status);
    return output->tensor != NULL;
}

static void *allocate(void *context, int64_t position, const oph_tensor *like) {
    const struct run *run = context;
    return make_output(run, position, like) ? tf.TensorData(run->outputs[position].tensor) : NULL;
}

static bool write_strings(void *context, int64_t position, const oph_tensor *strings) {
    const struct run *run = context;
    if (!make_output(run, position, strings)) return false;
    void *data = tf.TensorData(run->outputs[position].tensor);
    const oph_string *items = oph_strings(strings);
    for (int64_t i = 0, count = oph_count(strings); i < count; i++)
        tf.StringCopy(string_at(data, i), items[i].data, (size_t)items[i].length);
    return true;
}

/* The memory of a tensor that owns an id. */
struct owned_id {
    alignas(TENSORFLOW_ALIGNMENT) int64_t element;
    int64_t id; /* out of reach of whoever writes to the tensor, as through DLPack */
};

static void end_id(void *data, size_t bytes, void *argument) {
    (void)bytes;
    (void)argument;
    oph_bridge_release_handle(((struct owned_id *)data)->id);
    free(data);
}

static bool write_owned_id(void *context, int64_t position, int64_t id) {
    const struct run *run = context;
    struct owned_id *owned = aligned_alloc(alignof(struct owned_id), sizeof *owned);
    if (!owned) return false;
    *owned = (struct owned_id){id, id};
    run->outputs[position].tensor =
        tf.NewTensor(dtype_to_tf(OPH_INT64), NULL, 0, owned, sizeof id, end_id, NULL);
    return run->outputs[position].tensor != NULL;
}

static bridge_error *set_output(const struct run *run, int64_t position, int index) {
    const oph_op_info *op = run->kernel->op;
    const TF_Tensor *tensor = run->outputs[position].tensor;
    if (tensor && run->outputs[position].is_set) return NULL;
    tf_dtype expected = tf.ExpectedOutputDataType(run->context, index);
    if (tensor && tf.TensorType(tensor) == expected) {
        tf.SetOutput(run->context, index, tensor, run->status);
        return NULL;
    }
    const char *name = bridge_argument_at(op->outputs, op->output_count, position)->name;
    if (!tensor)
        return oph_bridge_error(OPH_LIMIT_EXCEEDED, "%s.%s: TensorFlow cannot hold \"%s\"",
                                op->domain, op->name, name);
    return oph_bridge_error(OPH_INVALID_ARGUMENT, "%s.%s: \"%s\" is %s, but the node declares %s",
                            op->domain, op->name, name,
                            oph_dtype_name(dtype_from_tensorflow(tf.TensorType(tensor))),
                            oph_dtype_name(dtype_from_tensorflow(expected)));
}

/* ---- The run ---- */

static bridge_error *perform(struct run *run) {
    const struct kernel *kernel = run->kernel;
    if (kernel->node) bridge_node_prefetch(kernel->node);
    int index = 0;
    for (int64_t i = 0; i < kernel->inputs.count; i++) {
        if (!kernel->inputs.present[i]) continue;
        tf.GetInput(run->context, index++, &run->inputs[i].tensor, run->status);
        if (!run->inputs[i].tensor) return refuse_input(kernel->op, i, "no value");
        BRIDGE_TRY(view_input(run, i));
    }
    bridge_node *node = kernel->node;
    if (!node) BRIDGE_TRY(files_find_node(kernel, run->context, index, run->status, &node));
    const bridge_outputs outputs = {allocate, write_strings,
                                    kernel->tensors_own_ids ? write_owned_id : NULL, run};
    BRIDGE_TRY(oph_bridge_node_run(node, run->views, &outputs));
    index = 0;
    for (int64_t i = 0; i < kernel->outputs.count && is_ok(run->status); i++)
        if (kernel->outputs.present[i]) BRIDGE_TRY(set_output(run, i, index++));
    return NULL;
}

static bridge_error *perform_and_clean_up(struct run *run) {
    const struct kernel *kernel = run->kernel;
    for (int64_t i = 0; i < kernel->inputs.count; i++) {
        run->inputs[i].tensor = NULL;
        run->inputs[i].strings = NULL;
    }
    for (int64_t i = 0; i < kernel->outputs.count; i++) run->outputs[i] = (struct output){0};

    bridge_error *error = perform(run);

    for (int64_t i = 0; i < kernel->inputs.count; i++) {
        if (run->inputs[i].tensor) tf.DeleteTensor(run->inputs[i].tensor);
        if (run->inputs[i].strings) free(run->inputs[i].strings);
    }
    for (int64_t i = 0; i < kernel->outputs.count; i++)
        if (run->outputs[i].tensor) tf.DeleteTensor(run->outputs[i].tensor);
    return error;
}

/* The run's arrays are on the stack, unless the node has many arguments. */
static bridge_error *perform_with_room(const struct run *run) {
    size_t inputs = (size_t)run->kernel->inputs.count;
    size_t bytes = inputs * (sizeof(oph_tensor) + sizeof(struct input)) +
                   (size_t)run->kernel->outputs.count * sizeof(struct output);
    alignas(max_align_t) char few[2048];
    void *room = bytes <= sizeof few ? few : malloc(bytes);
    if (!room) return oph_bridge_no_memory();
    struct run whole = *run;
    whole.views = room;
    whole.inputs = (struct input *)(whole.views + inputs);
    whole.outputs = (struct output *)(whole.inputs + inputs);
    bridge_error *error = perform_and_clean_up(&whole);
    if (room != few) free(room);
    return error;
}

void compute(void *kernel, TF_OpKernelContext *context) {
    struct run run = {.kernel = kernel, .context = context, .status = tf.NewStatus()};
    bridge_error *error = perform_with_room(&run);
    if (error) report(run.status, error);
    if (!is_ok(run.status)) tf.OpKernelContext_Failure(context, run.status);
    tf.DeleteStatus(run.status);
}
