/* Kernels: one for each node of an ONNX Runtime session, which ends their ids when it closes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "attributes.h"
#include "custom_op.h"
#include "model.h"
#include "order.h"

struct kernel {
    const struct ort *ort;
    const oph_op_info *op;
    bridge_node *node;
    struct ordered_node *order; /* or NULL */
    size_t input_count;
    bool *is_present;          /* the inputs, then the outputs; it lies after the last field */
    oph_dtype output_dtypes[]; /* as ONNX Runtime has them in its graph */
};

/* ---- Making one ---- */

static bridge_error *read_output_dtype(const struct ort *ort, const OrtKernelInfo *info,
                                       size_t output, oph_dtype *out_dtype) {
    OrtTypeInfo *whole = NULL;
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    ORT_TRY(KernelInfo_GetOutputTypeInfo(info, output, &whole));
    OrtStatus *status = ort->CastTypeInfoToTensorInfo(whole, &tensor);
    if (!status && tensor) status = ort->GetTensorElementType(tensor, &type);
    ort->ReleaseTypeInfo(whole);
    *out_dtype = ort_to_dtype(type);
    return ort_error(ort, status);
}

/* An argument that a node leaves out has the empty name. Sizes count the final zero. */
static bridge_error *read_arguments(struct kernel *kernel, const OrtKernelInfo *info,
                                    size_t output_count) {
    const struct ort *ort = kernel->ort;
    size_t size = 0;
    for (size_t i = 0; i < kernel->input_count; i++) {
        ORT_TRY(KernelInfo_GetInputName(info, i, NULL, &size));
        kernel->is_present[i] = size > 1;
    }
    for (size_t i = 0; i < output_count; i++) {
        ORT_TRY(KernelInfo_GetOutputName(info, i, NULL, &size));
        kernel->is_present[kernel->input_count + i] = size > 1;
        if (size > 1) BRIDGE_TRY(read_output_dtype(ort, info, i, &kernel->output_dtypes[i]));
    }
    return NULL;
}

static bridge_error *read_settings(const struct ort *ort, const OrtKeyValuePairs *settings,
                                   bridge_node_spec *spec) {
    const char *host = ort->GetKeyValue(settings, HOST_ENTRY);
    if (host && !(spec->op = oph_bridge_op_in_host(spec->op, strtoll(host, NULL, 10))))
        return oph_bridge_error(OPH_INVALID_ARGUMENT, HOST_ENTRY " is for the bridge alone to set");
    spec->folder = ort->GetKeyValue(settings, "ophost.folder");
    const char *threads = ort->GetKeyValue(settings, "ophost.threads");
    if (!threads) return NULL;
    char *end = NULL;
    spec->threads = strtoll(threads, &end, 10);
    if (*threads && !*end && spec->threads >= 0) return NULL;
    return oph_bridge_error(OPH_INVALID_ARGUMENT, "ophost.threads must be a count, not \"%s\"",
                            threads);
}

static bridge_error *join_order(struct kernel *kernel, const OrtKernelInfo *info,
                                const OrtKeyValuePairs *settings) {
    const struct ort *ort = kernel->ort;
    const char *is_ordered = ort->GetKeyValue(settings, "ophost.ordered");
    if (model_is_ordered() || (is_ordered && strcmp(is_ordered, "1") == 0)) return NULL;
    const OrtLogger *session = NULL; /* each session has its own, and shows a kernel nothing else */
    ORT_TRY(KernelInfo_GetLogger(info, &session));
    return order_add(session, kernel->op, (int64_t)kernel->input_count, &kernel->order);
}

