/* The view of a model for Graphviz. */
#include <inttypes.h>

#include "inspect.h"

/* For the inside of a quoted string. */
static void print_escaped(const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') putchar('\\');
        putchar(*text);
    }
}

/* Values and nodes are both vertices. The prefix keeps a value's name apart from a node's. */
static void print_value_vertex(const char *name) {
    printf("\"value ");
    print_escaped(name);
    putchar('"');
}

static void print_dot_value(const oph_value_info *value) {
    char type[TYPE_TEXT_CAPACITY];
    oph_type_format(value->type, type, sizeof type);
    printf("  ");
    print_value_vertex(value->name);
    printf(" [shape=%s, label=\"",
           value->flags & (OPH_VALUE_INPUT | OPH_VALUE_OUTPUT) ? "ellipse" : "plaintext");
    print_escaped(value->name);
    printf("\\n");
    print_escaped(type);
    puts("\"];");
}

static void print_edge_to_node(const char *value, int64_t node, const char *style) {
    printf("  ");
    print_value_vertex(value);
    printf(" -> node%" PRId64 "%s;\n", node, style);
}

static void print_dot_node(const oph_graph_info *graph, int64_t index) {
    const oph_node *node = graph->nodes[index];
    printf("  node%" PRId64 " [shape=box, label=\"", index);
    print_escaped(node->domain);
    if (*node->domain) putchar('.');
    print_escaped(node->op);
    puts("\"];");
    for (int64_t i = 0; i < node->input_count; i++)
        if (*node->inputs[i]) print_edge_to_node(node->inputs[i], index, "");
    for (const char *const *name = graph->captures[index]; *name; name++)
        print_edge_to_node(*name, index, " [style=dashed]");
    for (int64_t i = 0; i < node->output_count; i++) {
        if (!*node->outputs[i]) continue;
        printf("  node%" PRId64 " -> ", index);
        print_value_vertex(node->outputs[i]);
        puts(";");
    }
}

void print_model_dot(const oph_graph_info *graph) {
    puts("digraph model {");
    for (int64_t i = 0; i < graph->value_count; i++) print_dot_value(graph->values[i]);
    for (int64_t i = 0; i < graph->node_count; i++) print_dot_node(graph, i);
    puts("}");
}
