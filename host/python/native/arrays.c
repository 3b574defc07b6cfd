/* Tensors as NumPy arrays, made by calling NumPy, whose C interface is not in the stable ABI. */
#include "native.h"

#include "../../src/tensor/dtype.h"

static PyObject *numpy_dtypes[DTYPE_COUNT];

bool arrays_init(void) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        oph_dtype dtype = dtype_table[i].dtype;
        bool is_number = dtype_is_plain(dtype) && dtype_table[i].npy_letter;
        numpy_dtypes[i] =
            PyObject_CallFunction(imports.declare_element, "si", oph_dtype_name(dtype), is_number);
        if (!numpy_dtypes[i]) return false;
    }
    return true;
}

/* A borrowed reference to NumPy's dtype, or to None. */
static PyObject *numpy_dtype(oph_dtype dtype) {
    int index = dtype_index(dtype);
    return index < 0 ? Py_None : numpy_dtypes[index];
}

PyObject *shape_to_python(int32_t rank, const int64_t *shape) {
    PyObject *sizes = PyTuple_New(rank);
    for (int32_t i = 0; sizes && i < rank; i++) {
        PyObject *size = PyLong_FromLongLong(shape[i]);
        if (!size || PyTuple_SetItem(sizes, i, size) != 0) Py_CLEAR(sizes);
    }
    return sizes;
}

static bool recipe_fits(const struct recipe *recipe, const oph_tensor *tensor) {
    if (!recipe->arguments || recipe->dtype != tensor->dtype || recipe->rank != tensor->rank)
        return false;
    for (int32_t i = 0; i < tensor->rank; i++)
        if (recipe->shape[i] != tensor->shape[i]) return false;
    return true;
}

static PyObject *new_array(const oph_tensor *tensor, struct recipe *recipe) {
    /* A reference of its own, since another thread may replace the recipe during the call. */
    bool fits = recipe && recipe_fits(recipe, tensor);
    PyObject *arguments = fits ? Py_NewRef(recipe->arguments)
                               : Py_BuildValue("NO", shape_to_python(tensor->rank, tensor->shape),
                                               numpy_dtype(tensor->dtype));
    if (!arguments) return NULL;
    PyObject *array = PyObject_Call(imports.empty, arguments, NULL);
    if (recipe && !fits) {
        Py_XDECREF(recipe->arguments);
        recipe->arguments = Py_NewRef(arguments);
        recipe->dtype = tensor->dtype;
        recipe->rank = tensor->rank;
        for (int32_t i = 0; i < tensor->rank; i++) recipe->shape[i] = tensor->shape[i];
    }
    Py_DECREF(arguments);
    return array;
}

/* Bytes that are not UTF-8 become lone surrogates, and turn back into those bytes on the way in. */
static PyObject *copy_strings(const oph_tensor *tensor) {
    int64_t count = oph_count(tensor);
    PyObject *items = PyList_New(count);
    for (int64_t i = 0; items && i < count; i++) {
        oph_string string = oph_strings(tensor)[i];
        PyObject *item = PyUnicode_DecodeUTF8(string.data, string.length, "surrogateescape");
        if (!item || PyList_SetItem(items, i, item) != 0) Py_CLEAR(items);
    }
    if (!items) return NULL;
    return PyObject_CallFunction(imports.from_strings, "NN", items,
                                 shape_to_python(tensor->rank, tensor->shape));
}

PyObject *array_copy(Host *host, const oph_tensor *tensor, struct recipe *recipe) {
    if (tensor->dtype == OPH_STRING) return copy_strings(tensor);
    if (tensor->dtype == OPH_HANDLE) {
        oph_value *handle = NULL;
        oph_error *error = oph_value_copy(host->native, tensor, NULL, &handle);
        return error ? raise_error(error) : value_wrap(host, handle);
    }
    PyObject *array = new_array(tensor, recipe);
    Py_buffer buffer;
    if (!array || PyObject_GetBuffer(array, &buffer, PyBUF_WRITABLE) != 0) {
        Py_XDECREF(array);
        return NULL;
    }
    if (buffer.len) memcpy(buffer.buf, tensor->data, (size_t)buffer.len);
    PyBuffer_Release(&buffer);
    return array;
}

PyObject *array_adopt(Host *host, oph_value *value) {
    const oph_tensor *tensor = oph_value_tensor(value);
    PyObject *owner = value_wrap(host, value);
    if (!owner) return NULL;
    return PyObject_CallFunction(imports.ndarray, "NON",
                                 shape_to_python(tensor->rank, tensor->shape),
                                 numpy_dtype(tensor->dtype), owner);
}
