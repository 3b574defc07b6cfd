/* The protocol's names for element types. */
#include "datatypes.h"

#include <string.h>

#include "tensor/dtype.h"

const char *datatype_name(oph_dtype dtype) {
    return dtype_traits(dtype).kserve_name;
}

oph_dtype datatype_from_name(const char *name) {
    for (const struct dtype_traits *row = dtype_table; row < dtype_table + DTYPE_COUNT; row++)
        if (row->kserve_name && strcmp(row->kserve_name, name) == 0) return row->dtype;
    return OPH_DTYPE_UNKNOWN;
}

size_t tensor_memory(const oph_tensor *tensor) {
    int64_t bytes = oph_bytes(tensor);
    for (int64_t i = tensor->dtype == OPH_STRING ? oph_count(tensor) : 0; i-- > 0;)
        bytes += oph_strings(tensor)[i].length;
    return (size_t)bytes;
}
