/* Runs a model from x to y, both float[3], with the one that is named in memory that ONNX Runtime
 * takes for a GPU's. Host code faults if it touches that memory, unless it is "pinned". Prints y[0]
 * or the error. Usage: onnxruntime_devices BRIDGE PLUGIN MODEL.onnx x|y|pinned */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <onnxruntime_c_api.h>

static const OrtApi *api;

static void check(OrtStatus *status) {
    if (!status) return;
    puts(api->GetErrorMessage(status));
    exit(EXIT_SUCCESS);
}

static OrtValue *wrap(float *data, const char *device) {
    if (strcmp(device, "Cuda") == 0)
        data = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OrtMemoryInfo *memory = NULL;
    OrtValue *value = NULL;
    int index = strcmp(device, "Cpu") != 0;
    check(api->CreateMemoryInfo(device, OrtDeviceAllocator, index, OrtMemTypeDefault, &memory));
    check(api->CreateTensorWithDataAsOrtValue(memory, data, 3 * sizeof *data, (int64_t[]){3}, 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value));
    return value;
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *environment = NULL;
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    check(api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "devices", &environment));
    check(api->CreateSessionOptions(&options));
    check(api->AddSessionConfigEntry(options, "ophost.plugin", argv[2]));
    check(api->RegisterCustomOpsLibrary_V2(options, argv[1]));
    check(api->CreateSession(environment, argv[3], options, &session));

    float numbers[] = {1, 2, 3};
    float results[3] = {0};
    char choice = *argv[4];
    const OrtValue *x = wrap(numbers, choice == 'x'   ? "Cuda"
                                      : choice == 'y' ? "Cpu"
                                                      : "CudaPinned");
    OrtValue *y = wrap(results, choice == 'y' ? "Cuda" : "Cpu");
    check(api->Run(session, NULL, (const char *[]){"x"}, &x, 1, (const char *[]){"y"}, 1, &y));
    printf("%g\n", results[0]);
    return EXIT_SUCCESS;
}
