/* Lowering If, Loop and Scan, as ONNX defines them. */
#include <inttypes.h>

#include "compile/lowering.h"

/* ---- Attributes ---- */

static const oph_attribute_info if_attributes[] = {
    {.name = "then_branch", .kind = OPH_ATTRIBUTE_GRAPH},
    {.name = "else_branch", .kind = OPH_ATTRIBUTE_GRAPH},
};

/* Loop has only the first. Directions follow their axes. */
enum {
    BODY,
    SCAN_COUNT,
    INPUT_AXES,
    INPUT_DIRECTIONS,
    OUTPUT_AXES,
    OUTPUT_DIRECTIONS,
    MOST_ATTRIBUTES
};
static const oph_attribute_info scan_attributes[MOST_ATTRIBUTES] = {
    {.name = "body", .kind = OPH_ATTRIBUTE_GRAPH},
    {.name = "num_scan_inputs", .kind = OPH_ATTRIBUTE_INT},
    {.name = "scan_input_axes", .kind = OPH_ATTRIBUTE_INTS, .flags = OPH_ARGUMENT_OPTIONAL},
    {.name = "scan_input_directions", .kind = OPH_ATTRIBUTE_INTS, .flags = OPH_ARGUMENT_OPTIONAL},
    {.name = "scan_output_axes", .kind = OPH_ATTRIBUTE_INTS, .flags = OPH_ARGUMENT_OPTIONAL},
    {.name = "scan_output_directions", .kind = OPH_ATTRIBUTE_INTS, .flags = OPH_ARGUMENT_OPTIONAL},
};

struct control {
    struct use *use;
    struct program *program;
    struct operation *operation;
    int64_t attributes[MOST_ATTRIBUTES]; /* indexes among the use's, or -1 */
};

static const oph_attribute *attribute_at(const struct control *control, int index) {
    return control->attributes[index] < 0
               ? NULL
               : control->use->attributes.items[control->attributes[index]];
}

/* ---- What all three share ---- */

#define TYPE_OF(control, variable) TYPE_TEXT(&(variable)->fact.type, &(control)->program->symbols)

static oph_error *require_inputs(const struct control *control, int64_t first) {
    for (int64_t i = first; i < control->use->node->spec.input_count; i++)
        if (!control->use->inputs[i])
            return error_new(OPH_INVALID_ARGUMENT, "its input %" PRId64 " is missing", i);
    return NULL;
}

/* Checks a condition or a count, which may be absent. */
static oph_error *check_single(const struct control *control, const struct variable *variable,
                               oph_dtype dtype, const char *what) {
    if (!variable) return NULL;
    const oph_type *type = &variable->fact.type;
    bool fits = !type->dtype || type->dtype == dtype;
    for (int32_t i = 0; i < type->rank; i++) fits &= type->dims[i] < 0 || type->dims[i] == 1;
    if (fits) return NULL;
    return control_not_single(what, variable->name, TYPE_OF(control, variable), dtype);
}

static struct block *create_block(const struct control *control) {
    struct block *block = ARENA_NEW(&control->program->arena, struct block, 1);
    if (block) block->parent = control->use->scope->block;
    return block;
}

static oph_error *add_body_input(const struct control *control, struct block *block,
                                 const oph_type *type, int64_t origin) {
    struct variable *variable = variable_create(control->program, block, "");
    NEED(variable && LIST_APPEND(&control->program->arena, &block->inputs, variable));
    variable->origin = origin;
    return variable_set_type(control->program, variable, type);
}

/* Lowers a body that must give `least` outputs, and at least as many as the node has beyond
 * `extra`. */
static oph_error *lower_into(const struct control *control, int attribute, struct block *block,
                             variable_list *outputs, int64_t least, int64_t extra) {
    TRY(lower_body(control->use, control->attributes[attribute], block, outputs));
    int64_t needed = control->use->node->spec.output_count + extra;
    if (needed < least) needed = least;
    if (outputs->count >= needed) return NULL;
    return error_new(
        OPH_INVALID_ARGUMENT, "\"%s\" has %" PRId64 " output%s, but the node needs %" PRId64,
        attribute_at(control, attribute)->name, outputs->count, plural(outputs->count), needed);
}

