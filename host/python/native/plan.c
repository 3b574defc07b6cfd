/* Plan: the one place that runs anything. The GIL guards its list of idle runners, so a run takes
 * no lock, and any number of threads or nested calls can use one plan. */
#include "native.h"

#include <unistd.h>

/* A smaller result is copied into an array of NumPy's own, which is quicker than wrapping it. */
enum { ADOPTED_FROM_BYTES = 16384 };

struct runner {
    struct runner *next;
    oph_runner *native;
    PyObject *interruption; /* what a signal handler raised during this run */
    struct recipe recipes[];
};

/* Python runs signal handlers on its main thread alone, so no other need wait for the GIL. */
static int32_t interrupted(void *user_data) {
    struct runner *runner = user_data;
    PyGILState_STATE state;
    if (!runner->interruption && gettid() == getpid() && interpreter_enter(&state)) {
        if (PyErr_CheckSignals() != 0) runner->interruption = exception_take();
        PyGILState_Release(state);
    }
    return runner->interruption != NULL;
}

static struct runner *create_runner(Plan *plan) {
    struct runner *runner =
        PyMem_Calloc(1, sizeof *runner + (size_t)plan->output_count * sizeof *runner->recipes);
    if (!runner) return (void *)PyErr_NoMemory();
    oph_runner_options options = {
        .size = sizeof options, .interrupted = interrupted, .user_data = runner};
    struct scratch scratch = {0};
    if (!plan->is_full_run) {
        options.output_names = names_from_python(&scratch, plan->names);
        options.output_count = plan->output_count;
    }
    if (plan->is_full_run || options.output_names) {
        oph_error *error = NULL;
        WITHOUT_GIL(error = oph_runner_create(plan->session, &options, &runner->native));
        succeeded(error);
    }
    scratch_free(&scratch);
    if (runner->native) return runner;
    PyMem_Free(runner);
    return NULL;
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
    plan->is_full_run = !names;
    plan->names = names ? Py_NewRef(names) : output_names(oph_session_describe(session));
    if (plan->names) {
        plan->output_count = PyTuple_Size(plan->names);
        plan->idle = create_runner(plan);
    }
    if (!plan->idle) Py_CLEAR(plan);
    return plan;
}

static void plan_dealloc(Plan *plan) {
    for (struct runner *runner = plan->idle, *next; runner; runner = next) {
        next = runner->next;
        WITHOUT_GIL(oph_runner_release(runner->native));
        for (Py_ssize_t i = 0; i < plan->output_count; i++)
            Py_XDECREF(runner->recipes[i].arguments);
        PyMem_Free(runner);
    }
    WITHOUT_GIL(oph_session_release(plan->session));
    Py_XDECREF(plan->names);
    Py_DECREF((PyObject *)plan->host);
    object_free(plan);
}

static oph_error *bind_and_run(oph_runner *runner, const struct arguments *arguments,
                               bool skip_absent) {
    int64_t index = 0;
    for (int64_t i = 0; i < arguments->count; i++) {
        const oph_tensor *tensor = &arguments->items[i].tensor;
        if (!tensor->dtype && skip_absent) continue;
        oph_error *error = oph_runner_bind_input(runner, index++, tensor->dtype ? tensor : NULL);
        if (error) return error;
    }
    return oph_runner_run(runner);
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

static PyObject *take_output(Plan *plan, struct runner *runner, int64_t index,
                             const struct arguments *arguments) {
    const oph_tensor *tensor = oph_runner_output(runner->native, index);
    bool is_handle = tensor->dtype == OPH_HANDLE;
    bool is_on_device = tensor->device_type > OPH_DEVICE_CPU;
    if (!is_handle && !is_on_device &&
        (tensor->dtype == OPH_STRING || oph_bytes(tensor) < ADOPTED_FROM_BYTES))
        return array_copy(plan->host, tensor, &runner->recipes[index]);
    oph_value *value = NULL;
    if (!succeeded(oph_runner_take_output(runner->native, index, &value))) return NULL;
    if (is_on_device)
        return PyObject_CallFunction(imports.from_device, "N", value_wrap(plan->host, value));
    return is_handle ? take_handle(plan, value, arguments) : array_adopt(plan->host, value);
}

static PyObject *run_on(Plan *plan, struct runner *runner, const struct arguments *arguments,
                        bool skip_absent) {
    oph_error *error = NULL;
    WITHOUT_GIL(error = bind_and_run(runner->native, arguments, skip_absent));
    if (runner->interruption) {
        oph_error_release(error);
        exception_restore(runner->interruption);
        runner->interruption = NULL;
        return NULL;
    }
    PyObject *outputs = succeeded(error) ? PyTuple_New(plan->output_count) : NULL;
    for (Py_ssize_t i = 0; outputs && i < plan->output_count; i++) {
        PyObject *output = take_output(plan, runner, i, arguments);
        if (!output || PyTuple_SetItem(outputs, i, output) != 0) Py_CLEAR(outputs);
    }
    return outputs;
}

PyObject *plan_run(Plan *plan, const struct arguments *arguments, bool skip_absent) {
    struct runner *runner = plan->idle;
    if (runner)
        plan->idle = runner->next;
    else
        runner = create_runner(plan);
    if (!runner) return NULL;
    PyObject *outputs = run_on(plan, runner, arguments, skip_absent);
    runner->next = plan->idle;
    plan->idle = runner;
    return outputs;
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
