/* The Python objects that own a value of the host: Value, Handle and Parameter. */
#include "native.h"

PyObject *value_wrap(Host *host, oph_value *native) {
    bool is_handle = oph_value_tensor(native)->dtype == OPH_HANDLE;
    Value *self = object_new(is_handle ? handle_type : value_type);
    if (!self) {
        WITHOUT_GIL(oph_value_release(native));
        return NULL;
    }
    self->native = native;
    self->host = (Host *)Py_NewRef((PyObject *)host);
    return (PyObject *)self;
}

PyObject *bytes_adopt(oph_value *vector) {
    const oph_tensor *tensor = oph_value_tensor(vector);
    PyObject *bytes = PyBytes_FromStringAndSize(tensor->data, oph_bytes(tensor));
    oph_value_release(vector);
    return bytes;
}

static void value_dealloc(Value *self) {
    if (Py_TYPE((PyObject *)self) == handle_type)
        WITHOUT_GIL(oph_value_release(self->native));
    else
        oph_value_release(self->native);
    Py_XDECREF(self->origin);
    Py_DECREF((PyObject *)self->host);
    object_free(self);
}

/* The arguments of a constructor. After success, release `out_tensor`. */
static Host *read_host_and_tensor(PyObject *arguments, struct argument *out_tensor,
                                  const char **out_device) {
    Host *host = NULL;
    PyObject *object = NULL;
    if (!PyArg_ParseTuple(arguments, out_device ? "O!O|s" : "O!O", host_type, &host, &object,
                          out_device))
        return NULL;
    return argument_convert(out_tensor, host, object, OPH_DTYPE_UNKNOWN, NULL) ? host : NULL;
}

/* ---- Value: a constant, or the memory behind a large result or one on a device ---- */

static PyObject *value_new(PyTypeObject *Py_UNUSED(type), PyObject *arguments,
                           PyObject *Py_UNUSED(keywords)) {
    struct argument argument;
    const char *device = NULL;
    Host *host = read_host_and_tensor(arguments, &argument, &device);
    if (!host) return NULL;
    oph_value *native = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_value_copy(host->native, &argument.tensor, device, &native));
    argument_release(&argument);
    return succeeded(error) ? value_wrap(host, native) : NULL;
}

static int value_get_buffer(Value *self, Py_buffer *buffer, int flags) {
    const oph_tensor *tensor = oph_value_tensor(self->native);
    int64_t bytes = tensor->dtype == OPH_STRING ? 0 : oph_bytes(tensor);
    return PyBuffer_FillInfo(buffer, (PyObject *)self, tensor->data, bytes, 0, flags);
}

static PyObject *value_read(Value *self, PyObject *Py_UNUSED(unused)) {
    const oph_tensor *tensor = oph_value_tensor(self->native);
    if (tensor->dtype == OPH_STRING) return array_copy(self->host, tensor, NULL);
    oph_value *copy = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_value_copy(self->host->native, tensor, NULL, &copy));
    return succeeded(error) ? array_adopt(self->host, copy) : NULL;
}

static PyObject *value_export(Value *self, PyObject *is_versioned) {
    return dlpack_export(self->native, is_versioned == Py_True);
}

static PyMethodDef value_methods[] = {
    METHOD("read", value_read, METH_NOARGS),
    METHOD("export", value_export, METH_O),
    {0},
};

static PyType_Slot value_slots[] = {
    {Py_tp_methods, value_methods},
    {Py_tp_new, value_new},
    {Py_tp_dealloc, value_dealloc},
    {Py_bf_getbuffer, value_get_buffer},
    {0},
};
PyType_Spec value_spec = {"ophost._native.Value", sizeof(Value), 0, Py_TPFLAGS_DEFAULT,
                          value_slots};

/* ---- The base of ophost.Handle ---- */

static oph_resource *resource_of(const Value *handle) {
    return tensor_resource(oph_value_tensor(handle->native));
}

static PyObject *handle_repr(Value *self) {
    char text[1024];
    WITHOUT_GIL(oph_tensor_format(oph_value_tensor(self->native), text, sizeof text));
    return text_to_python(text);
}

static Py_hash_t handle_hash(Value *self) {
    return (Py_hash_t)((uintptr_t)resource_of(self) / sizeof(void *));
}

static PyObject *handle_compare(Value *self, PyObject *other, int operation) {
    if (Py_TYPE(other) != handle_type || (operation != Py_EQ && operation != Py_NE))
        Py_RETURN_NOTIMPLEMENTED;
    bool is_same = resource_of(self) == resource_of((Value *)other);
    return PyBool_FromLong(is_same == (operation == Py_EQ));
}

static PyObject *handle_get_origin(Value *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(self->origin ? self->origin : Py_None);
}

