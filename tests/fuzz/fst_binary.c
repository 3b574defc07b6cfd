/* Fuzzes the reader of OpenFst's binary files, the ngram and lookahead types included. */
#include "fst_harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    harness_load(&(load_options){harness_file(0, data, size), "", "", "", "", false, false, false});
    return 0;
}
