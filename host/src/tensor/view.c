/* Checking, gathering and comparing views. */
#include "tensor/view.h"

#include <assert.h>
#include <string.h>

oph_error *tensor_check(const oph_tensor *view, size_t *out_bytes) {
    TRY(shape_bytes(view->dtype, view->rank, view->shape, out_bytes));
    if (view->device_type != 0 && view->device_type != OPH_DEVICE_CPU)
        return error_new(OPH_UNSUPPORTED,
                         "the tensor is on DLPack device type %d; copy it to host memory",
                         view->device_type);
    if (*out_bytes && !view->data)
        return error_new(OPH_INVALID_ARGUMENT, "a %s%s tensor has no data",
                         oph_dtype_name(view->dtype), SHAPE_TEXT(view->rank, view->shape, NULL));
    return NULL;
}

/* How many of the last dimensions lie in memory as one row-major run. */
static int32_t dense_tail(const oph_tensor *view, int64_t *out_count) {
    int32_t axis = view->rank;
    *out_count = 1;
    for (; axis > 0; axis--) {
        int64_t size = view->shape[axis - 1];
        if (view->strides && size != 1 && view->strides[axis - 1] != *out_count) break;
        *out_count *= size;
    }
    return view->rank - axis;
}

bool tensor_is_dense(const oph_tensor *view) {
    int64_t count = 0;
    uintptr_t alignment = view->dtype == OPH_STRING ? 8 : (uintptr_t)oph_dtype_size(view->dtype);
    return ((uintptr_t)tensor_start(view) & (alignment - 1)) == 0 &&
           (!view->strides || dense_tail(view, &count) == view->rank);
}

static void gather_bytes(const oph_tensor *view, void *dense) {
    if (oph_count(view) == 0) return;
    if (!view->strides) {
        memcpy(dense, tensor_start(view), (size_t)oph_bytes(view));
        return;
    }
    int64_t run = 0;
    int32_t outer = view->rank - dense_tail(view, &run);
    int64_t size = oph_dtype_size(view->dtype);
    int64_t index[OPH_MAX_RANK] = {0};
    int64_t offset = 0;
    for (char *to = dense;; to += run * size) {
        memcpy(to, tensor_start(view) + offset * size, (size_t)(run * size));
        int32_t axis = outer - 1;
        for (; axis >= 0 && ++index[axis] == view->shape[axis]; axis--) {
            offset -= (index[axis] - 1) * view->strides[axis];
            index[axis] = 0;
        }
        if (axis < 0) return;
        offset += view->strides[axis];
    }
}

void tensor_gather(const oph_tensor *view, void *dense) {
    gather_bytes(view, dense);
    uint8_t *bytes = dense;
    int64_t bool_count = view->dtype == OPH_BOOL ? oph_count(view) : 0;
    for (int64_t i = 0; i < bool_count; i++) bytes[i] = bytes[i] != 0;
}

bool tensor_can_alias(const oph_tensor *view, const oph_tensor *source) {
    bool same_elements = view->dtype == source->dtype ||
                         (dtype_is_plain(view->dtype) && dtype_is_plain(source->dtype) &&
                          oph_dtype_size(view->dtype) <= oph_dtype_size(source->dtype));
    return same_elements && oph_bytes(view) == oph_bytes(source);
}

bool tensor_equal(const oph_tensor *a, const oph_tensor *b) {
    assert(!a->byte_offset && !b->byte_offset);
    if (a->dtype != b->dtype || !shape_equal(a, b->rank, b->shape)) return false;
    if (a->dtype != OPH_STRING) return memcmp(a->data, b->data, (size_t)oph_bytes(a)) == 0;
    for (int64_t i = 0, count = oph_count(a); i < count; i++) {
        oph_string x = oph_strings(a)[i];
        oph_string y = oph_strings(b)[i];
        if (x.length != y.length || memcmp(x.data, y.data, (size_t)x.length) != 0) return false;
    }
    return true;
}