static bridge_error *create_node(struct kernel *kernel, const bridge_op *op,
                                 const OrtKernelInfo *info, size_t output_count) {
    const struct ort *ort = kernel->ort;
    BRIDGE_TRY(read_arguments(kernel, info, output_count));
    OrtKeyValuePairs *settings = NULL;
    ORT_TRY(KernelInfo_GetConfigEntries(info, &settings));
    struct attributes attributes = {0};
    bridge_error *error = attributes_of_kernel(ort, op->info, info, &attributes);
    bridge_node_spec spec = {
        .op = op,
        .input_count = (int64_t)kernel->input_count,
        .has_input = kernel->is_present,
        .output_count = (int64_t)output_count,
        .has_output = kernel->is_present + kernel->input_count,
        .attributes = attributes.list,
        .attribute_count = attributes.count,
    };
    if (!error) error = read_settings(ort, settings, &spec);
    if (!error) error = shapes_check(ort, &spec, info);
    if (!error) error = oph_bridge_node_create(&spec, &kernel->node);
    if (!error) error = join_order(kernel, info, settings);
    attributes_free(ort, &attributes);
    ort->ReleaseKeyValuePairs(settings);
    return error;
}

OrtStatus *kernel_create(const OrtCustomOp *base, const OrtApi *table, const OrtKernelInfo *info,
                         void **out_kernel) {
    (void)table;
    const struct custom_op *custom = custom_op_of(base);
    const struct ort *ort = custom->ort;
    size_t inputs = 0;
    size_t outputs = 0;
    OrtStatus *status = ort->KernelInfo_GetInputCount(info, &inputs);
    if (!status) status = ort->KernelInfo_GetOutputCount(info, &outputs);
    if (status) return status;
    struct kernel *kernel =
        calloc(1, sizeof *kernel + outputs * sizeof(oph_dtype) + (inputs + outputs) * sizeof(bool));
    if (!kernel) return ort_status(ort, oph_bridge_no_memory());
    *kernel = (struct kernel){.ort = ort, .op = custom->op->info, .input_count = inputs};
    kernel->is_present = (bool *)(kernel->output_dtypes + outputs);
    bridge_error *error = create_node(kernel, custom->op, info, outputs);
    if (error)
        kernel_destroy(kernel);
    else
        *out_kernel = kernel;
    return ort_status(ort, error);
}

void kernel_destroy(void *kernel) {
    struct kernel *self = kernel;
    if (!self) return;
    order_remove(self->order);
    oph_bridge_node_release(self->node);
    free(self);
}

/* ---- Running one ---- */

struct run {
    const struct kernel *kernel;
    OrtKernelContext *context;
    bridge_error *error; /* the first from a callback */
};

static bridge_error *refuse_device(const struct kernel *kernel, const OrtMemoryInfo *memory,
                                   const oph_argument_info *argument) {
    const struct ort *ort = kernel->ort;
    if (ort->MemoryInfoGetDeviceMemType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE) return NULL;
    const char *name = NULL;
    int index = 0;
    ORT_TRY(MemoryInfoGetName(memory, &name));
    ORT_TRY(MemoryInfoGetId(memory, &index));
    return oph_bridge_error(OPH_UNSUPPORTED,
                            "%s.%s: \"%s\" is on %s:%d; the bridge takes only CPU tensors, so give "
                            "the run one of those",
                            kernel->op->domain, kernel->op->name, argument->name, name, index);
}

/* A session with only the CPU's provider copies nothing, wherever its caller's tensors are. */
static inline bridge_error *check_device(const struct kernel *kernel, const OrtValue *value,
                                         bool is_output, int64_t position) {
    const struct ort *ort = kernel->ort;
    const oph_op_info *op = kernel->op;
    const OrtMemoryInfo *memory = NULL;
    OrtMemoryInfoDeviceType type = OrtMemoryInfoDeviceType_CPU;
    ORT_TRY(GetTensorMemoryInfo(value, &memory));
    ort->MemoryInfoGetDeviceType(memory, &type);
    if (type == OrtMemoryInfoDeviceType_CPU) return NULL;
    return refuse_device(kernel, memory,
                         is_output ? bridge_argument_at(op->outputs, op->output_count, position)
                                   : bridge_argument_at(op->inputs, op->input_count, position));
}

