/* Makes a kernel from one of TensorFlow's nodes: its op, its arguments and its attributes. */
#include <stdlib.h>
#include <string.h>

#include "tensorflow.h"

/* A node being read. A call to TensorFlow that fails leaves its reason in `status`, which then
 * counts for more than the error that is returned. */
struct reader {
    TF_OpKernelConstruction *construction;
    TF_Status *status;
    const oph_op_info *op;
    struct attributes *attributes; /* NULL once the kernel has them */
};

static bridge_error *check(const struct reader *reader) {
    return is_ok(reader->status) ? NULL : oph_bridge_error(OPH_FAILED, "the node is unreadable");
}

/* ---- The op ---- */

/* A NodeDef starts with two strings: field 1, the node's name, and field 2, its op's. */
static oph_string op_name_in(const tf_buffer *node) {
    enum { OP_KEY = 2 << 3 | 2, MORE = 0x80 };
    const unsigned char *next = node->data;
    const unsigned char *end = next + node->length;
    while (next < end) {
        unsigned char key = *next++;
        uint64_t length = 0;
        for (unsigned shift = 0; next < end && shift < 64; shift += 7) {
            length |= (uint64_t)(*next & ~MORE) << shift;
            if (!(*next++ & MORE)) break;
        }
        if (length > (uint64_t)(end - next)) break;
        if (key == OP_KEY) return (oph_string){(const char *)next, (int64_t)length};
        next += length;
    }
    return (oph_string){"", 0};
}

static const bridge_op *read_op(const struct reader *reader) {
    TF_Buffer *node = tf.OpKernelConstruction_GetNodeDef(reader->construction, reader->status);
    if (!node) return NULL;
    const bridge_op *op = find_op(op_name_in((const tf_buffer *)node));
    tf.DeleteBuffer(node);
    return op;
}

/* ---- Arguments ---- */

static bridge_error *measure(const struct reader *reader, const char *name, int32_t *out_count,
                             int32_t *out_bytes) {
    tf.OpKernelConstruction_GetAttrSize(reader->construction, name, out_count, out_bytes,
                                        reader->status);
    return check(reader);
}

static bridge_error *read_ports(const struct reader *reader, const char *side,
                                const oph_argument_info *const *arguments, int64_t argument_count,
                                struct ports *ports) {
    for (int64_t i = 0; i < argument_count; i++) {
        int32_t count = 1;
        int32_t bytes = 0;
        tf_name name = type_attribute_name(side, i);
        if (is_list(arguments[i])) BRIDGE_TRY(measure(reader, name.text, &count, &bytes));
        int32_t positions = arguments[i]->flags & OPH_ARGUMENT_VARIADIC ? count : 1;
        if (count > positions)
            return oph_bridge_error(
                OPH_INVALID_ARGUMENT, "%s.%s: \"%s\" is %d tensors, but must be at most one",
                reader->op->domain, reader->op->name, arguments[i]->name, count);
        if (!positions) continue;
        bool *present = realloc(ports->present, (size_t)(ports->count + positions));
        if (!present) return oph_bridge_no_memory();
        ports->present = present;
        while (positions--) present[ports->count++] = count > 0;
    }
    /* The host takes a node that ends early, but not one that ends in gaps. */
    while (ports->count && !ports->present[ports->count - 1]) ports->count--;
    return NULL;
}

static bool follows_from_inputs(const oph_op_info *op, const char *dim) {
    for (int64_t i = 0; i < op->input_count; i++)
        for (int64_t axis = 0; !is_list(op->inputs[i]) && axis < op->inputs[i]->dim_count; axis++)
            if (strcmp(op->inputs[i]->dims[axis], dim) == 0) return *dim != '?';
    return *dim >= '0' && *dim <= '9';
}

static void find_settled_outputs(struct kernel *kernel) {
    int index = 0;
    for (int64_t i = 0; i < kernel->op->output_count && i < kernel->outputs.count; i++) {
        const oph_argument_info *output = kernel->op->outputs[i];
        bool is_settled = output->dim_count >= 0 && !output->resource_type &&
                          !(output->flags & OPH_ARGUMENT_VARIADIC);
        for (int64_t axis = 0; axis < output->dim_count; axis++)
            is_settled &= follows_from_inputs(kernel->op, output->dims[axis]);
        kernel->settled_outputs[i] = is_settled ? index : -1;
        index += kernel->outputs.present[i];
    }
}

