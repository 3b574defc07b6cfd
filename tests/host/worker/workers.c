/* Helpers for the tests of isolation. */
#include "workers.h"

#include <dirent.h>
#include <unistd.h>

oph_library *load_risky(oph_test *test, const oph_worker_options *options) {
    oph_library *library = NULL;
    oph_assert_ok(oph_host_load_isolated(test->host, RISKY, options, &library));
    oph_library_release(library);
    return library;
}

oph_session *create_session(oph_test *test, const char *text, int64_t deadline_microseconds) {
    const oph_session_options options = {
        .size = sizeof options, .threads = 2, .deadline_microseconds = deadline_microseconds};
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_assert_ok(
        oph_graph_parse(test->host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    oph_assert_ok(oph_session_create(graph, &options, &session));
    oph_graph_release(graph);
    return session;
}

oph_error *run_error(oph_session *session, const oph_tensor *const *inputs, int64_t count) {
    oph_value *output = NULL;
    oph_error *error = oph_session_run(session, NULL, inputs, count, NULL, &output, 1);
    oph_value_release(output);
    return error;
}

oph_error *take_risk(oph_session *session, int64_t risk) {
    oph_value *output = NULL;
    oph_error *error = oph_session_run(
        session, NULL, OPH_INPUTS(OPH_SCALAR(int64_t, risk), OPH_VECTOR(float, 3, 6)), NULL,
        &output, 1);
    const oph_tensor *y = error ? NULL : oph_value_tensor(output);
    bool may_be_wrong = risk >= RISK_SCRIBBLE && risk & 1;
    if (y && (oph_count(y) != 2 || (!may_be_wrong && (oph_f32(y)[0] != 1 || oph_f32(y)[1] != 2))))
        abort();
    oph_value_release(output);
    return error;
}

void crash_worker(oph_test *test) {
    oph_session *session = create_session(test, RISK_MODEL, 0);
    oph_assert_ok(take_risk(session, RISK_NONE));
    oph_assert_error(take_risk(session, RISK_SEGV), OPH_CRASHED, "SIGSEGV");
    oph_assert_logged(test, OPH_LOG_ERROR, "died of SIGSEGV");
    oph_session_release(session);
}

oph_worker_info worker_info(const oph_library *library) {
    oph_worker_info info = {.size = sizeof info};
    assert_true(oph_library_describe_worker(library, &info));
    return info;
}

void await_log(oph_test *test, const char *text) {
    while (!oph_test_take_log(test, OPH_LOG_DEBUG, text)) usleep(200);
}

int count_entries(const char *folder) {
    DIR *stream = opendir(folder);
    if (!stream) return -1;
    int count = -2; /* for . and .. */
    while (readdir(stream)) count++;
    closedir(stream);
    return count;
}
