/* The part of TensorFlow's C interface that the bridge uses, declared here so that building needs
 * no TensorFlow. tests/host/bridges/tensorflow_declarations.c checks it against the real headers.
 */
#ifndef OPHOST_BRIDGES_TENSORFLOW_API_H
#define OPHOST_BRIDGES_TENSORFLOW_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Releases share the functions out differently between this and the library that it links. */
#define TENSORFLOW_LIBRARY "libtensorflow_cc.so.2"

typedef struct TF_AllocatorAttributes TF_AllocatorAttributes;
typedef struct TF_Buffer TF_Buffer;
typedef struct TF_KernelBuilder TF_KernelBuilder;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;
typedef struct TF_OpKernelContext TF_OpKernelContext;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TF_Tensor TF_Tensor;
typedef struct TF_TString TF_TString;
typedef struct TSL_Status TF_Status;

/* The enumerations TF_DataType and TF_Code. */
typedef unsigned tf_dtype;
typedef unsigned tf_code;

/* The start of a TF_Buffer. */
typedef struct tf_buffer {
    const unsigned char *data;
    size_t length;
} tf_buffer;

enum {
    TENSORFLOW_STRING_BYTES = 24, /* of one element of a string tensor */
    TENSORFLOW_ALIGNMENT = 64     /* TF_NewTensor copies a buffer with less, and frees it at once */
};

/* X(ours, TensorFlow's constant, its number). Its own OUT_OF_RANGE means the end of an input, and
 * would silently end a dataset. */
#define TENSORFLOW_CODES(X)                                                                        \
    X(OPH_OK, TF_OK, 0)                                                                            \
    X(OPH_FAILED, TF_UNKNOWN, 2)                                                                   \
    X(OPH_INVALID_ARGUMENT, TF_INVALID_ARGUMENT, 3)                                                \
    X(OPH_NOT_FOUND, TF_NOT_FOUND, 5)                                                              \
    X(OPH_ALREADY_EXISTS, TF_ALREADY_EXISTS, 6)                                                    \
    X(OPH_OUT_OF_MEMORY, TF_RESOURCE_EXHAUSTED, 8)                                                 \
    X(OPH_OUT_OF_RANGE, TF_INVALID_ARGUMENT, 3)                                                    \
    X(OPH_UNSUPPORTED, TF_UNIMPLEMENTED, 12)                                                       \
    X(OPH_BAD_FILE, TF_DATA_LOSS, 15)                                                              \
    X(OPH_IO_ERROR, TF_UNKNOWN, 2)                                                                 \
    X(OPH_CANCELLED, TF_CANCELLED, 1)                                                              \
    X(OPH_DEADLINE_EXCEEDED, TF_DEADLINE_EXCEEDED, 4)                                              \
    X(OPH_LIMIT_EXCEEDED, TF_RESOURCE_EXHAUSTED, 8)                                                \
    X(OPH_CRASHED, TF_INTERNAL, 13)                                                                \
    X(OPH_UNAVAILABLE, TF_UNAVAILABLE, 14)                                                         \
    X(OPH_STATE_LOST, TF_FAILED_PRECONDITION, 9)

