/* Axes, broadcasting and checked sizes for the standard operators. */
#include "common.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

oph_code std_axis(oph_call *call, const char *name, int64_t axis, int32_t rank, int32_t *out_axis) {
    *out_axis = 0;
    if (axis >= -rank && axis < rank) {
        *out_axis = std_front_axis(axis, rank);
        return OPH_OK;
    }
    if (rank == 0) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"%s\" names axis %" PRId64 ", but a scalar has no axes", name, axis);
    }
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"%s\" names axis %" PRId64 ", but rank %d has axes %d to %d", name, axis,
                    rank, -rank, rank - 1);
}

static oph_code overflow(oph_call *call, oph_dim a, char sign, oph_dim b) {
    return oph_fail(call, OPH_OUT_OF_RANGE, "the size %" PRId64 " %c %" PRId64 " overflows 64 bits",
                    a, sign, b);
}

oph_code std_dim_add(oph_call *call, oph_dim a, oph_dim b, oph_dim *out_dim) {
    if (oph_dim_is_known(a) && oph_dim_is_known(b)) {
        bool wraps = __builtin_add_overflow(a, b, out_dim);
        return wraps || !oph_dim_is_known(*out_dim) ? overflow(call, a, '+', b) : OPH_OK;
    }
    *out_dim = a == 0 ? b : b == 0 ? a : OPH_DIM_UNKNOWN;
    return OPH_OK;
}

oph_code std_dim_multiply(oph_call *call, oph_dim a, oph_dim b, oph_dim *out_dim) {
    if (oph_dim_is_known(a) && oph_dim_is_known(b)) {
        return __builtin_mul_overflow(a, b, out_dim) ? overflow(call, a, '*', b) : OPH_OK;
    }
    *out_dim = a == 0 || b == 0 ? 0 : a == 1 ? b : b == 1 ? a : OPH_DIM_UNKNOWN;
    return OPH_OK;
}

oph_code std_dim_product(oph_call *call, const oph_dim *dims, int32_t begin, int32_t end,
                         oph_dim *out_dim) {
    *out_dim = 1;
    for (int32_t i = begin; i < end; i++) {
        STD_TRY(std_dim_multiply(call, *out_dim, dims[i], out_dim));
    }
    return OPH_OK;
}

oph_code std_broadcast(oph_call *call, std_shape *shape, int32_t rank, const oph_dim *dims) {
    std_shape result = {.rank = rank > shape->rank ? rank : shape->rank};
    for (int32_t back = 1; back <= result.rank; back++) {
        oph_dim a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        oph_dim b = back <= rank ? dims[rank - back] : 1;
        if (a != 1 && b != 1 && std_dims_differ(a, b)) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "the shapes %s and %s cannot be broadcast: %" PRId64 " and %" PRId64
                            " must be equal, or one of them 1",
                            oph_shape_text(call, shape->rank, shape->dims),
                            oph_shape_text(call, rank, dims), a, b);
        }
        result.dims[result.rank - back] = std_dim_broadcast(a, b);
    }
    *shape = result;
    return OPH_OK;
}

oph_code std_check_broadcast(oph_call *call, const char *name, const oph_type *type, int32_t rank,
                             const oph_dim *dims) {
    if (!type) return OPH_OK;
    bool fits = type->rank <= rank;
    for (int32_t back = 1; fits && back <= type->rank; back++) {
        const oph_dim dim = type->dims[type->rank - back];
        fits = dim == 1 || !std_dims_differ(dim, dims[rank - back]);
    }
    if (fits) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"%s\" has shape %s, which cannot be broadcast to %s", name,
                    oph_shape_text(call, type->rank, type->dims), oph_shape_text(call, rank, dims));
}

oph_code std_set_output_rank(oph_call *call, int64_t output, int64_t rank) {
    if (rank > OPH_MAX_RANK) {
        return oph_fail(call, OPH_LIMIT_EXCEEDED,
                        "the result would have rank %" PRId64 ", but the limit is %d", rank,
                        OPH_MAX_RANK);
    }
    oph_dim dims[OPH_MAX_RANK];
    for (int32_t i = 0; i < OPH_MAX_RANK; i++) dims[i] = OPH_DIM_UNKNOWN;
    return std_set_output_shape(call, output, (int32_t)rank, dims);
}

int64_t std_int_attribute_or(oph_call *call, const char *name, int64_t absent) {
    const oph_attribute *attribute = oph_find_attribute(call, name);
    return attribute ? attribute->ints[0] : absent;
}

oph_code std_choose(oph_call *call, const char *name, const char *text, const char *const *choices,
                    int32_t *out_choice) {
    for (*out_choice = 0; choices[*out_choice]; ++*out_choice) {
        if (strcmp(text, choices[*out_choice]) == 0) return OPH_OK;
    }
    *out_choice = 0;
    char list[256] = "";
    for (size_t i = 0, used = 0; choices[i] && used < sizeof list; i++) {
        const char *joint = i == 0 ? "" : choices[i + 1] ? ", " : " or ";
        used += (size_t)snprintf(list + used, sizeof list - used, "%s\"%s\"", joint, choices[i]);
    }
    return oph_fail(call, OPH_INVALID_ARGUMENT, "\"%s\" is \"%.64s\", but must be %s", name, text,
                    list);
}

oph_code std_choose_attribute(oph_call *call, int64_t index, const char *const *choices,
                              int32_t *out_choice) {
    *out_choice = 0;
    if (index >= call->attribute_count) return OPH_OK;
    return std_choose(call, call->attributes[index]->name, oph_string_attribute(call, index),
                      choices, out_choice);
}
