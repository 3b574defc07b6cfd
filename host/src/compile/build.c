/* Making and changing the parts of a program. */
#include "compile/build.h"

#include <assert.h>
#include <string.h>

/* ---- Variables ---- */

bool types_equal(const oph_type *a, const oph_type *b) {
    return a->dtype == b->dtype && a->resource_type == b->resource_type && a->rank == b->rank &&
           (a->rank <= 0 || memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0);
}

struct variable *variable_create(struct program *program, struct block *block, const char *name) {
    struct variable *variable = ARENA_NEW(&program->arena, struct variable, 1);
    if (!variable || !LIST_APPEND(&program->arena, &program->variables, variable)) return NULL;
    variable->fact.type = type_make(OPH_DTYPE_UNKNOWN, OPH_RANK_UNKNOWN, NULL);
    variable->name = name;
    variable->block = block;
    variable->id = program->variables.count - 1;
    return variable;
}

oph_error *variable_create_like(struct program *program, struct block *block,
                                const struct variable *like, const oph_dim *length,
                                struct variable **out_variable) {
    oph_type type = like->fact.type;
    oph_dim dims[OPH_MAX_RANK];
    if (length) TRY(stack_check_item(like->name, type.dtype, type.rank));
    if (length && type.rank >= 0) type = type_with_axis(type, 0, *length, dims);
    NEED(*out_variable = variable_create(program, block, like->name));
    (*out_variable)->relies_on_declaration = like->relies_on_declaration;
    return variable_set_type(program, *out_variable, &type);
}

oph_error *variable_set_type(struct program *program, struct variable *variable,
                             const oph_type *type) {
    assert(!variable->constant);
    oph_dim *dims = ARENA_NEW(&program->arena, oph_dim, type->rank > 0 ? type->rank : 0);
    NEED(dims);
    for (int32_t i = 0; i < type->rank; i++) dims[i] = type->dims[i];
    variable->fact.type =
        (oph_type){sizeof(oph_type), type->dtype, type->rank, dims, NULL, type->resource_type};
    if (type->rank <= 0) return NULL;
    /* Shape functions multiply the known sizes, so their product must not overflow. */
    int64_t sizes[OPH_MAX_RANK];
    for (int32_t i = 0; i < type->rank; i++) sizes[i] = dims[i] < 0 ? 0 : dims[i];
    size_t bytes = 0;
    oph_error *error =
        shape_bytes(type->dtype ? type->dtype : OPH_UINT8, type->rank, sizes, &bytes);
    if (error) variable->fact.type.rank = OPH_RANK_UNKNOWN;
    return error;
}

oph_error *variable_set_constant(struct program *program, struct variable *variable,
                                 oph_value *value) {
    NEED(arena_retain(&program->arena, &value->owner));
    variable->fact = (struct fact){.type = type_of(&value->tensor), .constant = &value->tensor};
    variable->constant = value;
    variable->folded_from = variable->producer;
    variable->producer = NULL;
    variable->relies_on_declaration = false;
    return NULL;
}

void variable_copy_fact(struct variable *variable, const struct variable *source) {
    variable->fact = source->fact;
    variable->constant = source->constant;
    variable->relies_on_declaration = source->relies_on_declaration;
}

bool variable_may_be_float(const struct variable *variable) {
    return !variable->fact.type.dtype || dtype_is_float(variable->fact.type.dtype);
}

oph_error *variable_capture(struct capturer *capturer, struct block *block,
                            struct variable **variable) {
    if ((*variable)->block == block) return NULL;
    assert(block->parent);
    TRY(variable_capture(capturer, block->parent, variable));
    struct program *program = capturer->program;
    struct variable *outer = *variable;
    NEED(LIST_RESERVE(capturer->scratch, &capturer->latest, outer->id + 1));
    struct variable **inner = &capturer->latest.items[outer->id];
    if (!*inner || (*inner)->block != block) {
        NEED((*inner = variable_create(program, block, outer->name)) &&
             LIST_APPEND(&program->arena, &block->captures, *inner));
        (*inner)->outer = outer;
        variable_copy_fact(*inner, outer);
    }
    *variable = *inner;
    return NULL;
}

/* ---- Blocks and operations ---- */

struct block *block_create(struct program *program, struct block *parent) {
    struct block *block = ARENA_NEW(&program->arena, struct block, 1);
    if (block) *block = (struct block){.parent = parent, .id = program->block_count++};
    return block;
}