/* X(result, name after "TF_", parameters...) */
#define TENSORFLOW_FUNCTIONS(X)                                                                    \
    X(TF_Status *, NewStatus, void)                                                                \
    X(void, DeleteStatus, TF_Status *)                                                             \
    X(void, SetStatus, TF_Status *, tf_code, const char *)                                         \
    X(tf_code, GetCode, const TF_Status *)                                                         \
    X(void, DeleteBuffer, TF_Buffer *)                                                             \
    X(TF_Tensor *, NewTensor, tf_dtype, const int64_t *, int, void *, size_t,                      \
      void (*)(void *, size_t, void *), void *)                                                    \
    X(void, DeleteTensor, TF_Tensor *)                                                             \
    X(tf_dtype, TensorType, const TF_Tensor *)                                                     \
    X(int, NumDims, const TF_Tensor *)                                                             \
    X(int64_t, Dim, const TF_Tensor *, int)                                                        \
    X(int64_t, TensorElementCount, const TF_Tensor *)                                              \
    X(void *, TensorData, const TF_Tensor *)                                                       \
    X(void, StringCopy, TF_TString *, const char *, size_t)                                        \
    X(const char *, StringGetDataPointer, const TF_TString *)                                      \
    X(size_t, StringGetSize, const TF_TString *)                                                   \
    X(TF_OpDefinitionBuilder *, NewOpDefinitionBuilder, const char *)                              \
    X(void, OpDefinitionBuilderAddAttr, TF_OpDefinitionBuilder *, const char *)                    \
    X(void, OpDefinitionBuilderAddInput, TF_OpDefinitionBuilder *, const char *)                   \
    X(void, OpDefinitionBuilderAddOutput, TF_OpDefinitionBuilder *, const char *)                  \
    X(void, OpDefinitionBuilderSetIsStateful, TF_OpDefinitionBuilder *, bool)                      \
    X(void, OpDefinitionBuilderSetShapeInferenceFunction, TF_OpDefinitionBuilder *,                \
      void (*)(TF_ShapeInferenceContext *, TF_Status *))                                           \
    X(void, ShapeInferenceContextSetUnknownShape, TF_ShapeInferenceContext *, TF_Status *)         \
    X(void, RegisterOpDefinition, TF_OpDefinitionBuilder *, TF_Status *)                           \
    X(TF_KernelBuilder *, NewKernelBuilder, const char *, const char *,                            \
      void *(*)(TF_OpKernelConstruction *), void (*)(void *, TF_OpKernelContext *),                \
      void (*)(void *))                                                                            \
    X(void, RegisterKernelBuilder, const char *, TF_KernelBuilder *, TF_Status *)                  \
    X(TF_Buffer *, OpKernelConstruction_GetNodeDef, TF_OpKernelConstruction *, TF_Status *)        \
    X(void, OpKernelConstruction_GetAttrSize, TF_OpKernelConstruction *, const char *, int32_t *,  \
      int32_t *, TF_Status *)                                                                      \
    X(void, OpKernelConstruction_GetAttrInt64, TF_OpKernelConstruction *, const char *, int64_t *, \
      TF_Status *)                                                                                 \
    X(void, OpKernelConstruction_GetAttrInt64List, TF_OpKernelConstruction *, const char *,        \
      int64_t *, int, TF_Status *)                                                                 \
    X(void, OpKernelConstruction_GetAttrFloatList, TF_OpKernelConstruction *, const char *,        \
      float *, int, TF_Status *)                                                                   \
    X(void, OpKernelConstruction_GetAttrStringList, TF_OpKernelConstruction *, const char *,       \
      char **, size_t *, int, void *, size_t, TF_Status *)                                         \
    X(void, OpKernelConstruction_Failure, TF_OpKernelConstruction *, TF_Status *)                  \
    X(void, GetInput, TF_OpKernelContext *, int, TF_Tensor **, TF_Status *)                        \
    X(tf_dtype, ExpectedOutputDataType, TF_OpKernelContext *, int)                                 \
    X(TF_Tensor *, AllocateTemp, TF_OpKernelContext *, tf_dtype, const int64_t *, int,             \
      TF_AllocatorAttributes *, TF_Status *)                                                       \
    X(TF_Tensor *, AllocateOutput, TF_OpKernelContext *, int, tf_dtype, const int64_t *, int,      \
      size_t, TF_Status *)                                                                         \
    X(void, SetOutput, TF_OpKernelContext *, int, const TF_Tensor *, TF_Status *)                  \
    X(void, OpKernelContext_Failure, TF_OpKernelContext *, TF_Status *)

typedef struct tf_api {
/* NOLINTNEXTLINE(*-parentheses) */
#define TENSORFLOW_SLOT(result, name, ...) result (*name)(__VA_ARGS__);
    TENSORFLOW_FUNCTIONS(TENSORFLOW_SLOT)
#undef TENSORFLOW_SLOT
} tf_api;

#endif
