/* The rules of control flow. */
#include "compile/control_rules.h"

#include <inttypes.h>

#include "op/infer.h"

oph_error *control_not_single(const char *what, const char *name, const char *given,
                              oph_dtype dtype) {
    return error_new(OPH_INVALID_ARGUMENT, "the %s \"%s\" is %s, but must be one %s", what, name,
                     given, oph_dtype_name(dtype));
}

oph_error *scan_axis_resolve(const char *name, int64_t axis, int32_t rank, int32_t *out_axis) {
    *out_axis = (int32_t)(axis < 0 ? axis + rank : axis);
    if (axis >= -rank && axis < rank) return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "\"%s\" is scanned along axis %" PRId64 ", but has rank %d", name, axis, rank);
}

oph_error *stack_check_item(const char *name, oph_dtype dtype, int32_t rank) {
    if (dtype == OPH_HANDLE)
        return error_new(OPH_INVALID_ARGUMENT,
                         "\"%s\" is a handle, which cannot be stacked; carry it as a state", name);
    if (rank == OPH_MAX_RANK)
        return error_new(OPH_LIMIT_EXCEEDED, "stacking \"%s\" gives a rank above the limit of %d",
                         name, OPH_MAX_RANK);
    return NULL;
}

oph_error *scan_check_lengths(const char *name, oph_dim length, const char *other_name,
                              oph_dim other_length) {
    if (shapes_agree(1, &length, 1, &other_length)) return NULL;
    return error_new(OPH_INVALID_ARGUMENT,
                     "\"%s\" has %" PRId64 " step%s, but \"%s\" has %" PRId64
                     "; they must have as many",
                     name, length, plural(length), other_name, other_length);
}
