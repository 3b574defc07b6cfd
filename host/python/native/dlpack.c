/* Tensors on a device, which come and go in DLPack's capsules. */
#include "native.h"

/* DLPack's DLManagedTensor, and its successor from version 1.0 on. */
struct managed {
    oph_tensor tensor;
    void *context;
    void (*deleter)(struct managed *self);
};

struct versioned {
    uint32_t major;
    uint32_t minor;
    void *context;
    void (*deleter)(struct versioned *self);
    uint64_t flags;
    oph_tensor tensor;
};

static const char managed_name[] = "dltensor";
static const char versioned_name[] = "dltensor_versioned";

/* ---- In ---- */

static bool is_dense(const oph_tensor *tensor) {
    int64_t stride = 1;
    if (!tensor->strides || !oph_count(tensor)) return true;
    for (int32_t i = tensor->rank; i-- > 0; stride *= tensor->shape[i])
        if (tensor->shape[i] != 1 && tensor->strides[i] != stride) return false;
    return true;
}

static oph_tensor *tensor_in(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, managed_name))
        return &((struct managed *)PyCapsule_GetPointer(capsule, managed_name))->tensor;
    if (!PyCapsule_IsValid(capsule, versioned_name)) return NULL;
    struct versioned *versioned = PyCapsule_GetPointer(capsule, versioned_name);
    return versioned->major == 1 ? &versioned->tensor : NULL;
}

/* The capsule is not consumed, so its own destructor gives the tensor back. */
bool dlpack_view(PyObject *capsule, oph_tensor *out_tensor) {
    const oph_tensor *tensor = tensor_in(capsule);
    const char *fault = NULL;
    if (!tensor)
        fault = "did not give a capsule of DLPack 0 or 1";
    else if (oph_dtype_from_name(oph_dtype_name(tensor->dtype)) == OPH_DTYPE_UNKNOWN ||
             tensor->dtype == OPH_STRING || tensor->dtype == OPH_HANDLE)
        fault = "has an element type that ophost lacks";
    else if (tensor->rank < 0 || tensor->rank > OPH_MAX_RANK)
        fault = "has a rank above the limit";
    else if (!is_dense(tensor))
        fault = "must be dense and row-major; make a contiguous copy";
    if (fault) {
        raise_new(OPH_INVALID_ARGUMENT, "a tensor on a device %s", fault);
        return false;
    }
    *out_tensor = *tensor;
    out_tensor->strides = NULL;
    out_tensor->byte_offset = 0;
    if (tensor->data) out_tensor->data = (char *)tensor->data + tensor->byte_offset;
    return true;
}

PyObject *dlpack_describe(PyObject *Py_UNUSED(module), PyObject *capsule) {
    oph_tensor tensor;
    if (!dlpack_view(capsule, &tensor)) return NULL;
    return Py_BuildValue("sNii", oph_dtype_name(tensor.dtype),
                         shape_to_python(tensor.rank, tensor.shape), tensor.device_type,
                         tensor.device_index);
}

PyObject *dlpack_relabel_bfloat16(PyObject *Py_UNUSED(module), PyObject *capsule) {
    oph_tensor *tensor = tensor_in(capsule);
    if (!tensor || tensor->dtype != OPH_BFLOAT16) Py_RETURN_FALSE;
    tensor->dtype = OPH_UINT16;
    Py_RETURN_TRUE;
}

/* ---- Out. A deleter may run on any thread, with no GIL. ---- */

struct export {
    struct managed managed;
    struct versioned versioned;
    oph_value *value;
    int64_t strides[OPH_MAX_RANK]; /* which DLPack requires from version 1.2 on */
};

static void export_free(struct export *export) {
    oph_value_release(export->value);
    free(export);
}

/* A consumer may let go while its streams are still using the tensor. */
static void take_back(struct export *export) {
    oph_value_mark_exported(export->value);
    export_free(export);
}

static void delete_managed(struct managed *self) {
    take_back(self->context);
}

static void delete_versioned(struct versioned *self) {
    take_back(self->context);
}

/* A consumer renames the capsule, and then calls the deleter itself. */
static void destroy_capsule(PyObject *capsule) {
    if (tensor_in(capsule)) export_free(PyCapsule_GetContext(capsule));
}

PyObject *dlpack_export(oph_value *value, bool is_versioned) {
    struct export *export = malloc(sizeof *export);
    if (!export) return PyErr_NoMemory();
    oph_tensor tensor = *oph_value_tensor(value);
    int64_t stride = 1;
    for (int32_t i = tensor.rank; i-- > 0; stride *= tensor.shape[i]) export->strides[i] = stride;
    tensor.strides = export->strides;
    export->managed = (struct managed){tensor, export, delete_managed};
    export->versioned = (struct versioned){1, 0, export, delete_versioned, 0, tensor};
    export->value = value;
    oph_value_retain(value);
    PyObject *capsule = is_versioned
                            ? PyCapsule_New(&export->versioned, versioned_name, destroy_capsule)
                            : PyCapsule_New(&export->managed, managed_name, destroy_capsule);
    if (capsule)
        PyCapsule_SetContext(capsule, export);
    else
        export_free(export);
    return capsule;
}
