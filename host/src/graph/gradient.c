/* Gradients of ops, and the Gradient node. */
#include <inttypes.h>
#include <string.h>

#include "graph/backward.h"

#define SUFFIX "_grad"
#define STOW "ophost.grad._Stow"
#define UNSTOW "ophost.grad._Unstow"

static struct lowering *lowering_of(const struct backward *backward) {
    return backward->use->scope->lowering;
}

/* Lives as long as the Gradient node is being lowered. */
static struct arena *temporary(const struct backward *backward) {
    return &backward->use->scope->arena;
}

static oph_error *find_gradient_op(const struct backward *backward, const struct op *op,
                                   const struct op **out_gradient) {
    if (!op->gradient_name)
        return error_new(OPH_UNSUPPORTED, "the op lies on the path of a gradient, but has none; "
                                          "name its gradient op in `gradient`");
    const struct catalog *catalog = lowering_of(backward)->survey->catalog;
    /* In the op's own domain, a gradient has versions that go with the op's. */
    *out_gradient = catalog_find_op(catalog, op->gradient_name, op->info.since);
    if (!*out_gradient || strcmp((*out_gradient)->info.domain, op->info.domain) != 0)
        *out_gradient = catalog_find_op(catalog, op->gradient_name, INT64_MAX);
    return *out_gradient ? NULL
                         : error_new(OPH_NOT_FOUND, "its gradient op \"%s\" is not registered",
                                     op->gradient_name);
}

/* ---- Appending operations ---- */

/* One op to append. An output whose name is "" is left out if it is optional. */
struct appended {
    const struct op *op;
    struct variable **inputs;
    int64_t input_count;
    const char **names;
    struct variable **outputs;
    int64_t output_count;
    struct scoped_attributes attributes;
    struct device *device; /* where it runs, if it has a kernel there */
};

/* It takes the name of the operation that it serves. */
static oph_error *append(struct backward *backward, const struct operation *served,
                         const struct appended *appended) {
    struct lowering *lowering = lowering_of(backward);
    struct callee callee = {.op = appended->op};
    TRY(survey_adopt(lowering->survey, &callee, lowering->program));
    struct node node = {.spec = {.input_count = appended->input_count,
                                 .outputs = appended->names,
                                 .output_count = appended->output_count}};
    struct use use = {
        .scope = &backward->scope,
        .node = &node,
        .callee = &callee,
        .place = served->site.place,
        .placement = {.device = appended->device},
        .attributes = appended->attributes,
        .inputs = appended->inputs,
        .outputs = appended->outputs,
    };
    use.place.domain = appended->op->info.domain;
    use.place.op = appended->op->info.name;
    oph_error *error = place_error(&use.place, lower_op(&use));
    backward->use->is_placed = error != NULL;
    backward->use->has_effect |= use.has_effect;
    return error;
}

/* Sums and fills go where the gradient op does: anywhere else, they would cost copies. */
static oph_error *find_gradient_device(const struct backward *backward,
                                       const struct operation *served, struct device **out_device) {
    const struct op *op = served->site.op;
    struct site gradient = {0};
    *out_device = NULL;
    if (!served->wanted_device || !op || !op->gradient_name) return NULL;
    TRY(find_gradient_op(backward, op, &op));
    TRY(catalog_find_kernels(lowering_of(backward)->survey->catalog, op, temporary(backward),
                             &gradient.kernels));
    if (site_find_kernel(&gradient, served->wanted_device, OPH_DTYPE_UNKNOWN))
        *out_device = served->wanted_device;
    return NULL;
}

static oph_error *append_standard(struct backward *backward, const struct operation *served,
                                  const char *name, struct variable **inputs, int64_t input_count,
                                  const oph_attribute *attribute, struct variable **out_result) {
    const struct op *op = catalog_find_op(lowering_of(backward)->survey->catalog, name, INT64_MAX);
    if (!op)
        return error_new(
            OPH_NOT_FOUND,
            "gradients need the op \"%s\"; load std.so, or put it on OPHOST_PLUGIN_PATH", name);
    struct device *device = NULL;
    TRY(find_gradient_device(backward, served, &device));
    return append(backward, served,
                  &(struct appended){op,
                                     inputs,
                                     input_count,
                                     (const char *[]){"gradient"},
                                     out_result,
                                     1,
                                     {&attribute, NULL, attribute != NULL},
                                     device});
}

oph_error *backward_add(struct backward *backward, const struct operation *operation,
                        struct variable **sum, struct variable *term) {
    if (*sum)
        return append_standard(backward, operation, "Add", (struct variable *[]){*sum, term}, 2,
                               NULL, sum);
    *sum = term;
    return NULL;
}

