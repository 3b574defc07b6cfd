/* Appending operations to a backward block, and adding up the gradients of its variables. */
#include "compile/differentiate/backward.h"

#include <string.h>

#include "compile/infer/infer.h"

/* ---- Appending operations ---- */

oph_error *backward_locate_error(struct differentiation *pass, const struct location *location,
                                 oph_error *error) {
    if (!error || pass->error_has_location) return error;
    pass->error_has_location = true;
    return location_error(location, error);
}

oph_error *backward_find_op(const struct backward *backward, const struct op *op,
                            const struct op **out_gradient) {
    if (!op->gradient_name && op_name_is_internal(op, op->info.name))
        return error_new(OPH_UNSUPPORTED, "this would be a gradient of a gradient, but the "
                                          "standard ops have no second derivatives");
    if (!op->gradient_name)
        return error_new(OPH_UNSUPPORTED, "the op lies on the path of a gradient, but has none; "
                                          "name its gradient op in `gradient`");
    const struct catalog *catalog = backward->pass->compiler->survey.catalog;
    /* In the op's own domain, a gradient has versions that go with the op's. */
    *out_gradient = catalog_find_op(catalog, op->gradient_name, op->info.since);
    if (!*out_gradient || strcmp((*out_gradient)->info.domain, op->info.domain) != 0)
        *out_gradient = catalog_find_op(catalog, op->gradient_name, INT64_MAX);
    return *out_gradient ? NULL
                         : error_new(OPH_NOT_FOUND, "its gradient op \"%s\" is not registered",
                                     op->gradient_name);
}

oph_error *backward_append(struct backward *backward, const struct operation *served,
                           struct op_use use, struct operation **out_operation) {
    struct compiler *compiler = backward->pass->compiler;
    TRY(compiler_spend(compiler, 1 + use.input_count + use.output_count));
    TRY(survey_find_kernels(&compiler->survey, use.op, &use.kernels));
    use.location = served->site.location;
    use.location.domain = use.op->info.domain;
    use.location.op = use.op->info.name;
    oph_error *error = block_add_op(compiler->program, backward->to, &use, out_operation);
    if (!error) error = infer_op(compiler, backward->to, *out_operation);
    return backward_locate_error(backward->pass, &use.location, error);
}

/* Sums and fills go where the gradient op does: anywhere else, they would cost copies. If that is
 * no device, assign_devices puts them with the values around them. */
static oph_error *find_gradient_device(const struct backward *backward,
                                       const struct operation *served, struct device **out_device) {
    const struct op *op = served->site.op;
    struct site gradient = {0};
    *out_device = NULL;
    if (!served->wanted_device || !op || !op->gradient_name) return NULL;
    TRY(backward_find_op(backward, op, &op));
    TRY(survey_find_kernels(&backward->pass->compiler->survey, op, &gradient.kernels));
    if (site_find_kernel(&gradient, served->wanted_device, (struct kernel_types){0}))
        *out_device = served->wanted_device;
    return NULL;
}

oph_error *backward_append_standard(struct backward *backward, const struct operation *served,
                                    const char *name, struct variable **inputs, int64_t input_count,
                                    const oph_attribute *attribute, struct variable **out_result) {
    struct op_use use = {
        .op = catalog_find_op(backward->pass->compiler->survey.catalog, name, INT64_MAX),
        .attributes = &attribute,
        .attribute_count = attribute != NULL,
        .inputs = inputs,
        .input_count = input_count,
        .output_names = (const char *[]){"gradient"},
        .output_count = 1,
    };
    if (!use.op)
        return error_new(
            OPH_NOT_FOUND,
            "gradients need the op \"%s\"; load std.so, or put it on OPHOST_PLUGIN_PATH", name);
    TRY(find_gradient_device(backward, served, &use.wanted_device));
    struct operation *operation = NULL;
    TRY(backward_append(backward, served, use, &operation));
    operation->follows_data = !use.wanted_device;
    *out_result = operation->outputs[0];
    return NULL;
}

oph_error *backward_add(struct backward *backward, const struct operation *operation,
                        struct variable **sum, struct variable *term) {
    if (*sum)
        return backward_append_standard(backward, operation, "Add",
                                        (struct variable *[]){*sum, term}, 2, NULL, sum);
    *sum = term;
    return NULL;
}

