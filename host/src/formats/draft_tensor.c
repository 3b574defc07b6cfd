/* Turning what a reader found into types and tensors. */
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "formats/draft.h"

void type_draft_set_element(struct type_draft *type, const struct element_type *element) {
    type->dtype = element ? dtype_from_onnx(element->number) : OPH_DTYPE_UNKNOWN;
    type->unsupported = element && !type->dtype ? element->name : NULL;
}

oph_error *type_draft_add_dim(struct type_draft *type, oph_dim dim, const char *name) {
    if (type->rank == OPH_MAX_RANK)
        return error_new(OPH_LIMIT_EXCEEDED, "the rank is above the limit of %d", OPH_MAX_RANK);
    type->dims[type->rank] = dim;
    type->dim_names[type->rank++] = name;
    return NULL;
}

oph_error *type_draft_count(const struct type_draft *type, uint64_t *out_count) {
    if (type->unsupported)
        return error_new(OPH_UNSUPPORTED, "the type %s is not supported", type->unsupported);
    if (!type->dtype) return error_new(OPH_BAD_FILE, "a tensor with data needs an element type");
    bool is_known = type->rank >= 0;
    for (int32_t i = 0; i < type->rank; i++) is_known &= type->dims[i] >= 0;
    if (!is_known)
        return error_new(OPH_BAD_FILE, "a tensor with data needs a size for each dimension%s",
                         type->rank < 0 ? "; a scalar has no brackets" : "");
    size_t bytes = 0;
    TRY(shape_bytes(type->dtype, type->rank, type->dims, &bytes));
    *out_count = bytes / (uint64_t)oph_dtype_size(type->dtype);
    return NULL;
}

oph_error *tensor_draft_create(struct arena *arena, const struct type_draft *type,
                               oph_value **out_value) {
    assert(type->dtype && !type->unsupported && type->rank >= 0);
    TRY(value_allocate(arena->host, type->dtype, type->rank, type->dims, out_value));
    NEED(arena_adopt(arena, &(*out_value)->owner));
    return NULL;
}

oph_error *tensor_draft_set(oph_value *value, int64_t index, int64_t integer) {
    assert(index >= 0 && index < oph_count(&value->tensor));
    oph_dtype dtype = value->tensor.dtype;
    int64_t size = oph_dtype_size(dtype);
    if (dtype == OPH_BOOL) integer = integer != 0;
    if (size < 8) {
        int64_t range = INT64_C(1) << (8 * size);
        int64_t lowest = dtype_is_signed(dtype) ? -range / 2 : 0;
        if (integer < lowest || integer >= lowest + range)
            return error_new(OPH_BAD_FILE, "%" PRId64 " is out of range for %s%s", integer,
                             dtype_is_float(dtype) ? "the bits of a " : "", oph_dtype_name(dtype));
    }
    memcpy((char *)value->tensor.data + index * size, &integer, (size_t)size);
    return NULL;
}

oph_error *tensor_draft_read(struct arena *arena, const struct type_draft *type,
                             struct input *input, uint64_t offset, uint64_t length,
                             oph_value **out_value) {
    uint64_t count = 0;
    TRY(type_draft_count(type, &count));
    if (type->dtype == OPH_STRING)
        return error_new(OPH_BAD_FILE, "strings cannot be raw or external data");
    uint64_t bytes = count * (uint64_t)oph_dtype_size(type->dtype);
    if (length != bytes)
        return error_new(OPH_BAD_FILE, "%s%s takes %" PRIu64 " bytes, but the data has %" PRIu64,
                         oph_dtype_name(type->dtype), SHAPE_TEXT(type->rank, type->dims, NULL),
                         bytes, length);
    TRY(tensor_draft_create(arena, type, out_value));
    uint8_t *data = (*out_value)->tensor.data;
    TRY(input_read(input, offset, data, bytes));
    if (type->dtype == OPH_BOOL)
        for (uint64_t i = 0; i < count; i++) data[i] = data[i] != 0;
    return NULL;
}
