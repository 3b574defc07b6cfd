/* The differentiation pass: expanding each gradient where it stands. */
#include "compile/differentiate/backward.h"
#include "compile/differentiate/slice.h"
#include "compile/replace.h"

/* ---- Blocks ---- */

oph_error *backward_mark(struct differentiation *pass, const operation_list *slice,
                         const variable_list *xs, const variable_list *ys) {
    TRY(activity_mark(&pass->activity, slice, xs, ys, &pass->temporary));
    pass->adjoints.count = pass->program->variables.count;
    NEED(LIST_RESERVE(pass->scratch, &pass->adjoints, pass->adjoints.count));
    return NULL;
}

static bool is_on_path(const struct backward *backward, const struct operation *operation) {
    bool has_gradient = false;
    for (int64_t i = 0; i < operation->site.output_count; i++)
        has_gradient |= backward_given(backward, operation->outputs[i]) != NULL;
    /* An x may itself be computed, and then the path ends there. */
    bool has_active_input = operation->bodies[0];
    for (int64_t i = 0; i < operation->site.input_count; i++)
        has_active_input |= is_active(backward, operation->inputs[i]);
    return has_gradient && has_active_input && operation->kind != OPERATION_CHECK;
}

oph_error *backward_run(struct backward *backward, operation_list operations) {
    for (int64_t i = operations.count; i-- > 0;) {
        struct operation *operation = operations.items[i];
        if (!is_on_path(backward, operation)) continue;
        TRY(backward_locate_error(backward->pass, &operation->site.location,
                                  operation->kind == OPERATION_OP
                                      ? backward_op(backward, operation)
                                      : backward_control(backward, operation)));
    }
    return NULL;
}

/* ---- One gradient ---- */

static oph_error *check_xs(const struct operation *gradient) {
    for (int64_t i = 0; i < gradient->site.input_count - 1; i++)
        if (gradient->inputs[i]->constant)
            return error_new(
                OPH_INVALID_ARGUMENT,
                "\"%s\" is a constant, not an input or a parameter, so it has no gradient",
                gradient->inputs[i]->name);
    return NULL;
}

static oph_error *expand_gradient(struct differentiation *pass, struct slicer *slicer,
                                  const struct operation *gradient,
                                  struct replacements *replacements) {
    struct block *block = &pass->program->block;
    struct variable *y = gradient_y(gradient);
    operation_list slice;
    TRY(check_xs(gradient));
    TRY(slicer_find(slicer, gradient, &pass->temporary, &slice));
    pass->activity.round++;
    TRY(backward_mark(pass, &slice,
                      &(variable_list){gradient->inputs, gradient->site.output_count, 0},
                      &(variable_list){&y, 1, 0}));

    struct backward backward = {.pass = pass, .from = block, .to = block};
    if (is_active(&backward, y))
        TRY(backward_fill(&backward, y->producer ? y->producer : gradient, y, true,
                          &backward_adjoint(&backward, y)->gradient));
    TRY(backward_run(&backward, slice));
    for (int64_t i = 0; i < gradient->site.output_count; i++) {
        if (!gradient->outputs[i]) continue;
        struct variable *result = backward_given(&backward, gradient->inputs[i]);
        if (!result)
            return error_new(OPH_UNSUPPORTED,
                             "\"%s\" does not depend on \"%s\" in any way that has a gradient",
                             y->name, gradient->inputs[i]->name);
        replace_variable(replacements, gradient->outputs[i], result);
    }
    return NULL;
}

/* ---- The pass ---- */

static oph_error *refuse_gradients_within(const struct operation *outer) {
    for (int i = 0; i < 2 && outer->bodies[i]; i++) {
        const operation_list *operations = &outer->bodies[i]->operations;
        for (int64_t j = 0; j < operations->count; j++) {
            if (operations->items[j]->kind == OPERATION_GRADIENT)
                return location_error(
                    &operations->items[j]->site.location,
                    error_new(OPH_UNSUPPORTED,
                              "a gradient cannot be taken inside the body of If, Loop or Scan"));
            TRY(refuse_gradients_within(operations->items[j]));
        }
    }
    return NULL;
}

oph_error *differentiate(struct compiler *compiler, struct arena *scratch) {
    if (!compiler->survey.has_gradient) return NULL;
    struct program *program = compiler->program;
    struct differentiation pass = {.compiler = compiler,
                                   .program = program,
                                   .scratch = scratch,
                                   .temporary = {.host = scratch->host},
                                   .capturer = {.program = program, .scratch = scratch},
                                   .activity = {.compiler = compiler, .scratch = scratch}};
    struct slicer slicer;
    struct replacements replacements;
    TRY(slicer_init(&slicer, program, scratch));
    TRY(replacements_init(&replacements, program, scratch));
    operation_list operations = program->block.operations;
    program->block.operations = (operation_list){0};
    for (int64_t i = 0; i < operations.count; i++) {
        struct operation *operation = operations.items[i];
        replacements_apply(&replacements, operation);
        if (operation->kind == OPERATION_GRADIENT) {
            oph_error *error = expand_gradient(&pass, &slicer, operation, &replacements);
            arena_free(&pass.temporary);
            TRY(backward_locate_error(&pass, &operation->site.location, error));
        } else {
            TRY(refuse_gradients_within(operation));
            NEED(LIST_APPEND(&program->arena, &program->block.operations, operation));
        }
    }
    replacements_finish(&replacements);
    return NULL;
}
