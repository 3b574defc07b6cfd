/* Checking declared types in a run. */
#include "session/declared.h"

#include <inttypes.h>

/* The type that a variable had in this run. For one that was not computed, such as a constant, it
 * is what inference knows. It borrows `out_dims`. */
static oph_type type_in_run(const struct frame *frame, const struct variable *variable,
                            oph_dim *out_dims) {
    int32_t slot = frame->plan->first_slots[variable->index] - 1;
    if (slot != NO_INDEX &&
        (frame->plan->slots.items[slot].is_needed || variable->producer || frame->depth))
        return type_of(&frame->slots[slot].tensor);
    oph_type type = variable->fact.type;
    for (int32_t i = 0; i < type.rank; i++) {
        out_dims[i] = thread_size_of(frame->thread, type.dims[i]);
        if (out_dims[i] < 0) out_dims[i] = OPH_DIM_UNKNOWN;
    }
    type.dims = out_dims;
    return type;
}

/* The size that a named axis should have, or a negative number; and who says so. */
static int64_t size_of_name(const struct frame *frame, const struct declared_type *declared,
                            int32_t axis, const char **out_source) {
    *out_source = NULL;
    int64_t size = thread_size_of(frame->thread, declared->type.dims[axis]);
    const struct declared_axis *namesake = declared->namesakes ? &declared->namesakes[axis] : NULL;
    if (size >= 0 || !namesake || !namesake->declared) return size;
    oph_dim dims[OPH_MAX_RANK];
    oph_type other = type_in_run(frame, namesake->declared->variable, dims);
    *out_source = namesake->declared->name;
    return other.rank == namesake->declared->type.rank ? other.dims[namesake->axis] : -1;
}

/* Whether the shape is not the declared one. If so, it says how in `text`. */
static bool contradicts(const struct frame *frame, const struct declared_type *declared,
                        const oph_type *type, struct text *text) {
    const oph_type *said = &declared->type;
    const symbol_list *symbols = &frame->thread->program->symbols;
    bool agrees = shapes_agree(type->rank, type->dims, said->rank, said->dims);
    int32_t axis = 0;
    int64_t size = 0;
    const char *source = NULL;
    for (; agrees && axis < said->rank && axis < type->rank; axis++) {
        size = size_of_name(frame, declared, axis, &source);
        if (size >= 0 && type->dims[axis] >= 0 && size != type->dims[axis]) break;
    }
    if (agrees && (axis >= said->rank || axis >= type->rank)) return false;
    text_add(text, "\"%s\" has shape %s, but is declared as %s", declared->name,
             SHAPE_TEXT(type->rank, type->dims, NULL), SHAPE_TEXT(said->rank, said->dims, symbols));
    if (!agrees) return true;
    text_add(text, source ? ", and \"%s\" makes" : ", and the inputs make%s", source ? source : "");
    text_add(text, " %s = %" PRId64, symbol_name(symbols, said->dims[axis]), size);
    return true;
}

static oph_error *locate(const struct frame *frame, const struct variable *variable,
                         oph_error *error) {
    return variable->producer ? location_error(&variable->producer->site.location, error)
                              : graph_error(frame->thread->program->graph, error);
}

static oph_error *check(const struct frame *frame, const struct declared_type *declared) {
    struct hint_policy *hints = frame->thread->hints;
    oph_dim dims[OPH_MAX_RANK];
    oph_type type = type_in_run(frame, declared->variable, dims);
    if (!declared_dtype_fits(declared, &type))
        return locate(frame, declared->variable, declared_type_error(declared, &type, NULL));

    bool only_warns = declared->is_hint && !hints->is_strict;
    char buffer[1024];
    struct text text = text_in(buffer, sizeof buffer);
    if ((only_warns && hints->has_warned) || !contradicts(frame, declared, &type, &text))
        return NULL;
    oph_error *error =
        locate(frame, declared->variable, error_new(OPH_INVALID_ARGUMENT, "%s", text.data));
    if (!only_warns) return error;
    if (!atomic_exchange(&hints->has_warned, true))
        host_log(frame->arena.host, OPH_LOG_WARNING,
                 "%s; the model's declared shapes are only hints, so the run goes on",
                 oph_error_message(error));
    oph_error_release(error);
    return NULL;
}

oph_error *declared_check_slowly(struct frame *frame) {
    const struct block *block = frame->plan->block;
    for (int64_t i = 0; i < block->unproven.count; i++) TRY(check(frame, block->unproven.items[i]));
    frame->checked_changes = frame->changes;
    return NULL;
}
