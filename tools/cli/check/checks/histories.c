/* Checks that no sequence of calls does harm, leaks, or gives results that it should not. */
#include "audit.h"
#include "checks.h"
#include "child.h"
#include "history/history.h"
#include "keep.h"
#include "monitor/monitor.h"
#include "probe.h"
#include "scene.h"

enum { BUDGET_MILLISECONDS = 2000, CHECKED_EVERY = 3 };

struct replay {
    const struct cast *cast;
    int number, length;
    struct history *runs[2]; /* by layout */
    const void *mark;        /* of kept memory, before any history */
};

/* Nothing that a session has been through may change what a pure op answers. */
static void compare_with_new_session(const struct step *step) {
    if (step->kind != STEP_CALL || !step->shared || step->has_failed ||
        !op_is_pure(step->example->op) || op_gives(step->example->op, NULL))
        return;
    struct step fresh = {STEP_CALL,
                         step->cast,
                         step->role,
                         .example = step->example,
                         .has_threads = step->has_threads,
                         .feed = step->feed};
    heap_set_recycling(true);
    step_perform(&fresh);
    heap_set_recycling(false);
    /* A failed allocation may leave a session refusing for good. */
    if (step->outcome.count || !failure_last()->what)
        outcome_require_same(&fresh.outcome, &step->outcome, LAYOUT_TOLERANCE,
                             "between a new session and one that has run before");
    outcome_clear(&fresh.outcome);
}

static struct history *run_on_layout(const struct replay *replay, enum layout layout,
                                     bool compares) {
    heap_set_layout(layout);
    heap_set_recycling(layout == LAYOUT_SECOND); /* the first finds pointers that are kept */
    struct history *history = history_open(replay->cast, replay->number, false);
    for (int i = 0; i < replay->length; i++) {
        struct step *step = history_begin_step(history, i, NULL);
        if (!step) continue;
        step_perform(step);
        if (compares && (!replay->cast->has_resources || i % CHECKED_EVERY == 0))
            compare_with_new_session(step);
        step_finish(history, step);
    }
    oph_ledger_release(read_ledger(replay->cast->subject));
    history_close(history);
    require_no_resources(replay->cast->subject);
    heap_set_layout(LAYOUT_FIRST);
    heap_set_recycling(false);
    return history;
}

static bool matches_first_run(void *context, enum layout layout) {
    const struct replay *replay = context;
    struct history *history = run_on_layout(replay, layout, false);
    const int difference = history_find_difference(replay->runs[layout], history);
    history_forget(history);
    return difference < 0;
}

static void compare_layouts(const struct replay *replay) {
    const int index = history_find_difference(replay->runs[0], replay->runs[1]);
    if (index < 0) return;
    struct replay shorter = *replay;
    shorter.length = index + 1;
    if (!depends_on_layout(matches_first_run, &shorter)) {
        history_forget(run_on_layout(replay, LAYOUT_SECOND, false)); /* to set the scene again */
        return;
    }
    const struct outcome *first = &replay->runs[0]->steps[index]->outcome;
    const struct outcome *second = &replay->runs[1]->steps[index]->outcome;
    outcome_require_written(first, second);
    outcome_require_same(first, second, LAYOUT_TOLERANCE, "between runs, " UNINITIALISED);
}

/* The last run's steps stay in the scene, for a leak that is found afterwards. */
static void run_history(void *context) {
    struct replay *replay = context;
    scene_clear();
    keep_rewind(replay->mark);
    replay->runs[LAYOUT_FIRST] = run_on_layout(replay, LAYOUT_FIRST, true);
    replay->runs[LAYOUT_SECOND] = run_on_layout(replay, LAYOUT_SECOND, false);
    compare_layouts(replay);
    history_forget(replay->runs[0]);
    history_forget(replay->runs[1]);
}

void check_histories(const struct subject *subject) {
    const struct cast *cast = cast_find(subject);
    if (!cast) {
        child_skip();
        return;
    }
    const bool keeps_much = cast->has_resources || cast->has_state || subject_keeps_memory(subject);
    const int count = cast->has_resources ? 48 : keeps_much ? 12 : 2;
    const double deadline = child_clock() + BUDGET_MILLISECONDS / (cast->has_resources ? 1.0 : 4.0);
    struct replay replay = {cast, .mark = keep_mark()};
    int done = 0, steps = 0;
    for (replay.number = 1; replay.number <= count && (!done || child_clock() < deadline);
         replay.number++) {
        if (!history_is_wanted(cast, replay.number)) continue;
        replay.length = keeps_much ? choose_length(cast, replay.number) : 8;
        audit(subject, run_history, &replay, 1);
        expect_large_numbers(false);
        done++;
        steps += replay.length;
    }
    child_pass("%d, of %d steps in all", done, steps);
}
