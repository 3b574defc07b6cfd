/* Reads and writes serve.json. */
#include "model_config.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/json.h"
#include "common/json_write.h"
#include "uninstalled/encoding.h"

enum { FILE_LIMIT = 256 << 10 };

/* Triton's default is one second, which a client that pauses would pass. */
#define DEFAULT_IDLE_MICROSECONDS INT64_C(60000000)
#define YEAR_MICROSECONDS (INT64_C(365) * 86400 * 1000000)

int64_t find_value(const oph_value_info *const *values, int64_t count, const char *name) {
    for (int64_t i = 0; i < count; i++)
        if (strcmp(values[i]->name, name) == 0) return i;
    return -1;
}

/* ---- Members. As in protobuf's JSON, null leaves one out, and a number may be in quotes ---- */

static const json_value *member(const json_value *object, const char *name) {
    const json_value *json = json_member(object, name);
    return json_is(json, JSON_NULL) ? NULL : json;
}

/* A member that was passed over would be a setting that silently does nothing. `known` has each
 * name in quotes. */
static bool check_object(const json_value *json, const char *what, const char *known,
                         problem *why) {
    if (json && !json_is(json, JSON_OBJECT)) return problem_set(why, "%s must be an object", what);
    JSON_FOR_EACH (item, json) {
        char quoted[64];
        int length = snprintf(quoted, sizeof quoted, "\"%s\"", item->name);
        if (length >= (int)sizeof quoted || strpbrk(item->name, "\" ") || !strstr(known, quoted))
            return problem_set(why, "%s takes only %s, not \"%.64s\"", what, known, item->name);
        if (json_member(json, item->name) != item)
            return problem_set(why, "%s has %s twice", what, quoted);
    }
    return true;
}

static bool read_number(const json_value *object, const char *name, int64_t highest,
                        int64_t *out_number, problem *why) {
    const json_value *json = member(object, name);
    *out_number = 0;
    if (!json) return true;
    char *end = NULL;
    bool has_text = (json_is(json, JSON_NUMBER) || json_is(json, JSON_STRING)) && json->length;
    double number = has_text ? strtod(json->text, &end) : -1;
    if (end != json->text + json->length || number < 0 || number > (double)highest ||
        number != floor(number))
        return problem_set(why, "\"%s\" must be a whole number from 0 to %" PRId64, name, highest);
    *out_number = (int64_t)number;
    return true;
}

static bool read_name(const json_value *state, const char *key, const oph_value_info *const *values,
                      int64_t count, int64_t *out_index, problem *why) {
    const json_value *json = member(state, key);
    const char *name = json_text(json);
    if (!name || strlen(name) != json->length)
        return problem_set(why, "each \"state\" needs a string \"%s\"", key);
    return (*out_index = find_value(values, count, name)) >= 0 ||
           problem_set(why, "\"%s\" is \"%.256s\", but the model has no such %.*s", key, name,
                       (int)strcspn(key, "_"), key);
}

/* Shapes are left to each run, since a model's outputs only hint at theirs. */
static bool check_state_types(const oph_value_info *input, const oph_value_info *output,
                              problem *why) {
    oph_dtype taken = input->type->dtype, given = output->type->dtype;
    if (given != OPH_HANDLE && (!taken || !given || taken == given)) return true;
    return problem_set(why, "output \"%s\" (%s) cannot be the state of input \"%s\" (%s)",
                       output->name, oph_dtype_name(given), input->name, oph_dtype_name(taken));
}

static bool add_state(const json_value *json, const oph_graph_info *graph, model_config *config,
                      problem *why) {
    state_pair pair = {0};
    if (!check_object(json, "each \"state\"", "\"input_name\" and \"output_name\"", why) ||
        !read_name(json, "input_name", graph->inputs, graph->input_count, &pair.input, why) ||
        !read_name(json, "output_name", graph->outputs, graph->output_count, &pair.output, why))
        return false;
    for (int64_t i = 0; i < config->state_count; i++)
        if (config->states[i].input == pair.input)
            return problem_set(why, "input \"%s\" is a state twice",
                               graph->inputs[pair.input]->name);
    config->states[config->state_count++] = pair;
    return check_state_types(graph->inputs[pair.input], graph->outputs[pair.output], why);
}

static bool read_states(const json_value *list, const oph_graph_info *graph, model_config *config,
                        problem *why) {
    if (!list) return true;
    if (!json_is(list, JSON_LIST)) return problem_set(why, "\"state\" must be a list");
    if (!(config->states = calloc(json_count(list) + 1, sizeof *config->states)))
        return problem_set(why, "out of memory");
    JSON_FOR_EACH (json, list)
        if (!add_state(json, graph, config, why)) return false;
    return true;
}

