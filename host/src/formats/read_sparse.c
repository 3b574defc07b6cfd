/* Reading a SparseTensorProto into a dense tensor. */
#include <inttypes.h>
#include <string.h>

#include "formats/read_tensor.h"

/* A few bytes can name any size, so the dense tensors of a model are bounded by what it stores. */
enum { GROWTH_LIMIT = 100, GROWTH_ALLOWANCE = 16 << 20 };

static oph_error *count_growth(struct model_draft *model, const struct type_draft *type,
                               const oph_tensor *indices) {
    uint64_t count = 0;
    TRY(type_draft_count(type, &count));
    uint64_t bytes = count * (uint64_t)oph_dtype_size(type->dtype);
    model->sparse_stored += (uint64_t)oph_bytes(indices);
    if (bytes > GROWTH_ALLOWANCE + GROWTH_LIMIT * model->sparse_stored - model->sparse_made)
        return error_new(OPH_UNSUPPORTED,
                         "made dense, the sparse tensors are past the limit of 16 MiB and %d times "
                         "the size of their indices",
                         GROWTH_LIMIT);
    model->sparse_made += bytes;
    return NULL;
}

/* Indices are int64[N] into the flat tensor, or int64[N, rank]. */
static bool indices_fit(const oph_tensor *indices, const oph_tensor *values, int32_t rank) {
    return values->rank == 1 && indices->dtype == OPH_INT64 &&
           (indices->rank == 1 || (indices->rank == 2 && indices->shape[1] == rank)) &&
           indices->shape[0] == values->shape[0];
}

/* Where value `which` goes in the flat tensor, or -1 if that is outside it. */
static int64_t find_position(const oph_tensor *indices, int64_t which, const oph_tensor *dense) {
    if (indices->rank == 1) {
        int64_t position = oph_i64(indices)[which];
        return position < oph_count(dense) ? position : -1;
    }
    int64_t position = 0;
    for (int32_t axis = 0; axis < dense->rank; axis++) {
        int64_t index = oph_i64(indices)[which * dense->rank + axis];
        if (index < 0 || index >= dense->shape[axis]) return -1;
        position = position * dense->shape[axis] + index;
    }
    return position;
}

static oph_error *make_dense(struct model_draft *model, struct arena *arena,
                             struct type_draft *type, const oph_tensor *values,
                             const oph_tensor *indices, oph_value **out_value) {
    if (!values) return error_new(OPH_BAD_FILE, "it has no values");
    if (!indices) indices = &(oph_tensor){.dtype = OPH_INT64, .rank = 1, .shape = &(int64_t){0}};
    if (!indices_fit(indices, values, type->rank))
        return error_new(OPH_BAD_FILE, "N values need indices of int64[N] or int64[N, %d]",
                         type->rank);
    if (values->dtype == OPH_STRING) return error_new(OPH_UNSUPPORTED, "strings are not supported");
    type->dtype = values->dtype;
    TRY(count_growth(model, type, indices));
    TRY(tensor_draft_create(arena, type, out_value));
    const oph_tensor *dense = &(*out_value)->tensor;
    int64_t size = oph_dtype_size(dense->dtype);
    if (oph_count(dense)) memset(dense->data, 0, (size_t)oph_bytes(dense));
    for (int64_t i = 0; i < values->shape[0]; i++) {
        int64_t position = find_position(indices, i, dense);
        if (position < 0) return error_new(OPH_BAD_FILE, "index %" PRId64 " is out of range", i);
        memcpy(oph_u8(dense) + position * size, oph_u8(values) + i * size, (size_t)size);
    }
    return NULL;
}

oph_error *read_sparse_tensor(struct wire_reader *reader, struct span message, struct arena *arena,
                              struct model_draft *model, struct named_tensor *out_tensor) {
    *out_tensor = (struct named_tensor){.name = ""};
    struct type_draft type = {0};
    struct named_tensor indices = {0};
    for (struct field field; wire_next(reader, &message, &field);) {
        if (field.number == SPARSE_DIMS) TRY(read_dims(reader, &field, &type));
        if (field.number == SPARSE_VALUES || field.number == SPARSE_INDICES)
            TRY(read_tensor(reader, wire_message(reader, &field), arena, model,
                            field.number == SPARSE_VALUES ? out_tensor : &indices));
    }
    oph_error *error = make_dense(model, arena, &type, oph_value_tensor(out_tensor->value),
                                  oph_value_tensor(indices.value), &out_tensor->value);
    return error_prefix(error, "sparse tensor \"%s\": ", out_tensor->name);
}
