/* Compiles only if the bridge's lists agree with ONNX Runtime's real header. */
#include <stddef.h>

#include <onnxruntime_c_api.h>

#include "declarations.h"

#define AGREE(condition, name) _Static_assert(condition, #name " differs");
#define HAS_TYPE(structure, result, name, parameters)                                              \
    __builtin_types_compatible_p(__typeof__(((structure *)0)->name), result(*) parameters)

AGREE(ORT_API_VERSION >= NEEDED_API_VERSION, ORT_API_VERSION)

#define CONSTANT(name, value) AGREE((name) == (value) && sizeof(name) == sizeof(int), name)
ORT_ERROR_CODES(CONSTANT)
ORT_CHARACTERISTICS(CONSTANT)
ORT_MEMORY_TYPES(CONSTANT)
ORT_DEVICE_TYPES(CONSTANT)
ORT_DEVICE_MEMORY_TYPES(CONSTANT)
ORT_OPTIMIZATION_LEVELS(CONSTANT)
ORT_ATTRIBUTE_TYPES(CONSTANT)
ORT_ELEMENT_TYPES(CONSTANT)

#define FUNCTION(slot, result, name, parameters)                                                   \
    AGREE(offsetof(OrtApi, name) == (slot) * sizeof(void *) &&                                     \
              HAS_TYPE(OrtApi, result, name, parameters),                                          \
          name)
ORT_FUNCTIONS(FUNCTION)
#if ORT_API_VERSION >= 25
ORT_FUNCTIONS_25(FUNCTION)
#endif

#define FIELD(result, name, parameters) result(*name) parameters;
struct our_base {
    ORT_BASE_FIELDS(FIELD)
};
struct our_op {
    uint32_t version;
    ORT_CUSTOM_OP_FIELDS(FIELD)
};

#define SAME_FIELD(ours, theirs, result, name, parameters)                                         \
    AGREE(offsetof(ours, name) == offsetof(theirs, name) &&                                        \
              HAS_TYPE(theirs, result, name, parameters),                                          \
          name)
#define BASE_FIELD(...) SAME_FIELD(struct our_base, OrtApiBase, __VA_ARGS__)
#define OP_FIELD(...) SAME_FIELD(struct our_op, OrtCustomOp, __VA_ARGS__)
ORT_BASE_FIELDS(BASE_FIELD)
ORT_CUSTOM_OP_FIELDS(OP_FIELD)
AGREE(ORT_API_VERSION > NEEDED_API_VERSION || sizeof(struct our_op) == sizeof(OrtCustomOp),
      OrtCustomOp)
