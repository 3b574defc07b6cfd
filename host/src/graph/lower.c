/* Lowering: walking the model, its bodies and its functions, node by node. */
#include <inttypes.h>
#include <string.h>

#include "graph/lowering.h"
#include "graph/order.h"

enum {
    /* Calls and their arguments are counted too, so that no model takes long to refuse. */
    WORK_LIMIT = 16 * NODE_LIMIT,
    FIRST_FOLD_ALLOWANCE = 64 << 20,
};

/* One graph that is being lowered into a scope. */
struct pass {
    struct scope scope;
    const oph_graph *graph;
    const struct node *last_effect;
    int64_t last_effect_index;
    bool is_placed; /* as in struct use */
};

static oph_error *lower_graph(struct pass *pass, struct variable *const *inputs,
                              int64_t input_count, variable_list *out_outputs);

oph_error *graph_error(const oph_graph *graph, oph_error *error) {
    return error && graph->source ? error_prefix(error, "%s: ", graph->source) : error;
}

/* ---- Attributes ---- */

static int64_t find_argument(const struct scoped_attributes *arguments, const char *name) {
    for (int64_t i = 0; arguments && i < arguments->count; i++)
        if (strcmp(arguments->items[i]->name, name) == 0) return i;
    return -1;
}

static bool reserve_attributes(struct arena *arena, struct scoped_attributes *list,
                               int64_t capacity) {
    list->items = ARENA_NEW(arena, const oph_attribute *, capacity);
    list->scopes = ARENA_NEW(arena, struct scope *, capacity);
    return list->items && list->scopes;
}

static void add_attribute(struct scoped_attributes *list, const oph_attribute *attribute,
                          struct scope *scope) {
    list->items[list->count] = attribute;
    list->scopes[list->count++] = scope;
}

/* The node's own attributes, and those that it takes from the caller of its function. */
static oph_error *gather_attributes(struct use *use) {
    struct scope *scope = use->scope;
    const struct node *node = use->node;
    NEED(reserve_attributes(&scope->arena, &use->attributes,
                            node->spec.attribute_count + node->details.reference_count));
    for (int64_t i = 0; i < node->spec.attribute_count; i++)
        add_attribute(&use->attributes, node->spec.attributes[i], scope);
    for (int64_t i = 0; i < node->details.reference_count; i++) {
        const struct attribute_reference *reference = &node->details.references[i];
        if (!scope->caller)
            return error_new(OPH_INVALID_ARGUMENT,
                             "attribute \"%s\" refers to @%s, but the node is not in a function",
                             reference->name, reference->source);
        int64_t index = find_argument(scope->arguments, reference->source);
        if (index < 0) continue;
        oph_attribute *renamed = ARENA_NEW(program_arena(scope), oph_attribute, 1);
        NEED(renamed);
        *renamed = *scope->arguments->items[index];
        renamed->name = reference->name;
        add_attribute(&use->attributes, renamed, scope->arguments->scopes[index]);
    }
    return NULL;
}

static oph_error *match_attribute(const oph_attribute *attribute, const struct expected *expected,
                                  int count, int *out_index) {
    struct suggestion suggestion = {.wanted = attribute->name};
    for (int i = 0; i < count && expected[i].name; i++) {
        suggestion_offer(&suggestion, expected[i].name);
        if (strcmp(expected[i].name, attribute->name) != 0) continue;
        *out_index = i;
        if (attribute->kind == expected[i].kind) return NULL;
        return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" must be of kind %s, not %s",
                         attribute->name, attribute_kind_name(expected[i].kind),
                         attribute_kind_name(attribute->kind));
    }
    return error_new(OPH_INVALID_ARGUMENT, "no attribute \"%s\"%s", attribute->name,
                     suggestion_text(&suggestion, TEXT(128)));
}

oph_error *use_match_attributes(const struct use *use, const struct expected *expected, int count,
                                int64_t *out_indexes) {
    for (int i = 0; i < count; i++) out_indexes[i] = -1;
    for (int64_t i = 0; i < use->attributes.count; i++) {
        int index = 0;
        TRY(match_attribute(use->attributes.items[i], expected, count, &index));
        if (out_indexes[index] >= 0)
            return error_new(OPH_INVALID_ARGUMENT, "attribute \"%s\" is given twice",
                             expected[index].name);
        out_indexes[index] = i;
    }
    for (int i = 0; i < count; i++)
        if (expected[i].is_required && out_indexes[i] < 0)
            return error_new(OPH_INVALID_ARGUMENT, "the attribute \"%s\" (%s) is missing",
                             expected[i].name, attribute_kind_name(expected[i].kind));
    return NULL;
}

/* ---- Functions and bodies ---- */

