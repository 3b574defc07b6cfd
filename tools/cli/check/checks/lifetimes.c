/* Checks that all an op makes is released once, also when it does not get what it asks for. */
#include <inttypes.h>

#include "audit.h"
#include "checks.h"
#include "child.h"
#include "monitor/monitor.h"

enum {
    FIRST_ROUND = 8, /* a list that grows by doubling has done so by then */
    FAILED_ONE_BY_ONE = 48,
    BUDGET_MILLISECONDS = 1000,
    LARGER_SIZE = 131,
};

/* One life of a session, from its graph to its last handle. */
struct cycle {
    const struct subject *subject;
    const struct example *example;
    struct trial_options options;
    int64_t failing; /* which request fails, from 1 */
    bool has_failed;
};

static void for_each_use(struct cycle *cycle, void (*check)(struct cycle *cycle)) {
    const uint64_t flags = cycle->example->op->flags;
    cycle->options = (struct trial_options){0};
    check(cycle);
    cycle->options.constants = flags & OPH_OP_PREPARES ? CONSTANTS_BUT_FIRST : NO_CONSTANTS;
    cycle->options.shared = flags & OPH_OP_LOADS_RESOURCE;
    if (cycle->options.constants || cycle->options.shared) check(cycle);
}

/* The first session never runs, and goes while the second lives. The second run has new handles,
 * and those of the first are gone. Its results outlive the session. */
static void live_once(void *context) {
    const struct cycle *cycle = context;
    struct trial trial;
    struct outcome outcome = {0};
    oph_error *error = trial_open(&trial, cycle->subject, cycle->example, cycle->options);
    if (!error) error = trial_open_session(&trial);
    if (!error) error = trial_run_example(&trial, cycle->example, NULL);
    if (!error) error = trial_run_example(&trial, cycle->example, &outcome);
    trial_close(&trial);
    if (op_is_pure(cycle->example->op))
        require_success(cycle->example, error, "in a later session");
    require_no_fault(error);
    oph_error_release(error);
    oph_ledger_release(read_ledger(cycle->subject));
    outcome_clear(&outcome);
}

static void audit_life(struct cycle *cycle) {
    audit(cycle->subject, live_once, cycle, subject_keeps_memory(cycle->subject) ? FIRST_ROUND : 1);
}

void check_lifetimes(const struct subject *subject) {
    struct cycle cycle = {.subject = subject};
    while ((cycle.example = next_main_example(own_examples(subject), cycle.example)))
        for_each_use(&cycle, audit_life);
    child_pass("%s", "");
}

/* ---- Failing each request in turn ---- */

static void run_plainly(const struct cycle *cycle, const struct feed *feed,
                        struct outcome *outcome) {
    struct trial trial;
    oph_error *error = trial_open(&trial, cycle->subject, cycle->example, cycle->options);
    if (!error) error = trial_run(&trial, feed, outcome);
    trial_close(&trial);
    require_success(cycle->example, error, "after an allocation has failed");
}

/* Whatever the op answers in spite of the failure, or in the run after it, must be right. */
static void fail_once(void *context) {
    struct cycle *cycle = context;
    struct feed feed;
    struct trial trial;
    struct outcome outcomes[3] = {0}; /* with the failure, after it, and in a new session */
    require_success(cycle->example, feed_open(&feed, cycle->subject, cycle->example), "again");
    failure_forget();
    failure_arm(cycle->failing);
    oph_error *error = trial_open(&trial, cycle->subject, cycle->example, cycle->options);
    if (!error) error = trial_run(&trial, &feed, &outcomes[0]);
    cycle->has_failed = failure_disarm();
    oph_error_release(error);
    heap_verify();
    oph_ledger_release(read_ledger(cycle->subject));
    if (cycle->has_failed && trial.runner)
        oph_error_release(trial_run(&trial, &feed, &outcomes[1]));
    trial_close(&trial);
    if (cycle->has_failed && op_is_pure(cycle->example->op)) {
        run_plainly(cycle, &feed, &outcomes[2]);
        for (int i = 0; i < 2; i++)
            if (outcomes[i].count && failure_last()->is_direct)
                outcome_require_same(&outcomes[2], &outcomes[i], ROUNDING_TOLERANCE,
                                     i ? "after an allocation has failed"
                                       : "when an allocation fails, and it gives no error");
    }
    for (int i = 0; i < 3; i++) outcome_clear(&outcomes[i]);
    feed_close(&feed);
}

static int64_t failure_count;
static double deadline;

static void fail_each_request(struct cycle *cycle) {
    for (cycle->failing = 1; cycle->failing == 1 || child_clock() < deadline; failure_count++) {
        audit(cycle->subject, fail_once, cycle, 1);
        if (!cycle->has_failed) return;
        cycle->failing += 1 + cycle->failing / FAILED_ONE_BY_ONE;
    }
}

/* Many an op allocates only once its input has outgrown a buffer. */
static const struct example *enlarge(const struct subject *subject, const struct example *example,
                                     struct axis axis) {
    struct example *larger = example_derive(example, "resized");
    const int64_t most = subject->settings->most_elements;
    if (!example_resize(larger, axis, LARGER_SIZE, most < 1 << 14 ? most : 1 << 14)) return NULL;
    return is_refusal(larger, trial_once(subject, larger, (struct trial_options){0}, NULL))
               ? NULL
               : larger;
}

void check_allocations(const struct subject *subject) {
    const struct examples *examples = own_examples(subject);
    struct cycle cycle = {.subject = subject};
    deadline = child_clock() + BUDGET_MILLISECONDS;
    for (cycle.example = examples->accepted; cycle.example; cycle.example = cycle.example->next)
        for_each_use(&cycle, fail_each_request);
    struct axis axes[MOST_AXES];
    for (int i = example_axes(examples->accepted, axes); i-- > 0 && child_clock() < deadline;)
        if ((cycle.example = enlarge(subject, examples->accepted, axes[i])))
            for_each_use(&cycle, fail_each_request);
    child_pass("failed in turn: %" PRId64, failure_count);
}
