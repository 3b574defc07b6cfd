/* One run of a kernel. Numbers are read and written in ONNX Runtime's own memory. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kernel.h"

struct run {
    const struct kernel *kernel;
    OrtKernelContext *context;
    bridge_error *error; /* the first from a callback */
};

static const struct port *output_at(const struct kernel *kernel, int64_t position) {
    return &kernel->ports[kernel->input_count + position];
}

/* ---- Devices ---- */

__attribute__((noinline)) static bridge_error *
check_closely(const struct kernel *kernel, const struct port *port, const OrtMemoryInfo *memory) {
    const struct ort *ort = kernel->ort;
    const oph_op_info *op = kernel->op;
    OrtMemoryInfoDeviceType type = OrtMemoryInfoDeviceType_CPU;
    int index = 0;
    ort->MemoryInfoGetDeviceType(memory, &type);
    ORT_TRY(MemoryInfoGetId(memory, &index));
    bool is_pinned = ort->MemoryInfoGetDeviceMemType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
    if (is_pinned ? port->gpu == ON_HOST
                  : type == OrtMemoryInfoDeviceType_GPU && index == port->gpu)
        return NULL;

    const char *device = NULL;
    ORT_TRY(MemoryInfoGetName(memory, &device));
    int64_t position = port - kernel->ports;
    const oph_argument_info *argument =
        position < kernel->input_count
            ? bridge_argument_at(op->inputs, op->input_count, position)
            : bridge_argument_at(op->outputs, op->output_count, position - kernel->input_count);
    char advice[128] = "the bridge takes only CPU tensors here, unless the op has a CUDA kernel "
                       "and the session has the CUDA provider";
    if (kernel->gpu != ON_HOST)
        (void)snprintf(advice, sizeof advice, "this node on Cuda:%d takes it %s", kernel->gpu,
                       port->gpu == ON_HOST ? "in host memory" : "there");
    return oph_bridge_error(OPH_UNSUPPORTED, "%s.%s: \"%s\" is on %s:%d; %s", op->domain, op->name,
                            argument->name, device, index, advice);
}

/* A session with only the CPU's provider copies nothing, wherever its caller's tensors are. */
static inline bridge_error *check_device(const struct kernel *kernel, const struct port *port,
                                         const OrtValue *value) {
    const struct ort *ort = kernel->ort;
    const OrtMemoryInfo *memory = NULL;
    OrtMemoryInfoDeviceType type = OrtMemoryInfoDeviceType_CPU;
    ORT_TRY(GetTensorMemoryInfo(value, &memory));
    ort->MemoryInfoGetDeviceType(memory, &type);
    if (type == OrtMemoryInfoDeviceType_CPU && port->gpu == ON_HOST) return NULL;
    return check_closely(kernel, port, memory);
}

/* ---- Outputs ---- */

/* ONNX Runtime makes an output of the type in its graph, which may be a wrong guess. */
static inline bridge_error *make_output(const struct run *run, int64_t position,
                                        const oph_tensor *like, OrtValue **out_value) {
    const struct kernel *kernel = run->kernel;
    const struct ort *ort = kernel->ort;
    const struct port *port = output_at(kernel, position);
    if (port->dtype != like->dtype)
        return oph_bridge_error(OPH_INVALID_ARGUMENT,
                                "%s.%s: output %" PRId64
                                " is %s, but ONNX Runtime expects %s; declare "
                                "the ranks of the node's inputs, so that its types can be inferred",
                                kernel->op->domain, kernel->op->name, position,
                                oph_dtype_name(like->dtype), oph_dtype_name(port->dtype));
    ORT_TRY(KernelContext_GetOutput(run->context, (size_t)position, like->shape, (size_t)like->rank,
                                    out_value));
    return check_device(kernel, port, *out_value);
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

/* ---- The run ---- */

static inline bridge_error *view_input(const struct run *run, size_t position, oph_tensor *view) {
    const struct ort *ort = run->kernel->ort;
    const struct port *port = &run->kernel->ports[position];
    const OrtValue *value = NULL;
    view->dtype = OPH_DTYPE_UNKNOWN;
    if (!port->is_present) return NULL;
    ORT_TRY(KernelContext_GetInput(run->context, position, &value));
    if (!value) return oph_bridge_error(OPH_INVALID_ARGUMENT, "input %zu has no value", position);
    BRIDGE_TRY(check_device(run->kernel, port, value));
    BRIDGE_TRY(ort_view(ort, value, view));
    if (port->gpu == ON_HOST) return NULL;
    view->device_type = OPH_DEVICE_CUDA;
    view->device_index = port->gpu;
    return NULL;
}

static bridge_error *enqueue(const struct run *run, const oph_tensor *inputs,
                             const bridge_outputs *outputs) {
    const struct ort *ort = run->kernel->ort;
    bridge_stream stream = {.device_index = run->kernel->gpu};
    ORT_TRY(KernelContext_GetGPUComputeStream(run->context, &stream.stream));
    return oph_bridge_node_enqueue(run->kernel->node, &stream, inputs, outputs);
}

OrtStatus *kernel_compute(void *kernel, OrtKernelContext *context) {
    const struct kernel *self = kernel;
    bridge_node_prefetch(self->node);
    struct run run = {self, context, NULL};
    size_t count = self->input_count;
    oph_tensor few[BRIDGE_MAX_FORMALS];
    few[0].dtype = OPH_DTYPE_UNKNOWN; /* or GCC warns about a node with no inputs */
    oph_tensor *inputs = count <= BRIDGE_MAX_FORMALS ? few : malloc(count * sizeof *inputs);
    if (!inputs) return ort_status(self->ort, oph_bridge_no_memory());
    bridge_error *error = NULL;
    size_t viewed = 0;
    for (; viewed < count && !error; viewed++) error = view_input(&run, viewed, &inputs[viewed]);
    if (!error) error = order_check(self->order, inputs);
    const bridge_outputs outputs = {
        .allocate = allocate, .write_strings = write_strings, .context = &run};
    if (!error)
        error = self->gpu == ON_HOST ? oph_bridge_node_run(self->node, inputs, &outputs)
                                     : enqueue(&run, inputs, &outputs);
    for (size_t i = 0; i < viewed; i++) ort_view_free(&inputs[i]);
    if (inputs != few) free(inputs);
    if (!run.error) return error ? ort_status(self->ort, error) : NULL;
    oph_bridge_error_release(error);
    return ort_status(self->ort, run.error);
}
