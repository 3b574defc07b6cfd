/* The way from the host into Python: errors, log lines, and the GIL on the host's threads. */
#include "native.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

PyObject *text_to_python(const char *text) {
    if (!text) Py_RETURN_NONE;
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

/* ---- The GIL ---- */

/* Asking for the GIL once the interpreter is gone crashes. So an atexit function refuses it to all
 * threads but its own, and waits for those that have already asked. */
static atomic_bool is_exiting;
static pthread_t exiting_thread;
static atomic_int entering_count;

bool interpreter_enter(PyGILState_STATE *out_state) {
    entering_count++;
    bool may_enter = !is_exiting || pthread_equal(exiting_thread, pthread_self());
    if (may_enter) *out_state = PyGILState_Ensure();
    entering_count--;
    return may_enter;
}

PyObject *interpreter_exiting(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    /* The wait has a limit because a forked child inherits the count without the threads. */
    enum { PATIENCE_MILLISECONDS = 500 };
    exiting_thread = pthread_self();
    is_exiting = true;
    for (int i = 0; entering_count && i < PATIENCE_MILLISECONDS; i++) WITHOUT_GIL(usleep(1000));
    Py_RETURN_NONE;
}

/* ---- Exceptions ---- */

PyObject *exception_take(void) {
    PyObject *type = NULL;
    PyObject *exception = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback) PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

void exception_restore(PyObject *exception) {
    if (!exception) return;
    PyObject *type = Py_NewRef((PyObject *)Py_TYPE(exception));
    PyErr_Restore(type, exception, PyException_GetTraceback(exception));
}

void exception_release(void *exception) {
    PyGILState_STATE state;
    if (!interpreter_enter(&state)) return;
    Py_DECREF((PyObject *)exception);
    PyGILState_Release(state);
}

/* Consumes `message`. */
static void raise_text(oph_code code, PyObject *message, PyObject *cause) {
    PyObject *error = PyObject_CallFunction(imports.error_for, "sN", oph_code_name(code), message);
    if (!error) return;
    if (cause) PyException_SetCause(error, Py_NewRef(cause));
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
}

void *raise_error(oph_error *error) {
    PyObject *cause = oph_error_cause(error, exception_release);
    /* KeyboardInterrupt and SystemExit are not failures, so they go on as they are. */
    if (cause && !PyErr_GivenExceptionMatches(cause, PyExc_Exception))
        exception_restore(Py_NewRef(cause));
    else
        raise_text(oph_error_code(error), text_to_python(oph_error_message(error)), cause);
    oph_error_release(error);
    return NULL;
}

void *raise_new(oph_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    raise_text(code, PyUnicode_FromFormatV(format, arguments), NULL);
    va_end(arguments);
    return NULL;
}

/* ---- The log ---- */

/* The host may log while it holds a lock, where waiting for the GIL could deadlock. So lines wait
 * here, newest first, until the next host call returns. */
struct line {
    struct line *next;
    int32_t level;
    char text[];
};

enum { WAITING_LINE_LIMIT = 10000 };
static _Atomic(struct line *) waiting_lines;
static atomic_int waiting_count;

void log_later(void *Py_UNUSED(user_data), int32_t level, const char *message) {
    size_t size = strlen(message) + 1;
    struct line *line = waiting_count < WAITING_LINE_LIMIT ? malloc(sizeof *line + size) : NULL;
    if (!line) return;
    waiting_count++;
    line->level = level;
    memcpy(line->text, message, size);
    line->next = waiting_lines;
    while (!atomic_compare_exchange_weak(&waiting_lines, &line->next, line)) continue;
}

static void flush_log(void) {
    struct line *oldest = NULL;
    for (struct line *line = atomic_exchange(&waiting_lines, NULL), *next; line; line = next) {
        next = line->next;
        line->next = oldest;
        oldest = line;
    }
    for (struct line *line = oldest, *next; line; line = next) {
        PyObject *result =
            PyObject_CallFunction(imports.log_line, "iN", line->level, text_to_python(line->text));
        if (!result) PyErr_WriteUnraisable(imports.log_line);
        Py_XDECREF(result);
        next = line->next;
        free(line);
        waiting_count--;
    }
}

bool succeeded(oph_error *error) {
    if (waiting_lines) flush_log();
    if (error) raise_error(error);
    return !error;
}
