/* The files of examples. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "child.h"
#include "example.h"
#include "keep.h"

bool file_read(const char *path, int64_t most_bytes, oph_string *out_bytes, problem *why) {
    struct stat status;
    if (stat(path, &status) != 0) return problem_from_errno(why, "cannot open %s", path);
    if (!S_ISREG(status.st_mode)) return problem_set(why, "%s is not a regular file", path);
    if (status.st_size > most_bytes)
        return problem_set(why, "%s has more than %" PRId64 " bytes", path, most_bytes);
    FILE *file = fopen(path, "re");
    if (!file) return problem_from_errno(why, "cannot open %s", path);
    char *data = keep((size_t)status.st_size + 1);
    *out_bytes = (oph_string){data, (int64_t)fread(data, 1, (size_t)status.st_size, file)};
    const bool is_read = !ferror(file) || problem_from_errno(why, "cannot read %s", path);
    (void)fclose(file);
    return is_read;
}

const char *file_write(oph_string bytes) {
    static int file_count;
    const char *path = keep_text("sample-file-%d", ++file_count);
    FILE *file = fopen(path, "we");
    const bool is_written =
        file && fwrite(bytes.data, 1, (size_t)bytes.length, file) == (size_t)bytes.length;
    if (!file || fclose(file) != 0 || !is_written) child_give_up("cannot write %s: %m", path);
    return path;
}
