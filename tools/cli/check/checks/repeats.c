/* Checks that a pure op gives the same results again: on another thread, from constants, and after
 * other inputs have been in the same memory. */
#include <pthread.h>

#include "audit.h"
#include "checks.h"
#include "child.h"
#include "keep.h"
#include "monitor/monitor.h"

/* An example, and what the op first gave for it. */
struct reference {
    struct feed feed;
    struct outcome outcome;
};

struct repeat {
    struct trial *trial;
    const struct feed *feed;
    const struct outcome *expected;
    double tolerance;
    const char *when;
};

/* An op with an effect is run only to see that it survives: it may answer otherwise, or refuse. */
static void run_again(struct repeat repeat) {
    struct outcome outcome;
    oph_error *error = trial_run(repeat.trial, repeat.feed, &outcome);
    if (op_is_pure(repeat.trial->example->op)) {
        require_success(repeat.trial->example, error, repeat.when);
        outcome_require_same(repeat.expected, &outcome, repeat.tolerance, repeat.when);
    }
    oph_error_release(error);
    outcome_clear(&outcome);
}

static void *run_as_helper(void *repeat) {
    this_thread.is_helper = true;
    run_again(*(struct repeat *)repeat);
    return NULL;
}

static void run_on_another_thread(struct repeat repeat) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_as_helper, &repeat) != 0)
        child_give_up("a thread could not be started");
    pthread_join(thread, NULL);
}

/* The second session gets what `prepare` made for the first. */
static void run_on_constants(const struct subject *subject, const struct reference *reference,
                             enum constants constants) {
    const struct example *example = reference->feed.example;
    struct trial trial;
    struct repeat repeat = {&trial, &reference->feed, &reference->outcome, ROUNDING_TOLERANCE,
                            "when inputs are constants"};
    require_success(
        example,
        trial_open(&trial, subject, example, (struct trial_options){.constants = constants}),
        repeat.when);
    run_again(repeat);
    repeat.when = "in a second session that shares its constants";
    require_success(example, trial_open_session(&trial), repeat.when);
    run_again(repeat);
    trial_close(&trial);
}

static void close_reference(struct reference *reference) {
    outcome_clear(&reference->outcome);
    feed_close(&reference->feed);
}

/* `like` has the handles to use, or is NULL. */
static oph_error *open_reference(struct reference *reference, struct trial *trial,
                                 struct example *example, const struct feed *like) {
    for (int i = 0; like && i < example->input_count; i++)
        example->inputs[i].handle = like->handles[i];
    reference->outcome.count = 0;
    oph_error *error = feed_open(&reference->feed, trial->subject, example);
    return error ? error : trial_run(trial, &reference->feed, &reference->outcome);
}

/* A cache that goes by an input's address, or keeps that, is found out here. */
static void run_on_other_elements(struct trial *trial, struct reference *first) {
    struct reference second;
    struct example *varied = example_derive(first->feed.example, "with other elements");
    example_vary(varied);
    const bool is_accepted =
        !is_refusal(varied, open_reference(&second, trial, varied, &first->feed));
    run_again((struct repeat){trial, &first->feed, &first->outcome, 0, "after other inputs"});
    if (is_accepted) {
        feed_overwrite(&first->feed, varied);
        run_again((struct repeat){trial, &first->feed, &second.outcome, 0,
                                  "when other elements are put in the same input"});
    }
    close_reference(&second);
}

struct comparison {
    const struct subject *subject;
    const struct example *example;
};

static void compare_runs(void *context) {
    const struct subject *subject = ((struct comparison *)context)->subject;
    const struct example *example = ((struct comparison *)context)->example;
    const void *mark = keep_mark();
    struct trial trial;
    struct reference first = {0};
    oph_error *error = trial_open(&trial, subject, example, (struct trial_options){0});
    if (!error) error = open_reference(&first, &trial, example_derive(example, NULL), NULL);
    require_success(example, error, "a second time");
    run_again((struct repeat){&trial, &first.feed, &first.outcome, 0, "between runs"});
    run_on_another_thread(
        (struct repeat){&trial, &first.feed, &first.outcome, 0, "between threads"});
    if (example->input_count > 1) run_on_constants(subject, &first, CONSTANTS_BUT_FIRST);
    if (example->op->flags & OPH_OP_PREPARES) run_on_constants(subject, &first, CONSTANTS_BUT_LAST);
    run_on_other_elements(&trial, &first);
    close_reference(&first);
    trial_close(&trial);
    keep_rewind(mark);
}

void check_repeats(const struct subject *subject) {
    const struct example *example = NULL;
    while ((example = next_main_example(own_examples(subject), example)))
        audit(subject, compare_runs, &(struct comparison){subject, example}, 1);
    child_pass("%s", op_is_pure(subject->op) ? "" : "it has an effect, so its results may differ");
}
