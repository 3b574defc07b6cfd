/* The base of ophost.Session: all that `run` needs, so that it executes no Python code. */
#include "native.h"

typedef struct {
    PyObject ob_base;
    Plan *full_run;    /* NULL unless the session is open */
    PyObject *plans;   /* by the tuple of fetched names */
    PyObject *indices; /* of the inputs, by name */
    PyObject *bound;   /* feeds that every run gets, or NULL */
    PyObject *origins; /* of the handles that loading ops make, by value name; or NULL */
} Session;

/* Each plan keeps its runners' buffers, so a caller who keeps fetching new sets starts afresh. */
enum { PLAN_LIMIT = 64 };

static PyObject *index_inputs(const oph_graph_info *info) {
    PyObject *indices = PyDict_New();
    for (int64_t i = 0; indices && i < info->input_count; i++) {
        PyObject *name = text_to_python(info->inputs[i]->name);
        PyObject *index = name ? PyLong_FromLongLong(i) : NULL;
        if (name) PyUnicode_InternInPlace(&name);
        if (!index || PyDict_SetItem(indices, name, index) != 0) Py_CLEAR(indices);
        Py_XDECREF(name);
        Py_XDECREF(index);
    }
    return indices;
}

static PyObject *session_close(Session *self, PyObject *Py_UNUSED(unused)) {
    Py_CLEAR(self->full_run);
    Py_CLEAR(self->plans);
    Py_CLEAR(self->indices);
    Py_CLEAR(self->bound);
    Py_CLEAR(self->origins);
    Py_RETURN_NONE;
}

static void session_dealloc(Session *self) {
    Py_DECREF(session_close(self, NULL));
    object_free(self);
}

/* Consumes `session`. */
static bool adopt(Session *self, Host *host, oph_session *session) {
    self->plans = PyDict_New();
    if (self->plans) self->indices = index_inputs(oph_session_describe(session));
    if (self->indices) self->full_run = plan_create(host, session, NULL);
    WITHOUT_GIL(oph_session_release(session));
    return self->full_run != NULL;
}

static PyObject *session_open(Session *self, PyObject *arguments) {
    Graph *graph = NULL;
    oph_session_options options = {.size = sizeof options};
    int keep_on_device = 0;
    int strict_shapes = 0;
    int rewrites = 1;
    if (!PyArg_ParseTuple(arguments, "O!lkl|zppp", graph_type, &graph, &options.threads,
                          &options.memory_limit, &options.deadline_microseconds, &options.device,
                          &keep_on_device, &strict_shapes, &rewrites))
        return NULL;
    if (keep_on_device) options.flags |= OPH_SESSION_KEEP_ON_DEVICE;
    if (strict_shapes) options.flags |= OPH_SESSION_STRICT_SHAPES;
    if (!rewrites) options.flags |= OPH_SESSION_NO_REWRITES;
    Py_DECREF(session_close(self, NULL));
    oph_session *session = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_session_create(graph->native, &options, &session));
    if (!succeeded(error) || !adopt(self, graph->host, session)) return NULL;
    return describe_graph(graph->host, oph_session_describe(session));
}

/* A reference to the full run, which keeps the session whoever closes it meanwhile; or NULL. */
static Plan *hold(const Session *self) {
    if (!self->full_run) return raise_new(OPH_INVALID_ARGUMENT, "the session is closed");
    return (Plan *)Py_NewRef((PyObject *)self->full_run);
}

static PyObject *session_open_fork(Session *self, PyObject *arguments) {
    Session *parent = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", session_type, &parent)) return NULL;
    Plan *held = hold(parent);
    if (!held) return NULL;
    Py_DECREF(session_close(self, NULL));
    self->origins = Py_XNewRef(parent->origins);
    oph_session *fork = NULL;
    oph_error *error = NULL;
    WITHOUT_GIL(error = oph_session_fork(held->session, &fork));
    bool is_open = succeeded(error) && adopt(self, held->host, fork);
    Py_DECREF((PyObject *)held);
    return is_open ? Py_NewRef(Py_None) : NULL;
}

static PyObject *session_remember(Session *self, PyObject *arguments) {
    PyObject *bound = NULL;
    PyObject *origins = NULL;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyDict_Type, &bound, &PyDict_Type, &origins))
        return NULL;
    if (!self->bound && PyDict_Size(bound)) self->bound = Py_NewRef(bound);
    if (!self->origins && PyDict_Size(origins)) self->origins = Py_NewRef(origins);
    Py_RETURN_NONE;
}

static PyObject *session_cancel(Session *self, PyObject *Py_UNUSED(unused)) {
    if (self->full_run) oph_session_cancel(self->full_run->session);
    Py_RETURN_NONE;
}

