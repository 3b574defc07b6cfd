/* Makes a tensor from a file. */
#include "common/tensor_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_RAW_BYTES = 1 << 30, FIRST_CAPACITY = 1 << 16 };
static const char npy_magic[] = "\x93NUMPY";

typedef struct contents {
    char *data;
    int64_t length;
} contents;

/* Stops one byte past the limit. A pipe does not tell its size. */
static bool read_stream(FILE *stream, contents *read) {
    for (int64_t capacity = FIRST_CAPACITY; !feof(stream) && read->length <= MAX_RAW_BYTES;
         capacity = 2 * capacity < MAX_RAW_BYTES ? 2 * capacity : MAX_RAW_BYTES + 1) {
        char *larger = realloc(read->data, (size_t)capacity);
        if (!larger) return false;
        read->data = larger;
        read->length +=
            (int64_t)fread(larger + read->length, 1, (size_t)(capacity - read->length), stream);
        if (ferror(stream)) return false;
    }
    return true;
}

static bool read_contents(const char *path, contents *read, problem *why) {
    FILE *stream = fopen(path, "rbe");
    if (!stream) return problem_from_errno(why, "cannot read %s", path);
    struct stat status;
    bool is_too_large = fstat(fileno(stream), &status) == 0 && status.st_size > MAX_RAW_BYTES;
    bool is_read = is_too_large || read_stream(stream, read) ||
                   problem_from_errno(why, "cannot read %s", path);
    (void)fclose(stream);
    if (!is_too_large && read->length <= MAX_RAW_BYTES) return is_read;
    return problem_set(why, "%s has more than 1 GiB; give that much as a file named .npy", path);
}

static bool make_value(oph_host *host, const char *path, const contents *read,
                       oph_value **out_value, problem *why) {
    const size_t magic_length = sizeof npy_magic - 1;
    if (read->length >= (int64_t)magic_length && memcmp(read->data, npy_magic, magic_length) == 0)
        return succeeded(oph_value_parse(host, read->data, (uint64_t)read->length, out_value),
                         why) ||
               problem_prefix(why, "%s: ", path);
    const oph_tensor bytes = {read->data, .rank = 1, .dtype = OPH_UINT8, .shape = &read->length};
    return succeeded(oph_value_copy(host, &bytes, NULL, out_value), why);
}

bool tensor_from_file(oph_host *host, const char *path, const oph_type *type, oph_value **out_value,
                      problem *why) {
    const char *suffix = strrchr(path, '.');
    bool takes_bytes =
        type && type->dtype == OPH_UINT8 && (type->rank == 1 || type->rank == OPH_RANK_UNKNOWN);
    if (!takes_bytes || (suffix && strcmp(suffix, ".npy") == 0))
        return succeeded(oph_value_load(host, path, out_value), why);
    contents read = {0};
    bool made = read_contents(path, &read, why) && make_value(host, path, &read, out_value, why);
    free(read.data);
    return made;
}
