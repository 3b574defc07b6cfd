/* The views of a model, as text and as JSON. */
#include <inttypes.h>
#include <string.h>

#include "common/json_write.h"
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

void print_model(const oph_graph_info *graph) {
    printf("model \"%s\", %" PRId64 " node%s\n", or_empty(graph->name), graph->node_count,
           graph->node_count == 1 ? "" : "s");
    print_values("inputs", graph->inputs, graph->input_count, 0);
    print_values("outputs", graph->outputs, graph->output_count, 0);
    print_values("other values", graph->values, graph->value_count,
                 OPH_VALUE_INPUT | OPH_VALUE_OUTPUT);
    if (graph->library_count) puts("\nplugins");
    for (int64_t i = 0; i < graph->library_count; i++) {
        const oph_library_info *plugin = oph_library_describe(graph->libraries[i]);
        printf("  domain \"%s\": %s\n", plugin->domain, plugin->path);
    }
}

/* ---- JSON ---- */

/* Each dimension is a number, a name or null; so is the whole shape if its rank is not known. */
static json_t *shape_to_json(const oph_type *type) {
    if (type->rank == OPH_RANK_UNKNOWN) return json_null();
    json_t *shape = json_array();
    for (int32_t i = 0; i < type->rank; i++) {
        const char *name = type->dim_names ? type->dim_names[i] : NULL;
        list_append(&shape,
                    type->dims[i] >= 0 ? json_integer(type->dims[i]) : json_from_text(name));
    }
    return shape;
}

static json_t *values_to_json(const oph_value_info *const *values, int64_t count) {
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++) {
        const oph_type *type = values[i]->type;
        char text[TYPE_TEXT_CAPACITY];
        oph_type_format(type, text, sizeof text);
        list_append(&list, json_pack("{so so ss? so sb}", "name", json_from_text(values[i]->name),
                                     "type", json_from_text(text), "dtype",
                                     type->dtype ? oph_dtype_name(type->dtype) : NULL, "shape",
                                     shape_to_json(type), "constant",
                                     (values[i]->flags & OPH_VALUE_CONSTANT) != 0));
    }
    return list;
}

static json_t *names_to_json(const char *const *names, int64_t count) {
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++) list_append(&list, json_from_text(or_empty(names[i])));
    return list;
}

static json_t *node_to_json(const oph_node *node) {
    return json_pack("{so so so so so so}", "name", json_from_text(or_empty(node->name)), "domain",
                     json_from_text(or_empty(node->domain)), "op", json_from_text(node->op),
                     "inputs", names_to_json(node->inputs, node->input_count), "outputs",
                     names_to_json(node->outputs, node->output_count), "device",
                     json_from_text(or_empty(node->device)));
}

json_t *model_to_json(const oph_graph_info *graph, json_t *steps) {
    json_t *nodes = json_array();
    json_t *plugins = json_array();
    for (int64_t i = 0; i < graph->node_count; i++)
        list_append(&nodes, node_to_json(graph->nodes[i]));
    for (int64_t i = 0; i < graph->library_count; i++) {
        const oph_library_info *plugin = oph_library_describe(graph->libraries[i]);
        list_append(&plugins, json_pack("{so so}", "domain", json_from_text(plugin->domain), "path",
                                        json_from_text(plugin->path)));
    }
    return json_pack("{so so so so so so so?}", "name", json_from_text(or_empty(graph->name)),
                     "inputs", values_to_json(graph->inputs, graph->input_count), "outputs",
                     values_to_json(graph->outputs, graph->output_count), "values",
                     values_to_json(graph->values, graph->value_count), "nodes", nodes, "plugins",
                     plugins, "steps", steps);
}
