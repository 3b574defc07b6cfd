/* How the backward body of If, Loop or Scan gets the forward values that it needs. They are added
 * to the forward operation's outputs, so nothing runs twice and memory grows in proportion to the
 * number of steps. Only what is the same in every step is computed again. */
#include <string.h>

#include "compile/differentiate/backward.h"

/* A copy of an array with room for more items, which are zero. */
static void *lengthen(struct arena *arena, const void *items, int64_t count, int64_t more,
                      size_t item_size) {
    void *longer = arena_allocate(arena, (size_t)(count + more), item_size);
    return longer && count ? memcpy(longer, items, (size_t)count * item_size) : longer;
}

static oph_error *append_output(struct backward *backward, struct variable *output) {
    struct arena *arena = &program_of(backward)->arena;
    struct operation *forward = backward->forward;
    struct site *site = &forward->site;
    if (!backward->spare_outputs) {
        int64_t more = backward->spare_outputs = site->input_count + site->output_count + 1;
        int64_t axis_count = site->input_count + site->output_count - 2 * forward->carried_count;
        if (forward->axes)
            NEED(forward->axes =
                     lengthen(arena, forward->axes, axis_count, more, sizeof *forward->axes));
        NEED(forward->outputs = lengthen(arena, forward->outputs, site->output_count, more,
                                         sizeof *forward->outputs));
    }
    backward->spare_outputs--;
    forward->outputs[site->output_count++] = output;
    return NULL;
}

/* Gives the forward operation one more output, for which its bodies get results. */
static oph_error *export_value(struct backward *backward, struct variable *variable,
                               struct variable **out_export) {
    struct program *program = program_of(backward);
    struct operation *forward = backward->forward;
    bool is_if = forward->kind == OPERATION_IF;
    TRY(variable_create_like(program, backward->from->parent, variable,
                             is_if ? NULL : &(oph_dim){OPH_DIM_UNKNOWN}, out_export));
    (*out_export)->producer = forward;
    (*out_export)->may_be_blank = is_if || variable->may_be_blank;
    TRY(append_output(backward, *out_export));
    NEED(LIST_APPEND(&program->arena, &backward->from->outputs, variable));
    variable->is_kept_for_gradient = true;
    if (!is_if) return NULL;

    /* The other branch gives a blank in its place. */
    oph_dtype dtype = variable->fact.type.dtype;
    if (!dtype || dtype == OPH_HANDLE)
        return error_new(
            OPH_UNSUPPORTED,
            "the gradient needs \"%s\" from a branch, but it is a handle or of unknown type",
            variable->name);
    (*out_export)->fact.type.rank = OPH_RANK_UNKNOWN;
    struct block *other = forward->bodies[forward->bodies[0] == backward->from];
    struct variable *filler = variable_create(program, other, variable->name);
    oph_value *empty = NULL;
    NEED(filler && LIST_APPEND(&program->arena, &other->outputs, filler));
    filler->may_be_blank = true;
    TRY(value_allocate(program->arena.host, dtype, 1, (const int64_t[]){0}, &empty));
    oph_error *error = variable_set_constant(program, filler, empty);
    oph_value_release(empty);
    return error;
}

oph_error *backward_recall_outer(struct backward *backward, struct variable *variable,
                                 struct variable **out_recalled) {
    TRY(backward_recall(backward->outer, variable, out_recalled));
    return variable_capture(&backward->pass->capturer, backward->to, out_recalled);
}

static oph_error *hand_over(struct backward *backward, struct variable *variable,
                            struct variable **out_recalled) {
    struct variable *exported = NULL;
    TRY(export_value(backward, variable, &exported));
    if (backward->forward->kind == OPERATION_IF) {
        TRY(backward_recall_outer(backward, exported, out_recalled));
        return variable_set_type(program_of(backward), *out_recalled, &variable->fact.type);
    }
    TRY(backward_recall(backward->outer, exported, &exported));
    NEED(LIST_APPEND(&program_of(backward)->arena, &backward->sequences, exported));
    return backward_add_input(backward, variable, out_recalled);
}

/* Whether a loop's body computes it with a size that inference could not even name. */
static bool may_change_shape(const struct backward *backward, const struct variable *variable) {
    const oph_type *type = &variable->fact.type;
    if (backward->forward->kind == OPERATION_IF || !variable->producer || variable->may_be_blank ||
        !type->dtype || !dtype_is_plain(type->dtype))
        return false;
    /* Axis 0 of an inner Scan's stack, its number of steps, has no name, and is passed over. */
    bool may = type->rank < 0;
    for (int32_t i = variable->producer->kind == OPERATION_SCAN; i < type->rank; i++)
        may |= type->dims[i] == OPH_DIM_UNKNOWN;
    return may;
}

