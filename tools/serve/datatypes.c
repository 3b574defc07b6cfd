/* The protocol's names for element types. */
#include "datatypes.h"

#include <string.h>

static const struct {
    oph_dtype dtype;
    const char *name;
} datatypes[] = {
    {OPH_FLOAT32, "FP32"},  {OPH_FLOAT64, "FP64"},     {OPH_FLOAT16, "FP16"},
    {OPH_INT64, "INT64"},   {OPH_INT32, "INT32"},      {OPH_INT16, "INT16"},
    {OPH_INT8, "INT8"},     {OPH_UINT64, "UINT64"},    {OPH_UINT32, "UINT32"},
    {OPH_UINT16, "UINT16"}, {OPH_UINT8, "UINT8"},      {OPH_BOOL, "BOOL"},
    {OPH_STRING, "BYTES"},  {OPH_DTYPE_UNKNOWN, NULL},
};

const char *datatype_name(oph_dtype dtype) {
    size_t i = 0;
    while (datatypes[i].name && datatypes[i].dtype != dtype) i++;
    return datatypes[i].name;
}

oph_dtype datatype_from_name(const char *name) {
    size_t i = 0;
    while (datatypes[i].name && strcmp(datatypes[i].name, name) != 0) i++;
    return datatypes[i].dtype;
}
