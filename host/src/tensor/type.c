/* Element types, shapes and inferred types. */
#include "tensor/type.h"

#include <inttypes.h>
#include <string.h>

#include "base/sized.h"

#define NAMED(constant, number, name) {constant, name},
static const struct {
    oph_dtype dtype;
    const char *name;
} named_dtypes[] = {OPH_DTYPES(NAMED)};
_Static_assert(sizeof named_dtypes / sizeof *named_dtypes == DTYPE_COUNT,
               "each type in OPH_DTYPES needs its row in DTYPE_TABLE");

const char *oph_dtype_name(oph_dtype dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (named_dtypes[i].dtype == dtype) return named_dtypes[i].name;
    return "unknown";
}

oph_dtype oph_dtype_from_name(const char *name) {
    for (int i = 0; name && i < DTYPE_COUNT; i++)
        if (strcmp(named_dtypes[i].name, name) == 0) return named_dtypes[i].dtype;
    return OPH_DTYPE_UNKNOWN;
}

static oph_error *check_dtype(oph_dtype dtype) {
    if (dtype_index(dtype) >= 0) return NULL;
    return error_new(OPH_UNSUPPORTED,
                     "the element type with DLPack code %d, %d bits and %d lanes is not supported",
                     dtype & 0xff, (dtype >> 8) & 0xff, (dtype >> 16) & 0xffff);
}

static oph_error *check_rank(int32_t rank, const int64_t *dims) {
    if (rank < 0) return error_new(OPH_INVALID_ARGUMENT, "rank %d is negative", rank);
    if (rank > OPH_MAX_RANK)
        return error_new(OPH_LIMIT_EXCEEDED, "rank %d is above the limit of %d", rank,
                         OPH_MAX_RANK);
    if (rank && !dims) return error_new(OPH_INVALID_ARGUMENT, "rank %d comes with no shape", rank);
    return NULL;
}

oph_error *shape_bytes(oph_dtype dtype, int32_t rank, const int64_t *shape, size_t *out_bytes) {
    TRY(check_dtype(dtype));
    TRY(check_rank(rank, shape));
    if (dtype == OPH_HANDLE && rank)
        return error_new(OPH_INVALID_ARGUMENT, "a handle is a scalar, but this one has shape %s",
                         SHAPE_TEXT(rank, shape, NULL));
    /* Empty dimensions are left out of the product, so that no partial product, such as a stride,
     * can overflow in a kernel either. */
    int64_t bytes = oph_dtype_size(dtype);
    bool empty = false;
    for (int32_t i = 0; i < rank; i++) {
        if (shape[i] < 0)
            return error_new(OPH_INVALID_ARGUMENT, "dimension %d of a shape is %" PRId64, i,
                             shape[i]);
        empty |= shape[i] == 0;
        if (shape[i] && __builtin_mul_overflow(bytes, shape[i], &bytes))
            return error_new(OPH_LIMIT_EXCEEDED, "the size of a %s%s tensor overflows",
                             oph_dtype_name(dtype), SHAPE_TEXT(rank, shape, NULL));
    }
    *out_bytes = empty ? 0 : (size_t)bytes;
    return NULL;
}

const char *symbol_name(const symbol_list *symbols, oph_dim dim) {
    if (!symbols || oph_dim_is_known(dim)) return NULL;
    int64_t index = dim - OPH_DIM_UNKNOWN - 1;
    return index >= 0 && index < symbols->count ? symbols->items[index] : NULL;
}

static const char *format_dims(struct text *text, int32_t rank, const oph_dim *dims,
                               const char *const *names, const symbol_list *symbols) {
    if (rank < 0) return text_add(text, "[...]");
    text_add(text, "[");
    for (int32_t i = 0; i < rank; i++) {
        const char *name = names ? names[i] : symbol_name(symbols, dims[i]);
        if (i) text_add(text, ", ");
        if (oph_dim_is_known(dims[i]) && (dims[i] >= 0 || !name))
            text_add(text, "%" PRId64, dims[i]);
        else
            text_add(text, "%s", name ? name : "?");
    }
    return text_add(text, "]");
}

const char *shape_format(struct text *text, int32_t rank, const oph_dim *dims,
                         const symbol_list *symbols) {
    return format_dims(text, rank, dims, NULL, symbols);
}

const char *type_format(struct text *text, const oph_type *type, const symbol_list *symbols) {
    if (type->dtype == OPH_HANDLE && type->resource_type)
        return text_add(text, "resource<%s>", type->resource_type);
    if (type->dtype == OPH_HANDLE) return text_add(text, "handle");
    text_add(text, "%s", type->dtype ? oph_dtype_name(type->dtype) : "?");
    return format_dims(text, type->rank, type->dims, type->dim_names, symbols);
}

uint64_t oph_type_format(const oph_type *type, char *text, uint64_t capacity) {
    struct text result = text_in(text, capacity);
    oph_type ours;
    oph_error *error = SIZED_READ(oph_type, &ours, type);
    if (type && !error)
        type_format(&result, &ours, NULL);
    else
        text_add(&result, "?[...]");
    oph_error_release(error);
    return result.length;
}

oph_error *type_copy(struct arena *arena, const oph_type *type, const oph_type **out_copy) {
    *out_copy = NULL;
    if (!type) return NULL;
    oph_type *copy = ARENA_NEW(arena, oph_type, 1);
    NEED(copy);
    TRY(SIZED_READ(oph_type, copy, type));
    if (copy->dtype) TRY(check_dtype(copy->dtype));
    if (copy->rank != OPH_RANK_UNKNOWN) TRY(check_rank(copy->rank, copy->dims));
    if (copy->dtype == OPH_HANDLE && copy->rank > 0)
        return error_new(OPH_INVALID_ARGUMENT, "a handle is a scalar, not of rank %d", copy->rank);
    if (copy->dtype == OPH_HANDLE) copy->rank = 0;
    int32_t rank = copy->rank < 0 ? 0 : copy->rank;
    oph_dim *dims = ARENA_NEW(arena, oph_dim, rank);
    const char **names = ARENA_NEW(arena, const char *, rank);
    NEED(dims && names);
    for (int32_t i = 0; i < rank; i++) {
        dims[i] = copy->dims[i] < 0 ? OPH_DIM_UNKNOWN : copy->dims[i];
        if (dims[i] < 0 && copy->dim_names && copy->dim_names[i] && *copy->dim_names[i])
            NEED(names[i] = arena_string(arena, copy->dim_names[i]));
    }
    copy->dims = dims;
    copy->dim_names = names;
    if (copy->resource_type) NEED(copy->resource_type = arena_string(arena, copy->resource_type));
    *out_copy = copy;
    return NULL;
}