static oph_error *start_operation(struct control *control, int64_t output_count,
                                  struct block *first, struct block *second) {
    struct operation *operation =
        operation_create(control->use, control->use->node->spec.input_count, output_count);
    NEED(control->operation = operation);
    operation->bodies[0] = first;
    operation->bodies[1] = second;
    operation->wanted_device = control->use->placement.device;
    TRY(block_append(control->program, first->parent, operation));
    control->use->has_effect |= operation->has_effect;
    return NULL;
}

/* Gives the operation an output that is either of two values. */
static oph_error *add_either(const struct control *control, int64_t output, struct variable *a,
                             struct variable *b) {
    notice_handle(control->use->scope->lowering, a, b->fact.type.resource_type);
    notice_handle(control->use->scope->lowering, b, a->fact.type.resource_type);
    struct inferred_type inferred;
    inferred_type_init(&inferred, &a->fact.type);
    oph_type *type = &inferred.fact.type;
    const oph_type *other = &b->fact.type;
    if ((type->dtype && other->dtype && type->dtype != other->dtype) ||
        resource_types_differ(type->resource_type, other->resource_type))
        return error_new(OPH_INVALID_ARGUMENT,
                         "\"%s\" is %s, but \"%s\" is %s; both must be of one type", b->name,
                         TYPE_OF(control, b), a->name, TYPE_OF(control, a));
    if (!type->dtype) type->dtype = other->dtype;
    if (type->rank != other->rank) type->rank = type->dtype == OPH_HANDLE ? 0 : OPH_RANK_UNKNOWN;
    for (int32_t i = 0; i < type->rank; i++)
        if (inferred.dims[i] != other->dims[i]) inferred.dims[i] = OPH_DIM_UNKNOWN;
    TRY(operation_add_output(control->operation, control->use, output, type));
    control->operation->outputs[output]->origin = a->origin ? a->origin : b->origin;
    return NULL;
}

/* Gives the operation an output that stacks one of the body's along a new axis. */
static oph_error *add_stack(const struct control *control, int64_t output,
                            const struct variable *item, int64_t axis, oph_dim length) {
    oph_type type = item->fact.type;
    TRY(stack_check_item(item->name, type.dtype, type.rank));
    oph_dim dims[OPH_MAX_RANK];
    if (type.rank >= 0) {
        int32_t at = 0;
        TRY(scan_axis_resolve(item->name, axis, type.rank + 1, &at));
        type = type_with_axis(type, at, length, dims);
    }
    return operation_add_output(control->operation, control->use, output, &type);
}

/* ---- If ---- */

static oph_error *lower_if(struct control *control) {
    struct use *use = control->use;
    TRY(use_match_attributes(use, if_attributes, 2, control->attributes));
    if (use->node->spec.input_count != 1)
        return error_new(OPH_INVALID_ARGUMENT, "it needs one input, the condition");
    TRY(require_inputs(control, 0));
    TRY(check_single(control, use->inputs[0], OPH_BOOL, "condition"));
    /* With a constant condition the other branch need not even make sense for these shapes. */
    const oph_tensor *condition = use->inputs[0]->fact.constant;
    if (condition) {
        variable_list outputs = {0};
        TRY(lower_into(control, !oph_u8(condition)[0], use->scope->block, &outputs, 0, 0));
        for (int64_t i = 0; i < use->node->spec.output_count; i++)
            use->outputs[i] = outputs.items[i];
        return NULL;
    }
    struct block *branches[2];
    for (int i = 0; i < 2; i++) {
        NEED(branches[i] = create_block(control));
        TRY(lower_into(control, i, branches[i], &branches[i]->outputs, 0, 0));
    }
    int64_t count = branches[0]->outputs.count;
    if (count != branches[1]->outputs.count)
        return error_new(OPH_INVALID_ARGUMENT,
                         "its branches have %" PRId64 " and %" PRId64
                         " outputs; they must have as many",
                         count, branches[1]->outputs.count);
    TRY(start_operation(control, count, branches[0], branches[1]));
    for (int64_t i = 0; i < count; i++)
        TRY(add_either(control, i, branches[0]->outputs.items[i], branches[1]->outputs.items[i]));
    return NULL;
}

