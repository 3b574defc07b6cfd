/* Fuzzes the reader of lexicons. */
#include "fst_harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char tokens[] = "AE\nB\nK\nT\n";
    harness_load(&(load_options){harness_file(0, data, size),
                                 harness_file(1, tokens, sizeof tokens - 1), "", "", .key = "",
                                 .is_lexicon = true});
    return 0;
}
