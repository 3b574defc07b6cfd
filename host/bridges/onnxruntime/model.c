/* Each thread's model. */
#include "model.h"

#include <string.h>

static _Thread_local const struct model *current;

void oph_onnxruntime_set_model(const struct model *model) {
    current = model;
}

int64_t model_version(const char *domain, int64_t otherwise) {
    for (int64_t i = 0; current && i < current->domain_count; i++)
        if (strcmp(current->domains[i], domain) == 0) return current->versions[i];
    return otherwise;
}

bool model_is_ordered(void) {
    return current && current->is_ordered;
}