/* ---- Running ---- */

/* What `method` of the subclass makes of an argument that is not of the usual kind. */
static PyObject *ask(Session *self, const char *method, PyObject *argument) {
    return PyObject_CallMethod((PyObject *)self, method, "(O)", argument);
}

static PyObject *fetched_names(Session *self, PyObject *fetch) {
    if (PyUnicode_CheckExact(fetch)) return PyTuple_Pack(1, fetch);
    if (!PyList_CheckExact(fetch) && !PyTuple_CheckExact(fetch))
        return ask(self, "_fetched_names", fetch);
    PyObject *names = PySequence_Tuple(fetch);
    for (Py_ssize_t i = 0; names && i < PyTuple_Size(names); i++) {
        if (PyUnicode_CheckExact(PyTuple_GetItem(names, i))) continue;
        Py_DECREF(names);
        return ask(self, "_fetched_names", fetch);
    }
    return names;
}

/* `open` is the caller's own copy of the session's fields. */
static Plan *find_plan(Session *self, const Session *open, PyObject *fetch) {
    if (fetch == Py_None) return (Plan *)Py_NewRef((PyObject *)open->full_run);
    PyObject *names = fetched_names(self, fetch);
    if (!names) return NULL;
    Plan *plan = (Plan *)Py_XNewRef(PyDict_GetItem(open->plans, names));
    if (!plan) {
        if (PyDict_Size(open->plans) >= PLAN_LIMIT) PyDict_Clear(open->plans);
        plan = plan_create(open->full_run->host, open->full_run->session, names);
        if (plan && PyDict_SetItem(open->plans, names, (PyObject *)plan) != 0) Py_CLEAR(plan);
    }
    Py_DECREF(names);
    return plan;
}

static bool feed_one(Session *self, const Session *open, struct arguments *arguments, PyObject *key,
                     PyObject *value) {
    PyObject *index = PyDict_GetItem(open->indices, key);
    PyObject *name = index ? Py_NewRef(key) : ask(self, "_input_name", key);
    if (name && !index) index = PyDict_GetItem(open->indices, name); /* it has checked the name */
    bool is_fed = false;
    if (index) {
        Py_ssize_t i = PyLong_AsSsize_t(index);
        const oph_type *type = oph_session_describe(open->full_run->session)->inputs[i]->type;
        argument_release(&arguments->items[i]);
        is_fed = argument_convert(&arguments->items[i], open->full_run->host, value,
                                  type ? type->dtype : OPH_DTYPE_UNKNOWN, name);
    }
    Py_XDECREF(name);
    return is_fed;
}

static bool feed(Session *self, const Session *open, struct arguments *arguments, PyObject *feeds) {
    if (!feeds || feeds == Py_None) return true;
    PyObject *dict = PyDict_CheckExact(feeds) ? Py_NewRef(feeds) : ask(self, "_feed_dict", feeds);
    bool is_fed = dict != NULL;
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t position = 0; is_fed && PyDict_Next(dict, &position, &key, &value);) {
        /* A conversion runs Python code, which could take these out of the dict. */
        Py_INCREF(key);
        Py_INCREF(value);
        is_fed = feed_one(self, open, arguments, key, value);
        Py_DECREF(key);
        Py_DECREF(value);
    }
    Py_XDECREF(dict);
    return is_fed;
}

/* Consumes `outputs`. */
static PyObject *name_outputs(const Session *open, const Plan *plan, PyObject *outputs) {
    PyObject *result = outputs ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; result && i < plan->output_count; i++) {
        PyObject *name = PyTuple_GetItem(plan->names, i);
        PyObject *output = PyTuple_GetItem(outputs, i);
        if (open->origins && Py_TYPE(output) == handle_type && !((Value *)output)->origin)
            ((Value *)output)->origin = Py_XNewRef(PyDict_GetItem(open->origins, name));
        if (PyDict_SetItem(result, name, output) != 0) Py_CLEAR(result);
    }
    Py_XDECREF(outputs);
    return result;
}

static PyObject *run_open(Session *self, const Session *open, PyObject *feeds, PyObject *fetch) {
    Plan *plan = find_plan(self, open, fetch);
    if (!plan) return NULL;
    PyObject *result = NULL;
    struct arguments arguments;
    if (arguments_init(&arguments, oph_session_describe(plan->session)->input_count)) {
        if (feed(self, open, &arguments, open->bound) && feed(self, open, &arguments, feeds))
            result = name_outputs(open, plan, plan_run(plan, &arguments, false));
        arguments_release(&arguments);
    }
    Py_DECREF((PyObject *)plan);
    return result;
}

