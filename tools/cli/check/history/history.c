/* Takes the steps of a history. Each step's inputs, outputs and scratch memory go when it ends. */
#include "history.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "checks/probe.h"
#include "child.h"
#include "keep.h"
#include "monitor/callback.h"
#include "scene.h"

enum { THREADS = 4, WATCHED_LOOPS = 2 };

/* A history's session takes inputs of any shape, as a server's does. The second has threads. */
static struct trial_options options_of(const struct step *step) {
    return (struct trial_options){DECLARE_DTYPES, .is_supporting = true, .is_reused = true,
                                  .threads = step->has_threads ? THREADS : 1};
}

struct history *history_open(const struct cast *cast, int number, bool is_mild) {
    struct history *history = keep(sizeof *history);
    history->cast = cast;
    history->number = number;
    history->profile = choose_profile(cast, number, is_mild);
    scene_clear();
    tasks_watch(is_mild ? 0 : WATCHED_LOOPS);
    child_history(number, 0);
    char label[32];
    (void)snprintf(label, sizeof label, "history %d", number);
    child_example(label);
    return history;
}

bool history_is_wanted(const struct cast *cast, int number) {
    const int only = cast->subject->settings->only.history;
    return !only || only == number;
}

bool step_is_wanted(const struct cast *cast, int index) {
    const struct selection *only = &cast->subject->settings->only;
    return !only->history || only->steps[index];
}

/* ---- Preparing ---- */

static void close_session(struct history *history, int role, int session) {
    if (history->sessions[role][session]) trial_close(history->sessions[role][session]);
    history->sessions[role][session] = NULL;
}

/* NULL if the op refuses, as it will again in the step's own session. */
static struct trial *find_session(struct history *history, const struct step *step) {
    struct trial **session = &history->sessions[step->role][step->session];
    if (*session) return *session;
    const struct example *example = history->cast->roles[step->role].example;
    *session = keep(sizeof **session);
    oph_error *error = trial_open(*session, history->cast->subject, example, options_of(step));
    if (error) close_session(history, step->role, step->session);
    require_no_fault(error);
    oph_error_release(error);
    return *session;
}

static const char *add_words(const char *words, const char *more) {
    return words ? keep_text("%s, %s", words, more) : more;
}

static void show_step(const struct history *history, const struct step *step, const char *words) {
    if (step->failing)
        words = add_words(words,
                          keep_text("tried with each allocation up to number %" PRId64 " failing",
                                    step->failing));
    if (step->kind == STEP_CALL && step->session && step->example->op->flags & OPH_OP_HAS_STATE)
        words = add_words(words, "in a second session");
    if (step->kind == STEP_CALL) scene_add_step(step->example, words);
    if (step->kind == STEP_RELEASE) scene_add_release(history->pool[step->slots[0]].maker);
    const char *action =
        step->kind == STEP_DESCRIBE ? "describe each resource"
        : step->kind == STEP_SESSION
            ? keep_text("create a session of %s, and release %s", step->example->op->name,
                        step->session ? "the second" : "the first")
            : NULL;
    if (action) scene_add_step(NULL, words ? add_words(action, words) : action);
}

void step_prepare(struct history *history, struct step *step, bool runs_beside, const char *words) {
    child_require_time();
    step->has_threads = step->session && history->profile.has_threads;
    show_step(history, step, words);
    if (step->has_large_numbers) expect_large_numbers(true); /* for good, as they may be stored */
    if (step->kind != STEP_CALL) return;
    child_require(feed_open(&step->feed, history->cast->subject, step->example));
    /* A loading op gives its session's one resource each time. */
    if (!(step->example->op->flags & OPH_OP_LOADS_RESOURCE))
        step->shared = find_session(history, step);
    if (step->shared && runs_beside) child_require(trial_open_twin(&step->own, step->shared));
}

struct step *history_begin_step(struct history *history, int index, const char *words) {
    if (!step_is_wanted(history->cast, index)) return NULL;
    child_history(history->number, index + 1);
    struct step *step = history->steps[index] = choose_step(history, index);
    step_prepare(history, step, false, words);
    return step;
}

/* ---- Performing ---- */

