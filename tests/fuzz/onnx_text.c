/* Fuzzes ONNX's text syntax, and the inference and writing of what was read. */
#include "capped_host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    exercise_model(data, size, OPH_FORMAT_ONNX_TEXT);
    return 0;
}
