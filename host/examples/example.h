/* What the short examples share. A service would handle the errors that end these programs. */
#ifndef OPHOST_EXAMPLE_H
#define OPHOST_EXAMPLE_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ophost/host.h>

static inline void check(oph_error *error) {
    if (!error) return;
    (void)fprintf(stderr, "%s\n", oph_error_message(error));
    exit(1);
}

/* A session of a model in ONNX's text syntax. The session keeps what it needs of the graph. */
static inline oph_session *open_text(oph_host *host, const char *text,
                                     const oph_session_options *options) {
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    check(oph_graph_parse(host, text, strlen(text), OPH_FORMAT_ONNX_TEXT, NULL, &graph));
    check(oph_session_create(graph, options, &session));
    oph_graph_release(graph);
    return session;
}

/* Runs a model that takes one int64 scalar and gives another. */
static inline oph_error *run_scalar(oph_session *session, int64_t input, int64_t *out_output) {
    const oph_tensor tensor = {.data = &input, .dtype = OPH_INT64};
    const oph_tensor *inputs[] = {&tensor};
    oph_value *output = NULL;
    oph_error *error = oph_session_run(session, NULL, inputs, 1, NULL, &output, 1);
    if (!error) *out_output = *oph_i64(oph_value_tensor(output));
    oph_value_release(output);
    return error;
}

/* It needs 8 bytes of memory for each number that it adds. */
#define SUM_MODEL                                                                                  \
    "sum (int64 n) => (int64 total) <int64 zero = {0}, int64 one = {1}> {"                         \
    "    numbers = Range(zero, n, one)"                                                            \
    "    sizes = Abs(numbers)"                                                                     \
    "    total = ReduceSum<keepdims = 0>(sizes)"                                                   \
    "}"

#endif
