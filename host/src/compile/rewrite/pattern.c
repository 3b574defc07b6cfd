/* Turning the text of a spelling into a pattern. */
#include "compile/rewrite/pattern.h"

#include <string.h>

#include "formats/definition.h"

struct reader {
    struct arena *arena;
    struct pattern *pattern;
    const struct signature *signature;
    struct map terms; /* by name */
};

/* ---- Terms ---- */

static oph_error *add_term(struct reader *reader, const char *name, struct term **out_term) {
    if (map_get(&reader->terms, name))
        return error_new(OPH_INVALID_ARGUMENT, "\"%s\" is defined twice", name);
    NEED((*out_term = ARENA_NEW(reader->arena, struct term, 1)) &&
         map_put(reader->arena, &reader->terms, name, *out_term) &&
         LIST_APPEND(reader->arena, &reader->pattern->terms, *out_term));
    return NULL;
}

static oph_error *find_term(struct reader *reader, const char *name, struct term **out_term) {
    if (!*name || (*out_term = map_get(&reader->terms, name))) return NULL;
    int64_t input = argument_find(&reader->signature->inputs, name);
    if (input < 0)
        return error_new(OPH_INVALID_ARGUMENT,
                         "\"%s\" is not an input of the op, or the output of an earlier node",
                         name);
    TRY(add_term(reader, name, out_term));
    reader->pattern->inputs[input] = *out_term;
    return NULL;
}

static oph_error *find_setting(const struct pattern *pattern, const char *name,
                               struct setting **out_setting) {
    int64_t index = signature_find_attribute(&pattern->op->signature, name);
    if (index < 0) return error_new(OPH_INVALID_ARGUMENT, "the op has no attribute \"%s\"", name);
    *out_setting = &pattern->settings[index];
    return NULL;
}

/* ---- Nodes ---- */

static oph_error *read_constant(struct reader *reader, const struct node *node, struct term *term) {
    if (node->spec.attribute_count + node->details.reference_count != 1)
        return error_new(OPH_INVALID_ARGUMENT, "a Constant has one attribute");
    const oph_attribute *value = node->spec.attribute_count ? node->spec.attributes[0] : NULL;
    const char *name = value ? value->name : node->details.references[0].name;
    term->is_constant = true;
    term->constant.value = value;
    term->constant_rank = strcmp(name, "value") != 0 ? name[strlen(name) - 1] == 's'
                          : value && value->tensor   ? value->tensor->rank
                                                     : OPH_RANK_UNKNOWN;
    term->constant_dtype = strstr(name, "float")    ? OPH_FLOAT32
                           : strstr(name, "int")    ? OPH_INT64
                           : value && value->tensor ? value->tensor->dtype
                                                    : OPH_DTYPE_UNKNOWN;
    return value ? NULL
                 : find_setting(reader->pattern, node->details.references[0].source,
                                &term->constant.setting);
}

static oph_error *check_node(const struct reader *reader, const struct node *node) {
    for (int64_t i = 0; i < node->spec.attribute_count; i++)
        if (node->spec.attributes[i]->graph)
            return error_new(OPH_UNSUPPORTED, "a node with a body is never replaced");
    for (int64_t i = 0; i < node->details.reference_count; i++)
        TRY(find_setting(reader->pattern, node->details.references[i].source,
                         &(struct setting *){0}));
    enum cast_kind cast = cast_kind_of(node->spec.domain, node->spec.op);
    int64_t needed = cast == CAST_LIKE ? 2 : cast != NOT_A_CAST;
    for (int64_t i = 0; i < needed; i++)
        if (i >= node->spec.input_count || !*node->spec.inputs[i])
            return error_new(OPH_INVALID_ARGUMENT, "an input is missing");
    if (node->spec.output_count && *node->spec.outputs[0]) return NULL;
    return error_new(OPH_INVALID_ARGUMENT, "its first output has no name");
}

static void cast_constant(const struct pattern_node *cast) {
    const oph_node *spec = &cast->node->spec;
    struct term *result = cast->outputs[0];
    *result = *cast->inputs[0];
    if (cast->cast != IDENTITY) result->constant_dtype = OPH_DTYPE_UNKNOWN;
    for (int64_t i = 0; i < spec->attribute_count; i++)
        if (spec->attributes[i]->kind == OPH_ATTRIBUTE_INT &&
            strcmp(spec->attributes[i]->name, "to") == 0)
            result->constant_dtype = dtype_from_onnx(spec->attributes[i]->ints[0]);
}

