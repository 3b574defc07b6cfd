/* Checks `save` and `restore`: that a restored resource answers as the saved one would have, and
 * that a restore which fails, or is given damaged data, does no harm. */
#include <string.h>

#include "audit.h"
#include "checks.h"
#include "child.h"
#include "damage.h"
#include "history/history.h"
#include "keep.h"
#include "monitor/monitor.h"
#include "monitor/proxy.h"
#include "probe.h"
#include "scene.h"

enum {
    LENGTH = 36,
    MOVED_EVERY = 6,
    ROUND_TRIPS = 16,
    DAMAGED_HISTORIES = 4,
    MOST_HISTORIES = 48,   /* where few of a family's ops save, most histories have no state */
    LARGE_ROUND_TRIPS = 4, /* come last, since a large number may end the check early */
    LARGE_PERCENT = 60,
    MOST_FAILURES = 40,
    STEPS_AFTER_DAMAGE = 3,
    BUDGET_MILLISECONDS = 500
};

struct replay {
    const struct cast *cast;
    int number;
    const void *mark;                  /* of kept memory, before any history */
    oph_string last_states[POOL_SIZE]; /* at the end of a run with no restores */
    int restored_count, target_count, damaged_count;
};

static bool type_saves(const struct subject *subject, const char *name) {
    const oph_resource_type *type = subject_find_type(subject, name);
    return type && type->save;
}

static bool can_save(const struct history *history, int slot) {
    const struct instance *instance = &history->pool[slot];
    return instance->handle && type_saves(history->cast->subject, instance->type);
}

/* In kept memory. It is empty if the plugin refuses, as it may for some states. */
static oph_string save(const oph_value *handle) {
    oph_value *state = NULL;
    oph_error *error = oph_resource_save(oph_value_tensor(handle), &state);
    if (!failure_last()->what) require_no_fault(error);
    oph_error_release(error);
    if (!state) return (oph_string){"", 0};
    const oph_tensor *bytes = oph_value_tensor(state);
    const size_t length = (size_t)oph_bytes(bytes);
    const oph_string copy = {memcpy(keep(length), bytes->data, length), (int64_t)length};
    oph_value_release(state);
    return copy;
}

static oph_error *restore(const oph_value *handle, oph_string state) {
    oph_error *error =
        oph_resource_restore(oph_value_tensor(handle), state.data, (uint64_t)state.length);
    heap_verify();
    return error;
}

static bool try_restore(const oph_value *handle, oph_string state) {
    oph_error *error = restore(handle, state);
    require_no_fault(error);
    oph_error_release(error);
    return !error;
}

static void require_restore(const oph_value *handle, oph_string state) {
    oph_error *error = restore(handle, state);
    if (error) child_fail("`restore` refuses what `save` wrote: %s", oph_error_message(error));
}

static bool are_same(oph_string a, oph_string b) {
    return a.length == b.length && memcmp(a.data, b.data, (size_t)a.length) == 0;
}

static struct history *open_history(const struct replay *replay) {
    struct history *history = history_open(replay->cast, replay->number, replay->number % 2);
    history->profile.failures = 0;
    history->profile.has_large_numbers = replay->number > MOST_HISTORIES;
    if (history->profile.has_large_numbers) history->profile.edges = LARGE_PERCENT;
    return history;
}

static void close_history(struct history *history) {
    history_close(history);
    require_no_resources(history->cast->subject);
}

/* ---- The round trip ---- */

/* Whether the pool alone knows each resource of the type, so that another can take its place. */
static bool can_replace(const struct history *history, const struct instance *instance) {
    if (op_takes(instance->maker->op, NULL)) return false;
    oph_ledger *ledger = read_ledger(history->cast->subject);
    const oph_ledger_info *info = oph_ledger_describe(ledger);
    bool can = true;
    for (int64_t i = 0; i < info->resource_count; i++) {
        const oph_resource_info *resource = info->resources[i];
        can &= strcmp(resource->type, instance->type) != 0 ||
               (resource->handle_references == 1 && !resource->plugin_references &&
                !resource->container_references);
    }
    oph_ledger_release(ledger);
    return can;
}

/* Gives the slot a new resource from the call that made the old one. */
static bool replace(const struct history *history, struct instance *instance) {
    struct outcome made = {0};
    oph_error_release(trial_once(history->cast->subject, instance->maker,
                                 (struct trial_options){.is_supporting = true}, &made));
    const bool is_made = made.count == 1;
    if (is_made) {
        oph_value *old = instance->handle;
        instance->handle = made.values[0];
        made.values[0] = old;
    }
    outcome_clear(&made);
    return is_made;
}

