/* Parameters: a slot that holds one immutable value at a time, in host memory or on a device.
 * loader/parameters.c has the public functions that copy it. */
#ifndef OPHOST_TENSOR_PARAMETER_H
#define OPHOST_TENSOR_PARAMETER_H

#include "base/lock.h"
#include "tensor/value.h"

struct oph_parameter {
    struct owner owner;
    oph_host *host;
    struct lock lock;           /* makes reading and retaining `value` one step */
    _Atomic(oph_value *) value; /* may be compared, but not followed, without the lock */
};

/* A parameter that retains `initial` rather than copying it. */
MUST_USE oph_error *parameter_create(oph_value *initial, oph_parameter **out_parameter);

/* The current value, wherever it is. The caller releases it. */
oph_value *parameter_current(oph_parameter *parameter);

#endif
