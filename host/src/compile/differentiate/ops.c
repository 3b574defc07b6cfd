/* The gradient of one op: a use of its gradient op, with the arguments that match by name. */
#include <string.h>

#include "compile/differentiate/backward.h"
#include "compile/expand.h"
#include "compile/infer/infer.h"

/* A forward operation, and the use of its gradient op that is being put together. */
struct pairing {
    struct backward *backward;
    struct operation *forward;
    struct op_use use;
    oph_match matches[2 * SIGNATURE_LIMIT]; /* by input of the gradient op, and then by output */
    variable_list targets; /* by position among its outputs: the active forward input, or NULL */
};

/* How many positions an argument of the gradient op has. The first is `match.index`. */
static int64_t position_count(const struct operation *forward, const struct argument *argument,
                              oph_match match) {
    if (!argument_has(argument, OPH_ARGUMENT_VARIADIC)) return 1;
    if (match.kind == OPH_MATCH_NOTHING) return 0;
    bool is_input = match.kind == OPH_MATCH_INPUT || match.kind == OPH_MATCH_INPUT_GRADIENT;
    return (is_input ? forward->site.input_count : forward->site.output_count) - match.index;
}

/* Gives the forward op an optional output that its node left out. */
static oph_error *want_output(const struct backward *backward, struct operation *forward,
                              int64_t output) {
    struct program *program = program_of(backward);
    const char *name = argument_at(&forward->site.op->signature.outputs, output)->info.name;
    TRY(operation_add_output(program, backward->from, forward, output, name));
    TRY(infer_op(backward->pass->compiler, backward->from, forward));
    for (int64_t i = 0; i < forward->site.output_count; i++)
        if (forward->outputs[i]) TRY(apply_declared_types(program, forward->outputs[i]));
    return NULL;
}

static oph_error *find_input(const struct pairing *pairing, const struct argument *argument,
                             int32_t kind, int64_t position, struct variable **out_input) {
    struct backward *backward = pairing->backward;
    struct operation *forward = pairing->forward;
    if (kind == OPH_MATCH_NOTHING) return NULL;
    if (kind == OPH_MATCH_INPUT)
        return backward_recall(backward, forward->inputs[position], out_input);
    bool is_optional = argument_has(argument, OPH_ARGUMENT_OPTIONAL);
    if (!forward->outputs[position] && !is_optional) TRY(want_output(backward, forward, position));
    struct variable *output = forward->outputs[position];
    if (kind == OPH_MATCH_OUTPUT) return backward_recall(backward, output, out_input);
    return is_optional && !backward_given(backward, output)
               ? NULL
               : backward_gradient(backward, forward, output, out_input);
}

static oph_error *gather_inputs(struct pairing *pairing) {
    const struct argument_list *list = &pairing->use.op->signature.inputs;
    variable_list inputs = {0};
    for (int64_t i = 0; i < list->count; i++) {
        oph_match match = pairing->matches[i];
        for (int64_t j = 0; j < position_count(pairing->forward, &list->items[i], match); j++) {
            struct variable *input = NULL;
            TRY(find_input(pairing, &list->items[i], match.kind, match.index + j, &input));
            NEED(LIST_APPEND(&pairing->backward->pass->temporary, &inputs, input));
        }
    }
    pairing->use.inputs = inputs.items;
    pairing->use.input_count = inputs.count;
    return NULL;
}

/* For messages; NULL if out of memory. A gradient may be the x of the next, so without a limit the
 * names of a chain would take quadratic memory. */
static const char *gradient_name(struct program *program, const struct variable *variable) {
    enum { LENGTH_LIMIT = 128 };
    return strnlen(variable->name, LENGTH_LIMIT) < LENGTH_LIMIT
               ? arena_format(&program->arena, "%s_grad", variable->name)
               : "gradient";
}

static oph_error *gather_outputs(struct pairing *pairing) {
    struct differentiation *pass = pairing->backward->pass;
    const struct signature *signature = &pairing->use.op->signature;
    name_list names = {0};
    for (int64_t i = 0; i < signature->outputs.count; i++) {
        oph_match match = pairing->matches[signature->inputs.count + i];
        int64_t count = position_count(pairing->forward, &signature->outputs.items[i], match);
        for (int64_t j = 0; j < count; j++) {
            struct variable *target =
                match.kind == OPH_MATCH_NOTHING ? NULL : pairing->forward->inputs[match.index + j];
            if (!is_active(pairing->backward, target)) target = NULL;
            const char *name = target ? gradient_name(pass->program, target) : "";
            NEED(name && LIST_APPEND(&pass->temporary, &names, name) &&
                 LIST_APPEND(&pass->temporary, &pairing->targets, target));
        }
    }
    pairing->use.output_names = names.items;
    pairing->use.output_count = names.count;
    return NULL;
}

/* A gradient that reaches an output must not be dropped for want of an input to take it. */
static oph_error *check_all_taken(const struct pairing *pairing) {
    const struct operation *forward = pairing->forward;
    const struct argument_list *outputs = &forward->site.op->signature.outputs;
    uint32_t taken = 0; /* by output of the signature */
    for (int64_t i = 0; i < pairing->use.op->signature.inputs.count; i++)
        if (pairing->matches[i].kind == OPH_MATCH_OUTPUT_GRADIENT)
            taken |= UINT32_C(1) << pairing->matches[i].index;
    for (int64_t i = 0; i < forward->site.output_count; i++)
        if (backward_given(pairing->backward, forward->outputs[i]) &&
            !(taken >> (argument_at(outputs, i) - outputs->items) & 1))
            return error_new(
                OPH_UNSUPPORTED,
                "its output %s lies on the path of a gradient, but \"%s\" takes no gradient of it",
                ARGUMENT_TEXT(outputs, i), pairing->use.op->full_name);
    return NULL;
}

oph_error *backward_op(struct backward *backward, struct operation *forward) {
    const struct site *site = &forward->site;
    if (!site->op->gradient_name && op_has(site->op, OPH_OP_HAS_DEFINITION))
        return backward_definition(backward, forward);
    const oph_attribute *attributes[SIGNATURE_LIMIT];
    struct pairing pairing = {
        .backward = backward,
        .forward = forward,
        .use = {.attributes = attributes, .wanted_device = forward->wanted_device}};
    struct op_use *use = &pairing.use;
    TRY(backward_find_op(backward, site->op, &use->op));
    TRY(oph_op_match_gradient(&site->op->info, &use->op->info, pairing.matches));
    for (int64_t i = 0; i < site->op->signature.attributes.count; i++)
        if (site->attributes[i] &&
            signature_find_attribute(&use->op->signature, site->attributes[i]->name) >= 0)
            attributes[use->attribute_count++] = site->attributes[i];
    TRY(gather_outputs(&pairing));
    TRY(gather_inputs(&pairing));
    TRY(check_all_taken(&pairing));
    struct operation *gradient = NULL;
    TRY(backward_append(backward, forward, *use, &gradient));
    oph_error *error = expand_if_needed(backward->pass->compiler, backward->to);
    backward->pass->error_has_location |= error != NULL;
    TRY(error);
    for (int64_t i = 0; i < pairing.targets.count; i++)
        if (pairing.targets.items[i])
            TRY(backward_accumulate(backward, forward, pairing.targets.items[i],
                                    gradient->outputs[i]));
    return NULL;
}
