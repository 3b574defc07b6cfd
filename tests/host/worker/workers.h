/* What the tests of isolation share. The build gives the paths RISKY, RISKY_2 and BORROWER. */
#ifndef TESTS_HOST_WORKER_WORKERS_H
#define TESTS_HOST_WORKER_WORKERS_H

#include <ophost/testing.h>

#include "risky.h"

#define MODEL "<ir_version: 10, opset_import: [\"risky\" : 1]>\n"
#define RISK_MODEL MODEL "g (int64 risk, float[N] x) => (y) { [step] y = risky.Risk(risk, x) }"
#define WORKER_OPTIONS(...) (&(oph_worker_options){.size = sizeof(oph_worker_options), __VA_ARGS__})

/* Loads risky.so in a worker. The library is borrowed from the host. */
oph_library *load_risky(oph_test *test, const oph_worker_options *options);

oph_session *create_session(oph_test *test, const char *text, int64_t deadline_microseconds);

/* The error of a full run with one output. */
oph_error *run_error(oph_session *session, const oph_tensor *const *inputs, int64_t count);

/* Runs RISK_MODEL on [3, 6]. It aborts the program if there is no error but a wrong answer.
 * [any thread] */
oph_error *take_risk(oph_session *session, int64_t risk);

/* Crashes the worker of risky.so, and takes that from the log. */
void crash_worker(oph_test *test);

oph_worker_info worker_info(const oph_library *library);

/* Waits until the plugin has logged `text` for debugging. */
void await_log(oph_test *test, const char *text);

/* The entries of a folder, such as /proc/self/fd. */
int count_entries(const char *folder);

#endif
