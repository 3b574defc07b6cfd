/* Fuzzes ONNX's text syntax, and all that can be done with the model. */
#include "model_harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    exercise_model(data, size, OPH_FORMAT_ONNX_TEXT);
    return 0;
}
