/* Reads lists of axes and sizes, and carries symbolic values through shape functions. */
#include "symbols.h"

#include <inttypes.h>

#include "elements.h"
#include "ops.h"

/* A number in the range that names use is moved just below it. It is as far from any size there,
 * and cannot be taken for a name. */
static void keep_clear_of_names(std_list *list) {
    for (int64_t i = 0; i < list->count; i++) {
        if (!oph_dim_is_known(list->items[i])) list->items[i] = OPH_DIM_UNKNOWN - 1;
    }
}

static oph_code check_length(oph_call *call, const char *name, int64_t count) {
    if (count <= OPH_MAX_VALUES) return OPH_OK;
    return oph_fail(call, OPH_LIMIT_EXCEEDED,
                    "\"%s\" has %" PRId64 " elements, but a tensor has at most %d axes", name,
                    count, OPH_MAX_RANK);
}

static void read_values(oph_call *call, int64_t input, int64_t count, oph_dim *items) {
    int64_t found = 0;
    const oph_dim *values = oph_input_values(call, input, &found);
    for (int64_t i = 0; i < count; i++)
        items[i] = values && i < found ? values[i] : OPH_DIM_UNKNOWN;
}

oph_code std_input_list(oph_call *call, int64_t input, const char *name, std_list *out_list) {
    const oph_type *type = oph_input_type(call, input);
    out_list->count = type ? STD_LIST_UNKNOWN : STD_LIST_ABSENT;
    if (!type || type->rank == OPH_RANK_UNKNOWN) return OPH_OK;
    if (type->rank > 1) {
        return oph_fail(call, OPH_INVALID_ARGUMENT, "\"%s\" has shape %s, but must be a vector",
                        name, oph_shape_text(call, type->rank, type->dims));
    }
    oph_dim count = type->rank == 0 ? 1 : type->dims[0];
    if (!oph_dim_is_known(count)) return OPH_OK;
    STD_TRY(check_length(call, name, count));
    const oph_tensor *constant = oph_input_constant(call, input);
    if (constant) {
        std_tensor_list(constant, out_list);
    } else {
        out_list->count = count;
        read_values(call, input, count, out_list->items);
    }
    return OPH_OK;
}

void std_tensor_list(const oph_tensor *tensor, std_list *out_list) {
    out_list->count = tensor ? oph_count(tensor) : STD_LIST_ABSENT;
    if (!tensor) return;
    std_convert(tensor->dtype, tensor->data, OPH_INT64, out_list->items, out_list->count);
    keep_clear_of_names(out_list);
}

oph_code std_attribute_list(oph_call *call, const oph_attribute *attribute, std_list *out_list) {
    out_list->count = STD_LIST_ABSENT;
    if (!attribute) return OPH_OK;
    STD_TRY(check_length(call, attribute->name, attribute->count));
    out_list->count = attribute->count;
    for (int64_t i = 0; i < attribute->count; i++) out_list->items[i] = attribute->ints[i];
    keep_clear_of_names(out_list);
    return OPH_OK;
}

bool std_list_is_known(const std_list *list) {
    for (int64_t i = 0; i < list->count; i++) {
        if (!oph_dim_is_known(list->items[i])) return false;
    }
    return list->count != STD_LIST_UNKNOWN;
}

oph_code std_list_axes(oph_call *call, const char *name, std_list *list, int32_t rank,
                       uint64_t *out_mask) {
    *out_mask = 0;
    for (int64_t i = 0; i < list->count; i++) {
        int32_t axis;
        STD_TRY(std_axis(call, name, list->items[i], rank, &axis));
        if (*out_mask >> axis & 1) {
            return oph_fail(call, OPH_INVALID_ARGUMENT, "\"%s\" names axis %d twice", name, axis);
        }
        *out_mask |= UINT64_C(1) << axis;
        list->items[i] = axis;
    }
    return OPH_OK;
}

oph_code std_input_shape(oph_call *call, int64_t input, const char *name, std_shape *out_shape) {
    std_list list;
    out_shape->rank = OPH_RANK_UNKNOWN;
    STD_TRY(std_input_list(call, input, name, &list));
    if (list.count < 0) return OPH_OK;
    if (list.count > OPH_MAX_RANK) return std_set_output_rank(call, 0, list.count);
    out_shape->rank = (int32_t)list.count;
    for (int32_t i = 0; i < out_shape->rank; i++) out_shape->dims[i] = list.items[i];
    return OPH_OK;
}

