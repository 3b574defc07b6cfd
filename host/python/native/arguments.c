/* Python objects as tensors: arrays are borrowed through the buffer protocol, and whatever else
 * comes is first converted by ophost._runtime.transfer. */
#include "native.h"

#include "../../src/tensor/dtype.h"

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "a buffer's shape serves as a tensor's");

static void make_absent(struct argument *argument) {
    argument->tensor.dtype = OPH_DTYPE_UNKNOWN;
    argument->buffer.obj = NULL;
    argument->handle = NULL;
    argument->owner = NULL;
    argument->strings = NULL;
}

void argument_release(struct argument *argument) {
    if (argument->buffer.obj) PyBuffer_Release(&argument->buffer);
    if (argument->strings) oph_value_release(argument->strings);
    Py_XDECREF((PyObject *)argument->handle);
    Py_XDECREF(argument->owner);
    make_absent(argument);
}

bool arguments_init(struct arguments *arguments, int64_t count) {
    bool is_few = count <= FEW_ARGUMENTS;
    size_t bytes = (size_t)count * (sizeof *arguments->items + sizeof *arguments->views);
    arguments->items = is_few ? arguments->few : PyMem_Malloc(bytes);
    if (!arguments->items) {
        PyErr_NoMemory();
        return false;
    }
    arguments->views = is_few ? arguments->few_views : (void *)(arguments->items + count);
    arguments->count = count;
    for (int64_t i = 0; i < count; i++) make_absent(&arguments->items[i]);
    return true;
}

void arguments_release(struct arguments *arguments) {
    for (int64_t i = 0; i < arguments->count; i++) argument_release(&arguments->items[i]);
    if (arguments->items != arguments->few) PyMem_Free(arguments->items);
}

/* The element type for a format of the `struct` module, or zero. */
static oph_dtype dtype_of(const Py_buffer *buffer) {
    const char *format = buffer->format;
    if (*format == '<' || *format == '=' || *format == '@') format++;
    if (!format[0] || format[1]) return OPH_DTYPE_UNKNOWN;
    if (*format == 'O') return OPH_STRING;
    static const char npy_letters[UCHAR_MAX + 1] = {
        ['e'] = 'f', ['f'] = 'f', ['d'] = 'f', ['?'] = 'b', ['b'] = 'i', ['h'] = 'i', ['i'] = 'i',
        ['l'] = 'i', ['q'] = 'i', ['B'] = 'u', ['H'] = 'u', ['I'] = 'u', ['L'] = 'u', ['Q'] = 'u'};
    return dtype_from_npy(npy_letters[(unsigned char)*format], buffer->itemsize);
}

/* False if the strides are not whole elements, as in a field of a packed record. */
static bool set_strides(struct argument *argument) {
    const Py_buffer *buffer = &argument->buffer;
    if (PyBuffer_IsContiguous(buffer, 'C')) return true;
    for (int i = 0; i < buffer->ndim; i++) {
        if (buffer->strides[i] % buffer->itemsize) return false;
        argument->strides[i] = buffer->strides[i] / buffer->itemsize;
    }
    argument->tensor.strides = argument->strides;
    return true;
}

/* Copies an array of bytes objects, which another thread could otherwise replace during the run. */
static bool copy_strings(struct argument *argument, Host *host) {
    if (argument->tensor.strides) return false;
    int64_t count = oph_count(&argument->tensor);
    PyObject **items = argument->buffer.buf;
    oph_string *strings = PyMem_New(oph_string, count + 1);
    int64_t done = 0;
    for (; strings && done < count && items[done] && PyBytes_CheckExact(items[done]); done++)
        strings[done] = (oph_string){PyBytes_AsString(items[done]), PyBytes_Size(items[done])};
    if (strings && done == count) {
        argument->tensor.data = strings;
        oph_error_release(
            oph_value_copy(host->native, &argument->tensor, NULL, &argument->strings));
    }
    PyMem_Free(strings);
    if (argument->strings) argument->tensor = *oph_value_tensor(argument->strings);
    return argument->strings != NULL;
}

/* Borrows the array's memory and gives its element type, or zero. The buffer protocol has no format
 * for bfloat16, so NumPy lends such an array only to those who ask for none. */
static oph_dtype borrow_array(PyObject *array, Py_buffer *buffer) {
    if (PyObject_GetBuffer(array, buffer, PyBUF_RECORDS_RO) == 0) return dtype_of(buffer);
    PyErr_Clear();
    PyObject *dtype = PyObject_GetAttrString(array, "dtype");
    PyObject *is_bfloat16 = dtype ? PyObject_CallFunction(imports.is_bfloat16, "O", dtype) : NULL;
    PyObject *is_native = is_bfloat16 == Py_True ? PyObject_GetAttrString(dtype, "isnative") : NULL;
    bool is_lent = is_native == Py_True && PyObject_GetBuffer(array, buffer, PyBUF_STRIDES) == 0;
    PyErr_Clear();
    Py_XDECREF(is_native);
    Py_XDECREF(is_bfloat16);
    Py_XDECREF(dtype);
    return is_lent ? OPH_BFLOAT16 : OPH_DTYPE_UNKNOWN;
}

static bool view_array(struct argument *argument, Host *host, PyObject *array) {
    Py_buffer *buffer = &argument->buffer;
    const oph_dtype dtype = borrow_array(array, buffer);
    if (!dtype) return false;
    argument->tensor = (oph_tensor){
        .data = buffer->buf,
        .rank = buffer->ndim,
        .dtype = dtype,
        .shape = (const int64_t *)buffer->shape,
    };
    return buffer->ndim <= OPH_MAX_RANK && set_strides(argument) &&
           (argument->tensor.dtype != OPH_STRING || copy_strings(argument, host));
}

bool argument_view(struct argument *argument, Host *host, PyObject *object) {
    make_absent(argument);
    if (Py_TYPE(object) == handle_type) {
        argument->handle = (Value *)Py_NewRef(object);
        argument->tensor = *oph_value_tensor(argument->handle->native);
        return true;
    }
    if ((PyObject *)Py_TYPE(object) != imports.ndarray) return torch_tensor_view(argument, object);
    if (view_array(argument, host, object)) return true;
    argument_release(argument);
    return false;
}

bool argument_convert(struct argument *argument, Host *host, PyObject *object, oph_dtype dtype,
                      PyObject *name) {
    if (argument_view(argument, host, object)) {
        if (!dtype || argument->tensor.dtype == dtype || argument->handle) return true;
        argument_release(argument);
    }
    PyObject *array = PyObject_CallFunction(
        imports.convert, "ONNO", object,
        dtype ? Py_BuildValue("(s)", oph_dtype_name(dtype)) : PyTuple_New(0),
        name ? PyUnicode_FromFormat("input \"%U\"", name) : PyUnicode_FromString("the value"),
        host);
    if (!array) return false;
    if (PyCapsule_CheckExact(array)) {
        if (dlpack_view(array, &argument->tensor)) argument->owner = Py_NewRef(array);
        Py_DECREF(array);
        return argument->owner != NULL;
    }
    bool is_viewed = argument_view(argument, host, array);
    Py_DECREF(array);
    if (!is_viewed) raise_new(OPH_OUT_OF_MEMORY, "out of memory for a copy of an array");
    return is_viewed;
}
