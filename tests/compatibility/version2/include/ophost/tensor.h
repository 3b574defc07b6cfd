/* The data that crosses the ABI: codes, element types, tensors, inferred types and attributes.
 * Plugins get this header through <ophost/plugin.h>.
 *
 * A struct whose first field is `size` can grow: set it to its sizeof, leave unknown fields zero,
 * and pass it by pointer. Every other struct is frozen, and so is every constant but
 * OPH_API_VERSION. Lists of constants may grow, so allow for a code or a type that is not named
 * here. docs/abi.md has the rules. */
#ifndef OPHOST_TENSOR_H
#define OPHOST_TENSOR_H

#include <stddef.h>
#include <stdint.h>

#if UINTPTR_MAX != UINT64_MAX || (defined(__BYTE_ORDER__) && __BYTE_ORDER__ != 1234)
#error "ophost needs a 64-bit little-endian target"
#endif

/* ---- Codes ---- */

typedef int32_t oph_code;

/* X(constant, number, name) */
#define OPH_CODES(X)                                                                               \
    X(OPH_OK, 0, "ok")                                                                             \
    X(OPH_FAILED, 1, "failed")                                                                     \
    X(OPH_INVALID_ARGUMENT, 2, "invalid argument")                                                 \
    X(OPH_NOT_FOUND, 3, "not found")                                                               \
    X(OPH_ALREADY_EXISTS, 4, "already exists")                                                     \
    X(OPH_OUT_OF_MEMORY, 5, "out of memory")                                                       \
    X(OPH_OUT_OF_RANGE, 6, "out of range")                                                         \
    X(OPH_UNSUPPORTED, 7, "unsupported")                                                           \
    X(OPH_BAD_FILE, 8, "bad file")                                                                 \
    X(OPH_IO_ERROR, 9, "input or output error")                                                    \
    X(OPH_CANCELLED, 10, "cancelled")                                                              \
    X(OPH_DEADLINE_EXCEEDED, 11, "deadline exceeded")                                              \
    X(OPH_LIMIT_EXCEEDED, 12, "limit exceeded")                                                    \
    X(OPH_CRASHED, 13, "crashed")                                                                  \
    X(OPH_UNAVAILABLE, 14, "unavailable")                                                          \
    X(OPH_STATE_LOST, 15, "state lost")

#define OPH_ENUMERATOR(constant, number, name) constant = (number),
enum { OPH_CODES(OPH_ENUMERATOR) };

/* Levels of a line in the log. */
enum { OPH_LOG_DEBUG = 0, OPH_LOG_INFO = 1, OPH_LOG_WARNING = 2, OPH_LOG_ERROR = 3 };

/* ---- Element types ---- */

/* The four bytes of DLPack's DLDataType (kind, bits, lanes), read as one number so that it can be
 * switched on. Zero means "not known". */
typedef int32_t oph_dtype;

/* X(constant, number, name) */
#define OPH_DTYPES(X)                                                                              \
    X(OPH_FLOAT16, 0x11002, "float16")                                                             \
    X(OPH_FLOAT32, 0x12002, "float32")                                                             \
    X(OPH_FLOAT64, 0x14002, "float64")                                                             \
    X(OPH_BFLOAT16, 0x11004, "bfloat16") /* only for a plugin that asks; see docs/signatures.md */ \
    X(OPH_INT8, 0x10800, "int8")                                                                   \
    X(OPH_INT16, 0x11000, "int16")                                                                 \
    X(OPH_INT32, 0x12000, "int32")                                                                 \
    X(OPH_INT64, 0x14000, "int64")                                                                 \
    X(OPH_UINT8, 0x10801, "uint8")                                                                 \
    X(OPH_UINT16, 0x11001, "uint16")                                                               \
    X(OPH_UINT32, 0x12001, "uint32")                                                               \
    X(OPH_UINT64, 0x14001, "uint64")                                                               \
    X(OPH_BOOL, 0x10806, "bool")     /* one byte, 0 or 1 */                                        \
    X(OPH_STRING, 0x18003, "string") /* an oph_string */                                           \
    X(OPH_HANDLE, 0x14003, "handle") /* an oph_resource pointer; always a scalar */

enum { OPH_DTYPES(OPH_ENUMERATOR) OPH_DTYPE_UNKNOWN = 0 };

/* Bytes per element. */
static inline int64_t oph_dtype_size(oph_dtype dtype) {
    return (dtype >> 11) & 0x1f;
}

/* Bytes, usually UTF-8, that need not end in a zero. */
typedef struct oph_string {
    const char *data;
    int64_t length;
} oph_string;

/* A counted resource. Only the host knows its layout, and only the host counts. */
typedef struct oph_resource oph_resource;

/* ---- Tensors ---- */

enum { OPH_MAX_RANK = 32 };

/* DLPack's device types. */
enum { OPH_DEVICE_CPU = 1, OPH_DEVICE_CUDA = 2, OPH_DEVICE_OTHER = 12 };

/* A view with the layout of DLPack's DLTensor. What the host hands out is dense and row-major,
 * with no `strides` and no `byte_offset`, and is aligned to its element size. */
typedef struct oph_tensor {
    void *data;
    int32_t device_type; /* zero is taken as OPH_DEVICE_CPU */
    int32_t device_index;
    int32_t rank;
    oph_dtype dtype;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL means dense */
    uint64_t byte_offset;
} oph_tensor;

/* The number of elements. */
static inline int64_t oph_count(const oph_tensor *tensor) {
    int64_t count = 1;
    for (int32_t i = 0; i < tensor->rank; i++) count *= tensor->shape[i];
    return count;
}

/* The number of bytes behind `data`. */
static inline int64_t oph_bytes(const oph_tensor *tensor) {
    return oph_count(tensor) * oph_dtype_size(tensor->dtype);
}

