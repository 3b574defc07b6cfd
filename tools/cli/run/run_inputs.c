/* The inputs of `ophost run`. */
#include "run_inputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../commands.h"
#include "common/json_read.h"
#include "common/tensor_file.h"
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

bool run_inputs_check_repeatable(const arguments *given, problem *why) {
    for (int i = 0; i < option_count(given, "input"); i++) {
        const char *pair = option_text(given, "input", i);
        for (const char *mark = pair; (mark = strchr(mark, '='));) {
            struct stat status;
            if (stat(++mark, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
                return problem_set(why, "%s can be read only once; save it as a file", mark);
        }
    }
    return true;
}

bool names_file(const char *text) {
    if (has_suffix(text, ".npy") || has_suffix(text, ".npz")) return true;
    if (access(text, F_OK) != 0) return false;
    problem ignored;
    json_value *literal = json_parse(text, strlen(text), &ignored);
    bool is_literal = literal != NULL;
    json_release(literal);
    return !is_literal;
}

/* What is being fed. */
typedef struct feeding {
    run_inputs *inputs;
    oph_host *host;
    const oph_graph_info *graph;
    const char *subject;
    int64_t index; /* of the input, once that is known */
} feeding;

static bool refuse_name(const feeding *self, const char *name, size_t length, problem *why) {
    const oph_graph_info *graph = self->graph;
    problem_set(why, "%s", graph->input_count ? "" : "none");
    for (int64_t i = graph->input_count - 1; i >= 0; i--)
        problem_prefix(why, "%s\"%s\"", i ? ", " : "", graph->inputs[i]->name);
    return problem_prefix(why, "%s has no input \"%.*s\"; it takes ", self->subject, (int)length,
                          name);
}

static bool is_fed(const run_inputs *inputs, int64_t index) {
    return inputs->values[index] || inputs->literals[index];
}

/* A name may itself hold "=", so the longest one that fits is taken. */
static int64_t find_input(const feeding *self, const char *pair) {
    int64_t found = -1;
    size_t longest = 0;
    for (int64_t i = 0; i < self->graph->input_count; i++) {
        const char *name = self->graph->inputs[i]->name;
        size_t length = strlen(name);
        if (length < longest || strncmp(pair, name, length) != 0 || pair[length] != '=') continue;
        if (found < 0 || length > longest || is_fed(self->inputs, found)) found = i;
        longest = length;
    }
    return found;
}

static bool choose_input(feeding *self, int64_t index, problem *why) {
    self->index = index;
    return !is_fed(self->inputs, index) ||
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
    return refuse_name(self, name, strlen(name), why);
}

/* For -i NAME=FILE.npz. */
static bool feed_one(void *user_data, npz_archive *archive, const char *name, problem *why) {
    feeding *self = user_data;
    if (npz_count(archive) > 1 && strcmp(self->graph->inputs[self->index]->name, name) != 0)
        return true;
    return choose_input(self, self->index, why) && read_array(self, archive, name, why);
}

static bool read_value(feeding *self, const char *text, problem *why) {
    oph_value **value = &self->inputs->values[self->index];
    if (has_suffix(text, ".npz"))
        return npz_visit(text, feed_one, self, why) &&
               (*value || problem_set(why, "%s has no array of that name", text));
    if (names_file(text))
        return tensor_from_file(self->host, text, self->graph->inputs[self->index]->type, value,
                                why);
    self->inputs->literals[self->index] = text;
    return true;
}

static bool feed(feeding *self, const char *pair, problem *why) {
    int64_t index = find_input(self, pair);
    /* The path of an archive may hold "=" too. */
    if (index < 0 && (!strchr(pair, '=') || access(pair, F_OK) == 0))
        return npz_visit(pair, feed_by_name, self, why);
    if (index < 0) return refuse_name(self, pair, strcspn(pair, "="), why);
    const char *name = self->graph->inputs[index]->name;
    return choose_input(self, index, why) && (read_value(self, pair + strlen(name) + 1, why) ||
                                              problem_prefix(why, "input \"%s\": ", name));
}

bool run_inputs_read_files(run_inputs *inputs, oph_host *host, const oph_graph_info *graph,
                           const char *subject, const arguments *given, problem *why) {
    inputs->values = calloc((size_t)graph->input_count + 1, sizeof *inputs->values);
    inputs->literals = calloc((size_t)graph->input_count + 1, sizeof *inputs->literals);
    if (!inputs->values || !inputs->literals) return problem_set(why, "out of memory");
    inputs->count = graph->input_count;
    feeding self = {.inputs = inputs, .host = host, .graph = graph, .subject = subject};
    for (int i = 0; i < option_count(given, "input"); i++)
        if (!feed(&self, option_text(given, "input", i), why)) return false;
    return true;
}

static bool looks_like_path(const char *text) {
    const char *suffix = strrchr(text, '.');
    return !strpbrk(text, "\"[") && (strchr(text, '/') || (suffix && isalpha((uint8_t)suffix[1])));
}

bool run_inputs_read_literals(run_inputs *inputs, oph_host *host, const oph_graph_info *graph,
                              problem *why) {
    for (int64_t i = 0; i < inputs->count; i++) {
        const oph_value_info *input = graph->inputs[i];
        const char *text = inputs->literals[i];
        if (!text || tensor_from_json_text(host, text, input->type, &inputs->values[i], why))
            continue;
        if (looks_like_path(text))
            problem_prefix(why, "there is no file %s, and as a literal: ", text);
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
    free(inputs->literals);
}
