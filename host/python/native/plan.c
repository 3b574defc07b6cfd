/* Plan: the one place that runs anything. It turns the outputs of the host's caller into arrays. */
#include "native.h"

#include <unistd.h>

/* A smaller result is copied into an array of NumPy's own, which is quicker than wrapping it. */
enum { ADOPTED_FROM_BYTES = 16384 };

/* One run, for the caller's callbacks. */
struct run {
    Plan *plan;
    const struct arguments *arguments;
    PyThreadState *thread;  /* saved while the run does not hold the GIL */
    PyObject *interruption; /* what a signal handler raised */
    PyObject *outputs;
};

/* Python runs signal handlers on its main thread alone, so no other need wait for the GIL. */
static int32_t interrupted(void *user_data) {
    struct run *run = user_data;
    PyGILState_STATE state;
    if (!run->interruption && gettid() == getpid() && interpreter_enter(&state)) {
        if (PyErr_CheckSignals() != 0) run->interruption = exception_take();
        PyGILState_Release(state);
    }
    return run->interruption != NULL;
}

/* A handle that only passed through stays the same object, and so keeps its origin. */
static PyObject *take_handle(Plan *plan, oph_value *value, const struct arguments *arguments) {
    for (int64_t i = 0; i < arguments->count; i++) {
        const struct argument *argument = &arguments->items[i];
        if (argument->handle &&
            tensor_resource(&argument->tensor) == tensor_resource(oph_value_tensor(value))) {
            oph_value_release(value);
            return Py_NewRef((PyObject *)argument->handle);
        }
    }
    return value_wrap(plan->host, value);
}

static PyObject *take_output(Plan *plan, oph_runner *runner, int64_t index,
                             const struct arguments *arguments) {
    const oph_tensor *tensor = oph_runner_output(runner, index);
    bool is_handle = tensor->dtype == OPH_HANDLE;
    bool is_on_device = tensor->device_type > OPH_DEVICE_CPU;
    if (!is_handle && !is_on_device &&
        (tensor->dtype == OPH_STRING || oph_bytes(tensor) < ADOPTED_FROM_BYTES))
        return array_copy(plan->host, tensor, &plan->recipes[index]);
    oph_value *value = NULL;
    if (!succeeded(oph_runner_take_output(runner, index, &value))) return NULL;
    if (is_on_device)
        return PyObject_CallFunction(imports.from_device, "N", value_wrap(plan->host, value));
    return is_handle ? take_handle(plan, value, arguments) : array_adopt(plan->host, value);
}

/* Takes the GIL, and keeps it: the caller does nothing afterwards that waits. */
static void receive(void *user_data, oph_runner *runner) {
    struct run *run = user_data;
    PyEval_RestoreThread(run->thread);
    run->thread = NULL;
    if (run->interruption) return;
    succeeded(NULL);
    run->outputs = PyTuple_New(run->plan->output_count);
    for (Py_ssize_t i = 0; run->outputs && i < run->plan->output_count; i++) {
        PyObject *output = take_output(run->plan, runner, i, run->arguments);
        if (!output || PyTuple_SetItem(run->outputs, i, output) != 0) Py_CLEAR(run->outputs);
    }
}

static bool create_caller(Plan *plan, bool is_full_run) {
    oph_caller_options options = {
        .size = sizeof options, .interrupted = interrupted, .receive = receive};
    struct scratch scratch = {0};
    if (!is_full_run) {
        options.output_names = names_from_python(&scratch, plan->names);
        options.output_count = plan->output_count;
    }
    if (is_full_run || options.output_names) {
        oph_error *error = NULL;
        WITHOUT_GIL(error = oph_caller_create(plan->session, &options, &plan->caller));
        succeeded(error);
    }
    scratch_free(&scratch);
    return plan->caller != NULL;
}

static PyObject *output_names(const oph_graph_info *info) {
    PyObject *names = PyTuple_New(info->output_count);
    for (int64_t i = 0; names && i < info->output_count; i++) {
        PyObject *name = text_to_python(info->outputs[i]->name);
        if (name) PyUnicode_InternInPlace(&name);
        if (!name || PyTuple_SetItem(names, i, name) != 0) Py_CLEAR(names);
    }
    return names;
}

