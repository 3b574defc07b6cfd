/* The one table of element types, and what follows from it. It needs nothing of the host, so the
 * Python package, the bridges and the tools include it too. */
#ifndef OPHOST_TENSOR_DTYPE_H
#define OPHOST_TENSOR_DTYPE_H

#include <stdbool.h>

#include <ophost/tensor.h>

/* A type's constant and name are part of the ABI, in OPH_DTYPES. The constant holds its size and
 * DLPack's kind, and PyTorch and NumPy call it by that name. The rest is here, with zero where
 * there is none. A handle travels through other systems as an int64, so its row comes last.
 * NumPy saves ml_dtypes' bfloat16 as two bytes of no type, "V2".
 *
 *    constant      bits of   ONNX    .npy    TensorFlow's constant,       KServe
 *                  fraction  number  letter  number and name                       */
/* clang-format off */
#define DTYPE_TABLE(X)                                                                \
    X(OPH_FLOAT16,  10,       10,     'f',    TF_HALF,     19, "half",     "FP16")    \
    X(OPH_FLOAT32,  23,       1,      'f',    TF_FLOAT,    1,  "float",    "FP32")    \
    X(OPH_FLOAT64,  52,       11,     'f',    TF_DOUBLE,   2,  "double",   "FP64")    \
    X(OPH_BFLOAT16, 7,        16,     'V',    TF_BFLOAT16, 14, "bfloat16", "BF16")    \
    X(OPH_INT8,     0,        3,      'i',    TF_INT8,     6,  "int8",     "INT8")    \
    X(OPH_INT16,    0,        5,      'i',    TF_INT16,    5,  "int16",    "INT16")   \
    X(OPH_INT32,    0,        6,      'i',    TF_INT32,    3,  "int32",    "INT32")   \
    X(OPH_INT64,    0,        7,      'i',    TF_INT64,    9,  "int64",    "INT64")   \
    X(OPH_UINT8,    0,        2,      'u',    TF_UINT8,    4,  "uint8",    "UINT8")   \
    X(OPH_UINT16,   0,        4,      'u',    TF_UINT16,   17, "uint16",   "UINT16")  \
    X(OPH_UINT32,   0,        12,     'u',    TF_UINT32,   22, "uint32",   "UINT32")  \
    X(OPH_UINT64,   0,        13,     'u',    TF_UINT64,   23, "uint64",   "UINT64")  \
    X(OPH_BOOL,     0,        9,      'b',    TF_BOOL,     10, "bool",     "BOOL")    \
    X(OPH_STRING,   0,        8,      'S',    TF_STRING,   7,  "string",   "BYTES")   \
    X(OPH_HANDLE,   0,        7,      0,      TF_INT64,    9,  "int64",    NULL)
/* clang-format on */

/* Each file that reads the table has a copy, so the names, which need relocations, are left out. */
struct dtype_traits {
    oph_dtype dtype;
    uint8_t fraction_bits; /* a float has a sign, an exponent and a fraction, as in IEEE 754 */
    uint8_t onnx;          /* in TensorProto.DataType, which ONNX Runtime uses too */
    char npy_letter;
    uint8_t tensorflow;
};

#define DTYPE_ROW(dtype, fraction, onnx, npy, constant, tensorflow, ...)                           \
    {dtype, fraction, onnx, npy, tensorflow},
static const struct dtype_traits dtype_table[] = {DTYPE_TABLE(DTYPE_ROW)};
enum { DTYPE_COUNT = sizeof dtype_table / sizeof *dtype_table };
#undef DTYPE_ROW

/* The position in the table, or -1. */
static inline int dtype_index(oph_dtype dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (dtype_table[i].dtype == dtype) return i;
    return -1;
}

/* All zeros for a type that is not in the table. */
static inline struct dtype_traits dtype_traits(oph_dtype dtype) {
    int index = dtype_index(dtype);
    return index < 0 ? (struct dtype_traits){0} : dtype_table[index];
}

/* ---- From other systems' types. One that we lack gives OPH_DTYPE_UNKNOWN. ---- */

static inline oph_dtype dtype_from_onnx(int64_t number) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (dtype_table[i].onnx == number) return dtype_table[i].dtype;
    return OPH_DTYPE_UNKNOWN;
}

static inline oph_dtype dtype_from_tensorflow(int64_t number) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (dtype_table[i].tensorflow == number) return dtype_table[i].dtype;
    return OPH_DTYPE_UNKNOWN;
}

/* For numbers and bool, whose elements have a fixed size. */
static inline oph_dtype dtype_from_npy(char letter, int64_t size) {
    for (int i = 0; letter && i < DTYPE_COUNT; i++)
        if (dtype_table[i].npy_letter == letter && oph_dtype_size(dtype_table[i].dtype) == size)
            return dtype_table[i].dtype;
    return OPH_DTYPE_UNKNOWN;
}

/* ---- Classes ---- */

/* DLPack's kind is the low byte of a dtype. */
static inline bool dtype_has_kind_of(oph_dtype dtype, oph_dtype other) {
    return dtype && (uint8_t)dtype == (uint8_t)other;
}

static inline bool dtype_is_signed(oph_dtype dtype) {
    return dtype_has_kind_of(dtype, OPH_INT64);
}

static inline bool dtype_is_unsigned(oph_dtype dtype) {
    return dtype_has_kind_of(dtype, OPH_UINT64);
}

static inline bool dtype_is_integer(oph_dtype dtype) {
    return dtype_is_signed(dtype) || dtype_is_unsigned(dtype);
}

static inline bool dtype_is_float(oph_dtype dtype) {
#define DTYPE_OR_FLOAT(constant, fraction, ...) || ((fraction) != 0 && dtype == (constant))
    return false DTYPE_TABLE(DTYPE_OR_FLOAT);
#undef DTYPE_OR_FLOAT
}

/* Whether it is a float that C has no type for, so that it is kept as the bits of a uint16_t. */
static inline bool dtype_is_short_float(oph_dtype dtype) {
    return oph_dtype_size(dtype) == sizeof(uint16_t) && dtype_is_float(dtype);
}

/* Whether copying the bytes of an element copies all of it. */
static inline bool dtype_is_plain(oph_dtype dtype) {
    return dtype != OPH_STRING && dtype != OPH_HANDLE;
}

/* ---- Floats ---- */

/* The greatest exponent, which is also what the stored ones are biased by. */
static inline int dtype_exponent_bias(oph_dtype dtype) {
    int exponent_bits = 8 * (int)oph_dtype_size(dtype) - 1 - dtype_traits(dtype).fraction_bits;
    return (1 << (exponent_bits - 1)) - 1;
}

static inline uint64_t dtype_bits_of_one(oph_dtype dtype) {
    return (uint64_t)dtype_exponent_bias(dtype) << dtype_traits(dtype).fraction_bits;
}

#endif
