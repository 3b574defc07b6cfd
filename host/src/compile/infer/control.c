/* Inferring If, Loop and Scan. */
#include <inttypes.h>

#include "compile/infer/infer.h"

/* What a Loop's body is inferred with: for each carried value, a type that fits it in every step
 * so far considered. It only ever becomes vaguer, also when an outer loop comes round again, so the
 * rounds of nested loops add up and do not multiply. */
struct loop_assumption {
    oph_type *types;
    int widenings;
};

struct control {
    struct inference_pass *pass;
    struct program *program;
    const struct block *block; /* that the operation is in */
    struct operation *operation;
};

#define TYPE_OF(control, variable) TYPE_TEXT(&(variable)->fact.type, &(control)->program->symbols)

/* ---- What all three share ---- */

/* Consumes the outcome of a check that a run makes when it enters `block`. */
static oph_error *report(const struct control *control, const struct block *block,
                         oph_error *error) {
    error = defer_to_run(block, error);
    return error ? location_error(&control->operation->site.location, error) : NULL;
}

/* Checks a condition or a count, which may be absent. */
static oph_error *check_single(const struct control *control, const struct variable *variable,
                               oph_dtype dtype, const char *what) {
    if (!variable) return NULL;
    const oph_type *type = &variable->fact.type;
    bool fits = !type->dtype || type->dtype == dtype;
    for (int32_t i = 0; i < type->rank; i++) fits &= type->dims[i] < 0 || type->dims[i] == 1;
    if (fits) return NULL;
    return report(control, variable->block,
                  control_not_single(what, variable->name, TYPE_OF(control, variable), dtype));
}

static oph_error *check_same_dtype(const struct control *control, const struct variable *a,
                                   const struct variable *b) {
    const oph_type *type = &a->fact.type;
    const oph_type *other = &b->fact.type;
    if ((!type->dtype || !other->dtype || type->dtype == other->dtype) &&
        !resource_types_differ(type->resource_type, other->resource_type))
        return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "\"%s\" is %s, but \"%s\" is %s; both must be of one type", b->name,
                     TYPE_OF(control, b), a->name, TYPE_OF(control, a));
}

/* Gives an input of a body, or an output of the operation, a type and no other fact. */
static oph_error *assume(const struct control *control, struct variable *variable,
                         const oph_type *type, bool relies_on_declaration) {
    variable->constant = NULL;
    variable->fact.constant = NULL;
    variable->fact.values = NULL;
    variable->fact.value_count = 0;
    variable->relies_on_declaration = relies_on_declaration;
    return report(control, variable->block, variable_set_type(control->program, variable, type));
}

/* Forgets each size, or the rank, in which `other` differs, and says whether it forgot any. */
static bool widen(oph_type *type, oph_dim *dims, const oph_type *other) {
    if (type->rank < 0 || type->dtype == OPH_HANDLE) return false;
    bool is_less = type->rank != other->rank;
    if (is_less) type->rank = OPH_RANK_UNKNOWN;
    for (int32_t i = 0; i < type->rank; i++) {
        if (dims[i] == OPH_DIM_UNKNOWN || dims[i] == other->dims[i]) continue;
        dims[i] = OPH_DIM_UNKNOWN;
        is_less = true;
    }
    return is_less;
}

/* Types an output that is either of two values. */
static oph_error *infer_either(const struct control *control, int64_t output,
                               const struct variable *a, const struct variable *b) {
    struct inferred_type either;
    inferred_type_init(&either, &a->fact.type);
    oph_type *type = &either.fact.type;
    if (!type->dtype) type->dtype = b->fact.type.dtype;
    widen(type, either.dims, &b->fact.type);
    if (type->dtype == OPH_HANDLE) type->rank = 0;
    return assume(control, control->operation->outputs[output], type,
                  a->relies_on_declaration || b->relies_on_declaration);
}

