/* The copies of parts of a resource on devices. Each is made once, and goes with the resource. */
#ifndef OPHOST_OP_UPLOAD_H
#define OPHOST_OP_UPLOAD_H

#include "op/device.h"

/* Gives the device's copy of `bytes` at `data`. Only the first call for them takes a lock. */
MUST_USE oph_error *upload_acquire(oph_resource *resource, struct device *device, const void *data,
                                   uint64_t bytes, const void **out_copy);

#endif
