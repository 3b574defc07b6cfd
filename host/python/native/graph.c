/* Graph: the host's graph builder, call for call. */
#include "native.h"

PyObject *graph_wrap(Host *host, oph_graph *native) {
    Graph *self = object_new(graph_type);
    if (!self) {
        oph_graph_release(native);
        return NULL;
    }
    self->native = native;
    self->host = (Host *)Py_NewRef((PyObject *)host);
    return (PyObject *)self;
}

static PyObject *graph_new(PyTypeObject *Py_UNUSED(type), PyObject *arguments,
                           PyObject *Py_UNUSED(keywords)) {
    Host *host = NULL;
    const char *name = NULL;
    oph_graph *native = NULL;
    if (!PyArg_ParseTuple(arguments, "O!s", host_type, &host, &name)) return NULL;
    return succeeded(oph_graph_create(host->native, name, &native)) ? graph_wrap(host, native)
                                                                    : NULL;
}

static void graph_dealloc(Graph *self) {
    oph_graph_release(self->native);
    Py_DECREF((PyObject *)self->host);
    object_free(self);
}

static PyObject *none_or_raise(oph_error *error) {
    return succeeded(error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *add_typed(Graph *self, PyObject *arguments,
                           oph_error *(*add)(oph_graph *, const char *, const oph_type *)) {
    const char *name = NULL;
    PyObject *spec = NULL;
    if (!PyArg_ParseTuple(arguments, "sO!", &name, &PyTuple_Type, &spec)) return NULL;
    struct scratch scratch = {0};
    const oph_type *type = type_from_python(&scratch, spec);
    bool is_known = type && (type->dtype || type->rank >= 0);
    PyObject *result = type ? none_or_raise(add(self->native, name, is_known ? type : NULL)) : NULL;
    scratch_free(&scratch);
    return result;
}

static PyObject *graph_add_input(Graph *self, PyObject *arguments) {
    return add_typed(self, arguments, oph_graph_add_input);
}

static PyObject *graph_add_output(Graph *self, PyObject *arguments) {
    return add_typed(self, arguments, oph_graph_add_output);
}

static PyObject *graph_declare(Graph *self, PyObject *arguments) {
    return add_typed(self, arguments, oph_graph_declare);
}

static PyObject *graph_add_constant(Graph *self, PyObject *arguments) {
    const char *name = NULL;
    Value *value = NULL;
    if (!PyArg_ParseTuple(arguments, "sO!", &name, value_type, &value)) return NULL;
    return none_or_raise(oph_graph_add_constant(self->native, name, value->native));
}

static PyObject *graph_add_parameter(Graph *self, PyObject *arguments) {
    const char *name = NULL;
    Parameter *parameter = NULL;
    if (!PyArg_ParseTuple(arguments, "sO!", &name, parameter_type, &parameter)) return NULL;
    return none_or_raise(oph_graph_add_parameter(self->native, name, parameter->native));
}

static PyObject *graph_add_node(Graph *self, PyObject *spec) {
    struct scratch scratch = {0};
    const oph_node *node = node_from_python(&scratch, spec);
    PyObject *result = node ? none_or_raise(oph_graph_add_node(self->native, node)) : NULL;
    scratch_free(&scratch);
    return result;
}

static PyObject *graph_add_function(Graph *self, PyObject *arguments) {
    const char *domain = NULL;
    const char *name = NULL;
    Graph *body = NULL;
    if (!PyArg_ParseTuple(arguments, "ssO!", &domain, &name, graph_type, &body)) return NULL;
    return none_or_raise(oph_graph_add_function(self->native, domain, name, body->native));
}

static PyObject *graph_import(Graph *self, PyObject *arguments) {
    const char *domain = NULL;
    int64_t version = 0;
    if (!PyArg_ParseTuple(arguments, "sl", &domain, &version)) return NULL;
    return none_or_raise(oph_graph_import(self->native, domain, version));
}

static PyObject *graph_redirect_path(Graph *self, PyObject *arguments) {
    const char *path = NULL;
    const char *target = NULL;
    if (!PyArg_ParseTuple(arguments, "yy", &path, &target)) return NULL;
    return none_or_raise(oph_graph_redirect_path(self->native, path, target));
}

static PyObject *graph_infer(Graph *self, PyObject *Py_UNUSED(unused)) {
    oph_inference *inference = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_graph_infer(self->native, &inference));
    if (!succeeded(error)) return NULL;
    PyObject *result = describe_graph(self->host, oph_inference_describe(inference));
    WITHOUT_GIL(oph_inference_release(inference));
    return result;
}

static void note_step(void *list, const oph_step_info *step) {
    if (PyErr_Occurred()) return;
    PyObject *item = Py_BuildValue("NNNNL", text_to_python(step->node), text_to_python(step->op),
                                   text_to_python(step->device),
                                   text_to_python(step->source_device), step->depth);
    if (item) PyList_Append(list, item);
    Py_XDECREF(item);
}

struct listing {
    PyObject *steps;
    PyThreadState *thread; /* saved while the host works */
};

static void visit_step(void *user_data, const oph_step_info *step) {
    struct listing *listing = user_data;
    PyEval_RestoreThread(listing->thread);
    note_step(listing->steps, step);
    listing->thread = PyEval_SaveThread();
}

static PyObject *graph_list_steps(Graph *self, PyObject *arguments) {
    const char *device = NULL;
    if (!PyArg_ParseTuple(arguments, "s", &device)) return NULL;
    struct listing listing = {.steps = PyList_New(0)};
    if (!listing.steps) return NULL;
    listing.thread = PyEval_SaveThread();
    oph_error *error = oph_graph_list_steps(self->native, device, visit_step, &listing);
    PyEval_RestoreThread(listing.thread);
    if (PyErr_Occurred())
        oph_error_release(error);
    else if (succeeded(error))
        return listing.steps;
    Py_DECREF(listing.steps);
    return NULL;
}

static PyObject *graph_save(Graph *self, PyObject *arguments) {
    const char *path = NULL;
    int external_data = 0;
    if (!PyArg_ParseTuple(arguments, "yp", &path, &external_data)) return NULL;
    uint64_t flags = external_data ? OPH_SAVE_EXTERNAL_DATA : 0;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_graph_save(self->native, path, flags));
    return none_or_raise(error);
}