Plan *plan_create(Host *host, oph_session *session, PyObject *names) {
    Plan *plan = object_new(plan_type);
    if (!plan) return NULL;
    oph_session_retain(session);
    plan->session = session;
    plan->host = (Host *)Py_NewRef((PyObject *)host);
    plan->names = names ? Py_NewRef(names) : output_names(oph_session_describe(session));
    if (plan->names) {
        plan->output_count = PyTuple_Size(plan->names);
        plan->recipes = PyMem_Calloc((size_t)plan->output_count + 1, sizeof *plan->recipes);
        if (!plan->recipes) PyErr_NoMemory();
    }
    if (!plan->recipes || !create_caller(plan, !names)) Py_CLEAR(plan);
    return plan;
}

static void plan_dealloc(Plan *plan) {
    WITHOUT_GIL(oph_caller_release(plan->caller); oph_session_release(plan->session));
    for (Py_ssize_t i = 0; plan->recipes && i < plan->output_count; i++)
        Py_XDECREF(plan->recipes[i].arguments);
    PyMem_Free(plan->recipes);
    Py_XDECREF(plan->names);
    Py_DECREF((PyObject *)plan->host);
    object_free(plan);
}

/* The host's advice for a node's lost state names a session, which a direct call does not show. */
static void raise_direct_error(oph_error *error) {
    const char *message = oph_error_message(error);
    const char *advice = strstr(message, "create the session again");
    if (oph_error_code(error) != OPH_STATE_LOST || !advice) {
        succeeded(error);
        return;
    }
    succeeded(NULL);
    PyObject *start = PyUnicode_DecodeUTF8(message, advice - message, "backslashreplace");
    if (start)
        raise_new(OPH_STATE_LOST,
                  "%Uto start anew, call forget_calls() on its host, as in "
                  "ophost.default_host().forget_calls()",
                  start);
    Py_XDECREF(start);
    oph_error_release(error);
}

PyObject *plan_run(Plan *plan, const struct arguments *arguments, bool is_direct) {
    int64_t count = 0;
    for (int64_t i = 0; i < arguments->count; i++) {
        const oph_tensor *tensor = &arguments->items[i].tensor;
        if (tensor->dtype || !is_direct) arguments->views[count++] = tensor->dtype ? tensor : NULL;
    }
    struct run run = {.plan = plan, .arguments = arguments, .thread = PyEval_SaveThread()};
    oph_error *error = oph_caller_call(plan->caller, arguments->views, count, NULL, 0, &run);
    if (run.thread) PyEval_RestoreThread(run.thread);
    if (run.interruption) {
        oph_error_release(error);
        exception_restore(run.interruption);
    } else if (error && is_direct) {
        raise_direct_error(error);
    } else if (error) {
        succeeded(error);
    }
    return run.outputs;
}

PyObject *plan_call(Plan *plan, const struct arguments *arguments) {
    PyObject *outputs = plan_run(plan, arguments, true);
    if (!outputs || (plan->output_count && !plan->is_single)) return outputs;
    PyObject *result = Py_NewRef(plan->output_count ? PyTuple_GetItem(outputs, 0) : Py_None);
    Py_DECREF(outputs);
    return result;
}

static PyObject *plan_call_method(Plan *plan, PyObject *const *inputs, Py_ssize_t count) {
    struct arguments arguments;
    if (!arguments_init(&arguments, count)) return NULL;
    bool is_ready = true;
    for (Py_ssize_t i = 0; is_ready && i < count; i++)
        is_ready = inputs[i] == Py_None || argument_convert(&arguments.items[i], plan->host,
                                                            inputs[i], OPH_DTYPE_UNKNOWN, NULL);
    PyObject *result = is_ready ? plan_call(plan, &arguments) : NULL;
    arguments_release(&arguments);
    return result;
}

static PyMethodDef plan_methods[] = {METHOD("call", plan_call_method, METH_FASTCALL), {0}};

static PyType_Slot plan_slots[] = {
    {Py_tp_dealloc, plan_dealloc}, {Py_tp_methods, plan_methods}, {0}};
PyType_Spec plan_spec = {"ophost._native.Plan", sizeof(Plan), 0, MADE_IN_C, plan_slots};
