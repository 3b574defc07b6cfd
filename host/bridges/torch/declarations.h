/* The part of PyTorch's stable C interface that the bridge uses, as lists. shim.h makes
 * declarations of them, and a test compares them with the real headers. */
#ifndef OPHOST_TORCH_DECLARATIONS_H
#define OPHOST_TORCH_DECLARATIONS_H

/* Release 2.11, in the form of TORCH_ABI_VERSION. PyTorch keeps to that release's conventions. */
#define NEEDED_ABI_VERSION (UINT64_C(2) << 56 | UINT64_C(11) << 48)

/* clang-format off */

/* X(result, name, parameters) */
#define TORCH_FUNCTIONS(X) \
    X(void, aoti_torch_check, (bool, const char *, const char *, uint32_t, const char *)) \
    X(AOTITorchError, aoti_torch_copy_, (AtenTensorHandle, AtenTensorHandle, int32_t)) \
    X(AOTITorchError, aoti_torch_delete_tensor_object, (AtenTensorHandle)) \
    X(int32_t, aoti_torch_device_type_cpu, (void)) \
    X(int32_t, aoti_torch_device_type_cuda, (void)) \
    X(AOTITorchError, aoti_torch_empty_strided, \
      (int64_t, const int64_t *, const int64_t *, int32_t, int32_t, int32_t, AtenTensorHandle *)) \
    X(AOTITorchError, aoti_torch_get_device_index, (AtenTensorHandle, int32_t *)) \
    X(AOTITorchError, aoti_torch_get_device_type, (AtenTensorHandle, int32_t *)) \
    X(AOTITorchError, aoti_torch_get_dim, (AtenTensorHandle, int64_t *)) \
    X(AOTITorchError, aoti_torch_get_dtype, (AtenTensorHandle, int32_t *)) \
    X(AOTITorchError, aoti_torch_get_layout, (AtenTensorHandle, int32_t *)) \
    X(AOTITorchError, aoti_torch_get_sizes, (AtenTensorHandle, int64_t **)) \
    X(AOTITorchError, aoti_torch_get_strides, (AtenTensorHandle, int64_t **)) \
    X(AOTITorchError, aoti_torch_is_contiguous, (AtenTensorHandle, bool *)) \
    X(int32_t, aoti_torch_layout_strided, (void)) \
    X(AOTITorchError, aoti_torch_library_init_impl, \
      (const char *, const char *, const char *, uint32_t, TorchLibraryHandle *)) \
    X(AOTITorchError, torch_delete_list, (StableListHandle)) \
    X(AOTITorchError, torch_delete_string, (StringHandle)) \
    X(AOTITorchError, torch_from_blob, \
      (void *, int64_t, const int64_t *, const int64_t *, int64_t, int32_t, int32_t, int32_t, \
       AtenTensorHandle *, int32_t, const uint8_t *, int64_t, void (*)(void *, void *), void *)) \
    X(AOTITorchError, torch_get_const_data_ptr, (AtenTensorHandle, const void **)) \
    X(AOTITorchError, torch_get_mutable_data_ptr, (AtenTensorHandle, void **)) \
    X(AOTITorchError, torch_get_num_threads, (uint32_t *)) \
    X(AOTITorchError, torch_library_impl, \
      (TorchLibraryHandle, const char *, void (*)(StableIValue *, uint64_t, uint64_t), uint64_t)) \
    X(AOTITorchError, torch_list_get_item, (StableListHandle, size_t, StableIValue *)) \
    X(AOTITorchError, torch_list_push_back, (StableListHandle, StableIValue)) \
    X(AOTITorchError, torch_list_size, (StableListHandle, size_t *)) \
    X(AOTITorchError, torch_new_list_reserve_size, (size_t, StableListHandle *)) \
    X(AOTITorchError, torch_string_c_str, (StringHandle, const char **)) \
    X(AOTITorchError, torch_string_length, (StringHandle, size_t *))

/* Those of release 2.13, which the bridge can do without. */
#define TORCH_LATER_FUNCTIONS(X) \
    X(const char *, torch_exception_get_what_without_backtrace, (void))

/* Those in libtorch_cuda, which a build for CPUs lacks. */
#define TORCH_CUDA_FUNCTIONS(X) \
    X(AOTITorchError, aoti_torch_get_current_cuda_stream, (int32_t, void **))

/* clang-format on */

#endif
