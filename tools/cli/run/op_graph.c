/* The graph of one op. Its values are named as in the signature, and variadic ones "NAME.0". */
#include "op_graph.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/suggestion.h"
#include "op_inputs.h"
#include "op_node.h"

enum { MAX_VARIADIC_OUTPUTS = 1024 };

typedef struct name_list {
    char **items;
    int64_t count;
} name_list;

typedef struct builder {
    const op_request *request;
    const oph_op_info *op;
    oph_graph *graph;
    op_node nodes[1 + MAX_SIGNATURE_PARTS]; /* the op, and then those that load its resources */
    int node_count;
    int64_t fed_counts[MAX_SIGNATURE_PARTS]; /* of tensors, for each input of the signature */
    name_list inputs, outputs;
} builder;

/* ---- The op ---- */

static bool is_called(const oph_op_info *op, const char *name) {
    size_t length = strlen(op->domain);
    if (strncmp(name, op->domain, length) == 0 && name[length] == '.') name += length + 1;
    return strcmp(name, op->name) == 0;
}

/* The version that a node gets when its graph imports none. */
static const oph_op_info *find_newest(const oph_library_info *plugin, const char *domain,
                                      const char *name) {
    const oph_op_info *found = NULL;
    for (int64_t i = 0; i < plugin->op_count; i++) {
        const oph_op_info *op = plugin->ops[i];
        if (!is_called(op, name) || (domain && strcmp(op->domain, domain) != 0)) continue;
        if (!found || op->since > found->since) found = op;
    }
    return found;
}

static bool find_op(builder *build, problem *why) {
    const op_request *request = build->request;
    const oph_library_info *plugin =
        oph_library_describe(request->libraries[request->library_count - 1]);
    build->op = find_newest(plugin, plugin->domain, request->name);
    if (!build->op) build->op = find_newest(plugin, NULL, request->name);
    if (build->op) return true;
    struct suggestion meant = {.wanted = request->name, .may_be_abbreviated = true};
    for (int64_t i = 0; i < plugin->op_count; i++) suggestion_offer(&meant, plugin->ops[i]->name);
    if (meant.best)
        return problem_set(why, "%s has no op \"%s\"%s", plugin->path, request->name,
                           suggestion_text(&meant, TEXT(128)));
    return problem_set(why, "%s has no op \"%s\"; \"ophost inspect\" lists those that it has",
                       plugin->path, request->name);
}

/* ---- Resources and attributes ---- */

/* The attribute of a node that a pair sets, or -1. A bare name goes first to the op that is run. */
static int64_t claim(const builder *build, const op_node *node, const char *pair) {
    if (node->input && op_node_find_attribute(&build->nodes[0], pair) >= 0) return -1;
    return op_node_find_attribute(node, pair);
}

/* How many of the given attributes a loading op takes, or -1 if it needs another. */
static int count_taken(const builder *build, const op_node *node) {
    const arguments *given = build->request->given;
    bool is_given[MAX_SIGNATURE_PARTS] = {false};
    int count = 0;
    for (int i = 0; i < option_count(given, "attr"); i++) {
        int64_t index = claim(build, node, option_text(given, "attr", i));
        if (index >= 0) is_given[index] = true;
        count += index >= 0;
    }
    for (int64_t i = 0; i < node->op->attribute_count; i++)
        if (!is_given[i] && !(node->op->attributes[i]->flags & OPH_ARGUMENT_OPTIONAL)) return -1;
    return count;
}

/* Of the ops that load the input's type, takes the first that fits the given attributes best. An
 * optional input is loaded only if one of them is for it. */
