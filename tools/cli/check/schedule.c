/* Runs the checks of the plugin, then those of each op, and then those of each family of ops that
 * share resources. One child takes a subject's checks in turn. A failure ends them, since later
 * checks would only meet the same fault. */
#include "schedule.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "checks/checks.h"
#include "checks/probe.h"
#include "child.h"
#include "folder.h"
#include "keep.h"
#include "monitor/monitor.h"
#include "monitor/proxy.h"
#include "save.h"
#include "scene.h"
#include "source_lines.h"
#include "supervisor.h"

enum stage { STAGE_PLUGIN = 1, STAGE_OP = 2, STAGE_FAMILY = 4 };

/* An op that names no resource is a family by itself, and is checked as one in its own stage. */
static const struct check {
    const char *name;
    void (*run)(const struct subject *subject);
    unsigned stages;
    bool recycles; /* it makes many runs, and leaves pointers that are kept to other checks */
} checks[] = {
    {"loads", check_load, STAGE_PLUGIN, false},
    {"unloads", check_unload, STAGE_PLUGIN, false},
    {"runs", check_runs, STAGE_OP, false},
    {"lifetimes", check_lifetimes, STAGE_OP, false},
    {"outputs", check_outputs, STAGE_OP, false},
    {"expected", check_expected, STAGE_OP, false},
    {"inference", check_inference, STAGE_OP, true},
    {"repeats", check_repeats, STAGE_OP, false},
    {"sizes", check_sizes, STAGE_OP, true},
    {"allocations", check_allocations, STAGE_OP, true},
    {"values", check_values, STAGE_OP, true},
    {"files", check_files, STAGE_OP, true},
    {"histories", check_histories, STAGE_OP | STAGE_FAMILY, true},
    {"states", check_states, STAGE_FAMILY, true},
    {"threads", check_threads, STAGE_OP | STAGE_FAMILY, true},
    {"definition", check_definition, STAGE_OP, true},
    {"in-place", check_in_place, STAGE_OP, true},
    {"gradient", check_gradient, STAGE_OP, true},
    {"devices", check_devices, STAGE_OP, true},
    {"unloads", check_unload_after_use, STAGE_OP, false},
};
enum { CHECK_COUNT = sizeof checks / sizeof *checks };

enum { SHRINKING_MILLISECONDS = 1500 };

struct schedule {
    struct settings settings;
    const char *folder;
    struct report *report;
    enum stage stage;
    int64_t op, op_count;
    bool *has_failed; /* of each op */
    int next_check;
    int64_t asleep;       /* nanoseconds, of all children */
    char draft[PATH_MAX]; /* where a child saves its failure; empty for nowhere */
    /* The failure of the last child, or NULL */
    const struct check *failed_check;
    struct verdict failure;
    bool is_quiet, is_debugged;
};

bool require_known_check(const char *name, problem *why) {
    char names[256] = "";
    for (int i = 0; i < CHECK_COUNT - 1; i++) {
        if (strcmp(checks[i].name, name) == 0) return true;
        APPEND(names, "%s%s", i ? ", " : "", checks[i].name);
    }
    return problem_set(why, "there is no check \"%s\"; there are %s", name, names);
}

/* Whatever is selected, the plugin must load and the op must run. */
static bool is_due(const struct schedule *schedule, const struct check *check) {
    const char *only = schedule->settings.only.check;
    return check->stages & schedule->stage &&
           (!only || strcmp(only, check->name) == 0 || check->run == check_load ||
            check->run == check_runs);
}

/* Both processes step through the table, each in its own copy of the schedule. */
static const struct check *find_next_check(struct schedule *schedule) {
    while (schedule->next_check < CHECK_COUNT && !is_due(schedule, &checks[schedule->next_check]))
        schedule->next_check++;
    return schedule->next_check < CHECK_COUNT ? &checks[schedule->next_check] : NULL;
}

/* ---- In the child ---- */

/* A family is checked once, with the first of its ops, and only if none of them has failed. */
static bool leads_sound_family(const struct schedule *schedule, const struct subject *subject) {
    if (!op_resource_type(subject->op)) return false;
    const struct family family = subject_find_family(subject, subject->op);
    for (int64_t i = 0; i < schedule->op_count; i++)
        if (family_has(&family, subject_find_op(subject, i)) &&
            (i < schedule->op || schedule->has_failed[i]))
            return false;
    return true;
}

/* No callback is told its op's version, so two that differ in nothing else run the same code. A
 * kernel or a gradient may be for one version, and a resource brings in other ops. */
