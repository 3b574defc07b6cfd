// Compiles only if the bridge's lists agree with PyTorch's real headers.
#include <cstdint>
#include <type_traits>

#include <torch/csrc/stable/c/shim.h>

#include "declarations.h"

static_assert(NEEDED_ABI_VERSION == TORCH_VERSION_2_13_0);
static_assert(std::is_same_v<AOTITorchError, int32_t> && AOTI_TORCH_SUCCESS == 0);
static_assert(std::is_same_v<StableIValue, uint64_t>);
static_assert(std::is_pointer_v<AtenTensorHandle> && std::is_pointer_v<StableListHandle> &&
              std::is_pointer_v<StringHandle> && std::is_pointer_v<TorchLibraryHandle>);

#define FUNCTION(result, name, parameters)                                                         \
    static_assert(std::is_same_v<decltype(name), result parameters>, #name " differs");
TORCH_FUNCTIONS(FUNCTION)