/* It is saved twice, so that what the first `save` changes is in the state. Every other time the
 * resource first takes a later state, whose remains would then show. */
static void move_state(struct replay *replay, struct history *history, int slot, bool detours) {
    struct instance *instance = &history->pool[slot];
    save(instance->handle);
    const oph_string state = save(instance->handle);
    if (!state.length) return;
    const bool is_new = can_replace(history, instance) && replace(history, instance);
    scene_add_step(NULL,
                   keep_text("save a %s twice, and restore that into %s%s", instance->type,
                             is_new ? "a new one" : "it", detours ? " after another state" : ""));
    if (detours && replay->last_states[slot].length)
        oph_error_release(restore(instance->handle, replay->last_states[slot]));
    require_restore(instance->handle, state);
    replay->restored_count++;
}

static struct history *run(struct replay *replay, bool moves) {
    struct history *history = open_history(replay);
    for (int i = 0; i < LENGTH; i++) {
        for (int slot = 0; moves && i % MOVED_EVERY == 0 && slot < POOL_SIZE; slot++)
            if (can_save(history, slot) && step_is_wanted(replay->cast, i))
                move_state(replay, history, slot, i / MOVED_EVERY % 2);
        history_advance(history, i, i + 1);
        /* A restored resource may rightly hold less memory. */
        if (history->steps[i] && history->steps[i]->kind == STEP_DESCRIBE)
            outcome_clear(&history->steps[i]->outcome);
    }
    for (int slot = 0; !moves && slot < POOL_SIZE; slot++)
        replay->last_states[slot] =
            can_save(history, slot) ? save(history->pool[slot].handle) : (oph_string){"", 0};
    close_history(history);
    return history;
}

static void try_round_trips(void *context) {
    struct replay *replay = context;
    scene_clear();
    keep_rewind(replay->mark);
    struct history *runs[] = {NULL, NULL, NULL};
    for (int i = 0; i < 3; i++) runs[i] = run(replay, i == 2);
    const int by_chance = history_find_difference(runs[0], runs[1]);
    const int index = history_find_difference(runs[1], runs[2]);
    if (index >= 0 && by_chance < 0)
        outcome_require_same(&runs[1]->steps[index]->outcome, &runs[2]->steps[index]->outcome,
                             LAYOUT_TOLERANCE, "between a resource and its restored state");
    for (int i = 0; i < 3; i++) history_forget(runs[i]);
}

/* ---- Restores that go wrong ---- */

/* A resource that has the state `held`, and is offered `other`. */
struct target {
    oph_value *handle;
    oph_string held, other;
};

static void require_unchanged(const struct target *target) {
    if (!are_same(save(target->handle), target->held))
        child_fail("a `restore` that failed has changed the resource");
}

/* Restores `held`, and notes how the plugin now writes that. False if it varies. */
static bool reset(struct target *target) {
    require_restore(target->handle, target->held);
    target->held = save(target->handle);
    return target->held.length && are_same(save(target->handle), target->held);
}

static void fail_each_request(struct target *target) {
    scene_add_step(NULL, "save and restore, with each allocation failing in turn");
    for (int i = 1; i <= MOST_FAILURES; i++) {
        failure_arm(i);
        const oph_string state = save(target->handle);
        if (!failure_disarm()) break;
        if (state.length && !are_same(state, target->held))
            child_fail("`save` succeeds with a part of the state");
    }
    for (int i = 1; i <= MOST_FAILURES && reset(target); i++) {
        failure_arm(i);
        oph_error *error = restore(target->handle, target->other);
        oph_error_release(error);
        if (!failure_disarm()) break;
        if (error) require_unchanged(target);
    }
    failure_forget();
}

struct damaging {
    bool changes_numbers;
    int index;
    bool is_exhausted;
};

static oph_string damage_state(void *context, oph_string whole) {
    struct damaging *damaging = context;
    struct damage damage;
    damaging->is_exhausted =
        !damage_bytes(whole, damaging->changes_numbers, damaging->index, &damage);
    if (damaging->is_exhausted) return whole;
    child_preface(keep_text("after restoring a state %s: ", damage.name));
    return damage.bytes;
}

