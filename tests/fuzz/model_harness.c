/* Taking a model through the whole host. */
#include "model_harness.h"

#include <stdbool.h>

enum { MOST_INPUTS = 8, MOST_ELEMENTS = 1024 };

static void save_and_read_back(oph_host *host, oph_graph *graph) {
    oph_value *value = NULL;
    if (!succeeded(oph_graph_serialize(graph, &value))) return;
    const oph_tensor *bytes = oph_value_tensor(value);
    oph_graph *again = NULL;
    oph_error *error = oph_graph_parse(host, bytes->data, (uint64_t)oph_count(bytes),
                                       OPH_FORMAT_ONNX, NULL, &again);
    if (error && oph_error_code(error) != OPH_OUT_OF_MEMORY)
        report("we cannot read what we wrote: ", oph_error_message(error));
    oph_error_release(error);
    oph_graph_release(again);
    oph_value_release(value);
}

/* Open dimensions and trip counts get `size`, and conditions say whether it is even. Or NULL. */
static oph_value *make_input(oph_host *host, const oph_type *type, int64_t size) {
    int64_t shape[OPH_MAX_RANK];
    int32_t rank = type->rank < 0 ? 1 : type->rank;
    double count = 1;
    for (int32_t i = 0; i < rank; i++) {
        shape[i] = type->rank < 0 || type->dims[i] < 0 ? size : type->dims[i];
        count *= (double)shape[i];
    }
    oph_value *value = NULL;
    oph_dtype dtype = type->dtype ? type->dtype : OPH_FLOAT32;
    if (count > MOST_ELEMENTS || !succeeded(oph_value_create(host, dtype, rank, shape, &value)))
        return NULL;
    const oph_tensor *tensor = oph_value_tensor(value);
    for (int64_t i = 0; i < oph_count(tensor); i++) {
        if (dtype == OPH_INT64) oph_i64(tensor)[i] = size;
        if (dtype == OPH_BOOL) oph_u8(tensor)[i] = size % 2 == 0;
    }
    return value;
}

static void run_once(oph_host *host, const oph_graph_info *info, oph_runner *runner, int64_t size) {
    oph_value *inputs[MOST_INPUTS] = {0};
    for (int64_t i = 0; i < info->input_count; i++) {
        inputs[i] = make_input(host, info->inputs[i]->type, size);
        (void)succeeded(oph_runner_bind_input(runner, i, oph_value_tensor(inputs[i])));
    }
    bool has_run = succeeded(oph_runner_run(runner));
    for (int64_t i = 0; has_run && i < info->output_count; i++) {
        oph_value *output = NULL;
        if (succeeded(oph_runner_take_output(runner, i, &output))) touch(oph_value_tensor(output));
        oph_value_release(output);
    }
    for (int64_t i = 0; i < info->input_count; i++) oph_value_release(inputs[i]);
}

static void visit(void *user_data, const oph_watch_point *point) {
    (void)user_data;
    touch(point->tensor);
}

static void run(oph_host *host, oph_graph *graph, const char *device) {
    static const int64_t sizes[] = {2, 0, 3};
    static const oph_watch_options watch = {.size = sizeof watch, .visit = visit};
    const oph_session_options options = {.size = sizeof options,
                                         .memory_limit = 1 << 20,
                                         .deadline_microseconds = 5000,
                                         .device = device};
    oph_session *session = NULL;
    if (!succeeded(oph_session_create(graph, &options, &session))) return;
    const oph_graph_info *info = oph_session_describe(session);
    for (int is_watched = 0; is_watched < 2 && info->input_count <= MOST_INPUTS; is_watched++) {
        oph_runner *runner = NULL;
        if (!succeeded(is_watched ? oph_runner_create_watched(session, NULL, &watch, &runner)
                                  : oph_runner_create(session, NULL, &runner)))
            continue;
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
            run_once(host, info, runner, sizes[i]);
        oph_runner_release(runner);
    }
    oph_session_release(session);
}

void exercise_model(const uint8_t *data, size_t size, int32_t format) {
    oph_host *host = capped_host_create();
    oph_graph *graph = NULL;
    if (succeeded(oph_graph_parse(host, data, size, format, NULL, &graph))) {
        oph_error *error = register_toy_plugin(host);
        if (error) report("the ops were refused: ", oph_error_message(error));
        save_and_read_back(host, graph);
        run(host, graph, "cpu");
        run(host, graph, "toy");
    }
    oph_graph_release(graph);
    capped_host_release(host);
}
