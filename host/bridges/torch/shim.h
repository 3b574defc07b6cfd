/* PyTorch's stable C interface as the bridge sees it, and its tensors in our terms. */
#ifndef OPHOST_TORCH_SHIM_H
#define OPHOST_TORCH_SHIM_H

#include <string.h>

#include "../common/bridge.h"
#include "declarations.h"

typedef int32_t AOTITorchError; /* zero is success */
typedef struct AtenTensorOpaque *AtenTensorHandle;
typedef struct StableListOpaque *StableListHandle;
typedef struct StringOpaque *StringHandle;
typedef struct TorchLibraryOpaque *TorchLibraryHandle;

/* The bytes of a number or a handle. An optional one is zero, or points at another of these. */
typedef uint64_t StableIValue;

static inline void *pointer_in(StableIValue value) {
    void *pointer = NULL;
    memcpy(&pointer, &value, sizeof pointer);
    return pointer;
}

/* NOLINTNEXTLINE(*-macro-parentheses) */
#define FIELD(result, name, parameters) result(*name) parameters;
extern struct shim {
    TORCH_FUNCTIONS(FIELD)
    TORCH_LATER_FUNCTIONS(FIELD) /* or NULL */
    TORCH_CUDA_FUNCTIONS(FIELD)  /* likewise */
    /* C++'s `new(std::nothrow)` and `delete`, which own the box of an optional value. */
    void *(*new_box)(size_t bytes, const void *nothrow);
    void (*delete_box)(void *box);
} shim;
#undef FIELD

/* Fills `shim` from PyTorch's library at `path`, which is loaded already. Call it once, first. */
bridge_error *shim_open(const char *path);

/* What the call of `shim` that has just failed had to say. */
bridge_error *shim_error(void);

#define SHIM_TRY(call)                                                                             \
    do {                                                                                           \
        if (shim.call) return shim_error();                                                        \
    } while (0)

/* A view of the op's argument `name`, which lasts as long as the tensor. It is on the CPU or on
 * a CUDA GPU. */
bridge_error *shim_view(const oph_op_info *op, const char *name, AtenTensorHandle tensor,
                        oph_tensor *view);

/* The same for a tensor that is known to be strided and on the CPU. It says only whether it could.
 */
bool shim_view_strided(AtenTensorHandle tensor, bool is_written, oph_tensor *view);

/* A dense tensor on the device of `like`. */
bridge_error *shim_create_tensor(const oph_tensor *like, AtenTensorHandle *out_tensor);

/* A scalar that holds a handle's id, and ends the id when its storage is freed. */
bridge_error *shim_create_handle(int64_t id, AtenTensorHandle *out_tensor);

#endif