/* Constants match by value, so neither they nor their casts become nodes. */
static oph_error *read_node(struct reader *reader, const struct node *node) {
    const oph_node *spec = &node->spec;
    struct pattern *pattern = reader->pattern;
    TRY(check_node(reader, node));
    struct term **terms =
        ARENA_NEW(reader->arena, struct term *, spec->input_count + spec->output_count);
    NEED(terms);
    struct pattern_node read = {.node = node,
                                .cast = cast_kind_of(spec->domain, spec->op),
                                .inputs = terms,
                                .outputs = terms + spec->input_count};
    for (int64_t i = 0; i < spec->input_count; i++)
        TRY(find_term(reader, spec->inputs[i], &read.inputs[i]));
    for (int64_t i = 0; i < spec->output_count; i++)
        if (*spec->outputs[i]) TRY(add_term(reader, spec->outputs[i], &read.outputs[i]));
    if (!*spec->domain && strcmp(spec->op, "Constant") == 0)
        return read_constant(reader, node, read.outputs[0]);
    if (read.cast && read.inputs[0]->is_constant)
        cast_constant(&read);
    else
        pattern->nodes[pattern->node_count++] = read;
    return NULL;
}

/* ---- The order of matching ---- */

static bool any_is_bound(struct term *const *terms, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (terms[i] && terms[i]->depth) return true;
    return false;
}

static void mark_bound(struct term *const *terms, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (terms[i] && !terms[i]->is_constant) terms[i]->depth = 1;
}

static int64_t bound_input_count(const struct pattern_node *node) {
    return node->cast ? 1 : node->node->spec.input_count;
}

/* A value has one producer but many readers, so a node is reached by its output where it can be. */
static int32_t next_to_match(const struct pattern *pattern, int32_t done) {
    for (int32_t i = done; i < pattern->node_count; i++)
        if (any_is_bound(pattern->nodes[i].outputs, pattern->nodes[i].node->spec.output_count))
            return i;
    for (int32_t i = done; i < pattern->node_count; i++)
        if (any_is_bound(pattern->nodes[i].inputs, bound_input_count(&pattern->nodes[i]))) return i;
    return -1;
}

static oph_error *order_nodes(struct pattern *pattern) {
    for (int32_t done = 0; done < pattern->node_count; done++) {
        int32_t next = done ? next_to_match(pattern, done) : pattern->node_count - 1;
        if (next < 0)
            return error_new(OPH_INVALID_ARGUMENT, "node \"%s\" is not connected to the last node",
                             node_label(pattern->nodes[done].node));
        struct pattern_node node = pattern->nodes[next];
        pattern->nodes[next] = pattern->nodes[done];
        pattern->nodes[done] = node;
        mark_bound(node.inputs, bound_input_count(&node));
        mark_bound(node.outputs, node.node->spec.output_count);
    }
    for (int64_t i = 0; i < pattern->terms.count; i++) pattern->terms.items[i]->depth = 0;
    return NULL;
}

/* ---- The pattern ---- */

static oph_error *link_arguments(const struct reader *reader) {
    const struct signature *signature = reader->signature;
    struct pattern *pattern = reader->pattern;
    for (int64_t i = 0; i < signature->inputs.count; i++)
        if (!pattern->inputs[i] &&
            !argument_has(&signature->inputs.items[i], OPH_ARGUMENT_OPTIONAL))
            return error_new(OPH_INVALID_ARGUMENT, "no node reads the input %s",
                             ARGUMENT_TEXT(&signature->inputs, i));
    for (int64_t i = 0; i < signature->outputs.count; i++) {
        const struct argument *output = &signature->outputs.items[i];
        struct term *term = pattern->outputs[i] = map_get(&reader->terms, output->info.name);
        if (term ? term->is_constant : !argument_has(output, OPH_ARGUMENT_OPTIONAL))
            return error_new(OPH_INVALID_ARGUMENT, "no node computes the output %s",
                             ARGUMENT_TEXT(&signature->outputs, i));
    }
    return NULL;
}

