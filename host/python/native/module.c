/* The module ophost._native: its types, and what it takes from Python. */
#include "native.h"

#define DEFINE_TYPE(name) PyTypeObject *name##_type;
NATIVE_TYPES(DEFINE_TYPE)

struct imports imports;

void *object_new(PyTypeObject *type) {
    return PyType_GenericAlloc(type, 0);
}

void object_free(void *object) {
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

static bool import(const char *module_name, const char *name, PyObject **out_object) {
    PyObject *module = PyImport_ImportModule(module_name);
    *out_object = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return *out_object != NULL;
}

static bool import_all(void) {
    return import("numpy", "ndarray", &imports.ndarray) &&
           import("numpy", "empty", &imports.empty) &&
           import("ophost._values.errors", "error_for", &imports.error_for) &&
           import("ophost._values.arrays", "from_strings", &imports.from_strings) &&
           import("ophost._values.types", "declare_element", &imports.declare_element) &&
           import("ophost._values.types", "to_dtype", &imports.to_dtype) &&
           import("ophost._values.types", "is_bfloat16", &imports.is_bfloat16) &&
           import("ophost._values.logging", "log_line", &imports.log_line);
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **out_type) {
    *out_type = (PyTypeObject *)PyType_FromSpec(spec);
    return *out_type && PyModule_AddType(module, *out_type) == 0;
}

static bool add_types(PyObject *module) {
#define ADD_TYPE(name) add_type(module, &name##_spec, &name##_type) &&
    return NATIVE_TYPES(ADD_TYPE) true;
}

static bool add_constants(PyObject *module) {
#define CONSTANT(name)                                                                             \
    { #name, OPH_##name }
    static const struct {
        const char *name;
        long value;
    } constants[] = {
        CONSTANT(ARGUMENT_OPTIONAL), CONSTANT(ARGUMENT_VARIADIC), CONSTANT(OP_LOADS_RESOURCE),
        CONSTANT(ATTRIBUTE_INT),     CONSTANT(ATTRIBUTE_FLOAT),   CONSTANT(ATTRIBUTE_STRING),
        CONSTANT(ATTRIBUTE_PATH),    CONSTANT(ATTRIBUTE_TENSOR),  CONSTANT(ATTRIBUTE_INTS),
        CONSTANT(ATTRIBUTE_FLOATS),  CONSTANT(ATTRIBUTE_STRINGS), CONSTANT(ATTRIBUTE_GRAPH),
        CONSTANT(OP_EFFECT),         CONSTANT(OP_HAS_STATE),      CONSTANT(ARGUMENT_MUTABLE),
        CONSTANT(VALUE_CONSTANT),    CONSTANT(VALUE_MUTABLE),     CONSTANT(STATE_SKIP_UNSAVABLE),
        CONSTANT(STATE_JOIN_SHARED), CONSTANT(OP_HAS_DEFINITION),
    };
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value)) return false;
    return PyModule_AddStringConstant(module, "VERSION", oph_version()) == 0;
}

/* Takes the Python class and functions that this module calls, but cannot import. */
static PyObject *connect(PyObject *Py_UNUSED(module), PyObject *arguments) {
    if (!PyArg_ParseTuple(arguments, "O!OO", &PyType_Type, &handle_type, &imports.convert,
                          &imports.from_device))
        return NULL;
    Py_INCREF(arguments); /* they last for good */
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {METHOD("connect", connect, METH_VARARGS),
                                  METHOD("exiting", interpreter_exiting, METH_NOARGS),
                                  METHOD("host_at", host_at, METH_O),
                                  METHOD("describe_capsule", dlpack_describe, METH_O),
                                  METHOD("relabel_bfloat16", dlpack_relabel_bfloat16, METH_O),
                                  METHOD("torch_function_type", torch_function_type, METH_VARARGS),
                                  {0}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "ophost._native",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    if (!import_all() || !arrays_init()) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && !(add_types(module) && add_constants(module))) Py_CLEAR(module);
    return module;
}
