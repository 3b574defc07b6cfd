/* The function of a PyTorch operator: a plain eager call of it executes no Python code.
 *
 * Its type derives from a Python class, whose `__call__` can serve every call, and is what Dynamo
 * traces. The interpreter prefers the vectorcall here, which passes on all that it is unsure of. */
#include "native.h"

#include <structmember.h>

#include "../../bridges/torch/eager.h"

/* Vectorcall joined the stable ABI in Python 3.12, just as 3.11 has it. */
#define HAVE_VECTORCALL (1UL << 11)
#define ARGUMENT_COUNT(flagged) ((Py_ssize_t)((flagged) & (SIZE_MAX >> 1)))

/* It follows the fields of the Python class. A function lasts for good, and so does all of this. */
struct function {
    PyObject *(*vectorcall)(PyObject *, PyObject *const *, size_t, PyObject *);
    const bridge_op *op;
    struct cache *cache;
    bool has_effect;
    bool has_list;          /* its last input is variadic */
    int64_t result_count;   /* of the outputs that it has */
    const bool *has_output; /* by output */
    PyObject **keywords;    /* interned: those of the inputs, then the attributes, then `out` */
    PyObject *general;      /* what `__call__` calls */
    PyObject *store;        /* takes results and `out`, for those that did not fit it */
};

/* A variable of a module of PyTorch's, and its value while a feature is not in use. */
struct flag {
    PyObject *globals, *name, *idle;
};

static struct {
    const struct eager *eager;
    Py_ssize_t offset; /* of a struct function in its object */
    PyObject *tensor_type, *parameter_type;
    struct flag dual_level, fx_tracing;
} torch;

static struct function *function_of(PyObject *self) {
    return (struct function *)((char *)self + torch.offset);
}

static bool is_idle(const struct flag *flag) {
    return PyDict_GetItemWithError(flag->globals, flag->name) == flag->idle;
}

/* ---- Reading the arguments. Each function says whether they are of the kinds that it knows. ----
 */

struct attribute {
    oph_attribute base;
    union {
        int64_t integer;
        float real;
        oph_string string;
    };
};

struct call {
    PyObject *out; /* NULL if there is none */
    bool has_input[BRIDGE_MAX_FORMALS];
    const oph_attribute *attribute_list[BRIDGE_MAX_FORMALS];
    struct eager_call eager;
    struct attribute attributes[BRIDGE_MAX_FORMALS];
};

/* The at::Tensor is the first field of its object, as oph_torch_learn_eager has checked. */
static AtenTensorHandle tensor_in(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    bool is_plain = type == torch.tensor_type || type == torch.parameter_type;
    return is_plain ? (AtenTensorHandle)(object + 1) : NULL;
}

static bool read_input(struct call *call, int64_t position, PyObject *value, bool may_be_absent) {
    call->has_input[position] = value && value != Py_None;
    if (!call->has_input[position]) return may_be_absent;
    return (call->eager.inputs[position] = tensor_in(value)) != NULL;
}

static bool read_attribute(struct attribute *item, const oph_attribute_info *formal,
                           PyObject *value) {
    item->base = (oph_attribute){
        .size = sizeof item->base, .name = formal->name, .kind = formal->kind, .count = 1};
    if (formal->kind == OPH_ATTRIBUTE_STRING && PyUnicode_CheckExact(value)) {
        Py_ssize_t length = 0;
        item->string.data = PyUnicode_AsUTF8AndSize(value, &length);
        item->string.length = length;
        item->base.strings = &item->string;
        if (!item->string.data) PyErr_Clear();
        return item->string.data != NULL;
    }
    if (formal->kind == OPH_ATTRIBUTE_FLOAT && PyFloat_CheckExact(value)) {
        item->real = (float)PyFloat_AsDouble(value);
        item->base.floats = &item->real;
        return true;
    }
    if (!PyLong_CheckExact(value)) return false;
    int overflow = 0;
    int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (formal->kind == OPH_ATTRIBUTE_INT) {
        item->integer = integer;
        item->base.ints = &item->integer;
    } else {
        item->real = (float)(double)integer; /* as it is rounded on its way through a stack */
        item->base.floats = &item->real;
    }
    return !overflow && (formal->kind == OPH_ATTRIBUTE_INT || formal->kind == OPH_ATTRIBUTE_FLOAT);
}

static bool read_out(const struct function *function, struct call *call, PyObject *out) {
    call->eager.has_out = out && out != Py_None;
    call->out = call->eager.has_out ? out : NULL;
    if (!call->out) return true;
    bool is_single = function->result_count == 1;
    if (!is_single && !(PyTuple_CheckExact(out) && PyTuple_Size(out) == function->result_count))
        return false;
    for (int64_t i = 0, index = 0; i < call->eager.spec.output_count; i++)
        if (function->has_output[i] &&
            !(call->eager.out[i] = tensor_in(is_single ? out : PyTuple_GetItem(out, index++))))
            return false;
    return true;
}