/* An attribute that is a tensor of one 0 or 1. */
static oph_error *make_element(struct backward *backward, const char *name, oph_dtype dtype,
                               bool ones, oph_attribute **out_attribute) {
    union {
        uint64_t bits;
        float single;
        double twice;
    } element = {0};
    enum { FLOAT16_ONE = 0x3c00 };
    if (ones && dtype == OPH_FLOAT16) element.bits = FLOAT16_ONE;
    if (ones && dtype == OPH_FLOAT32) element.single = 1;
    if (ones && dtype == OPH_FLOAT64) element.twice = 1;
    const oph_tensor tensor = {
        .data = &element, .rank = 1, .dtype = dtype, .shape = (const int64_t[]){1}};
    const oph_attribute attribute = {
        .size = sizeof attribute, .name = name, .kind = OPH_ATTRIBUTE_TENSOR, .tensor = &tensor};
    return attribute_copy(program_arena(&backward->scope), &attribute, out_attribute);
}

oph_error *backward_fill(struct backward *backward, const struct operation *operation,
                         struct variable *like, bool ones, struct variable **out_filled) {
    oph_dtype dtype = like->fact.type.dtype;
    if (!dtype)
        return error_new(OPH_INVALID_ARGUMENT,
                         "a gradient needs the element type of \"%s\"; declare it", like->name);
    oph_attribute *value = NULL;
    TRY(make_element(backward, "value", dtype, ones, &value));
    struct variable *shape = NULL;
    TRY(append_standard(backward, operation, "Shape", &like, 1, NULL, &shape));
    return append_standard(backward, operation, "ConstantOfShape", &shape, 1, value, out_filled);
}

/* ---- Forward values of changing shapes ---- */

bool backward_can_stow(const struct backward *backward) {
    return catalog_find_op(lowering_of(backward)->survey->catalog, STOW, INT64_MAX) != NULL;
}

oph_error *backward_stow(struct backward *backward, struct variable *variable,
                         struct variable *out_parts[STOWED_PARTS]) {
    struct backward forward = *backward;
    forward.scope.block = backward->from;
    TRY(append_standard(&forward, backward->forward, STOW, &variable, 1, NULL, &out_parts[0]));
    return append_standard(&forward, backward->forward, "Shape", &variable, 1, NULL, &out_parts[1]);
}

oph_error *backward_unstow(struct backward *backward, struct variable *parts[STOWED_PARTS],
                           const oph_type *type, struct variable **out_variable) {
    oph_attribute *like = NULL;
    TRY(make_element(backward, "like", type->dtype, false, &like));
    TRY(append_standard(backward, backward->forward, UNSTOW, parts, STOWED_PARTS, like,
                        out_variable));
    return variable_set_type(lowering_of(backward)->program, *out_variable, type);
}

/* ---- The gradients of variables ---- */

oph_error *backward_start(struct backward *backward, struct block *to) {
    backward->scope = (struct scope){.lowering = lowering_of(backward), .block = to};
    backward->variable_count = backward->from->variable_count;
    backward->gradients =
        ARENA_NEW(temporary(backward), struct variable *, backward->variable_count);
    backward->recalled =
        ARENA_NEW(temporary(backward), struct variable *, backward->variable_count);
    NEED(backward->gradients && backward->recalled);
    return NULL;
}

/* Outputs that were added for the backward pass's own sake have no entry, and no gradient. */
static struct variable *gradient_of(const struct backward *backward,
                                    const struct variable *variable) {
    return variable && variable->index < backward->variable_count
               ? backward->gradients[variable->index]
               : NULL;
}

oph_error *backward_accumulate(struct backward *backward, const struct operation *operation,
                               const struct variable *variable, struct variable *gradient) {
    if (!is_active(variable, backward->mark)) return NULL;
    struct program *program = lowering_of(backward)->program;
    const oph_type *type = &variable->fact.type;
    struct finding finding;
    finding_init(&finding, type);
    if (!type->dtype) finding.fact.type.dtype = gradient->fact.type.dtype;
    if ((gradient->fact.type.dtype && gradient->fact.type.dtype != finding.fact.type.dtype) ||
        !finding_merge_shape(&finding, gradient->fact.type.rank, gradient->fact.type.dims))
        return error_new(OPH_INVALID_ARGUMENT,
                         "the gradient of \"%s\" is %s, but must be %s like it", variable->name,
                         TYPE_TEXT(&gradient->fact.type, &program->symbols),
                         TYPE_TEXT(type, &program->symbols));
    if (!gradient->constant) TRY(variable_set_type(program, gradient, &finding.fact.type));
    return backward_add(backward, operation, &backward->gradients[variable->index], gradient);
}

