/* Lowering the nodes that have no bodies: those of plugins' ops, and Gradient. */
#include <inttypes.h>
#include <string.h>

#include "compile/lower/lowering.h"

/* ---- Ops ---- */

static oph_error *check_public(const struct use *use) {
    const oph_graph *model = scope_program(use->scope)->graph;
    const oph_node *spec = &use->node->spec;
    const struct op *op = use->callee->op;
    if ((!model->source && !model->ir_version) || scope_is_in_definition(use->scope)) return NULL;
    if (op_name_is_internal(op, op->info.name))
        return error_new(OPH_UNSUPPORTED, "the op is internal to %s; use a Gradient node",
                         op->library->name);
    for (int64_t i = 0; i < op->signature.outputs.count && i < spec->output_count; i++)
        if (*spec->outputs[i] && op_name_is_internal(op, op->signature.outputs.items[i].info.name))
            return error_new(OPH_INVALID_ARGUMENT,
                             "it names the output \"%s\", but ONNX gives the op only %" PRId64,
                             spec->outputs[i], i);
    return NULL;
}

/* Lists a file that the node names, and follows the model's redirections. */
static oph_error *follow_path(struct program *program, oph_string written, oph_attribute *bound) {
    if (!written.length) return NULL;
    const char *copy = arena_string(&program->arena, written.data);
    NEED(copy && LIST_APPEND(&program->arena, &program->paths, copy));
    const char *target = map_get(&program->graph->redirects, copy);
    if (!target) return NULL;
    oph_string *path = ARENA_NEW(&program->arena, oph_string, 1);
    NEED(bound->strings = path);
    *path = (oph_string){target, (int64_t)strlen(target)};
    return NULL;
}

/* Binding gave the site its own copy of each path, and of each attribute that it converted. */
static oph_error *note_copied_attributes(const struct use *use, const struct site *site) {
    enum { BYTES_PER_WORK = 64 };
    for (int64_t i = 0; i < use->attributes.count; i++) {
        const oph_attribute *given = use->attributes.items[i];
        int64_t index = signature_find_attribute(&site->op->signature, given->name);
        if (index < 0 || site->attributes[index] == given) continue;
        oph_attribute *bound = (oph_attribute *)site->attributes[index];
        const oph_string *text = given->count ? given->strings : NULL;
        int64_t bytes = text ? text->length : given->count * (int64_t)sizeof(float);
        TRY(compiler_spend(use->scope->lowering->compiler, bytes / BYTES_PER_WORK));
        if (text && bound->kind == OPH_ATTRIBUTE_PATH)
            TRY(follow_path(scope_program(use->scope), *text, bound));
    }
    return NULL;
}

oph_error *lower_op(struct use *use) {
    const oph_node *spec = &use->node->spec;
    TRY(check_public(use));
    struct operation *operation = NULL;
    TRY(block_add_op(scope_program(use->scope), use->scope->block,
                     &(struct op_use){.location = use->location,
                                      .op = use->callee->op,
                                      .kernels = use->callee->kernels,
                                      .attributes = use->attributes.items,
                                      .attribute_count = use->attributes.count,
                                      .inputs = use->inputs,
                                      .input_count = spec->input_count,
                                      .output_names = spec->outputs,
                                      .output_count = spec->output_count,
                                      .wanted_device = use->device},
                     &operation));
    operation->names_device = *spec->device;
    use->has_effect = operation->has_effect;
    for (int64_t i = 0; i < spec->output_count; i++) use->outputs[i] = operation->outputs[i];
    return note_copied_attributes(use, &operation->site);
}

/* ---- Gradient ---- */

/* ONNX lets the node's inputs be other values than those that `xs` and `zs` name. */
static oph_error *check_gradient_inputs(const struct use *use, const oph_attribute *xs,
                                        const oph_attribute *zs) {
    const oph_node *spec = &use->node->spec;
    if (spec->input_count != xs->count + (zs ? zs->count : 0) || spec->output_count > xs->count)
        return error_new(OPH_INVALID_ARGUMENT, "it needs an input for each name in \"xs\" and "
                                               "\"zs\", and an output for each in \"xs\"");
    for (int64_t i = 0; i < spec->input_count; i++) {
        const char *name = i < xs->count ? xs->strings[i].data : zs->strings[i - xs->count].data;
        if (!use->inputs[i] || strcmp(name, spec->inputs[i]) != 0)
            return error_new(OPH_UNSUPPORTED,
                             "its input %" PRId64
                             " must be \"%s\" itself: a gradient is taken where the graph runs",
                             i, name);
    }
    return NULL;
}

/* In a definition: if one input of the op came from another, a gradient would count both. */
static oph_error *check_inputs_are_apart(const struct scope *scope) {
    const struct operation *operation =
        CONTAINER_OF(scope->call->location, struct operation, site.location);
    bool is_apart = !scope->block->parent && !scope->lowering->compiler->has_inlined_ifs &&
                    operation->site.input_count <= SIGNATURE_LIMIT;
    for (int64_t i = 0; is_apart && i < operation->site.input_count; i++) {
        const struct variable *input = operation->inputs[i];
        is_apart = !input || !input->producer;
        for (int64_t j = 0; input && j < i; j++) is_apart &= operation->inputs[j] != input;
    }
    return is_apart ? NULL
                    : error_new(OPH_UNSUPPORTED, "a definition can take a gradient only where its "
                                                 "op reads distinct inputs of the model");
}

oph_error *lower_gradient(struct use *use) {
    enum { XS, Y, ZS, COUNT };
    static const oph_attribute_info taken[COUNT] = {
        {.name = "xs", .kind = OPH_ATTRIBUTE_STRINGS},
        {.name = "y", .kind = OPH_ATTRIBUTE_STRING},
        {.name = "zs", .kind = OPH_ATTRIBUTE_STRINGS, .flags = OPH_ARGUMENT_OPTIONAL},
    };
    if (scope_is_in_definition(use->scope)) TRY(check_inputs_are_apart(use->scope));
    int64_t found[COUNT];
    TRY(use_match_attributes(use, taken, COUNT, found));
    const oph_attribute *const *attributes = use->attributes.items;
    const oph_attribute *xs = attributes[found[XS]];
    TRY(check_gradient_inputs(use, xs, found[ZS] < 0 ? NULL : attributes[found[ZS]]));
    const char *y_name = attributes[found[Y]]->strings[0].data;
    struct variable *y = NULL;
    TRY(scope_find(use->scope, y_name, &y));
    if (!y) return error_new(OPH_INVALID_ARGUMENT, "its y, \"%s\", is absent", y_name);

    const oph_node *spec = &use->node->spec;
    struct program *program = scope_program(use->scope);
    struct site site = {.location = use->location,
                        .input_count = xs->count + 1,
                        .output_count = spec->output_count};
    struct operation *operation = NULL;
    TRY(block_add_operation(program, use->scope->block, OPERATION_GRADIENT, &site, &operation));
    for (int64_t i = 0; i < xs->count; i++) operation->inputs[i] = use->inputs[i];
    operation->inputs[xs->count] = y;
    for (int64_t i = 0; i < spec->output_count; i++) {
        if (*spec->outputs[i])
            TRY(operation_add_output(program, use->scope->block, operation, i, spec->outputs[i]));
        use->outputs[i] = operation->outputs[i];
    }
    return NULL;
}
