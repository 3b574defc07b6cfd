/* Mapping a bundle: with dlopen alone if that gives the right code, and otherwise through a stub.
 */
#include "loader/link.h"

#include <assert.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "loader/bind.h"
#include "loader/stub.h"

struct linking {
    struct bundle *bundle;
    const char *stub;
    bool is_past_stub;
    oph_error *error;
};

/* The link in progress, for the stub's constructor, which cannot be given an argument. */
static _Thread_local struct linking *current;

/* ---- Between relocation and the first constructor ---- */

/* Objects are listed in the order of their loading, so those after the stub came with it. */
static int note_if_new(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct linking *linking = context;
    struct stat status;
    if (!linking->is_past_stub) {
        linking->is_past_stub = strcmp(info->dlpi_name, linking->stub) == 0;
        return 0;
    }
    if (stat(info->dlpi_name, &status) != 0) return 0;
    for (int64_t i = 0; i < linking->bundle->objects.count; i++) {
        struct object *object = linking->bundle->objects.items[i];
        if (!file_id_equal(object->file, file_id_of(&status))) continue;
        object->mapped_as = info->dlpi_name;
        object->mapping = (struct mapping){object->file, object->elf.digest, object->links_digest,
                                           info->dlpi_addr, info->dlpi_tls_modid};
    }
    return 0;
}

static oph_error *bind_new_objects(struct linking *linking) {
    const struct bundle *bundle = linking->bundle;
    dl_iterate_phdr(note_if_new, linking);
    assert(linking->is_past_stub);
    for (int64_t i = 0; i < bundle->objects.count; i++) {
        struct object *object = bundle->objects.items[i];
        if (!object->mapped_as) mapped_find(object->file, &object->mapping);
    }
    for (int64_t i = 0; i < bundle->objects.count; i++)
        if (bundle->objects.items[i]->mapped_as) TRY(bind_object(bundle, bundle->objects.items[i]));
    for (int64_t i = 0; i < bundle->objects.count; i++) {
        const struct object *object = bundle->objects.items[i];
        if (object->mapped_as) NEED(mapped_add(&object->mapping, object->mapped_as, object->name));
    }
    return NULL;
}

static void before_constructors(void) {
    current->error = bind_new_objects(current);
}

/* ---- Opening ---- */

static oph_error *open_error(const char *plugin) {
    const char *reason = dlerror();
    if (!reason) reason = "dlopen failed";
    size_t length = strlen(plugin);
    if (strncmp(reason, plugin, length) == 0 && strncmp(reason + length, ": ", 2) == 0)
        return error_new(OPH_BAD_FILE, "cannot load it: %s", reason + length + 2);
    /* A wheel brings std.so, but not the library that it links. */
    const char *fix = strstr(reason, "libopenblas") == reason
                          ? "; install OpenBLAS, on Debian as the package libopenblas0"
                          : "";
    return error_new(OPH_NOT_FOUND, "cannot load a library that it needs: %s%s", reason, fix);
}

static const char *spell(struct bundle *bundle, const struct object *object) {
    return arena_string(&bundle->arena,
                        mapped_spelling(TEXT(SPELLING_MAX), object->path, object->file));
}

static void close_handle(void *handle) {
    dlclose(handle);
}

static oph_error *hold_if_mapped(struct bundle *bundle, const char *name) {
    NEED(name);
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    NEED(!handle || (arena_defer(&bundle->arena, close_handle, handle) &&
                     LIST_APPEND(&bundle->arena, &bundle->in_use, handle)));
    return NULL;
}

static int by_reach(const void *a, const void *b) {
    int64_t first = (*(struct object *const *)a)->reach;
    int64_t second = (*(struct object *const *)b)->reach;
    return (first < second) - (first > second);
}

/* The plugin comes first. Its libraries are left to be found by their names, unless a name would
 * give another file: then the stub lists them all, each before those that it uses. */
static oph_error *list_files(struct bundle *bundle, const char **paths, int64_t *out_count) {
    int64_t count = bundle->objects.count;
    struct object **sorted =
        arena_copy(&bundle->arena, bundle->objects.items, (size_t)count * sizeof(struct object *));
    NEED(sorted);
    qsort(sorted + 1, (size_t)count - 1, sizeof(struct object *), by_reach);
    *out_count = 1;
    for (int64_t i = 1; i < count; i++) {
        const struct object *library = sorted[i];
        TRY(hold_if_mapped(bundle, paths[i] = spell(bundle, library)));
        if (library->is_copy || mapped_answers_to(library->name) ||
            mapped_answers_to(library->path))
            *out_count = count;
    }
    return NULL;
}

/* What the stub has loaded stays when it is closed, since the plugin is bound to it. */
static oph_error *open_through_stub(struct bundle *bundle, const char *plugin, void **out_handle) {
    for (int64_t i = 0; i < bundle->shared.count; i++)
        TRY(hold_if_mapped(bundle, bundle->shared.items[i]));
    const char **paths = ARENA_NEW(&bundle->arena, const char *, bundle->objects.count);
    NEED(paths);
    paths[0] = plugin;
    int64_t count = 0;
    TRY(list_files(bundle, paths, &count));
    struct linking linking = {.bundle = bundle};
    TRY(stub_create(&bundle->arena, paths, count, before_constructors, &linking.stub));

    struct linking *outer = current; /* a constructor may load a plugin too */
    current = &linking;
    void *stub = dlopen(linking.stub, RTLD_NOW | RTLD_LOCAL);
    current = outer;
    if (!stub) return open_error(plugin);
    *out_handle = dlopen(plugin, RTLD_NOW | RTLD_NOLOAD);
    assert(*out_handle);
    for (int64_t i = 0; i < bundle->objects.count; i++) {
        const struct object *object = bundle->objects.items[i];
        if (object->is_pinned)
            dlopen(mapped_spelling(TEXT(SPELLING_MAX), object->path, object->file),
                   RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    }
    dlclose(stub);
    return linking.error;
}

oph_error *link_bundle(struct bundle *bundle, bool needs_binding, void **out_handle) {
    const char *plugin = spell(bundle, bundle->objects.items[0]);
    NEED(plugin);
    if (needs_binding || bundle->objects.count > 1)
        return open_through_stub(bundle, plugin, out_handle);
    return (*out_handle = dlopen(plugin, RTLD_NOW | RTLD_LOCAL)) ? NULL : open_error(plugin);
}
