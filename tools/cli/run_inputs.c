/* The inputs of `ophost run`. */
#include "run_inputs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "common/json_read.h"

bool run_inputs_check_usage(const arguments *given, problem *why) {
    for (int i = 0; i < option_count(given, "input"); i++) {
        const char *pair = option_text(given, "input", i);
        if (!strchr(pair + 1, '='))
            return problem_set(why, "-i needs NAME=VALUE, not \"%s\"", pair);
    }
    return true;
}

/* A name may itself hold "=", so the longest one that fits is taken. */
static int64_t find_input(const oph_graph_info *graph, const char *pair) {
    int64_t found = -1;
    size_t longest = 0;
    for (int64_t i = 0; i < graph->input_count; i++) {
        const char *name = graph->inputs[i]->name;
        size_t length = strlen(name);
        if (length < longest || strncmp(pair, name, length) != 0 || pair[length] != '=') continue;
        found = i;
        longest = length;
    }
    return found;
}

static bool refuse_name(const oph_graph_info *graph, const char *pair, problem *why) {
    problem_set(why, "%s", graph->input_count ? "" : "none");
    for (int64_t i = graph->input_count - 1; i >= 0; i--)
        problem_prefix(why, "%s\"%s\"", i ? ", " : "", graph->inputs[i]->name);
    return problem_prefix(why, "the model has no input \"%.*s\"; it takes ",
                          (int)strcspn(pair, "="), pair);
}

/* A file of any name will do, such as a pipe from the shell, unless its name is also a literal. */
static bool read_value(oph_host *host, const char *text, const oph_type *type,
                       oph_value **out_value, problem *why) {
    if (!has_suffix(text, ".npy")) {
        if (tensor_from_json_text(host, text, type, out_value, why)) return true;
        if (access(text, F_OK) != 0) return false;
    }
    return succeeded(oph_value_load(host, text, out_value), why);
}

bool run_inputs_read(run_inputs *inputs, oph_host *host, const oph_session *session,
                     const arguments *given, problem *why) {
    const oph_graph_info *graph = oph_session_describe(session);
    inputs->values = calloc((size_t)graph->input_count + 1, sizeof *inputs->values);
    if (!inputs->values) return problem_set(why, "out of memory");
    inputs->count = graph->input_count;
    for (int i = 0; i < option_count(given, "input"); i++) {
        const char *pair = option_text(given, "input", i);
        int64_t index = find_input(graph, pair);
        if (index < 0) return refuse_name(graph, pair, why);
        const oph_value_info *input = graph->inputs[index];
        if (inputs->values[index])
            return problem_set(why, "input \"%s\" is given twice", input->name);
        const char *text = pair + strlen(input->name) + 1;
        if (!read_value(host, text, input->type, &inputs->values[index], why))
            return problem_prefix(why, "input \"%s\": ", input->name);
    }
    return true;
}

bool run_inputs_bind(const run_inputs *inputs, oph_runner *runner, problem *why) {
    for (int64_t i = 0; i < inputs->count; i++) {
        if (!inputs->values[i]) continue;
        const oph_tensor *tensor = oph_value_tensor(inputs->values[i]);
        if (!succeeded(oph_runner_bind_input(runner, i, tensor), why)) return false;
    }
    return true;
}

void run_inputs_release(run_inputs *inputs) {
    for (int64_t i = 0; i < inputs->count; i++) oph_value_release(inputs->values[i]);
    free(inputs->values);
}
