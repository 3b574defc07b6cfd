/* Reading and writing the dispatcher's stack. */
#include "stack.h"

#include <stdlib.h>

/* More variadic outputs than this is a mistake, and no reason to allocate. */
enum { MAX_VARIADIC = 1 << 20 };

enum form { NUMBER, STRING, TENSOR };

/* The type of one argument or result. */
struct type {
    enum form form;
    bool is_list;
    bool is_optional;
};

/* An input that was strided on a GPU. */
struct dense_copy {
    struct dense_copy *next;
    AtenTensorHandle tensor;
};

static struct type argument_type(const oph_argument_info *argument) {
    bool is_list = argument->flags & OPH_ARGUMENT_VARIADIC;
    return (struct type){TENSOR, is_list, !is_list && argument->flags & OPH_ARGUMENT_OPTIONAL};
}

static struct type attribute_type(const oph_attribute_info *attribute) {
    int64_t kind = attribute->kind;
    bool is_text =
        kind == OPH_ATTRIBUTE_STRING || kind == OPH_ATTRIBUTE_PATH || kind == OPH_ATTRIBUTE_STRINGS;
    return (struct type){kind == OPH_ATTRIBUTE_TENSOR ? TENSOR
                         : is_text                    ? STRING
                                                      : NUMBER,
                         kind >= OPH_ATTRIBUTE_INTS, attribute->flags & OPH_ARGUMENT_OPTIONAL};
}

/* Lists the op's attributes in the order of the stack. */
static void order_attributes(const oph_op_info *op, const oph_attribute_info **ordered) {
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < op->attribute_count; i++)
            if ((op->attributes[i]->kind != OPH_ATTRIBUTE_TENSOR) == pass)
                *ordered++ = op->attributes[i];
}

/* Says whether the value is there, and takes it out of its box. */
static bool unbox(struct type type, StableIValue *value) {
    if (!type.is_optional) return true;
    if (!*value) return false;
    *value = *(StableIValue *)pointer_in(*value);
    return true;
}

/* Neither can fail on a list that PyTorch made. */
static size_t list_size(StableIValue list) {
    size_t size = 0;
    shim.torch_list_size(pointer_in(list), &size);
    return size;
}

static StableIValue list_item(StableIValue list, size_t index) {
    StableIValue item = 0;
    shim.torch_list_get_item(pointer_in(list), index, &item);
    return item;
}

/* ---- Releasing ---- */

static void release_item(enum form form, StableIValue item) {
    if (form == TENSOR) shim.aoti_torch_delete_tensor_object(pointer_in(item));
    if (form == STRING) shim.torch_delete_string(pointer_in(item));
}

static void release(struct type type, StableIValue boxed) {
    StableIValue value = boxed;
    if (!unbox(type, &value)) return;
    if (type.is_optional) shim.delete_box(pointer_in(boxed));
    if (!type.is_list) {
        release_item(type.form, value);
        return;
    }
    for (size_t i = 0, count = list_size(value); i < count; i++)
        release_item(type.form, list_item(value, i));
    shim.torch_delete_list(pointer_in(value));
}

void stack_release(const oph_op_info *op, const StableIValue *stack) {
    for (int64_t i = 0; i < op->input_count; i++) release(argument_type(op->inputs[i]), *stack++);
    const oph_attribute_info *ordered[BRIDGE_MAX_FORMALS];
    order_attributes(op, ordered);
    for (int64_t i = 0; i < op->attribute_count; i++) release(attribute_type(ordered[i]), *stack++);
}

void call_free(struct call *call) {
    for (int64_t i = 0; i < call->spec.attribute_count; i++) free(call->attributes[i].list);
    for (int64_t i = 0; i < call->spec.output_count; i++)
        if (call->outputs[i]) shim.aoti_torch_delete_tensor_object(call->outputs[i]);
    for (struct dense_copy *copy; (copy = call->copies); free(copy)) {
        call->copies = copy->next;
        if (copy->tensor) shim.aoti_torch_delete_tensor_object(copy->tensor);
    }
    free(call->many);
}

/* ---- Attributes ---- */

