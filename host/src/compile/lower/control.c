/* Lowering If, Loop and Scan, as ONNX defines them. */
#include <inttypes.h>

#include "compile/lower/lowering.h"

/* ---- What all three share ---- */

static oph_error *require_inputs(const struct use *use, int64_t first) {
    for (int64_t i = first; i < use->node->spec.input_count; i++)
        if (!use->inputs[i])
            return error_new(OPH_INVALID_ARGUMENT, "its input %" PRId64 " is missing", i);
    return NULL;
}

/* A body has at least `least` outputs, and `extra` more than the node. */
static oph_error *check_outputs(const struct use *use, int64_t attribute, int64_t least,
                                int64_t extra) {
    const oph_attribute *body = use->attributes.items[attribute];
    int64_t count = body->graph->outputs.count;
    int64_t needed = use->node->spec.output_count + extra;
    if (needed < least) needed = least;
    if (count >= needed) return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "\"%s\" has %" PRId64 " output%s, but the node needs %" PRId64, body->name,
                     count, plural(count), needed);
}

/* The operation has an output for each result of its body, even one that the node leaves out. */
static oph_error *add_operation(struct use *use, int64_t output_count,
                                struct operation **out_operation) {
    const oph_node *spec = &use->node->spec;
    struct program *program = scope_program(use->scope);
    struct site site = {
        .location = use->location, .input_count = spec->input_count, .output_count = output_count};
    TRY(block_add_operation(program, use->scope->block, use->callee->kind, &site, out_operation));
    struct operation *operation = *out_operation;
    for (int64_t i = 0; i < spec->input_count; i++) operation->inputs[i] = use->inputs[i];
    for (int64_t i = 0; i < output_count; i++)
        TRY(operation_add_output(program, use->scope->block, operation, i,
                                 i < spec->output_count ? spec->outputs[i] : ""));
    for (int64_t i = 0; i < spec->output_count; i++) use->outputs[i] = operation->outputs[i];
    return NULL;
}

/* ---- If ---- */

static void release_error(void *error) {
    oph_error_release(error);
}

/* Only inference can tell whether the branch matters, so its error is kept until then. */
static oph_error *lower_branch(struct use *use, int64_t attribute, struct block **out_branch) {
    oph_error *error = lower_body(use, attribute, 0, out_branch);
    if (!error) error = check_outputs(use, attribute, 0, 0);
    oph_code code = oph_error_code(error);
    if (code == OPH_OK || code == OPH_OUT_OF_MEMORY || code == OPH_LIMIT_EXCEEDED) return error;
    struct compiler *compiler = use->scope->lowering->compiler;
    error = use_locate_error(use, error);
    use->scope->lowering->error_has_location = false;
    (*out_branch)->outputs.count = 0;
    NEED(arena_defer(&compiler->arena, release_error, error) &&
         map_put_copy(&compiler->arena, &compiler->malformed_branches, ADDRESS_KEY(*out_branch),
                      error));
    return NULL;
}

oph_error *lower_if(struct use *use) {
    static const oph_attribute_info taken[] = {
        {.name = "then_branch", .kind = OPH_ATTRIBUTE_GRAPH},
        {.name = "else_branch", .kind = OPH_ATTRIBUTE_GRAPH},
    };
    int64_t found[2];
    TRY(use_match_attributes(use, taken, 2, found));
    if (use->node->spec.input_count != 1)
        return error_new(OPH_INVALID_ARGUMENT, "it needs one input, the condition");
    TRY(require_inputs(use, 0));
    struct block *branches[2];
    for (int i = 0; i < 2; i++) TRY(lower_branch(use, found[i], &branches[i]));
    /* Branches with different numbers of outputs are refused later, unless one is ruled out. */
    int64_t count =
        branches[0]->outputs.count == branches[1]->outputs.count ? branches[0]->outputs.count : 0;
    if (count < use->node->spec.output_count) count = use->node->spec.output_count;
    struct operation *operation = NULL;
    TRY(add_operation(use, count, &operation));
    for (int i = 0; i < 2; i++) operation->bodies[i] = branches[i];
    return NULL;
}

/* ---- Loop and Scan ---- */

/* Loop has only the first. Directions follow their axes. */
enum {
    BODY,
    SCAN_COUNT,
    INPUT_AXES,
    INPUT_DIRECTIONS,
    OUTPUT_AXES,
    OUTPUT_DIRECTIONS,
    SCAN_ATTRIBUTES
};
static const oph_attribute_info scan_attributes[SCAN_ATTRIBUTES] = {
    {.name = "body", .kind = OPH_ATTRIBUTE_GRAPH},
    {.name = "num_scan_inputs", .kind = OPH_ATTRIBUTE_INT},
    {.name = "scan_input_axes", .kind = OPH_ATTRIBUTE_INTS, .flags = OPH_ARGUMENT_OPTIONAL},
    {.name = "scan_input_directions", .kind = OPH_ATTRIBUTE_INTS, .flags = OPH_ARGUMENT_OPTIONAL},
    {.name = "scan_output_axes", .kind = OPH_ATTRIBUTE_INTS, .flags = OPH_ARGUMENT_OPTIONAL},
    {.name = "scan_output_directions", .kind = OPH_ATTRIBUTE_INTS, .flags = OPH_ARGUMENT_OPTIONAL},
};

