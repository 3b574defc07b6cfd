/* The protocol's names for element types. A handle has none. */
#ifndef OPHOST_SERVE_DATATYPES_H
#define OPHOST_SERVE_DATATYPES_H

#include <stddef.h>

#include <ophost/tensor.h>

const char *datatype_name(oph_dtype dtype);     /* or NULL */
oph_dtype datatype_from_name(const char *name); /* or OPH_DTYPE_UNKNOWN */

/* The bytes of its elements, with those of its strings. */
size_t tensor_memory(const oph_tensor *tensor);

#endif
