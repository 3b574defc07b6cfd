/* Turns signatures into TensorFlow's op definitions, and remembers which op has which name. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow.h"

/* TensorFlow's callbacks get no user data, so a kernel finds its op here. The list only grows. */
static _Atomic(const struct registered *) registered_ops;

struct registered {
    const struct registered *next;
    const bridge_op *op;
    char name[];
};

const bridge_op *find_op(oph_string name) {
    for (const struct registered *entry = registered_ops; entry; entry = entry->next)
        if (strlen(entry->name) == (size_t)name.length &&
            memcmp(entry->name, name.data, (size_t)name.length) == 0)
            return entry->op;
    return NULL;
}

tf_name type_attribute_name(const char *side, int64_t index) {
    tf_name name;
    (void)snprintf(name.text, sizeof name.text, "%s%" PRId64 "_type", side, index);
    return name;
}

tf_name attribute_name(const oph_op_info *op, int64_t index) {
    tf_name name;
    (void)snprintf(name.text, sizeof name.text, "attribute%d_%.40s", (int)index,
                   op->attributes[index]->name);
    return name;
}

OPH_PRINTF(3, 4)
static void add(void (*adder)(TF_OpDefinitionBuilder *, const char *),
                TF_OpDefinitionBuilder *builder, const char *format, ...) {
    char text[2 * sizeof(tf_name)];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    adder(builder, text);
}

/* Types are left open, because the host checks them, and its errors name the argument. */
static void add_argument(void (*adder)(TF_OpDefinitionBuilder *, const char *),
                         TF_OpDefinitionBuilder *builder, const char *side, int64_t index,
                         const oph_argument_info *argument) {
    tf_name variable = type_attribute_name(side, index);
    const char *type = variable.text;
    if (is_list(argument))
        add(tf.OpDefinitionBuilderAddAttr, builder, "%s: list(type) >= 0", type);
    else if (argument->dtype_count == 1)
        type = dtype_name_in_tf(argument->dtypes[0]);
    else
        add(tf.OpDefinitionBuilderAddAttr, builder, "%s: type", type);
    add(adder, builder, "%s%" PRId64 ": %s", side, index, type);
}

static void add_attributes(TF_OpDefinitionBuilder *builder, const oph_op_info *op) {
    for (int64_t i = 0; i < op->attribute_count; i++) {
        int64_t kind = op->attributes[i]->kind;
        const char *item = "string";
        if (kind == OPH_ATTRIBUTE_INT || kind == OPH_ATTRIBUTE_INTS) item = "int";
        if (kind == OPH_ATTRIBUTE_FLOAT || kind == OPH_ATTRIBUTE_FLOATS) item = "float";
        tf_name name = attribute_name(op, i);
        add(tf.OpDefinitionBuilderAddAttr, builder, "%s: list(%s) = []", name.text, item);
    }
    if (op->attribute_count) tf.OpDefinitionBuilderAddAttr(builder, "empty_lists: list(int) = []");
    bool may_hide = false;
    for (int64_t i = 0; op->gradient && i < op->output_count; i++)
        may_hide |= is_list(op->outputs[i]);
    if (may_hide) tf.OpDefinitionBuilderAddAttr(builder, "hidden_outputs: list(int) = []");
    if (op->flags & OPH_OP_LOADS_RESOURCE)
        tf.OpDefinitionBuilderAddAttr(builder, "is_eager: int = 0");
}

/* Such an op is never folded, merged with its like or dropped. An id looks like any other number,
 * so even an op that only reads a resource must run each time. */
static bool is_stateful(const oph_op_info *op) {
    return bridge_has_resource(op->inputs, op->input_count) ||
           bridge_has_resource(op->outputs, op->output_count) ||
           op->flags & (OPH_OP_EFFECT | OPH_OP_HAS_STATE);
}

static TF_OpDefinitionBuilder *define(const oph_op_info *op, const char *name, bool is_stateless) {
    TF_OpDefinitionBuilder *builder = tf.NewOpDefinitionBuilder(name);
    for (int64_t i = 0; i < op->input_count; i++)
        add_argument(tf.OpDefinitionBuilderAddInput, builder, "input", i, op->inputs[i]);
    for (int64_t i = 0; i < op->output_count; i++)
        add_argument(tf.OpDefinitionBuilderAddOutput, builder, "output", i, op->outputs[i]);
    add_attributes(builder, op);
    if (has_paths(op)) {
        tf.OpDefinitionBuilderAddAttr(builder, "file_attributes: list(int) = []");
        tf.OpDefinitionBuilderAddAttr(builder, "file_count: int >= 0 = 0");
        tf.OpDefinitionBuilderAddInput(builder, "files: file_count * string");
    }
    if (is_stateless && op->flags & OPH_OP_LOADS_RESOURCE)
        tf.OpDefinitionBuilderAddInput(builder, "anchor: bool");
    /* TensorFlow ignores the argument, and would mark the op even if given false. */
    if (!is_stateless && is_stateful(op)) tf.OpDefinitionBuilderSetIsStateful(builder, true);
    /* A shape function in C sees neither attributes nor constant inputs, so it could not ask the
     * host. ophost.tensorflow does, and TensorFlow saves the answers with the graph. */
    tf.OpDefinitionBuilderSetShapeInferenceFunction(builder,
                                                    tf.ShapeInferenceContextSetUnknownShape);
    return builder;
}

bridge_error *oph_tensorflow_register(const bridge_plugin *plugin, int64_t index, const char *name,
                                      bool is_stateless) {
    if (!registered_ops) BRIDGE_TRY(tf_bind());
    size_t length = strlen(name);
    struct registered *entry = malloc(sizeof *entry + length + 1);
    if (!entry) return oph_bridge_no_memory();
    *entry = (struct registered){registered_ops, &plugin->ops[index]};
    memcpy(entry->name, name, length + 1);
    registered_ops = entry;

    TF_Status *status = tf.NewStatus();
    tf.RegisterOpDefinition(define(entry->op->info, name, is_stateless), status);
    if (is_ok(status))
        tf.RegisterKernelBuilder(
            name, tf.NewKernelBuilder(name, "CPU", create_kernel, compute, delete_kernel), status);
    bridge_error *error =
        is_ok(status) ? NULL : oph_bridge_error(OPH_FAILED, "TensorFlow refused the op %s", name);
    tf.DeleteStatus(status);
    return error;
}
