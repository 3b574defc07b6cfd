/* Host and Library. */
#include "native.h"

#include <stdio.h>

/* ---- Library ---- */

typedef struct {
    PyObject ob_base;
    oph_library *native;
} Library;

PyObject *library_wrap(oph_library *library) {
    Library *self = object_new(library_type);
    if (!self) return NULL;
    oph_library_retain(library);
    self->native = library;
    return (PyObject *)self;
}

/* Ends a host call that gives a library. */
static PyObject *library_adopt(oph_error *error, oph_library *library) {
    PyObject *self = succeeded(error) ? library_wrap(library) : NULL;
    oph_library_release(library);
    return self;
}

static void library_dealloc(Library *self) {
    WITHOUT_GIL(oph_library_release(self->native));
    object_free(self);
}

static PyObject *library_describe(Library *self, PyObject *Py_UNUSED(unused)) {
    return describe_library(oph_library_describe(self->native));
}

static PyObject *library_path(Library *self, void *Py_UNUSED(closure)) {
    return PyUnicode_DecodeFSDefault(oph_library_describe(self->native)->path);
}

static PyObject *library_identity(Library *self, void *Py_UNUSED(closure)) {
    return PyLong_FromVoidPtr(self->native);
}

static PyObject *library_is_isolated(Library *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(oph_library_describe_worker(self->native, NULL));
}

static PyMethodDef library_methods[] = {METHOD("describe", library_describe, METH_NOARGS), {0}};

static PyGetSetDef library_properties[] = {
    {.name = "path", .get = (getter)library_path},
    {.name = "identity", .get = (getter)library_identity},
    {.name = "is_isolated", .get = (getter)library_is_isolated},
    {0},
};

static PyType_Slot library_slots[] = {
    {Py_tp_dealloc, library_dealloc},
    {Py_tp_methods, library_methods},
    {Py_tp_getset, library_properties},
    {0},
};
PyType_Spec library_spec = {"ophost._native.Library", sizeof(Library), 0, MADE_IN_C, library_slots};

/* ---- Host ---- */

/* The host's `find_plugin`, among those that pip has installed. [any thread] */
static uint64_t find_plugin(void *Py_UNUSED(user_data), const char *domain, char *path,
                            uint64_t capacity) {
    PyGILState_STATE state;
    if (!interpreter_enter(&state)) return 0;
    PyObject *module = PyImport_ImportModule("_ophost_plugins");
    PyObject *found = module ? PyObject_CallMethod(module, "find", "y", domain) : NULL;
    const char *text = found ? PyBytes_AsString(found) : NULL;
    if (!text) PyErr_WriteUnraisable(module);
    int length = snprintf(path, capacity, "%s", text ? text : "");
    Py_XDECREF(found);
    Py_XDECREF(module);
    PyGILState_Release(state);
    return (uint64_t)length;
}

static PyObject *host_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    oph_host_options options = {
        .size = sizeof options, .log = log_later, .find_plugin = find_plugin};
    int reload = 0;
    int search = 0;
    if (!PyArg_ParseTuple(arguments, "lypp", &options.threads, &options.plugin_path, &reload,
                          &search))
        return NULL;
    options.flags = (reload ? OPH_HOST_RELOAD : 0) | (search ? 0 : OPH_HOST_NO_SEARCH);
    if (!*options.plugin_path) options.plugin_path = NULL;
    Host *self = object_new(type);
    if (self && !succeeded(oph_host_create(&options, &self->native))) Py_CLEAR(self);
    return (PyObject *)self;
}

static void host_dealloc(Host *self) {
    WITHOUT_GIL(oph_host_release(self->native));
    object_free(self);
}

/* `worker` is None, or the memory limit and the folder for crashes. While a loaded plugin is in the
 * way, `make_room` is given it, and says whether it has gone. */
static PyObject *host_load_plugin(Host *self, PyObject *arguments) {
    const char *plugin = NULL;
    PyObject *make_room = NULL;
    PyObject *worker = NULL;
    oph_worker_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "yO|O", &plugin, &worker, &make_room) ||
        (worker != Py_None &&
         !PyArg_ParseTuple(worker, "ky", &options.memory_limit, &options.save_crashes)))
        return NULL;
    if (options.save_crashes && !*options.save_crashes) options.save_crashes = NULL;
    for (;;) {
        oph_library *library = NULL;
        oph_error *error = NULL;
        WITHOUT_GIL(error = worker == Py_None
                                ? oph_host_load_plugin(self->native, plugin, &library)
                                : oph_host_load_isolated(self->native, plugin, &options, &library));
        oph_library *rival = make_room ? oph_error_clashing_library(error) : NULL;
        if (!rival) return library_adopt(error, library);
        PyObject *answer = PyObject_CallFunction(make_room, "N", library_wrap(rival));
        Py_XDECREF(answer);
        if (answer == Py_False) return library_adopt(error, NULL);
        WITHOUT_GIL(oph_error_release(error));
        if (!answer) return NULL;
    }
}