oph_error *backward_add_input(struct backward *backward, const struct variable *like,
                              struct variable **out_input) {
    TRY(variable_create_like(program_of(backward), backward->to, like, NULL, out_input));
    NEED(LIST_APPEND(&program_of(backward)->arena, &backward->to->inputs, *out_input));
    return NULL;
}

/* The attribute of ConstantOfShape: a tensor of one 0 or 1. */
static oph_error *make_element(struct backward *backward, oph_dtype dtype, bool ones,
                               oph_attribute **out_attribute) {
    uint64_t element = ones && dtype_is_float(dtype) ? dtype_bits_of_one(dtype) : 0;
    const oph_tensor tensor = {
        .data = &element, .rank = 1, .dtype = dtype, .shape = (const int64_t[]){1}};
    const oph_attribute attribute = {
        .size = sizeof attribute, .name = "value", .kind = OPH_ATTRIBUTE_TENSOR, .tensor = &tensor};
    return attribute_copy(&program_of(backward)->arena, &attribute, out_attribute);
}

oph_error *backward_fill(struct backward *backward, const struct operation *operation,
                         struct variable *like, bool ones, struct variable **out_filled) {
    oph_dtype dtype = like->fact.type.dtype;
    if (!dtype)
        return error_new(OPH_INVALID_ARGUMENT,
                         "a gradient needs the element type of \"%s\"; declare it", like->name);
    oph_attribute *value = NULL;
    TRY(make_element(backward, dtype, ones, &value));
    struct variable *shape = NULL;
    TRY(backward_append_standard(backward, operation, "Shape", &like, 1, NULL, &shape));
    return backward_append_standard(backward, operation, "ConstantOfShape", &shape, 1, value,
                                    out_filled);
}

/* ---- The gradients of variables ---- */

struct adjoint *backward_adjoint(const struct backward *backward, const struct variable *variable) {
    const struct differentiation *pass = backward->pass;
    if (!variable || variable->id >= pass->adjoints.count) return NULL;
    struct adjoint *adjoint = &pass->adjoints.items[variable->id];
    if (adjoint->round != pass->activity.round)
        *adjoint = (struct adjoint){.round = pass->activity.round};
    return adjoint;
}

struct variable *backward_given(const struct backward *backward, const struct variable *variable) {
    const struct adjoint *adjoint = backward_adjoint(backward, variable);
    return adjoint ? adjoint->gradient : NULL;
}

/* A gradient has the type of its variable, which may say more than the gradient op does. */
static oph_error *match_type(struct program *program, const struct variable *variable,
                             struct variable *gradient) {
    const oph_type *given = &gradient->fact.type;
    struct inferred_type merged;
    inferred_type_init(&merged, &variable->fact.type);
    if (!merged.fact.type.dtype) merged.fact.type.dtype = given->dtype;
    if ((given->dtype && given->dtype != merged.fact.type.dtype) ||
        !inferred_type_merge_shape(&merged, given->rank, given->dims))
        return error_new(OPH_INVALID_ARGUMENT,
                         "the gradient of \"%s\" is %s, but must be %s like it", variable->name,
                         TYPE_TEXT(given, &program->symbols),
                         TYPE_TEXT(&variable->fact.type, &program->symbols));
    if (gradient->constant) return NULL;
    gradient->relies_on_declaration |= variable->relies_on_declaration;
    return variable_set_type(program, gradient, &merged.fact.type);
}

oph_error *backward_accumulate(struct backward *backward, const struct operation *operation,
                               const struct variable *variable, struct variable *gradient) {
    if (!is_active(backward, variable)) return NULL;
    TRY(match_type(program_of(backward), variable, gradient));
    return backward_add(backward, operation, &backward_adjoint(backward, variable)->gradient,
                        gradient);
}

oph_error *backward_gradient(struct backward *backward, const struct operation *operation,
                             struct variable *variable, struct variable **out_gradient) {
    if ((*out_gradient = backward_given(backward, variable))) return NULL;
    struct variable *like = NULL;
    TRY(backward_recall(backward, variable, &like));
    /* A string among the items of a variadic output stands in for its own gradient. */
    *out_gradient = like;
    return dtype_is_plain(like->fact.type.dtype)
               ? backward_fill(backward, operation, like, false, out_gradient)
               : NULL;
}
