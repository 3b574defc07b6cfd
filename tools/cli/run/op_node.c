/* A node, and its attributes from the command line. */
#include "op_node.h"

#include <string.h>

#include "common/json_read.h"
#include "common/tensor_file.h"
#include "run_inputs.h"

/* What follows `word` and then `mark` at the start of `text`, or NULL. */
static const char *after(const char *text, const char *word, char mark) {
    size_t length = strlen(word);
    return strncmp(text, word, length) == 0 && text[length] == mark ? text + length + 1 : NULL;
}

int64_t op_node_find_attribute(const op_node *node, const char *pair) {
    const char *name = after(pair, node->op->name, '.');
    if (!name && node->input) name = after(pair, node->input, '.');
    for (int64_t i = 0; i < node->op->attribute_count; i++)
        if (after(name ? name : pair, node->op->attributes[i]->name, '=')) return i;
    return -1;
}

/* For each kind of attribute that is written as JSON. */
static const struct {
    oph_dtype dtype;
    int32_t rank;
} json_kinds[] = {
    [OPH_ATTRIBUTE_INT] = {OPH_INT64, 0},      [OPH_ATTRIBUTE_INTS] = {OPH_INT64, 1},
    [OPH_ATTRIBUTE_FLOAT] = {OPH_FLOAT32, 0},  [OPH_ATTRIBUTE_FLOATS] = {OPH_FLOAT32, 1},
    [OPH_ATTRIBUTE_STRINGS] = {OPH_STRING, 1},
};

static bool read_attribute(oph_host *host, int64_t kind, const char *text, oph_value **out_value,
                           problem *why) {
    if (kind == OPH_ATTRIBUTE_TENSOR)
        return (names_file(text) ? tensor_from_file : tensor_from_json_text)(host, text, NULL,
                                                                             out_value, why);
    if (kind == OPH_ATTRIBUTE_STRING || kind == OPH_ATTRIBUTE_PATH) {
        oph_string string = {text, (int64_t)strlen(text)};
        const oph_tensor scalar = {.data = &string, .dtype = OPH_STRING};
        return succeeded(oph_value_copy(host, &scalar, NULL, out_value), why);
    }
    const oph_type type = {sizeof type, json_kinds[kind].dtype, .rank = OPH_RANK_UNKNOWN};
    if (!tensor_from_json_text(host, text, &type, out_value, why)) return false;
    if (oph_value_tensor(*out_value)->rank == json_kinds[kind].rank) return true;
    return problem_set(why, json_kinds[kind].rank ? "expected one list, in square brackets"
                                                  : "expected one number, but got a list");
}

bool op_node_set_attribute(op_node *node, oph_host *host, int64_t index, const char *pair,
                           problem *why) {
    const oph_attribute_info *info = node->op->attributes[index];
    if (node->values[index]) return problem_set(why, "attribute \"%s\" is given twice", info->name);
    if (!read_attribute(host, info->kind, strchr(pair, '=') + 1, &node->values[index], why))
        return problem_prefix(why, "attribute \"%s\": ", info->name);
    const oph_tensor *tensor = oph_value_tensor(node->values[index]);
    oph_attribute *attribute = &node->attributes[index];
    *attribute = (oph_attribute){sizeof *attribute, info->name, info->kind, .count = 1};
    if (info->kind == OPH_ATTRIBUTE_TENSOR) {
        attribute->tensor = tensor;
        return true;
    }
    attribute->count = oph_count(tensor);
    if (tensor->dtype == OPH_INT64) attribute->ints = tensor->data;
    if (tensor->dtype == OPH_FLOAT32) attribute->floats = tensor->data;
    if (tensor->dtype == OPH_STRING) attribute->strings = tensor->data;
    return true;
}

bool op_node_add(const op_node *node, oph_node wiring, oph_graph *graph, problem *why) {
    const oph_attribute *attributes[MAX_SIGNATURE_PARTS];
    wiring.size = sizeof wiring;
    wiring.domain = node->op->domain;
    wiring.op = node->op->name;
    wiring.attributes = attributes;
    for (int64_t i = 0; i < node->op->attribute_count; i++)
        if (node->values[i]) attributes[wiring.attribute_count++] = &node->attributes[i];
    return succeeded(oph_graph_add_node(graph, &wiring), why);
}

void op_node_release(op_node *node) {
    for (int i = 0; i < MAX_SIGNATURE_PARTS; i++) oph_value_release(node->values[i]);
}
