/* What `ophost run` and `ophost bench` share: their options, and the session that those describe.
 */
#ifndef OPHOST_CLI_JOB_H
#define OPHOST_CLI_JOB_H

#include "../commands.h"
#include "common/isolation.h"
#include "op_times.h"
#include "run_inputs.h"
#include "run_outputs.h"
#include "trace.h"

#define JOB_OPERAND "MODEL|PLUGIN:OP"

/* clang-format off */
#define JOB_OPTIONS                                                                                \
    PLUGIN_OPTION,                                                                                 \
    {"input", 'i', true, "NAME=VALUE", "feed an input, or with FILE.npz several"},                 \
    {"attr", 0, true, "NAME=VALUE", "set an attribute of OP"},                                     \
    {"output", 'o', false, "DIR", "also write each tensor as DIR/NAME.npy"},                       \
    JSON_OPTION,                                                                                   \
    {"fetch", 0, true, "NAME", "compute just this value"},                                         \
    {"threads", 0, false, "N", "threads to use; 0 is one a processor (default 0)"},                \
    {"strict-shapes", 0, false, NULL, "fail if a shape that the model declares is wrong"},         \
    REWRITES_OPTION,                                                                               \
    ISOLATION_OPTIONS,                                                                             \
    DEVICE_OPTION,                                                                                 \
    {"watch", 0, false, "DIR", "save every named value, for \"ophost compare\""},                  \
    {"watch-only", 0, true, "PATTERN", "save just those that match"}
/* clang-format on */

/* It starts as zero, and the caller releases it whatever the outcome. */
typedef struct job {
    const arguments *given;
    int64_t threads;
    isolation_settings isolation;
    oph_host *host;
    oph_library **libraries; /* of each -p, and then the one that the operand names */
    int library_count;
    oph_library *rival; /* see job_open_rival */
    oph_session *session;
    run_inputs inputs;
    const char **output_names;
    int64_t output_count;
} job;

/* Takes the options, and checks what can be checked before any file is read. */
bool job_read_options(job *work, const arguments *given, problem *why);

/* Loads the plugins, makes the session and reads the inputs. */
bool job_open(job *work, problem *why);

/* The same job in a host of its own, with `plugin` in place of the one that has its domain. */
bool job_open_rival(job *work, const job *original, const char *plugin, problem *why);
void job_release(job *work);

/* What is told of each step. Either may be NULL, and may be changed between runs. */
typedef struct job_observers {
    trace *events;
    op_times *times;
} job_observers;

/* Gives a runner with its inputs bound, which the caller releases whatever the outcome. Without
 * `observers` it runs at full speed. */
bool job_create_runner(const job *work, job_observers *observers, oph_runner **out_runner,
                       problem *why);

/* The same, but runs it once, and writes what --watch and --output ask for. */
bool job_run_and_save(const job *work, job_observers *observers, oph_runner **out_runner,
                      problem *why);

run_outputs job_outputs(const job *work, const oph_runner *runner);

#endif