/* `items` is a tuple of (signature, doc, gradient, has_effect, kernel). */
static const oph_op **ops_from_python(struct scratch *scratch, PyObject *items) {
    Py_ssize_t count = PyTuple_Size(items);
    const oph_op **list = scratch_allocate(scratch, count + 1, sizeof *list);
    oph_op *ops = list ? scratch_allocate(scratch, count, sizeof *ops) : NULL;
    if (!ops) return NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        int has_effect = 0;
        if (!PyArg_ParseTuple(PyTuple_GetItem(items, i), "sszpO!", &ops[i].signature, &ops[i].doc,
                              &ops[i].gradient, &has_effect, kernel_type, &ops[i].user_data))
            return NULL;
        ops[i].size = sizeof *ops;
        ops[i].flags = has_effect ? OPH_OP_EFFECT : 0;
        list[i] = &ops[i];
    }
    for (Py_ssize_t i = 0; i < count; i++) kernel_attach(ops[i].user_data, &ops[i]);
    return list;
}

/* The types of the resources that Python ops borrow, from a tuple of (name, version).
 * Python reaches an instance only through other ops, which take its lock themselves. */
static const oph_resource_type **types_from_python(struct scratch *scratch, PyObject *items) {
    Py_ssize_t count = PyTuple_Size(items);
    const oph_resource_type **list = scratch_allocate(scratch, count + 1, sizeof *list);
    oph_resource_type *types = list ? scratch_allocate(scratch, count, sizeof *types) : NULL;
    for (Py_ssize_t i = 0; types && i < count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(items, i), "sl", &types[i].name, &types[i].version))
            return NULL;
        types[i].size = sizeof *types;
        types[i].flags = OPH_RESOURCE_THREAD_SAFE;
        list[i] = &types[i];
    }
    return types ? list : NULL;
}

/* An earlier library of that name gives way. Its owner may be gone: another thread may be about to
 * unload it, or may have been registering it when this process forked. */
static PyObject *host_register_plugin(Host *self, PyObject *arguments) {
    const char *name = NULL;
    PyObject *ops = NULL;
    PyObject *types = NULL;
    oph_plugin plugin = {.size = sizeof plugin};
    if (!PyArg_ParseTuple(arguments, "ssO!O!", &name, &plugin.domain, &PyTuple_Type, &ops,
                          &PyTuple_Type, &types))
        return NULL;
    for (;;) {
        /* A registration takes over the kernels even if it fails, so each try attaches them. */
        struct scratch scratch = {0};
        plugin.resource_types = types_from_python(&scratch, types);
        plugin.ops = plugin.resource_types ? ops_from_python(&scratch, ops) : NULL;
        oph_library *library = NULL;
        oph_error *error = NULL;
        if (plugin.ops)
            WITHOUT_GIL(error = oph_host_register_plugin(self->native, name, &plugin, &library));
        scratch_free(&scratch);
        if (!plugin.ops) return NULL;
        oph_library *earlier = oph_error_clashing_library(error);
        if (!earlier || strcmp(oph_library_describe(earlier)->path, name) != 0)
            return library_adopt(error, library);
        oph_error *failure = NULL;
        WITHOUT_GIL(failure = oph_host_unload_plugin(self->native, earlier);
                    oph_error_release(error));
        if (!succeeded(failure)) return NULL;
    }
}

static PyObject *host_unload_plugin(Host *self, PyObject *arguments) {
    Library *library = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", library_type, &library)) return NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_host_unload_plugin(self->native, library->native));
    return succeeded(error) ? Py_NewRef(Py_None) : NULL;
}

/* Gives None, or the library that is in the way. */
static PyObject *host_restore_plugin(Host *self, PyObject *arguments) {
    Library *library = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", library_type, &library)) return NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_host_restore_plugin(self->native, library->native));
    if (!oph_error_clashing_library(error)) return succeeded(error) ? Py_NewRef(Py_None) : NULL;
    PyObject *rival = library_wrap(oph_error_clashing_library(error));
    WITHOUT_GIL(oph_error_release(error));
    return rival;
}

