/* The public description of a program. */
#include <string.h>

#include "base/sized.h"
#include "graph/program.h"

/* The type with its symbols spelt out, or NULL. */
static const oph_type *publish_type(struct program *program, const oph_type *type) {
    int32_t rank = type->rank > 0 ? type->rank : 0;
    oph_type *copy = ARENA_NEW(&program->arena, oph_type, 1);
    oph_dim *dims = ARENA_NEW(&program->arena, oph_dim, rank);
    const char **names = ARENA_NEW(&program->arena, const char *, rank);
    if (!copy || !dims || !names) return NULL;
    for (int32_t i = 0; i < rank; i++) {
        dims[i] = type->dims[i] < 0 ? OPH_DIM_UNKNOWN : type->dims[i];
        names[i] = symbol_name(&program->symbols, type->dims[i]);
    }
    *copy = (oph_type){sizeof *copy, type->dtype, type->rank, dims, names, type->resource_type};
    return copy;
}

static oph_error *list_values(struct program *program, oph_graph_info *info, struct map *by_name) {
    int64_t count = info->value_count = program->name_order.count;
    oph_value_info *values = ARENA_NEW(&program->arena, oph_value_info, count);
    const oph_value_info **list = ARENA_NEW(&program->arena, const oph_value_info *, count);
    NEED(values && (info->values = list));
    struct map *names = &program->names;
    for (int64_t i = 0; i < count; i++) {
        const char *name = program->name_order.items[i];
        const struct variable *variable = map_get(names, name);
        uint64_t flags = variable->parameter  ? OPH_VALUE_PARAMETER
                         : variable->constant ? OPH_VALUE_CONSTANT
                                              : 0;
        values[i] = (oph_value_info){sizeof *values, name,
                                     publish_type(program, &variable->fact.type), flags};
        NEED(values[i].type);
        list[i] = &values[i];
        if (map_get(by_name, name)) NEED(map_put(&program->arena, by_name, name, &values[i]));
    }
    return NULL;
}

static oph_error *list_ends(struct program *program, const declaration_list *ends,
                            const struct map *by_name, uint64_t flag,
                            const oph_value_info *const **out_list) {
    const oph_value_info **list = ARENA_NEW(&program->arena, const oph_value_info *, ends->count);
    NEED(*out_list = list);
    for (int64_t i = 0; i < ends->count; i++) {
        oph_value_info *value = map_get(by_name, ends->items[i].name);
        bool has_default = flag == OPH_VALUE_INPUT && program->block.inputs.items[i]->fallback;
        value->flags |= flag | (has_default ? OPH_VALUE_CONSTANT : 0);
        list[i] = value;
    }
    return NULL;
}

static oph_error *describe(struct program *program, oph_graph_info *info) {
    const oph_graph *graph = program->graph;
    const oph_node **nodes = ARENA_NEW(&program->arena, const oph_node *, graph->nodes.count);
    NEED(nodes);
    for (int64_t i = 0; i < graph->nodes.count; i++) nodes[i] = &graph->nodes.items[i]->spec;
    *info = (oph_graph_info){
        .size = sizeof *info,
        .name = graph->name,
        .input_count = graph->inputs.count,
        .output_count = graph->outputs.count,
        .nodes = nodes,
        .node_count = graph->nodes.count,
        .libraries = program->libraries.items,
        .library_count = program->libraries.count,
        .paths = program->paths.items,
        .path_count = program->paths.count,
    };
    /* Holds the inputs and outputs alone: first as marks, then with their descriptions. */
    struct map ends = {0};
    for (int64_t i = 0; i < graph->inputs.count; i++)
        NEED(map_put(&program->arena, &ends, graph->inputs.items[i].name, graph));
    for (int64_t i = 0; i < graph->outputs.count; i++)
        NEED(map_put(&program->arena, &ends, graph->outputs.items[i].name, graph));
    TRY(list_values(program, info, &ends));
    TRY(list_ends(program, &graph->inputs, &ends, OPH_VALUE_INPUT, &info->inputs));
    return list_ends(program, &graph->outputs, &ends, OPH_VALUE_OUTPUT, &info->outputs);
}

oph_error *inference_create(oph_graph *graph, const char *device, oph_inference **out_inference) {
    struct program *program = NULL;
    TRY(program_create(graph, device, &program));
    oph_inference *inference = ARENA_NEW(&program->arena, oph_inference, 1);
    oph_error *error = inference ? describe(program, &inference->info) : error_no_memory();
    if (error) {
        program_free(program);
        return error;
    }
    inference->program = program;
    *out_inference = inference;
    return NULL;
}

oph_error *oph_graph_infer(oph_graph *graph, oph_inference **out_inference) {
    REQUIRE(out_inference);
    *out_inference = NULL;
    REQUIRE(graph);
    return inference_create(graph, NULL, out_inference);
}

const oph_graph_info *oph_inference_describe(const oph_inference *inference) {
    return inference ? &inference->info : NULL;
}

const import_list *inference_imports(const oph_inference *inference) {
    return &inference->program->imports;
}

void oph_inference_release(oph_inference *inference) {
    if (inference) program_free(inference->program);
}
