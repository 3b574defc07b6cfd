/* Reading what a graph declares: the names of dimensions become symbols. */
#include <string.h>

#include "compile/lower/lowering.h"

/* Exporters write "?", "-1", "None" or "unk" on axes that have nothing to do with each other, and
 * expressions such as "past + 1" that nobody evaluates. Bytes beyond ASCII count as letters. */
static bool is_real_name(const char *name) {
    if (!name || is_digit(*name) || !strcmp(name, "None") || !strcmp(name, "unk")) return false;
    for (const char *at = name; *at; at++)
        if (!is_letter(*at) && !is_digit(*at) && (unsigned char)*at < 0x80) return false;
    return true;
}

/* A dimension that equals no other. `name` is for messages, and may be NULL. */
static oph_error *add_symbol(struct program *program, const char *name, oph_dim *out_dim) {
    NEED(LIST_APPEND(&program->arena, &program->symbols, name));
    *out_dim = OPH_DIM_UNKNOWN + program->symbols.count;
    return NULL;
}

/* The dimension of all the axes with this name. */
static oph_error *intern_symbol(struct lowering *lowering, const char *name, oph_dim *out_dim) {
    oph_dim *dim = map_get(&lowering->symbols, name);
    if (!dim) {
        NEED((dim = ARENA_NEW(lowering->scratch, oph_dim, 1)) &&
             map_put(lowering->scratch, &lowering->symbols, name, dim));
        TRY(add_symbol(lowering->program, name, dim));
    }
    *out_dim = *dim;
    return NULL;
}

oph_error *declare_model_input(struct lowering *lowering, struct variable *input,
                               const oph_type *type) {
    if (!type) return NULL;
    /* Even unnamed dimensions get symbols, by which the shape of an empty stack is worked out. */
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < type->rank; i++) {
        const char *name = type->dim_names[i];
        dims[i] = type->dims[i];
        if (dims[i] < 0)
            TRY(is_real_name(name) ? intern_symbol(lowering, name, &dims[i])
                                   : add_symbol(lowering->program, NULL, &dims[i]));
    }
    oph_type symbolic = *type;
    symbolic.dims = dims;
    return variable_set_type(lowering->program, input, &symbolic);
}

oph_error *declare_default(struct lowering *lowering, struct variable *input, oph_value *value) {
    struct program *program = lowering->program;
    oph_type type = input->fact.type;
    oph_type given = type_of(&value->tensor);
    if ((type.dtype && type.dtype != given.dtype) ||
        !shapes_agree(type.rank, type.dims, given.rank, given.dims))
        return error_new(OPH_INVALID_ARGUMENT,
                         "input \"%s\" is declared as %s, but its default is %s", input->name,
                         TYPE_TEXT(&type, &program->symbols), TYPE_TEXT(&given, NULL));
    input->fallback = value;
    if (type.rank < 0) return NULL;
    input->fed_dims = type.dims;
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < type.rank; i++) {
        dims[i] = type.dims[i];
        if (dims[i] < 0)
            TRY(add_symbol(program, symbol_name(&program->symbols, dims[i]), &dims[i]));
    }
    type.dims = dims;
    return variable_set_type(program, input, &type);
}

oph_error *scope_declare(struct scope *scope, const struct declaration *declaration,
                         struct variable *variable) {
    const oph_type *written = declaration->type;
    if (!variable || !written) return NULL;
    struct arena *arena = &scope_program(scope)->arena;
    struct declared_type *declared = ARENA_NEW(arena, struct declared_type, 1);
    NEED(declared);
    *declared = (struct declared_type){.name = declaration->name,
                                       .written = written,
                                       .type = *written,
                                       .is_hint = declaration->is_hint,
                                       .variable = variable,
                                       .next = variable->declared_types};
    declared->type.dim_names = NULL;
    variable->declared_types = declared;
    /* A function's names mean something else at each call, so they are left unknown. */
    if (scope->call || written->rank <= 0) return NULL;
    oph_dim *dims = arena_copy(arena, written->dims, (size_t)written->rank * sizeof *dims);
    NEED(declared->type.dims = dims);
    for (int32_t i = 0; i < written->rank; i++)
        if (is_real_name(written->dim_names[i]))
            TRY(intern_symbol(scope->lowering, written->dim_names[i], &dims[i]));
    return NULL;
}