static oph_error *bind_formals(struct use *use, struct scope *inner,
                               struct scoped_attributes *arguments) {
    const oph_graph *function = use->callee->function;
    NEED(reserve_attributes(&inner->arena, arguments,
                            function->formals.count + use->attributes.count));
    use->scope->lowering->work += (function->formals.count + 1) * (use->attributes.count + 1);
    for (int64_t i = 0; i < use->attributes.count; i++) {
        struct suggestion suggestion = {.wanted = use->attributes.items[i]->name};
        int64_t formal = function->formals.count - 1;
        while (formal >= 0 && strcmp(function->formals.items[formal].name, suggestion.wanted) != 0)
            suggestion_offer(&suggestion, function->formals.items[formal--].name);
        if (formal < 0)
            return error_new(OPH_INVALID_ARGUMENT, "the function has no attribute \"%s\"%s",
                             suggestion.wanted, suggestion_text(&suggestion, TEXT(128)));
        add_attribute(arguments, use->attributes.items[i], use->attributes.scopes[i]);
    }
    /* The caller's come first, so they are the ones found. */
    for (int64_t i = 0; i < function->formals.count; i++)
        if (function->formals.items[i].default_value)
            add_attribute(arguments, function->formals.items[i].default_value, inner);
    return NULL;
}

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
             arena_copy(program_arena(use->scope), &use->place, sizeof use->place));
    struct scoped_attributes *arguments =
        ARENA_NEW(&pass->scope.arena, struct scoped_attributes, 1);
    NEED(pass->scope.arguments = arguments);
    TRY(bind_formals(use, &pass->scope, arguments));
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
    use->is_placed = pass->is_placed;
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
    if (error && !pass.is_placed) error = error_prefix(error, "in \"%s\": ", body->name);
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
    TRY(survey_callee(scope->lowering->survey, use->node, scope->imports, &use->callee));
    TRY(gather_attributes(use));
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
        .place = {model->source, node->details.line, is_lone ? NULL : node_label(node),
                  node->spec.domain, node->spec.op, pass->scope.caller},
    };
    pass->scope.lowering->work += 1 + node->spec.input_count + node->spec.output_count;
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
    pass->is_placed = error != NULL;
    return use.is_placed ? error : place_error(&use.place, error);
}

/* ---- Graphs ---- */

static oph_error *lower_graph(struct pass *pass, struct variable *const *inputs,
                              int64_t input_count, variable_list *out_outputs) {
    struct scope *scope = &pass->scope;
    const oph_graph *graph = pass->graph;
    /* The survey has seen to both, unless a body is passed to a function that uses it often. */
    scope->lowering->work += 1 + graph->inputs.count + graph->outputs.count +
                             graph->initializers.count + graph->declared.count;
    if (scope->depth > NESTING_LIMIT || scope->lowering->work > WORK_LIMIT)
        return error_new(
            OPH_LIMIT_EXCEEDED,
            "with its functions expanded, the graph is past the limit of %d nodes or %d levels",
            NODE_LIMIT, NESTING_LIMIT);
    for (int64_t i = 0; i < graph->inputs.count; i++) {
        const struct declaration *declaration = &graph->inputs.items[i];
        struct variable *input = i < input_count ? inputs[i] : NULL;
        if (input && !*input->name) input->name = declaration->name;
        if (input) TRY(scope_refine(scope, input, declaration->name, declaration->type));
        TRY(scope_define(scope, declaration->name, input));
        if (!scope->nest || scope->nest->starts_block)
            TRY(scope_label(scope, declaration->name, input, NULL));
    }
    TRY(scope_open(scope, graph));
    struct order order = {.arena = &scope->arena, .graph = graph, .defined = &scope->names};
    for (int64_t i = 0, index = 0; i < graph->nodes.count; i++) {
        TRY(order_next(&order, &index));
        TRY(lower_node(pass, index));
    }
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

static oph_error *create_inputs(struct lowering *lowering) {
    struct program *program = lowering->program;
    for (int64_t i = 0; i < program->graph->inputs.count; i++) {
        struct variable *input =
            variable_create(program, &program->block, program->graph->inputs.items[i].name);
        NEED(input && LIST_APPEND(&program->arena, &program->block.inputs, input));
        input->origin = i + 1;
        if (lowering->handle_inputs[i])
            input->fact.type =
                (oph_type){sizeof(oph_type), OPH_HANDLE, 0, NULL, NULL, lowering->handle_inputs[i]};
    }
    return NULL;
}

static oph_error *lower_model(struct lowering *lowering, oph_graph *graph) {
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
    return pass.is_placed ? error : graph_error(graph, error);
}

static oph_error *lower_until_settled(struct survey *survey, oph_graph *graph,
                                      struct program **out_program) {
    const char **handle_inputs = ARENA_NEW(&survey->arena, const char *, graph->inputs.count);
    NEED(handle_inputs);
    /* Each pass can follow a handle back through one more If or loop. */
    for (int pass = 0; pass <= NESTING_LIMIT; pass++) {
        struct lowering lowering = {
            .survey = survey,
            .workspace = WORKSPACE(graph->arena.host),
            .fold_allowance = FIRST_FOLD_ALLOWANCE,
            .handle_inputs = handle_inputs,
        };
        oph_error *error = lower_model(&lowering, graph);
        workspace_free(lowering.workspace);
        if (!error && !lowering.found_handle) {
            *out_program = lowering.program;
            return NULL;
        }
        program_free(lowering.program);
        if (!lowering.found_handle || oph_error_code(error) == OPH_OUT_OF_MEMORY) return error;
        oph_error_release(error);
    }
    return graph_error(
        graph,
        error_new(
            OPH_LIMIT_EXCEEDED,
            "handles that are fed pass through a longer chain of choices than the limit of %d",
            NESTING_LIMIT));
}

oph_error *program_create(oph_graph *graph, const char *device, struct program **out_program) {
    graph->frozen = true;
    struct survey survey = {0};
    oph_error *error = graph_error(graph, survey_run(&survey, graph, device));
    if (!error) error = lower_until_settled(&survey, graph, out_program);
    arena_free(&survey.arena);
    return error;
}

void program_free(struct program *program) {
    if (!program) return;
    arena_free(&program->arena);
    host_free(program);
}

oph_error *program_find(const struct program *program, const char *name,
                        struct variable **out_variable) {
    if ((*out_variable = name ? map_get(&program->names, name) : NULL)) return NULL;
    struct suggestion suggestion = {.wanted = name ? name : ""};
    for (int64_t i = 0; i < program->names.count; i++)
        suggestion_offer(&suggestion, program->names.entries[i].key);
    return graph_error(program->graph,
                       error_new(OPH_NOT_FOUND, "no value \"%s\"%s", suggestion.wanted,
                                 suggestion_text(&suggestion, TEXT(128))));
}
