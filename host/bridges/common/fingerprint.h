/* Tells files apart by their contents, such as two builds of a plugin. */
#ifndef OPHOST_BRIDGE_FINGERPRINT_H
#define OPHOST_BRIDGE_FINGERPRINT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct fingerprint {
    struct stat status;
    uint64_t digest;
};

/* All zero if there is no such file, as for a plugin that an application registered. */
struct fingerprint fingerprint_of(const char *path);

/* Reads the file only if it has been touched, or is another one. */
bool fingerprint_matches(const struct fingerprint *known, const char *path);

#endif
