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

/* The operation has the node's inputs from `first` on, and an output for each result of its body,
 * even one that the node leaves out. */
static oph_error *add_operation(struct use *use, int64_t first, int64_t output_count,
                                struct operation **out_operation) {
    const oph_node *spec = &use->node->spec;
    struct program *program = scope_program(use->scope);
    struct site site = {.location = use->location,
                        .input_count = spec->input_count - first,
                        .output_count = output_count};
    TRY(block_add_operation(program, use->scope->block, use->callee->kind, &site, out_operation));
    struct operation *operation = *out_operation;
    for (int64_t i = 0; i < site.input_count; i++) operation->inputs[i] = use->inputs[first + i];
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
    oph_error *error = lower_body(use, attribute, use->scope->block, 0, out_branch);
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
    TRY(add_operation(use, 0, count, &operation));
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
    TRY(lower_body(use, attribute, use->scope->block, 2 + carried, &body));
    TRY(check_outputs(use, attribute, 1 + carried, 1));
    const struct declaration *declared = use->attributes.items[attribute]->graph->inputs.items;
    for (int i = 0; i < 2; i++)
        TRY(set_loop_input(scope_program(use->scope), body->inputs.items[i], declared[i].type,
                           i ? OPH_BOOL : OPH_INT64));
    struct operation *operation = NULL;
    TRY(add_operation(use, 0, body->outputs.count - 1, &operation));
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

/* What the attributes and the body of a Scan say, in any version. */
struct scan_form {
    struct block *body;
    int64_t carried;
    struct scan_axis *axes;
};

/* The states and sequences are the inputs from `first` on. The body is to lie in `parent`. */
static oph_error *read_scan(struct use *use, const int64_t found[SCAN_ATTRIBUTES], int64_t first,
                            struct block *parent, struct scan_form *out_form) {
    int64_t input_count = use->node->spec.input_count - first;
    int64_t scanned = use->attributes.items[found[SCAN_COUNT]]->ints[0];
    if (scanned < 1 || scanned > input_count)
        return error_new(OPH_INVALID_ARGUMENT,
                         "num_scan_inputs is %" PRId64 ", but must be from 1 to the node's %" PRId64
                         " inputs",
                         scanned, input_count);
    TRY(require_inputs(use, first));
    out_form->carried = input_count - scanned;
    TRY(lower_body(use, found[BODY], parent, input_count, &out_form->body));
    TRY(check_outputs(use, found[BODY], out_form->carried, 0));
    int64_t stacked = out_form->body->outputs.count - out_form->carried;
    NEED(out_form->axes =
             ARENA_NEW(&scope_program(use->scope)->arena, struct scan_axis, scanned + stacked));
    TRY(read_axes(use, &found[INPUT_AXES], scanned, out_form->axes));
    return read_axes(use, &found[OUTPUT_AXES], stacked, out_form->axes + scanned);
}

static void set_form(struct operation *operation, struct scan_form form) {
    operation->bodies[0] = form.body;
    operation->carried_count = form.carried;
    operation->axes = form.axes;
}

/* Fills `row`, the body of the map `batch`, with a Scan of one item of each input. */
static oph_error *scan_one_row(struct program *program, const struct operation *batch,
                               struct block *row, struct scan_form form) {
    struct operation *scan = NULL;
    TRY(block_add_operation(program, row, OPERATION_SCAN, &batch->site, &scan));
    set_form(scan, form);
    for (int64_t i = 0; i < scan->site.input_count; i++)
        NEED(scan->inputs[i] = block_add_input(program, row, batch->inputs[i]->name));
    for (int64_t i = 0; i < scan->site.output_count; i++) {
        TRY(operation_add_output(program, row, scan, i, batch->outputs[i]->name));
        NEED(LIST_APPEND(&program->arena, &row->outputs, scan->outputs[i]));
    }
    return NULL;
}

/* In opset 8 every input and output has a batch axis in front, so it is a map of a later Scan. */
static oph_error *lower_batched_scan(struct use *use) {
    const oph_attribute_info taken[] = {
        scan_attributes[BODY],
        scan_attributes[SCAN_COUNT],
        {.name = "directions", .kind = OPH_ATTRIBUTE_INTS, .flags = OPH_ARGUMENT_OPTIONAL}};
    int64_t own[3];
    TRY(use_match_attributes(use, taken, 3, own));
    const int64_t found[SCAN_ATTRIBUTES] = {own[0], own[1], -1, own[2], -1, -1};
    if (use->node->spec.input_count == 0 || use->inputs[0])
        return error_new(OPH_UNSUPPORTED, "its first input, \"sequence_lens\", must be \"\"; run a "
                                          "model that needs it through the ONNX Runtime bridge");
    struct program *program = scope_program(use->scope);
    struct block *row = block_create(program, use->scope->block);
    NEED(row);
    struct scan_form form = {0};
    TRY(read_scan(use, found, 1, row, &form));
    struct operation *batch = NULL;
    TRY(add_operation(use, 1, form.body->outputs.count, &batch));
    struct scan_axis *first_axes = ARENA_NEW(&program->arena, struct scan_axis,
                                             batch->site.input_count + batch->site.output_count);
    NEED(first_axes);
    set_form(batch, (struct scan_form){row, 0, first_axes});
    return scan_one_row(program, batch, row, form);
}

oph_error *lower_scan(struct use *use) {
    enum { FIRST_WITHOUT_BATCH = 9 };
    if (use->callee->version && use->callee->version < FIRST_WITHOUT_BATCH)
        return lower_batched_scan(use);
    int64_t found[SCAN_ATTRIBUTES];
    TRY(use_match_attributes(use, scan_attributes, SCAN_ATTRIBUTES, found));
    struct scan_form form = {0};
    TRY(read_scan(use, found, 0, use->scope->block, &form));
    struct operation *operation = NULL;
    TRY(add_operation(use, 0, form.body->outputs.count, &operation));
    set_form(operation, form);
    return NULL;
}
