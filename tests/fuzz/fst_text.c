/* Fuzzes the readers of AT&T text and symbol files. The first byte holds two flags. The rest is the
 * FST and up to three symbol files (input, output, state), separated by form feeds. */
#include <string.h>

#include "fst_harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    const char *paths[] = {"", "", "", ""};
    size_t begin = 1;
    for (int part = 0; part < 4 && begin <= size; part++) {
        const uint8_t *separator = memchr(data + begin, '\f', size - begin);
        size_t end = separator ? (size_t)(separator - data) : size;
        if (end > begin) paths[part] = harness_file(part, data + begin, end - begin);
        begin = end + 1;
    }
    harness_load(&(load_options){paths[0], paths[1], paths[2], paths[3], "", data[0] & 1,
                                 data[0] & 2, false});
    return 0;
}
