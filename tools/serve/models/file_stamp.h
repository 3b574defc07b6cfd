/* Tells whether the files that a model was loaded from have changed, without reading them. */
#ifndef OPHOST_SERVE_FILE_STAMP_H
#define OPHOST_SERVE_FILE_STAMP_H

#include <stdint.h>

/* Text with the name, inode, size and times of each file at or under `paths`, which ends in NULL,
 * but for hidden ones. The caller frees it. It is NULL, which equals no stamp, if there are too
 * many files, or if one has changed since `read_time` on CLOCK_REALTIME, when they began to be
 * read. */
char *file_stamp_take(char *const *paths, int64_t read_time);

#endif
