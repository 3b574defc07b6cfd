/* What is known of the model that a thread is making a session of.
 *
 * ONNX Runtime shows a custom op one node at a time, and never the model. So ophost.onnxruntime
 * reads the model and says here what it found. Other callers use session config entries. */
#ifndef OPHOST_ONNXRUNTIME_MODEL_H
#define OPHOST_ONNXRUNTIME_MODEL_H

#include "../common/bridge.h"

struct model {
    const char *const *domains; /* those that it imports, and in which version */
    const int64_t *versions;
    int64_t domain_count;
    bool is_ordered; /* its values put all its effects in order */
};

/* `model` is borrowed until this thread's next call. NULL means that nothing is known. */
OPH_EXPORT void oph_onnxruntime_set_model(const struct model *model);

int64_t model_version(const char *domain, int64_t otherwise);
bool model_is_ordered(void);

#endif
