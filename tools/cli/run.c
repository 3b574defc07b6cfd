/* `ophost run`: runs a model once. */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "common/openblas.h"
#include "common/whole_file.h"
#include "profile.h"
#include "run_inputs.h"
#include "run_outputs.h"

enum { MAX_THREADS = 1024 };

/* All that one run owns. */
typedef struct job {
    oph_host *host;
    oph_session *session;
    oph_runner *runner;
    profile *profile;
    run_inputs inputs;
    const char **output_names;
    int64_t output_count;
} job;

static void job_release(job *work) {
    oph_runner_release(work->runner);
    run_inputs_release(&work->inputs);
    profile_release(work->profile);
    free(work->output_names);
    oph_session_release(work->session);
    oph_host_release(work->host);
}

/* ---- Ctrl-C ---- */

static _Atomic(oph_runner *) interruptible;

static void cancel_run(int signal_number) {
    (void)signal_number;
    oph_runner_cancel(atomic_load(&interruptible));
}

/* The handler serves once, so a second Ctrl-C ends a kernel that never polls. */
static oph_error *run_interruptibly(oph_runner *runner) {
    struct sigaction cancel = {.sa_handler = cancel_run, .sa_flags = SA_RESETHAND | SA_RESTART};
    struct sigaction before;
    atomic_store(&interruptible, runner);
    sigaction(SIGINT, &cancel, &before);
    oph_error *error = oph_runner_run(runner);
    sigaction(SIGINT, &before, NULL);
    return error;
}

/* ---- The steps of a run ---- */

static bool open_session(job *work, const arguments *given, problem *why) {
    oph_session_options options = {
        .size = sizeof options,
        .flags = option_count(given, "strict-shapes") ? OPH_SESSION_STRICT_SHAPES : 0,
        .device = option_text(given, "device", 0)};
    oph_graph *graph = NULL;
    bool opened = succeeded(oph_graph_load(work->host, given->operands[0], &graph), why) &&
                  succeeded(oph_session_create(graph, &options, &work->session), why);
    oph_graph_release(graph);
    return opened;
}

static bool contains(const char *const *names, int64_t count, const char *name) {
    for (int64_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0) return true;
    return false;
}

/* What --fetch names, or else the model's outputs. */
static bool choose_outputs(job *work, const arguments *given, problem *why) {
    const oph_graph_info *graph = oph_session_describe(work->session);
    int fetches = option_count(given, "fetch");
    const char **names = calloc((size_t)(fetches + graph->output_count + 1), sizeof *names);
    if (!names) return problem_set(why, "out of memory");
    int64_t count = 0;
    for (int i = 0; i < fetches; i++) {
        const char *name = option_text(given, "fetch", i);
        if (!contains(names, count, name)) names[count++] = name;
    }
    for (int64_t i = 0; fetches == 0 && i < graph->output_count; i++)
        names[count++] = graph->outputs[i]->name;
    work->output_names = names;
    work->output_count = count;
    return true;
}

static bool create_watched_runner(job *work, const arguments *given,
                                  const oph_runner_options *options, problem *why) {
    int count = option_count(given, "watch-only");
    const char **patterns = calloc((size_t)count + 1, sizeof *patterns);
    if (!patterns) return problem_set(why, "out of memory");
    for (int i = 0; i < count; i++) patterns[i] = option_text(given, "watch-only", i);
    oph_watch_options watch = {.size = sizeof watch,
                               .patterns = patterns,
                               .pattern_count = count,
                               .folder = option_text(given, "watch", 0)};
    bool created =
        make_folders(watch.folder, why) &&
        succeeded(oph_runner_create_watched(work->session, options, &watch, &work->runner), why);
    free(patterns);
    return created;
}

static bool create_runner(job *work, const arguments *given, problem *why) {
    bool fetches = option_count(given, "fetch") > 0;
    const char *trace = option_text(given, "profile", 0);
    if (trace && !profile_create(trace, &work->profile, why)) return false;
    oph_runner_options options = {
        .size = sizeof options,
        .output_names = fetches ? work->output_names : NULL,
        .output_count = fetches ? work->output_count : 0,
        .observe = trace ? profile_observe : NULL,
        .user_data = work->profile,
    };
    if (option_count(given, "watch")) return create_watched_runner(work, given, &options, why);
    return succeeded(oph_runner_create(work->session, &options, &work->runner), why);
}

static bool perform(job *work, const arguments *given, problem *why) {
    const char *folder = option_text(given, "output", 0);
    if (!open_session(work, given, why) || !choose_outputs(work, given, why) ||
        !create_runner(work, given, why) ||
        !run_inputs_read(&work->inputs, work->host, work->session, given, why) ||
        !run_inputs_bind(&work->inputs, work->runner, why))
        return false;
    if (folder && !make_folders(folder, why)) return false;
    if (!succeeded(run_interruptibly(work->runner), why)) return false;

    run_outputs outputs = {work->runner, work->output_names, work->output_count};
    if (folder && !run_outputs_save(&outputs, work->host, folder, why)) return false;
    if (work->profile && !profile_finish(work->profile, stderr, why)) return false;
    if (option_count(given, "json"))
        run_outputs_print_json(&outputs);
    else
        run_outputs_print(&outputs);
    return true;
}

static int run(const arguments *given, problem *why) {
    int64_t threads = 0;
    if (!option_integer(given, "threads", 0, MAX_THREADS, &threads, why) ||
        !run_inputs_check_usage(given, why))
        return STATUS_USAGE;
    if (option_count(given, "watch-only") && !option_count(given, "watch")) {
        problem_set(why, "--watch-only needs --watch DIR");
        return STATUS_USAGE;
    }
    job work = {0};
    bool done = limit_openblas(threads, why) && open_host(given, threads, &work.host, why) &&
                perform(&work, given, why);
    job_release(&work);
    return done ? STATUS_SUCCESS : STATUS_FAILURE;
}

const command run_command = {
    .name = "run",
    .summary = "Run a model once, and print its outputs.",
    .details = "MODEL is ONNX, binary or (as .onnxtxt) text. VALUE is a .npy file, or a JSON\n"
               "literal, which is converted to the input's declared type:\n\n"
               "  ophost run halve.onnxtxt -p ./halve.so -i 'x=[1, 2, 3]'",
    .operands = {"MODEL"},
    .options =
        {
            PLUGIN_OPTION,
            {"input", 'i', true, "NAME=VALUE",
             "feed an input; or FILE.npz, to feed each array by its name"},
            {"output", 'o', false, "DIR", "also write each tensor as DIR/NAME.npy"},
            JSON_OPTION,
            {"fetch", 0, true, "NAME", "compute just this value"},
            {"threads", 0, false, "N", "threads to use; 0 is one a processor (default 0)"},
            DEVICE_OPTION,
            {"strict-shapes", 0, false, NULL, "fail if a shape that the model declares is wrong"},
            {"watch", 0, false, "DIR", "save every named value, for \"ophost compare\""},
            {"watch-only", 0, true, "PATTERN", "save just those that match"},
            {"profile", 0, false, "FILE", "write a Chrome trace, and print time by op"},
        },
    .run = run,
};
