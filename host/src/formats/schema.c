/* The tables of onnx.proto. */
#include "formats/schema.h"

#include <string.h>

#include "tensor/dtype.h"

static const struct element_type element_types[] = {
    {"float", 1},         {"uint8", 2},           {"int8", 3},        {"uint16", 4},
    {"int16", 5},         {"int32", 6},           {"int64", 7},       {"string", 8},
    {"bool", 9},          {"float16", 10},        {"double", 11},     {"uint32", 12},
    {"uint64", 13},       {"complex64", 14},      {"complex128", 15}, {"bfloat16", 16},
    {"float8e4m3fn", 17}, {"float8e4m3fnuz", 18}, {"float8e5m2", 19}, {"float8e5m2fnuz", 20},
    {"uint4", 21},        {"int4", 22},           {"float4e2m1", 23}, {"float8e8m0", 24},
    {"uint2", 25},        {"int2", 26},           {"float6e2m3", 27}, {"float6e3m2", 28},
};

static const struct attribute_type attribute_types[] = {
    {"float", 1, ATTRIBUTE_FLOAT, OPH_ATTRIBUTE_FLOAT},
    {"int", 2, ATTRIBUTE_INT, OPH_ATTRIBUTE_INT},
    {"string", 3, ATTRIBUTE_STRING, OPH_ATTRIBUTE_STRING},
    {"tensor", 4, ATTRIBUTE_TENSOR, OPH_ATTRIBUTE_TENSOR},
    {"graph", 5, ATTRIBUTE_GRAPH, OPH_ATTRIBUTE_GRAPH},
    {"floats", 6, ATTRIBUTE_FLOATS, OPH_ATTRIBUTE_FLOATS},
    {"ints", 7, ATTRIBUTE_INTS, OPH_ATTRIBUTE_INTS},
    {"strings", 8, ATTRIBUTE_STRINGS, OPH_ATTRIBUTE_STRINGS},
    {"tensors", 9, 10, 0},
    {"graphs", 10, 11, 0},
    {"sparse_tensor", 11, ATTRIBUTE_SPARSE_TENSOR, 0},
    {"sparse_tensors", 12, 23, 0},
    {"type_proto", 13, 14, 0},
    {"type_protos", 14, 15, 0},
};

static const struct container_type {
    const char *name;
    uint64_t field;
    const char *words;
} container_types[] = {
    {"seq", 4, "sequence"},      {"map", 5, "map"},
    {"opaque", 7, "opaque"},     {"sparse_tensor", 8, "sparse tensor"},
    {"optional", 9, "optional"},
};

/* Returns `result` for the first `row` that meets the condition, or NULL. */
#define FIND(table, condition, result)                                                             \
    for (size_t i = 0; i < sizeof(table) / sizeof *(table); i++) {                                 \
        const __typeof__(*(table)) *row = &(table)[i];                                             \
        if (condition) return result;                                                              \
    }                                                                                              \
    return NULL

bool string_is(oph_string string, const char *text) {
    return strlen(text) == (size_t)string.length &&
           memcmp(string.data, text, (size_t)string.length) == 0;
}

const struct element_type *element_type_numbered(int64_t number) {
    FIND(element_types, row->number == number, row);
}

const struct element_type *element_type_named(oph_string name) {
    FIND(element_types, string_is(name, row->name), row);
}

const struct element_type *element_type_of(oph_dtype dtype) {
    return element_type_numbered(dtype_traits(dtype).onnx);
}

int tensor_data_field(oph_dtype dtype) {
    switch (dtype) {
    case OPH_FLOAT32: return TENSOR_FLOAT_DATA;
    case OPH_FLOAT64: return TENSOR_DOUBLE_DATA;
    case OPH_STRING: return TENSOR_STRING_DATA;
    case OPH_INT64: return TENSOR_INT64_DATA;
    default:
        return oph_dtype_size(dtype) < 4 || dtype == OPH_INT32 ? TENSOR_INT32_DATA
                                                               : TENSOR_UINT64_DATA;
    }
}

const struct attribute_type *attribute_type_numbered(int64_t number) {
    FIND(attribute_types, row->number == number, row);
}

const struct attribute_type *attribute_type_named(oph_string name) {
    FIND(attribute_types, string_is(name, row->name), row);
}

const struct attribute_type *attribute_type_in_field(uint64_t field) {
    FIND(attribute_types, (uint64_t)row->field == field, row);
}

const struct attribute_type *attribute_type_of(int64_t kind) {
    if (kind == OPH_ATTRIBUTE_PATH) kind = OPH_ATTRIBUTE_STRING;
    FIND(attribute_types, kind && row->kind == kind, row);
}

const char *container_type_in_field(uint64_t field) {
    FIND(container_types, row->field == field, row->words);
}

const char *container_type_named(oph_string name) {
    FIND(container_types, string_is(name, row->name), row->words);
}

bool names_text_model(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension && strcasecmp(extension, ".onnxtxt") == 0;
}
