/* What the files of the ophost._native extension share. ophost/_native.pyi is its Python face.
 *
 * Two rules keep it free of deadlocks and leaks. The GIL is released around every host call that
 * can wait or run a plugin's code, because a kernel may be waiting for the GIL. And no object here
 * but a Kernel refers to anything of the user's, so no other needs the garbage collector. */
#ifndef OPHOST_PYTHON_NATIVE_H
#define OPHOST_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030B0000 /* the first stable ABI with the buffer protocol */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <uninstalled/host_private.h>

#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved_state = PyEval_SaveThread();                                          \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_state);                                                         \
    } while (0)

/* A function of any calling convention, as PyMethodDef wants it. */
#define METHOD(name, function, flags)                                                              \
    { (name), (PyCFunction)(void (*)(void))(function), (flags), NULL }

/* The flags of a type whose instances only C code makes. */
#define MADE_IN_C (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION)

/* ---- module.c ---- */

/* X(name): each has a PyType_Spec name_spec in its own file. */
#define NATIVE_TYPES(X)                                                                            \
    X(host) X(library) X(graph) X(value) X(handle) X(parameter) X(plan) X(session) X(op) X(kernel)

#define DECLARE_TYPE(name)                                                                         \
    extern PyType_Spec name##_spec;                                                                \
    extern PyTypeObject *name##_type;
NATIVE_TYPES(DECLARE_TYPE)
#undef DECLARE_TYPE

/* Looked up once, when the module is imported, or given to `connect`. */
extern struct imports {
    PyObject *ndarray, *empty;                          /* numpy */
    PyObject *error_for, *from_strings, *log_line;      /* ophost._values */
    PyObject *declare_element, *to_dtype, *is_bfloat16; /* ophost._values.types */
    PyObject *convert, *from_device;                    /* ophost._runtime */
} imports;

/* A zeroed instance, and the last step of its deallocator. */
void *object_new(PyTypeObject *type);
void object_free(void *object);

/* ---- interpreter.c ---- */

/* Raise an ophost.Error, and return NULL. The first consumes `error`. */
void *raise_error(oph_error *error);
void *raise_new(oph_code code, const char *format, ...); /* as PyUnicode_FromFormat */

/* Ends a host call: passes on what was logged, and gives false, with `error` raised, if it is set.
 */
bool succeeded(oph_error *error);

/* Takes the exception that is being raised, with its traceback; and raises it again. */
PyObject *exception_take(void);
void exception_restore(PyObject *exception);

/* The `release` of an error's cause that is a Python exception. [any thread] */
void exception_release(void *exception);

/* Takes the GIL on any thread, unless the interpreter is exiting. */
bool interpreter_enter(PyGILState_STATE *out_state);
PyObject *interpreter_exiting(PyObject *module, PyObject *unused);

/* The host's logger. [any thread] */
void log_later(void *user_data, int32_t level, const char *message);

/* Decodes text of the host's, whatever bytes it holds. NULL gives None. */
PyObject *text_to_python(const char *text);

/* ---- host.c ---- */

typedef struct {
    PyObject ob_base;
    oph_host *native;
} Host;

PyObject *library_wrap(oph_library *library); /* retains it */

/* The bridges' host, which Python knows only by its address. The object lasts for good. */
PyObject *host_at(PyObject *module, PyObject *address);

/* ---- values.c ---- */

/* Also the layout of a Handle. */
typedef struct {
    PyObject ob_base;
    oph_value *native;
    Host *host;
    PyObject *origin; /* of a handle: the node that loads it, or NULL */
} Value;

typedef struct {
    PyObject ob_base;
    oph_parameter *native;
    Host *host;
} Parameter;

/* Consumes `native`, and gives a Value or a Handle. */
PyObject *value_wrap(Host *host, oph_value *native);

/* Consumes a uint8 vector, and gives `bytes`. */
PyObject *bytes_adopt(oph_value *vector);

static inline oph_resource *tensor_resource(const oph_tensor *tensor) {
    return *(oph_resource *const *)tensor->data;
}

/* ---- arguments.c ---- */

/* A tensor that is borrowed from a Python object. It must not be moved. */
struct argument {
    oph_tensor tensor; /* its dtype is zero if the argument is absent */
    Py_buffer buffer;
    Value *handle;
    PyObject *owner; /* a PyTorch tensor, or the capsule of a tensor on a device */
    oph_value *strings;
    int64_t shape[OPH_MAX_RANK];
    int64_t strides[OPH_MAX_RANK];
};

enum { FEW_ARGUMENTS = 6 };

struct arguments {
    struct argument *items;
    const oph_tensor **views; /* room for a pointer to each */
    int64_t count;
    struct argument few[FEW_ARGUMENTS];
    const oph_tensor *few_views[FEW_ARGUMENTS];
};

