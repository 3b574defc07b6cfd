/* The host's descriptions as plain Python data, which the package turns into its own classes. */
#include "native.h"

/* Sets `result` to a tuple of `item`, which is evaluated for each `i` below `count`. */
#define COLLECT(result, count, item)                                                               \
    PyObject *result = PyTuple_New(count); /* NOLINT(*-macro-parentheses) */                       \
    for (int64_t i = 0; (result) && i < (count); i++) {                                            \
        PyObject *collected = (item);                                                              \
        if (!collected || PyTuple_SetItem(result, i, collected) != 0) Py_CLEAR(result);            \
    }                                                                                              \
    if (!(result)) return NULL

static PyObject *describe_texts(const char *const *texts, int64_t count) {
    if (count < 0) Py_RETURN_NONE;
    COLLECT(result, count, text_to_python(texts[i]));
    return result;
}

static PyObject *describe_dim(const oph_type *type, int64_t axis) {
    if (type->dims[axis] >= 0) return PyLong_FromLongLong(type->dims[axis]);
    return text_to_python(type->dim_names ? type->dim_names[axis] : NULL);
}

static PyObject *describe_shape(const oph_type *type) {
    if (type->rank < 0) Py_RETURN_NONE;
    COLLECT(shape, type->rank, describe_dim(type, i));
    return shape;
}

static PyObject *describe_type(const oph_type *type) {
    if (!type) return Py_BuildValue("OOO", Py_None, Py_None, Py_None);
    return Py_BuildValue("zNN", type->dtype ? oph_dtype_name(type->dtype) : NULL,
                         describe_shape(type), text_to_python(type->resource_type));
}

/* ---- Attributes ---- */

static PyObject *describe_element(const oph_attribute *attribute, int64_t i) {
    switch (attribute->kind) {
    case OPH_ATTRIBUTE_INT:
    case OPH_ATTRIBUTE_INTS: return PyLong_FromLongLong(attribute->ints[i]);
    case OPH_ATTRIBUTE_FLOAT:
    case OPH_ATTRIBUTE_FLOATS: return PyFloat_FromDouble(attribute->floats[i]);
    default:
        return PyUnicode_DecodeUTF8(attribute->strings[i].data, attribute->strings[i].length,
                                    "surrogateescape");
    }
}

/* `host` is needed only for a tensor. */
static PyObject *describe_attribute(Host *host, const oph_attribute *attribute) {
    if (!attribute || attribute->kind == OPH_ATTRIBUTE_GRAPH) Py_RETURN_NONE;
    if (attribute->kind == OPH_ATTRIBUTE_TENSOR) return array_copy(host, attribute->tensor, NULL);
    if (attribute->kind < OPH_ATTRIBUTE_INTS) return describe_element(attribute, 0);
    COLLECT(elements, attribute->count, describe_element(attribute, i));
    return elements;
}

PyObject *describe_attributes(Host *host, const oph_attribute *const *attributes, int64_t count) {
    PyObject *result = PyDict_New();
    for (int64_t i = 0; result && i < count; i++) {
        if (!attributes[i]) continue;
        PyObject *value = describe_attribute(host, attributes[i]);
        if (!value || PyDict_SetItemString(result, attributes[i]->name, value) != 0)
            Py_CLEAR(result);
        Py_XDECREF(value);
    }
    return result;
}

/* ---- Plugins ---- */

static PyObject *describe_argument(const oph_argument_info *info) {
    COLLECT(dtypes, info->dtype_count, PyUnicode_FromString(oph_dtype_name(info->dtypes[i])));
    return Py_BuildValue("{ss sK sz sz sN sN}", "name", info->name, "flags", info->flags,
                         "variable", info->type_variable, "resource", info->resource_type,
                         "elements", dtypes, "dims", describe_texts(info->dims, info->dim_count));
}

static PyObject *describe_arguments(const oph_argument_info *const *infos, int64_t count) {
    COLLECT(arguments, count, describe_argument(infos[i]));
    return arguments;
}

static PyObject *describe_formal(const oph_attribute_info *info) {
    return Py_BuildValue("{ss sK sL sN}", "name", info->name, "flags", info->flags, "kind",
                         info->kind, "default", describe_attribute(NULL, info->default_value));
}

