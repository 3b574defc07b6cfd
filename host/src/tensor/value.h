/* Counted tensors. */
#ifndef OPHOST_TENSOR_VALUE_H
#define OPHOST_TENSOR_VALUE_H

#include "tensor/view.h"

struct oph_value {
    struct owner owner;
    oph_tensor tensor;
    struct arena arena;           /* the bytes of its strings, and whatever else it keeps alive */
    struct owner *storage;        /* what `tensor.data` lies in, if not in the value itself */
    struct prepared *prepared;    /* op/prepared.c's tree of the blobs made from it */
    _Atomic(oph_value *) on_host; /* of a parameter's value on a device: its copy, once read */
    int64_t shape[];
};

/* A tensor with undefined numbers, or empty strings. */
MUST_USE oph_error *value_allocate(oph_host *host, oph_dtype dtype, int32_t rank,
                                   const int64_t *shape, oph_value **out_value);

/* A tensor over the dense data of `view`, which lies in `storage`. It retains the storage. */
MUST_USE oph_error *value_share(oph_host *host, const oph_tensor *view, struct owner *storage,
                                oph_value **out_value);

/* A dense copy of any view that is not a handle. */
MUST_USE oph_error *value_copy(oph_host *host, const oph_tensor *view, oph_value **out_value);

/* Copies the bytes of one element of a string tensor into the value. */
MUST_USE oph_error *value_set_string(oph_value *value, int64_t index, const char *data,
                                     int64_t length);

#endif
