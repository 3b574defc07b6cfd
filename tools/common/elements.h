/* Reads and writes single elements of numeric tensors, whatever their type. */
#ifndef OPHOST_COMMON_ELEMENTS_H
#define OPHOST_COMMON_ELEMENTS_H

#include "tensor/dtype.h"

/* The nearest number of a float type, with ties to even; infinite if it overflows. */
double round_to_dtype(oph_dtype dtype, double number);

/* For float types. */
double element_float(const oph_tensor *tensor, int64_t index);
void element_set_float(const oph_tensor *tensor, int64_t index, double number);

/* For integer types and bool, as 64 bits of two's complement. */
uint64_t element_integer(const oph_tensor *tensor, int64_t index);
void element_set_integer(const oph_tensor *tensor, int64_t index, uint64_t bits);

#endif