/* Makes `count` absent arguments. After success, release them. */
bool arguments_init(struct arguments *arguments, int64_t count);
void arguments_release(struct arguments *arguments);

/* Borrows a handle, or an ndarray or PyTorch tensor that needs no conversion. For anything else it
 * gives false and leaves the argument absent, with no exception. */
bool argument_view(struct argument *argument, Host *host, PyObject *object);

/* Borrows or converts anything, as `dtype` unless that is zero. `name` is for messages. */
bool argument_convert(struct argument *argument, Host *host, PyObject *object, oph_dtype dtype,
                      PyObject *name);
void argument_release(struct argument *argument);

/* ---- arrays.c ---- */

/* The arguments of the last call to numpy.empty, kept since making them costs as much again. */
struct recipe {
    PyObject *arguments;
    oph_dtype dtype;
    int32_t rank;
    int64_t shape[OPH_MAX_RANK];
};

bool arrays_init(void);
PyObject *shape_to_python(int32_t rank, const int64_t *shape);

/* A new array, or Handle, with the contents of a dense tensor. `recipe` may be NULL. */
PyObject *array_copy(Host *host, const oph_tensor *tensor, struct recipe *recipe);

/* Consumes a numeric value, and gives an array over its memory. */
PyObject *array_adopt(Host *host, oph_value *value);

/* ---- dlpack.c ---- */

/* The dense tensor in a capsule, which lasts as long as the capsule; or false with an exception. */
bool dlpack_view(PyObject *capsule, oph_tensor *out_tensor);
/* Makes a capsule of bfloat16 one of uint16, which NumPy can take, and says whether it did. */
PyObject *dlpack_relabel_bfloat16(PyObject *module, PyObject *capsule);
PyObject *dlpack_describe(PyObject *module, PyObject *capsule);
PyObject *dlpack_export(oph_value *value, bool is_versioned); /* retains the value */

/* ---- torch_tensor.c ---- */

/* Borrows a torch.Tensor whose memory, on the host, is all that there is to it. For anything else
 * it gives false and leaves the argument as it was, with no exception. */
bool torch_tensor_view(struct argument *argument, PyObject *object);

/* ---- torch_function.c ---- */

/* Derives the type of the PyTorch bridge's functions from a Python class, once. */
PyObject *torch_function_type(PyObject *module, PyObject *arguments);

/* ---- describe.c: the host's descriptions, as dicts and tuples ---- */

PyObject *describe_attributes(Host *host, const oph_attribute *const *attributes, int64_t count);
PyObject *describe_library(const oph_library_info *info);
PyObject *describe_graph(Host *host, const oph_graph_info *info);
PyObject *describe_ledger(const oph_ledger_info *info);

/* ---- nodes.c: tuples, as the host's structs ---- */

/* Memory that lasts while the structs are used. They also point into the tuples. */
struct scratch {
    struct block *blocks;
};
void *scratch_allocate(struct scratch *scratch, Py_ssize_t count, size_t item_size); /* zeroed */
void scratch_free(struct scratch *scratch);

/* These give NULL with an exception. */
const char **names_from_python(struct scratch *scratch, PyObject *names);
const oph_type *type_from_python(struct scratch *scratch, PyObject *type);
const oph_node *node_from_python(struct scratch *scratch, PyObject *node);

/* ---- graph.c ---- */

typedef struct {
    PyObject ob_base;
    oph_graph *native;
    Host *host;
} Graph;

PyObject *graph_wrap(Host *host, oph_graph *native); /* consumes it */

/* ---- plan.c ---- */

/* A session, and a caller for some values to fetch from it. Any number of threads may use it. */
typedef struct {
    PyObject ob_base;
    Host *host;
    oph_session *session;
    oph_caller *caller;
    PyObject *names; /* a tuple */
    Py_ssize_t output_count;
    bool is_single;         /* in a direct call: the result is not a tuple */
    struct recipe *recipes; /* for each output; guarded by the GIL */
} Plan;

/* Retains the session. With NULL `names`, the plan is a full run. */
Plan *plan_create(Host *host, oph_session *session, PyObject *names);

/* Gives the outputs as a tuple. Argument i is the session's input i, except that in a
 * direct call the absent ones are not counted. */
PyObject *plan_run(Plan *plan, const struct arguments *arguments, bool is_direct);

/* The result of a direct call: None, one value or a tuple. */
PyObject *plan_call(Plan *plan, const struct arguments *arguments);

/* ---- kernel.c ---- */

/* Makes `op` call the Kernel. The op must then be registered, which releases its user data. */
void kernel_attach(PyObject *kernel, oph_op *op);

#endif