static bool repeats_sound_version(const struct schedule *schedule, const struct subject *subject) {
    if (schedule->stage != STAGE_OP || schedule->op == 0 || schedule->has_failed[schedule->op - 1])
        return false;
    const oph_op_info *previous = subject_find_op(subject, schedule->op - 1);
    return !subject->library->kernel_count && !op_resource_type(subject->op) &&
           proxy_ops_are_alike(previous, subject->op);
}

static bool applies(const struct schedule *schedule, const struct subject *subject,
                    const struct check *check) {
    if (check->run != check_runs && check->run != check_gradient &&
        repeats_sound_version(schedule, subject))
        return false;
    if (schedule->stage == STAGE_FAMILY) return leads_sound_family(schedule, subject);
    return schedule->stage & STAGE_FAMILY ||
           !(check->stages & STAGE_FAMILY && op_resource_type(subject->op));
}

static void work(void *context) {
    struct schedule schedule = *(struct schedule *)context;
    const struct settings *settings = &schedule.settings;
    const char *path = settings->plugins[settings->plugin_count - 1], *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    child_begin("loads", name);
    if (schedule.draft[0]) scene_set_folder(schedule.draft);
    monitor_start();
    static struct subject subject;
    subject_open(&subject, settings);
    if (schedule.stage != STAGE_PLUGIN) {
        subject.op = subject_find_op(&subject, schedule.op);
        if (!subject.op) child_fail("it has fewer ops than when it was first loaded");
        name = subject_name_op(&subject, subject.op);
        child_name_op(subject.op->name, op_resource_type(subject.op) != NULL);
    }
    for (const struct check *check; (check = find_next_check(&schedule)); schedule.next_check++) {
        child_begin(check->name, name);
        if (schedule.stage == STAGE_OP) own_examples(&subject);
        random_restart(seed_with_name(settings->seed, check->name));
        probe_set_budget(0);
        heap_set_recycling(check->recycles);
        if (applies(&schedule, &subject, check))
            check->run(&subject);
        else
            child_skip();
    }
}

/* ---- In the parent ---- */

static void receive(void *context, struct verdict *verdict) {
    struct schedule *schedule = context;
    const struct check *check = find_next_check(schedule);
    if (!check) return; /* it was killed on its way out */
    schedule->next_check++;
    const bool is_needed = check->run == check_load || check->run == check_runs;
    if (verdict->result == RESULT_FAILED || (verdict->result == RESULT_NOT_CHECKED && is_needed))
        schedule->next_check = CHECK_COUNT;
    if (verdict->result == RESULT_FAILED && !schedule->is_debugged) {
        schedule->failed_check = check;
        schedule->failure = *verdict;
    } else if (!verdict->is_skipped && !schedule->is_quiet) {
        find_source_lines(verdict);
        report_add(schedule->report, check->name, verdict);
    }
}

static void tick(void *context, const struct progress *progress) {
    const struct schedule *schedule = context;
    report_progress(schedule->report, progress, schedule->op, schedule->op_count);
}

static const struct progress *run_child(struct schedule *schedule, problem *why) {
    const struct job job = {work,     receive,          tick,
                            schedule, schedule->folder, schedule->settings.seconds};
    schedule->failed_check = NULL;
    if (schedule->draft[0]) remove_folder(schedule->draft);
    if (schedule->settings.save_folder && !save_prepare(&schedule->settings, schedule->draft, why))
        return NULL;
    const struct progress *progress = supervise(&job);
    if (!progress && errno == EINTR) problem_set(why, "interrupted");
    if (!progress && errno != EINTR) problem_from_errno(why, "cannot start a process");
    if (progress) schedule->asleep += progress->asleep;
    return progress;
}

/* What children have run and slept, which a busy machine does not add to. */
static int64_t children_milliseconds(const struct schedule *schedule) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000 + schedule->asleep / 1000000;
}

static bool is_same_kind(const struct verdict *first, const struct verdict *second) {
    return strncmp(first->detail, second->detail, strcspn(first->detail, ":") + 1) == 0;
}

/* Returns whether the failure comes again with these steps alone, and then keeps them. */
static bool fails_again(struct schedule *shrinking, struct selection *kept,
                        const struct selection *tried, struct verdict *failure,
                        bool *out_is_stopped) {
    problem why;
    shrinking->settings.only = *tried;
    shrinking->next_check = 0;
    *out_is_stopped = !run_child(shrinking, &why);
    if (!shrinking->failed_check || !is_same_kind(failure, &shrinking->failure)) return false;
    *kept = *tried;
    *failure = shrinking->failure;
    for (int i = failure->step_count; i < MOST_STEPS; i++) kept->steps[i] = false;
    return true;
}

/* Leaves out runs of steps, of half the length each time, for as long as the failure stays. One
 * that does not come again by itself needs the histories before it, and is left as it is. */