/* ONNX Runtime makes an output of the type in its graph, which may be a wrong guess. */
static inline bridge_error *make_output(const struct run *run, int64_t position,
                                        const oph_tensor *like, OrtValue **out_value) {
    const struct kernel *kernel = run->kernel;
    const struct ort *ort = kernel->ort;
    if (kernel->output_dtypes[position] != like->dtype)
        return oph_bridge_error(
            OPH_INVALID_ARGUMENT,
            "%s.%s: output %" PRId64 " is %s, but ONNX Runtime expects %s; declare "
            "the ranks of the node's inputs, so that its types can be inferred",
            kernel->op->domain, kernel->op->name, position, oph_dtype_name(like->dtype),
            oph_dtype_name(kernel->output_dtypes[position]));
    ORT_TRY(KernelContext_GetOutput(run->context, (size_t)position, like->shape, (size_t)like->rank,
                                    out_value));
    return check_device(kernel, *out_value, true, position);
}

static void *allocate(void *context, int64_t position, const oph_tensor *like) {
    struct run *run = context;
    const struct ort *ort = run->kernel->ort;
    OrtValue *value = NULL;
    void *data = NULL;
    if (run->error || (run->error = make_output(run, position, like, &value))) return NULL;
    OrtStatus *status = ort->GetTensorMutableData(value, &data);
    if (status) run->error = ort_error(ort, status);
    return data;
}

static bridge_error *copy_strings(const struct run *run, int64_t position,
                                  const oph_tensor *strings) {
    const struct ort *ort = run->kernel->ort;
    OrtValue *value = NULL;
    BRIDGE_TRY(make_output(run, position, strings, &value));
    for (int64_t i = 0, count = oph_count(strings); i < count; i++) {
        oph_string string = oph_strings(strings)[i];
        char *text = NULL;
        ORT_TRY(
            GetResizedStringTensorElementBuffer(value, (size_t)i, (size_t)string.length, &text));
        if (string.length) memcpy(text, string.data, (size_t)string.length);
    }
    return NULL;
}

static bool write_strings(void *context, int64_t position, const oph_tensor *strings) {
    struct run *run = context;
    if (!run->error) run->error = copy_strings(run, position, strings);
    return !run->error;
}

static bridge_error *view_input(const struct run *run, size_t position, oph_tensor *view) {
    const struct ort *ort = run->kernel->ort;
    const OrtValue *value = NULL;
    view->dtype = OPH_DTYPE_UNKNOWN;
    if (!run->kernel->is_present[position]) return NULL;
    ORT_TRY(KernelContext_GetInput(run->context, position, &value));
    if (!value) return oph_bridge_error(OPH_INVALID_ARGUMENT, "input %zu has no value", position);
    BRIDGE_TRY(check_device(run->kernel, value, false, (int64_t)position));
    return ort_view(ort, value, view);
}

OrtStatus *kernel_compute(void *kernel, OrtKernelContext *context) {
    struct run run = {kernel, context, NULL};
    size_t count = run.kernel->input_count;
    oph_tensor few[BRIDGE_MAX_FORMALS];
    few[0].dtype = OPH_DTYPE_UNKNOWN; /* or GCC warns about a node with no inputs */
    oph_tensor *inputs = count <= BRIDGE_MAX_FORMALS ? few : malloc(count * sizeof *inputs);
    if (!inputs) return ort_status(run.kernel->ort, oph_bridge_no_memory());
    size_t viewed = 0;
    for (; viewed < count && !run.error; viewed++)
        run.error = view_input(&run, viewed, &inputs[viewed]);
    if (!run.error) run.error = order_check(run.kernel->order, inputs);
    bridge_outputs outputs = {
        .allocate = allocate, .write_strings = write_strings, .context = &run};
    bridge_error *error =
        run.error ? NULL : oph_bridge_node_run(run.kernel->node, inputs, &outputs);
    for (size_t i = 0; i < viewed; i++) ort_view_free(&inputs[i]);
    if (inputs != few) free(inputs);
    if (!run.error) return error ? ort_status(run.kernel->ort, error) : NULL;
    oph_bridge_error_release(error);
    return ort_status(run.kernel->ort, run.error);
}
