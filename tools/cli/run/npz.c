/* Reads .npz archives, with minizip. */
#include "npz.h"

#include <minizip/unzip.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../commands.h"
#include "uninstalled/encoding.h"

/* Of the file, and of all that is unpacked from it. Beyond it NumPy writes a Zip64 directory, which
 * Debian 12's minizip misreads. */
enum { SIZE_LIMIT = INT32_MAX };

enum { ENCRYPTED_FLAG = 1 };

struct npz_archive {
    unzFile zip;
    uint64_t count;
    uint64_t allowance;     /* the bytes that may still be unpacked */
    unz_file_info64 member; /* the one that is being visited */
};

static bool damaged(problem *why) {
    return problem_set(why, "the archive is damaged");
}

uint64_t npz_count(const npz_archive *archive) {
    return archive->count;
}

/* Closing checks the checksum, once all that the member claims has been read. */
static bool unpack(npz_archive *archive, char *data, uint64_t size) {
    if (unzOpenCurrentFile(archive->zip) != UNZ_OK) return false;
    int got = unzReadCurrentFile(archive->zip, data, (unsigned)size);
    return unzCloseCurrentFile(archive->zip) == UNZ_OK && got == (int)size;
}

bool npz_read(npz_archive *archive, oph_host *host, oph_value **out_value, problem *why) {
    const unz_file_info64 *member = &archive->member;
    if (member->flag & ENCRYPTED_FLAG ||
        (member->compression_method && member->compression_method != Z_DEFLATED))
        return problem_set(why, "it is encrypted, or not compressed as NumPy does; unzip it");
    uint64_t size = member->uncompressed_size;
    if (size > archive->allowance)
        return problem_set(why,
                           "the arrays are past the limit of 2 GiB, or in Zip64 form; unzip them");
    archive->allowance -= size;
    char *data = malloc(size + 1);
    if (!data) return problem_set(why, "out of memory");
    bool read = (unpack(archive, data, size) || damaged(why)) &&
                succeeded(oph_value_parse(host, data, size, out_value), why);
    free(data);
    return read;
}

/* Zipping a folder by hand adds entries for folders, and on macOS for each file's attributes. */
static bool is_clutter(const char *name) {
    return has_suffix(name, "/") || strncmp(name, "__MACOSX/", strlen("__MACOSX/")) == 0;
}

/* With no visitor, it counts the arrays. */
static bool walk(npz_archive *archive, npz_visitor *visit, void *user_data, problem *why) {
    unz_global_info64 whole;
    if (unzGetGlobalInfo64(archive->zip, &whole) != UNZ_OK) return damaged(why);
    for (uint64_t i = 0; i < whole.number_entry; i++) {
        char name[UINT16_MAX + 1];
        if ((i ? unzGoToNextFile : unzGoToFirstFile)(archive->zip) != UNZ_OK ||
            unzGetCurrentFileInfo64(archive->zip, &archive->member, name, sizeof name, NULL, 0,
                                    NULL, 0) != UNZ_OK)
            return damaged(why);
        if (is_clutter(name)) continue;
        if (has_suffix(name, ".npy")) name[strlen(name) - strlen(".npy")] = '\0';
        if (!visit)
            archive->count++;
        else if (!visit(user_data, archive, name, why))
            return false;
    }
    return true;
}

static bool explain_refusal(const char *path, problem *why) {
    FILE *file = fopen(path, "rbe");
    if (!file) return problem_from_errno(why, "cannot open");
    char start[COMPRESSION_MAGIC_LENGTH];
    size_t length = fread(start, 1, sizeof start, file);
    (void)fclose(file);
    const char *advice = compression_advice(start, length);
    if (advice) return problem_set(why, "the file %s", advice);
    if (starts_with_magic(start, length, "PK\5\6")) return problem_set(why, "it holds no arrays");
    return problem_set(why, "the file is truncated, or is not as numpy.savez writes them");
}

static bool open_archive(npz_archive *archive, const char *path, problem *why) {
    struct stat status;
    if (stat(path, &status) != 0) return problem_from_errno(why, "cannot open");
    if (!S_ISREG(status.st_mode)) return problem_set(why, "an archive must be a regular file");
    if (status.st_size > SIZE_LIMIT)
        return problem_set(why, "it is past the limit of 2 GiB; unzip it");
    return (archive->zip = unzOpen64(path)) || explain_refusal(path, why);
}

bool npz_visit(const char *path, npz_visitor *visit, void *user_data, problem *why) {
    npz_archive archive = {.allowance = SIZE_LIMIT};
    bool visited = open_archive(&archive, path, why) && walk(&archive, NULL, NULL, why) &&
                   walk(&archive, visit, user_data, why);
    if (archive.zip) (void)unzClose(archive.zip);
    return visited || problem_prefix(why, "%s: ", path);
}
