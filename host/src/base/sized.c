/* Sized structs. */
#include "base/sized.h"

#include <inttypes.h>
#include <string.h>

enum { LARGEST_STRUCT = 4096 };

oph_error *sized_read(const char *name, void *ours, size_t size, const void *theirs) {
    memset(ours, 0, size);
    if (theirs) {
        uint64_t their_size = *(const uint64_t *)theirs;
        if (their_size <= sizeof their_size || their_size % 8 || their_size > LARGEST_STRUCT)
            return error_new(OPH_INVALID_ARGUMENT,
                             "an %s has size %" PRIu64 "; set its `size` to sizeof(%s)", name,
                             their_size, name);
        for (size_t i = size; i < their_size; i++)
            if (((const char *)theirs)[i])
                return error_new(
                    OPH_UNSUPPORTED,
                    "it sets the field at byte %zu of %s, which this host (API version "
                    "%d) does not have; use a newer ophost",
                    i / 8 * 8, name, OPH_API_VERSION);
        memcpy(ours, theirs, their_size < size ? their_size : size);
    }
    *(uint64_t *)ours = size;
    return NULL;
}

oph_error *sized_check_flags(const char *name, uint64_t flags, uint64_t known) {
    if (!(flags & ~known)) return NULL;
    return error_new(OPH_UNSUPPORTED,
                     "it sets the flag 0x%" PRIx64 " of %s, which this host (API version %d) does "
                     "not have; use a newer ophost",
                     flags & ~known, name, OPH_API_VERSION);
}
