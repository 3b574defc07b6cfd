/* Lowering: walking the model, its bodies and its functions, node by node. */
#include <inttypes.h>

#include "compile/lowering.h"
#include "graph/order.h"

/* One graph that is being lowered into a scope. */
struct pass {
    struct scope scope;
    const oph_graph *graph;
    const struct node *last_effect;
    int64_t last_effect_index;
    bool error_has_location; /* as in struct use */
};

static oph_error *lower_graph(struct pass *pass, struct variable *const *inputs,
                              int64_t input_count, variable_list *out_outputs);

/* ---- Functions and bodies ---- */

static oph_error *expand_function(struct use *use, struct pass *pass) {
    const oph_node *spec = &use->node->spec;
    const oph_graph *function = pass->graph;
    if (spec->input_count > function->inputs.count || spec->output_count > function->outputs.count)
        return error_new(OPH_INVALID_ARGUMENT,
                         "the node has %" PRId64 " input%s and %" PRId64
                         " output%s, but the function has %" PRId64 " and %" PRId64,
                         spec->input_count, plural(spec->input_count), spec->output_count,
                         plural(spec->output_count), function->inputs.count,
                         function->outputs.count);
    NEED(pass->scope.caller =
             arena_copy(program_arena(use->scope), &use->location, sizeof use->location));
    struct scoped_attributes *arguments =
        ARENA_NEW(&pass->scope.arena, struct scoped_attributes, 1);
    NEED(pass->scope.arguments = arguments);
    TRY(use_bind_formals(use, &pass->scope, arguments));
    variable_list outputs = {0};
    TRY(lower_graph(pass, use->inputs, spec->input_count, &outputs));
    for (int64_t i = 0; i < spec->output_count && i < outputs.count; i++)
        use->outputs[i] = outputs.items[i];
    return NULL;
}

static struct pass inner_pass(const struct use *use, const oph_graph *graph, struct block *block) {
    const struct scope *outer = use->scope;
    return (struct pass){
        .scope = {.lowering = outer->lowering,
                  .arena = {.host = outer->arena.host},
                  .block = block,
                  .depth = outer->depth + 1,
                  .default_device = use->placement.device},
        .graph = graph,
    };
}

static oph_error *enter_nest(const struct use *use, struct scope *inner, const char *branch) {
    const struct nest *parent = use->scope->nest;
    bool starts_block = inner->block != use->scope->block;
    struct nest nest = {parent, use->node, branch, starts_block,
                        (parent && parent->repeats) || (starts_block && !branch)};
    NEED(inner->nest = arena_copy(program_arena(inner), &nest, sizeof nest));
    return NULL;
}

static oph_error *end_inner_pass(struct use *use, struct pass *pass, oph_error *error) {
    use->has_effect |= pass->last_effect != NULL;
    use->error_has_location = pass->error_has_location;
    arena_free(&pass->scope.arena);
    return error;
}

static oph_error *lower_call(struct use *use) {
    struct pass pass = inner_pass(use, use->callee->function, use->scope->block);
    pass.scope.imports = &pass.graph->imports;
    TRY(enter_nest(use, &pass.scope, NULL));
    return end_inner_pass(use, &pass, expand_function(use, &pass));
}

oph_error *lower_body(struct use *use, int64_t attribute, struct block *block,
                      variable_list *out_outputs) {
    const oph_attribute *body = use->attributes.items[attribute];
    struct scope *home = use->attributes.scopes[attribute];
    struct pass pass = inner_pass(use, body->graph, block);
    pass.scope.parent = home;
    pass.scope.imports = home->imports;
    pass.scope.caller = home->caller;
    pass.scope.arguments = home->arguments;
    TRY(enter_nest(use, &pass.scope, use->callee->kind == OPERATION_IF ? body->name : NULL));
    int64_t count = block == use->scope->block ? 0 : block->inputs.count;
    if (pass.graph->inputs.count != count)
        return error_new(
            OPH_INVALID_ARGUMENT, "\"%s\" has %" PRId64 " input%s, but the node gives it %" PRId64,
            body->name, pass.graph->inputs.count, plural(pass.graph->inputs.count), count);
    oph_error *error = lower_graph(&pass, block->inputs.items, count, out_outputs);
    for (int64_t i = 0; !error && i < out_outputs->count; i++)
        if (!out_outputs->items[i])
            error = error_new(OPH_INVALID_ARGUMENT,
                              "its output \"%s\" is an argument that was left out",
                              pass.graph->outputs.items[i].name);
    if (error && !pass.error_has_location) error = error_prefix(error, "in \"%s\": ", body->name);
    return end_inner_pass(use, &pass, error);
}

