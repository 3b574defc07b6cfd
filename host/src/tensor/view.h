/* Views of tensors, which may be strided and lie in anyone's memory. */
#ifndef OPHOST_TENSOR_VIEW_H
#define OPHOST_TENSOR_VIEW_H

#include "tensor/type.h"

/* Checks a view from outside, and gives the size of its dense form. */
MUST_USE oph_error *tensor_check(const oph_tensor *view, size_t *out_bytes);

/* Whether a checked view is row-major with no gaps, and aligned to its elements. */
bool tensor_is_dense(const oph_tensor *view);

static inline char *tensor_start(const oph_tensor *view) {
    return view->byte_offset ? (char *)view->data + view->byte_offset : view->data;
}

/* Writes the elements of a checked view in row-major order. Strings are copied as pointers, and
 * a bool whose byte is not zero becomes 1. */
void tensor_gather(const oph_tensor *view, void *dense);

/* Whether `view` can be the bytes of `source` under another shape, or another numeric type. */
bool tensor_can_alias(const oph_tensor *view, const oph_tensor *source);

/* Whether two dense tensors have the same type, shape and bytes. */
bool tensor_equal(const oph_tensor *a, const oph_tensor *b);

#endif
