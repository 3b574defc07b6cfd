/* Checks that an op gives the same results when its output has the memory of an input. */
#include "checks.h"
#include "child.h"
#include "keep.h"
#include "monitor/proxy.h"

static int compare(const struct subject *subject, const struct example *example, int input) {
    struct outcome apart, shared;
    int count = 0;
    if (!is_refusal(example, trial_once(subject, example, (struct trial_options){0}, &apart))) {
        const char *when =
            keep_text("when the output has the memory of \"%s\"", example->inputs[input].name);
        proxy_share_memory(input);
        require_success(example, trial_once(subject, example, (struct trial_options){0}, &shared),
                        when);
        count = proxy_share_memory(-1);
        outcome_require_same(&apart, &shared, LAYOUT_TOLERANCE, when);
        outcome_clear(&shared);
    }
    outcome_clear(&apart);
    return count;
}

/* Also with a long axis, since a kernel may take a few elements in one step. */
static int compare_sizes(const struct subject *subject, const struct example *base, int input) {
    enum { LONG = 131, MOST = 1 << 14 };
    struct axis axes[MOST_AXES];
    const int count = compare(subject, base, input);
    for (int i = 0, axis_count = count ? example_axes(base, axes) : 0; i < axis_count; i++) {
        struct example *example = example_derive(base, "resized");
        if (!axes[i].is_alone && example_resize(example, axes[i], LONG, MOST))
            compare(subject, example, input);
    }
    return count;
}

void check_in_place(const struct subject *subject) {
    const oph_op_info *op = subject->op;
    const uint64_t mask = op_is_pure(op) ? proxy_in_place_inputs(op) : 0;
    int count = 0;
    for (const struct example *example = own_examples(subject)->accepted; mask && example;
         example = example->next)
        for (int i = 0; i < example->input_count; i++)
            if (example->inputs[i].tensor &&
                mask >> (i < op->input_count ? i : op->input_count - 1) & 1)
                count += compare_sizes(subject, example, i);
    if (!mask)
        child_skip();
    else if (!count)
        child_give_up("no input had the type and the shape of the output; add a sample");
    else
        child_pass("examples compared: %d", count);
}
