/* Runs a model with a plugin's ops in ONNX Runtime, on the float input x = [1, 2, 3], and prints
 * its float output y. Usage: in_onnxruntime BRIDGE PLUGIN MODEL.onnx */
#include <stdio.h>
#include <stdlib.h>

#include <onnxruntime_c_api.h>

static const OrtApi *api;

static void check(OrtStatus *status) {
    if (!status) return;
    fprintf(stderr, "%s\n", api->GetErrorMessage(status));
    exit(EXIT_FAILURE);
}

static void run_and_print(OrtSession *session) {
    float numbers[] = {1, 2, 3};
    OrtMemoryInfo *memory = NULL;
    OrtValue *x = NULL;
    OrtValue *y = NULL;
    check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
    check(api->CreateTensorWithDataAsOrtValue(memory, numbers, sizeof numbers, (int64_t[]){3}, 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    check(api->Run(session, NULL, (const char *[]){"x"}, (const OrtValue *[]){x}, 1,
                   (const char *[]){"y"}, 1, &y));
    const float *results = NULL;
    size_t bytes = 0;
    check(api->GetTensorData(y, (const void **)&results));
    check(api->GetTensorSizeInBytes(y, &bytes));
    for (size_t i = 0; i < bytes / sizeof *results; i++) printf("%g\n", results[i]);
    api->ReleaseValue(y);
    api->ReleaseValue(x);
    api->ReleaseMemoryInfo(memory);
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *environment = NULL;
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    check(api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "example", &environment));
    check(api->CreateSessionOptions(&options));

    check(api->AddSessionConfigEntry(options, "ophost.plugin", argv[2]));
    check(api->RegisterCustomOpsLibrary_V2(options, argv[1]));

    check(api->CreateSession(environment, argv[3], options, &session));
    run_and_print(session);
    api->ReleaseSession(session);
    api->ReleaseSessionOptions(options);
    api->ReleaseEnv(environment);
    return 0;
}
