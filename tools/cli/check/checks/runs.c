/* Checks that an op runs at all, that it writes exactly its outputs, and that they are right. */
#include "checks.h"
#include "child.h"
#include "probe.h"
#include "tensor/dtype.h"

/* Samples are written with a few digits, and a float16 has no more. */
#define EXPECTED_TOLERANCE 1e-4
#define EXPECTED_HALF_TOLERANCE 1e-2

void check_runs(const struct subject *subject) {
    const struct examples *examples = own_examples(subject);
    if (!examples->accepted) child_give_up("%s", examples->obstacle);
    int samples = 0, made_up = 0;
    for (const struct example *example = examples->accepted; example; example = example->next)
        ++*(example->is_sample ? &samples : &made_up);
    child_pass("samples: %d, made up: %d", samples, made_up);
}

void check_outputs(const struct subject *subject) {
    const struct example *example = own_examples(subject)->accepted;
    for (; example; example = example->next) probe(subject, example, 0);
    child_pass("%s", "");
}

static int compare_with_expected(const struct subject *subject, const struct example *example) {
    struct outcome outcome;
    require_success(example, trial_once(subject, example, (struct trial_options){0}, &outcome),
                    "a second time");
    int count = 0;
    for (int i = 0; i < outcome.count; i++) {
        const oph_tensor *actual = oph_value_tensor(outcome.values[i]);
        const oph_tensor *expected =
            example_expected(subject, example, outcome.outputs[i], actual->dtype);
        if (!expected) continue;
        require_expected(outcome.outputs[i]->name, actual, expected,
                         dtype_is_short_float(actual->dtype)
                             ? tolerance_for(actual->dtype, EXPECTED_HALF_TOLERANCE)
                             : EXPECTED_TOLERANCE);
        count++;
    }
    outcome_clear(&outcome);
    return count;
}

void check_expected(const struct subject *subject) {
    int count = 0;
    const struct example *example = own_examples(subject)->accepted;
    for (; example; example = example->next)
        if (example->expected) count += compare_with_expected(subject, example);
    if (count)
        child_pass("outputs compared: %d", count);
    else
        child_skip();
}