static void shrink(struct schedule *schedule, struct selection *only) {
    static struct schedule shrinking;
    struct verdict *failure = &schedule->failure;
    shrinking = *schedule;
    const int64_t deadline = children_milliseconds(&shrinking) + SHRINKING_MILLISECONDS;
    shrinking.is_quiet = true;
    shrinking.settings.save_folder = NULL;
    shrinking.draft[0] = '\0';
    struct selection tried = {only->check, failure->history, {false}};
    for (int i = 0; i < failure->step_count; i++) tried.steps[i] = true;
    bool is_stopped = false;
    if (!fails_again(&shrinking, only, &tried, failure, &is_stopped)) return;
    for (int length = (failure->step_count + 1) / 2, last_passes = 2; last_passes > 0;
         length = (length + 1) / 2) {
        last_passes -= length <= 1;
        for (int end = failure->step_count;
             end > 0 && !is_stopped && children_milliseconds(&shrinking) < deadline;) {
            int dropped = 0;
            for (tried = *only; end > 0 && dropped < length; tried.steps[end] = false)
                dropped += tried.steps[--end];
            if (dropped) fails_again(&shrinking, only, &tried, failure, &is_stopped);
        }
    }
    /* Once more, to save the model of the steps that are left. */
    shrinking.settings.save_folder = schedule->settings.save_folder;
    memcpy(shrinking.draft, schedule->draft, sizeof shrinking.draft);
    if (shrinking.draft[0] && !is_stopped)
        fails_again(&shrinking, &tried, only, failure, &is_stopped);
}

static bool report_failure(struct schedule *schedule, const char *op, problem *why) {
    struct settings repeat = schedule->settings;
    repeat.only.check = schedule->failed_check->name;
    repeat.only_op = op[0] ? op : NULL;
    if (schedule->failure.history && !repeat.only.history &&
        strncmp(schedule->failure.detail, "hang", 4) != 0)
        shrink(schedule, &repeat.only);
    find_source_lines(&schedule->failure);
    const bool is_saved =
        !repeat.save_folder || save_failure(&repeat, schedule->draft, &schedule->failure, why);
    report_add(schedule->report, repeat.only.check, &schedule->failure);
    return is_saved;
}

/* A check may end its child without failing, and a new one then goes on from the next. */
static bool check_subject(struct schedule *schedule, bool *out_has_resources, problem *why) {
    for (schedule->next_check = 0; find_next_check(schedule);) {
        const struct progress *left = run_child(schedule, why);
        if (!left) return false;
        const struct progress progress = *left;
        if (progress.op_count) schedule->op_count = progress.op_count;
        *out_has_resources |= progress.has_resources;
        if (!schedule->failed_check) continue;
        if (schedule->stage == STAGE_OP) schedule->has_failed[schedule->op] = true;
        return report_failure(schedule, progress.op, why);
    }
    return true;
}

static bool check_ops(struct schedule *schedule, problem *why) {
    const size_t count = (size_t)schedule->op_count;
    bool *has_resources = calloc(2 * count + 1, sizeof(bool));
    if (!has_resources) return problem_set(why, "out of memory");
    schedule->has_failed = has_resources + count;
    bool is_done = true;
    for (schedule->stage = STAGE_OP; schedule->stage <= STAGE_FAMILY; schedule->stage *= 2)
        for (schedule->op = 0; is_done && schedule->op < schedule->op_count; schedule->op++)
            if (schedule->stage == STAGE_OP || has_resources[schedule->op])
                is_done = check_subject(schedule, &has_resources[schedule->op], why);
    free(has_resources);
    return is_done;
}

/* A debugger follows one process, so that makes the one check itself; but not `threads`, which
 * needs the signals that a debugger takes. */
static bool check_under_debugger(struct schedule *schedule, problem *why) {
    schedule->is_debugged = true;
    if (schedule->settings.only_op) schedule->stage = STAGE_OP | STAGE_FAMILY;
    const struct job job = {work, receive, NULL, schedule, schedule->folder, INT32_MAX};
    return work_unsupervised(&job) || problem_from_errno(why, "cannot start");
}

bool run_checks(const struct settings *settings, const char *folder, struct report *report,
                problem *why) {
    static struct schedule schedule;
    schedule = (struct schedule){*settings, folder, report, .stage = STAGE_PLUGIN};
    if (settings->only.check && strcmp(settings->only.check, "threads") != 0 && is_being_debugged())
        return check_under_debugger(&schedule, why);
    const bool is_done = check_subject(&schedule, &(bool){false}, why) && check_ops(&schedule, why);
    if (schedule.draft[0]) remove_folder(schedule.draft);
    return is_done;
}