/* Types an output that stacks one of the body's along a new axis. */
static oph_error *infer_stack(const struct control *control, int64_t output, int64_t axis,
                              oph_dim length, bool length_relies_on_declaration) {
    const struct operation *operation = control->operation;
    const struct variable *item =
        operation->bodies[0]->outputs.items[operation_first_result(operation) + output];
    oph_type type = item->fact.type;
    oph_dim dims[OPH_MAX_RANK];
    int32_t at = 0;
    oph_error *error = stack_check_item(item->name, type.dtype, type.rank);
    if (!error && type.rank >= 0) error = scan_axis_resolve(item->name, axis, type.rank + 1, &at);
    if (error) type = type_make(OPH_DTYPE_UNKNOWN, OPH_RANK_UNKNOWN, NULL);
    if (type.rank >= 0) type = type_with_axis(type, at, length, dims);
    /* A bad axis fails even a loop of no steps, so it is an error of the outer block. */
    TRY(report(control, control->block, error));
    return assume(control, operation->outputs[output], &type,
                  item->relies_on_declaration || length_relies_on_declaration);
}

static oph_error *infer_body(const struct control *control, struct block *body) {
    struct compiler *compiler = control->pass->compiler;
    const oph_error *malformed = compiler->malformed_branches.count
                                     ? map_get(&compiler->malformed_branches, ADDRESS_KEY(body))
                                     : NULL;
    if (malformed) return error_new(oph_error_code(malformed), "%s", oph_error_message(malformed));
    for (int64_t i = 0; i < body->captures.count; i++)
        variable_copy_fact(body->captures.items[i], body->captures.items[i]->outer);
    const variable_list *const given[] = {&body->inputs, &body->captures};
    for (int i = 0; i < 2; i++)
        for (int64_t j = 0; j < given[i]->count; j++)
            TRY(report(control, body, apply_declared_types(control->program, given[i]->items[j])));
    return infer_block(control->pass, body);
}

/* ---- If ---- */

struct block *branch_to_inline(const struct compiler *compiler, const struct operation *operation) {
    return compiler->has_inlined_ifs ? NULL : operation_certain_branch(operation);
}

static oph_error *infer_certain_branch(const struct control *control, struct block *branch) {
    const struct operation *operation = control->operation;
    branch->is_conditional = control->block->is_conditional;
    TRY(infer_body(control, branch));
    for (int64_t i = 0; i < operation->site.output_count; i++)
        variable_copy_fact(operation->outputs[i], branch->outputs.items[i]);
    return NULL;
}

static oph_error *infer_if(const struct control *control) {
    const struct operation *operation = control->operation;
    TRY(check_single(control, operation->inputs[0], OPH_BOOL, "condition"));
    struct block *certain = branch_to_inline(control->pass->compiler, operation);
    if (certain) return infer_certain_branch(control, certain);
    for (int i = 0; i < 2; i++) {
        operation->bodies[i]->is_conditional = true;
        TRY(infer_body(control, operation->bodies[i]));
    }
    const variable_list *first = &operation->bodies[0]->outputs;
    const variable_list *second = &operation->bodies[1]->outputs;
    if (first->count != second->count)
        return location_error(&operation->site.location,
                              error_new(OPH_INVALID_ARGUMENT,
                                        "its branches have %" PRId64 " and %" PRId64
                                        " outputs; they must have as many",
                                        first->count, second->count));
    for (int64_t i = 0; i < first->count; i++) {
        TRY(report(control, control->block,
                   check_same_dtype(control, first->items[i], second->items[i])));
        TRY(infer_either(control, i, first->items[i], second->items[i]));
    }
    return NULL;
}

/* ---- Loop ---- */

static bool loop_surely_starts(const struct variable *count, const struct variable *condition) {
    const oph_tensor *steps = count ? count->fact.constant : NULL;
    const oph_tensor *goes = condition ? condition->fact.constant : NULL;
    return (!count || (steps && oph_i64(steps)[0] > 0)) &&
           (!condition || (goes && oph_u8(goes)[0]));
}

