/* Finding a plugin's private libraries, by the rules of ld.so(8) but whatever is mapped already. */
#include "loader/bundle.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/path.h"

oph_error *object_error(const struct object *object, oph_error *error) {
    return object->needed_by ? error_prefix(error, "its library %s: ", object->path) : error;
}

static void close_file(void *file) {
    close((int)(intptr_t)file);
}

static oph_error *adopt_file(struct bundle *bundle, struct object *object, const char *path,
                             int file) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    NEED(arena_defer(&bundle->arena, close_file, (void *)(intptr_t)file));
    struct stat status;
    if (fstat(file, &status) != 0) return error_from_errno(errno, "cannot read it");
    object->file = file_id_of(&status);
    object->size = (uint64_t)status.st_size;
    NEED(object->path = arena_string(&bundle->arena, path));
    if (S_ISREG(status.st_mode)) return NULL;
    return object_error(object, error_new(OPH_BAD_FILE, "it is %s, not a shared object",
                                          S_ISDIR(status.st_mode) ? "a folder" : "a special file"));
}

oph_error *bundle_read_object(struct bundle *bundle, struct object *object, const char *path,
                              int file) {
    TRY(adopt_file(bundle, object, path, file));
    return elf_read(&bundle->arena, file, object->size, &object->elf);
}

/* ---- Searching ---- */

/* A process must have only one of each of these, wherever a plugin would find it. */
static bool is_runtime(const char *name) {
    static const char *const prefixes[] = {
        "ld-linux",     "libc.so",       "libm.so",       "libmvec.so",   "libdl.so",
        "librt.so",     "libpthread.so", "libgcc_s.so",   "libstdc++.so", "libc++.so",
        "libc++abi.so", "libgomp.so",    "libomp.so",     "libiomp5.so",  "libasan.so",
        "libtsan.so",   "libubsan.so",   "libclang_rt.",  "libpython3",   "libcuda.so",
        "libcudart.so", "libcublas.so",  "libcublasLt.so"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0) return true;
    return false;
}

/* Appends `length` bytes of a path, with the folder of `origin` for each $ORIGIN. */
static void expand(struct text *text, const char *path, size_t length, const char *origin) {
    for (const char *end = path + length; path < end;) {
        size_t token = strncmp(path, "$ORIGIN", 7) == 0     ? 7
                       : strncmp(path, "${ORIGIN}", 9) == 0 ? 9
                                                            : 0;
        if (token)
            text_add(text, "%.*s", (int)(path_file_name(origin) - origin - 1), origin);
        else
            text_add(text, "%c", *path);
        path += token ? token : 1;
    }
}

/* The open file, or -1. */
static int open_candidate(const struct text *path) {
    if (path->length >= path->capacity) return -1;
    int file = open(path->data, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0 || !elf_is_foreign(file)) return file;
    close(file);
    return -1;
}

/* Each of these opens the library and writes its path, or gives -1. */
static int search_folders(const char *folders, const char *origin, const char *name,
                          char path[PATH_MAX]) {
    int file = -1;
    for (size_t length; file < 0 && folders && *folders; folders += length + !!folders[length]) {
        length = strcspn(folders, ":");
        struct text text = text_in(path, PATH_MAX);
        expand(&text, folders, length, origin);
        text_add(&text, "%s/%s", length ? "" : ".", name);
        file = open_candidate(&text);
    }
    return file;
}

static int search_own_paths(const struct object *object, const char *name, char path[PATH_MAX]) {
    if (strchr(name, '/')) {
        struct text text = text_in(path, PATH_MAX);
        expand(&text, name, strlen(name), object->path);
        return open_candidate(&text);
    }
    int file = -1;
    if (!object->elf.runpath) {
        for (; file < 0 && object; object = object->needed_by)
            file = search_folders(object->elf.rpath, object->path, name, path);
        return file;
    }
    /* The environment goes before DT_RUNPATH, and what it names is shared. */
    file = search_folders(secure_getenv("LD_LIBRARY_PATH"), object->path, name, path);
    if (file < 0) return search_folders(object->elf.runpath, object->path, name, path);
    close(file);
    return -1;
}

static oph_error *search_system(struct arena *arena, const char *name, char path[PATH_MAX],
                                int *out_file) {
    Dl_serinfo size, *list = NULL;
    void *program = dlopen(NULL, RTLD_LAZY);
    if (!program || dlinfo(program, RTLD_DI_SERINFOSIZE, &size) != 0) return NULL;
    NEED(list = arena_allocate(arena, size.dls_size, 1));
    *list = size;
    if (dlinfo(program, RTLD_DI_SERINFO, list) != 0) return NULL;
    const Dl_serpath *folders = list->dls_serpath;
    for (unsigned i = 0; *out_file < 0 && i < list->dls_cnt; i++)
        *out_file = search_folders(folders[i].dls_name, "/", name, path);
    return NULL;
}