static PyObject *host_clear_container(Host *self, PyObject *arguments) {
    const char *container = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &container)) return NULL;
    WITHOUT_GIL(oph_host_clear_container(self->native, container));
    return succeeded(NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *host_trim_devices(Host *self, PyObject *Py_UNUSED(unused)) {
    WITHOUT_GIL(oph_host_trim_devices(self->native));
    return succeeded(NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *host_ledger(Host *self, PyObject *Py_UNUSED(unused)) {
    oph_ledger *ledger = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_ledger_create(self->native, &ledger));
    PyObject *result = succeeded(error) ? describe_ledger(oph_ledger_describe(ledger)) : NULL;
    WITHOUT_GIL(oph_ledger_release(ledger));
    return result;
}

PyObject *host_at(PyObject *Py_UNUSED(module), PyObject *address) {
    oph_host *native = PyLong_AsVoidPtr(address);
    if (!native) return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    Host *self = object_new(host_type);
    if (!self) return NULL;
    self->native = native;
    return Py_NewRef((PyObject *)self); /* one more, so that it never releases the host */
}

/* Takes over the oph_value at an address. */
static PyObject *host_adopt_value(Host *self, PyObject *address) {
    oph_value *native = PyLong_AsVoidPtr(address);
    if (!native) return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    return value_wrap(self, native);
}

static PyObject *host_load_graph(Host *self, PyObject *arguments) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path)) return NULL;
    oph_graph *graph = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_graph_load(self->native, path, &graph));
    return succeeded(error) ? graph_wrap(self, graph) : NULL;
}

static PyObject *host_parse_graph(Host *self, PyObject *arguments) {
    const char *data = NULL;
    Py_ssize_t length = 0;
    int is_text = 0;
    const char *folder = NULL;
    if (!PyArg_ParseTuple(arguments, "y#py", &data, &length, &is_text, &folder)) return NULL;
    oph_graph *graph = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_graph_parse(self->native, data, (uint64_t)length,
                                        is_text ? OPH_FORMAT_ONNX_TEXT : OPH_FORMAT_ONNX,
                                        *folder ? folder : NULL, &graph));
    return succeeded(error) ? graph_wrap(self, graph) : NULL;
}

static oph_error *open_op(oph_host *host, const oph_node *node, oph_session **out_session) {
    oph_graph *graph = NULL;
    oph_error *error = oph_graph_create_op(host, node, NULL, &graph);
    if (!error) error = oph_session_create(graph, NULL, out_session);
    oph_graph_release(graph);
    return error;
}

static PyObject *host_plan_call(Host *self, PyObject *arguments) {
    PyObject *spec = NULL;
    int is_single = 0;
    if (!PyArg_ParseTuple(arguments, "O!p", &PyTuple_Type, &spec, &is_single)) return NULL;
    struct scratch scratch = {0};
    const oph_node *node = node_from_python(&scratch, spec);
    oph_session *session = NULL;
    oph_error *error = NULL;
    if (node) WITHOUT_GIL(error = open_op(self->native, node, &session));
    scratch_free(&scratch);
    Plan *plan = node && succeeded(error) ? plan_create(self, session, NULL) : NULL;
    if (plan) plan->is_single = is_single;
    WITHOUT_GIL(oph_session_release(session));
    return (PyObject *)plan;
}

static PyObject *host_find_device(Host *self, PyObject *arguments) {
    const char *device = NULL;
    if (!PyArg_ParseTuple(arguments, "s", &device)) return NULL;
    int32_t type = 0;
    int32_t index = 0;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_host_find_device(self->native, device, &type, &index));
    return succeeded(error) ? Py_BuildValue("ii", type, index) : NULL;
}

static PyMethodDef host_methods[] = {
    METHOD("find_device", host_find_device, METH_VARARGS),
    METHOD("load_plugin", host_load_plugin, METH_VARARGS),
    METHOD("register_plugin", host_register_plugin, METH_VARARGS),
    METHOD("unload_plugin", host_unload_plugin, METH_VARARGS),
    METHOD("restore_plugin", host_restore_plugin, METH_VARARGS),
    METHOD("clear_container", host_clear_container, METH_VARARGS),
    METHOD("trim_devices", host_trim_devices, METH_NOARGS),
    METHOD("ledger", host_ledger, METH_NOARGS),
    METHOD("adopt_value", host_adopt_value, METH_O),
    METHOD("load_graph", host_load_graph, METH_VARARGS),
    METHOD("parse_graph", host_parse_graph, METH_VARARGS),
    METHOD("plan_call", host_plan_call, METH_VARARGS),
    {0},
};

static PyType_Slot host_slots[] = {
    {Py_tp_new, host_new},
    {Py_tp_dealloc, host_dealloc},
    {Py_tp_methods, host_methods},
    {0},
};
PyType_Spec host_spec = {"ophost._native.Host", sizeof(Host), 0, Py_TPFLAGS_DEFAULT, host_slots};