/* ---- Loop ---- */

/* The body's step number and condition are scalars, unless it declares them as of shape [1]. */
static oph_error *add_single_input(const struct control *control, struct block *body,
                                   oph_dtype dtype) {
    static const oph_dim one = 1;
    const declaration_list *inputs = &attribute_at(control, BODY)->graph->inputs;
    const oph_type *declared =
        body->inputs.count < inputs->count ? inputs->items[body->inputs.count].type : NULL;
    oph_type type = type_make(dtype, declared && declared->rank == 1 ? 1 : 0, &one);
    return add_body_input(control, body, &type, 0);
}

static oph_error *lower_loop(struct control *control) {
    struct use *use = control->use;
    TRY(use_match_attributes(use, scan_attributes, 1, control->attributes));
    int64_t input_count = use->node->spec.input_count;
    int64_t carried = input_count > 2 ? input_count - 2 : 0;
    TRY(require_inputs(control, 2));
    TRY(check_single(control, input_count > 0 ? use->inputs[0] : NULL, OPH_INT64, "trip count"));
    TRY(check_single(control, input_count > 1 ? use->inputs[1] : NULL, OPH_BOOL, "condition"));
    struct block *body = create_block(control);
    NEED(body);
    TRY(add_single_input(control, body, OPH_INT64));
    TRY(add_single_input(control, body, OPH_BOOL));
    for (int64_t i = 0; i < carried; i++) {
        /* A carried value may change its shape from step to step. */
        oph_type type = use->inputs[2 + i]->fact.type;
        if (type.dtype != OPH_HANDLE) type.rank = OPH_RANK_UNKNOWN;
        TRY(add_body_input(control, body, &type, use->inputs[2 + i]->origin));
    }
    TRY(lower_into(control, BODY, body, &body->outputs, 1 + carried, 1));
    TRY(check_single(control, body->outputs.items[0], OPH_BOOL, "condition"));
    TRY(start_operation(control, body->outputs.count - 1, body, NULL));
    control->operation->carried_count = carried;
    for (int64_t i = 0; i < body->outputs.count - 1; i++) {
        struct variable *result = body->outputs.items[1 + i];
        TRY(i < carried ? add_either(control, i, use->inputs[2 + i], result)
                        : add_stack(control, i, result, 0, OPH_DIM_UNKNOWN));
    }
    return NULL;
}

/* ---- Scan ---- */

static oph_error *check_length(const oph_attribute *list, int64_t count) {
    if (!list || list->count == count) return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "attribute \"%s\" has %" PRId64 " item%s, but needs %" PRId64, list->name,
                     list->count, plural(list->count), count);
}

/* `first` is INPUT_AXES or OUTPUT_AXES. */
static oph_error *read_axes(const struct control *control, int first, int64_t count,
                            struct scan_axis *out_axes) {
    const oph_attribute *axes = attribute_at(control, first);
    const oph_attribute *directions = attribute_at(control, first + 1);
    TRY(check_length(axes, count));
    TRY(check_length(directions, count));
    for (int64_t i = 0; i < count; i++) {
        int64_t direction = directions ? directions->ints[i] : 0;
        if (direction != 0 && direction != 1)
            return error_new(OPH_INVALID_ARGUMENT,
                             "attribute \"%s\" has %" PRId64 ", but a direction is 0 or 1",
                             directions->name, direction);
        out_axes[i] = (struct scan_axis){axes ? axes->ints[i] : 0, direction};
    }
    return NULL;
}

