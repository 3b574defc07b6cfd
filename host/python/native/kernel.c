/* Kernel: a Python function as the `compute` of an op.
 *
 * The host never owns the function: a reference that the collector cannot see would keep for ever
 * a function that refers to its own session. The host holds a link, which is cut when the Kernel
 * dies, and whatever can run the op holds the Kernel. */
#include "native.h"

#include <stdatomic.h>

typedef struct {
    PyObject ob_base;
    Host *host;
    PyObject *function;
    PyObject *contract;    /* an ophost._runtime.contract.Contract, which words the failures */
    int always_mend;       /* the contract checks more than the frame can tell */
    uint64_t open_outputs; /* bit i: the signature leaves output i's shape to the function */
    struct link *link;
} Kernel;

struct link {
    atomic_int count;
    Kernel *kernel; /* guarded by the GIL; NULL once cut */
};

static void link_release(void *pointer) {
    struct link *link = pointer;
    if (link && --link->count == 0) free(link);
}

/* ---- Calling the function ---- */

/* The inputs are copies, since the function may keep them or write to them. */
static PyObject *call_function(const Kernel *self, const oph_call *call) {
    PyObject *inputs = PyTuple_New(call->input_count);
    for (int64_t i = 0; inputs && i < call->input_count; i++) {
        const oph_tensor *tensor = oph_input(call, i);
        PyObject *input = tensor ? array_copy(self->host, tensor, NULL) : Py_NewRef(Py_None);
        if (!input || PyTuple_SetItem(inputs, i, input) != 0) Py_CLEAR(inputs);
    }
    PyObject *attributes = NULL;
    if (inputs && call->attribute_count) {
        attributes = describe_attributes(self->host, call->attributes, call->attribute_count);
        if (!attributes) Py_CLEAR(inputs);
    }
    PyObject *result = inputs ? PyObject_Call(self->function, inputs, attributes) : NULL;
    Py_XDECREF(inputs);
    Py_XDECREF(attributes);
    return result;
}

/* Fails the call with the exception that is being raised. One that the function raised is the
 * cause; one of the contract's is the whole message. */
static oph_code fail_with_exception(const Kernel *self, oph_call *call, bool is_cause) {
    PyObject *exception = exception_take();
    oph_code code = is_cause ? OPH_FAILED : OPH_INVALID_ARGUMENT;
    /* Ctrl-C and sys.exit are no fault of the function, and end the work of other threads too. */
    if (!PyErr_GivenExceptionMatches(exception, PyExc_Exception)) {
        is_cause = true;
        code = OPH_CANCELLED;
    }
    PyObject *message = is_cause ? PyObject_CallMethod(self->contract, "blame", "(O)", exception)
                                 : PyObject_Str(exception);
    PyObject *bytes =
        message ? PyUnicode_AsEncodedString(message, "utf-8", "backslashreplace") : NULL;
    PyErr_Clear();
    code =
        oph_fail(call, code, "%s", bytes ? PyBytes_AsString(bytes) : "the Python function failed");
    if (is_cause) oph_call_set_cause(call, Py_NewRef(exception), exception_release);
    Py_XDECREF(bytes);
    Py_XDECREF(message);
    Py_DECREF(exception);
    return code;
}

/* ---- Storing its results ---- */

/* Whether the host has settled the output's shape. The last bit serves all later outputs. */
static bool is_allocated(const Kernel *self, int64_t output) {
    return !(self->open_outputs >> (output < 63 ? output : 63) & 1);
}

static bool same_shape(const oph_tensor *a, const oph_tensor *b) {
    if (a->rank != b->rank) return false;
    for (int32_t i = 0; i < a->rank; i++)
        if (a->shape[i] != b->shape[i]) return false;
    return true;
}

/* Borrows the results, if they are just what the outputs need. */
static bool view_results(const Kernel *self, const oph_call *call, PyObject *result,
                         struct arguments *results) {
    bool is_tuple = PyTuple_CheckExact(result);
    if (call->output_count != (is_tuple ? PyTuple_Size(result) : 1)) return false;
    for (int64_t i = 0; i < call->output_count; i++) {
        const oph_tensor *output = oph_output(call, i);
        struct argument *view = &results->items[i];
        argument_release(view);
        if (output &&
            (!argument_view(view, self->host, is_tuple ? PyTuple_GetItem(result, i) : result) ||
             view->tensor.dtype != output->dtype || view->tensor.strides ||
             (is_allocated(self, i) && !same_shape(&view->tensor, output))))
            return false;
    }
    return true;
}

static PyObject *describe_output(const oph_tensor *output, bool has_shape) {
    if (!output) Py_RETURN_NONE;
    return Py_BuildValue("sN", oph_dtype_name(output->dtype),
                         has_shape ? shape_to_python(output->rank, output->shape)
                                   : Py_NewRef(Py_None));
}

/* Has the contract convert the result, or say what is wrong with it. */
static PyObject *mend(const Kernel *self, const oph_call *call, PyObject *result) {
    PyObject *wanted = PyTuple_New(call->output_count);
    for (int64_t i = 0; wanted && i < call->output_count; i++) {
        PyObject *item = describe_output(oph_output(call, i), is_allocated(self, i));
        if (!item || PyTuple_SetItem(wanted, i, item) != 0) Py_CLEAR(wanted);
    }
    return wanted ? PyObject_CallMethod(self->contract, "mend", "ON", result, wanted) : NULL;
}

