/* Listing the values in a folder. */
#include "folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../commands.h"

enum { INDEX_VERSION = 1, SUFFIX_LENGTH = sizeof ".npy" - 1 };

/* ---- The files ---- */

/* Hidden files are temporary ones, or those that macOS adds to an archive. */
static bool is_value_file(const char *name) {
    return name[0] != '.' && (has_suffix(name, ".npy") || has_suffix(name, ".pkl"));
}

/* Gives each file's name the time at which it was written. */
static bool list_files(DIR *stream, json_t *files, problem *why) {
    for (const struct dirent *file; errno = 0, (file = readdir(stream));) {
        if (!is_value_file(file->d_name)) continue;
        struct stat status = {0}; /* a file that cannot be reached fails when it is compared */
        (void)fstatat(dirfd(stream), file->d_name, &status, 0);
        uint64_t time =
            (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
        if (json_object_set_new_nocheck(files, file->d_name, json_integer((json_int_t)time)) != 0)
            return problem_set(why, "out of memory");
    }
    return !errno || problem_from_errno(why, "cannot list the folder");
}

/* Undoes %XX, and drops the suffix. */
static void name_of_file(const char *file, char name[NAME_MAX + 1]) {
    for (const char *end = file + strlen(file) - SUFFIX_LENGTH; file < end; file++) {
        bool is_escape = *file == '%' && isxdigit((uint8_t)file[1]) && isxdigit((uint8_t)file[2]);
        long byte = is_escape ? strtol((char[]){file[1], file[2], 0}, NULL, 16) : 0;
        *name++ = (char)(byte ? byte : *file);
        if (byte) file += 2;
    }
    *name = '\0';
}

static int by_time(const void *left, const void *right, void *files) {
    const char *a = *(const char *const *)left;
    const char *b = *(const char *const *)right;
    json_int_t a_time = json_integer_value(json_object_get(files, a));
    json_int_t b_time = json_integer_value(json_object_get(files, b));
    return a_time != b_time ? (a_time > b_time) - (a_time < b_time) : strverscmp(a, b);
}

static bool add_file(json_t *values, const char *file) {
    char name[NAME_MAX + 1];
    name_of_file(file, name);
    json_t *entry = json_pack("{so}", "file", json_string_nocheck(file));
    return json_object_set_new_nocheck(values, json_object_get(values, name) ? file : name,
                                       entry) == 0;
}

static bool take_all_files(value_folder *folder, problem *why) {
    json_t *files = folder->unlisted;
    const char **names = calloc(json_object_size(files) + 1, sizeof *names);
    if (!names) return problem_set(why, "out of memory");
    size_t count = 0;
    for (void *at = json_object_iter(files); at; at = json_object_iter_next(files, at))
        names[count++] = json_object_iter_key(at);
    qsort_r(names, count, sizeof *names, by_time, files);
    bool added = true;
    for (size_t i = 0; added && i < count; i++) added = add_file(folder->values, names[i]);
    free(names);
    json_object_clear(files);
    return added || problem_set(why, "out of memory");
}

/* ---- The index ---- */

/* An entry counts only if its file is among the folder's own, so none leads elsewhere. */
static bool take_listed_files(value_folder *folder, json_t *index, problem *why) {
    json_int_t version = json_integer_value(json_object_get(index, "version"));
    json_t *values = json_object_get(index, "values");
    if (version > INDEX_VERSION)
        return problem_set(why, "it has version %" JSON_INTEGER_FORMAT ", and needs a newer ophost",
                           version);
    if (version < 1 || !json_is_array(values))
        return problem_set(why, "expected an object with \"version\" and a list of \"values\"");
    folder->is_unfinished = json_is_false(json_object_get(index, "complete"));
    for (size_t i = 0; i < json_array_size(values); i++) {
        json_t *entry = json_array_get(values, i);
        const char *name = entry_text(entry, "name");
        const char *file = entry_text(entry, "file");
        if (!name || !file) return problem_set(why, "value %zu needs a \"name\" and a \"file\"", i);
        if (json_object_get(folder->values, name))
            return problem_set(why, "\"%s\" is listed twice", name);
        if (json_object_del(folder->unlisted, file) == 0 &&
            json_object_set(folder->values, name, entry) != 0)
            return problem_set(why, "out of memory");
    }
    return true;
}

static bool read_index(value_folder *folder, int descriptor, problem *why) {
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!stream) {
        problem_from_errno(why, "cannot open");
        if (descriptor >= 0) (void)close(descriptor);
        return false;
    }
    char start[4] = {0};
    if (fread(start, 1, 3, stream) < 3 || strcmp(start, "\xEF\xBB\xBF") != 0) rewind(stream);
    json_error_t error;
    json_t *index = json_loadf(stream, 0, &error);
    (void)fclose(stream);
    bool read = index ? take_listed_files(folder, index, why)
                      : problem_set(why, "line %d: %s", error.line, error.text);
    json_decref(index);
    return read;
}

static bool take_values(value_folder *folder, DIR *stream, problem *why) {
    if (!list_files(stream, folder->unlisted, why))
        return problem_prefix(why, "%s: ", folder->path);
    int descriptor = openat(dirfd(stream), "watch.json", O_RDONLY | O_CLOEXEC);
    folder->has_index = descriptor >= 0 || errno != ENOENT;
    if (!folder->has_index) return take_all_files(folder, why);
    return read_index(folder, descriptor, why) ||
           problem_prefix(why, "%s/watch.json: ", folder->path);
}

bool folder_open(value_folder *folder, const char *path, problem *why) {
    *folder = (value_folder){.path = path, .values = json_object(), .unlisted = json_object()};
    if (!folder->values || !folder->unlisted) return problem_set(why, "out of memory");
    DIR *stream = opendir(path);
    if (!stream) return problem_from_errno(why, "%s: cannot open the folder", path);
    bool taken = take_values(folder, stream, why);
    (void)closedir(stream);
    return taken;
}

void folder_close(value_folder *folder) {
    json_decref(folder->values);
    json_decref(folder->unlisted);
}