/* Sorts the arguments of run(feeds=None, fetch=None) into `slots`. */
static bool parse_run(PyObject *const *values, Py_ssize_t count, PyObject *keywords,
                      PyObject *slots[2]) {
    Py_ssize_t total = count + (keywords ? PyTuple_Size(keywords) : 0);
    for (Py_ssize_t i = 0; i < total; i++) {
        Py_ssize_t slot = i;
        if (i >= count) {
            PyObject *keyword = PyTuple_GetItem(keywords, i - count);
            slot = PyUnicode_CompareWithASCIIString(keyword, "feeds") == 0   ? 0
                   : PyUnicode_CompareWithASCIIString(keyword, "fetch") == 0 ? 1
                                                                             : 2;
        }
        if (slot > 1 || slots[slot]) {
            raise_new(OPH_INVALID_ARGUMENT, "run() takes only feeds, a dict by name, and fetch");
            return false;
        }
        slots[slot] = values[i];
    }
    return true;
}

static PyObject *session_run(Session *self, PyObject *const *values, Py_ssize_t count,
                             PyObject *keywords) {
    PyObject *slots[2] = {NULL, NULL};
    if (!parse_run(values, count, keywords, slots)) return NULL;
    Plan *full_run = hold(self);
    if (!full_run) return NULL;
    /* Another thread may close the session meanwhile, so the run holds all that it uses. */
    Session open = {
        .full_run = full_run,
        .plans = Py_NewRef(self->plans),
        .indices = Py_NewRef(self->indices),
        .bound = Py_XNewRef(self->bound),
        .origins = Py_XNewRef(self->origins),
    };
    PyObject *result = run_open(self, &open, slots[0], slots[1] ? slots[1] : Py_None);
    Py_DECREF(session_close(&open, NULL));
    return result;
}

/* ---- State ---- */

/* Saves for NULL `data`, and otherwise restores. The bound handles are part of the state. */
static PyObject *transfer_state(Session *self, uint64_t flags, const char *data, Py_ssize_t bytes) {
    Session open = {.full_run = hold(self),
                    .indices = Py_XNewRef(self->indices),
                    .bound = Py_XNewRef(self->bound)};
    oph_session *session = open.full_run ? open.full_run->session : NULL;
    PyObject *result = NULL;
    struct arguments handles;
    if (session && arguments_init(&handles, oph_session_describe(session)->input_count)) {
        if (feed(self, &open, &handles, open.bound)) {
            for (int64_t i = 0; i < handles.count; i++)
                handles.views[i] = handles.items[i].tensor.dtype ? &handles.items[i].tensor : NULL;
            oph_value *state = NULL;
            oph_error *error = NULL;
            WITHOUT_GIL(error =
                            data ? oph_session_restore_state(session, handles.views, flags, data,
                                                             (uint64_t)bytes)
                                 : oph_session_save_state(session, handles.views, flags, &state));
            if (succeeded(error)) result = data ? Py_NewRef(Py_None) : bytes_adopt(state);
        }
        arguments_release(&handles);
    }
    Py_DECREF(session_close(&open, NULL));
    return result;
}

static PyObject *session_save(Session *self, PyObject *arguments) {
    uint64_t flags = 0;
    return PyArg_ParseTuple(arguments, "k", &flags) ? transfer_state(self, flags, NULL, 0) : NULL;
}

static PyObject *session_restore(Session *self, PyObject *arguments) {
    const char *data = NULL;
    Py_ssize_t bytes = 0;
    uint64_t flags = 0;
    if (!PyArg_ParseTuple(arguments, "y#k", &data, &bytes, &flags)) return NULL;
    return transfer_state(self, flags, data, bytes);
}

static PyMethodDef session_methods[] = {
    METHOD("_open", session_open, METH_VARARGS),
    METHOD("_open_fork", session_open_fork, METH_VARARGS),
    METHOD("_save", session_save, METH_VARARGS),
    METHOD("_restore", session_restore, METH_VARARGS),
    METHOD("_remember", session_remember, METH_VARARGS),
    METHOD("_close", session_close, METH_NOARGS),
    {"cancel", (PyCFunction)session_cancel, METH_NOARGS,
     "cancel($self, /)\n--\n\nMakes every run that is in progress fail."},
    {"run", (PyCFunction)(void (*)(void))session_run, METH_FASTCALL | METH_KEYWORDS,
     "run($self, /, feeds=None, fetch=None)\n--\n\n"
     "Runs the model on `feeds`, a dict by input name, and returns a dict by output name.\n\n"
     "`fetch` names the values to return instead, and only what they need is run."},
    {0},
};

static PyType_Slot session_slots[] = {
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_dealloc, session_dealloc},
    {Py_tp_methods, session_methods},
    {0},
};
PyType_Spec session_spec = {"ophost._native.Session", sizeof(Session), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, session_slots};
