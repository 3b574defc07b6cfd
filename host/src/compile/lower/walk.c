/* The lowering pass: walking the model, its bodies and its functions, node by node. */
#include <inttypes.h>

#include "compile/lower/lowering.h"
#include "graph/order.h"

static oph_error *left_out_error(const char *output) {
    return error_new(OPH_INVALID_ARGUMENT, "its output \"%s\" is an argument that was left out",
                     output);
}

/* ---- Functions and bodies ---- */

static struct scope inner_scope(const struct use *use, const oph_graph *graph,
                                struct block *block) {
    const struct scope *outer = use->scope;
    return (struct scope){.lowering = outer->lowering,
                          .arena = {.host = outer->arena.host},
                          .graph = graph,
                          .block = block,
                          .depth = outer->depth + 1,
                          .default_device = use->device};
}

static oph_error *leave_scope(struct use *use, struct scope *inner, oph_error *error) {
    use->has_effect |= inner->last_effect != NULL;
    arena_free(&inner->arena);
    return error;
}

/* NULL if out of memory. */
static struct call_path *extend_call_path(const struct use *use, bool starts_block,
                                          const char *branch) {
    const struct call_path *parent = use->scope->call_path;
    struct call_path path = {parent, use->node, branch, starts_block,
                             (parent && parent->repeats) || (starts_block && !branch)};
    return arena_copy(&scope_program(use->scope)->arena, &path, sizeof path);
}

static oph_error *check_call(const oph_node *spec, const oph_graph *function) {
    if (spec->input_count <= function->inputs.count &&
        spec->output_count <= function->outputs.count)
        return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "the node has %" PRId64 " input%s and %" PRId64
                     " output%s, but the function has %" PRId64 " and %" PRId64,
                     spec->input_count, plural(spec->input_count), spec->output_count,
                     plural(spec->output_count), function->inputs.count, function->outputs.count);
}

static oph_error *expand_function(struct use *use, struct scope *inner) {
    const oph_node *spec = &use->node->spec;
    TRY(check_call(spec, inner->graph));
    struct function_call *call = ARENA_NEW(&inner->arena, struct function_call, 1);
    NEED(inner->call = call);
    call->scope = inner;
    inner->imports = &inner->graph->imports;
    NEED((inner->call_path = extend_call_path(use, false, NULL)) &&
         (call->location =
              arena_copy(&scope_program(inner)->arena, &use->location, sizeof use->location)));
    TRY(use_bind_formals(use, call));
    variable_list outputs = {0};
    TRY(lower_graph(inner, use->inputs, spec->input_count, &outputs));
    for (int64_t i = 0; i < spec->output_count && i < outputs.count; i++)
        use->outputs[i] = outputs.items[i];
    return NULL;
}

static oph_error *lower_call(struct use *use) {
    struct scope inner = inner_scope(use, use->callee->function, use->scope->block);
    return leave_scope(use, &inner, expand_function(use, &inner));
}

static oph_error *fill_body(struct scope *inner, int64_t input_count) {
    struct block *body = inner->block;
    for (int64_t i = 0; i < input_count; i++) NEED(block_add_input(scope_program(inner), body, ""));
    variable_list outputs = {0};
    TRY(lower_graph(inner, body->inputs.items, input_count, &outputs));
    for (int64_t i = 0; i < outputs.count; i++)
        if (!outputs.items[i]) return left_out_error(inner->graph->outputs.items[i].name);
    body->outputs = outputs;
    return NULL;
}

oph_error *lower_body(struct use *use, int64_t attribute, struct block *parent, int64_t input_count,
                      struct block **out_body) {
    const char *name = use->attributes.items[attribute]->name;
    const oph_graph *graph = use->attributes.items[attribute]->graph;
    struct block *body = *out_body = block_create(scope_program(use->scope), parent);
    NEED(body && (body->call_path = extend_call_path(
                      use, true, use->callee->kind == OPERATION_IF ? name : NULL)));
    if (graph->inputs.count != input_count)
        return error_new(OPH_INVALID_ARGUMENT,
                         "\"%s\" has %" PRId64 " input%s, but the node gives it %" PRId64, name,
                         graph->inputs.count, plural(graph->inputs.count), input_count);
    struct scope inner = inner_scope(use, graph, body);
    inner.parent = use->attributes.scopes[attribute];
    inner.imports = inner.parent->imports;
    inner.call = inner.parent->call;
    inner.call_path = body->call_path;
    oph_error *error = fill_body(&inner, input_count);
    if (!inner.lowering->error_has_location) error = error_prefix(error, "in \"%s\": ", name);
    return leave_scope(use, &inner, error);
}