static bool choose_loading_op(builder *build, int64_t index, problem *why) {
    const oph_argument_info *input = build->op->inputs[index];
    op_node *node = &build->nodes[build->node_count];
    const oph_op_info *best = NULL;
    int most = -1;
    node->input = input->name;
    for (int i = build->request->library_count - 1; i >= 0; i--) {
        const oph_library_info *plugin = oph_library_describe(build->request->libraries[i]);
        for (int64_t j = 0; j < plugin->op_count; j++) {
            node->op = find_newest(plugin, plugin->ops[j]->domain, plugin->ops[j]->name);
            if (!(node->op->flags & OPH_OP_LOADS_RESOURCE) ||
                strcmp(node->op->outputs[0]->resource_type, input->resource_type) != 0)
                continue;
            int taken = count_taken(build, node);
            if (best && taken <= most) continue;
            best = node->op;
            most = taken;
        }
    }
    if (input->flags & OPH_ARGUMENT_OPTIONAL && most <= 0) return true;
    if (!best)
        return problem_set(why,
                           "input \"%s\" is a resource<%s>, which no loading op here makes; add "
                           "its plugin with -p, or write a model",
                           input->name, input->resource_type);
    node->op = best;
    build->node_count++;
    build->fed_counts[index] = 1;
    return true;
}

static bool set_attribute(builder *build, const char *pair, problem *why) {
    bool is_taken = false;
    for (op_node *node = build->nodes; node < build->nodes + build->node_count; node++) {
        int64_t index = claim(build, node, pair);
        if (index < 0) continue;
        if (!op_node_set_attribute(node, build->request->host, index, pair, why)) return false;
        is_taken = true;
    }
    if (is_taken) return true;
    problem_set(why, "%s", "");
    for (int i = build->node_count - 1; i >= 0; i--)
        problem_prefix(why, "%s%s", i ? ", or in " : "", build->nodes[i].op->signature);
    return problem_prefix(why, "there is no attribute \"%.*s\" in ", (int)strcspn(pair, "="), pair);
}

static bool describe_nodes(builder *build, problem *why) {
    const arguments *given = build->request->given;
    build->nodes[build->node_count++].op = build->op;
    for (int64_t i = 0; i < build->op->input_count; i++)
        if (build->op->inputs[i]->resource_type && !choose_loading_op(build, i, why)) return false;
    for (int i = 0; i < option_count(given, "attr"); i++)
        if (!set_attribute(build, option_text(given, "attr", i), why)) return false;
    return true;
}

/* ---- Values ---- */

/* Adds the names of `count` tensors of an argument. With none, a fixed argument is left out. */
static bool add_names(name_list *list, const oph_argument_info *argument, const char *suffix,
                      int64_t count, problem *why) {
    const bool is_variadic = argument->flags & OPH_ARGUMENT_VARIADIC;
    for (int64_t i = 0; i < (is_variadic ? count : 1); i++) {
        char **items = reallocarray(list->items, (size_t)list->count + 1, sizeof *items);
        if (!items) return problem_set(why, "out of memory");
        list->items = items;
        char **name = &items[list->count];
        int length = is_variadic ? asprintf(name, "%s%s.%" PRId64, argument->name, suffix, i)
                     : count     ? asprintf(name, "%s%s", argument->name, suffix)
                                 : asprintf(name, "%s", "");
        if (length < 0) return problem_set(why, "out of memory");
        list->count++;
    }
    return true;
}

static void release_names(name_list *list) {
    for (int64_t i = 0; i < list->count; i++) free(list->items[i]);
    free(list->items);
}

/* A signature may give an input the name of an output, which a graph may not. */
static const char *input_suffix(const oph_op_info *op, const oph_argument_info *input) {
    for (int64_t i = 0; i < op->output_count; i++)
        if (strcmp(op->outputs[i]->name, input->name) == 0) return ".in";
    return "";
}

