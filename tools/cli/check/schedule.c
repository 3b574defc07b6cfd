/* Runs the checks of the plugin, and then those of each op. One child takes an op's checks in turn
 * until one does not pass, and a new child goes on from the next, so that no fault can spoil a
 * later verdict. */
#include "schedule.h"

#include <string.h>

#include "checks.h"
#include "guard.h"

/* What a check must have passed before others make sense. */
enum {
    GIVES_EXAMPLES = 1,
    GIVES_WRITTEN_OUTPUTS = 2,
    GIVES_NO_LEAKS = 4,
    GIVES_STEADY_RESULTS = 8
};

static const struct op_check {
    const char *name;
    void (*run)(const struct subject *subject);
    unsigned needs, gives;
} op_checks[] = {
    {"runs", check_runs, 0, GIVES_EXAMPLES},
    {"outputs", check_outputs, GIVES_EXAMPLES, GIVES_WRITTEN_OUTPUTS},
    {"inference", check_inference, GIVES_EXAMPLES, 0},
    {"sizes", check_sizes, GIVES_WRITTEN_OUTPUTS, 0},
    {"repeats", check_repeats, GIVES_WRITTEN_OUTPUTS, GIVES_STEADY_RESULTS},
    {"gradient", check_gradient, GIVES_STEADY_RESULTS, 0},
    {"lifetimes", check_lifetimes, GIVES_EXAMPLES, GIVES_NO_LEAKS},
    {"allocations", check_allocations, GIVES_NO_LEAKS, 0},
    {"devices", check_devices, GIVES_WRITTEN_OUTPUTS, 0},
};
enum { OP_CHECK_COUNT = sizeof op_checks / sizeof *op_checks };

static const struct plugin_check {
    const char *name;
    void (*run)(const struct settings *settings);
} plugin_checks[] = {{"loads", check_load}, {"unloads", check_unload}};
enum { PLUGIN_CHECK_COUNT = sizeof plugin_checks / sizeof *plugin_checks };

struct schedule {
    const struct settings *settings;
    struct report *report;
    int64_t op;
    int next_check;
    unsigned given;
};

static const char *plugin_name(const struct settings *settings) {
    const char *path = settings->plugins[settings->plugin_count - 1];
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void run_plugin_check(void *context) {
    const struct schedule *schedule = context;
    child_begin(plugin_name(schedule->settings));
    guard_start();
    plugin_checks[schedule->next_check].run(schedule->settings);
}

static void receive_plugin_verdict(void *context, const struct verdict *verdict) {
    const struct schedule *schedule = context;
    report_add(schedule->report, plugin_checks[schedule->next_check].name, verdict);
}

/* Both processes step through the table, each in its own copy of the schedule. */
static void advance(struct schedule *schedule, bool passed) {
    if (passed) schedule->given |= op_checks[schedule->next_check].gives;
    do schedule->next_check++;
    while (schedule->next_check < OP_CHECK_COUNT &&
           op_checks[schedule->next_check].needs & ~schedule->given);
}

static void run_op_checks(void *context) {
    struct schedule *schedule = context;
    struct subject subject;
    child_begin(plugin_name(schedule->settings));
    guard_start();
    subject_open(&subject, schedule->settings);
    subject.op = subject_find_op(&subject, schedule->op);
    if (!subject.op) child_fail("it has fewer ops than when it was first loaded");
    const char *name = subject_name_op(&subject, subject.op);
    child_begin(name);
    find_examples(&subject);
    for (; schedule->next_check < OP_CHECK_COUNT; advance(schedule, true)) {
        child_begin(name);
        op_checks[schedule->next_check].run(&subject);
    }
}

static void receive_op_verdict(void *context, const struct verdict *verdict) {
    struct schedule *schedule = context;
    if (schedule->next_check == OP_CHECK_COUNT) return; /* it was killed on its way out */
    if (!verdict->is_skipped)
        report_add(schedule->report, op_checks[schedule->next_check].name, verdict);
    advance(schedule, verdict->result == RESULT_PASSED);
}

bool run_checks(const struct settings *settings, const char *folder, int64_t seconds,
                struct report *report) {
    struct schedule schedule = {settings, report, .op = 0};
    struct child_job job = {run_plugin_check, receive_plugin_verdict, &schedule, folder, seconds};
    for (; schedule.next_check < PLUGIN_CHECK_COUNT; schedule.next_check++) {
        if (report->counts[RESULT_FAILED]) return true; /* it does not load */
        if (!child_run(&job)) return false;
    }
    job.work = run_op_checks;
    job.receive = receive_op_verdict;
    for (; schedule.op < child_subject_count(); schedule.op++) {
        schedule.next_check = 0;
        schedule.given = 0;
        while (schedule.next_check < OP_CHECK_COUNT)
            if (!child_run(&job)) return false;
    }
    return true;
}
