/* The facts of onnx.proto: field numbers, element types and attribute types. */
#ifndef OPHOST_FORMATS_SCHEMA_H
#define OPHOST_FORMATS_SCHEMA_H

#include "base/arena.h"

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER_NAME = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_GRAPH = 7,
    MODEL_IMPORT = 8,
    MODEL_METADATA = 14,
    MODEL_FUNCTION = 25,
};
enum { IMPORT_DOMAIN = 1, IMPORT_VERSION = 2 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum {
    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE_INFO = 13,
    GRAPH_SPARSE_INITIALIZER = 15,
};
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_ATTRIBUTE = 6,
    FUNCTION_NODE = 7,
    FUNCTION_IMPORT = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_VALUE_INFO = 12,
    FUNCTION_OVERLOAD = 13,
};
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,
    NODE_METADATA = 9,
};
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_STRINGS = 9,
    ATTRIBUTE_TYPE = 20,
    ATTRIBUTE_REFERENCE = 21,
    ATTRIBUTE_SPARSE_TENSOR = 22,
};
enum {
    TENSOR_DIMS = 1,
    TENSOR_ELEMENT_TYPE = 2,
    TENSOR_SEGMENT = 3,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_STRING_DATA = 6,
    TENSOR_INT64_DATA = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_IS_EXTERNAL = 14,
    TENSOR_METADATA = 16,
};
enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2 };
enum { TYPE_TENSOR = 1 };
enum { TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1 };
enum { DIM_VALUE = 1, DIM_NAME = 2 };

/* The entry of a node's metadata that names its device. */
#define DEVICE_KEY "ophost.device"

/* The entry of a tensor's metadata that, with the value "1", makes it a parameter. */
#define PARAMETER_KEY "ophost.parameter"

/* A function sees no outer names, so a parameter that is used in several places is saved in each.
 * The copies have the same value in this entry. */
#define TIE_KEY "ophost.tie"

/* Each look-up gives NULL if ONNX has no such thing. Names are those of the text syntax. */

struct element_type {
    const char *name;
    int64_t number;
};
const struct element_type *element_type_numbered(int64_t number);
const struct element_type *element_type_named(oph_string name);
const struct element_type *element_type_of(oph_dtype dtype); /* int64 for a handle */

/* Where a tensor that has no raw data keeps its elements. */
int tensor_data_field(oph_dtype dtype);

struct attribute_type {
    const char *name;
    int64_t number;
    int field;
    int64_t kind; /* zero if we do not support it */
};
const struct attribute_type *attribute_type_numbered(int64_t number);
const struct attribute_type *attribute_type_named(oph_string name);
const struct attribute_type *attribute_type_in_field(uint64_t field);
const struct attribute_type *attribute_type_of(int64_t kind); /* string for a path */

/* The types that are not tensors, none of which we support, as messages call them. */
const char *container_type_in_field(uint64_t field);
const char *container_type_named(oph_string name);

bool string_is(oph_string string, const char *text);

/* Whether a file's name says that it is in the text syntax. */
bool names_text_model(const char *path);

#endif
