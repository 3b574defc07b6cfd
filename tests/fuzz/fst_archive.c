/* Fuzzes the reader of OpenFst's archives, with and without a key. */
#include "fst_harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = harness_file(0, data, size);
    harness_load(&(load_options){path, "", "", "", .key = ""});
    harness_load(&(load_options){path, "", "", "", .key = "second"});
    return 0;
}
