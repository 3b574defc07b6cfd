/* Parameters: a slot that holds one immutable value at a time. */
#ifndef OPHOST_TENSOR_PARAMETER_H
#define OPHOST_TENSOR_PARAMETER_H

#include "base/lock.h"
#include "tensor/value.h"

struct oph_parameter {
    struct owner owner;
    struct lock lock;           /* makes reading and retaining `value` one step */
    _Atomic(oph_value *) value; /* may be compared, but not followed, without the lock */
};

/* A parameter that retains `initial` rather than copying it. */
MUST_USE oph_error *parameter_create(oph_value *initial, oph_parameter **out_parameter);

#endif