static bridge_error *read_element(oph_attribute *attribute, void *elements, size_t index,
                                  StableIValue value) {
    if (attribute->kind == OPH_ATTRIBUTE_INT || attribute->kind == OPH_ATTRIBUTE_INTS) {
        ((int64_t *)elements)[index] = (int64_t)value;
    } else if (attribute->kind == OPH_ATTRIBUTE_FLOAT || attribute->kind == OPH_ATTRIBUTE_FLOATS) {
        double real = 0;
        memcpy(&real, &value, sizeof real);
        ((float *)elements)[index] = (float)real;
    } else {
        oph_string *string = (oph_string *)elements + index;
        size_t length = 0;
        SHIM_TRY(torch_string_c_str(pointer_in(value), &string->data));
        SHIM_TRY(torch_string_length(pointer_in(value), &length));
        string->length = (int64_t)length;
    }
    return NULL;
}

static bridge_error *read_attribute(struct call *call, const oph_attribute_info *formal,
                                    StableIValue value) {
    struct type type = attribute_type(formal);
    if (!unbox(type, &value)) return NULL;
    struct attribute *item = &call->attributes[call->spec.attribute_count];
    oph_attribute *base = &item->base;
    call->attribute_list[call->spec.attribute_count++] = base;
    size_t count = type.is_list ? list_size(value) : 1;
    *item = (struct attribute){.base = {.size = sizeof *base,
                                        .name = formal->name,
                                        .kind = formal->kind,
                                        .count = (int64_t)count}};
    if (type.form == TENSOR) {
        base->tensor = &item->tensor;
        const oph_op_info *op = call->spec.op->info;
        BRIDGE_TRY(shim_view(op, formal->name, pointer_in(value), &item->tensor));
        if (item->tensor.device_type == OPH_DEVICE_CPU) return NULL;
        return oph_bridge_error(OPH_INVALID_ARGUMENT,
                                "%s.%s: the attribute \"%s\" is on cuda:%d; pass it through .cpu()",
                                op->domain, op->name, formal->name, item->tensor.device_index);
    }
    void *elements = &item->tensor;
    if (type.is_list && !(elements = item->list = calloc(count + 1, sizeof(oph_string))))
        return oph_bridge_no_memory();
    if (type.form == STRING)
        base->strings = elements;
    else if (base->kind == OPH_ATTRIBUTE_INT || base->kind == OPH_ATTRIBUTE_INTS)
        base->ints = elements;
    else
        base->floats = elements;
    for (size_t i = 0; i < count; i++)
        BRIDGE_TRY(read_element(base, elements, i, type.is_list ? list_item(value, i) : value));
    return NULL;
}

/* ---- Inputs and outputs ---- */

static bool ends_in_list(const oph_argument_info *const *arguments, int64_t count) {
    return count && argument_type(arguments[count - 1]).is_list;
}

static bridge_error *make_room(struct call *call, int64_t inputs, int64_t outputs) {
    if (inputs > BRIDGE_MAX_FORMALS || outputs > BRIDGE_MAX_FORMALS) {
        call->many = malloc((size_t)inputs * (sizeof *call->inputs + sizeof(bool)) +
                            (size_t)outputs * (sizeof *call->outputs + sizeof(bool)));
        if (!call->many) return oph_bridge_no_memory();
        call->inputs = call->many;
        call->outputs = (AtenTensorHandle *)(call->inputs + inputs);
        call->present = (bool *)(call->outputs + outputs);
    }
    for (int64_t i = 0; i < outputs; i++) {
        call->outputs[i] = NULL;
        call->present[inputs + i] = true;
    }
    call->spec.input_count = inputs;
    call->spec.output_count = outputs;
    call->spec.has_input = call->present;
    call->spec.has_output = call->present + inputs;
    return NULL;
}

static bridge_error *count_positions(struct call *call, const StableIValue *stack) {
    const oph_op_info *op = call->spec.op->info;
    int64_t inputs = op->input_count;
    int64_t items = -1;
    if (ends_in_list(op->inputs, inputs)) {
        items = (int64_t)list_size(stack[inputs - 1]);
        inputs += items - 1;
    }
    const StableIValue *choices = stack + op->input_count + op->attribute_count;
    int64_t outputs = op->output_count;
    if (ends_in_list(op->outputs, outputs)) {
        const StableIValue *length = choices;
        for (int64_t i = 0; i < outputs; i++) length += argument_type(op->outputs[i]).is_optional;
        if ((int64_t)*length >= 0) items = (int64_t)*length;
        if (items < 0 || items > MAX_VARIADIC)
            return oph_bridge_error(OPH_INVALID_ARGUMENT,
                                    "%s.%s: say how many outputs you want, up to %d", op->domain,
                                    op->name, MAX_VARIADIC);
        outputs += items - 1;
    }
    BRIDGE_TRY(make_room(call, inputs, outputs));
    for (int64_t i = 0; i < op->output_count; i++)
        if (argument_type(op->outputs[i]).is_optional) call->present[inputs + i] = *choices++ & 1;
    return NULL;
}