/* The outcome is one string, with all that the plugin says of its resources. */
static void describe_resources(struct step *step) {
    static const struct operand description = {.name = "what describe and bytes give"};
    const struct subject *subject = step->cast->subject;
    oph_ledger *ledger = NULL;
    child_require(oph_ledger_create(subject->host, &ledger));
    const oph_ledger_info *info = oph_ledger_describe(ledger);
    char text[1024] = "";
    for (int64_t i = 0; i < info->resource_count; i++)
        APPEND(text, "%s (%" PRIu64 " bytes); ", info->resources[i]->description,
               info->resources[i]->bytes);
    oph_ledger_release(ledger);
    const oph_tensor tensor = {&(oph_string){text, (int64_t)strlen(text)}, .dtype = OPH_STRING};
    child_require(oph_value_copy(subject->catalog, &tensor, NULL, &step->outcome.values[0]));
    step->outcome.outputs[step->outcome.count++] = &description;
}

static oph_error *run_in_own_session(struct step *step) {
    const struct cast *cast = step->cast;
    oph_error *error =
        trial_open(&step->own, cast->subject, cast->roles[step->role].example, options_of(step));
    if (!error && step->kind == STEP_CALL)
        error = trial_run(&step->own, &step->feed, &step->outcome);
    trial_close(&step->own);
    return error;
}

/* `failing` is the request that fails, from 1; or zero. */
static void try_step(struct step *step, int64_t failing) {
    outcome_clear(&step->outcome);
    if (failing) failure_arm(failing);
    oph_error *error = !step->shared ? run_in_own_session(step)
                                     : trial_run(step->own.runner ? &step->own : step->shared,
                                                 &step->feed, &step->outcome);
    step->has_failed = failing && failure_disarm();
    step->was_refused = error && !step->has_failed;
    if (!step->has_failed) require_no_fault(error);
    oph_error_release(error);
}

void step_perform(struct step *step) {
    outcome_clear(&step->outcome);
    if (step->kind == STEP_DESCRIBE) describe_resources(step);
    if (!step->example) return;
    try_step(step, step->failing > 0);
    for (int64_t i = 2; i <= step->failing && step->has_failed; i++) try_step(step, i);
}

/* ---- Finishing ---- */

static void release_instance(struct instance *instance) {
    oph_value_release(instance->handle);
    instance->handle = NULL;
}

static void keep_handle(struct history *history, const struct step *step, int output) {
    int slot = step->target;
    for (int i = 0; slot < 0 && i < POOL_SIZE; i++)
        if (!history->pool[i].handle || i == POOL_SIZE - 1) slot = i;
    if (history->pool[slot].handle) scene_add_release(history->pool[slot].maker);
    release_instance(&history->pool[slot]);
    history->pool[slot] =
        (struct instance){step->outcome.values[output],
                          step->outcome.outputs[output]->argument->resource_type, step->example};
}

void step_finish(struct history *history, struct step *step) {
    heap_verify();
    if (step->kind == STEP_RELEASE) release_instance(&history->pool[step->slots[0]]);
    if (step->kind == STEP_SESSION) close_session(history, step->role, step->session);
    if (step->kind != STEP_CALL) return;
    if (step->was_refused) scene_note_refusal(step->example);
    trial_close(&step->own);
    feed_close(&step->feed);
    for (int i = 0; i < step->outcome.count; i++) {
        if (!step->outcome.outputs[i]->argument->resource_type) continue;
        keep_handle(history, step, i);
        step->outcome.values[i] = NULL;
    }
    remember_step(history, step);
    history->last_call = step;
}

void history_advance(struct history *history, int from, int to) {
    for (int i = from; i < to; i++) {
        struct step *step = history_begin_step(history, i, NULL);
        if (!step) continue;
        step_perform(step);
        step_finish(history, step);
    }
}

/* In half of all histories the sessions outlive the handles. */
void history_close(struct history *history) {
    for (int turn = 0; turn < 2; turn++) {
        const bool is_for_handles = turn == history->number % 2;
        for (int slot = 0; is_for_handles && slot < POOL_SIZE; slot++)
            release_instance(&history->pool[slot]);
        for (int role = 0; !is_for_handles && role < history->cast->role_count; role++)
            for (int session = 0; session < SESSIONS_PER_ROLE; session++)
                close_session(history, role, session);
    }
    heap_verify();
}

void history_forget(struct history *history) {
    for (int i = 0; i < MOST_STEPS; i++)
        if (history->steps[i]) outcome_clear(&history->steps[i]->outcome);
}

int history_find_difference(const struct history *first, const struct history *second) {
    for (int i = 0; i < MOST_STEPS; i++)
        if (first->steps[i] && second->steps[i] &&
            outcome_difference(&first->steps[i]->outcome, &second->steps[i]->outcome,
                               LAYOUT_TOLERANCE))
            return i;
    return -1;
}
