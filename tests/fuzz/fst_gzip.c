/* Fuzzes the reader of gzipped files: with the input as it is, and gzipped, which must change
 * nothing. */
#include <stdlib.h>
#include <zlib.h>

#include "fst_harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int64_t arc_count =
        harness_load(&(load_options){harness_file(0, data, size), "", "", "", .key = ""});
    if (size && data[0] == 0x1f) return 0; /* only one layer is unpacked */
    const char *path = harness_file(1, "", 0);
    gzFile packed = gzopen(path, "wb0");
    if (!packed || gzwrite(packed, data, size) != (int)size || gzclose(packed) != Z_OK) abort();
    if (harness_load(&(load_options){path, "", "", "", .key = ""}) != arc_count) abort();
    return 0;
}
