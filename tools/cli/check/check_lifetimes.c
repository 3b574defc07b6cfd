/* Checks that all an op makes is released once, also when an allocation fails. */
#include <inttypes.h>

#include "checks.h"
#include "child.h"
#include "guard.h"

enum { FIRST_ROUND = 4, LAST_ROUND = 128, MOST_TURNS = 4000 };

/* One life of a session, from its graph to its last handle. */
struct cycle {
    const struct subject *subject;
    oph_host *host;
    const struct example *example;
    struct trial_options options;
    int64_t failing; /* the allocation that fails, or -1 */
};

/* Lists the live resources, which also calls each one's `describe` and `bytes`. */
static oph_ledger *read_ledger(oph_host *host) {
    oph_ledger *ledger = NULL;
    child_phase("listing resources (describe or bytes)");
    child_require(oph_ledger_create(host, &ledger));
    return ledger;
}

static void require_no_resources(const struct cycle *cycle) {
    child_phase("clearing a container (a resource's destroy)");
    oph_host_clear_container(cycle->host, "");
    oph_ledger *ledger = read_ledger(cycle->host);
    const oph_ledger_info *info = oph_ledger_describe(ledger);
    for (int64_t i = 0; i < info->resource_count; i++) {
        const oph_resource_info *resource = info->resources[i];
        /* A container holds what it was asked to hold, and that may hold others in turn. */
        if (resource->container_references) {
            oph_host_clear_container(cycle->host, resource->container);
            oph_ledger_release(ledger);
            require_no_resources(cycle);
            return;
        }
    }
    if (info->resource_count)
        child_fail("leaked resource: a %s outlives its sessions and handles; it is held by %s",
                   info->resources[0]->type, info->resources[0]->holders);
    oph_ledger_release(ledger);
}

/* The second run has new handles, and those of the first are gone, so a kernel that kept one
 * without retaining it touches freed memory. Its results outlive the session. */
static oph_error *live_once(const struct cycle *cycle, struct outcome *outcome) {
    struct trial trial;
    outcome->count = 0;
    oph_error *error =
        trial_open(&trial, cycle->subject, cycle->host, cycle->example, cycle->options);
    if (!error) error = trial_run_example(&trial, cycle->host, cycle->example, NULL);
    if (!error) error = trial_run_example(&trial, cycle->host, cycle->example, outcome);
    trial_close(&trial);
    return error;
}

/* Returns whether the cycle reached the allocation that was to fail. */
static bool run_cycle(const struct cycle *cycle) {
    struct outcome outcome;
    if (cycle->failing >= 0) guard_fail_allocation(cycle->failing);
    oph_error *error = live_once(cycle, &outcome);
    bool failed = cycle->failing >= 0 && guard_stop_failing();
    if (failed)
        oph_error_release(error);
    else
        require_success(cycle->example, error, "in a later session");
    oph_ledger_release(read_ledger(cycle->host));
    outcome_clear(&outcome);
    require_no_resources(cycle);
    return failed;
}

/* A cache may fill for a while, so only growth in each of several ever longer rounds is a leak. */
static void require_no_growth(const struct cycle *cycle) {
    for (int64_t cycles = FIRST_ROUND;; cycles *= 2) {
        struct usage before = guard_usage();
        for (int64_t i = 0; i < cycles; i++) run_cycle(cycle);
        struct usage after = guard_usage();
        int64_t host_bytes = (after.bytes - before.bytes) / cycles;
        int64_t malloc_bytes = (after.malloc_bytes - before.malloc_bytes) / cycles;
        if (host_bytes <= 0 && malloc_bytes <= 0) return;
        if (cycles < LAST_ROUND) continue;
        child_fail("leaked memory: %s grows by about %" PRId64 " bytes %s",
                   host_bytes > 0 ? "what oph_allocate gave" : "what malloc gave",
                   host_bytes > 0 ? host_bytes : malloc_bytes,
                   cycle->failing < 0 ? "with each session that is created, run and destroyed"
                                      : "each time that one of the host's allocations fails");
    }
}

static void close_and_require_nothing(oph_host *host, struct usage before) {
    close_host(host);
    struct usage after = guard_usage();
    if (after.blocks != before.blocks)
        child_fail("leaked memory: some from oph_allocate was never freed, and keeps its host "
                   "alive after it is closed");
}

/* Calls `check` for each main example, in each way that its op can be used. */
static void for_each_cycle(const struct subject *subject, void (*check)(struct cycle *cycle)) {
    struct usage before = guard_usage();
    struct cycle cycle = {subject, subject_open_host(subject), .failing = -1};
    while ((cycle.example = next_main_example(subject, cycle.example))) {
        cycle.options = (struct trial_options){0};
        check(&cycle);
        cycle.options.constants = subject->op->flags & OPH_OP_PREPARES;
        cycle.options.shared = subject->op->flags & OPH_OP_LOADS_RESOURCE;
        if (cycle.options.constants || cycle.options.shared) check(&cycle);
    }
    close_and_require_nothing(cycle.host, before);
}

static void check_growth(struct cycle *cycle) {
    run_cycle(cycle);
    require_no_growth(cycle);
}

void check_lifetimes(const struct subject *subject) {
    for_each_cycle(subject, check_growth);
    child_pass("%s", "");
}

static int64_t failure_count;

static void fail_each_allocation(struct cycle *cycle) {
    guard_host_objects(false); /* there are too many turns to pay for that */
    run_cycle(cycle);
    for (cycle->failing = 0; cycle->failing < MOST_TURNS; cycle->failing++, failure_count++) {
        struct usage before = guard_usage();
        if (!run_cycle(cycle)) break;
        struct usage after = guard_usage();
        if (after.bytes > before.bytes || after.malloc_bytes > before.malloc_bytes)
            require_no_growth(cycle);
    }
    cycle->failing = -1;
}

void check_allocations(const struct subject *subject) {
    for_each_cycle(subject, fail_each_allocation);
    child_pass("failed in turn: %" PRId64, failure_count);
}
