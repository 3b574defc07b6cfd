/* The fingerprints of files. */
#include "fingerprint.h"

#include <stdio.h>

#include "../../src/base/hash.h"

struct fingerprint fingerprint_of(const char *path) {
    struct fingerprint result = {0};
    FILE *file = fopen(path, "rbe");
    if (!file) return result;
    bool is_file = fstat(fileno(file), &result.status) == 0 && S_ISREG(result.status.st_mode);
    uint64_t words[512] = {0};
    for (size_t bytes = sizeof words; is_file && bytes == sizeof words;) {
        bytes = fread(words, 1, sizeof words, file);
        result.digest = hash_add(result.digest, bytes);
        for (size_t i = 0; i * sizeof *words < bytes; i++)
            result.digest = hash_add(result.digest, words[i]);
    }
    (void)fclose(file);
    return result;
}

bool fingerprint_matches(const struct fingerprint *known, const char *path) {
    const struct stat *old = &known->status;
    struct stat now;
    if (stat(path, &now) == 0 && now.st_dev == old->st_dev && now.st_ino == old->st_ino &&
        now.st_size == old->st_size && now.st_ctim.tv_sec == old->st_ctim.tv_sec &&
        now.st_ctim.tv_nsec == old->st_ctim.tv_nsec)
        return true;
    return fingerprint_of(path).digest == known->digest;
}
