/* What the FST fuzz targets share: files in memory, and a load that needs no host. */
#ifndef FUZZ_FST_HARNESS_H
#define FUZZ_FST_HARNESS_H

#include "readers/readers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Replaces the contents of file `number` (0 to 3), and returns its path. */
const char *harness_file(int number, const void *data, size_t size);

/* Aborts if a failure has no message, or if an FST that loads contradicts itself. Returns its
 * number of arcs, or -1 for a failure. */
int64_t harness_load(const load_options *options);

#endif
