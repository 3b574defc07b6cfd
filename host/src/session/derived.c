/* Keeping the results of steps that only convert weights. */
#include "session/derived.h"

#include "op/prepared.h"
#include "session/frame.h"

/* Each value has at most one weight derived from it in a runner, and a chain of them is short, so
 * they take memory in proportion to the model's own weights. */
enum { LONGEST_CHAIN = 4, MOST_OPERANDS = 4 };

static bool is_result(const struct step *step) {
    const struct plan *plan = step->frame->plan;
    for (int64_t i = 0; i < plan->results.count; i++)
        if (plan->slots.items[plan->results.items[i]].root == step->planned->outputs[0])
            return true;
    return false;
}

static bool is_plain_function(const struct step *step) {
    const struct operation *operation = step->planned->operation;
    const struct site *site = &operation->site;
    return site->input_count > 0 && site->input_count <= MOST_OPERANDS && step_input(step, 0) &&
           site->output_count == 1 && step_output(step, 0) && !site->device &&
           !operation->has_effect && !operation->is_deferred &&
           !op_has(site->op, OPH_OP_HAS_STATE | OPH_OP_ALIASES_INPUT);
}

/* Whether the step derives a weight, from the values that this puts in `operands`. */
static bool find_operands(const struct step *step, oph_value *operands[MOST_OPERANDS]) {
    if (step->frame->depth || !is_plain_function(step)) return false;
    for (int64_t i = 0; i < step->call.base.input_count; i++) {
        const struct slot *input = step_input(step, i);
        operands[i] = input ? input->source : NULL;
        if (input && !input->source) return false;
    }
    const struct slot *weight = step_input(step, 0);
    const oph_dtype dtype = step_output(step, 0)->planned->variable->fact.type.dtype;
    return dtype && dtype_is_plain(dtype) &&
           (dtype != weight->tensor.dtype || weight->derivations > 0) &&
           weight->derivations < LONGEST_CHAIN && (!weight->deriver || weight->deriver == step) &&
           !is_result(step);
}

/* Takes over `derived`, which may be NULL. */
static oph_error *give(struct step *step, struct prepared *derived) {
    if (!derived && !step->derived) return NULL;
    struct slot *output = step_output(step, 0), *weight = step_input(step, 0);
    slot_set_source(output, NULL);
    output->derivations = 0;
    derived_free(step);
    if (!derived) return NULL;
    step->derived = derived;
    TRY(slot_bind(output, &derived->result->tensor));
    slot_set_source(output, derived->result);
    weight->deriver = step;
    output->derivations = weight->derivations + 1;
    return NULL;
}

oph_error *derived_recall(struct step *step) {
    oph_value *operands[MOST_OPERANDS] = {0};
    struct prepared *derived = NULL;
    if (find_operands(step, operands))
        TRY(prepared_acquire_result(step->call.site, operands, NULL, &derived));
    return give(step, derived);
}

oph_error *derived_keep(struct step *step) {
    oph_value *operands[MOST_OPERANDS] = {0};
    if (!find_operands(step, operands)) return NULL;
    const oph_tensor *result = &step_output(step, 0)->tensor;
    if (oph_count(result) != oph_count(&operands[0]->tensor)) return NULL;
    oph_value *copy = NULL;
    struct prepared *derived = NULL;
    TRY(value_copy(call_host(&step->call), result, &copy));
    oph_error *error = prepared_acquire_result(step->call.site, operands, copy, &derived);
    oph_value_release(copy);
    return error ? error : give(step, derived);
}

void derived_free(struct step *step) {
    if (step->derived) owner_release(&step->derived->owner);
    step->derived = NULL;
}