/* The bytes move to scratch memory, since the host reads them after the results have gone. */
static oph_code store_strings(oph_call *call, const oph_tensor *result, const oph_tensor *output) {
    int64_t count = oph_count(result);
    uint64_t total = 1;
    for (int64_t i = 0; i < count; i++) total += (uint64_t)oph_strings(result)[i].length;
    char *bytes = oph_scratch(call, total);
    if (!bytes) return OPH_OUT_OF_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        oph_string string = oph_strings(result)[i];
        memcpy(bytes, string.data, (size_t)string.length);
        oph_strings(output)[i] = (oph_string){bytes, string.length};
        bytes += string.length;
    }
    return OPH_OK;
}

/* The host takes its reference to a handle after the call, when only an input is sure to live. */
static bool is_input_handle(const oph_call *call, const oph_tensor *handle) {
    for (int64_t i = 0; i < call->input_count; i++)
        if (oph_input(call, i) && oph_input(call, i)->dtype == OPH_HANDLE &&
            oph_input_handle(call, i) == tensor_resource(handle))
            return true;
    return false;
}

static oph_code store(const Kernel *self, oph_call *call, int64_t index, const oph_tensor *result) {
    const oph_tensor *output = oph_output(call, index);
    if (result->dtype == OPH_HANDLE && !is_input_handle(call, result))
        return oph_fail(call, OPH_UNSUPPORTED, "a Python op can return only a handle that it took");
    if (!is_allocated(self, index))
        output = oph_allocate_output(call, index, result->rank, result->shape);
    if (!output) return OPH_FAILED;
    if (result->dtype == OPH_STRING) return store_strings(call, result, output);
    if (oph_bytes(result)) memcpy(output->data, result->data, (size_t)oph_bytes(result));
    /* To NumPy any byte but zero is true, and to a kernel only 1. */
    int64_t bool_count = result->dtype == OPH_BOOL ? oph_count(result) : 0;
    for (int64_t i = 0; i < bool_count; i++) oph_u8(output)[i] = oph_u8(output)[i] != 0;
    return OPH_OK;
}

static oph_code store_all(const Kernel *self, oph_call *call, PyObject *result) {
    struct arguments results;
    if (!arguments_init(&results, call->output_count)) return fail_with_exception(self, call, true);
    oph_code code = OPH_OK;
    if (self->always_mend || !view_results(self, call, result, &results)) {
        PyObject *mended = mend(self, call, result);
        if (!mended)
            code = fail_with_exception(self, call, false);
        else if (!view_results(self, call, mended, &results))
            code = oph_fail(call, OPH_FAILED, "the results of the Python function cannot be read");
        Py_XDECREF(mended);
    }
    for (int64_t i = 0; code == OPH_OK && i < call->output_count; i++)
        if (oph_output(call, i)) code = store(self, call, i, &results.items[i].tensor);
    arguments_release(&results);
    return code;
}

static oph_code run(Kernel *self, oph_call *call) {
    Py_INCREF((PyObject *)self);
    PyObject *result = call_function(self, call);
    oph_code code = result ? store_all(self, call, result) : fail_with_exception(self, call, true);
    Py_XDECREF(result);
    Py_DECREF((PyObject *)self);
    return code;
}

static oph_code compute(oph_call *call) {
    PyGILState_STATE state;
    if (!interpreter_enter(&state)) return oph_fail(call, OPH_CANCELLED, "Python is exiting");
    Kernel *self = ((struct link *)call->user_data)->kernel;
    oph_code code = self ? run(self, call)
                         : oph_fail(call, OPH_NOT_FOUND, "the Python function no longer exists");
    PyGILState_Release(state);
    return code;
}

void kernel_attach(PyObject *kernel, oph_op *op) {
    struct link *link = ((Kernel *)kernel)->link;
    link->count++;
    op->compute = compute;
    op->user_data = link;
    op->release_user_data = link_release;
}

/* ---- The type ---- */

static PyObject *kernel_new(PyTypeObject *type, PyObject *arguments,
                            PyObject *Py_UNUSED(keywords)) {
    PyObject *host = NULL;
    PyObject *function = NULL;
    PyObject *contract = NULL;
    int always_mend = 0;
    uint64_t open_outputs = 0;
    if (!PyArg_ParseTuple(arguments, "O!OOpk", host_type, &host, &function, &contract, &always_mend,
                          &open_outputs))
        return NULL;
    struct link *link = malloc(sizeof *link);
    Kernel *self = link ? object_new(type) : NULL;
    if (!self) {
        free(link);
        return PyErr_NoMemory();
    }
    atomic_init(&link->count, 1);
    link->kernel = self;
    self->link = link;
    self->host = (Host *)Py_NewRef(host);
    self->function = Py_NewRef(function);
    self->contract = Py_NewRef(contract);
    self->always_mend = always_mend;
    self->open_outputs = open_outputs;
    return (PyObject *)self;
}

static int kernel_traverse(Kernel *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->function);
    Py_VISIT(self->contract);
    return 0;
}

static int kernel_clear(Kernel *self) {
    self->link->kernel = NULL;
    Py_CLEAR(self->function);
    Py_CLEAR(self->contract);
    return 0;
}

static void kernel_dealloc(Kernel *self) {
    PyObject_GC_UnTrack(self);
    kernel_clear(self);
    link_release(self->link);
    Py_DECREF((PyObject *)self->host);
    object_free(self);
}

static PyType_Slot kernel_slots[] = {
    {Py_tp_new, kernel_new},
    {Py_tp_dealloc, kernel_dealloc},
    {Py_tp_traverse, kernel_traverse},
    {Py_tp_clear, kernel_clear},
    {0},
};
PyType_Spec kernel_spec = {"ophost._native.Kernel", sizeof(Kernel), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, kernel_slots};