/* ---- Nodes ---- */

/* A weight belongs, in the order of computation, just before the first node that reads it. */
static void note_first_reads(const struct use *use) {
    for (int64_t i = 0; i < use->node->spec.input_count; i++) {
        struct label *label = use->inputs[i] ? use->inputs[i]->unread : NULL;
        if (!label || label->node) continue;
        label->node = use->node;
        label->position = use->scope->lowering->program->labels.count;
    }
}

static oph_error *lower_use(struct use *use) {
    struct scope *scope = use->scope;
    const oph_node *spec = &use->node->spec;
    TRY(lowering_spend(scope->lowering,
                       1 + spec->input_count + spec->output_count + spec->attribute_count));
    TRY(survey_callee(scope->lowering->survey, use->node, scope->imports, &use->callee));
    TRY(use_gather_attributes(use));
    use->placement = (struct placement){scope->default_device, *spec->device != '\0'};
    if (*spec->device)
        use->placement.device = map_get(&scope->lowering->survey->device_names, spec->device);
    use->inputs =
        ARENA_NEW(&scope->arena, struct variable *, spec->input_count + spec->output_count);
    NEED(use->inputs);
    use->outputs = use->inputs + spec->input_count;
    for (int64_t i = 0; i < spec->input_count; i++)
        TRY(scope_find(scope, spec->inputs[i], &use->inputs[i]));
    note_first_reads(use);
    if (use->callee->op) TRY(use_check_public(use));
    TRY(use->callee->function      ? lower_call(use)
        : use->callee->op          ? lower_op(use)
        : use->callee->is_gradient ? lower_gradient(use)
                                   : lower_control(use));
    for (int64_t i = 0; i < spec->output_count; i++) {
        if (!*spec->outputs[i]) continue;
        if (!use->outputs[i] && !scope->caller)
            return error_new(OPH_INVALID_ARGUMENT,
                             "its output \"%s\" is an argument that was left out",
                             spec->outputs[i]);
        TRY(scope_define(scope, spec->outputs[i], use->outputs[i]));
        TRY(scope_label(scope, spec->outputs[i], use->outputs[i], use->node));
    }
    return NULL;
}

static oph_error *lower_node(struct pass *pass, int64_t index) {
    const struct node *node = pass->graph->nodes.items[index];
    const oph_graph *model = pass->scope.lowering->program->graph;
    bool is_lone = model->is_lone_op && !pass->scope.depth;
    struct use use = {
        .scope = &pass->scope,
        .node = node,
        .location = {model->source, node->details.line, is_lone ? NULL : node_label(node),
                     node->spec.domain, node->spec.op, pass->scope.caller},
    };
    oph_error *error = lower_use(&use);
    if (!error && use.has_effect && pass->last_effect && pass->last_effect_index > index)
        error = error_new(
            OPH_INVALID_ARGUMENT,
            "it has an effect and is written before node \"%s\", which has one too but must run "
            "first; write the nodes in the order in which they run",
            node_label(pass->last_effect));
    if (use.has_effect) {
        pass->last_effect = node;
        pass->last_effect_index = index;
    }
    pass->error_has_location = error != NULL;
    return use.error_has_location ? error : location_error(&use.location, error);
}

/* ---- Graphs ---- */

