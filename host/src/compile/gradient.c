/* Gradients of ops, and the Gradient node. */
#include <inttypes.h>
#include <string.h>

#include "compile/backward.h"

#define SUFFIX "_grad"

/* ---- The gradient of one op ---- */

/* The positions, in a forward operation, of the argument that a gradient op's argument names. */
struct match {
    bool is_output;
    bool is_gradient;
    int64_t first;
    int64_t count;
};

static bool match_in(const struct operation *forward, bool is_output, bool is_gradient,
                     const struct argument *argument, struct match *match) {
    const struct signature *signature = &forward->site.op->signature;
    const struct argument_list *list = is_output ? &signature->outputs : &signature->inputs;
    int64_t total = is_output ? forward->site.output_count : forward->site.input_count;
    for (int64_t i = 0; i < list->count; i++) {
        const char *name = list->items[i].info.name;
        size_t length = strlen(name);
        bool is_variadic = argument_has(&list->items[i], OPH_ARGUMENT_VARIADIC);
        if (strncmp(argument->info.name, name, length) != 0 ||
            strcmp(argument->info.name + length, is_gradient ? SUFFIX : "") != 0 ||
            is_variadic != argument_has(argument, OPH_ARGUMENT_VARIADIC))
            continue;
        *match = (struct match){is_output, is_gradient, i, is_variadic ? total - i : 1};
        return true;
    }
    return false;
}

/* An optional argument that names nothing is left out, so one gradient op can serve several
 * versions of an op. */
static oph_error *match_argument(const struct operation *forward, const struct op *gradient,
                                 const struct argument *argument, bool is_result,
                                 struct match *match) {
    if (is_result ? match_in(forward, false, true, argument, match)
                  : match_in(forward, false, false, argument, match) ||
                        match_in(forward, true, false, argument, match) ||
                        match_in(forward, true, true, argument, match))
        return NULL;
    *match = (struct match){.first = -1, .count = !argument_has(argument, OPH_ARGUMENT_VARIADIC)};
    if (argument_has(argument, OPH_ARGUMENT_OPTIONAL)) return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "its gradient op \"%s\" has the %s \"%s\", which is not %s",
                     gradient->full_name, is_result ? "output" : "input", argument->info.name,
                     is_result ? "an input's name with " SUFFIX
                               : "the name of an input or output, or an output's with " SUFFIX);
}

static oph_error *find_input(struct backward *backward, struct operation *forward,
                             const struct argument *argument, struct match match, int64_t position,
                             struct variable **out_input) {
    if (match.first < 0) return NULL;
    if (!match.is_output) return backward_recall(backward, forward->inputs[position], out_input);
    bool is_optional = argument_has(argument, OPH_ARGUMENT_OPTIONAL);
    if (!forward->outputs[position] && !is_optional)
        TRY(operation_want_output(backward->scope.lowering, backward->from, forward, position));
    struct variable *output = forward->outputs[position];
    if (!match.is_gradient) return backward_recall(backward, output, out_input);
    return is_optional && !backward_given(backward, output)
               ? NULL
               : backward_gradient(backward, forward, output, out_input);
}

/* A gradient that reaches an output must not be dropped for want of an input to take it. */
static oph_error *check_all_taken(const struct backward *backward, const struct operation *forward,
                                  const struct op *gradient) {
    const struct argument_list *list = &gradient->signature.inputs;
    for (int64_t output = 0; output < forward->site.output_count; output++) {
        bool is_taken = !backward_given(backward, forward->outputs[output]);
        struct match match;
        for (int64_t i = 0; i < list->count && !is_taken; i++)
            is_taken = match_in(forward, true, true, &list->items[i], &match) &&
                       output >= match.first && output < match.first + match.count;
        if (!is_taken)
            return error_new(
                OPH_UNSUPPORTED,
                "its output %s lies on the path of a gradient, but \"%s\" takes no gradient of it",
                ARGUMENT_TEXT(&forward->site.op->signature.outputs, output), gradient->full_name);
    }
    return NULL;
}

static oph_error *gather_inputs(struct backward *backward, struct operation *forward,
                                struct appended *appended) {
    const struct argument_list *list = &appended->op->signature.inputs;
    variable_list inputs = {0};
    for (int64_t i = 0; i < list->count; i++) {
        struct match match;
        TRY(match_argument(forward, appended->op, &list->items[i], false, &match));
        for (int64_t j = 0; j < match.count; j++) {
            struct variable *input = NULL;
            TRY(find_input(backward, forward, &list->items[i], match, match.first + j, &input));
            NEED(LIST_APPEND(backward->temporary, &inputs, input));
        }
    }
    appended->inputs = inputs.items;
    appended->input_count = inputs.count;
    return NULL;
}

/* Lists, for each output of the gradient op, the active forward input that it is for, or NULL. */
static oph_error *gather_targets(struct backward *backward, const struct operation *forward,
                                 struct appended *appended, variable_list *targets) {
    const struct argument_list *list = &appended->op->signature.outputs;
    name_list names = {0};
    for (int64_t i = 0; i < list->count; i++) {
        struct match match;
        TRY(match_argument(forward, appended->op, &list->items[i], true, &match));
        for (int64_t j = 0; j < match.count; j++) {
            struct variable *target = match.first < 0 ? NULL : forward->inputs[match.first + j];
            if (!is_active(target, backward->mark)) target = NULL;
            const char *name =
                target ? arena_format(program_arena(&backward->scope), "%s" SUFFIX, target->name)
                       : "";
            NEED(name && LIST_APPEND(backward->temporary, &names, name) &&
                 LIST_APPEND(backward->temporary, targets, target));
        }
    }
    appended->names = names.items;
    appended->output_count = names.count;
    NEED(appended->outputs = ARENA_NEW(backward->temporary, struct variable *, names.count));
    return NULL;
}