/* The keyword arguments of a call. */
struct keywords {
    PyObject *const *values;
    PyObject *names[BRIDGE_MAX_FORMALS];
    Py_ssize_t count, taken;
};

static PyObject *take(struct keywords *keywords, const PyObject *name) {
    for (Py_ssize_t i = 0; i < keywords->count; i++) {
        if (keywords->names[i] != name) continue;
        keywords->taken++;
        return keywords->values[i];
    }
    return NULL;
}

static bool read_inputs(const struct function *function, struct call *call,
                        PyObject *const *arguments, Py_ssize_t count, struct keywords *keywords) {
    const oph_op_info *op = function->op->info;
    if (function->has_list ? count < op->input_count || count > BRIDGE_MAX_FORMALS
                           : count > op->input_count)
        return false;
    call->eager.spec.input_count = function->has_list ? count : op->input_count;
    for (int64_t i = 0; i < call->eager.spec.input_count; i++) {
        PyObject *value = i < count ? arguments[i] : take(keywords, function->keywords[i]);
        bool may_be_absent = !(function->has_list && i >= op->input_count - 1) &&
                             op->inputs[i]->flags & OPH_ARGUMENT_OPTIONAL;
        if (!read_input(call, i, value, may_be_absent)) return false;
    }
    return true;
}

/* They are listed as the operator's kernel lists them, so that both find the same node. */
static bool read_attributes(const struct function *function, struct call *call,
                            struct keywords *keywords) {
    const oph_op_info *op = function->op->info;
    int64_t *count = &call->eager.spec.attribute_count;
    for (int64_t i = 0; i < op->attribute_count; i++) {
        PyObject *value = take(keywords, function->keywords[op->input_count + i]);
        if (!value || value == Py_None) {
            if (op->attributes[i]->flags & OPH_ARGUMENT_OPTIONAL) continue;
            return false;
        }
        if (!read_attribute(&call->attributes[*count], op->attributes[i], value)) return false;
        call->attribute_list[*count] = &call->attributes[*count].base;
        ++*count;
    }
    return true;
}

static bool read_call(const struct function *function, struct call *call,
                      PyObject *const *arguments, Py_ssize_t count, PyObject *names) {
    const oph_op_info *op = function->op->info;
    struct keywords keywords;
    keywords.values = arguments + count;
    keywords.count = names ? Py_SIZE(names) : 0;
    keywords.taken = 0;
    if (keywords.count > BRIDGE_MAX_FORMALS) return false;
    for (Py_ssize_t i = 0; i < keywords.count; i++) keywords.names[i] = PyTuple_GetItem(names, i);
    call->eager.cache = function->cache;
    call->eager.spec = (bridge_node_spec){.op = function->op,
                                          .has_input = call->has_input,
                                          .output_count = op->output_count,
                                          .has_output = function->has_output,
                                          .attributes = call->attribute_list,
                                          .flags = BRIDGE_CALLER_ENDS_IDS};
    PyObject *out = take(&keywords, function->keywords[op->input_count + op->attribute_count]);
    return read_inputs(function, call, arguments, count, &keywords) &&
           read_attributes(function, call, &keywords) && read_out(function, call, out) &&
           keywords.taken == keywords.count;
}

/* ---- A call ---- */