/* The host cannot gather a strided tensor on a GPU, so PyTorch does, on its current stream. Its
 * allocator reuses the copy only in that stream's order, so the copy may go when the call ends. */
static bridge_error *read_input(struct call *call, const char *name, AtenTensorHandle tensor,
                                oph_tensor *view) {
    const oph_op_info *op = call->spec.op->info;
    BRIDGE_TRY(shim_view(op, name, tensor, view));
    if (view->device_type == OPH_DEVICE_CPU) return NULL;
    if (!call->on_gpu) call->on_gpu = view;
    bool is_dense = false;
    SHIM_TRY(aoti_torch_is_contiguous(tensor, &is_dense));
    if (is_dense || view->rank > OPH_MAX_RANK) return NULL; /* the host refuses that rank */
    struct dense_copy *copy = malloc(sizeof *copy);
    if (!copy) return oph_bridge_no_memory();
    *copy = (struct dense_copy){call->copies, NULL};
    call->copies = copy;
    BRIDGE_TRY(shim_create_tensor(view, &copy->tensor));
    SHIM_TRY(aoti_torch_copy_(copy->tensor, tensor, true));
    return shim_view(op, name, copy->tensor, view);
}

bridge_error *stack_read(const bridge_op *op, const StableIValue *stack, struct call *call) {
    call->spec = (bridge_node_spec){
        .op = op, .attributes = call->attribute_list, .flags = BRIDGE_CALLER_ENDS_IDS};
    call->inputs = call->few_inputs;
    call->outputs = call->few_outputs;
    call->present = call->few_present;
    call->many = NULL;
    call->on_gpu = NULL;
    call->copies = NULL;
    BRIDGE_TRY(count_positions(call, stack));
    const oph_op_info *info = op->info;
    for (int64_t i = 0; i < call->spec.input_count; i++) {
        int64_t formal = i < info->input_count ? i : info->input_count - 1;
        struct type type = argument_type(info->inputs[formal]);
        StableIValue value = stack[formal];
        if (type.is_list) value = list_item(value, (size_t)(i - formal));
        if ((call->present[i] = unbox(type, &value)))
            BRIDGE_TRY(
                read_input(call, info->inputs[formal]->name, pointer_in(value), &call->inputs[i]));
    }
    const oph_attribute_info *ordered[BRIDGE_MAX_FORMALS];
    order_attributes(info, ordered);
    for (int64_t i = 0; i < info->attribute_count; i++)
        BRIDGE_TRY(read_attribute(call, ordered[i], stack[info->input_count + i]));
    return NULL;
}

static StableIValue take_output(struct call *call, int64_t position) {
    StableIValue value = (uintptr_t)call->outputs[position];
    call->outputs[position] = NULL;
    return value;
}

static bridge_error *write_result(struct call *call, int64_t position, struct type type,
                                  StableIValue *result) {
    *result = 0;
    if (type.is_list) {
        StableListHandle list = NULL;
        SHIM_TRY(torch_new_list_reserve_size((size_t)(call->spec.output_count - position), &list));
        for (int64_t i = position; i < call->spec.output_count; i++)
            shim.torch_list_push_back(list, take_output(call, i));
        *result = (uintptr_t)list;
    } else if (!type.is_optional) {
        *result = take_output(call, position);
    } else if (call->outputs[position]) {
        static const char nothrow;
        StableIValue *box = shim.new_box(sizeof *box, &nothrow);
        if (!box) return oph_bridge_no_memory();
        *box = take_output(call, position);
        *result = (uintptr_t)box;
    }
    return NULL;
}

bridge_error *stack_write(struct call *call, StableIValue *stack) {
    const oph_op_info *op = call->spec.op->info;
    for (int64_t i = 0; i < op->output_count; i++) {
        bridge_error *error = write_result(call, i, argument_type(op->outputs[i]), &stack[i]);
        if (!error) continue;
        while (i-- > 0) release(argument_type(op->outputs[i]), stack[i]);
        return error;
    }
    return NULL;
}
