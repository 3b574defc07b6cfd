/* The functions of PyTorch that a call on a GPU uses. */
#include "torch_stand_in.h"

#include <stdio.h>
#include <stdlib.h>

#include "mock_caller.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define DECLARE(result, name, parameters) result name parameters;
TORCH_FUNCTIONS(DECLARE)
TORCH_CUDA_FUNCTIONS(DECLARE)

struct torch_stand_in torch_stand_in;

#define CONSTANT(name, value)                                                                      \
    int32_t aoti_torch_##name(void) {                                                              \
        return (value);                                                                            \
    }
CONSTANT(device_type_cpu, TORCH_CPU)
CONSTANT(device_type_cuda, TORCH_CUDA)
CONSTANT(layout_strided, 0)
/* clang-format off */
CONSTANT(dtype_float32, 0) CONSTANT(dtype_float16, 1) CONSTANT(dtype_bfloat16, 2)
CONSTANT(dtype_float64, 3) CONSTANT(dtype_bool, 4) CONSTANT(dtype_int8, 5) CONSTANT(dtype_int16, 6)
CONSTANT(dtype_int32, 7) CONSTANT(dtype_int64, 8) CONSTANT(dtype_uint8, 9)
CONSTANT(dtype_uint16, 10) CONSTANT(dtype_uint32, 11) CONSTANT(dtype_uint64, 12)

/* NOLINTBEGIN(*-macro-parentheses) */
#define GETTER(name, type, value) \
    AOTITorchError name(AtenTensorHandle tensor, type *out) { *out = (value); return 0; }
/* NOLINTEND(*-macro-parentheses) */
GETTER(aoti_torch_get_device_type, int32_t, tensor->device)
GETTER(aoti_torch_get_device_index, int32_t, tensor->index)
GETTER(aoti_torch_get_layout, int32_t, 0)
GETTER(aoti_torch_get_dtype, int32_t, 0)
GETTER(aoti_torch_get_dim, int64_t, 1)
GETTER(aoti_torch_get_sizes, int64_t *, &tensor->length)
GETTER(aoti_torch_get_strides, int64_t *, &tensor->stride)
GETTER(aoti_torch_is_contiguous, bool, tensor->stride == 1)
GETTER(torch_get_const_data_ptr, const void *, tensor->data)
GETTER(torch_get_mutable_data_ptr, void *, tensor->data)
    /* clang-format on */

    AtenTensorHandle torch_stand_in_tensor(struct AtenTensorOpaque tensor) {
    AtenTensorHandle made = malloc(sizeof *made);
    if (!made) abort();
    *made = tensor;
    torch_stand_in.live_tensors++;
    return made;
}

AOTITorchError aoti_torch_delete_tensor_object(AtenTensorHandle tensor) {
    torch_stand_in.live_tensors--;
    free(tensor);
    return 0;
}

AOTITorchError aoti_torch_empty_strided(int64_t rank, const int64_t *shape, const int64_t *strides,
                                        int32_t dtype, int32_t device, int32_t index,
                                        AtenTensorHandle *out_tensor) {
    if (device != TORCH_CUDA || mock_counts().live_blocks == torch_stand_in.most_blocks) return 1;
    *out_tensor = torch_stand_in_tensor((struct AtenTensorOpaque){
        torch_stand_in.allocate(index, *shape), device, index, *shape, *strides});
    return 0;
}

AOTITorchError aoti_torch_copy_(AtenTensorHandle to, AtenTensorHandle from, int32_t non_blocking) {
    float *target = mock_memory_peek(to->data);
    const float *source = mock_memory_peek(from->data);
    for (int64_t i = 0; i < to->length; i++) target[i] = source[i * from->stride];
    torch_stand_in.copies++;
    return 0;
}

AOTITorchError aoti_torch_get_current_cuda_stream(int32_t index, void **out_stream) {
    *out_stream = torch_stand_in.streams[index];
    return 0;
}

AOTITorchError torch_get_num_threads(uint32_t *out_count) {
    *out_count = 1;
    return 0;
}

void aoti_torch_check(bool holds, const char *function, const char *file, uint32_t line,
                      const char *message) {
    (void)snprintf(torch_stand_in.error, sizeof torch_stand_in.error, "%s", message);
}

AOTITorchError aoti_torch_library_init_impl(const char *space, const char *key, const char *file,
                                            uint32_t line, TorchLibraryHandle *out_library) {
    return 0;
}

AOTITorchError torch_library_impl(TorchLibraryHandle library, const char *name,
                                  void (*kernel)(StableIValue *, uint64_t, uint64_t),
                                  uint64_t version) {
    torch_stand_in.kernel = kernel;
    return 0;
}
