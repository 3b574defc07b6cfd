/* The inputs of `ophost run`. */
#include "run_inputs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "common/json_read.h"
#include "npz.h"

bool run_inputs_check_usage(const arguments *given, problem *why) {
    for (int i = 0; i < option_count(given, "input"); i++) {
        const char *pair = option_text(given, "input", i);
        if (!*pair || (!strchr(pair + 1, '=') && !strstr(pair, ".npz")))
            return problem_set(
                why, "-i needs NAME=VALUE, not \"%s\"; only a .npz file needs no name", pair);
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

static bool refuse_name(const oph_graph_info *graph, const char *name, size_t length,
                        problem *why) {
    problem_set(why, "%s", graph->input_count ? "" : "none");
    for (int64_t i = graph->input_count - 1; i >= 0; i--)
        problem_prefix(why, "%s\"%s\"", i ? ", " : "", graph->inputs[i]->name);
    return problem_prefix(why, "the model has no input \"%.*s\"; it takes ", (int)length, name);
}

/* What is being fed. */
typedef struct feeding {
    run_inputs *inputs;
    oph_host *host;
    const oph_graph_info *graph;
    int64_t index; /* of the input, once that is known */
} feeding;

static bool choose_input(feeding *self, int64_t index, problem *why) {
    self->index = index;
    return !self->inputs->values[index] ||
           problem_set(why, "input \"%s\" is given twice", self->graph->inputs[index]->name);
}

static bool read_array(feeding *self, npz_archive *archive, const char *name, problem *why) {
    return npz_read(archive, self->host, &self->inputs->values[self->index], why) ||
           problem_prefix(why, "array \"%s\": ", name);
}

/* For -i FILE.npz. An array that fits no input is refused, since its name may be a slip. */
static bool feed_by_name(void *user_data, npz_archive *archive, const char *name, problem *why) {
    feeding *self = user_data;
    for (int64_t i = 0; i < self->graph->input_count; i++)
        if (strcmp(self->graph->inputs[i]->name, name) == 0)
            return choose_input(self, i, why) && read_array(self, archive, name, why);
    return refuse_name(self->graph, name, strlen(name), why);
}

/* For -i NAME=FILE.npz. */
static bool feed_one(void *user_data, npz_archive *archive, const char *name, problem *why) {
    feeding *self = user_data;
    if (npz_count(archive) > 1 && strcmp(self->graph->inputs[self->index]->name, name) != 0)
        return true;
    return choose_input(self, self->index, why) && read_array(self, archive, name, why);
}

/* A file of any name will do, such as a pipe from the shell, unless its name is also a literal. */
static bool read_value(feeding *self, const char *text, problem *why) {
    oph_value **value = &self->inputs->values[self->index];
    if (has_suffix(text, ".npz"))
        return npz_visit(text, feed_one, self, why) &&
               (*value || problem_set(why, "%s has no array of that name", text));
    if (!has_suffix(text, ".npy")) {
        const oph_type *type = self->graph->inputs[self->index]->type;
        if (tensor_from_json_text(self->host, text, type, value, why)) return true;
        if (access(text, F_OK) != 0) return false;
    }
    return succeeded(oph_value_load(self->host, text, value), why);
}

static bool feed(feeding *self, const char *pair, problem *why) {
    int64_t index = find_input(self->graph, pair);
    /* The path of an archive may hold "=" too. */
    if (index < 0 && (!strchr(pair, '=') || access(pair, F_OK) == 0))
        return npz_visit(pair, feed_by_name, self, why);
    if (index < 0) return refuse_name(self->graph, pair, strcspn(pair, "="), why);
    const char *name = self->graph->inputs[index]->name;
    return choose_input(self, index, why) && (read_value(self, pair + strlen(name) + 1, why) ||
                                              problem_prefix(why, "input \"%s\": ", name));
}

bool run_inputs_read(run_inputs *inputs, oph_host *host, const oph_session *session,
                     const arguments *given, problem *why) {
    const oph_graph_info *graph = oph_session_describe(session);
    inputs->values = calloc((size_t)graph->input_count + 1, sizeof *inputs->values);
    if (!inputs->values) return problem_set(why, "out of memory");
    inputs->count = graph->input_count;
    feeding self = {.inputs = inputs, .host = host, .graph = graph};
    for (int i = 0; i < option_count(given, "input"); i++)
        if (!feed(&self, option_text(given, "input", i), why)) return false;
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
