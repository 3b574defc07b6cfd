/* A stand-in for PyTorch's stable C interface, whose CUDA tensors are on the mock devices. It has
 * float32 tensors of rank 1, and no lists. */
#ifndef TESTS_TORCH_STAND_IN_H
#define TESTS_TORCH_STAND_IN_H

#include "torch/shim.h"

enum { TORCH_CPU, TORCH_CUDA, TORCH_OTHER };

struct AtenTensorOpaque {
    float *data; /* outlives the tensor, as memory in PyTorch's cache does */
    int32_t device, index;
    int64_t length, stride;
};

extern struct torch_stand_in {
    void *streams[2]; /* the current one of each GPU */
    void (*kernel)(StableIValue *stack, uint64_t arguments, uint64_t results); /* the newest */
    char error[4096]; /* what would have been thrown */
    int live_tensors, copies;
    int64_t most_blocks; /* allocating fails while the mock has this many */
    float *(*allocate)(int32_t index, int64_t length);
} torch_stand_in;

AtenTensorHandle torch_stand_in_tensor(struct AtenTensorOpaque tensor);

#endif
