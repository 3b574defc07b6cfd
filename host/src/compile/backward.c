/* Appending operations to a backward block, and adding up the gradients of its variables. */
#include "compile/backward.h"

#include <string.h>

#define STOW "ophost.grad._Stow"
#define UNSTOW "ophost.grad._Unstow"

/* ---- Appending operations ---- */

oph_error *backward_find_op(const struct backward *backward, const struct op *op,
                            const struct op **out_gradient) {
    if (!op->gradient_name && strcmp(op->info.domain, "ophost.grad") == 0)
        return error_new(OPH_UNSUPPORTED, "this would be a gradient of a gradient, but the "
                                          "standard ops have no second derivatives");
    if (!op->gradient_name)
        return error_new(OPH_UNSUPPORTED, "the op lies on the path of a gradient, but has none; "
                                          "name its gradient op in `gradient`");
    const struct catalog *catalog = backward->scope.lowering->survey->catalog;
    /* In the op's own domain, a gradient has versions that go with the op's. */
    *out_gradient = catalog_find_op(catalog, op->gradient_name, op->info.since);
    if (!*out_gradient || strcmp((*out_gradient)->info.domain, op->info.domain) != 0)
        *out_gradient = catalog_find_op(catalog, op->gradient_name, INT64_MAX);
    return *out_gradient ? NULL
                         : error_new(OPH_NOT_FOUND, "its gradient op \"%s\" is not registered",
                                     op->gradient_name);
}

oph_error *backward_append(struct backward *backward, const struct operation *served,
                           const struct appended *appended) {
    struct lowering *lowering = backward->scope.lowering;
    TRY(lowering_spend(lowering, 1 + appended->input_count + appended->output_count));
    struct callee callee = {.op = appended->op};
    TRY(survey_adopt(lowering->survey, &callee, lowering->program));
    struct node node = {.spec = {.input_count = appended->input_count,
                                 .outputs = appended->names,
                                 .output_count = appended->output_count}};
    struct use use = {
        .scope = &backward->scope,
        .node = &node,
        .callee = &callee,
        .location = served->site.location,
        .placement = {.device = appended->device},
        .attributes = appended->attributes,
        .inputs = appended->inputs,
        .outputs = appended->outputs,
    };
    use.location.domain = appended->op->info.domain;
    use.location.op = appended->op->info.name;
    oph_error *error = location_error(&use.location, lower_op(&use));
    backward->use->error_has_location = error != NULL;
    backward->use->has_effect |= use.has_effect;
    return error;
}

/* Sums and fills go where the gradient op does: anywhere else, they would cost copies. */
static oph_error *find_gradient_device(const struct backward *backward,
                                       const struct operation *served, struct device **out_device) {
    const struct op *op = served->site.op;
    struct site gradient = {0};
    *out_device = NULL;
    if (!served->wanted_device || !op || !op->gradient_name) return NULL;
    TRY(backward_find_op(backward, op, &op));
    TRY(catalog_find_kernels(backward->scope.lowering->survey->catalog, op, backward->temporary,
                             &gradient.kernels));
    if (site_find_kernel(&gradient, served->wanted_device, OPH_DTYPE_UNKNOWN))
        *out_device = served->wanted_device;
    return NULL;
}

static oph_error *append_standard(struct backward *backward, const struct operation *served,
                                  const char *name, struct variable **inputs, int64_t input_count,
                                  const oph_attribute *attribute, struct variable **out_result) {
    const struct op *op =
        catalog_find_op(backward->scope.lowering->survey->catalog, name, INT64_MAX);
    if (!op)
        return error_new(
            OPH_NOT_FOUND,
            "gradients need the op \"%s\"; load std.so, or put it on OPHOST_PLUGIN_PATH", name);
    struct device *device = NULL;
    TRY(find_gradient_device(backward, served, &device));
    return backward_append(backward, served,
                           &(struct appended){op,
                                              inputs,
                                              input_count,
                                              (const char *[]){"gradient"},
                                              out_result,
                                              1,
                                              {&attribute, NULL, attribute != NULL},
                                              device});
}

oph_error *backward_add(struct backward *backward, const struct operation *operation,
                        struct variable **sum, struct variable *term) {
    if (*sum)
        return append_standard(backward, operation, "Add", (struct variable *[]){*sum, term}, 2,
                               NULL, sum);
    *sum = term;
    return NULL;
}

oph_error *backward_add_input(struct backward *backward, const struct variable *like,
                              struct variable **out_input) {
    struct block *block = backward->scope.block;
    TRY(variable_create_like(program_of(backward), block, like, NULL, out_input));
    NEED(LIST_APPEND(&program_of(backward)->arena, &block->inputs, *out_input));
    return NULL;
}