static bool add_inputs(builder *build, const run_inputs *inputs, problem *why) {
    oph_value *const *value = inputs->values;
    const op_node *loading = &build->nodes[1];
    for (int64_t i = 0; i < build->op->input_count; i++) {
        const oph_argument_info *input = build->op->inputs[i];
        const int64_t first = build->inputs.count, count = build->fed_counts[i];
        if (!count && !(input->flags & OPH_ARGUMENT_OPTIONAL))
            return problem_set(why, "-i %s=VALUE is missing for %s", input->name,
                               build->op->signature);
        if (!add_names(&build->inputs, input, input_suffix(build->op, input), count, why))
            return false;
        for (int64_t j = first; j < first + count; j++) {
            const char *name = build->inputs.items[j];
            if (input->resource_type) {
                const oph_node wiring = {.outputs = &name, .output_count = 1};
                if (!op_node_add(loading++, wiring, build->graph, why)) return false;
                continue;
            }
            const oph_tensor *tensor = oph_value_tensor(*value++);
            const oph_type type = {sizeof type, tensor->dtype, tensor->rank, .dims = tensor->shape};
            if (!succeeded(oph_graph_add_input(build->graph, name, &type), why)) return false;
        }
    }
    return true;
}

/* How many of an output's tensors there must be for those that --fetch names. */
static int64_t count_fetched(const arguments *given, const oph_argument_info *output) {
    const size_t length = strlen(output->name);
    int64_t count = 0;
    for (int i = 0; i < option_count(given, "fetch"); i++) {
        const char *name = option_text(given, "fetch", i);
        if (strncmp(name, output->name, length) != 0 || (name[length] && name[length] != '.'))
            continue;
        int64_t position = name[length] ? strtoll(name + length + 1, NULL, 10) : 0;
        if (position >= count && position < MAX_VARIADIC_OUTPUTS) count = position + 1;
    }
    return count;
}

/* Optional outputs are computed if they are fetched, or if nothing would be otherwise. A variadic
 * output has as many tensors as the variadic input, unless a later one is fetched. */
static bool add_outputs(builder *build, problem *why) {
    const oph_op_info *op = build->op;
    bool wants_all = !option_count(build->request->given, "fetch");
    for (int64_t i = 0; i < op->output_count; i++)
        wants_all &= (op->outputs[i]->flags & OPH_ARGUMENT_OPTIONAL) != 0;
    const int64_t fed = op->input_count ? build->fed_counts[op->input_count - 1] : 0;
    for (int64_t i = 0; i < op->output_count; i++) {
        const oph_argument_info *output = op->outputs[i];
        const bool is_wanted =
            !(output->flags & OPH_ARGUMENT_OPTIONAL) || (wants_all && *output->name != '_');
        const int64_t usual = !is_wanted ? 0 : fed ? fed : 1;
        const int64_t fetched = count_fetched(build->request->given, output);
        if (!add_names(&build->outputs, output, "", fetched > usual ? fetched : usual, why))
            return false;
    }
    for (int64_t i = 0; i < build->outputs.count; i++) {
        const char *name = build->outputs.items[i];
        if (*name && !succeeded(oph_graph_add_output(build->graph, name, NULL), why)) return false;
    }
    return true;
}

static bool add_op(const builder *build, problem *why) {
    const oph_node wiring = {.inputs = (const char *const *)build->inputs.items,
                             .input_count = build->inputs.count,
                             .outputs = (const char *const *)build->outputs.items,
                             .output_count = build->outputs.count};
    return op_node_add(&build->nodes[0], wiring, build->graph, why);
}

bool op_graph_create(const op_request *request, run_inputs *inputs, oph_graph **out_graph,
                     problem *why) {
    builder *build = calloc(1, sizeof *build);
    if (!build) return problem_set(why, "out of memory");
    build->request = request;
    bool created =
        find_op(build, why) && describe_nodes(build, why) &&
        op_inputs_read(inputs, request->host, build->op, request->given, build->fed_counts, why) &&
        succeeded(oph_graph_create(request->host, build->op->name, &build->graph), why) &&
        add_inputs(build, inputs, why) && add_outputs(build, why) && add_op(build, why);
    *out_graph = build->graph;
    for (int i = 0; i < build->node_count; i++) op_node_release(&build->nodes[i]);
    release_names(&build->inputs);
    release_names(&build->outputs);
    free(build);
    return created;
}
