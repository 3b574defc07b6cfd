/* `ophost bench`: times the warm runs of a model or an op, with one build of a plugin or two. */
#include <stdlib.h>
#include <string.h>

#include "bench_report.h"
#include "common/clock.h"
#include "interrupt.h"
#include "job.h"

enum { MAX_SECONDS = 3600, MAX_RUNS = 1000000000 };

/* Observed runs get at most a fifth of the time, or of the runs, that the timed ones get. */
enum { OBSERVED_FRACTION = 5, MAX_OBSERVED_RUNS = 101 };

typedef struct bench {
    timing_budget budget;
    job jobs[2];
    timing timings[2];
    trace events;
    bench_report report;
} bench;

static bool read_budget(const arguments *given, timing_budget *budget, problem *why) {
    const char *seconds = option_text(given, "seconds", 0);
    if (seconds && option_count(given, "runs"))
        return problem_set(why, "choose one of --seconds and --runs");
    char *end = NULL;
    budget->seconds = seconds ? strtod(seconds, &end) : 1;
    if (seconds && (*end || !(budget->seconds > 0 && budget->seconds <= MAX_SECONDS)))
        return problem_set(why, "--seconds needs a number above 0 and at most %d, not \"%s\"",
                           MAX_SECONDS, seconds);
    return option_integer(given, "runs", 1, MAX_RUNS, &budget->runs, why);
}

/* ---- Two builds ---- */

/* The path of the session's plugin for a domain, or NULL. */
static const char *plugin_for(const job *work, const char *domain) {
    const oph_graph_info *graph = oph_session_describe(work->session);
    for (int64_t i = 0; i < graph->library_count; i++) {
        const oph_library_info *plugin = oph_library_describe(graph->libraries[i]);
        if (strcmp(plugin->domain, domain) == 0) return plugin->path;
    }
    return NULL;
}

static bool open_rival(bench *test, const char *plugin, problem *why) {
    if (!job_open_rival(&test->jobs[1], &test->jobs[0], plugin, why))
        return problem_prefix(why, "with --against: ");
    const char *domain = oph_library_describe(test->jobs[1].rival)->domain;
    for (int i = 0; i < 2; i++) test->report.builds[i].plugin = plugin_for(&test->jobs[i], domain);
    if (test->report.builds[1].plugin) return true;
    return problem_set(why, "%s has the domain \"%s\", which these runs do not use", plugin,
                       domain);
}

/* Handles are not compared. */
static bool are_identical(const oph_tensor *first, const oph_tensor *second) {
    if (first->dtype != second->dtype || first->rank != second->rank) return false;
    for (int32_t i = 0; i < first->rank; i++)
        if (first->shape[i] != second->shape[i]) return false;
    if (first->dtype == OPH_HANDLE || !oph_count(first)) return true;
    if (first->dtype != OPH_STRING)
        return memcmp(first->data, second->data, (size_t)oph_bytes(first)) == 0;
    for (int64_t i = 0; i < oph_count(first); i++) {
        const oph_string one = oph_strings(first)[i], other = oph_strings(second)[i];
        if (one.length != other.length) return false;
        if (one.length && memcmp(one.data, other.data, (size_t)one.length) != 0) return false;
    }
    return true;
}

static const char *find_differing_output(run_outputs first, run_outputs second) {
    for (int64_t i = 0; i < first.count; i++)
        if (i == second.count ||
            !are_identical(oph_runner_output(first.runner, i), oph_runner_output(second.runner, i)))
            return first.names[i];
    return second.count > first.count ? second.names[first.count] : NULL;
}

/* ---- The runs ---- */

static bool run_first(bench *test, int build, problem *why) {
    oph_runner **runner = &test->timings[build].runner;
    if (!job_create_runner(&test->jobs[build], NULL, runner, why)) return false;
    const int64_t start = monotonic_nanoseconds();
    bool ran = run_interruptibly(*runner, why);
    test->report.builds[build].first_seconds = (double)(monotonic_nanoseconds() - start) / 1e9;
    test->report.builds[build].warm = &test->timings[build];
    return ran;
}

static int quickest_first(const void *left, const void *right) {
    const int64_t first = op_times_total(left), second = op_times_total(right);
    return (first > second) - (first < second);
}

