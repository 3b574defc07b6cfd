/* Lowering a node whose op is a plugin's. */
#include <inttypes.h>
#include <string.h>

#include "compile/lowering.h"

struct operation *operation_create(const struct use *use, int64_t input_count,
                                   int64_t output_count) {
    struct arena *arena = program_arena(use->scope);
    struct operation *operation = ARENA_NEW(arena, struct operation, 1);
    struct variable **arguments = ARENA_NEW(arena, struct variable *, input_count + output_count);
    if (!operation || !arguments) return NULL;
    *operation = (struct operation){
        .kind = use->callee->kind,
        .site = {.location = use->location,
                 .input_count = input_count,
                 .output_count = output_count},
        .inputs = arguments,
        .outputs = arguments + input_count,
        .state_index = -1,
    };
    for (int64_t i = 0; i < use->node->spec.input_count; i++) operation->inputs[i] = use->inputs[i];
    return operation;
}

static const char *output_name(const struct use *use, int64_t output) {
    return output < use->node->spec.output_count ? use->node->spec.outputs[output] : "";
}

oph_error *operation_add_output(struct operation *operation, struct use *use, int64_t output,
                                const oph_type *type) {
    struct program *program = use->scope->lowering->program;
    struct variable *variable =
        variable_create(program, use->scope->block, output_name(use, output));
    NEED(operation->outputs[output] = variable);
    variable->producer = operation;
    if (output < use->node->spec.output_count) use->outputs[output] = variable;
    return variable_set_type(program, variable, type);
}

oph_error *block_append(struct program *program, struct block *block, struct operation *operation) {
    if (++program->operation_count > NODE_LIMIT) return program_too_large();
    for (int i = 0; i < 2 && operation->bodies[i]; i++) {
        operation->has_effect |= operation->bodies[i]->has_effect;
        block->is_serial |= operation->bodies[i]->is_serial;
    }
    block->has_effect |= operation->has_effect;
    /* Streams belong to the thread that runs the graph. */
    block->is_serial |= operation->has_effect || operation->site.device ||
                        (operation->site.op && op_is_serial(operation->site.op));
    NEED(LIST_APPEND(&program->arena, &block->operations, operation));
    return NULL;
}

/* The variable changes at once, so that this pass can go on to find others. */
void notice_handle(struct lowering *lowering, struct variable *variable,
                   const char *resource_type) {
    oph_type *type = &variable->fact.type;
    if (!resource_type || !variable->origin || type->dtype != OPH_INT64 || type->rank > 0) return;
    const char **noted = &lowering->handle_inputs[variable->origin - 1];
    lowering->found_handle |= !*noted;
    if (!*noted) *noted = resource_type;
    *type = type_of_handle(*noted);
}

static oph_error *keep_values(struct program *program, struct variable *variable,
                              const struct fact *fact) {
    const oph_type *type = &fact->type;
    if (!fact->values || !dtype_can_hold_shape(type->dtype) || !shape_is_known(type) ||
        oph_count(&(oph_tensor){.rank = type->rank, .shape = type->dims}) != fact->value_count)
        return NULL;
    variable->fact.value_count = fact->value_count;
    NEED(variable->fact.values = arena_copy(&program->arena, fact->values,
                                            (size_t)fact->value_count * sizeof(oph_dim)));
    return NULL;
}

/* Readies the inference of an operation's outputs; the caller then says which are present. */
static oph_error *start_inferring(struct lowering *lowering, const struct operation *operation,
                                  struct call *call, struct inferring *inferring) {
    const struct site *site = &operation->site;
    *call = call_for(site, lowering->workspace);
    TRY(inferring_start(inferring, call, &lowering->program->symbols));
    for (int64_t i = 0; i < site->input_count; i++) {
        if (!operation->inputs[i]) continue;
        notice_handle(lowering, operation->inputs[i],
                      argument_at(&site->op->signature.inputs, i)->info.resource_type);
        inferring->inputs[i] = &operation->inputs[i]->fact;
    }
    return NULL;
}

static oph_error *infer_outputs(struct operation *operation, struct use *use,
                                oph_dtype *out_dtype) {
    struct lowering *lowering = use->scope->lowering;
    const struct site *site = &operation->site;
    struct call call;
    struct inferring inferring;
    TRY(start_inferring(lowering, operation, &call, &inferring));
    for (int64_t i = 0; i < site->output_count; i++)
        if (*output_name(use, i) ||
            !argument_has(argument_at(&site->op->signature.outputs, i), OPH_ARGUMENT_OPTIONAL))
            TRY(inferring_want(&inferring, &call, i));
    TRY(inferring_run(&inferring, &call));
    for (int64_t i = 0; i < site->output_count; i++) {
        if (!inferring.outputs[i]) continue;
        TRY(operation_add_output(operation, use, i, &inferring.outputs[i]->fact.type));
        TRY(keep_values(lowering->program, operation->outputs[i], &inferring.outputs[i]->fact));
    }
    *out_dtype = inferring_dtype(&inferring, site);
    return NULL;
}