/* Gives the body one slice of each sequence, and works out how many steps there are. */
static oph_error *add_slices(const struct control *control, struct block *body,
                             struct variable *const *sequences, const struct scan_axis *axes,
                             int64_t count, oph_dim *out_length) {
    *out_length = OPH_DIM_UNKNOWN;
    for (int64_t i = 0, source = 0; i < count; i++) {
        oph_type type = sequences[i]->fact.type;
        oph_dim dims[OPH_MAX_RANK];
        if (type.rank >= 0) {
            int32_t at = 0;
            TRY(scan_axis_resolve(sequences[i]->name, axes[i].axis, type.rank, &at));
            oph_dim length = type.dims[at];
            TRY(scan_check_lengths(sequences[i]->name, length, sequences[source]->name,
                                   *out_length));
            if (length >= 0 || *out_length == OPH_DIM_UNKNOWN) *out_length = length, source = i;
            type = type_without_axis(type, at, dims);
        }
        TRY(add_body_input(control, body, &type, 0));
    }
    return NULL;
}

static oph_error *add_final_state(const struct control *control, const struct block *body,
                                  int64_t index) {
    struct variable *before = body->inputs.items[index];
    struct variable *after = body->outputs.items[index];
    TRY(add_either(control, index, before, after));
    struct inferred_type inferred;
    inferred_type_init(&inferred, &before->fact.type);
    if (!inferred_type_merge_shape(&inferred, after->fact.type.rank, after->fact.type.dims))
        return error_new(
            OPH_INVALID_ARGUMENT,
            "the state \"%s\" is %s, but its next value \"%s\" is %s; a state keeps its shape",
            before->name, TYPE_OF(control, before), after->name, TYPE_OF(control, after));
    struct variable *output = control->operation->outputs[index];
    inferred.fact.type.dtype = output->fact.type.dtype;
    return variable_set_type(control->program, output, &inferred.fact.type);
}

static oph_error *check_scan_version(int64_t version) {
    enum { FIRST_SCAN_WITHOUT_BATCH = 9 };
    if (!version || version >= FIRST_SCAN_WITHOUT_BATCH) return NULL;
    return error_new(OPH_UNSUPPORTED,
                     "the Scan of opset %" PRId64
                     ", with its batch axis, is not supported; use opset %d or later",
                     version, FIRST_SCAN_WITHOUT_BATCH);
}

static oph_error *lower_scan(struct control *control) {
    struct use *use = control->use;
    TRY(check_scan_version(use->callee->version));
    TRY(use_match_attributes(use, scan_attributes, MOST_ATTRIBUTES, control->attributes));
    int64_t scanned = attribute_at(control, SCAN_COUNT)->ints[0];
    if (scanned < 1 || scanned > use->node->spec.input_count)
        return error_new(OPH_INVALID_ARGUMENT,
                         "num_scan_inputs is %" PRId64 ", but must be from 1 to the node's %" PRId64
                         " inputs",
                         scanned, use->node->spec.input_count);
    TRY(require_inputs(control, 0));
    int64_t carried = use->node->spec.input_count - scanned;
    struct block *body = create_block(control);
    struct scan_axis *axes = ARENA_NEW(&control->program->arena, struct scan_axis,
                                       scanned + attribute_at(control, BODY)->graph->outputs.count);
    NEED(body && axes);
    TRY(read_axes(control, INPUT_AXES, scanned, axes));
    for (int64_t i = 0; i < carried; i++)
        TRY(add_body_input(control, body, &use->inputs[i]->fact.type, use->inputs[i]->origin));
    oph_dim length = 0;
    TRY(add_slices(control, body, use->inputs + carried, axes, scanned, &length));
    TRY(lower_into(control, BODY, body, &body->outputs, carried, 0));
    TRY(read_axes(control, OUTPUT_AXES, body->outputs.count - carried, axes + scanned));
    TRY(start_operation(control, body->outputs.count, body, NULL));
    control->operation->carried_count = carried;
    control->operation->axes = axes;
    for (int64_t i = 0; i < body->outputs.count; i++)
        TRY(i < carried ? add_final_state(control, body, i)
                        : add_stack(control, i, body->outputs.items[i],
                                    axes[scanned + i - carried].axis, length));
    return NULL;
}

oph_error *lower_control(struct use *use) {
    struct control control = {.use = use, .program = use->scope->lowering->program};
    enum operation_kind kind = use->callee->kind;
    return kind == OPERATION_IF     ? lower_if(&control)
           : kind == OPERATION_LOOP ? lower_loop(&control)
                                    : lower_scan(&control);
}
