/* Fuzzes binary ONNX, and the inference and writing of what was read. */
#include "capped_host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    exercise_model(data, size, OPH_FORMAT_ONNX);
    return 0;
}