static PyObject *graph_serialize(Graph *self, PyObject *Py_UNUSED(unused)) {
    oph_value *bytes = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_graph_serialize(self->native, &bytes));
    return succeeded(error) ? bytes_adopt(bytes) : NULL;
}

static PyObject *graph_imported_domains(Graph *self, PyObject *Py_UNUSED(unused)) {
    PyObject *domains = PyList_New(0);
    const char *domain = NULL;
    for (int64_t i = 0; domains && (domain = oph_graph_imported_domain(self->native, i)); i++) {
        PyObject *name = text_to_python(domain);
        if (!name || PyList_Append(domains, name) != 0) Py_CLEAR(domains);
        Py_XDECREF(name);
    }
    return domains;
}

static PyMethodDef graph_methods[] = {
    METHOD("add_input", graph_add_input, METH_VARARGS),
    METHOD("add_output", graph_add_output, METH_VARARGS),
    METHOD("declare", graph_declare, METH_VARARGS),
    METHOD("add_constant", graph_add_constant, METH_VARARGS),
    METHOD("add_parameter", graph_add_parameter, METH_VARARGS),
    METHOD("add_node", graph_add_node, METH_O),
    METHOD("add_function", graph_add_function, METH_VARARGS),
    METHOD("add_import", graph_import, METH_VARARGS),
    METHOD("imported_domains", graph_imported_domains, METH_NOARGS),
    METHOD("redirect_path", graph_redirect_path, METH_VARARGS),
    METHOD("infer", graph_infer, METH_NOARGS),
    METHOD("list_steps", graph_list_steps, METH_VARARGS),
    METHOD("save", graph_save, METH_VARARGS),
    METHOD("serialize", graph_serialize, METH_NOARGS),
    {0},
};

static PyType_Slot graph_slots[] = {
    {Py_tp_new, graph_new},
    {Py_tp_dealloc, graph_dealloc},
    {Py_tp_methods, graph_methods},
    {0},
};
PyType_Spec graph_spec = {"ophost._native.Graph", sizeof(Graph), 0, Py_TPFLAGS_DEFAULT,
                          graph_slots};
