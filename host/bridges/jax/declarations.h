/* What the bridge uses of version 0.3 of XLA's foreign function interface, which later releases
 * still serve. A struct stops at the last field that we need. tests/host/bridges/jax_declarations.c
 * compares all this with jaxlib's header. */
#ifndef OPHOST_JAX_DECLARATIONS_H
#define OPHOST_JAX_DECLARATIONS_H

#include <stddef.h>
#include <stdint.h>

/* X(ours, theirs without XLA_FFI_, number) */
#define XLA_CONSTANTS(X)                                                                           \
    X(XLA_MAJOR, API_MAJOR, 0)                                                                     \
    X(XLA_METADATA, Extension_Metadata, 1)                                                         \
    X(XLA_INSTANTIATE, ExecutionStage_INSTANTIATE, 0)                                              \
    X(XLA_EXECUTE, ExecutionStage_EXECUTE, 3)                                                      \
    X(XLA_ARRAY, AttrType_ARRAY, 1)                                                                \
    X(XLA_CAPTURABLE, HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE, 1)                                 \
    X(XLA_INT64, DataType_S64, 5)                                                                  \
    X(XLA_UINT32, DataType_U32, 8)                                                                 \
    X(XLA_INTERNAL, Error_Code_INTERNAL, 13)

/* X(ours, theirs without XLA_FFI_DataType_, number) */
#define XLA_DTYPES(X)                                                                              \
    X(OPH_BOOL, PRED, 1)                                                                           \
    X(OPH_INT8, S8, 2)                                                                             \
    X(OPH_INT16, S16, 3)                                                                           \
    X(OPH_INT32, S32, 4)                                                                           \
    X(OPH_INT64, S64, 5)                                                                           \
    X(OPH_UINT8, U8, 6)                                                                            \
    X(OPH_UINT16, U16, 7)                                                                          \
    X(OPH_UINT32, U32, 8)                                                                          \
    X(OPH_UINT64, U64, 9)                                                                          \
    X(OPH_FLOAT16, F16, 10)                                                                        \
    X(OPH_FLOAT32, F32, 11)                                                                        \
    X(OPH_FLOAT64, F64, 12)                                                                        \
    X(OPH_BFLOAT16, BF16, 16)

/* X(ours, theirs without XLA_FFI_Error_Code_, number). Any other code is XLA_INTERNAL. */
#define XLA_CODES(X)                                                                               \
    X(OPH_CANCELLED, CANCELLED, 1)                                                                 \
    X(OPH_INVALID_ARGUMENT, INVALID_ARGUMENT, 3)                                                   \
    X(OPH_DEADLINE_EXCEEDED, DEADLINE_EXCEEDED, 4)                                                 \
    X(OPH_NOT_FOUND, NOT_FOUND, 5)                                                                 \
    X(OPH_ALREADY_EXISTS, ALREADY_EXISTS, 6)                                                       \
    X(OPH_OUT_OF_MEMORY, RESOURCE_EXHAUSTED, 8)                                                    \
    X(OPH_LIMIT_EXCEEDED, RESOURCE_EXHAUSTED, 8)                                                   \
    X(OPH_STATE_LOST, FAILED_PRECONDITION, 9)                                                      \
    X(OPH_OUT_OF_RANGE, OUT_OF_RANGE, 11)                                                          \
    X(OPH_UNSUPPORTED, UNIMPLEMENTED, 12)                                                          \
    X(OPH_UNAVAILABLE, UNAVAILABLE, 14)                                                            \
    X(OPH_BAD_FILE, DATA_LOSS, 15)

#define XLA_ENUMERATOR(ours, theirs, number) ours = (number),
enum { XLA_CONSTANTS(XLA_ENUMERATOR) XLA_MINOR = 3 };
#undef XLA_ENUMERATOR

typedef struct xla_error xla_error;
typedef struct xla_context xla_context;

typedef struct xla_extension {
    size_t struct_size;
    int32_t type;
} xla_extension;

/* Most structs start so. */
#define XLA_HEADER                                                                                 \
    size_t struct_size;                                                                            \
    xla_extension *extension_start

typedef struct xla_version {
    XLA_HEADER;
    int32_t major_version, minor_version;
} xla_version;

typedef struct xla_metadata {
    size_t struct_size;
    xla_version api_version;
    uint32_t traits;
    int64_t state_type_id;
} xla_metadata;

typedef struct xla_metadata_extension {
    xla_extension base;
    xla_extension *next;
    xla_metadata *metadata;
} xla_metadata_extension;

/* ---- A call ---- */

typedef struct xla_bytes {
    const char *ptr;
    size_t len;
} xla_bytes;

typedef struct xla_array {
    int32_t dtype;
    size_t size;
    const void *data;
} xla_array;

typedef struct xla_buffer {
    XLA_HEADER;
    int32_t dtype;
    void *data;
    int64_t rank;
    const int64_t *dims;
} xla_buffer;

/* The arguments of a call, or its results. */
typedef struct xla_buffers {
    XLA_HEADER;
    int64_t size;
    const int32_t *types;
    xla_buffer **args;
} xla_buffers;

typedef struct xla_attributes {
    XLA_HEADER;
    int64_t size;
    const int32_t *types;
    xla_bytes **names;
    void **attrs;
} xla_attributes;

typedef struct xla_frame {
    XLA_HEADER;
    const struct xla_api *api;
    xla_context *ctx;
    int32_t stage;
    xla_buffers args, rets;
    xla_attributes attrs;
} xla_frame;

typedef xla_error *xla_handler(xla_frame *frame);

/* ---- XLA's functions ---- */

typedef struct xla_error_arguments {
    XLA_HEADER;
    const char *message;
    int32_t errc;
} xla_error_arguments;

typedef struct xla_type_info {
    XLA_HEADER;
    void (*deleter)(void *object);
} xla_type_info;

typedef struct xla_type_arguments {
    XLA_HEADER;
    xla_bytes name;
    int64_t *type_id;
    const xla_type_info *type_info;
} xla_type_arguments;

typedef struct xla_state_arguments {
    XLA_HEADER;
    xla_context *ctx;
    int32_t stage;
    int64_t *type_id;
    void *state;
} xla_state_arguments;

typedef struct xla_stream_arguments {
    XLA_HEADER;
    xla_context *ctx;
    void *stream;
} xla_stream_arguments;

typedef struct xla_ordinal_arguments {
    XLA_HEADER;
    xla_context *ctx;
    int32_t device_ordinal;
} xla_ordinal_arguments;

typedef struct xla_api {
    XLA_HEADER;
    xla_version api_version;
    void *internal_api;
    xla_error *(*Error_Create)(xla_error_arguments *);
    void *unused_before_streams[3];
    xla_error *(*Stream_Get)(xla_stream_arguments *);
    xla_error *(*Type_Register)(xla_type_arguments *);
    void *unused_before_states;
    xla_error *(*State_Set)(xla_state_arguments *);
    xla_error *(*State_Get)(xla_state_arguments *);
    void *unused_before_ordinals[8];
    xla_error *(*DeviceOrdinal_Get)(xla_ordinal_arguments *);
} xla_api;

#endif