/* What the header sets is bound at a depth that no attempt undoes. */
static oph_error *read_header(struct pattern *pattern) {
    for (int64_t i = 0; i < pattern->graph->formals.count; i++) {
        const struct formal_attribute *formal = &pattern->graph->formals.items[i];
        struct setting *setting = NULL;
        TRY(find_setting(pattern, formal->name, &setting));
        *setting = (struct setting){-1, *formal->default_value};
    }
    return NULL;
}

oph_error *pattern_read(struct arena *arena, const struct op *op, const char *text,
                        struct pattern **out_pattern) {
    const struct signature *signature = &op->signature;
    oph_graph *graph = NULL;
    TRY(definition_parse(arena, text, &graph));
    TRY(graph_check_supported(graph));
    if (arguments_are_variadic(&signature->inputs) || arguments_are_variadic(&signature->outputs))
        return error_new(OPH_UNSUPPORTED, "an op with a variadic argument replaces no nodes");
    if (graph->nodes.count > PATTERN_NODE_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED, "it has more nodes than the limit of %d",
                         PATTERN_NODE_LIMIT);
    struct pattern *pattern = *out_pattern = ARENA_NEW(arena, struct pattern, 1);
    NEED(pattern);
    *pattern =
        (struct pattern){.op = op,
                         .graph = graph,
                         .nodes = ARENA_NEW(arena, struct pattern_node, graph->nodes.count),
                         .inputs = ARENA_NEW(arena, struct term *, signature->inputs.count),
                         .outputs = ARENA_NEW(arena, struct term *, signature->outputs.count),
                         .settings = ARENA_NEW(arena, struct setting, signature->attributes.count)};
    NEED(pattern->nodes && pattern->inputs && pattern->outputs && pattern->settings);
    TRY(read_header(pattern));
    struct reader reader = {arena, pattern, signature, {0}};
    for (int64_t i = 0; i < graph->nodes.count; i++)
        TRY(error_prefix(read_node(&reader, graph->nodes.items[i]),
                         "node \"%s\": ", node_label(graph->nodes.items[i])));
    TRY(link_arguments(&reader));
    return order_nodes(pattern);
}

/* ---- Its ops ---- */

static oph_error *find_expectation(struct pattern_node *node, const char *name,
                                   struct expectation **out_expectation) {
    int64_t index = signature_find_attribute(&node->op->signature, name);
    if (index < 0)
        return error_new(OPH_INVALID_ARGUMENT, "node \"%s\": %s has no attribute \"%s\"",
                         node_label(node->node), node->op->full_name, name);
    *out_expectation = &node->attributes[index];
    return NULL;
}

static oph_error *resolve_attributes(struct arena *arena, const struct pattern *pattern,
                                     struct pattern_node *node) {
    const struct signature *signature = &node->op->signature;
    const struct node *written = node->node;
    NEED(node->attributes = ARENA_NEW(arena, struct expectation, signature->attributes.count));
    for (int64_t i = 0; i < signature->attributes.count; i++)
        node->attributes[i].value = signature->attributes.items[i].default_value;
    struct expectation *expectation = NULL;
    for (int64_t i = 0; i < written->spec.attribute_count; i++) {
        TRY(find_expectation(node, written->spec.attributes[i]->name, &expectation));
        expectation->value = written->spec.attributes[i];
    }
    for (int64_t i = 0; i < written->details.reference_count; i++) {
        TRY(find_expectation(node, written->details.references[i].name, &expectation));
        TRY(find_setting(pattern, written->details.references[i].source, &expectation->setting));
    }
    return NULL;
}

oph_error *pattern_resolve(struct arena *arena, const struct catalog *catalog,
                           struct pattern *pattern) {
    for (int32_t i = 0; i < pattern->node_count; i++) {
        struct pattern_node *node = &pattern->nodes[i];
        const oph_node *spec = &node->node->spec;
        const char *name = op_full_name(arena, spec->domain, spec->op);
        int64_t version = import_version(&pattern->graph->imports, spec->domain);
        NEED(name);
        if ((node->op = catalog_find_op(catalog, name, version ? version : INT64_MAX)))
            TRY(resolve_attributes(arena, pattern, node));
        else
            pattern->node_count = 0;
    }
    return NULL;
}
