/* Makes a tensor from a file. */
#ifndef OPHOST_COMMON_TENSOR_FILE_H
#define OPHOST_COMMON_TENSOR_FILE_H

#include "common/problem.h"

/* Reads a .npy file, which may be a pipe. If `type` allows a uint8 vector and no other dtype, a
 * file that neither its name nor its start shows to be .npy gives its bytes, up to 1 GiB of them.
 * `type` may be NULL. */
bool tensor_from_file(oph_host *host, const char *path, const oph_type *type, oph_value **out_value,
                      problem *why);

#endif
