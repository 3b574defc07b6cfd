/* Listing the values in a folder. */
#include "folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../commands.h"
#include "uninstalled/encoding.h"

enum { INDEX_VERSION = 1, SUFFIX_LENGTH = sizeof ".npy" - 1 };

/* ---- The values ---- */

static int by_name(const void *left, const void *right) {
    return strcmp(((const folder_entry *)left)->name, ((const folder_entry *)right)->name);
}

folder_entry *folder_find(const value_folder *folder, const char *name) {
    folder_entry **found = tfind(&(folder_entry){.name = (char *)name}, &folder->by_name, by_name);
    return found ? *found : NULL;
}

static bool name_value(value_folder *folder, folder_entry *entry, const char *name, problem *why) {
    return ((entry->name = strdup(name)) && tsearch(entry, &folder->by_name, by_name)) ||
           problem_set(why, "out of memory");
}

/* ---- The files ---- */

/* Hidden files are temporary ones, or those that macOS adds to an archive. */
static int is_value_file(const struct dirent *file) {
    const char *name = file->d_name;
    return name[0] != '.' && (has_suffix(name, ".npy") || has_suffix(name, ".pkl"));
}

static int by_file(const void *left, const void *right) {
    return strcmp(((const folder_entry *)left)->file, ((const folder_entry *)right)->file);
}

static bool add_file(value_folder *folder, int descriptor, const char *file) {
    struct stat status = {0}; /* a file that cannot be reached fails when it is compared */
    (void)fstatat(descriptor, file, &status, 0);
    folder_entry *entry = &folder->files[folder->file_count++];
    *entry = (folder_entry){.file = strdup(file), .written = status.st_mtim};
    return entry->file;
}

static bool list_files(value_folder *folder, int descriptor, problem *why) {
    struct dirent **found = NULL;
    int count = scandirat(descriptor, ".", &found, is_value_file, NULL);
    if (count < 0) return problem_from_errno(why, "%s: cannot list the folder", folder->path);
    folder->files = calloc((size_t)count + 1, sizeof *folder->files);
    folder->values = calloc((size_t)count + 1, sizeof(folder_entry *));
    bool listed = folder->files && folder->values;
    for (int i = 0; i < count; i++) {
        listed = listed && add_file(folder, descriptor, found[i]->d_name);
        free(found[i]);
    }
    free(found);
    if (!listed) return problem_set(why, "out of memory");
    qsort(folder->files, folder->file_count, sizeof *folder->files, by_file);
    return true;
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

static int by_time(const void *left, const void *right) {
    const folder_entry *a = *(folder_entry *const *)left, *b = *(folder_entry *const *)right;
    if (a->written.tv_sec != b->written.tv_sec)
        return a->written.tv_sec < b->written.tv_sec ? -1 : 1;
    if (a->written.tv_nsec != b->written.tv_nsec)
        return (int)(a->written.tv_nsec - b->written.tv_nsec);
    return strverscmp(a->file, b->file);
}

static bool take_all_files(value_folder *folder, problem *why) {
    for (size_t i = 0; i < folder->file_count; i++)
        folder->values[folder->value_count++] = &folder->files[i];
    qsort(folder->values, folder->value_count, sizeof(folder_entry *), by_time);
    for (size_t i = 0; i < folder->value_count; i++) {
        folder_entry *entry = folder->values[i];
        char name[NAME_MAX + 1];
        name_of_file(entry->file, name);
        if (!name_value(folder, entry, folder_find(folder, name) ? entry->file : name, why))
            return false;
    }
    return true;
}

/* ---- The index ---- */

/* An entry counts only if its file is among the folder's own, so none leads elsewhere. */
static bool take_listed_file(value_folder *folder, const json_value *listed, size_t position,
                             problem *why) {
    const char *name = json_text(json_member(listed, "name"));
    const char *file = json_text(json_member(listed, "file"));
    if (!name || !file)
        return problem_set(why, "value %zu needs a \"name\" and a \"file\"", position);
    if (folder_find(folder, name)) return problem_set(why, "\"%s\" is listed twice", name);
    folder_entry *entry = bsearch(&(folder_entry){.file = (char *)file}, folder->files,
                                  folder->file_count, sizeof *entry, by_file);
    if (!entry || entry->name) return true;
    entry->listed = listed;
    folder->values[folder->value_count++] = entry;
    return name_value(folder, entry, name, why);
}

static bool take_listed_files(value_folder *folder, problem *why) {
    int64_t version = 0;
    (void)json_get_integer(json_member(folder->index, "version"), &version);
    const json_value *values = json_member(folder->index, "values");
    if (version > INDEX_VERSION)
        return problem_set(why, "it has version %" PRId64 ", and needs a newer ophost", version);
    if (version < 1 || !json_is(values, JSON_LIST))
        return problem_set(why, "expected an object with \"version\" and a list of \"values\"");
    bool is_complete = true;
    (void)json_get_bool(json_member(folder->index, "complete"), &is_complete);
    folder->is_unfinished = !is_complete;
    size_t position = 0;
    JSON_FOR_EACH (listed, values)
        if (!take_listed_file(folder, listed, position++, why)) return false;
    return true;
}

static bool read_index(value_folder *folder, int descriptor, problem *why) {
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!stream) {
        problem_from_errno(why, "cannot open");
        if (descriptor >= 0) (void)close(descriptor);
        return false;
    }
    char *text = NULL;
    ssize_t length = getdelim(&text, &(size_t){0}, '\0', stream); /* JSON holds no zero byte */
    if (length < 0 && !feof(stream))
        problem_from_errno(why, "cannot read");
    else if (length > 0 && compression_advice(text, (size_t)length))
        problem_set(why, "the file %s", compression_advice(text, (size_t)length));
    else
        folder->index = json_parse(length < 0 ? "" : text, length < 0 ? 0 : (size_t)length, why);
    free(text);
    (void)fclose(stream);
    return folder->index && take_listed_files(folder, why);
}

static bool take_values(value_folder *folder, int descriptor, problem *why) {
    int index = openat(descriptor, "watch.json", O_RDONLY | O_CLOEXEC);
    if (index < 0 && errno == ENOENT) return take_all_files(folder, why);
    return read_index(folder, index, why) || problem_prefix(why, "%s/watch.json: ", folder->path);
}

bool folder_open(value_folder *folder, const char *path, problem *why) {
    *folder = (value_folder){.path = path};
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return problem_from_errno(why, "%s: cannot open the folder", path);
    bool taken = list_files(folder, descriptor, why) && take_values(folder, descriptor, why);
    (void)close(descriptor);
    return taken;
}

static void keep_entry(void *entry) {
    (void)entry;
}

void folder_close(value_folder *folder) {
    tdestroy(folder->by_name, keep_entry);
    for (size_t i = 0; i < folder->file_count; i++) {
        free(folder->files[i].name);
        free(folder->files[i].file);
    }
    free(folder->files);
    free(folder->values);
    json_release(folder->index);
}