oph_error *backward_gradient(struct backward *backward, const struct operation *operation,
                             struct variable *variable, struct variable **out_gradient) {
    if ((*out_gradient = gradient_of(backward, variable))) return NULL;
    struct variable *like = NULL;
    TRY(backward_recall(backward, variable, &like));
    /* A string among the items of a variadic output stands in for its own gradient. */
    *out_gradient = like;
    return dtype_is_plain(like->fact.type.dtype)
               ? backward_fill(backward, operation, like, false, out_gradient)
               : NULL;
}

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
        TRY(operation_want_output(lowering_of(backward), backward->from, forward, position));
    struct variable *output = forward->outputs[position];
    if (!match.is_gradient) return backward_recall(backward, output, out_input);
    return is_optional && !gradient_of(backward, output)
               ? NULL
               : backward_gradient(backward, forward, output, out_input);
}

/* A gradient that reaches an output must not be dropped for want of an input to take it. */
static oph_error *check_all_taken(const struct backward *backward, const struct operation *forward,
                                  const struct op *gradient) {
    const struct argument_list *list = &gradient->signature.inputs;
    for (int64_t output = 0; output < forward->site.output_count; output++) {
        bool is_taken = !gradient_of(backward, forward->outputs[output]);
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
            NEED(LIST_APPEND(temporary(backward), &inputs, input));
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
            NEED(name && LIST_APPEND(temporary(backward), &names, name) &&
                 LIST_APPEND(temporary(backward), targets, target));
        }
    }
    appended->names = names.items;
    appended->output_count = names.count;
    NEED(appended->outputs = ARENA_NEW(temporary(backward), struct variable *, names.count));
    return NULL;
}

static oph_error *backward_op(struct backward *backward, struct operation *forward) {
    const struct site *site = &forward->site;
    const oph_attribute *attributes[SIGNATURE_LIMIT];
    struct appended appended = {.attributes = {.items = attributes},
                                .device = forward->wanted_device};
    TRY(find_gradient_op(backward, site->op, &appended.op));
    for (int64_t i = 0; i < site->op->signature.attributes.count; i++)
        if (site->attributes[i] &&
            signature_find_attribute(&appended.op->signature, site->attributes[i]->name) >= 0)
            attributes[appended.attributes.count++] = site->attributes[i];
    variable_list targets = {0};
    TRY(gather_targets(backward, forward, &appended, &targets));
    TRY(gather_inputs(backward, forward, &appended));
    TRY(check_all_taken(backward, forward, appended.op));
    TRY(append(backward, forward, &appended));
    for (int64_t i = 0; i < targets.count; i++)
        if (targets.items[i])
            TRY(backward_accumulate(backward, forward, targets.items[i], appended.outputs[i]));
    return NULL;
}

/* ---- Blocks ---- */

static bool is_on_path(const struct backward *backward, const struct operation *operation) {
    bool has_gradient = false;
    for (int64_t i = 0; i < operation->site.output_count; i++)
        has_gradient |= gradient_of(backward, operation->outputs[i]) != NULL;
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
        if (!backward->use->is_placed) error = place_error(&operation->site.place, error);
        backward->use->is_placed = true;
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

oph_error *lower_gradient(struct use *use) {
    enum { XS, Y, ZS, COUNT };
    static const struct expected expected[] = {{"xs", OPH_ATTRIBUTE_STRINGS, true},
                                               {"y", OPH_ATTRIBUTE_STRING, true},
                                               {"zs", OPH_ATTRIBUTE_STRINGS, false}};
    int64_t found[COUNT];
    TRY(use_match_attributes(use, expected, COUNT, found));
    const oph_attribute *const *attributes = use->attributes.items;
    struct block *block = use->scope->block;
    if (block->parent)
        return error_new(OPH_UNSUPPORTED,
                         "a gradient cannot be taken inside the body of If, Loop or Scan");
    TRY(check_inputs(use, attributes[found[XS]], found[ZS] < 0 ? NULL : attributes[found[ZS]]));
    struct variable *y = NULL;
    const char *y_name = attributes[found[Y]]->strings[0].data;
    TRY(scope_find(use->scope, y_name, &y));
    if (!y || !can_have_gradient(y))
        return error_new(OPH_INVALID_ARGUMENT, "\"%s\" is not a float, so it has no gradient",
                         y_name);

    const oph_node *spec = &use->node->spec;
    struct backward backward = {
        .use = use, .mark = ++use->scope->lowering->gradient_count, .from = block};
    const struct operation self = {.site.place = use->place};
    int64_t count = block->operations.count;
    activity_mark(block, use->inputs, spec->output_count, y, backward.mark);
    TRY(backward_start(&backward, block));
    if (is_active(y, backward.mark))
        TRY(backward_fill(&backward, y->producer ? y->producer : &self, y, true,
                          &backward.gradients[y->index]));
    TRY(backward_run(&backward, count));
    for (int64_t i = 0; i < spec->output_count; i++)
        if (!(use->outputs[i] = gradient_of(&backward, use->inputs[i])) && *spec->outputs[i])
            return error_new(OPH_UNSUPPORTED,
                             "\"%s\" does not depend on \"%s\" in any way that has a gradient",
                             y_name, spec->inputs[i]);
    return NULL;
}