static PyObject *describe_op(const oph_op_info *info) {
    COLLECT(attributes, info->attribute_count, describe_formal(info->attributes[i]));
    return Py_BuildValue("{sN ss sL sK sN sN sN sN sN sN}", "domain", text_to_python(info->domain),
                         "name", info->name, "since", info->since, "flags", info->flags,
                         "signature", text_to_python(info->signature), "doc",
                         text_to_python(info->doc), "gradient", text_to_python(info->gradient),
                         "inputs", describe_arguments(info->inputs, info->input_count), "outputs",
                         describe_arguments(info->outputs, info->output_count), "attributes",
                         attributes);
}

static PyObject *describe_ops(const oph_library_info *info) {
    COLLECT(ops, info->op_count, describe_op(info->ops[i]));
    return ops;
}

static PyObject *describe_resource_types(const oph_library_info *info) {
    const oph_resource_type *const *types = info->resource_types;
    COLLECT(result, info->resource_type_count,
            Py_BuildValue("NL", text_to_python(types[i]->name), types[i]->version));
    return result;
}

PyObject *describe_library(const oph_library_info *info) {
    return Py_BuildValue("{sN sL sN sN sN}", "domain", text_to_python(info->domain), "generation",
                         info->generation, "ops", describe_ops(info), "resource_types",
                         describe_resource_types(info), "reload_warning",
                         text_to_python(info->reload_warning));
}

/* ---- Graphs ---- */

static PyObject *describe_values(const oph_value_info *const *infos, int64_t count) {
    COLLECT(values, count,
            Py_BuildValue("NNK", text_to_python(infos[i]->name), describe_type(infos[i]->type),
                          infos[i]->flags));
    return values;
}

/* The nodes with the form of a loading op: no input and one output. Constants are left out, so
 * that their tensors are not copied. */
static PyObject *describe_sources(Host *host, const oph_graph_info *info) {
    PyObject *sources = PyList_New(0);
    for (int64_t i = 0; sources && i < info->node_count; i++) {
        const oph_node *node = info->nodes[i];
        if (node->input_count || node->output_count != 1 || strcmp(node->op, "Constant") == 0)
            continue;
        PyObject *source =
            Py_BuildValue("NNNN", text_to_python(node->outputs[0]), text_to_python(node->domain),
                          text_to_python(node->op),
                          describe_attributes(host, node->attributes, node->attribute_count));
        if (!source || PyList_Append(sources, source) != 0) Py_CLEAR(sources);
        Py_XDECREF(source);
    }
    return sources;
}

static PyObject *describe_paths(const oph_graph_info *info) {
    COLLECT(paths, info->path_count, PyBytes_FromString(info->paths[i]));
    return paths;
}

PyObject *describe_graph(Host *host, const oph_graph_info *info) {
    COLLECT(libraries, info->library_count, library_wrap(info->libraries[i]));
    return Py_BuildValue("{sN sN sN sN sN}", "libraries", libraries, "paths", describe_paths(info),
                         "inputs", describe_values(info->inputs, info->input_count), "outputs",
                         describe_values(info->outputs, info->output_count), "sources",
                         describe_sources(host, info));
}

/* ---- The ledger ---- */

static PyObject *describe_resource(const oph_resource_info *info) {
    PyObject *references =
        Py_BuildValue("{sL sL sL sL sL}", "container", info->container_references, "session",
                      info->session_references, "run", info->run_references, "handle",
                      info->handle_references, "plugin", info->plugin_references);
    return Py_BuildValue(
        "{sL sN sN sN sN sN sK sN sN}", "id", info->id, "type", text_to_python(info->type),
        "container", text_to_python(info->container), "name", text_to_python(info->name), "creator",
        text_to_python(info->creator), "description", text_to_python(info->description), "bytes",
        info->bytes, "holders", text_to_python(info->holders), "references", references);
}

PyObject *describe_ledger(const oph_ledger_info *info) {
    COLLECT(resources, info->resource_count, describe_resource(info->resources[i]));
    return Py_BuildValue("{sN sL sL sL sL sL}", "resources", resources, "created",
                         info->created_count, "destroyed", info->destroyed_count, "states",
                         info->state_count, "sessions", info->session_count, "libraries",
                         info->library_count);
}