/* Repeats some of the history's calls on the slot. What they make is dropped. */
static void use(struct history *history, int slot, int turn) {
    oph_ledger_release(read_ledger(history->cast->subject));
    for (int i = 0, used = 0; i < LENGTH && used < STEPS_AFTER_DAMAGE; i++) {
        const struct step *model = history->steps[(i + turn * STEPS_AFTER_DAMAGE) % LENGTH];
        if (!model || model->kind != STEP_CALL) continue;
        bool takes_slot = false;
        for (int j = 0; j < model->example->input_count; j++)
            takes_slot |= model->example->inputs[j].maker && model->slots[j] == slot;
        const struct step *step = takes_slot ? choose_copy(history, model, false) : NULL;
        if (!step) continue;
        const struct trial_options options = {.is_supporting = true, .is_reused = true};
        oph_error *error = trial_once(history->cast->subject, step->example, options, NULL);
        require_no_fault(error);
        oph_error_release(error);
        used++;
    }
}

static void offer_damage(struct replay *replay, struct history *history, int slot,
                         struct target *target, bool changes_numbers) {
    const double deadline = child_clock() + BUDGET_MILLISECONDS / 4.0;
    struct damaging damaging = {.changes_numbers = changes_numbers};
    for (bool is_steady = reset(target); !damaging.is_exhausted && child_clock() < deadline;
         damaging.index++) {
        proxy_filter_states(damage_state, &damaging);
        const bool is_accepted = try_restore(target->handle, target->other);
        proxy_filter_states(NULL, NULL);
        if (!is_accepted && is_steady) require_unchanged(target);
        if (is_accepted) {
            save(target->handle);
            use(history, slot, damaging.index);
            is_steady = reset(target);
        }
        child_preface(NULL);
        replay->damaged_count += !damaging.is_exhausted;
    }
}

static void try_bad_restores(void *context) {
    struct replay *replay = context;
    scene_clear();
    keep_rewind(replay->mark);
    struct history *history = open_history(replay);
    history_advance(history, 0, LENGTH / 3);
    struct target targets[POOL_SIZE] = {0};
    for (int slot = 0; slot < POOL_SIZE; slot++) {
        if (!can_save(history, slot)) continue;
        oph_value_retain(targets[slot].handle = history->pool[slot].handle);
        targets[slot].held = save(targets[slot].handle);
    }
    history_advance(history, LENGTH / 3, LENGTH);
    const char *last_type = "";
    for (int slot = 0; slot < POOL_SIZE; slot++) {
        struct target *target = &targets[slot];
        if (target->handle && target->handle == history->pool[slot].handle && target->held.length &&
            strcmp(history->pool[slot].type, last_type) != 0 &&
            (target->other = save(target->handle)).length) {
            last_type = history->pool[slot].type;
            replay->target_count++;
            fail_each_request(target);
            scene_add_step(NULL, keep_text("restore damaged states of a %s", last_type));
            offer_damage(replay, history, slot, target, false);
            expect_large_numbers(true);
            offer_damage(replay, history, slot, target, true);
            expect_large_numbers(false);
        }
        oph_value_release(target->handle);
    }
    close_history(history);
    history_forget(history);
}

static bool family_saves(const struct subject *subject) {
    const struct family family = subject_find_family(subject, subject->op);
    for (int i = 0; i < family.count; i++)
        for (int64_t j = 0; j < family.ops[i]->output_count; j++)
            if (family.ops[i]->outputs[j]->resource_type &&
                type_saves(subject, family.ops[i]->outputs[j]->resource_type))
                return true;
    return false;
}

void check_states(const struct subject *subject) {
    const struct cast *cast = family_saves(subject) ? cast_find(subject) : NULL;
    if (!cast) {
        child_skip();
        return;
    }
    const double deadline = child_clock() + BUDGET_MILLISECONDS;
    struct replay replay = {cast, .mark = keep_mark()};
    for (replay.number = 1; replay.number <= MOST_HISTORIES + LARGE_ROUND_TRIPS; replay.number++) {
        const bool is_round_trip = replay.number <= ROUND_TRIPS || replay.number > MOST_HISTORIES;
        const bool has_had_enough = replay.number <= ROUND_TRIPS
                                        ? replay.restored_count && child_clock() >= deadline
                                        : !is_round_trip &&
                                              replay.number > ROUND_TRIPS + DAMAGED_HISTORIES &&
                                              replay.target_count >= DAMAGED_HISTORIES;
        if (history_is_wanted(cast, replay.number) && !has_had_enough)
            audit(subject, is_round_trip ? try_round_trips : try_bad_restores, &replay, 1);
        expect_large_numbers(false);
    }
    if (!replay.restored_count && !subject->settings->only.history)
        child_give_up("`save` refused every state");
    child_pass("restored: %d, damaged: %d", replay.restored_count, replay.damaged_count);
}
