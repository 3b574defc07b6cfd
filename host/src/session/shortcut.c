/* Deciding whether a call can be repeated by a shortcut, and recording it. */
#include "session/shortcut.h"

#include "session/deferred.h"
#include "session/inputs.h"
#include "session/kernel.h"
#include "session/outputs.h"
#include "session/run.h"
#include "session/session.h"

static int64_t position_count(const struct planned_step *step) {
    return step->input_count + step->operation->site.output_count;
}

oph_error *shortcut_create(const struct runner_pool *pool, struct shortcut **out_shortcut) {
    const struct plan *plan = pool->plan;
    const struct family *family = pool->session->family;
    if (pool->options.interrupted || family->options.deadline_microseconds) return NULL;
    /* A run that reaches a memory limit may be tried again, from the runner's own bindings. */
    if (plan->steps.count != 1 || family->budget.limit) return NULL;
    const struct planned_step *step = &plan->steps.items[0];
    if (step->operation->kind != OPERATION_OP) return NULL;
    size_t tensors = (size_t)(plan->block->inputs.count + plan->results.count);
    size_t bytes = sizeof **out_shortcut + (size_t)position_count(step) * sizeof(oph_tensor *) +
                   tensors * (sizeof(oph_tensor) + OPH_MAX_RANK * sizeof(int64_t));
    NEED(*out_shortcut = host_allocate_data(pool->session->arena.host, bytes));
    (*out_shortcut)->compute = NULL;
    return NULL;
}

/* Whether the step's arguments are the runner's, in order, and all are the embedder's numbers. */
static bool has_own_arguments(const oph_runner *runner, const struct step *step) {
    int64_t inputs = 0;
    for (int64_t i = 0; i < step->call.base.input_count; i++) {
        const struct slot *slot = step_input(step, i);
        if (!slot) continue;
        if (inputs == runner->input_count || slot != &runner->frame->slots[inputs] ||
            !runner->bindings[inputs++].is_in_place)
            return false;
    }
    int64_t outputs = 0;
    for (int64_t i = 0; i < step->call.base.output_count; i++) {
        const struct slot *slot = step_output(step, i);
        if (!slot) continue;
        if (outputs == runner->output_count || slot != runner->results[outputs++].target ||
            !slot->destination || slot->is_dynamic || !slot->bytes ||
            !dtype_is_plain(slot->tensor.dtype))
            return false;
    }
    return inputs == runner->input_count && outputs == runner->output_count;
}

static bool is_bare(const struct step *step) {
    if (step->slow_path_flags & ~(uint32_t)SLOW_PATH_OUTPUTS || step->prepared ||
        step->compute == deferred_run)
        return false;
    return step->run == (step->slow_path_flags ? kernel_run_checked : step->compute);
}

void shortcut_record(struct shortcut *shortcut, const oph_runner *runner, bool has_succeeded) {
    /* With no resource among the outputs and no device, a kernel can reach no other function. */
    static const struct call_outputs hooks = {.allocate = kernel_confirm_output};
    const struct step *step = runner->frame->steps;
    if (shortcut->compute && shortcut->call.library->changes_float_mode) shortcut->compute = NULL;
    if (!has_succeeded || !is_bare(step) || !has_own_arguments(runner, step)) return;
    oph_tensor *tensor = shortcut->tensors;
    const oph_tensor **arguments = (void *)(tensor + runner->input_count + runner->output_count);
    int64_t count = position_count(step->planned);
    int64_t *sizes = (void *)(arguments + count);
    for (int64_t i = 0; i < count; i++) {
        const oph_tensor *theirs = step->call.base.inputs[i]; /* the outputs follow the inputs */
        arguments[i] = theirs ? tensor : NULL;
        if (!theirs) continue;
        *tensor = *theirs;
        tensor++->shape = sizes;
        for (int32_t axis = 0; axis < theirs->rank; axis++) *sizes++ = theirs->shape[axis];
    }
    shortcut->compute = step->compute;
    shortcut->call = step->call;
    shortcut->call.has_used_workspace = false;
    shortcut->call.outputs = &hooks;
    shortcut->call.base.inputs = arguments;
    shortcut->call.base.outputs = arguments + step->planned->input_count;
}

oph_error *shortcut_finish(struct shortcut *shortcut, oph_runner *runner, oph_code code) {
    struct call *call = &shortcut->call;
    struct workspace *workspace = call->workspace;
    oph_error *error = NULL;
    if (code)
        error = location_error(&call->site->location, call_error(call, code));
    else if ((code = stop_check(&runner->stop)))
        error = stop_error(&runner->stop, code);
    else if (workspace->scratch.has_outgrown)
        error = scratch_settle(&workspace->scratch, workspace->budget);
    workspace->round++;
    call->has_used_workspace = false;
    return error ? run_recover(runner, error) : NULL;
}
