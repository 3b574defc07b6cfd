// Compiles only if the bridge's lists agree with PyTorch's real headers.
#include <cstdint>
#include <type_traits>

#include "declarations.h"

// This hides what came after the oldest release that the bridge serves.
#ifndef LATER
#define TORCH_TARGET_VERSION NEEDED_ABI_VERSION
#endif
#define USE_CUDA
#include <torch/csrc/stable/c/shim.h>

static_assert(NEEDED_ABI_VERSION == TORCH_VERSION_2_11_0);
static_assert(std::is_same_v<AOTITorchError, int32_t> && AOTI_TORCH_SUCCESS == 0);
static_assert(std::is_same_v<StableIValue, uint64_t>);
static_assert(std::is_pointer_v<AtenTensorHandle> && std::is_pointer_v<StableListHandle> &&
              std::is_pointer_v<StringHandle> && std::is_pointer_v<TorchLibraryHandle>);

#define FUNCTION(result, name, parameters)                                                         \
    static_assert(std::is_same_v<decltype(name), result parameters>, #name " differs");
TORCH_FUNCTIONS(FUNCTION)
TORCH_CUDA_FUNCTIONS(FUNCTION)
#if TORCH_FEATURE_VERSION >= (2ULL << 56 | 13ULL << 48)
TORCH_LATER_FUNCTIONS(FUNCTION)
#endif
