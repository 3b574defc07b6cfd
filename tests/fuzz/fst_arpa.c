/* Fuzzes the reader of ARPA models, with their own labels and with a symbol file. */
#include "fst_harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char words[] = "<eps> 0\na 3\nb 1\n";
    const char *path = harness_file(0, data, size);
    harness_load(&(load_options){path, "", "", "", .key = ""});
    harness_load(
        &(load_options){path, harness_file(1, words, sizeof words - 1), "", "", .key = ""});
    return 0;
}
