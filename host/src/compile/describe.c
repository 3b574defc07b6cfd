/* The public description of a program. */
#include "compile/build.h"

/* The inferred type, with the gaps in it filled from the hints that agree with it. */
static void shown_type(const struct program *program, const struct variable *variable,
                       struct inferred_type *shown) {
    inferred_type_init(shown, &variable->fact.type);
    oph_type *type = &shown->fact.type;
    if (variable->id < program->block.inputs.count) return;
    for (const struct declared_type *each = variable->declared_types; each; each = each->next) {
        const oph_type *hint = &each->type;
        if (hint->rank < 0 || !shapes_agree(type->rank, type->dims, hint->rank, hint->dims))
            continue;
        for (int32_t i = 0; i < hint->rank; i++) {
            /* A size that comes from an input's unnamed axis may take a hint's name, but not its
             * number. */
            bool takes_name = type->rank >= 0 && shown->dims[i] < 0 &&
                              !symbol_name(&program->symbols, shown->dims[i]) &&
                              symbol_name(&program->symbols, hint->dims[i]);
            if (type->rank < 0 || shown->dims[i] == OPH_DIM_UNKNOWN || takes_name)
                shown->dims[i] = hint->dims[i];
        }
        type->rank = hint->rank;
    }
}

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

/* `values` has room for each of the program's names, in their order. */
static oph_error *list_values(struct program *program, oph_value_info *values,
                              const oph_value_info *const **out_list) {
    const oph_value_info **list =
        ARENA_NEW(&program->arena, const oph_value_info *, program->names.count);
    NEED(*out_list = list);
    struct inferred_type shown[2];
    for (int64_t i = 0; i < program->names.count; i++) {
        const struct variable *variable = program->names.entries[i].value;
        uint64_t flags = variable->parameter  ? OPH_VALUE_PARAMETER
                         : variable->constant ? OPH_VALUE_CONSTANT
                                              : 0;
        if (variable->is_mutable) flags |= OPH_VALUE_MUTABLE;
        shown_type(program, variable, &shown[i & 1]);
        /* Most values have the type of the one before. */
        const oph_type *type = i && types_equal(&shown[0].fact.type, &shown[1].fact.type)
                                   ? values[i - 1].type
                                   : publish_type(program, &shown[i & 1].fact.type);
        NEED(type);
        values[i] = (oph_value_info){sizeof *values, program->names.entries[i].key, type, flags,
                                     &variable->fact.type};
        list[i] = &values[i];
    }
    return NULL;
}

/* Lists the model's inputs or its outputs, and sets `flag` on each. */
static oph_error *list_ends(struct program *program, const declaration_list *ends,
                            oph_value_info *values, uint64_t flag,
                            const oph_value_info *const **out_list) {
    const oph_value_info **list = ARENA_NEW(&program->arena, const oph_value_info *, ends->count);
    NEED(*out_list = list);
    for (int64_t i = 0; i < ends->count; i++) {
        oph_value_info *value = &values[map_position(&program->names, ends->items[i].name)];
        bool has_default = flag == OPH_VALUE_INPUT && program->block.inputs.items[i]->fallback;
        value->flags |= flag | (has_default ? OPH_VALUE_CONSTANT : 0);
        list[i] = value;
    }
    return NULL;
}

static oph_error *list_captures(struct program *program, const char *const *const **out_lists) {
    static const char *const none[] = {NULL};
    const oph_graph *graph = program->graph;
    const char *const **lists = ARENA_NEW(&program->arena, const char *const *, graph->nodes.count);
    NEED(*out_lists = lists);
    for (int64_t i = 0; i < graph->nodes.count; i++) {
        const name_list *outer = &graph->nodes.items[i]->outer_names;
        lists[i] = none;
        if (!outer->count) continue;
        const char **names = ARENA_NEW(&program->arena, const char *, outer->count + 1);
        NEED(lists[i] = names);
        for (int64_t j = 0; j < outer->count; j++) names[j] = outer->items[j];
    }
    return NULL;
}

/* The model's own node that an operation comes from. */
static const struct location *origin_of(const struct operation *operation) {
    const struct location *origin = &operation->site.location;
    for (const struct location *each = origin; each; each = each->caller)
        if (each->is_expanded) origin = each;
    return origin;
}

static int64_t list_members(const struct fusion *fusion, const char **out_nodes) {
    int64_t count = 0;
    const struct location *last = NULL;
    for (int64_t i = 0; i < fusion->members.count; i++) {
        const struct location *origin = origin_of(fusion->members.items[i]);
        if (origin != last) out_nodes[count++] = origin->node;
        last = origin;
    }
    return count;
}

static oph_error *list_rewrites(struct program *program, oph_graph_info *info) {
    struct arena *arena = &program->arena;
    info->rewrite_count = program->fusions.count;
    const oph_rewrite_info **list = ARENA_NEW(arena, const oph_rewrite_info *, info->rewrite_count);
    NEED(info->rewrites = list);
    for (int64_t i = 0; i < info->rewrite_count; i++) {
        const struct fusion *fusion = program->fusions.items[i];
        const char **nodes = ARENA_NEW(arena, const char *, fusion->members.count);
        NEED(nodes);
        oph_rewrite_info rewrite = {sizeof rewrite, &fusion->operation.site.op->info, nodes,
                                    list_members(fusion, nodes)};
        NEED(list[i] = arena_copy(arena, &rewrite, sizeof rewrite));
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
        .value_count = program->names.count,
        .nodes = nodes,
        .node_count = graph->nodes.count,
        .libraries = program->libraries.items,
        .library_count = program->libraries.count,
        .paths = program->paths.items,
        .path_count = program->paths.count,
    };
    oph_value_info *values = ARENA_NEW(&program->arena, oph_value_info, info->value_count);
    NEED(values);
    TRY(list_captures(program, &info->captures));
    TRY(list_rewrites(program, info));
    TRY(list_values(program, values, &info->values));
    TRY(list_ends(program, &graph->inputs, values, OPH_VALUE_INPUT, &info->inputs));
    return list_ends(program, &graph->outputs, values, OPH_VALUE_OUTPUT, &info->outputs);
}

oph_error *inference_create(oph_graph *graph, const oph_session_options *options,
                            oph_inference **out_inference) {
    struct program *program = NULL;
    TRY(program_create(graph, options, &program));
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

void oph_inference_release(oph_inference *inference) {
    if (inference) program_free(inference->program);
}