oph_code std_check_sizes(oph_call *call, const char *name, const std_shape *shape) {
    for (int32_t i = 0; i < shape->rank; i++) {
        if (oph_dim_is_known(shape->dims[i]) && shape->dims[i] < 0) {
            return oph_fail(call, OPH_INVALID_ARGUMENT,
                            "\"%s\" holds %" PRId64 ", but a size cannot be negative", name,
                            shape->dims[i]);
        }
    }
    return OPH_OK;
}

oph_code std_check_single(oph_call *call, int64_t input, const char *name) {
    const oph_type *type = oph_input_type(call, input);
    for (int32_t i = 0; type && i < type->rank; i++) {
        if (std_dims_differ(type->dims[i], 1)) {
            return oph_fail(call, OPH_INVALID_ARGUMENT, "\"%s\" has shape %s, but must be a scalar",
                            name, oph_shape_text(call, type->rank, type->dims));
        }
    }
    return OPH_OK;
}

oph_code std_input_size(oph_call *call, int64_t input, const char *name, int64_t least,
                        oph_dim *out_size) {
    std_list list;
    *out_size = OPH_DIM_UNKNOWN;
    STD_TRY(std_check_single(call, input, name));
    STD_TRY(std_input_list(call, input, name, &list));
    if (list.count == 1) *out_size = list.items[0];
    if (!oph_dim_is_known(*out_size) || *out_size >= least) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"%s\" is %" PRId64 ", but must be %" PRId64 " or more", name, *out_size,
                    least);
}

oph_code std_check_attribute(oph_call *call, int64_t index, int64_t least, int64_t most) {
    const int64_t value = oph_int_attribute(call, index);
    if (value >= least && value <= most) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT,
                    "\"%s\" is %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
                    call->attributes[index]->name, value, least, most);
}

oph_code std_check_rank(oph_call *call, int64_t input, const char *name, int32_t least) {
    const oph_type *type = oph_input_type(call, input);
    if (type->rank == OPH_RANK_UNKNOWN || type->rank >= least) return OPH_OK;
    return oph_fail(call, OPH_INVALID_ARGUMENT, "\"%s\" has shape %s, but needs rank %d or more",
                    name, oph_shape_text(call, type->rank, type->dims), least);
}

static bool shape_symbols(const oph_type *type, std_symbols *symbols) {
    if (!type || type->rank == OPH_RANK_UNKNOWN) return false;
    if (type->dtype != OPH_INT64 && type->dtype != OPH_INT32 && type->dtype != OPH_BOOL) {
        return false;
    }
    int64_t count = 1;
    for (int32_t i = 0; i < type->rank; i++) {
        if (type->dims[i] < 0 || type->dims[i] > OPH_MAX_VALUES) return false;
        count *= type->dims[i];
        if (count > OPH_MAX_VALUES) return false;
    }
    symbols->tensor = (oph_tensor){
        .data = symbols->items, .rank = type->rank, .dtype = OPH_INT64, .shape = type->dims};
    return true;
}

bool std_output_symbols(oph_call *call, int64_t output, std_symbols *out_symbols) {
    return call->values_wanted && shape_symbols(oph_output_type(call, output), out_symbols);
}

bool std_input_symbols(oph_call *call, int64_t input, std_symbols *out_symbols) {
    if (!shape_symbols(oph_input_type(call, input), out_symbols)) return false;
    read_values(call, input, oph_count(&out_symbols->tensor), out_symbols->items);
    return true;
}

oph_code std_emit_symbols(oph_call *call, int64_t output, std_symbols *symbols) {
    oph_dtype dtype = oph_output_type(call, output)->dtype;
    int64_t count = oph_count(&symbols->tensor);
    for (int64_t i = 0; i < count; i++) {
        oph_dim *item = &symbols->items[i];
        if (dtype == OPH_BOOL) *item = oph_dim_is_known(*item) ? *item != 0 : OPH_DIM_UNKNOWN;
        if (dtype == OPH_INT32 && oph_dim_is_known(*item)) *item = (int32_t)*item;
    }
    return oph_set_output_values(call, output, count, symbols->items);
}

oph_code std_forward_symbols(oph_call *call) {
    std_symbols output, input;
    if (!std_output_symbols(call, 0, &output) || !std_input_symbols(call, 0, &input)) return OPH_OK;
    return std_emit_symbols(call, 0, &input);
}

oph_code std_axis_infer(oph_call *call) {
    const oph_attribute *attribute = oph_find_attribute(call, "axis");
    const int32_t rank = oph_input_type(call, 0)->rank;
    int32_t axis;
    if (!attribute || rank == OPH_RANK_UNKNOWN) return OPH_OK;
    return std_axis(call, "axis", attribute->ints[0], rank, &axis);
}