/* ---- The bundle ---- */

static struct object *find_object(const struct bundle *bundle, const char *name,
                                  const struct file_id *file) {
    for (int64_t i = 0; i < bundle->objects.count; i++) {
        struct object *object = bundle->objects.items[i];
        if (file ? file_id_equal(object->file, *file) : strcmp(object->name, name) == 0)
            return object;
    }
    return NULL;
}

static bool is_mapped_by_process(const struct object *library) {
    struct mapping mapping;
    /* mapped_find is asked twice, since another host may have mapped the file in between. */
    return !mapped_find(library->file, &mapping) &&
           mapped_answers_to(mapped_spelling(TEXT(SPELLING_MAX), library->path, library->file)) &&
           !mapped_find(library->file, &mapping);
}

static oph_error *read_library(struct bundle *bundle, struct object *library, int file) {
    if ((library->is_the_process_own = is_mapped_by_process(library))) return NULL;
    TRY(elf_read(&bundle->arena, file, library->size, &library->elf));
    struct mapping mapping;
    if (!mapped_find(library->file, &mapping) || mapping.digest == library->elf.digest) return NULL;
    return error_new(OPH_BAD_FILE, "it was overwritten while it was in use; restart the process, "
                                   "and replace a library only by renaming a new one over it");
}

static oph_error *add_library(struct bundle *bundle, const struct object *user, const char *name,
                              struct object **out_library) {
    char path[PATH_MAX];
    int file = is_runtime(path_file_name(name)) ? -1 : search_own_paths(user, name, path);
    /* Name the system's file outright, or a mapped private library of that name would be used. */
    if (file < 0 && mapped_has_library(name)) TRY(search_system(&bundle->arena, name, path, &file));
    if (file < 0) {
        NEED(LIST_APPEND(&bundle->arena, &bundle->shared, name));
        return NULL;
    }
    struct object found = {.name = name, .needed_by = user};
    TRY(adopt_file(bundle, &found, path, file));
    if ((*out_library = find_object(bundle, NULL, &found.file))) return NULL;
    NEED((*out_library = arena_copy(&bundle->arena, &found, sizeof found)) &&
         LIST_APPEND(&bundle->arena, &bundle->objects, *out_library));
    return object_error(*out_library, read_library(bundle, *out_library, file));
}

static int64_t count_libraries_found(struct object plugin, const char *origin) {
    char path[PATH_MAX];
    int64_t count = 0;
    plugin.path = origin;
    for (int64_t i = 0; i < plugin.elf.needed.count; i++) {
        int file = search_own_paths(&plugin, plugin.elf.needed.items[i], path);
        if (file >= 0) count++, close(file);
    }
    return count;
}

/* $ORIGIN is the folder of the real file. It is that of a link only where more is found there, as
 * in a tree of links to files that are stored apart. */
static oph_error *add_plugin(struct bundle *bundle, const char *path) {
    struct object *plugin = ARENA_NEW(&bundle->arena, struct object, 1);
    NEED(plugin && LIST_APPEND(&bundle->arena, &bundle->objects, plugin));
    plugin->name = "";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return error_from_errno(errno, "cannot open it");
    TRY(bundle_read_object(bundle, plugin, path, file));
    char real[PATH_MAX];
    if (realpath(path, real) && strcmp(real, path) != 0 &&
        count_libraries_found(*plugin, real) >= count_libraries_found(*plugin, path))
        NEED(plugin->path = arena_string(&bundle->arena, real));
    return NULL;
}

oph_error *bundle_read(struct bundle *bundle, const char *path) {
    TRY(add_plugin(bundle, path));
    for (int64_t i = 0; i < bundle->objects.count; i++) {
        struct object *object = bundle->objects.items[i];
        bundle->digest = hash_add(bundle->digest, object->is_the_process_own ? object->file.inode
                                                                             : object->elf.digest);
        for (int64_t j = 0; j < object->elf.needed.count; j++) {
            const char *name = object->elf.needed.items[j];
            struct object *library = find_object(bundle, name, NULL);
            if (!library) TRY(add_library(bundle, object, name, &library));
            if (library) NEED(LIST_APPEND(&bundle->arena, &object->uses, library));
        }
    }
    return NULL;
}
