/* Compiles only if what the TensorFlow bridge declares agrees with TensorFlow's own headers. */
#include "../../../host/src/tensor/dtype.h"
#include "api.h"

/* ops.h names these as C++ does, with no `struct`. */
typedef struct TF_DimensionHandle TF_DimensionHandle;
typedef struct TF_ShapeHandle TF_ShapeHandle;

#include <tensorflow/c/kernels.h>
#include <tensorflow/c/ops.h>
#include <tensorflow/c/tf_tstring.h>

#define SAME_FUNCTION(result, name, ...)                                                           \
    _Static_assert(__builtin_types_compatible_p(__typeof__(TF_##name), result(__VA_ARGS__)), #name);
TENSORFLOW_FUNCTIONS(SAME_FUNCTION)

#define SAME_DTYPE(ours, fraction, onnx, npy, theirs, number, name, kserve)                        \
    _Static_assert((theirs) == (number), name);
DTYPE_TABLE(SAME_DTYPE)

#define SAME_CODE(ours, theirs, number) _Static_assert((theirs) == (number), #ours);
TENSORFLOW_CODES(SAME_CODE)

_Static_assert(sizeof(TF_TString) == TENSORFLOW_STRING_BYTES, "TF_TString");
_Static_assert(offsetof(TF_Buffer, data) == offsetof(tf_buffer, data), "TF_Buffer.data");
_Static_assert(offsetof(TF_Buffer, length) == offsetof(tf_buffer, length), "TF_Buffer.length");
