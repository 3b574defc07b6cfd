/* Borrowing a PyTorch tensor through DLPack's table of C functions, with no Python code. */
#include "native.h"

#include "../../src/tensor/dtype.h"

/* DLPackExchangeAPI, of major version 1, as far as it is used. */
struct exchange {
    uint32_t major, minor;
    const void *older;
    const void *unused[3];
    int (*view)(void *object, oph_tensor *out_tensor); /* may be NULL */
};

static struct {
    PyObject *type; /* NULL until PyTorch has been imported */
    const struct exchange *exchange;
    PyObject *requires_grad, *is_neg, *storage_offset; /* names */
} torch;

static void find_torch(void) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    torch.type = module ? PyObject_GetAttrString(module, "Tensor") : NULL;
    PyObject *capsule =
        torch.type ? PyObject_GetAttrString(torch.type, "__dlpack_c_exchange_api__") : NULL;
    const struct exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule); /* DLPack has the table last for good */
    if (exchange && exchange->major == 1 && exchange->view &&
        (torch.requires_grad = PyUnicode_InternFromString("requires_grad")) &&
        (torch.is_neg = PyUnicode_InternFromString("is_neg")) &&
        (torch.storage_offset = PyUnicode_InternFromString("storage_offset")))
        torch.exchange = exchange;
    PyErr_Clear();
}

/* Consumes the answer. */
static bool is_false(PyObject *answer) {
    bool is = answer == Py_False;
    Py_XDECREF(answer);
    return is;
}

/* DLPack's view shows neither a gradient nor a pending negation. A tensor of zeros, or one that is
 * being traced, has no memory, and its address is its offset from zero. */
static bool view_tensor(PyObject *object, oph_tensor *view) {
    if (!is_false(PyObject_GetAttr(object, torch.requires_grad)) ||
        !is_false(PyObject_CallMethodObjArgs(object, torch.is_neg, NULL)))
        return false;
    PyObject *answer = PyObject_CallMethodObjArgs(object, torch.storage_offset, NULL);
    Py_ssize_t offset = answer ? PyLong_AsSsize_t(answer) : -1;
    Py_XDECREF(answer);
    return offset >= 0 && torch.exchange->view(object, view) == 0 &&
           view->device_type == OPH_DEVICE_CPU && view->rank <= OPH_MAX_RANK &&
           dtype_index(view->dtype) >= 0 && dtype_is_plain(view->dtype) &&
           (uintptr_t)view->data > (uintptr_t)offset * (uintptr_t)oph_dtype_size(view->dtype);
}

bool torch_tensor_view(struct argument *argument, PyObject *object) {
    if (!torch.type) find_torch();
    if ((PyObject *)Py_TYPE(object) != torch.type || !torch.exchange) return false;
    oph_tensor view;
    if (!view_tensor(object, &view)) {
        PyErr_Clear();
        return false;
    }
    /* The view's own arrays last only until Python code runs again. */
    for (int32_t i = 0; i < view.rank; i++) {
        argument->shape[i] = view.shape[i];
        if (view.strides) argument->strides[i] = view.strides[i];
    }
    argument->tensor = view;
    argument->tensor.shape = argument->shape;
    argument->tensor.strides = view.strides ? argument->strides : NULL;
    argument->owner = Py_NewRef(object);
    return true;
}