static oph_error *backward_op(struct backward *backward, struct operation *forward) {
    const struct site *site = &forward->site;
    const oph_attribute *attributes[SIGNATURE_LIMIT];
    struct appended appended = {.attributes = {.items = attributes},
                                .device = forward->wanted_device};
    TRY(backward_find_op(backward, site->op, &appended.op));
    for (int64_t i = 0; i < site->op->signature.attributes.count; i++)
        if (site->attributes[i] &&
            signature_find_attribute(&appended.op->signature, site->attributes[i]->name) >= 0)
            attributes[appended.attributes.count++] = site->attributes[i];
    variable_list targets = {0};
    TRY(gather_targets(backward, forward, &appended, &targets));
    TRY(gather_inputs(backward, forward, &appended));
    TRY(check_all_taken(backward, forward, appended.op));
    TRY(backward_append(backward, forward, &appended));
    for (int64_t i = 0; i < targets.count; i++)
        if (targets.items[i])
            TRY(backward_accumulate(backward, forward, targets.items[i], appended.outputs[i]));
    return NULL;
}

/* ---- Blocks ---- */

static bool is_on_path(const struct backward *backward, const struct operation *operation) {
    bool has_gradient = false;
    for (int64_t i = 0; i < operation->site.output_count; i++)
        has_gradient |= backward_given(backward, operation->outputs[i]) != NULL;
    /* An x may itself be computed, and then the path ends there. */
    bool has_active_input = operation->kind != OPERATION_OP;
    for (int64_t i = 0; i < operation->site.input_count; i++)
        has_active_input |= is_active(operation->inputs[i], backward->mark);
    return has_gradient && has_active_input;
}

oph_error *backward_run(struct backward *backward, int64_t count) {
    while (count-- > 0) {
        struct operation *operation = backward->from->operations.items[count];
        if (!is_on_path(backward, operation)) continue;
        oph_error *error = operation->kind == OPERATION_OP ? backward_op(backward, operation)
                                                           : backward_control(backward, operation);
        if (!error) continue;
        if (!backward->use->error_has_location)
            error = location_error(&operation->site.location, error);
        backward->use->error_has_location = true;
        return error;
    }
    return NULL;
}

/* ---- The Gradient node ---- */

/* ONNX lets the node's inputs be other values than those that `xs` and `zs` name. */
static oph_error *check_inputs(const struct use *use, const oph_attribute *xs,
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
        if (i < xs->count && (use->inputs[i]->constant || !can_have_gradient(use->inputs[i])))
            return error_new(OPH_INVALID_ARGUMENT, "\"%s\" is %s, so it has no gradient", name,
                             use->inputs[i]->constant ? "a constant, not an input or a parameter"
                                                      : "not a float");
    }
    return NULL;
}

static oph_error *find_y(struct use *use, const char *name, struct variable **out_y) {
    TRY(scope_find(use->scope, name, out_y));
    if (*out_y && can_have_gradient(*out_y)) return NULL;
    return error_new(OPH_INVALID_ARGUMENT, "\"%s\" is not a float, so it has no gradient", name);
}

/* Sets each of the node's outputs that `y` depends on. */
static oph_error *differentiate(struct use *use, struct variable *y, struct arena *temporary) {
    struct lowering *lowering = use->scope->lowering;
    struct block *block = use->scope->block;
    struct backward backward = {
        .use = use, .temporary = temporary, .mark = ++lowering->gradient_count, .from = block};
    const struct operation self = {.site.location = use->location};
    int64_t x_count = use->node->spec.output_count;
    int64_t operation_count = block->operations.count;
    TRY(activity_mark(lowering, use->inputs, x_count, y, backward.mark));
    TRY(backward_start(&backward, block));
    if (is_active(y, backward.mark))
        TRY(backward_fill(&backward, y->producer ? y->producer : &self, y, true,
                          &backward.gradients[y->index]));
    TRY(backward_run(&backward, operation_count));
    for (int64_t i = 0; i < x_count; i++)
        use->outputs[i] = backward_given(&backward, use->inputs[i]);
    return NULL;
}

oph_error *lower_gradient(struct use *use) {
    enum { XS, Y, ZS, COUNT };
    static const oph_attribute_info taken[COUNT] = {
        {.name = "xs", .kind = OPH_ATTRIBUTE_STRINGS},
        {.name = "y", .kind = OPH_ATTRIBUTE_STRING},
        {.name = "zs", .kind = OPH_ATTRIBUTE_STRINGS, .flags = OPH_ARGUMENT_OPTIONAL},
    };
    int64_t found[COUNT];
    TRY(use_match_attributes(use, taken, COUNT, found));
    if (use->scope->block->parent)
        return error_new(OPH_UNSUPPORTED,
                         "a gradient cannot be taken inside the body of If, Loop or Scan");
    const oph_attribute *const *attributes = use->attributes.items;
    TRY(check_inputs(use, attributes[found[XS]], found[ZS] < 0 ? NULL : attributes[found[ZS]]));
    const char *y_name = attributes[found[Y]]->strings[0].data;
    struct variable *y = NULL;
    TRY(find_y(use, y_name, &y));

    struct arena temporary = {.host = use->scope->arena.host};
    oph_error *error = differentiate(use, y, &temporary);
    arena_free(&temporary);
    TRY(error);
    const oph_node *spec = &use->node->spec;
    for (int64_t i = 0; i < spec->output_count; i++)
        if (*spec->outputs[i] && !use->outputs[i])
            return error_new(OPH_UNSUPPORTED,
                             "\"%s\" does not depend on \"%s\" in any way that has a gradient",
                             y_name, spec->inputs[i]);
    return NULL;
}
