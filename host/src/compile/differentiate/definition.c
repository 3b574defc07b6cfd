/* The gradient of an op that names none: that of its definition. The forward run keeps its kernel,
 * and the backward block computes the definition again from the op's inputs. */
#include "compile/differentiate/backward.h"
#include "compile/expand.h"
#include "compile/infer/infer.h"

/* Appends the op once more. Each of its floats is a variable that nothing else reads, so the
 * gradients within the definition stay apart from all others. */
static oph_error *append_copy(struct backward *backward, const struct operation *forward,
                              struct operation **out_copy) {
    struct program *program = program_of(backward);
    const struct site *site = &forward->site;
    struct variable **inputs =
        ARENA_NEW(&backward->pass->temporary, struct variable *, site->input_count);
    NEED(inputs);
    for (int64_t i = 0; i < site->input_count; i++) {
        TRY(backward_recall(backward, forward->inputs[i], &inputs[i]));
        if (inputs[i] && !inputs[i]->constant && variable_may_be_float(inputs[i]))
            TRY(backward_append_standard(backward, forward, "Identity", &inputs[i], 1, NULL,
                                         &inputs[i]));
    }
    TRY(block_add_operation(program, backward->to, OPERATION_OP, site, out_copy));
    struct operation *copy = *out_copy;
    copy->wanted_device = forward->wanted_device;
    for (int64_t i = 0; i < site->input_count; i++) copy->inputs[i] = inputs[i];
    for (int64_t i = 0; i < site->output_count; i++)
        if (forward->outputs[i])
            TRY(operation_add_output(program, backward->to, copy, i, forward->outputs[i]->name));
    return infer_op(backward->pass->compiler, backward->to, copy);
}

static bool takes_gradient(const struct backward *backward, const struct operation *forward,
                           int64_t input) {
    return is_active(backward, forward->inputs[input]) &&
           !op_reads_only_shape(forward->site.op, input);
}

static oph_error *mark_parts(struct backward *backward, const struct operation *forward,
                             const struct operation *copy, const operation_list *parts) {
    struct differentiation *pass = backward->pass;
    variable_list xs = {0};
    variable_list ys = {0};
    for (int64_t i = 0; i < forward->site.input_count; i++)
        if (takes_gradient(backward, forward, i))
            NEED(LIST_APPEND(&pass->temporary, &xs, copy->inputs[i]));
    for (int64_t i = 0; i < forward->site.output_count; i++)
        if (backward_given(backward, forward->outputs[i]))
            NEED(LIST_APPEND(&pass->temporary, &ys, copy->outputs[i]));
    return backward_mark(pass, parts, &xs, &ys);
}

static oph_error *check_repeatable(const struct operation *forward) {
    if (!forward->has_effect) return NULL;
    return error_new(OPH_UNSUPPORTED, "the op has an effect, so its definition cannot run again "
                                      "for a gradient; name its gradient op in `gradient`");
}

oph_error *backward_definition(struct backward *backward, const struct operation *forward) {
    struct differentiation *pass = backward->pass;
    struct block *to = backward->to;
    struct operation *copy = NULL;
    TRY(check_repeatable(forward));
    TRY(append_copy(backward, forward, &copy));
    int64_t first = to->operations.count - 1;
    oph_error *error = expand_copy(pass->compiler, to);
    pass->error_has_location |= error != NULL;
    TRY(error);
    operation_list parts = {to->operations.items + first, to->operations.count - first, 0};
    TRY(mark_parts(backward, forward, copy, &parts));

    struct backward inner = {.pass = pass, .from = to, .to = to};
    for (int64_t i = 0; i < forward->site.output_count; i++) {
        struct variable *gradient = backward_given(backward, forward->outputs[i]);
        if (gradient) TRY(backward_accumulate(&inner, forward, copy->outputs[i], gradient));
    }
    TRY(backward_run(&inner, parts));
    for (int64_t i = 0; i < forward->site.input_count; i++) {
        struct variable *gradient =
            takes_gradient(backward, forward, i) ? backward_given(&inner, copy->inputs[i]) : NULL;
        if (gradient) TRY(backward_accumulate(backward, forward, forward->inputs[i], gradient));
    }
    return NULL;
}
