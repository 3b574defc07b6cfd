/* Fetches a handle from one model, prints it, and feeds it to another after the first has closed.
 * Usage: feed_back PLUGIN LOADING_MODEL USING_MODEL */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <ophost/host.h>

static int64_t live_blocks;

static void *allocate(void *user_data, uint64_t bytes, uint64_t alignment) {
    (void)user_data;
    live_blocks++;
    return aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
}

static void release(void *user_data, void *memory, uint64_t bytes) {
    (void)user_data, (void)bytes;
    live_blocks--;
    free(memory);
}

static void print_log(void *user_data, int32_t level, const char *message) {
    (void)user_data;
    if (level >= OPH_LOG_WARNING) puts(message);
}

static void check(oph_error *error) {
    if (!error) return;
    puts(oph_error_message(error));
    exit(EXIT_FAILURE);
}

static void print_tensor(const oph_tensor *tensor) {
    char text[256];
    oph_tensor_format(tensor, text, sizeof text);
    printf("%s", text);
    for (int64_t i = 0; i < oph_count(tensor); i++) {
        if (tensor->dtype == OPH_FLOAT32) printf(" %g", oph_f32(tensor)[i]);
        if (tensor->dtype == OPH_INT32) printf(" %" PRId32, oph_i32(tensor)[i]);
        if (tensor->dtype == OPH_INT64) printf(" %" PRId64, oph_i64(tensor)[i]);
    }
    putchar('\n');
}

/* Runs a model in a session of its own, prints its outputs, and returns the first. */
static oph_value *run_model(oph_host *host, const char *path, const oph_tensor *input) {
    oph_graph *graph;
    oph_session *session;
    oph_value *outputs[4];
    check(oph_graph_load(host, path, &graph));
    check(oph_session_create(graph, NULL, &session));
    int64_t count = oph_session_describe(session)->output_count;
    check(oph_session_run(session, NULL, &input, input ? 1 : 0, NULL, outputs, count));
    oph_session_release(session);
    oph_graph_release(graph);
    for (int64_t i = 0; i < count; i++) print_tensor(oph_value_tensor(outputs[i]));
    for (int64_t i = 1; i < count; i++) oph_value_release(outputs[i]);
    return outputs[0];
}

int main(int argc, char **argv) {
    if (argc != 4) return EXIT_FAILURE;
    oph_host_options options = {.size = sizeof options,
                                .threads = 1,
                                .allocate = allocate,
                                .free = release,
                                .log = print_log};
    oph_host *host;
    check(oph_host_create(&options, &host));
    check(oph_host_load_plugin(host, argv[1], NULL));
    oph_value *handle = run_model(host, argv[2], NULL);
    oph_value_release(run_model(host, argv[3], oph_value_tensor(handle)));
    oph_value_release(handle);

    oph_ledger *ledger;
    check(oph_ledger_create(host, &ledger));
    const oph_ledger_info *counts = oph_ledger_describe(ledger);
    printf("%" PRId64 " created, %" PRId64 " destroyed, ", counts->created_count,
           counts->destroyed_count);
    oph_ledger_release(ledger);
    oph_host_release(host);
    printf("%" PRId64 " blocks left\n", live_blocks);
    return EXIT_SUCCESS;
}