/* Appends a packing or an unpacking of `variable`, which gives a value of `type`. */
static oph_error *convert(const struct backward *backward, enum operation_kind kind,
                          struct variable *variable, const oph_type *type,
                          struct variable **out_converted) {
    struct program *program = program_of(backward);
    struct site site = {
        .location = backward->forward->site.location, .input_count = 1, .output_count = 1};
    site.location.op = kind == OPERATION_PACK ? "Pack" : "Unpack";
    struct operation *operation = NULL;
    TRY(block_add_operation(program, variable->block, kind, &site, &operation));
    operation->inputs[0] = variable;
    TRY(operation_add_output(program, variable->block, operation, 0, variable->name));
    *out_converted = operation->outputs[0];
    return variable_set_type(program, *out_converted, type);
}

static oph_error *hand_over_packed(struct backward *backward, struct variable *variable,
                                   struct variable **out_recalled) {
    const oph_type string = type_make(OPH_STRING, 0, NULL);
    struct variable *packed = NULL;
    TRY(convert(backward, OPERATION_PACK, variable, &string, &packed));
    TRY(hand_over(backward, packed, &packed));
    TRY(convert(backward, OPERATION_UNPACK, packed, &variable->fact.type, out_recalled));
    (*out_recalled)->producer->packed = variable;
    (*out_recalled)->relies_on_declaration = variable->relies_on_declaration;
    return NULL;
}

/* Whether a short chain of pure ops makes the variable from captured values alone. */
static bool is_invariant(const struct variable *variable, int *budget) {
    if (!variable || variable->constant || variable->outer) return true;
    const struct operation *operation = variable->producer;
    if (!operation || operation->kind != OPERATION_OP || operation->has_effect ||
        op_has(operation->site.op, OPH_OP_HAS_STATE | OPH_OP_LOADS_RESOURCE) || --*budget < 0)
        return false;
    for (int64_t i = 0; i < operation->site.input_count; i++) {
        const struct variable *input = operation->inputs[i];
        if ((input && input->fact.type.dtype == OPH_HANDLE) || !is_invariant(input, budget))
            return false;
    }
    return true;
}

static oph_error *recompute(struct backward *backward, const struct variable *variable,
                            struct variable **out_recalled) {
    struct program *program = program_of(backward);
    const struct operation *original = variable->producer;
    const struct site *site = &original->site;
    struct variable **inputs =
        ARENA_NEW(&backward->pass->temporary, struct variable *, site->input_count);
    NEED(inputs);
    for (int64_t i = 0; i < site->input_count; i++)
        TRY(backward_recall(backward, original->inputs[i], &inputs[i]));
    struct operation *copy = NULL;
    TRY(block_add_operation(program, backward->to, OPERATION_OP, site, &copy));
    copy->is_refused = original->is_refused;
    copy->is_deferred = original->is_deferred;
    copy->wanted_device = original->wanted_device;
    copy->names_device = original->names_device;
    for (int64_t i = 0; i < site->input_count; i++) copy->inputs[i] = inputs[i];
    for (int64_t i = 0; i < site->output_count; i++) {
        if (!original->outputs[i]) continue;
        TRY(variable_create_like(program, backward->to, original->outputs[i], NULL,
                                 &copy->outputs[i]));
        copy->outputs[i]->producer = copy;
        if (original->outputs[i] == variable) *out_recalled = copy->outputs[i];
    }
    return NULL;
}

static oph_error *recall_anew(struct backward *backward, struct variable *variable,
                              struct variable **out_recalled) {
    enum { LONGEST_RECOMPUTED = 32 };
    if (variable->constant) {
        NEED(*out_recalled = variable_create(program_of(backward), backward->to, variable->name));
        return variable_set_constant(program_of(backward), *out_recalled, variable->constant);
    }
    if (variable->outer) return backward_recall_outer(backward, variable->outer, out_recalled);
    if (is_invariant(variable, &(int){LONGEST_RECOMPUTED}))
        return recompute(backward, variable, out_recalled);
    return may_change_shape(backward, variable) ? hand_over_packed(backward, variable, out_recalled)
                                                : hand_over(backward, variable, out_recalled);
}

oph_error *backward_recall(struct backward *backward, struct variable *variable,
                           struct variable **out_recalled) {
    *out_recalled = variable;
    if (!variable || !backward->outer) return NULL;
    struct adjoint *adjoint = backward_adjoint(backward, variable);
    if (!adjoint) return recall_anew(backward, variable, out_recalled);
    if (!adjoint->recalled) TRY(recall_anew(backward, variable, &adjoint->recalled));
    *out_recalled = adjoint->recalled;
    return NULL;
}