/* ---- Nodes ---- */

/* A weight belongs, in the order of computation, just before the first node that reads it. */
static void note_read(const struct use *use, const struct variable *variable) {
    while (variable && variable->outer) variable = variable->outer;
    struct label *label = variable ? variable->labels : NULL;
    if (!label || !label->is_initializer || label->node) return;
    label->node = use->node;
    label->position = scope_program(use->scope)->labels.count;
}

static oph_error *find_inputs(struct use *use) {
    const oph_node *spec = &use->node->spec;
    use->inputs =
        ARENA_NEW(&use->scope->arena, struct variable *, spec->input_count + spec->output_count);
    NEED(use->inputs);
    use->outputs = use->inputs + spec->input_count;
    for (int64_t i = 0; i < spec->input_count; i++) {
        TRY(scope_find(use->scope, spec->inputs[i], &use->inputs[i]));
        note_read(use, use->inputs[i]);
    }
    return NULL;
}

static oph_error *define_outputs(const struct use *use) {
    const oph_node *spec = &use->node->spec;
    for (int64_t i = 0; i < spec->output_count; i++) {
        if (!*spec->outputs[i]) continue;
        if (!use->outputs[i] && !use->scope->call) return left_out_error(spec->outputs[i]);
        scope_take_result(use->scope, spec->outputs[i], &use->outputs[i]);
        TRY(scope_define(use->scope, spec->outputs[i], use->outputs[i]));
        TRY(scope_label(use->scope, spec->outputs[i], use->outputs[i], use->node));
    }
    return NULL;
}

static oph_error *lower_use(struct use *use) {
    static oph_error *(*const by_kind[])(struct use * use) = {
        [OPERATION_OP] = lower_op,
        [OPERATION_IF] = lower_if,
        [OPERATION_LOOP] = lower_loop,
        [OPERATION_SCAN] = lower_scan,
        [OPERATION_GRADIENT] = lower_gradient,
    };
    struct compiler *compiler = use->scope->lowering->compiler;
    const struct node *node = use->node;
    TRY(compiler_spend(compiler, 1 + node->spec.input_count + node->spec.output_count +
                                     node->spec.attribute_count + node->details.reference_count +
                                     node->outer_names.count));
    use->device = *node->spec.device ? map_get(&compiler->survey.devices, node->spec.device)
                                     : use->scope->default_device;
    TRY(use_gather_attributes(use));
    TRY(find_inputs(use));
    TRY(use->callee->function ? lower_call(use) : by_kind[use->callee->kind](use));
    return define_outputs(use);
}

static oph_error *note_effect(struct scope *scope, int64_t index) {
    if (scope->last_effect && scope->last_effect_index > index)
        return error_new(
            OPH_INVALID_ARGUMENT,
            "it has an effect and is written before node \"%s\", which has one too but must run "
            "first; write the nodes in the order in which they run",
            node_label(scope->last_effect));
    scope->last_effect = scope->graph->nodes.items[index];
    scope->last_effect_index = index;
    return NULL;
}

oph_error *use_locate_error(const struct use *use, oph_error *error) {
    struct lowering *lowering = use->scope->lowering;
    if (!error || lowering->error_has_location) return error;
    lowering->error_has_location = true;
    return location_error(&use->location, error);
}

static oph_error *lower_node(struct scope *scope, int64_t index, const struct callee *callee) {
    const struct node *node = scope->graph->nodes.items[index];
    const oph_graph *model = scope_program(scope)->graph;
    bool is_lone = model->is_lone_op && !scope->depth;
    struct use use = {
        .scope = scope,
        .node = node,
        .callee = callee,
        .location = {.file = model->source,
                     .line = node->details.line,
                     .node = is_lone ? NULL : node_label(node),
                     .domain = node->spec.domain,
                     .op = node->spec.op,
                     .caller = scope->call ? scope->call->location : NULL},
    };
    if (scope_is_in_definition(scope)) use.location.line = scope->call->location->line;
    oph_error *error = lower_use(&use);
    if (!error && use.has_effect) error = note_effect(scope, index);
    return use_locate_error(&use, error);
}