/* Finds the loop's assumption, and makes it fit the initial values as they are known now. */
static oph_error *assume_initial_types(const struct control *control,
                                       struct loop_assumption **out_assumption) {
    struct inference_pass *pass = control->pass;
    const struct operation *operation = control->operation;
    const char *key = ADDRESS_KEY(operation);
    struct loop_assumption *assumption = map_get(&pass->loops, key);
    bool is_new = !assumption;
    if (is_new)
        NEED((assumption = ARENA_NEW(pass->scratch, struct loop_assumption, 1)) &&
             (assumption->types = ARENA_NEW(pass->scratch, oph_type, operation->carried_count)) &&
             map_put_copy(pass->scratch, &pass->loops, key, assumption));
    *out_assumption = assumption;
    for (int64_t i = 0; i < operation->carried_count; i++) {
        const oph_type *initial = &operation->inputs[2 + i]->fact.type;
        oph_type *type = &assumption->types[i];
        if (is_new) {
            *type = *initial;
            size_t bytes = initial->rank > 0 ? (size_t)initial->rank * sizeof(oph_dim) : 0;
            NEED(type->dims = arena_copy(pass->scratch, initial->dims, bytes));
        }
        type->dtype = initial->dtype;
        type->resource_type = initial->resource_type;
        widen(type, (oph_dim *)type->dims, initial);
    }
    return NULL;
}

/* Makes the assumption fit the body's results too, and says whether it had to change. A change can
 * pass from one carried value to the next in each round, so after a few it gives up on shapes. */
static bool widen_assumption(const struct operation *operation,
                             struct loop_assumption *assumption) {
    enum { PATIENCE = 4 };
    const oph_type unknown = type_make(OPH_DTYPE_UNKNOWN, OPH_RANK_UNKNOWN, NULL);
    struct variable *const *results = operation->bodies[0]->outputs.items + 1;
    oph_type *types = assumption->types;
    bool has_changed = false;
    for (int64_t i = 0; i < operation->carried_count; i++)
        has_changed |= widen(&types[i], (oph_dim *)types[i].dims, &results[i]->fact.type);
    if (has_changed && ++assumption->widenings >= PATIENCE)
        for (int64_t i = 0; i < operation->carried_count; i++) widen(&types[i], NULL, &unknown);
    return has_changed;
}

/* A carried value may change its shape from step to step. The body is first inferred as if none
 * did, and again with vaguer types until its results bear them out. */
static oph_error *infer_loop_body(const struct control *control) {
    const struct operation *operation = control->operation;
    struct block *body = operation->bodies[0];
    struct loop_assumption *assumption = NULL;
    TRY(assume_initial_types(control, &assumption));
    do {
        for (int64_t i = 0; i < operation->carried_count; i++)
            TRY(assume(control, body->inputs.items[2 + i], &assumption->types[i],
                       operation->inputs[2 + i]->relies_on_declaration));
        TRY(infer_body(control, body));
    } while (widen_assumption(operation, assumption));
    return NULL;
}

static oph_error *infer_loop(const struct control *control) {
    const struct operation *operation = control->operation;
    struct block *body = operation->bodies[0];
    const struct variable *count = operation->site.input_count > 0 ? operation->inputs[0] : NULL;
    const struct variable *goes = operation->site.input_count > 1 ? operation->inputs[1] : NULL;
    TRY(check_single(control, count, OPH_INT64, "trip count"));
    TRY(check_single(control, goes, OPH_BOOL, "condition"));
    /* Outside a conditional block, those checks have passed. */
    body->is_conditional = control->block->is_conditional || !loop_surely_starts(count, goes);
    TRY(infer_loop_body(control));
    TRY(check_single(control, body->outputs.items[0], OPH_BOOL, "condition"));
    for (int64_t i = 0; i < operation->carried_count; i++) {
        const struct variable *initial = operation->inputs[2 + i];
        TRY(report(control, body, check_same_dtype(control, initial, body->outputs.items[1 + i])));
        TRY(infer_either(control, i, initial, body->outputs.items[1 + i]));
    }
    for (int64_t i = operation->carried_count; i < operation->site.output_count; i++)
        TRY(infer_stack(control, i, 0, OPH_DIM_UNKNOWN, false));
    return NULL;
}