/* The elements, as the type that the signature promised. Never write to an input. */
#define OPH_ELEMENTS(function, type)                                                               \
    static inline type *function(const oph_tensor *tensor) { /* NOLINT(*-macro-parentheses) */     \
        return (type *)tensor->data;                                                               \
    }
OPH_ELEMENTS(oph_f32, float)
OPH_ELEMENTS(oph_f64, double)
OPH_ELEMENTS(oph_i32, int32_t)
OPH_ELEMENTS(oph_i64, int64_t)
OPH_ELEMENTS(oph_u8, uint8_t)   /* also for bool */
OPH_ELEMENTS(oph_u16, uint16_t) /* also for the bits of a float16 or a bfloat16 */
OPH_ELEMENTS(oph_strings, oph_string)
#undef OPH_ELEMENTS
#undef OPH_ENUMERATOR

/* ---- 16-bit floats ---- */

/* C has no portable type for these, so they are held as their bits. Loading is exact. Storing
 * rounds to the nearest, ties to even, and keeps a NaN a NaN. Neither depends on the floating-point
 * mode, or on a flag such as -ffast-math. */

typedef union oph_detail_float {
    uint32_t bits;
    float value;
} oph_detail_float;

static inline float oph_bfloat16_load(uint16_t bits) {
    oph_detail_float number = {(uint32_t)bits << 16};
    return number.value;
}

static inline uint16_t oph_bfloat16_store(float value) {
    oph_detail_float number;
    number.value = value;
    const uint32_t nearest = number.bits + 0x7fff + (number.bits >> 16 & 1);
    const int is_nan = (number.bits & 0x7fffffff) > 0x7f800000;
    return (uint16_t)((is_nan ? number.bits | 0x400000 : nearest) >> 16);
}

static inline float oph_float16_load(uint16_t bits) {
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t added_bias = magnitude < 0x7c00 ? 127 - 15 : 255 - 31;
    oph_detail_float number = {(magnitude << 13) + (added_bias << 23)};
    if (magnitude < 0x400) number.value = (float)(int32_t)magnitude / 16777216; /* subnormal */
    number.bits |= (bits & 0x8000U) << 16;
    return number.value;
}

static inline uint16_t oph_float16_store(float value) {
    oph_detail_float number;
    number.value = value;
    const uint32_t sign = number.bits >> 16 & 0x8000, magnitude = number.bits & 0x7fffffff;
    const uint32_t exponent = magnitude >> 23, least_normal = 127 - 14;
    if (magnitude > 0x7f800000) return (uint16_t)(sign | 0x7e00 | (magnitude >> 13 & 0x3ff));
    if (exponent > 127 + 15) return (uint16_t)(sign | 0x7c00);
    if (exponent < least_normal - 11) return (uint16_t)sign;
    /* The result is `wide` without its last `extra` bits. A carry goes on into the exponent. */
    const int is_normal = exponent >= least_normal;
    const uint32_t wide = magnitude - (((is_normal ? least_normal : exponent) - 1) << 23);
    const uint32_t extra = is_normal ? 13 : 13 + least_normal - exponent;
    return (uint16_t)(sign | (wide + (1U << (extra - 1)) - 1 + (wide >> extra & 1)) >> extra);
}

/* ---- Inferred types ---- */

/* A dimension, or an element of a small integer tensor, as inference knows it: a number, unknown,
 * or a name. Names are host-owned codes just above OPH_DIM_UNKNOWN, so two dimensions are surely
 * the same if they are equal and not OPH_DIM_UNKNOWN. Do arithmetic only on known ones. */
typedef int64_t oph_dim;

#define OPH_DIM_UNKNOWN (-INT64_C(0x4000000000000000))
enum { OPH_RANK_UNKNOWN = -1 };

static inline int oph_dim_is_known(oph_dim dim) {
    return dim < OPH_DIM_UNKNOWN || dim > OPH_DIM_UNKNOWN + INT32_MAX;
}

/* What is known of a value before it exists. */
typedef struct oph_type {
    uint64_t size;
    oph_dtype dtype; /* may be OPH_DTYPE_UNKNOWN */
    int32_t rank;    /* may be OPH_RANK_UNKNOWN, which is not a scalar */
    const oph_dim *dims;
    /* In the embedding API only: NULL, or for each dimension its name or NULL. A dimension that is
     * not known is OPH_DIM_UNKNOWN there; any negative number is accepted for it. */
    const char *const *dim_names;
    const char *resource_type; /* of a handle; NULL if not known */
} oph_type;

/* ---- Attributes ---- */

enum {
    OPH_ATTRIBUTE_INT = 1,
    OPH_ATTRIBUTE_FLOAT = 2,
    OPH_ATTRIBUTE_STRING = 3,
    OPH_ATTRIBUTE_PATH = 4, /* a string, made absolute against the model's folder; "" stays "" */
    OPH_ATTRIBUTE_TENSOR = 5,
    OPH_ATTRIBUTE_INTS = 6,
    OPH_ATTRIBUTE_FLOATS = 7,
    OPH_ATTRIBUTE_STRINGS = 8,
    OPH_ATTRIBUTE_GRAPH = 9 /* the body of If, Loop or Scan; plugins never see one */
};

/* Only the array that goes with `kind` is set; `count` is read only for a list. A single number or
 * string is a list of one. Strings that come from the host also end in a zero. */
typedef struct oph_attribute {
    uint64_t size;
    const char *name;
    int64_t kind;
    int64_t count;
    const int64_t *ints;
    const float *floats;
    const oph_string *strings;
    const oph_tensor *tensor;
    struct oph_graph *graph;
} oph_attribute;

#endif