/* ---- Graphs ---- */

static oph_error *define_inputs(struct scope *scope, struct variable *const *inputs,
                                int64_t input_count) {
    for (int64_t i = 0; i < scope->graph->inputs.count; i++) {
        const struct declaration *declaration = &scope->graph->inputs.items[i];
        struct variable *input = i < input_count ? inputs[i] : NULL;
        if (input && !*input->name) input->name = declaration->name;
        TRY(scope->depth ? scope_declare(scope, declaration, input)
                         : declare_model_input(scope->lowering, input, declaration->type));
        TRY(scope_define(scope, declaration->name, input));
        if (!scope->call_path || scope->call_path->starts_block)
            TRY(scope_label(scope, declaration->name, input, NULL));
    }
    return NULL;
}

static oph_error *find_outputs(struct scope *scope, variable_list *out_outputs) {
    for (int64_t i = 0; i < scope->graph->outputs.count; i++) {
        const struct declaration *declaration = &scope->graph->outputs.items[i];
        struct variable *output = NULL;
        oph_error *error = scope_find(scope, declaration->name, &output);
        if (error) return error_prefix(error, "the output ");
        TRY(scope_declare(scope, declaration, output));
        NEED(LIST_APPEND(&scope_program(scope)->arena, out_outputs, output));
    }
    return NULL;
}

oph_error *lower_graph(struct scope *scope, struct variable *const *inputs, int64_t input_count,
                       variable_list *out_outputs) {
    struct compiler *compiler = scope->lowering->compiler;
    const oph_graph *graph = scope->graph;
    TRY(graph_check_supported(graph));
    /* The survey does not follow a body into the function that it is passed to. */
    if (scope->depth > NESTING_LIMIT) return nesting_error();
    TRY(compiler_spend(compiler, 1 + graph->inputs.count + graph->outputs.count +
                                     graph->initializers.count + graph->declared.count));
    TRY(define_inputs(scope, inputs, input_count));
    TRY(scope_define_initializers(scope));
    const struct callee *const *callees =
        survey_find_graph(&compiler->survey, graph, scope->imports)->callees;
    struct order order = {.arena = &scope->arena, .graph = graph, .defined = &scope->names};
    for (int64_t i = 0, index = 0; i < graph->nodes.count; i++) {
        TRY(order_next(&order, &index));
        TRY(lower_node(scope, index, callees[index]));
    }
    for (int64_t i = 0; i < graph->declared.count; i++)
        TRY(scope_declare(scope, &graph->declared.items[i],
                          scope_own_variable(scope, graph->declared.items[i].name)));
    return find_outputs(scope, out_outputs);
}

oph_error *lower(struct compiler *compiler, struct arena *scratch) {
    struct program *program = compiler->program;
    const oph_graph *model = program->graph;
    struct block *block = &program->block;
    int64_t values = model->inputs.count + model->initializers.count + model->nodes.count;
    NEED(LIST_RESERVE(&program->arena, &block->operations, model->nodes.count) &&
         LIST_RESERVE(&program->arena, &program->variables, values) &&
         LIST_RESERVE(&program->arena, &program->labels, values));
    for (int64_t i = 0; i < model->inputs.count; i++) NEED(block_add_input(program, block, ""));
    struct lowering lowering = {.compiler = compiler, .program = program, .scratch = scratch};
    struct scope scope = {.lowering = &lowering,
                          .arena = {.host = scratch->host},
                          .graph = model,
                          .block = block,
                          .default_device = compiler->survey.default_device,
                          .imports = &model->imports};
    oph_error *error =
        lower_graph(&scope, block->inputs.items, block->inputs.count, &block->outputs);
    program->names = scope.names;
    arena_free(&scope.arena);
    return lowering.error_has_location ? error : graph_error(model, error);
}