/* ---- Attributes ---- */

/* One block holds the strings, then TensorFlow's two arrays, then the bytes. */
static void *read_strings(const struct reader *reader, const char *name, int32_t count,
                          size_t bytes) {
    size_t item = sizeof(oph_string) + sizeof(char *) + sizeof(size_t);
    oph_string *strings = calloc(1, (size_t)count * item + bytes + 1);
    if (!strings) return NULL;
    char **starts = (char **)(strings + count);
    size_t *lengths = (size_t *)(starts + count);
    tf.OpKernelConstruction_GetAttrStringList(reader->construction, name, starts, lengths, count,
                                              lengths + count, bytes, reader->status);
    for (int32_t i = 0; i < count; i++) strings[i] = (oph_string){starts[i], (int64_t)lengths[i]};
    return strings;
}

static void *read_items(const struct reader *reader, const char *name, int32_t bytes,
                        oph_attribute *attribute) {
    int32_t count = (int32_t)attribute->count;
    void *items = NULL;
    switch (attribute->kind) {
    case OPH_ATTRIBUTE_INT:
    case OPH_ATTRIBUTE_INTS:
        if ((attribute->ints = items = calloc((size_t)count + 1, sizeof(int64_t))))
            tf.OpKernelConstruction_GetAttrInt64List(reader->construction, name, items, count,
                                                     reader->status);
        return items;
    case OPH_ATTRIBUTE_FLOAT:
    case OPH_ATTRIBUTE_FLOATS:
        if ((attribute->floats = items = calloc((size_t)count + 1, sizeof(float))))
            tf.OpKernelConstruction_GetAttrFloatList(reader->construction, name, items, count,
                                                     reader->status);
        return items;
    default:
        attribute->strings = items = read_strings(reader, name, count, count ? (size_t)bytes : 0);
        return items;
    }
}

static bridge_error *read_attribute(struct reader *reader, int64_t index, bool is_empty_list) {
    const oph_attribute_info *formal = reader->op->attributes[index];
    tf_name name = attribute_name(reader->op, index);
    int32_t count = 0;
    int32_t bytes = 0;
    BRIDGE_TRY(measure(reader, name.text, &count, &bytes));
    if (!count && !is_empty_list) return NULL;
    if (formal->kind < OPH_ATTRIBUTE_INTS && count != 1)
        return oph_bridge_error(OPH_INVALID_ARGUMENT,
                                "%s.%s: the attribute \"%s\" has %d values, but must have one",
                                reader->op->domain, reader->op->name, formal->name, count);

    struct attributes *all = reader->attributes;
    oph_attribute *attribute = &all->items[index];
    *attribute = (oph_attribute){
        .size = sizeof *attribute, .name = formal->name, .kind = formal->kind, .count = count};
    all->payloads[index] = read_items(reader, name.text, bytes, attribute);
    if (!all->payloads[index]) return oph_bridge_no_memory();
    BRIDGE_TRY(check(reader));
    if (formal->kind != OPH_ATTRIBUTE_TENSOR) return NULL;

    oph_string file = attribute->strings[0];
    BRIDGE_TRY(oph_bridge_host_error(oph_value_parse(oph_bridge_host(), file.data,
                                                     (uint64_t)file.length, &all->tensors[index])));
    attribute->strings = NULL;
    attribute->tensor = oph_value_tensor(all->tensors[index]);
    return NULL;
}

static bridge_error *read_attributes(struct reader *reader) {
    if (!reader->op->attribute_count) return NULL;
    int64_t empty[BRIDGE_MAX_FORMALS];
    for (int i = 0; i < BRIDGE_MAX_FORMALS; i++) empty[i] = -1;
    tf.OpKernelConstruction_GetAttrInt64List(reader->construction, "empty_lists", empty,
                                             BRIDGE_MAX_FORMALS, reader->status);
    BRIDGE_TRY(check(reader));
    for (int64_t index = 0; index < reader->op->attribute_count; index++) {
        bool is_empty_list = false;
        for (int i = 0; i < BRIDGE_MAX_FORMALS; i++) is_empty_list |= empty[i] == index;
        BRIDGE_TRY(read_attribute(reader, index, is_empty_list));
    }
    return NULL;
}

