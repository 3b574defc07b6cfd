/* What the fuzz targets for both of ONNX's syntaxes do with a model. */
#ifndef OPHOST_FUZZ_MODEL_HARNESS_H
#define OPHOST_FUZZ_MODEL_HARNESS_H

#include "capped_host.h"

/* Reads a model, saves it, and runs it on the CPU and on a device, watched and not. Aborts if what
 * was saved cannot be read. */
void exercise_model(const uint8_t *data, size_t size, int32_t format);

/* In toy_plugin.c: ops that compute nothing of use but touch all their bytes, and the device "toy".
 */
oph_error *register_toy_plugin(oph_host *host);
void touch(const oph_tensor *tensor);

#endif
