/* Runs a model from x to y, both float[3], as if ONNX Runtime had a CUDA provider on mock device 1.
 * It is the real library, but for a few functions: the op that is named gets its CUDA kernel in the
 * place of its CPU one, and a stream of the mock's. The other ops are registered as they come.
 * Prints each op that is offered for CUDA, and then the result of a second run or the error.
 * Usage: onnxruntime_cuda BRIDGE PLUGIN MODEL.onnx OP DEVICE_OF_X */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <onnxruntime_c_api.h>

#include "mock_caller.h"

static const OrtApi *api;
static OrtApi stand_in;
static const char *chosen;
static void *stream;

static void check(OrtStatus *status) {
    if (!status) return;
    printf("error: %s\n", api->GetErrorMessage(status));
    exit(EXIT_SUCCESS);
}

static OrtMemoryInfo *describe_gpu(int index) {
    OrtMemoryInfo *memory = NULL;
    check(api->CreateMemoryInfo("Cuda", OrtDeviceAllocator, index, OrtMemTypeDefault, &memory));
    return memory;
}

/* ---- The stand-in ---- */

static const char *cpu_provider(const OrtCustomOp *op) {
    return NULL;
}

static OrtStatus *add_op(OrtCustomOpDomain *domain, const OrtCustomOp *op) {
    int is_cuda = strcmp(op->GetExecutionProviderType(op), "CUDAExecutionProvider") == 0;
    if (is_cuda) {
        printf("offered: %s", op->GetName(op));
        for (size_t i = 0; i < op->GetInputTypeCount(op); i++)
            printf(" %s%d", op->GetInputMemoryType(op, i) == OrtMemTypeCPUInput ? "host" : "",
                   op->GetInputType(op, i));
        putchar('\n');
    }
    if (strcmp(op->GetName(op), chosen) != 0) return api->CustomOpDomain_Add(domain, op);
    ((OrtCustomOp *)op)->GetExecutionProviderType = cpu_provider;
    return is_cuda ? api->CustomOpDomain_Add(domain, op) : NULL;
}

static OrtStatus *describe_allocator(const OrtAllocator *allocator, const OrtMemoryInfo **out) {
    *out = describe_gpu(1);
    return NULL;
}

static OrtStatus *get_stream(const OrtKernelContext *context, void **out) {
    *out = stream;
    return NULL;
}

static const OrtApi *get_api(uint32_t version) {
    return version > ORT_API_VERSION ? OrtGetApiBase()->GetApi(version) : &stand_in;
}

static void register_bridge(OrtSessionOptions *options, const char *path) {
    stand_in = *api;
    stand_in.CustomOpDomain_Add = add_op;
    stand_in.AllocatorGetInfo = describe_allocator;
    stand_in.KernelContext_GetGPUComputeStream = get_stream;
    static OrtApiBase base;
    base = (OrtApiBase){get_api, OrtGetApiBase()->GetVersionString};
    RegisterCustomOpsFn entry = dlsym(dlopen(path, RTLD_NOW), "RegisterCustomOps");
    check(entry(options, &base));
}

/* ---- The runs ---- */

static OrtValue *create_on(int gpu, float **out_numbers) {
    void *data = mock_memory_create(gpu, 3 * sizeof(float));
    OrtValue *value = NULL;
    check(api->CreateTensorWithDataAsOrtValue(describe_gpu(gpu), data, 3 * sizeof(float),
                                              (int64_t[]){3}, 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value));
    *out_numbers = mock_memory_peek(data);
    return value;
}

int main(int argc, char **argv) {
    if (argc != 6) return 2;
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    chosen = argv[4];
    stream = mock_stream_create();
    OrtEnv *environment = NULL;
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    check(api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "cuda", &environment));
    check(api->CreateSessionOptions(&options));
    check(api->AddSessionConfigEntry(options, "ophost.plugin", argv[2]));
    register_bridge(options, argv[1]);
    check(api->CreateSession(environment, argv[3], options, &session));

    float *numbers = NULL, *results = NULL;
    const OrtValue *x = create_on(atoi(argv[5]), &numbers);
    OrtValue *y = create_on(1, &results);
    memcpy(numbers, (float[]){1, 2, 3}, 3 * sizeof(float));
    struct mock_counts before = {0};
    for (int i = 0; i < 2; i++) {
        mock_stream_finish(stream);
        memset(results, 0, 3 * sizeof(float));
        before = mock_counts();
        mock_stream_hold(stream);
        check(api->Run(session, NULL, (const char *[]){"x"}, &x, 1, (const char *[]){"y"}, 1, &y));
    }
    const struct mock_counts after = mock_counts();
    const int64_t copies = after.uploads + after.downloads + after.device_copies - before.uploads -
                           before.downloads - before.device_copies;
    printf("%d copies, %d waits, %g while held", (int)copies, (int)(after.waits - before.waits),
           results[2]);
    const char *fault = mock_stream_finish(stream);
    printf(", then %g%s\n", results[2], fault ? fault : "");
    api->ReleaseSession(session);
    return EXIT_SUCCESS;
}