/* A tuple, which has None for each result that is in `out` already. */
static PyObject *wrap_results(const struct function *function, const struct eager_call *call) {
    PyObject *tuple = PyTuple_New(function->result_count);
    for (int64_t i = 0, index = 0; i < call->spec.output_count; i++) {
        if (!function->has_output[i]) continue;
        AtenTensorHandle result = call->results[i];
        PyObject *item = result ? torch.eager->wrap(result) : Py_NewRef(Py_None);
        if (!tuple)
            Py_XDECREF(item);
        else if (!item || PyTuple_SetItem(tuple, index++, item) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *present(const struct function *function, const struct call *call) {
    AtenTensorHandle last = NULL;
    for (int64_t i = 0; i < call->eager.spec.output_count; i++)
        if (call->eager.results[i]) last = call->eager.results[i];
    if (call->out && !last) return Py_NewRef(call->out);
    if (!call->out && function->result_count == 1) return torch.eager->wrap(last);
    PyObject *results = wrap_results(function, &call->eager);
    if (!call->out || !results) return results;
    return PyObject_CallFunction(function->store, "NO", results, call->out);
}

static PyObject *call_general(const struct function *function, PyObject *const *arguments,
                              Py_ssize_t count, PyObject *names) {
    PyObject *tuple = PyTuple_New(count);
    PyObject *keywords = names ? PyDict_New() : NULL;
    bool is_ready = tuple && (keywords || !names);
    for (Py_ssize_t i = 0; is_ready && i < count; i++)
        is_ready = PyTuple_SetItem(tuple, i, Py_NewRef(arguments[i])) == 0;
    for (Py_ssize_t i = 0; is_ready && names && i < Py_SIZE(names); i++)
        is_ready = PyDict_SetItem(keywords, PyTuple_GetItem(names, i), arguments[count + i]) == 0;
    PyObject *result = is_ready ? PyObject_Call(function->general, tuple, keywords) : NULL;
    Py_XDECREF(keywords);
    Py_XDECREF(tuple);
    return result;
}

static PyObject *vectorcall(PyObject *self, PyObject *const *arguments, size_t flagged_count,
                            PyObject *names) {
    const struct function *function = function_of(self);
    Py_ssize_t count = ARGUMENT_COUNT(flagged_count);
    struct call call;
    /* torch.fx sets no dispatch key, and must record an effect even if no argument is a proxy. */
    if (!read_call(function, &call, arguments, count, names) || !torch.eager->admit(&call.eager) ||
        (call.eager.may_have_tangent && !is_idle(&torch.dual_level)) ||
        (function->has_effect && !is_idle(&torch.fx_tracing)))
        return call_general(function, arguments, count, names);
    bridge_error *error = NULL;
    WITHOUT_GIL(error = torch.eager->run(&call.eager));
    if (!error) return present(function, &call);
    /* As from the dispatcher. */
    PyObject *message = text_to_python(error->message);
    torch.eager->release_error(error);
    if (message) PyErr_SetObject(PyExc_RuntimeError, message);
    Py_XDECREF(message);
    return NULL;
}

/* ---- Setting up ---- */

static PyObject *function_enable(PyObject *self, PyObject *arguments) {
    struct function *function = function_of(self);
    unsigned long long plugin = 0;
    Py_ssize_t index = 0;
    PyObject *keywords = NULL;
    const char *has_output = NULL;
    Py_ssize_t output_count = 0;
    int has_effect = 0;
    if (!PyArg_ParseTuple(arguments, "KnO!y#pOO", &plugin, &index, &PyTuple_Type, &keywords,
                          &has_output, &output_count, &has_effect, &function->general,
                          &function->store))
        return NULL;
    if (!(function->keywords = PyMem_New(PyObject *, Py_SIZE(keywords)))) return PyErr_NoMemory();
    Py_INCREF(arguments);
    for (Py_ssize_t i = 0; i < Py_SIZE(keywords); i++) {
        function->keywords[i] = Py_NewRef(PyTuple_GetItem(keywords, i));
        PyUnicode_InternInPlace(&function->keywords[i]);
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    function->op = &((const bridge_plugin *)plugin)->ops[index];
    function->cache = torch.eager->cache_of(function->op);
    const oph_op_info *op = function->op->info;
    function->has_effect = has_effect;
    function->has_list =
        op->input_count && op->inputs[op->input_count - 1]->flags & OPH_ARGUMENT_VARIADIC;
    function->has_output = (const bool *)has_output;
    for (Py_ssize_t i = 0; i < output_count; i++) function->result_count += has_output[i];
    if (function->cache) function->vectorcall = vectorcall;
    Py_RETURN_NONE;
}

/* The type got a `__call__` for its slot, which hides the Python one that the slot looks up and
 * Dynamo traces. From Python 3.12 on, deleting it as an attribute would turn the vectorcall off. */
static bool uncover_base_call(PyObject *type) {
    PyObject *attributes = PyObject_GenericGetDict(type, NULL);
    bool is_deleted = attributes && PyDict_DelItemString(attributes, "__call__") == 0;
    Py_XDECREF(attributes);
    if (is_deleted) PyType_Modified((PyTypeObject *)type);
    return is_deleted;
}

PyObject *torch_function_type(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *base = NULL;
    unsigned long long eager = 0;
    struct flag *level = &torch.dual_level;
    struct flag *tracing = &torch.fx_tracing;
    if (!PyArg_ParseTuple(arguments, "OnKOO(OOO)(OOO)", &base, &torch.offset, &eager,
                          &torch.tensor_type, &torch.parameter_type, &level->globals, &level->name,
                          &level->idle, &tracing->globals, &tracing->name, &tracing->idle))
        return NULL;
    Py_INCREF(arguments);                      /* they last for good */
    torch.eager = (const struct eager *)eager; /* NOLINT(performance-no-int-to-ptr) */
    static PyMethodDef methods[] = {METHOD("_enable", function_enable, METH_VARARGS), {0}};
    PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, torch.offset, READONLY, NULL},
                             {0}};
    /* A type with a vectorcall must name its own tp_call; it may not wait to inherit one. */
    PyType_Slot slots[] = {{Py_tp_members, members},
                           {Py_tp_methods, methods},
                           {Py_tp_call, PyType_GetSlot((PyTypeObject *)base, Py_tp_call)},
                           {0}};
    PyType_Spec spec = {"ophost.torch.Function", (int)(torch.offset + sizeof(struct function)), 0,
                        Py_TPFLAGS_DEFAULT | HAVE_VECTORCALL, slots};
    PyObject *type = PyType_FromSpecWithBases(&spec, base);
    if (type && !uncover_base_call(type)) Py_CLEAR(type);
    return type;
}