void attributes_free(struct attributes *attributes) {
    for (int i = 0; attributes && i < BRIDGE_MAX_FORMALS; i++) {
        free(attributes->payloads[i]);
        oph_value_release(attributes->tensors[i]);
    }
    free(attributes);
}

static bridge_error *read_files(struct reader *reader, struct files **out_files) {
    int64_t indices[BRIDGE_MAX_FORMALS];
    for (int i = 0; i < BRIDGE_MAX_FORMALS; i++) indices[i] = -1;
    int64_t count = 0;
    tf.OpKernelConstruction_GetAttrInt64(reader->construction, "file_count", &count,
                                         reader->status);
    if (!count) return check(reader);
    tf.OpKernelConstruction_GetAttrInt64List(reader->construction, "file_attributes", indices,
                                             BRIDGE_MAX_FORMALS, reader->status);
    BRIDGE_TRY(check(reader));
    BRIDGE_TRY(files_create(reader->op, reader->attributes, indices, count, out_files));
    reader->attributes = NULL;
    return NULL;
}

/* ---- The kernel ---- */

bridge_error *create_node(const struct kernel *kernel, const oph_attribute *items, bool has_copies,
                          bridge_node **out_node) {
    const oph_attribute *given[BRIDGE_MAX_FORMALS];
    int64_t count = 0;
    for (int64_t i = 0; i < kernel->op->attribute_count; i++)
        if (items[i].name) given[count++] = &items[i];
    const bridge_node_spec spec = {
        .op = kernel->bridged,
        .input_count = kernel->inputs.count,
        .has_input = kernel->inputs.present,
        .output_count = kernel->outputs.count,
        .has_output = kernel->outputs.present,
        .attributes = given,
        .attribute_count = count,
        .flags = (kernel->tensors_own_ids ? BRIDGE_CALLER_ENDS_IDS : 0) |
                 (has_copies ? BRIDGE_HAS_COPIES : 0),
    };
    return oph_bridge_node_create(&spec, out_node);
}

static bridge_error *fill_kernel(struct reader *reader, struct kernel *kernel) {
    const bridge_op *op = kernel->bridged = read_op(reader);
    if (!op) return oph_bridge_error(OPH_NOT_FOUND, "the node's op is not one of ophost's");
    const oph_op_info *info = reader->op = kernel->op = op->info;
    BRIDGE_TRY(read_ports(reader, "input", info->inputs, info->input_count, &kernel->inputs));
    BRIDGE_TRY(read_ports(reader, "output", info->outputs, info->output_count, &kernel->outputs));
    BRIDGE_TRY(read_attributes(reader));
    find_settled_outputs(kernel);

    int64_t is_eager = 0;
    if (info->flags & OPH_OP_LOADS_RESOURCE)
        tf.OpKernelConstruction_GetAttrInt64(reader->construction, "is_eager", &is_eager,
                                             reader->status);
    BRIDGE_TRY(check(reader));
    kernel->tensors_own_ids = is_eager || !(info->flags & OPH_OP_LOADS_RESOURCE);

    if (has_paths(info)) BRIDGE_TRY(read_files(reader, &kernel->files));
    return kernel->files ? NULL
                         : create_node(kernel, reader->attributes->items, false, &kernel->node);
}

/* TensorFlow calls delete_kernel also after a failure. */
void *create_kernel(TF_OpKernelConstruction *construction) {
    struct reader reader = {.construction = construction,
                            .status = tf.NewStatus(),
                            .attributes = calloc(1, sizeof(struct attributes))};
    struct kernel *kernel = calloc(1, sizeof *kernel);
    report(reader.status,
           kernel && reader.attributes ? fill_kernel(&reader, kernel) : oph_bridge_no_memory());
    if (!is_ok(reader.status)) tf.OpKernelConstruction_Failure(construction, reader.status);
    tf.DeleteStatus(reader.status);
    attributes_free(reader.attributes);
    return kernel;
}

void delete_kernel(void *kernel) {
    struct kernel *self = kernel;
    if (!self) return;
    oph_bridge_node_release(self->node);
    files_release(self->files);
    free(self->inputs.present);
    free(self->outputs.present);
    free(self);
}
