/* Reads and changes the layout of a sequence with several heads. */
#include "heads.h"

#include <inttypes.h>

oph_code def_read_heads(oph_call *call, int64_t input, const char *name,
                        const char *count_attribute, def_heads *out_heads) {
    const oph_type *type = oph_input_type(call, input);
    const int64_t count = std_int_attribute_or(call, count_attribute, 0);
    *out_heads = (def_heads){OPH_DIM_UNKNOWN, OPH_DIM_UNKNOWN, OPH_DIM_UNKNOWN, OPH_DIM_UNKNOWN};
    if (!type || type->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    const oph_dim *dims = type->dims;
    if (type->rank == DEF_SPLIT) {
        *out_heads = (def_heads){dims[0], dims[1], dims[2], dims[3]};
        return OPH_OK;
    }
    if (type->rank != DEF_PACKED) {
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"%s\" has shape %s, but needs rank 3 or 4",
                        name, oph_shape_text(call, type->rank, dims));
    }
    if (count < 1 || (oph_dim_is_known(dims[2]) && dims[2] % count != 0)) {
        return oph_fail(call, OPH_INVALID_ARGUMENT,
                        "\"%s\" has shape %s, so it needs a \"%s\" that divides its last size",
                        name, oph_shape_text(call, type->rank, dims), count_attribute);
    }
    *out_heads = (def_heads){dims[0], count, dims[1],
                             oph_dim_is_known(dims[2]) ? dims[2] / count : OPH_DIM_UNKNOWN};
    return OPH_OK;
}

void def_split_heads(def_text *text, int32_t rank, const char *name, const char *value,
                     int64_t count) {
    if (rank == DEF_SPLIT) {
        def_add(text, "%s = Identity(%s) ", name, value);
        return;
    }
    def_add(text, "%s_layout = Constant<value_ints = [0, 0, %" PRId64 ", -1]>() ", name, count);
    def_add(text, "%s_by_step = Reshape(%s, %s_layout) ", name, value, name);
    def_add(text, "%s = Transpose<perm = [0, 2, 1, 3]>(%s_by_step) ", name, name);
}

void def_restore_layout(def_text *text, int32_t rank, const char *name, const char *value) {
    if (rank == DEF_SPLIT) {
        def_add(text, "%s = Identity(%s) ", name, value);
        return;
    }
    def_add(text, "%s_by_step = Transpose<perm = [0, 2, 1, 3]>(%s) ", name, value);
    def_add(text, "%s_layout = Constant<value_ints = [0, 0, -1]>() ", name);
    def_add(text, "%s = Reshape(%s_by_step, %s_layout) ", name, name, name);
}