struct variable *block_add_input(struct program *program, struct block *block, const char *name) {
    struct variable *input = variable_create(program, block, name);
    return input && LIST_APPEND(&program->arena, &block->inputs, input) ? input : NULL;
}

oph_error *block_add_operation(struct program *program, struct block *block,
                               enum operation_kind kind, const struct site *site,
                               struct operation **out_operation) {
    if (program->operation_count == NODE_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED,
                         "with its functions and gradients expanded, the graph is past the limit "
                         "of %d nodes",
                         NODE_LIMIT);
    struct operation *operation = ARENA_NEW(&program->arena, struct operation, 1);
    struct variable **arguments =
        ARENA_NEW(&program->arena, struct variable *, site->input_count + site->output_count);
    NEED(operation && arguments && LIST_APPEND(&program->arena, &block->operations, operation));
    *operation = (struct operation){
        .kind = kind,
        .has_effect = site->op && op_has(site->op, OPH_OP_EFFECT),
        .site = *site,
        .inputs = arguments,
        .outputs = arguments + site->input_count,
        .id = program->operation_count++,
        .state_index = -1,
    };
    *out_operation = operation;
    return NULL;
}

oph_error *operation_add_output(struct program *program, struct block *block,
                                struct operation *operation, int64_t output, const char *name) {
    assert(output < operation->site.output_count && !operation->outputs[output]);
    NEED(operation->outputs[output] = variable_create(program, block, name));
    operation->outputs[output]->producer = operation;
    return NULL;
}

oph_error *block_add_op(struct program *program, struct block *block, const struct op_use *use,
                        struct operation **out_operation) {
    struct site site = {.location = use->location, .op = use->op, .kernels = use->kernels};
    TRY(site_bind_counts(&site, use->input_count, use->output_count));
    TRY(site_bind_attributes(&site, &program->arena, use->attributes, use->attribute_count,
                             program->graph->folder));
    TRY(block_add_operation(program, block, OPERATION_OP, &site, out_operation));
    struct operation *operation = *out_operation;
    operation->wanted_device = use->wanted_device;
    for (int64_t i = 0; i < use->input_count; i++) operation->inputs[i] = use->inputs[i];
    for (int64_t i = 0; i < site.output_count; i++) {
        const char *name = i < use->output_count ? use->output_names[i] : "";
        if (*name ||
            !argument_has(argument_at(&use->op->signature.outputs, i), OPH_ARGUMENT_OPTIONAL))
            TRY(operation_add_output(program, block, operation, i, name));
    }
    return NULL;
}

oph_error *operation_infer_types(const struct operation *operation, struct call *call,
                                 const symbol_list *symbols, struct inferring *out_inferring) {
    TRY(inferring_start(out_inferring, call, symbols));
    for (int64_t i = 0; i < operation->site.input_count; i++)
        if (operation->inputs[i]) out_inferring->inputs[i] = &operation->inputs[i]->fact;
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i]) TRY(inferring_want(out_inferring, call, i));
    return inferring_run(out_inferring, call);
}

bool operation_has_open_dtype(const struct operation *operation) {
    for (int64_t i = 0; i < operation->site.input_count; i++)
        if (operation->inputs[i] && !operation->inputs[i]->fact.type.dtype) return true;
    return false;
}

bool operation_is_spent(const struct operation *operation) {
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i] && !operation->outputs[i]->constant) return false;
    return operation->kind == OPERATION_OP && !operation->has_effect;
}

struct block *operation_certain_branch(const struct operation *operation) {
    if (operation->kind != OPERATION_IF) return NULL;
    const oph_tensor *condition = operation->inputs[0]->fact.constant;
    if (!condition || condition->dtype != OPH_BOOL || oph_count(condition) != 1) return NULL;
    return operation->bodies[!oph_u8(condition)[0]];
}

bool op_name_is_internal(const struct op *op, const char *name) {
    static const char own[] = "ophost.";
    const char *domain = op->info.domain;
    return *name == '_' && (!*domain || strncmp(domain, own, sizeof own - 1) == 0);
}

enum cast_kind cast_kind_of(const char *domain, const char *op) {
    return *domain                   ? NOT_A_CAST
           : !strcmp(op, "Cast")     ? CAST
           : !strcmp(op, "CastLike") ? CAST_LIKE
           : !strcmp(op, "Identity") ? IDENTITY
                                     : NOT_A_CAST;
}
