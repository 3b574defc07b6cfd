/* Proving that an op can take its inputs in every run. Inference asks only whether it may. */
#include "compile/build.h"

/* What the signature's dimension names stand for so far, and which input said so. */
struct proof {
    const struct operation *operation;
    uint32_t bound_names;
    struct axes {
        const struct variable *variable;
        int32_t first;
        int32_t count; /* OPH_RANK_UNKNOWN for the whole of a shape that is not known */
    } names[SIGNATURE_LIMIT];
};

static bool axes_surely_equal(struct axes a, struct axes b) {
    if (a.variable == b.variable && a.first == b.first && a.count == b.count) return true;
    if (a.count < 0 || a.count != b.count) return false;
    for (int32_t i = 0; i < a.count; i++) {
        oph_dim dim = a.variable->fact.type.dims[a.first + i];
        if (dim == OPH_DIM_UNKNOWN || dim != b.variable->fact.type.dims[b.first + i]) return false;
    }
    return true;
}

static bool dimension_surely_fits(struct proof *proof, struct dimension dimension,
                                  struct axes axes) {
    if (dimension.kind == DIMENSION_ANY) return true;
    if (dimension.kind == DIMENSION_SIZE || dimension.kind == DIMENSION_ATTRIBUTE)
        return (dimension.kind == DIMENSION_ATTRIBUTE &&
                !proof->operation->site.attributes[dimension.value]) ||
               axes.variable->fact.type.dims[axes.first] >= 0;
    if (proof->bound_names >> dimension.value & 1)
        return axes_surely_equal(proof->names[dimension.value], axes);
    proof->bound_names |= 1U << dimension.value;
    proof->names[dimension.value] = axes;
    return true;
}

static bool input_surely_fits(struct proof *proof, const struct argument *argument,
                              const struct variable *input) {
    const oph_type *type = &input->fact.type;
    int32_t count = (int32_t)argument->info.dim_count;
    if (!type->dtype || (argument->resource && !type->resource_type)) return false;
    if (count < 0) return true;
    if (type->rank < 0)
        return count == 1 && argument->has_pack &&
               dimension_surely_fits(proof, argument->dims[0],
                                     (struct axes){input, 0, OPH_RANK_UNKNOWN});
    for (int32_t i = 0, axis = 0; i < count; i++) {
        struct axes axes = {input, axis,
                            argument->dims[i].kind == DIMENSION_PACK ? type->rank - count + 1 : 1};
        if (!dimension_surely_fits(proof, argument->dims[i], axes)) return false;
        axis += axes.count;
    }
    return true;
}

bool operation_surely_fits(const struct operation *operation) {
    const struct signature *signature = &operation->site.op->signature;
    struct proof proof = {.operation = operation};
    for (int64_t i = 0; i < operation->site.input_count; i++) {
        const struct variable *input = operation->inputs[i];
        if (input && !input_surely_fits(&proof, argument_at(&signature->inputs, i), input))
            return false;
        if (i >= arguments_fixed(&signature->inputs)) proof.bound_names &= ~signature->item_names;
    }
    return true;
}
