/* Stamps of files. */
#include "file_stamp.h"

#include <fts.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { ENTRY_LIMIT = 10000 };

static int compare_names(const FTSENT **left, const FTSENT **right) {
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

/* A folder's own times are left out, since an editor's hidden files change them. The time of a
 * file's status moves with every write, and cannot be set back as that of its contents can. */
static bool write_entries(FILE *stream, FTS *walk, int64_t read_time) {
    int count = 0;
    for (FTSENT *entry; (entry = fts_read(walk));) {
        if (++count > ENTRY_LIMIT) return false;
        if (entry->fts_level != FTS_ROOTLEVEL && *entry->fts_name == '.') {
            (void)fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_F) {
            const struct stat *status = entry->fts_statp;
            int64_t changed =
                status->st_ctim.tv_sec * INT64_C(1000000000) + status->st_ctim.tv_nsec;
            if (changed >= read_time) return false;
            (void)fprintf(stream, "%s %ju %jd %" PRId64 "\n", entry->fts_path,
                          (uintmax_t)status->st_ino, (intmax_t)status->st_size, changed);
        }
    }
    return true;
}

char *file_stamp_take(char *const *paths, int64_t read_time) {
    char *stamp = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&stamp, &length);
    if (!stream) return NULL;
    FTS *walk = fts_open(paths, FTS_LOGICAL, compare_names);
    bool is_whole = walk && write_entries(stream, walk, read_time) && !ferror(stream);
    if (walk) (void)fts_close(walk);
    if (fclose(stream) == 0 && is_whole) return stamp;
    free(stamp);
    return NULL;
}