/* The step number and the condition are scalars, unless the body asks for vectors of one element.
 * That is part of how a body is called, and no hint: older exporters rely on it. */
static oph_error *set_loop_input(struct program *program, struct variable *input,
                                 const oph_type *declared, oph_dtype dtype) {
    static const oph_dim one = 1;
    bool is_vector = declared && declared->rank == 1 && shapes_agree(1, declared->dims, 1, &one);
    oph_type type = type_make(dtype, is_vector, &one);
    return variable_set_type(program, input, &type);
}

oph_error *lower_loop(struct use *use) {
    int64_t attribute = 0;
    TRY(use_match_attributes(use, scan_attributes, 1, &attribute));
    int64_t carried = use->node->spec.input_count > 2 ? use->node->spec.input_count - 2 : 0;
    TRY(require_inputs(use, 2));
    struct block *body = NULL;
    TRY(lower_body(use, attribute, 2 + carried, &body));
    TRY(check_outputs(use, attribute, 1 + carried, 1));
    const struct declaration *declared = use->attributes.items[attribute]->graph->inputs.items;
    for (int i = 0; i < 2; i++)
        TRY(set_loop_input(scope_program(use->scope), body->inputs.items[i], declared[i].type,
                           i ? OPH_BOOL : OPH_INT64));
    struct operation *operation = NULL;
    TRY(add_operation(use, body->outputs.count - 1, &operation));
    operation->bodies[0] = body;
    operation->carried_count = carried;
    return NULL;
}

/* `found` has the indexes of the attribute with the axes, and of that with the directions. */
static oph_error *read_axes(const struct use *use, const int64_t found[2], int64_t count,
                            struct scan_axis *out_axes) {
    const oph_attribute *lists[2];
    for (int i = 0; i < 2; i++) {
        lists[i] = found[i] < 0 ? NULL : use->attributes.items[found[i]];
        if (lists[i] && lists[i]->count != count)
            return error_new(OPH_INVALID_ARGUMENT,
                             "attribute \"%s\" has %" PRId64 " item%s, but needs %" PRId64,
                             lists[i]->name, lists[i]->count, plural(lists[i]->count), count);
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t direction = lists[1] ? lists[1]->ints[i] : 0;
        if (direction != 0 && direction != 1)
            return error_new(OPH_INVALID_ARGUMENT,
                             "attribute \"%s\" has %" PRId64 ", but a direction is 0 or 1",
                             lists[1]->name, direction);
        out_axes[i] = (struct scan_axis){lists[0] ? lists[0]->ints[i] : 0, direction};
    }
    return NULL;
}

static oph_error *check_scan_version(int64_t version) {
    enum { FIRST_SCAN_WITHOUT_BATCH = 9 };
    if (!version || version >= FIRST_SCAN_WITHOUT_BATCH) return NULL;
    return error_new(OPH_UNSUPPORTED,
                     "the Scan of opset %" PRId64
                     ", with its batch axis, is not supported; use opset %d or later",
                     version, FIRST_SCAN_WITHOUT_BATCH);
}

oph_error *lower_scan(struct use *use) {
    int64_t found[SCAN_ATTRIBUTES];
    TRY(check_scan_version(use->callee->version));
    TRY(use_match_attributes(use, scan_attributes, SCAN_ATTRIBUTES, found));
    int64_t input_count = use->node->spec.input_count;
    int64_t scanned = use->attributes.items[found[SCAN_COUNT]]->ints[0];
    if (scanned < 1 || scanned > input_count)
        return error_new(OPH_INVALID_ARGUMENT,
                         "num_scan_inputs is %" PRId64 ", but must be from 1 to the node's %" PRId64
                         " inputs",
                         scanned, input_count);
    TRY(require_inputs(use, 0));
    int64_t carried = input_count - scanned;
    struct block *body = NULL;
    TRY(lower_body(use, found[BODY], input_count, &body));
    TRY(check_outputs(use, found[BODY], carried, 0));
    int64_t stacked = body->outputs.count - carried;
    struct scan_axis *axes =
        ARENA_NEW(&scope_program(use->scope)->arena, struct scan_axis, scanned + stacked);
    NEED(axes);
    TRY(read_axes(use, &found[INPUT_AXES], scanned, axes));
    TRY(read_axes(use, &found[OUTPUT_AXES], stacked, axes + scanned));
    struct operation *operation = NULL;
    TRY(add_operation(use, body->outputs.count, &operation));
    operation->bodies[0] = body;
    operation->carried_count = carried;
    operation->axes = axes;
    return NULL;
}
