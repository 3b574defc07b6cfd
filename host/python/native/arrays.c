/* Tensors as NumPy arrays, made by calling NumPy, whose C interface is not in the stable ABI. */
#include "native.h"

#include "../../src/tensor/dtype.h"

bool arrays_init(void) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        oph_dtype dtype = dtype_table[i].dtype;
        if (!dtype_is_plain(dtype) || dtype == OPH_BFLOAT16) continue;
        PyObject *none = PyObject_CallFunction(imports.declare_element, "s", oph_dtype_name(dtype));
        if (!none) return false;
        Py_DECREF(none);
    }
    return true;
}

/* A borrowed reference to NumPy's dtype, or NULL with an error raised. */
static PyObject *numpy_dtype(oph_dtype dtype) {
    static PyObject *known[DTYPE_COUNT];
    int index = dtype_index(dtype);
    if (index < 0) return Py_None;
    if (!known[index])
        known[index] = PyObject_CallFunction(imports.to_dtype, "s", oph_dtype_name(dtype));
    return known[index];
}

PyObject *shape_to_python(int32_t rank, const int64_t *shape) {
    PyObject *sizes = PyTuple_New(rank);
    for (int32_t i = 0; sizes && i < rank; i++) {
        PyObject *size = PyLong_FromLongLong(shape[i]);
        if (!size || PyTuple_SetItem(sizes, i, size) != 0) Py_CLEAR(sizes);
    }
    return sizes;
}

static PyObject *shape_and_dtype(const oph_tensor *tensor) {
    PyObject *dtype = numpy_dtype(tensor->dtype);
    return dtype ? Py_BuildValue("NO", shape_to_python(tensor->rank, tensor->shape), dtype) : NULL;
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
    PyObject *arguments = fits ? Py_NewRef(recipe->arguments) : shape_and_dtype(tensor);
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
    PyObject *dtype = owner ? numpy_dtype(tensor->dtype) : NULL;
    if (!dtype) {
        Py_XDECREF(owner);
        return NULL;
    }
    return PyObject_CallFunction(imports.ndarray, "NON",
                                 shape_to_python(tensor->rank, tensor->shape), dtype, owner);
}