static int handle_set_origin(Value *self, PyObject *origin, void *Py_UNUSED(closure)) {
    PyObject *old = self->origin;
    self->origin = Py_XNewRef(origin);
    Py_XDECREF(old);
    return 0;
}

static PyObject *handle_get_has_changed(Value *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(oph_resource_has_changed(oph_value_tensor(self->native)));
}

static PyObject *handle_save(Value *self, PyObject *Py_UNUSED(unused)) {
    oph_value *state = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_resource_save(oph_value_tensor(self->native), &state));
    return succeeded(error) ? bytes_adopt(state) : NULL;
}

static PyObject *handle_restore(Value *self, PyObject *arguments) {
    const char *data = NULL;
    Py_ssize_t bytes = 0;
    if (!PyArg_ParseTuple(arguments, "y#", &data, &bytes)) return NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error =
                    oph_resource_restore(oph_value_tensor(self->native), data, (uint64_t)bytes));
    return succeeded(error) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef handle_methods[] = {
    METHOD("_save", handle_save, METH_NOARGS),
    METHOD("_restore", handle_restore, METH_VARARGS),
    {0},
};

static PyGetSetDef handle_properties[] = {
    {.name = "_has_changed", .get = (getter)handle_get_has_changed},
    {.name = "_origin", .get = (getter)handle_get_origin, .set = (setter)handle_set_origin},
    {0},
};

static PyType_Slot handle_slots[] = {
    {Py_tp_dealloc, value_dealloc},
    {Py_tp_repr, handle_repr},
    {Py_tp_hash, handle_hash},
    {Py_tp_richcompare, handle_compare},
    {Py_tp_getset, handle_properties},
    {Py_tp_methods, handle_methods},
    {0},
};
PyType_Spec handle_spec = {"ophost._native.Handle", sizeof(Value), 0,
                           MADE_IN_C | Py_TPFLAGS_BASETYPE, handle_slots};

/* ---- Parameter ---- */

static PyObject *parameter_new(PyTypeObject *type, PyObject *arguments,
                               PyObject *Py_UNUSED(keywords)) {
    struct argument argument;
    Host *host = read_host_and_tensor(arguments, &argument, NULL);
    if (!host) return NULL;
    Parameter *self = object_new(type);
    if (self) {
        self->host = (Host *)Py_NewRef((PyObject *)host);
        if (!succeeded(oph_parameter_create(host->native, &argument.tensor, &self->native)))
            Py_CLEAR(self);
    }
    argument_release(&argument);
    return (PyObject *)self;
}

static void parameter_dealloc(Parameter *self) {
    oph_parameter_release(self->native);
    Py_DECREF((PyObject *)self->host);
    object_free(self);
}

static PyObject *parameter_read(Parameter *self, PyObject *Py_UNUSED(unused)) {
    oph_value *value = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_parameter_fetch(self->native, &value));
    if (!succeeded(error)) return NULL;
    PyObject *array = array_copy(self->host, oph_value_tensor(value), NULL);
    oph_value_release(value);
    return array;
}

static PyObject *parameter_assign(Parameter *self, PyObject *object) {
    struct argument argument;
    if (!argument_convert(&argument, self->host, object, OPH_DTYPE_UNKNOWN, NULL)) return NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_parameter_assign(self->native, &argument.tensor));
    argument_release(&argument);
    return succeeded(error) ? Py_NewRef(Py_None) : NULL;
}

/* Takes a value where it is, or a copy of it there. Gives False for one of another host. */
static PyObject *parameter_assign_value(Parameter *self, PyObject *arguments) {
    Value *value = NULL;
    int must_copy = 0;
    if (!PyArg_ParseTuple(arguments, "O!p", value_type, &value, &must_copy)) return NULL;
    if (value->host != self->host) Py_RETURN_FALSE;
    oph_error *error = NULL;
    WITHOUT_GIL(error = must_copy
                            ? oph_parameter_assign(self->native, oph_value_tensor(value->native))
                            : oph_parameter_assign_value(self->native, value->native));
    return succeeded(error) ? Py_NewRef(Py_True) : NULL;
}

static PyMethodDef parameter_methods[] = {
    METHOD("read", parameter_read, METH_NOARGS),
    METHOD("assign", parameter_assign, METH_O),
    METHOD("assign_value", parameter_assign_value, METH_VARARGS),
    {0},
};

static PyType_Slot parameter_slots[] = {
    {Py_tp_new, parameter_new},
    {Py_tp_dealloc, parameter_dealloc},
    {Py_tp_methods, parameter_methods},
    {0},
};
PyType_Spec parameter_spec = {"ophost._native.Parameter", sizeof(Parameter), 0, Py_TPFLAGS_DEFAULT,
                              parameter_slots};
