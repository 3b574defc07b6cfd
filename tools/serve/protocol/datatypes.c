/* The protocol's names for element types. */
#include "datatypes.h"

#include <string.h>

#include "tensor/dtype.h"

#define KSERVE_NAME(dtype, fraction, onnx, npy, constant, number, tensorflow_name, name) name,
static const char *const names[] = {DTYPE_TABLE(KSERVE_NAME)};

const char *datatype_name(oph_dtype dtype) {
    const int index = dtype_index(dtype);
    return index < 0 ? NULL : names[index];
}

oph_dtype datatype_from_name(const char *name) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (names[i] && strcmp(names[i], name) == 0) return dtype_table[i].dtype;
    return OPH_DTYPE_UNKNOWN;
}

size_t tensor_memory(const oph_tensor *tensor) {
    int64_t bytes = oph_bytes(tensor);
    for (int64_t i = tensor->dtype == OPH_STRING ? oph_count(tensor) : 0; i-- > 0;)
        bytes += oph_strings(tensor)[i].length;
    return (size_t)bytes;
}
