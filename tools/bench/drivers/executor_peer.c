/* Runs the models of executor_ours.c in ONNX Runtime, with Halve as a native custom op and the
 * output allocated beforehand. Given a bridge, it takes Halve from a plugin instead. The mode
 * `shapes` is `arena` with a shape function, as a bridged op has.
 * Usage: executor_peer MODEL ROWS arena|malloc|shapes [BRIDGE PLUGIN] */
#include <onnxruntime_c_api.h>

#include "driver.h"
#include "executor.h"

static const OrtApi *api;

static void check(OrtStatus *status) {
    if (status) bench_fail(api->GetErrorMessage(status));
}

/* ---- The op ---- */

/* It takes any shape, as ours does, through the one call that reads a shape without allocating. */
static OrtStatus *halve(void *kernel, OrtKernelContext *context) {
    (void)kernel;
    const OrtValue *x;
    OrtValue *y;
    ONNXTensorElementDataType dtype;
    const int64_t *shape;
    size_t rank;
    check(api->KernelContext_GetInput(context, 0, &x));
    check(api->GetTensorElementTypeAndShapeDataReference(x, &dtype, &shape, &rank));
    check(api->KernelContext_GetOutput(context, 0, shape, rank, &y));

    const float *in;
    float *out;
    int64_t count = 1;
    check(api->GetTensorData(x, (const void **)&in));
    check(api->GetTensorMutableData(y, (void **)&out));
    for (size_t i = 0; i < rank; i++) count *= shape[i];
    for (int64_t i = 0; i < count; i++) out[i] = in[i] / 2;
    return NULL;
}

static OrtStatus *create_kernel(const OrtCustomOp *op, const OrtApi *table,
                                const OrtKernelInfo *info, void **out_kernel) {
    (void)table, (void)info;
    *out_kernel = (void *)op;
    return NULL;
}

static void destroy_kernel(void *kernel) {
    (void)kernel;
}

/* ONNX Runtime asks for each property of an op through a function. */
#define PROPERTY(type, name, value, ...)                                                           \
    static type name(const OrtCustomOp *op, ##__VA_ARGS__) {                                       \
        return value;                                                                              \
    }
PROPERTY(const char *, op_name, "Halve")
PROPERTY(const char *, op_provider, NULL)
PROPERTY(size_t, argument_count, 1)
PROPERTY(ONNXTensorElementDataType, argument_type, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, size_t i)
PROPERTY(OrtCustomOpInputOutputCharacteristic, argument_kind, INPUT_OUTPUT_REQUIRED, size_t i)
PROPERTY(OrtMemType, memory_type, OrtMemTypeDefault, size_t i)

static OrtStatus *infer(const OrtCustomOp *op, OrtShapeInferContext *context) {
    (void)op;
    OrtTensorTypeAndShapeInfo *type;
    check(api->ShapeInferContext_GetInputTypeShape(context, 0, &type));
    return api->ShapeInferContext_SetOutputTypeShape(context, 0, type);
}

static OrtCustomOp halve_op = {
    .version = 17, /* the first with shape functions */
    .GetName = op_name,
    .GetExecutionProviderType = op_provider,
    .GetInputTypeCount = argument_count,
    .GetOutputTypeCount = argument_count,
    .GetInputType = argument_type,
    .GetOutputType = argument_type,
    .GetInputCharacteristic = argument_kind,
    .GetOutputCharacteristic = argument_kind,
    .GetInputMemoryType = memory_type,
    .CreateKernelV2 = create_kernel,
    .KernelComputeV2 = halve,
    .KernelDestroy = destroy_kernel,
};

/* ---- The two ordinary ways to run ---- */

static OrtSession *session;
static OrtRunOptions *run_options;
static OrtIoBinding *binding;
static OrtValue *input;
static OrtValue *output;

static void run_with_names(void *context, int64_t repeats) {
    (void)context;
    const char *x = "x";
    const char *y = "y";
    const OrtValue *fed = input;
    for (int64_t i = 0; i < repeats; i++)
        check(api->Run(session, run_options, &x, &fed, 1, &y, 1, &output));
}

static void run_with_binding(void *context, int64_t repeats) {
    (void)context;
    for (int64_t i = 0; i < repeats; i++) check(api->RunWithBinding(session, run_options, binding));
}

static void create_session(const char *model, int plan_memory, char **bridge_and_plugin) {
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtCustomOpDomain *domain;
    check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "bench", &environment));
    check(api->CreateSessionOptions(&options));
    check(api->SetIntraOpNumThreads(options, 1));
    check(api->SetInterOpNumThreads(options, 1));
    if (!plan_memory) check(api->DisableMemPattern(options));
    if (!plan_memory) check(api->DisableCpuMemArena(options));
    if (bridge_and_plugin) {
        check(api->AddSessionConfigEntry(options, "ophost.plugin", bridge_and_plugin[1]));
        check(api->RegisterCustomOpsLibrary_V2(options, bridge_and_plugin[0]));
    } else {
        check(api->CreateCustomOpDomain("example", &domain));
        check(api->CustomOpDomain_Add(domain, &halve_op));
        check(api->AddCustomOpDomain(options, domain));
    }
    check(api->CreateSession(environment, model, options, &session));
    check(api->CreateRunOptions(&run_options));
}

static OrtValue *wrap(float *numbers, const int64_t *shape) {
    OrtMemoryInfo *memory;
    OrtValue *value;
    check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
    check(api->CreateTensorWithDataAsOrtValue(memory, numbers, sizeof(float) * (size_t)shape[0],
                                              shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                              &value));
    return value;
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 6)
        bench_fail("usage: executor_peer MODEL ROWS arena|malloc|shapes [BRIDGE PLUGIN]");
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    buffers data = make_buffers(argv[2]);
    if (strcmp(argv[3], "shapes") == 0) halve_op.InferOutputShapeFn = infer;
    create_session(argv[1], strcmp(argv[3], "malloc") != 0, argc == 6 ? argv + 4 : NULL);
    input = wrap(data.input, data.shape);
    output = wrap(data.output, data.shape);
    check(api->CreateIoBinding(session, &binding));
    check(api->BindInput(binding, "x", input));
    check(api->BindOutput(binding, "y", output));

    const bench_case cases[] = {{"Run", run_with_names, print_output, &data},
                                {"RunWithBinding", run_with_binding, print_output, &data}};
    return bench_serve(cases, sizeof cases / sizeof *cases);
}
