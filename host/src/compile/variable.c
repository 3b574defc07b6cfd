/* Variables. */
#include "compile/lowering.h"

struct variable *variable_create(struct program *program, struct block *block, const char *name) {
    struct variable *variable = ARENA_NEW(&program->arena, struct variable, 1);
    if (!variable) return NULL;
    variable->fact.type = (oph_type){.size = sizeof(oph_type), .rank = OPH_RANK_UNKNOWN};
    variable->name = name;
    variable->block = block;
    variable->index = block->variable_count++;
    return variable;
}

oph_error *variable_set_type(struct program *program, struct variable *variable,
                             const oph_type *type) {
    oph_dim *dims = ARENA_NEW(&program->arena, oph_dim, type->rank > 0 ? type->rank : 0);
    NEED(dims);
    for (int32_t i = 0; i < type->rank; i++) dims[i] = type->dims[i];
    variable->fact.type =
        (oph_type){sizeof(oph_type), type->dtype, type->rank, dims, NULL, type->resource_type};
    /* Shape functions multiply what is known, so that much must not overflow. */
    int64_t sizes[OPH_MAX_RANK];
    for (int32_t i = 0; i < type->rank; i++) sizes[i] = dims[i] < 0 ? 0 : dims[i];
    size_t bytes = 0;
    return type->rank > 0
               ? shape_bytes(type->dtype ? type->dtype : OPH_UINT8, type->rank, sizes, &bytes)
               : NULL;
}

oph_error *variable_set_constant(struct program *program, struct variable *variable,
                                 oph_value *value) {
    NEED(arena_retain(&program->arena, &value->owner));
    variable->fact = (struct fact){.type = type_of(&value->tensor), .constant = &value->tensor};
    variable->constant = value;
    variable->producer = NULL;
    return NULL;
}

oph_error *variable_capture(struct program *program, struct block *block,
                            struct variable **variable) {
    if ((*variable)->block == block) return NULL;
    TRY(variable_capture(program, block->parent, variable));
    struct variable *outer = *variable;
    if (!outer->inner || outer->inner->block != block) {
        struct variable *inner = variable_create(program, block, outer->name);
        NEED(inner);
        inner->fact = outer->fact;
        inner->origin = outer->origin;
        inner->unread = outer->unread;
        inner->constant = outer->constant;
        if (!inner->constant) {
            inner->outer = outer;
            NEED(LIST_APPEND(&program->arena, &block->captures, inner));
        }
        outer->inner = inner;
    }
    *variable = outer->inner;
    return NULL;
}

oph_error *variable_create_like(struct program *program, struct block *block,
                                const struct variable *like, const oph_dim *length,
                                struct variable **out_variable) {
    oph_type type = like->fact.type;
    oph_dim dims[OPH_MAX_RANK];
    if (length) TRY(stack_check_item(like->name, type.dtype, type.rank));
    if (length && type.rank >= 0) type = type_with_axis(type, 0, *length, dims);
    NEED(*out_variable = variable_create(program, block, like->name));
    return variable_set_type(program, *out_variable, &type);
}