/* Keeps the run with the median time, since a mean would count the runs that were held up. */
static bool observe_runs(bench *test, int build, oph_runner *runner, job_observers *observers,
                         problem *why) {
    op_times runs[MAX_OBSERVED_RUNS] = {0};
    const int64_t end =
        monotonic_nanoseconds() + (int64_t)(test->budget.seconds * 1e9 / OBSERVED_FRACTION);
    int count = 0;
    bool done = true;
    do {
        *observers = (job_observers){.times = &runs[count++]};
        done = run_interruptibly(runner, why) && op_times_sort(observers->times, why);
    } while (done && count < MAX_OBSERVED_RUNS &&
             count < test->timings[build].runs / OBSERVED_FRACTION &&
             monotonic_nanoseconds() < end);
    observers->times = NULL;
    qsort(runs, (size_t)count, sizeof *runs, quickest_first);
    test->report.builds[build].ops = runs[count / 2];
    for (int i = 0; i < count; i++)
        if (i != count / 2) op_times_release(&runs[i]);
    return done;
}

/* In a runner of its own, so that the timed runs pay nothing for it. */
static bool time_ops(bench *test, int build, trace *events, problem *why) {
    job_observers observers = {0};
    oph_runner *runner = NULL;
    bool done = job_create_runner(&test->jobs[build], &observers, &runner, why) &&
                run_interruptibly(runner, why) &&
                observe_runs(test, build, runner, &observers, why);
    observers.events = events;
    if (done && events) done = run_interruptibly(runner, why) && trace_commit(events, why);
    oph_runner_release(runner);
    return done;
}

static bool save_a_run(const job *work, problem *why) {
    if (!option_count(work->given, "output") && !option_count(work->given, "watch")) return true;
    oph_runner *runner = NULL;
    bool saved = job_run_and_save(work, NULL, &runner, why);
    oph_runner_release(runner);
    return saved;
}

static bool measure(bench *test, const arguments *given, problem *why) {
    const char *rival = option_text(given, "against", 0);
    const char *trace_path = option_text(given, "profile", 0);
    const int count = test->report.build_count = rival ? 2 : 1;
    if ((rival && !run_inputs_check_repeatable(given, why)) || !job_open(&test->jobs[0], why) ||
        (rival && !open_rival(test, rival, why)) ||
        (trace_path && !trace_open(&test->events, trace_path, why)) || !run_first(test, 0, why))
        return false;
    if (rival && !run_first(test, 1, why)) return problem_prefix(why, "with --against: ");
    if (rival)
        test->report.differing_output =
            find_differing_output(job_outputs(&test->jobs[0], test->timings[0].runner),
                                  job_outputs(&test->jobs[1], test->timings[1].runner));
    return save_a_run(&test->jobs[0], why) &&
           time_in_turns(test->timings, count, test->budget, why) &&
           time_ops(test, 0, trace_path ? &test->events : NULL, why) &&
           (!rival || time_ops(test, 1, NULL, why));
}

static int run_bench(const arguments *given, problem *why) {
    bench test = {0};
    if (!job_read_options(&test.jobs[0], given, why) || !read_budget(given, &test.budget, why))
        return STATUS_USAGE;
    bool done = measure(&test, given, why);
    if (done)
        (option_count(given, "json") ? bench_report_print_json : bench_report_print)(&test.report);
    trace_release(&test.events);
    for (int i = 0; i < 2; i++) {
        op_times_release(&test.report.builds[i].ops);
        timing_release(&test.timings[i]);
        oph_runner_release(test.timings[i].runner);
        job_release(&test.jobs[i]);
    }
    return done ? STATUS_SUCCESS : STATUS_FAILURE;
}

const command bench_command = {
    .name = "bench",
    .summary = "Time the warm runs of a model or an op, or compare two builds of a plugin.",
    .details = "It takes the arguments of \"ophost run\". With --against, a second build of a\n"
               "plugin takes turns with the first:\n\n"
               "  ophost bench ./old.so:Halve -i x=x.npy --against ./new.so",
    .operands = {JOB_OPERAND},
    .options =
        {
            JOB_OPTIONS,
            {"profile", 0, false, "FILE", "write a Chrome trace of one warm run"},
            {"against", 0, false, "PLUGIN", "also time this in place of its domain's plugin"},
            {"seconds", 0, false, "SECONDS", "how long to time each build (default 1)"},
            {"runs", 0, false, "N", "time this many runs instead"},
        },
    .run = run_bench,
};
