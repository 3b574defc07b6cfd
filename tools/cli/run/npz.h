/* Reads NumPy's .npz: a zip archive of .npy files, compressed or not. */
#ifndef OPHOST_CLI_NPZ_H
#define OPHOST_CLI_NPZ_H

#include "common/problem.h"

typedef struct npz_archive npz_archive;

/* Is called with the name of each array in turn, and may read it. Returns false to fail. */
typedef bool npz_visitor(void *user_data, npz_archive *archive, const char *name, problem *why);

/* Its errors start with the path. */
bool npz_visit(const char *path, npz_visitor *visit, void *user_data, problem *why);

uint64_t npz_count(const npz_archive *archive);

/* Unpacks the array that is being visited. Those of one archive may together take 2 GiB. */
bool npz_read(npz_archive *archive, oph_host *host, oph_value **out_value, problem *why);

#endif
