/* Kernels: one for each node of an ONNX Runtime session, which ends their ids when it closes. */
#include <stdlib.h>
#include <string.h>

#include "attributes.h"
#include "kernel.h"
#include "model.h"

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

/* The GPU of the node's provider, which is that of its allocator. */
static bridge_error *read_gpu(const struct ort *ort, const OrtKernelInfo *info, int16_t *out_gpu) {
    OrtAllocator *allocator = NULL;
    const OrtMemoryInfo *memory = NULL;
    int index = 0;
    ORT_TRY(KernelInfoGetAllocator(info, OrtMemTypeDefault, &allocator));
    OrtStatus *status = ort->AllocatorGetInfo(allocator, &memory);
    if (!status) status = ort->MemoryInfoGetId(memory, &index);
    ort->ReleaseAllocator(allocator);
    *out_gpu = (int16_t)index;
    return ort_error(ort, status);
}

/* An argument that a node leaves out has the empty name. Sizes count the final zero. */
static bridge_error *read_ports(struct kernel *kernel, const struct custom_op *custom,
                                const OrtKernelInfo *info, size_t count, bool *is_present) {
    const struct ort *ort = kernel->ort;
    if (custom->is_cuda) BRIDGE_TRY(read_gpu(ort, info, &kernel->gpu));
    for (size_t i = 0, inputs = kernel->input_count, size = 0; i < count; i++) {
        if (i < inputs)
            ORT_TRY(KernelInfo_GetInputName(info, i, NULL, &size));
        else
            ORT_TRY(KernelInfo_GetOutputName(info, i - inputs, NULL, &size));
        struct port *port = &kernel->ports[i];
        *port = (struct port){.gpu = kernel->gpu, .is_present = size > 1};
        is_present[i] = port->is_present;
        if (i < inputs && i < BRIDGE_MAX_FORMALS && custom->host_inputs >> i & 1)
            port->gpu = ON_HOST;
        if (i >= inputs && port->is_present)
            BRIDGE_TRY(read_output_dtype(ort, info, i - inputs, &port->dtype));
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

/* `is_present` has room for each port. */
static bridge_error *create_node(struct kernel *kernel, const struct custom_op *custom,
                                 const OrtKernelInfo *info, size_t output_count, bool *is_present) {
    const struct ort *ort = kernel->ort;
    const bridge_op *op = custom->op;
    BRIDGE_TRY(read_ports(kernel, custom, info, kernel->input_count + output_count, is_present));
    OrtKeyValuePairs *settings = NULL;
    ORT_TRY(KernelInfo_GetConfigEntries(info, &settings));
    struct attributes attributes = {0};
    bridge_error *error = attributes_of_kernel(ort, op->info, info, &attributes);
    bridge_node_spec spec = {
        .op = op,
        .input_count = (int64_t)kernel->input_count,
        .has_input = is_present,
        .output_count = (int64_t)output_count,
        .has_output = is_present + kernel->input_count,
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
    size_t bytes = sizeof(struct kernel) + (inputs + outputs) * sizeof(struct port);
    void *kernel = NULL;
    if (posix_memalign(&kernel, _Alignof(struct kernel), bytes) != 0)
        return ort_status(ort, oph_bridge_no_memory());
    *(struct kernel *)kernel = (struct kernel){
        .ort = ort, .op = custom->op->info, .input_count = (uint32_t)inputs, .gpu = ON_HOST};
    bool *is_present = calloc(inputs + outputs + 1, sizeof *is_present);
    bridge_error *error = is_present ? create_node(kernel, custom, info, outputs, is_present)
                                     : oph_bridge_no_memory();
    free(is_present);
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
