/* Types and nodes, from the tuples that the package makes to the structs that the host takes. */
#include "native.h"

struct block {
    struct block *next;
    max_align_t data[];
};

void *scratch_allocate(struct scratch *scratch, Py_ssize_t count, size_t item_size) {
    if (count < 0) return NULL; /* a failed call for a length, which has raised */
    struct block *block = PyMem_Calloc(1, sizeof *block + (size_t)count * item_size);
    if (!block) return PyErr_NoMemory();
    block->next = scratch->blocks;
    scratch->blocks = block;
    return block->data;
}

void scratch_free(struct scratch *scratch) {
    for (struct block *block = scratch->blocks, *next; block; block = next) {
        next = block->next;
        PyMem_Free(block);
    }
    scratch->blocks = NULL;
}

static const char *name_from_python(PyObject *name) {
    Py_ssize_t length = 0;
    const char *text = PyUnicode_AsUTF8AndSize(name, &length);
    if (text && strlen(text) == (size_t)length) return text;
    PyErr_Clear();
    return raise_new(OPH_INVALID_ARGUMENT, "%R is not a valid name", name);
}

const char **names_from_python(struct scratch *scratch, PyObject *names) {
    Py_ssize_t count = PyTuple_Size(names);
    const char **texts = scratch_allocate(scratch, count, sizeof *texts);
    for (Py_ssize_t i = 0; texts && i < count; i++) {
        texts[i] = name_from_python(PyTuple_GetItem(names, i));
        if (!texts[i]) return NULL;
    }
    return texts;
}

static bool read_shape(struct scratch *scratch, PyObject *shape, oph_type *type) {
    Py_ssize_t rank = PyTuple_Size(shape);
    oph_dim *dims = scratch_allocate(scratch, rank, sizeof *dims);
    const char **names = dims ? scratch_allocate(scratch, rank, sizeof *names) : NULL;
    if (!names) return false;
    for (Py_ssize_t i = 0; i < rank; i++) {
        PyObject *dim = PyTuple_GetItem(shape, i);
        dims[i] = PyLong_Check(dim) ? PyLong_AsLongLong(dim) : OPH_DIM_UNKNOWN;
        if (PyUnicode_Check(dim)) names[i] = name_from_python(dim);
        if (PyErr_Occurred()) return false;
    }
    type->rank = (int32_t)rank;
    type->dims = dims;
    type->dim_names = names;
    return true;
}

/* (element, shape, resource), each of which may be None. */
const oph_type *type_from_python(struct scratch *scratch, PyObject *type) {
    const char *element = NULL;
    PyObject *shape = NULL;
    oph_type *result = scratch_allocate(scratch, 1, sizeof *result);
    if (!result || !PyArg_ParseTuple(type, "zOz", &element, &shape, &result->resource_type))
        return NULL;
    result->size = sizeof *result;
    result->dtype = oph_dtype_from_name(element);
    result->rank = OPH_RANK_UNKNOWN;
    return shape == Py_None || read_shape(scratch, shape, result) ? result : NULL;
}

static bool read_numbers(PyObject *packed, size_t item_size, const void **out_items,
                         int64_t *out_count) {
    *out_items = PyBytes_AsString(packed);
    if (*out_items) *out_count = PyBytes_Size(packed) / (Py_ssize_t)item_size;
    return *out_items != NULL;
}

static bool read_strings(struct scratch *scratch, PyObject *items, oph_attribute *attribute) {
    attribute->count = PyTuple_Size(items);
    oph_string *strings = scratch_allocate(scratch, attribute->count, sizeof *strings);
    for (int64_t i = 0; strings && i < attribute->count; i++) {
        char *data = NULL;
        Py_ssize_t length = 0;
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(items, i), &data, &length) != 0) return false;
        strings[i] = (oph_string){data, length};
    }
    attribute->strings = strings;
    return strings != NULL;
}

/* The payload is packed numbers, a tuple of bytes, a Value or a Graph. */
static bool read_payload(struct scratch *scratch, PyObject *payload, oph_attribute *attribute) {
    const void *numbers = NULL;
    if (Py_TYPE(payload) == value_type) {
        attribute->tensor = oph_value_tensor(((Value *)payload)->native);
    } else if (Py_TYPE(payload) == graph_type) {
        attribute->graph = ((Graph *)payload)->native;
    } else if (PyTuple_Check(payload)) {
        return read_strings(scratch, payload, attribute);
    } else if (attribute->kind == OPH_ATTRIBUTE_INT || attribute->kind == OPH_ATTRIBUTE_INTS) {
        if (!read_numbers(payload, sizeof(int64_t), &numbers, &attribute->count)) return false;
        attribute->ints = numbers;
    } else {
        if (!read_numbers(payload, sizeof(float), &numbers, &attribute->count)) return false;
        attribute->floats = numbers;
    }
    return true;
}

/* A tuple of (name, kind, payload). */
static const oph_attribute **attributes_from_python(struct scratch *scratch, PyObject *items) {
    Py_ssize_t count = PyTuple_Size(items);
    const oph_attribute **attributes = scratch_allocate(scratch, count, sizeof *attributes);
    for (Py_ssize_t i = 0; attributes && i < count; i++) {
        oph_attribute *attribute = scratch_allocate(scratch, 1, sizeof *attribute);
        if (!attribute) return NULL;
        *attribute = (oph_attribute){.size = sizeof *attribute, .count = 1};
        PyObject *payload = NULL;
        if (!PyArg_ParseTuple(PyTuple_GetItem(items, i), "slO", &attribute->name, &attribute->kind,
                              &payload) ||
            !read_payload(scratch, payload, attribute))
            return NULL;
        attributes[i] = attribute;
    }
    return attributes;
}

/* (domain, op, name, inputs, outputs, attributes), and perhaps a device */
const oph_node *node_from_python(struct scratch *scratch, PyObject *node) {
    PyObject *inputs = NULL;
    PyObject *outputs = NULL;
    PyObject *attributes = NULL;
    oph_node *result = scratch_allocate(scratch, 1, sizeof *result);
    if (!result || !PyArg_ParseTuple(node, "sszO!O!O!|z", &result->domain, &result->op,
                                     &result->name, &PyTuple_Type, &inputs, &PyTuple_Type, &outputs,
                                     &PyTuple_Type, &attributes, &result->device))
        return NULL;
    result->size = sizeof *result;
    result->input_count = PyTuple_Size(inputs);
    result->output_count = PyTuple_Size(outputs);
    result->attribute_count = PyTuple_Size(attributes);
    result->inputs = names_from_python(scratch, inputs);
    if (result->inputs) result->outputs = names_from_python(scratch, outputs);
    if (result->outputs) result->attributes = attributes_from_python(scratch, attributes);
    return result->attributes ? result : NULL;
}