static oph_error *define_inputs(struct scope *scope, const oph_graph *graph,
                                struct variable *const *inputs, int64_t input_count) {
    for (int64_t i = 0; i < graph->inputs.count; i++) {
        const struct declaration *declaration = &graph->inputs.items[i];
        struct variable *input = i < input_count ? inputs[i] : NULL;
        if (input && !*input->name) input->name = declaration->name;
        if (input) TRY(scope_refine(scope, input, declaration->name, declaration->type));
        TRY(scope_define(scope, declaration->name, input));
        if (!scope->nest || scope->nest->starts_block)
            TRY(scope_label(scope, declaration->name, input, NULL));
    }
    return NULL;
}

static oph_error *find_outputs(struct scope *scope, const oph_graph *graph,
                               variable_list *out_outputs) {
    for (int64_t i = 0; i < graph->outputs.count; i++) {
        const struct declaration *declaration = &graph->outputs.items[i];
        struct variable *output = NULL;
        oph_error *error = scope_find(scope, declaration->name, &output);
        if (error) return error_prefix(error, "the output ");
        if (output && !map_get(&scope->names, declaration->name))
            TRY(scope_refine(scope, output, declaration->name, declaration->type));
        NEED(LIST_APPEND(program_arena(scope), out_outputs, output));
    }
    return NULL;
}

static oph_error *lower_graph(struct pass *pass, struct variable *const *inputs,
                              int64_t input_count, variable_list *out_outputs) {
    struct scope *scope = &pass->scope;
    const oph_graph *graph = pass->graph;
    if (scope->depth > NESTING_LIMIT) return program_too_large();
    TRY(lowering_spend(scope->lowering, 1 + graph->inputs.count + graph->outputs.count +
                                            graph->initializers.count + graph->declared.count));
    TRY(define_inputs(scope, graph, inputs, input_count));
    TRY(scope_open(scope, graph));
    struct order order = {.arena = &scope->arena, .graph = graph, .defined = &scope->names};
    for (int64_t i = 0, index = 0; i < graph->nodes.count; i++) {
        TRY(order_next(&order, &index));
        TRY(lower_node(pass, index));
    }
    return find_outputs(scope, graph, out_outputs);
}

static oph_error *create_inputs(struct lowering *lowering) {
    struct program *program = lowering->program;
    for (int64_t i = 0; i < program->graph->inputs.count; i++) {
        struct variable *input =
            variable_create(program, &program->block, program->graph->inputs.items[i].name);
        NEED(input && LIST_APPEND(&program->arena, &program->block.inputs, input));
        input->origin = i + 1;
        if (lowering->handle_inputs[i])
            input->fact.type = type_of_handle(lowering->handle_inputs[i]);
    }
    return NULL;
}

oph_error *lower_model(struct lowering *lowering, oph_graph *graph) {
    struct program *program = lowering->program = host_allocate(graph->arena.host, sizeof *program);
    NEED(program);
    program->arena.host = graph->arena.host;
    program->graph = graph;
    NEED(arena_retain(&program->arena, &graph->owner));
    TRY(survey_hand_over(lowering->survey, program));
    int64_t nodes = graph->nodes.count;
    int64_t values = graph->inputs.count + graph->initializers.count + nodes;
    NEED(LIST_RESERVE(&program->arena, &program->block.operations, nodes) &&
         LIST_RESERVE(&program->arena, &program->block.labels, values) &&
         LIST_RESERVE(&program->arena, &program->labels, values));
    TRY(create_inputs(lowering));
    struct pass pass = {
        .scope = {.lowering = lowering,
                  .arena = {.host = graph->arena.host},
                  .block = &program->block,
                  .default_device = lowering->survey->default_device,
                  .imports = &graph->imports},
        .graph = graph,
    };
    oph_error *error = lower_graph(&pass, program->block.inputs.items, program->block.inputs.count,
                                   &program->block.outputs);
    program->names = pass.scope.names;
    arena_free(&pass.scope.arena);
    return pass.error_has_location ? error : graph_error(graph, error);
}