/* An attribute that is a tensor of one 0 or 1. */
static oph_error *make_element(struct backward *backward, const char *name, oph_dtype dtype,
                               bool ones, oph_attribute **out_attribute) {
    union {
        uint64_t bits;
        float single;
        double twice;
    } element = {0};
    enum { FLOAT16_ONE = 0x3c00 };
    if (ones && dtype == OPH_FLOAT16) element.bits = FLOAT16_ONE;
    if (ones && dtype == OPH_FLOAT32) element.single = 1;
    if (ones && dtype == OPH_FLOAT64) element.twice = 1;
    const oph_tensor tensor = {
        .data = &element, .rank = 1, .dtype = dtype, .shape = (const int64_t[]){1}};
    const oph_attribute attribute = {
        .size = sizeof attribute, .name = name, .kind = OPH_ATTRIBUTE_TENSOR, .tensor = &tensor};
    return attribute_copy(program_arena(&backward->scope), &attribute, out_attribute);
}

oph_error *backward_fill(struct backward *backward, const struct operation *operation,
                         struct variable *like, bool ones, struct variable **out_filled) {
    oph_dtype dtype = like->fact.type.dtype;
    if (!dtype)
        return error_new(OPH_INVALID_ARGUMENT,
                         "a gradient needs the element type of \"%s\"; declare it", like->name);
    oph_attribute *value = NULL;
    TRY(make_element(backward, "value", dtype, ones, &value));
    struct variable *shape = NULL;
    TRY(append_standard(backward, operation, "Shape", &like, 1, NULL, &shape));
    return append_standard(backward, operation, "ConstantOfShape", &shape, 1, value, out_filled);
}

/* ---- Forward values of changing shapes ---- */

bool backward_can_stow(const struct backward *backward) {
    return catalog_find_op(backward->scope.lowering->survey->catalog, STOW, INT64_MAX) != NULL;
}

oph_error *backward_stow(struct backward *backward, struct variable *variable,
                         struct variable *out_parts[STOWED_PARTS]) {
    struct backward forward = *backward;
    forward.scope.block = backward->from;
    TRY(append_standard(&forward, backward->forward, STOW, &variable, 1, NULL, &out_parts[0]));
    return append_standard(&forward, backward->forward, "Shape", &variable, 1, NULL, &out_parts[1]);
}

oph_error *backward_unstow(struct backward *backward, struct variable *parts[STOWED_PARTS],
                           const oph_type *type, struct variable **out_variable) {
    oph_attribute *like = NULL;
    TRY(make_element(backward, "like", type->dtype, false, &like));
    TRY(append_standard(backward, backward->forward, UNSTOW, parts, STOWED_PARTS, like,
                        out_variable));
    return variable_set_type(program_of(backward), *out_variable, type);
}

/* ---- The gradients of variables ---- */

oph_error *backward_start(struct backward *backward, struct block *to) {
    backward->scope = (struct scope){.lowering = backward->use->scope->lowering, .block = to};
    backward->variable_count = backward->from->variable_count;
    backward->gradients =
        ARENA_NEW(backward->temporary, struct variable *, backward->variable_count);
    backward->recalled =
        ARENA_NEW(backward->temporary, struct variable *, backward->variable_count);
    NEED(backward->gradients && backward->recalled);
    return NULL;
}

/* Outputs that were added for the backward pass's own sake have no entry. */
struct variable *backward_given(const struct backward *backward, const struct variable *variable) {
    return variable && variable->index < backward->variable_count
               ? backward->gradients[variable->index]
               : NULL;
}

oph_error *backward_accumulate(struct backward *backward, const struct operation *operation,
                               const struct variable *variable, struct variable *gradient) {
    if (!is_active(variable, backward->mark)) return NULL;
    struct program *program = program_of(backward);
    const oph_type *type = &variable->fact.type;
    struct inferred_type inferred;
    inferred_type_init(&inferred, type);
    if (!type->dtype) inferred.fact.type.dtype = gradient->fact.type.dtype;
    if ((gradient->fact.type.dtype && gradient->fact.type.dtype != inferred.fact.type.dtype) ||
        !inferred_type_merge_shape(&inferred, gradient->fact.type.rank, gradient->fact.type.dims))
        return error_new(OPH_INVALID_ARGUMENT,
                         "the gradient of \"%s\" is %s, but must be %s like it", variable->name,
                         TYPE_TEXT(&gradient->fact.type, &program->symbols),
                         TYPE_TEXT(type, &program->symbols));
    if (!gradient->constant) TRY(variable_set_type(program, gradient, &inferred.fact.type));
    return backward_add(backward, operation, &backward->gradients[variable->index], gradient);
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