static bool read_members(const json_value *json, const oph_graph_info *graph, model_config *config,
                         problem *why) {
    const json_value *dynamic = member(json, "dynamic_batching");
    const json_value *sequence = member(json, "sequence_batching");
    config->has_dynamic_batching = dynamic != NULL;
    config->has_sequence_batching = sequence != NULL;
    return check_object(json, "it",
                        "\"max_batch_size\", \"dynamic_batching\" and \"sequence_batching\"",
                        why) &&
           check_object(dynamic, "\"dynamic_batching\"", "\"max_queue_delay_microseconds\"", why) &&
           check_object(sequence, "\"sequence_batching\"",
                        "\"max_sequence_idle_microseconds\" and \"state\"", why) &&
           read_number(json, "max_batch_size", INT32_MAX, &config->max_batch_size, why) &&
           read_number(dynamic, "max_queue_delay_microseconds", YEAR_MICROSECONDS,
                       &config->queue_delay_microseconds, why) &&
           read_number(sequence, "max_sequence_idle_microseconds", YEAR_MICROSECONDS,
                       &config->idle_microseconds, why) &&
           read_states(member(sequence, "state"), graph, config, why);
}

/* ---- The file ---- */

/* `data` has room for three times the limit, of which the file gets the first part. */
static json_value *parse_file(FILE *file, char *data, problem *why) {
    size_t length = fread(data, 1, FILE_LIMIT, file);
    const char *advice = compression_advice(data, length);
    bool is_utf16 = starts_with_utf16_mark(data, length);
    if (ferror(file))
        problem_from_errno(why, "cannot read it");
    else if (fgetc(file) != EOF)
        problem_set(why, "it is over the limit of %d bytes", FILE_LIMIT);
    else if (advice)
        problem_set(why, "it %s", advice);
    else if (is_utf16 && !utf16_to_utf8(data, &length, data + FILE_LIMIT))
        problem_set(why, "it is not valid UTF-16");
    else
        return json_parse(is_utf16 ? data + FILE_LIMIT : data, length, why);
    return NULL;
}

static bool read_file(const char *path, const oph_graph_info *graph, model_config *config,
                      problem *why) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return problem_set(why, "it is not a regular file");
    FILE *file = fopen(path, "rbe");
    if (!file) return problem_from_errno(why, "cannot open it");
    char *data = malloc((size_t)3 * FILE_LIMIT);
    json_value *json = data ? parse_file(file, data, why) : NULL;
    bool read =
        data ? json && read_members(json, graph, config, why) : problem_set(why, "out of memory");
    json_release(json);
    free(data);
    (void)fclose(file);
    return read;
}

bool model_config_read(const char *folder, const oph_graph_info *graph, model_config *out_config,
                       problem *why) {
    *out_config = (model_config){0};
    char path[PATH_MAX + sizeof CONFIG_FILE];
    (void)snprintf(path, sizeof path, "%s/" CONFIG_FILE, folder);
    bool is_absent = lstat(path, &(struct stat){0}) != 0 && errno == ENOENT;
    if (!is_absent && !read_file(path, graph, out_config, why))
        return problem_prefix(why, "%s: ", path);
    if (!out_config->idle_microseconds) out_config->idle_microseconds = DEFAULT_IDLE_MICROSECONDS;
    return true;
}

void model_config_release(model_config *config) {
    free(config->states);
    *config = (model_config){0};
}

void model_config_write(FILE *stream, const model_config *config, const oph_graph_info *graph) {
    (void)fprintf(stream, ",\"max_batch_size\":%" PRId64, config->max_batch_size);
    if (config->has_dynamic_batching)
        (void)fprintf(stream,
                      ",\"dynamic_batching\":{\"max_queue_delay_microseconds\":%" PRId64 "}",
                      config->queue_delay_microseconds);
    if (!config->has_sequence_batching) return;
    (void)fprintf(stream,
                  ",\"sequence_batching\":{\"max_sequence_idle_microseconds\":%" PRId64
                  ",\"state\":[",
                  config->idle_microseconds);
    for (int64_t i = 0; i < config->state_count; i++) {
        (void)fputs(i ? ",{\"input_name\":" : "{\"input_name\":", stream);
        write_json_text(stream, graph->inputs[config->states[i].input]->name);
        (void)fputs(",\"output_name\":", stream);
        write_json_text(stream, graph->outputs[config->states[i].output]->name);
        (void)fputc('}', stream);
    }
    (void)fputs("]}", stream);
}
