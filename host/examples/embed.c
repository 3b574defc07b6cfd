/* Embeds the host: runs a model that takes one float32 vector and gives another.
 *
 *     cc embed.c $(pkg-config --cflags --libs ophost) -o embed
 *     ./embed ./halve.so halve.onnxtxt */
#include <stdio.h>

#include <ophost/host.h>

static oph_error *run_and_print(oph_session *session) {
    float numbers[] = {1, 2, 3};
    const int64_t shape[] = {3};
    const oph_tensor x = {.data = numbers, .dtype = OPH_FLOAT32, .rank = 1, .shape = shape};
    const oph_tensor *inputs[] = {&x};
    oph_value *output = NULL;
    oph_error *error = oph_session_run(session, NULL, inputs, 1, NULL, &output, 1);
    if (error) return error;

    const oph_tensor *y = oph_value_tensor(output);
    for (int64_t i = 0; y->dtype == OPH_FLOAT32 && i < oph_count(y); i++)
        printf("%g\n", oph_f32(y)[i]);
    oph_value_release(output);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        (void)fputs("usage: embed PLUGIN MODEL\n", stderr);
        return 2;
    }
    oph_host *host = NULL;
    oph_graph *graph = NULL;
    oph_session *session = NULL;
    oph_error *error = oph_host_create(NULL, &host);
    if (!error) error = oph_host_load_plugin(host, argv[1], NULL);
    if (!error) error = oph_graph_load(host, argv[2], &graph);
    if (!error) error = oph_session_create(graph, NULL, &session);
    if (!error) error = run_and_print(session);
    if (error) (void)fprintf(stderr, "%s\n", oph_error_message(error));
    int status = error ? 1 : 0;

    /* Any order will do, and NULL is ignored. */
    oph_error_release(error);
    oph_host_release(host);
    oph_graph_release(graph);
    oph_session_release(session);
    return status;
}
