/* Finding PyTorch's functions, and reading and making its tensors. */
#include "shim.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../src/tensor/dtype.h"

struct shim shim;

/* PyTorch's number for each row of the table of types. */
static int32_t their_dtypes[DTYPE_COUNT];
enum { NO_DTYPE = -1 };

static int32_t cpu, cuda, strided;
enum { NO_INDEX = -1 }; /* "cpu" and "cpu:0" are different devices to PyTorch */

static bridge_error *find(void *library, const char *name, void *out_function) {
    void *symbol = dlsym(library, name);
    memcpy(out_function, &symbol, sizeof symbol);
    if (symbol) return NULL;
    return oph_bridge_error(OPH_UNSUPPORTED, "this PyTorch has no %s; ophost needs 2.11 or later",
                            name);
}

bridge_error *shim_open(const char *path) {
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return oph_bridge_error(OPH_NOT_FOUND, "PyTorch has not loaded %s", path);
#define FIND(result, name, parameters) BRIDGE_TRY(find(library, #name, &shim.name));
    TORCH_FUNCTIONS(FIND)
#define FIND_IF_THERE(result, name, parameters)                                                    \
    oph_bridge_error_release(find(library, #name, &shim.name));
    TORCH_LATER_FUNCTIONS(FIND_IF_THERE)
    /* As for PyTorch itself, an allocator that replaces C++'s for the whole process goes first. */
    void *allocator = dlsym(RTLD_DEFAULT, "_ZdlPv") ? RTLD_DEFAULT : library;
    BRIDGE_TRY(find(allocator, "_ZnwmRKSt9nothrow_t", &shim.new_box));
    BRIDGE_TRY(find(allocator, "_ZdlPv", &shim.delete_box));
    for (int i = 0; i < DTYPE_COUNT; i++) {
        their_dtypes[i] = NO_DTYPE;
        if (!dtype_is_plain(dtype_table[i].dtype)) continue;
        char name[64];
        (void)snprintf(name, sizeof name, "aoti_torch_dtype_%s",
                       oph_dtype_name(dtype_table[i].dtype));
        int32_t (*get)(void) = NULL;
        BRIDGE_TRY(find(library, name, &get));
        their_dtypes[i] = get();
    }
    cpu = shim.aoti_torch_device_type_cpu();
    cuda = shim.aoti_torch_device_type_cuda();
    strided = shim.aoti_torch_layout_strided();
    /* ROCm's build calls its devices "cuda" too, but has no library of this name. */
    library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    if (library) TORCH_CUDA_FUNCTIONS(FIND_IF_THERE)
    return NULL;
}

bridge_error *shim_error(void) {
    if (!shim.torch_exception_get_what_without_backtrace)
        return oph_bridge_error(OPH_FAILED, "PyTorch refused a request of the bridge's, such as "
                                            "one for memory, and has logged why");
    return oph_bridge_error(OPH_FAILED, "%s", shim.torch_exception_get_what_without_backtrace());
}

/* ---- Reading ---- */

static oph_dtype our_dtype(int32_t dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (their_dtypes[i] == dtype) return dtype_table[i].dtype;
    return OPH_DTYPE_UNKNOWN;
}

bridge_error *shim_view(const oph_op_info *op, const char *name, AtenTensorHandle tensor,
                        oph_tensor *view) {
    int32_t device = 0;
    int32_t layout = 0;
    int32_t dtype = 0;
    SHIM_TRY(aoti_torch_get_device_type(tensor, &device));
    if (device != cpu && (device != cuda || !shim.aoti_torch_get_current_cuda_stream))
        return oph_bridge_error(OPH_UNSUPPORTED,
                                "%s.%s: \"%s\" is on a device of type %d; the bridge takes tensors "
                                "on the CPU and on NVIDIA's GPUs, so pass it through .cpu()",
                                op->domain, op->name, name, device);
    SHIM_TRY(aoti_torch_get_layout(tensor, &layout));
    if (layout != strided)
        return oph_bridge_error(OPH_UNSUPPORTED,
                                "%s.%s: \"%s\" is not a dense tensor; pass it through .to_dense()",
                                op->domain, op->name, name);
    SHIM_TRY(aoti_torch_get_dtype(tensor, &dtype));
    if (!our_dtype(dtype))
        return oph_bridge_error(OPH_UNSUPPORTED,
                                "%s.%s: \"%s\" has a dtype that ophost lacks, such as a complex "
                                "one; convert it with .to()",
                                op->domain, op->name, name);
    if (!shim_view_strided(tensor, false, view)) return shim_error();
    if (device == cpu) return NULL;
    view->device_type = OPH_DEVICE_CUDA;
    SHIM_TRY(aoti_torch_get_device_index(tensor, &view->device_index));
    return NULL;
}

bool shim_view_strided(AtenTensorHandle tensor, bool is_written, oph_tensor *view) {
    int32_t dtype = 0;
    int64_t rank = 0;
    int64_t *shape = NULL;
    int64_t *strides = NULL;
    void *data = NULL;
    if (shim.aoti_torch_get_dtype(tensor, &dtype) || shim.aoti_torch_get_dim(tensor, &rank) ||
        shim.aoti_torch_get_sizes(tensor, &shape) ||
        shim.aoti_torch_get_strides(tensor, &strides) ||
        (is_written ? shim.torch_get_mutable_data_ptr(tensor, &data)
                    : shim.torch_get_const_data_ptr(tensor, (const void **)&data)))
        return false;
    *view = (oph_tensor){.data = data,
                         .device_type = OPH_DEVICE_CPU,
                         .rank = (int32_t)rank,
                         .dtype = our_dtype(dtype),
                         .shape = shape,
                         .strides = strides};
    return view->dtype != OPH_DTYPE_UNKNOWN;
}

/* ---- Making ---- */

static int32_t their_dtype(oph_dtype dtype) {
    int index = dtype_index(dtype);
    return index < 0 ? NO_DTYPE : their_dtypes[index];
}

/* PyTorch crashes on null strides, so they are spelt out, as its own dense tensors have them. */
bridge_error *shim_create_tensor(const oph_tensor *like, AtenTensorHandle *out_tensor) {
    int64_t strides[OPH_MAX_RANK];
    strides[0] = 1;
    uint64_t stride = 1; /* unsigned, since the other sizes of an empty tensor may be vast */
    for (int32_t i = like->rank; i-- > 0;) {
        strides[i] = (int64_t)stride;
        stride *= like->shape[i] ? (uint64_t)like->shape[i] : 1;
    }
    const bool is_on_gpu = like->device_type == OPH_DEVICE_CUDA;
    SHIM_TRY(aoti_torch_empty_strided(like->rank, like->rank ? like->shape : strides, strides,
                                      their_dtype(like->dtype), is_on_gpu ? cuda : cpu,
                                      is_on_gpu ? like->device_index : NO_INDEX, out_tensor));
    return NULL;
}

/* The first half is the tensor's data. The id is kept apart, because users can write to that. */
struct handle_storage {
    int64_t data;
    int64_t id;
};

static void free_handle(void *data, void *context) {
    (void)context;
    oph_bridge_release_handle(((struct handle_storage *)data)->id);
    free(data);
}

bridge_error *shim_create_handle(int64_t id, AtenTensorHandle *out_tensor) {
    static const int64_t no_axes[1];
    struct handle_storage *storage = malloc(sizeof *storage);
    if (!storage) return oph_bridge_no_memory();
    *storage = (struct handle_storage){id, id};
    /* On failure PyTorch may have run the deleter or not, so the storage is left to it. */
    SHIM_TRY(torch_from_blob(storage, 0, no_axes, no_axes, 0, their_dtype(OPH_INT64), cpu, NO_INDEX,
                             out_tensor, strided, NULL, 0, free_handle, NULL));
    return NULL;
}
