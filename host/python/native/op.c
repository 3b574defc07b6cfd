/* The base of ophost.Op: a direct call that is like an earlier one executes no Python code.
 *
 * A call has a key if its inputs are arrays or handles and its other arguments are plain numbers or
 * strings. The key holds the inputs' element types and those other arguments. The subclass's
 * `_call` gets each call with no key or a new one, checks it, and may file a plan under its key. */
#include "native.h"

#include <math.h>

#include "../../src/tensor/dtype.h"

typedef struct {
    PyObject ob_base;
    Host *host;
    PyObject *positions; /* of the inputs, by keyword */
    PyObject *plans;     /* by key */
} Op;

enum { KEYED_INPUT_LIMIT = 32 };

static int op_init(Op *self, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *host = NULL;
    PyObject *positions = NULL;
    PyObject *plans = NULL;
    if (self->host) {
        raise_new(OPH_INVALID_ARGUMENT, "the op has been initialised already");
        return -1;
    }
    if (!PyArg_ParseTuple(arguments, "O!O!O!", host_type, &host, &PyDict_Type, &positions,
                          &PyDict_Type, &plans))
        return -1;
    self->host = (Host *)Py_NewRef(host);
    self->positions = Py_NewRef(positions);
    self->plans = Py_NewRef(plans);
    return 0;
}

static void op_dealloc(Op *self) {
    Py_XDECREF(self->plans);
    Py_XDECREF(self->positions);
    Py_XDECREF((PyObject *)self->host);
    object_free(self);
}

/* Whether the value can be part of a key. NaN cannot, nor can -0.0, which equals 0.0. */
static bool is_plain(PyObject *value) {
    if (PyFloat_CheckExact(value)) {
        double number = PyFloat_AsDouble(value);
        return !isnan(number) && (number != 0 || !signbit(number));
    }
    return PyLong_CheckExact(value) || PyUnicode_CheckExact(value) || PyBool_Check(value) ||
           value == Py_None;
}

/* A call, taken apart. */
struct call {
    PyObject *inputs[KEYED_INPUT_LIMIT]; /* borrowed; NULL if absent */
    Py_ssize_t input_count;
    PyObject *settings; /* a list with the name, type and value of each other keyword; or NULL */
};

static bool add_setting(struct call *call, PyObject *name, PyObject *value) {
    if (!is_plain(value)) return false;
    if (!call->settings) call->settings = PyList_New(0);
    return call->settings && PyList_Append(call->settings, name) == 0 &&
           PyList_Append(call->settings, (PyObject *)Py_TYPE(value)) == 0 &&
           PyList_Append(call->settings, value) == 0;
}

static bool take_apart(const Op *self, PyObject *arguments, PyObject *keywords, struct call *call) {
    call->input_count = PyTuple_Size(arguments);
    if (call->input_count > KEYED_INPUT_LIMIT) return false;
    for (Py_ssize_t i = 0; i < call->input_count; i++)
        call->inputs[i] = PyTuple_GetItem(arguments, i);
    PyObject *name = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t cursor = 0; keywords && PyDict_Next(keywords, &cursor, &name, &value);) {
        PyObject *position = PyDict_GetItem(self->positions, name);
        if (!position) {
            if (!add_setting(call, name, value)) return false;
            continue;
        }
        Py_ssize_t i = PyLong_AsSsize_t(position);
        if (i < 0 || i >= KEYED_INPUT_LIMIT) return false;
        while (call->input_count <= i) call->inputs[call->input_count++] = NULL;
        if (call->inputs[i]) return false;
        call->inputs[i] = value;
    }
    return true;
}

/* A type's size and DLPack's kind in one byte, which is quicker than its row in the table. */
static char dtype_byte(oph_dtype dtype) {
#define AND_KIND_FITS(constant, ...) &&(uint8_t)(constant) < 8
    _Static_assert(true DTYPE_TABLE(AND_KIND_FITS), "two types could share a key");
#undef AND_KIND_FITS
    return (char)(oph_dtype_size(dtype) << 3 | (dtype & 7));
}

/* Borrows the inputs and gives the key, or gives NULL if there is none. */
static PyObject *make_key(const Op *self, const struct call *call, struct arguments *arguments) {
    char codes[KEYED_INPUT_LIMIT];
    for (Py_ssize_t i = 0; i < call->input_count; i++) {
        PyObject *input = call->inputs[i];
        if (input && input != Py_None && !argument_view(&arguments->items[i], self->host, input))
            return NULL;
        codes[i] = dtype_byte(arguments->items[i].tensor.dtype);
    }
    PyObject *types = PyBytes_FromStringAndSize(codes, call->input_count);
    if (!types || !call->settings) return types;
    PyObject *key = PyList_Append(call->settings, types) ? NULL : PyList_AsTuple(call->settings);
    Py_DECREF(types);
    return key;
}

static PyObject *op_call(Op *self, PyObject *arguments, PyObject *keywords) {
    struct call call;
    call.settings = NULL;
    PyObject *key = NULL;
    PyObject *plan = NULL;
    PyObject *result = NULL;
    struct arguments inputs;
    if (self->host && take_apart(self, arguments, keywords, &call) &&
        arguments_init(&inputs, call.input_count)) {
        key = make_key(self, &call, &inputs);
        plan = key ? Py_XNewRef(PyDict_GetItem(self->plans, key)) : NULL;
        if (plan) result = plan_call((Plan *)plan, &inputs);
        arguments_release(&inputs);
    }
    if (!plan && !PyErr_Occurred())
        result = PyObject_CallMethod((PyObject *)self, "_call", "OOO", arguments,
                                     keywords ? keywords : Py_None, key ? key : Py_None);
    Py_XDECREF(plan);
    Py_XDECREF(key);
    Py_XDECREF(call.settings);
    return result;
}

static PyType_Slot op_slots[] = {
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_init, op_init},
    {Py_tp_dealloc, op_dealloc},
    {Py_tp_call, op_call},
    {0},
};
PyType_Spec op_spec = {"ophost._native.Op", sizeof(Op), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                       op_slots};
