/* Checks that an op runs at all, and that it writes exactly its outputs. */
#include <stdio.h>

#include "checks.h"
#include "child.h"
#include "guard.h"

enum { MAIN_SAMPLES = 4 };

struct search {
    struct subject *subject;
    oph_host *host;
    struct example **end; /* of the list of accepted examples */
    char first_refusal[512];
};

void close_host(oph_host *host) {
    child_example("");
    child_phase("closing the host");
    oph_host_release(host);
}

static oph_error *try_example(struct search *search, struct example *example) {
    oph_error *error =
        trial_once(search->subject, search->host, example, (struct trial_options){0}, NULL);
    if (error) return error;
    *search->end = example;
    search->end = &example->next;
    return NULL;
}

static void try_sample(struct search *search, int64_t index) {
    struct recipe recipe = plain_recipe;
    struct example *example = example_from_sample(search->subject, index, &recipe);
    example->is_sample = false; /* it has a second chance, without the optional outputs */
    bool refused = is_refusal(example, try_example(search, example));
    example->is_sample = true;
    if (!refused) return;
    recipe.optional_outputs = false;
    example = example_from_sample(search->subject, index, &recipe);
    is_refusal(example, try_example(search, example));
}

static bool try_recipe(struct search *search, const struct recipe *recipe) {
    struct example *example = example_from_recipe(search->subject, recipe);
    if (!example) child_give_up("its inputs are too large to make up; add a sample");
    oph_error *error = try_example(search, example);
    if (error && !search->first_refusal[0])
        (void)snprintf(search->first_refusal, sizeof search->first_refusal, "%s",
                       oph_error_message(error));
    return !is_refusal(example, error);
}

/* Looks for a rank, an attribute and a set of outputs that the op accepts. */
static bool find_recipe(struct search *search, struct recipe *recipe) {
    static const int ranks[] = {2, 1, 4, 3, 0};
    for (int plain = 0; plain < 2; plain++) {
        recipe->number = plain ? 1 : 2;
        recipe->optional_outputs = !plain;
        for (size_t i = 0; i < sizeof ranks / sizeof *ranks; i++) {
            recipe->rank = ranks[i];
            if (try_recipe(search, recipe)) return true;
        }
    }
    return false;
}

static bool has_optional(const oph_argument_info *const *arguments, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (arguments[i]->flags & OPH_ARGUMENT_OPTIONAL) return true;
    return false;
}

/* Each type, and then the other choice of optional arguments. */
static void try_recipes(struct search *search) {
    const oph_op_info *op = search->subject->op;
    struct recipe recipe = plain_recipe;
    int variants = variant_count(op);
    while (!find_recipe(search, &recipe))
        if (++recipe.variant == variants || recipe.variant == 2) return;
    struct recipe other = recipe;
    while (++other.variant < variants) try_recipe(search, &other);
    other = recipe;
    other.optional_inputs = true;
    if (has_optional(op->inputs, op->input_count)) try_recipe(search, &other);
    other = recipe;
    other.optional_outputs = false;
    if (recipe.optional_outputs && has_optional(op->outputs, op->output_count))
        try_recipe(search, &other);
}

void find_examples(struct subject *subject) {
    struct search search = {subject, subject_open_host(subject), .end = &subject->accepted};
    for (int64_t i = 0, count = sample_count(subject->op); i < count; i++) try_sample(&search, i);
    try_recipes(&search);
    if (!subject->accepted)
        child_give_up("it refused all that was made up (%s); add a sample, or give --attr "
                      "%s.NAME=VALUE",
                      search.first_refusal, subject->op->name);
    close_host(search.host);
}

const struct example *first_made_up(const struct subject *subject) {
    const struct example *example = subject->accepted;
    while (example && example->is_sample) example = example->next;
    return example;
}

const struct example *next_main_example(const struct subject *subject,
                                        const struct example *previous) {
    if (!previous) return subject->accepted;
    if (!previous->is_sample) return NULL;
    int position = 1;
    for (const struct example *example = subject->accepted; example != previous; position++)
        example = example->next;
    return position < MAIN_SAMPLES ? previous->next : first_made_up(subject);
}

void check_runs(const struct subject *subject) {
    int samples = 0, made_up = 0;
    for (const struct example *example = subject->accepted; example; example = example->next)
        ++*(example->is_sample ? &samples : &made_up);
    child_pass("samples: %d, made up: %d", samples, made_up);
}

oph_error *check_written(const struct subject *subject, oph_host *host,
                         const struct example *example) {
    struct outcome first, second;
    struct trial_options options = {0};
    oph_error *error = trial_once(subject, host, example, options, &first);
    if (error) {
        outcome_clear(&first);
        return error;
    }
    guard_set_fill(SECOND_FILL);
    require_success(example, trial_once(subject, host, example, options, &second), "a second time");
    guard_set_fill(FIRST_FILL);
    outcome_require_written(&first, &second);
    outcome_clear(&first);
    outcome_clear(&second);
    return NULL;
}

void check_outputs(const struct subject *subject) {
    oph_host *host = subject_open_host(subject);
    for (const struct example *example = subject->accepted; example; example = example->next)
        require_success(example, check_written(subject, host, example), "a second time");
    close_host(host);
    child_pass("%s", "");
}