oph_error *operation_want_output(struct lowering *lowering, struct block *block,
                                 struct operation *operation, int64_t output) {
    struct call call;
    struct inferring inferring;
    TRY(start_inferring(lowering, operation, &call, &inferring));
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (i == output || operation->outputs[i]) TRY(inferring_want(&inferring, &call, i));
    TRY(inferring_run(&inferring, &call));
    const char *name = argument_at(&operation->site.op->signature.outputs, output)->info.name;
    struct variable *variable = operation->outputs[output] =
        variable_create(lowering->program, block, name);
    NEED(variable);
    const oph_type *type = &inferring.outputs[output]->fact.type;
    variable->producer = operation;
    if (dtype_is_plain(type->dtype)) variable->device = operation->site.device;
    return variable_set_type(lowering->program, variable, type);
}

static bool has_work_left(const struct operation *operation) {
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i] && operation->outputs[i]->producer) return true;
    return operation->has_effect;
}

/* Lists the files that the node names, and follows the model's redirections. */
static oph_error *follow_paths(struct use *use, const struct site *site) {
    struct program *program = use->scope->lowering->program;
    for (int64_t i = 0; i < use->attributes.count; i++) {
        const oph_attribute *given = use->attributes.items[i];
        int64_t index = signature_find_attribute(&site->op->signature, given->name);
        if (index < 0) continue; /* a note, which binding ignored */
        /* Binding gave the site a copy of its own of each path. */
        oph_attribute *bound = (oph_attribute *)site->attributes[index];
        if (bound->kind != OPH_ATTRIBUTE_PATH || !given->strings[0].length) continue;
        const char *written = arena_string(&program->arena, given->strings[0].data);
        NEED(written && LIST_APPEND(&program->arena, &program->paths, written));
        const char *target = map_get(&program->graph->redirects, written);
        if (!target) continue;
        oph_string *path = ARENA_NEW(&program->arena, oph_string, 1);
        NEED(bound->strings = path);
        *path = (oph_string){target, (int64_t)strlen(target)};
    }
    return NULL;
}

static oph_error *bind_site(struct use *use, struct site *site) {
    struct arena *arena = program_arena(use->scope);
    *site = (struct site){
        .location = use->location, .op = use->callee->op, .kernels = use->callee->kernels};
    TRY(site_bind_counts(site, use->node->spec.input_count, use->node->spec.output_count));
    TRY(site_bind_attributes(site, arena, use->attributes.items, use->attributes.count,
                             use->scope->lowering->program->graph->folder));
    return follow_paths(use, site);
}

oph_error *use_check_public(const struct use *use) {
    const oph_graph *model = use->scope->lowering->program->graph;
    const struct op *op = use->callee->op;
    if (!model->source && !model->ir_version) return NULL;
    if (*op->info.name == '_' && strcmp(op->info.domain, "ophost.grad") == 0)
        return error_new(OPH_UNSUPPORTED, "the op is internal to std.so; use a Gradient node");
    for (int64_t i = 0; !*op->info.domain && i < op->signature.outputs.count; i++)
        if (*op->signature.outputs.items[i].info.name == '_' && *output_name(use, i))
            return error_new(OPH_INVALID_ARGUMENT,
                             "it names the output \"%s\", but ONNX gives the op only %" PRId64,
                             output_name(use, i), i);
    return NULL;
}

oph_error *lower_op(struct use *use) {
    struct program *program = use->scope->lowering->program;
    const struct op *op = use->callee->op;
    struct site site;
    TRY(bind_site(use, &site));
    struct operation *operation = operation_create(use, site.input_count, site.output_count);
    NEED(operation);
    operation->site = site;
    operation->has_effect = op_has(op, OPH_OP_EFFECT);

    oph_dtype dtype = OPH_DTYPE_UNKNOWN;
    TRY(infer_outputs(operation, use, &dtype));

    if (op_has(op, OPH_OP_ALIASES_INPUT))
        operation->outputs[0]->origin = operation->inputs[0]->origin;
    TRY(fold_operation(use->scope->lowering, operation, dtype));
    if (!has_work_left(operation)) return NULL;
    TRY(place_operation(operation, use, dtype));

    if (op_has(op, OPH_OP_HAS_STATE | OPH_OP_LOADS_RESOURCE)) {
        operation->state_index = program->stateful.count;
        NEED(LIST_APPEND(&program->arena, &program->stateful, operation));
    }
    use->has_effect |= operation->has_effect;
    return block_append(program, use->scope->block, operation);
}
