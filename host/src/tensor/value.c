/* Counted tensors. */
#include "tensor/value.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* Smaller tensors are not worth the slower aligned allocation. */
enum { ALIGNED_FROM = 256 };

static void destroy(struct owner *owner) {
    oph_value *value = CONTAINER_OF(owner, oph_value, owner);
    assert(!value->prepared); /* each blob keeps its value */
    arena_free(&value->arena);
    owner_release(value->storage);
    oph_value_release(value->on_host);
    host_free(value);
}

/* One block holds the value, its shape and then `bytes` of data. */
static oph_value *allocate(oph_host *host, oph_dtype dtype, int32_t rank, const int64_t *shape,
                           size_t bytes) {
    size_t head = sizeof(oph_value) + (size_t)rank * sizeof *shape;
    head = (head + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
    oph_value *value = bytes < ALIGNED_FROM ? host_allocate(host, head + bytes)
                                            : host_allocate_data(host, head + bytes);
    if (!value) return NULL;
    *value = (oph_value){
        .tensor = {(char *)value + head, OPH_DEVICE_CPU, 0, rank, dtype, value->shape, NULL, 0},
        .arena = {.host = host},
    };
    owner_init(&value->owner, destroy);
    for (int32_t i = 0; i < rank; i++) value->shape[i] = shape[i];
    return value;
}

oph_error *value_allocate(oph_host *host, oph_dtype dtype, int32_t rank, const int64_t *shape,
                          oph_value **out_value) {
    *out_value = NULL;
    size_t bytes = 0;
    TRY(shape_bytes(dtype, rank, shape, &bytes));
    oph_value *value = allocate(host, dtype, rank, shape, bytes);
    if (!value)
        return error_new(OPH_OUT_OF_MEMORY, "out of memory for a %s%s tensor",
                         oph_dtype_name(dtype), SHAPE_TEXT(rank, shape, NULL));
    if (dtype == OPH_STRING)
        for (size_t i = 0; i < bytes / sizeof(oph_string); i++)
            oph_strings(&value->tensor)[i] = (oph_string){"", 0};
    *out_value = value;
    return NULL;
}

oph_error *value_share(oph_host *host, const oph_tensor *view, struct owner *storage,
                       oph_value **out_value) {
    assert(!view->strides && !view->byte_offset);
    NEED(*out_value = allocate(host, view->dtype, view->rank, view->shape, 0));
    (*out_value)->tensor.data = view->data;
    if (view->device_type) (*out_value)->tensor.device_type = view->device_type;
    (*out_value)->tensor.device_index = view->device_index;
    (*out_value)->storage = storage;
    owner_retain(storage);
    return NULL;
}

oph_error *value_set_string(oph_value *value, int64_t index, const char *data, int64_t length) {
    assert(value->tensor.dtype == OPH_STRING && index >= 0 && index < oph_count(&value->tensor));
    if (length < 0 || (length && !data))
        return error_new(OPH_INVALID_ARGUMENT, "string %" PRId64 " has length %" PRId64 "%s", index,
                         length, data ? "" : " and no data");
    const char *copy = length ? arena_copy(&value->arena, data, (size_t)length) : "";
    NEED(copy);
    oph_strings(&value->tensor)[index] = (oph_string){copy, length};
    return NULL;
}

oph_error *value_copy(oph_host *host, const oph_tensor *view, oph_value **out_value) {
    *out_value = NULL;
    size_t bytes = 0;
    TRY(tensor_check(view, &bytes));
    if (view->dtype == OPH_HANDLE)
        return error_new(OPH_INVALID_ARGUMENT, "a handle cannot be used here, only a tensor");
    oph_value *value = NULL;
    TRY(value_allocate(host, view->dtype, view->rank, view->shape, &value));
    tensor_gather(view, value->tensor.data);
    int64_t string_count = view->dtype == OPH_STRING ? oph_count(view) : 0;
    for (int64_t i = 0; i < string_count; i++) {
        oph_string string = oph_strings(&value->tensor)[i];
        oph_error *error = value_set_string(value, i, string.data, string.length);
        if (error) {
            oph_value_release(value);
            return error;
        }
    }
    *out_value = value;
    return NULL;
}

oph_error *oph_value_create(oph_host *host, oph_dtype dtype, int32_t rank, const int64_t *shape,
                            oph_value **out_value) {
    REQUIRE(out_value);
    *out_value = NULL;
    REQUIRE(host);
    if (dtype == OPH_HANDLE) return error_new(OPH_INVALID_ARGUMENT, "only an op can make a handle");
    TRY(value_allocate(host, dtype, rank, shape, out_value));
    const oph_tensor *tensor = &(*out_value)->tensor;
    if (dtype != OPH_STRING) memset(tensor->data, 0, (size_t)oph_bytes(tensor));
    return NULL;
}

const oph_tensor *oph_value_tensor(const oph_value *value) {
    return value ? &value->tensor : NULL;
}

void oph_value_retain(oph_value *value) {
    if (value) owner_retain(&value->owner);
}

void oph_value_release(oph_value *value) {
    if (value) owner_release(&value->owner);
}