/* ---- Scan ---- */

/* How many steps a Scan has, and which sequence says so. */
struct scan_length {
    oph_dim steps;
    const struct variable *source;
};

/* The type of one item of a sequence. It borrows `out_dims`. */
static oph_error *slice_type(const struct variable *sequence, int64_t axis,
                             struct scan_length *length, oph_type *out_type, oph_dim *out_dims) {
    const oph_type *type = &sequence->fact.type;
    *out_type = type_make(type->dtype, OPH_RANK_UNKNOWN, NULL);
    if (type->rank < 0) return NULL;
    int32_t at = 0;
    TRY(scan_axis_resolve(sequence->name, axis, type->rank, &at));
    *out_type = type_without_axis(*type, at, out_dims);
    TRY(scan_check_lengths(sequence->name, type->dims[at], length->source->name, length->steps));
    if (type->dims[at] >= 0 || length->steps == OPH_DIM_UNKNOWN)
        *length = (struct scan_length){type->dims[at], sequence};
    return NULL;
}

static oph_error *check_state(const struct control *control, const struct variable *before,
                              const struct variable *after) {
    TRY(check_same_dtype(control, before, after));
    if (shapes_agree(before->fact.type.rank, before->fact.type.dims, after->fact.type.rank,
                     after->fact.type.dims))
        return NULL;
    return error_new(
        OPH_INVALID_ARGUMENT,
        "the state \"%s\" is %s, but its next value \"%s\" is %s; a state keeps its shape",
        before->name, TYPE_OF(control, before), after->name, TYPE_OF(control, after));
}

/* A Scan's final state has the type of its initial one. The body adds to that only if it runs. */
static oph_error *infer_last_state(const struct control *control, int64_t index, bool has_steps) {
    const struct block *body = control->operation->bodies[0];
    const struct variable *before = body->inputs.items[index];
    const struct variable *after = body->outputs.items[index];
    TRY(report(control, body, check_state(control, before, after)));
    struct inferred_type last;
    inferred_type_init(&last, &before->fact.type);
    if (!last.fact.type.dtype) last.fact.type.dtype = after->fact.type.dtype;
    bool is_merged =
        has_steps && inferred_type_merge_shape(&last, after->fact.type.rank, after->fact.type.dims);
    return assume(control, control->operation->outputs[index], &last.fact.type,
                  before->relies_on_declaration || (is_merged && after->relies_on_declaration));
}

static oph_error *infer_scan(const struct control *control) {
    const struct operation *operation = control->operation;
    struct block *body = operation->bodies[0];
    int64_t carried = operation->carried_count;
    int64_t scanned = operation->site.input_count - carried;
    struct scan_length length = {OPH_DIM_UNKNOWN, operation->inputs[carried]};
    body->is_conditional = control->block->is_conditional;
    for (int64_t i = 0; i < operation->site.input_count; i++) {
        const struct variable *input = operation->inputs[i];
        oph_type type = input->fact.type;
        oph_dim dims[OPH_MAX_RANK];
        if (i >= carried)
            TRY(report(control, control->block,
                       slice_type(input, operation->axes[i - carried].axis, &length, &type, dims)));
        TRY(assume(control, body->inputs.items[i], &type, input->relies_on_declaration));
    }
    body->is_conditional |= length.steps <= 0;
    TRY(infer_body(control, body));
    for (int64_t i = 0; i < operation->site.output_count; i++)
        TRY(i < carried ? infer_last_state(control, i, length.steps > 0)
                        : infer_stack(control, i, operation->axes[scanned + i - carried].axis,
                                      length.steps, length.source->relies_on_declaration));
    return NULL;
}

oph_error *infer_control(struct inference_pass *pass, const struct block *block,
                         struct operation *operation) {
    const struct control control = {pass, pass->compiler->program, block, operation};
    return operation->kind == OPERATION_IF     ? infer_if(&control)
           : operation->kind == OPERATION_LOOP ? infer_loop(&control)
                                               : infer_scan(&control);
}
