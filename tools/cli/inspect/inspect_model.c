/* The views of a model, as text and as JSON. */
#include <inttypes.h>
#include <string.h>

#include "inspect.h"

static const char *or_empty(const char *text) {
    return text ? text : "";
}

/* ---- Text ---- */

/* Prints the values that have none of the flags in `hidden`. */
static void print_values(const char *heading, const oph_value_info *const *values, int64_t count,
                         uint64_t hidden) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t flags = values[i]->flags;
        if (flags & hidden) continue;
        if (heading) printf("\n%s\n", heading);
        heading = NULL;
        char type[TYPE_TEXT_CAPACITY];
        oph_type_format(values[i]->type, type, sizeof type);
        const char *remark = flags & OPH_VALUE_PARAMETER     ? " (parameter)"
                             : !(flags & OPH_VALUE_CONSTANT) ? ""
                             : flags & OPH_VALUE_INPUT       ? " (has a default)"
                                                             : " (constant)";
        printf("  %s: %s%s\n", values[i]->name, type, remark);
    }
}

static void print_rewrite(const oph_rewrite_info *rewrite) {
    const oph_op_info *op = rewrite->op;
    printf("  %s%s%s replaces ", op->domain, *op->domain ? "." : "", op->name);
    for (int64_t i = 0; i < rewrite->node_count; i++)
        printf("%s%s", rewrite->nodes[i], i + 1 < rewrite->node_count ? ", " : "\n");
}

void print_model(const oph_graph_info *graph) {
    printf("model \"%s\", %" PRId64 " node%s\n", or_empty(graph->name), graph->node_count,
           graph->node_count == 1 ? "" : "s");
    print_values("inputs", graph->inputs, graph->input_count, 0);
    print_values("outputs", graph->outputs, graph->output_count, 0);
    print_values("other values", graph->values, graph->value_count,
                 OPH_VALUE_INPUT | OPH_VALUE_OUTPUT);
    if (graph->rewrite_count) puts("\nrewrites");
    for (int64_t i = 0; i < graph->rewrite_count; i++) print_rewrite(graph->rewrites[i]);
    if (graph->library_count) puts("\nplugins");
    for (int64_t i = 0; i < graph->library_count; i++) {
        const oph_library_info *plugin = oph_library_describe(graph->libraries[i]);
        printf("  domain \"%s\": %s\n", plugin->domain, plugin->path);
    }
}

/* ---- JSON ---- */

/* Each dimension is a number, a name or null; so is the whole shape if its rank is not known. */
static void print_shape(json_printer *out, const oph_type *type) {
    if (type->rank == OPH_RANK_UNKNOWN) {
        json_print_text(out, "shape", NULL);
        return;
    }
    json_print_open(out, "shape", '[');
    for (int32_t i = 0; i < type->rank; i++) {
        if (type->dims[i] >= 0)
            json_print_integer(out, NULL, type->dims[i]);
        else
            json_print_text(out, NULL, type->dim_names ? type->dim_names[i] : NULL);
    }
    json_print_close(out, ']');
}

static void print_values_json(json_printer *out, const char *member,
                              const oph_value_info *const *values, int64_t count) {
    json_print_open(out, member, '[');
    for (int64_t i = 0; i < count; i++) {
        const oph_type *type = values[i]->type;
        char text[TYPE_TEXT_CAPACITY];
        oph_type_format(type, text, sizeof text);
        json_print_open(out, NULL, '{');
        json_print_text(out, "name", values[i]->name);
        json_print_text(out, "type", text);
        json_print_text(out, "dtype", type->dtype ? oph_dtype_name(type->dtype) : NULL);
        print_shape(out, type);
        json_print_bool(out, "constant", values[i]->flags & OPH_VALUE_CONSTANT);
        json_print_close(out, '}');
    }
    json_print_close(out, ']');
}

static void print_names(json_printer *out, const char *member, const char *const *names,
                        int64_t count) {
    json_print_open(out, member, '[');
    for (int64_t i = 0; i < count; i++) json_print_text(out, NULL, or_empty(names[i]));
    json_print_close(out, ']');
}

static void print_node(json_printer *out, const oph_node *node) {
    json_print_open(out, NULL, '{');
    json_print_text(out, "name", or_empty(node->name));
    json_print_text(out, "domain", or_empty(node->domain));
    json_print_text(out, "op", node->op);
    print_names(out, "inputs", node->inputs, node->input_count);
    print_names(out, "outputs", node->outputs, node->output_count);
    json_print_text(out, "device", or_empty(node->device));
    json_print_close(out, '}');
}

static void print_rewrite_json(json_printer *out, const oph_rewrite_info *rewrite) {
    json_print_open(out, NULL, '{');
    json_print_text(out, "domain", rewrite->op->domain);
    json_print_text(out, "op", rewrite->op->name);
    print_names(out, "nodes", rewrite->nodes, rewrite->node_count);
    json_print_close(out, '}');
}

static void print_needed_plugin(json_printer *out, const oph_library_info *plugin) {
    json_print_open(out, NULL, '{');
    json_print_text(out, "domain", plugin->domain);
    json_print_text(out, "path", plugin->path);
    json_print_close(out, '}');
}

void print_model_json(const oph_graph_info *graph, const step_listing *steps) {
    json_printer *out = &(json_printer){.stream = stdout};
    json_print_open(out, NULL, '{');
    json_print_text(out, "name", or_empty(graph->name));
    print_values_json(out, "inputs", graph->inputs, graph->input_count);
    print_values_json(out, "outputs", graph->outputs, graph->output_count);
    print_values_json(out, "values", graph->values, graph->value_count);
    json_print_open(out, "nodes", '[');
    for (int64_t i = 0; i < graph->node_count; i++) print_node(out, graph->nodes[i]);
    json_print_close(out, ']');
    json_print_open(out, "rewrites", '[');
    for (int64_t i = 0; i < graph->rewrite_count; i++) print_rewrite_json(out, graph->rewrites[i]);
    json_print_close(out, ']');
    json_print_open(out, "plugins", '[');
    for (int64_t i = 0; i < graph->library_count; i++)
        print_needed_plugin(out, oph_library_describe(graph->libraries[i]));
    json_print_close(out, ']');
    if (steps->text)
        (void)fputs(steps->text, stdout);
    else
        json_print_text(out, "steps", NULL);
    json_print_close(out, '}');
}
