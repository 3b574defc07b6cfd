/* `ophost run`: runs a model or an op once. */
#include "job.h"

/* All that one run owns. */
typedef struct single_run {
    job work;
    oph_runner *runner;
    trace events;
    op_times times;
    job_observers observers;
} single_run;

static bool perform(single_run *run, const arguments *given, problem *why) {
    const char *profile = option_text(given, "profile", 0);
    run->observers = (job_observers){&run->events, &run->times};
    if (!job_open(&run->work, why) || (profile && !trace_open(&run->events, profile, why)) ||
        !job_run_and_save(&run->work, profile ? &run->observers : NULL, &run->runner, why))
        return false;
    if (profile) {
        if (!op_times_sort(&run->times, why) || !trace_commit(&run->events, why)) return false;
        op_times_print(&run->times, stderr);
    }
    const run_outputs outputs = job_outputs(&run->work, run->runner);
    (option_count(given, "json") ? run_outputs_print_json : run_outputs_print)(&outputs);
    return true;
}

static int run_once(const arguments *given, problem *why) {
    single_run run = {0};
    if (!job_read_options(&run.work, given, why)) return STATUS_USAGE;
    bool done = perform(&run, given, why);
    oph_runner_release(run.runner);
    trace_release(&run.events);
    op_times_release(&run.times);
    job_release(&run.work);
    return done ? STATUS_SUCCESS : STATUS_FAILURE;
}

const command run_command = {
    .name = "run",
    .summary = "Run a model or one op, and print its outputs.",
    .details = "MODEL is ONNX, binary or (as .onnxtxt) text. VALUE is a .npy file, any file for a\n"
               "uint8 vector, or a JSON literal, which is converted to the input's type:\n\n"
               "  ophost run halve.onnxtxt -p ./halve.so -i 'x=[1, 2, 3]'\n"
               "  ophost run ./halve.so:Halve -i x=x.npy",
    .operands = {JOB_OPERAND},
    .options =
        {
            JOB_OPTIONS,
            {"profile", 0, false, "FILE", "write a Chrome trace, and print time by op"},
        },
    .run = run_once,
};
