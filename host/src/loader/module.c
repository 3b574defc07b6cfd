/* Modules, and the choice of the files that they are mapped from. The dynamic linker maps a file
 * once, so one that is mapped already, but linked to other files than it is now to be, is copied.
 */
#include "loader/module.h"

#include <assert.h>

#include "base/hash.h"
#include "base/path.h"
#include "loader/bind.h"
#include "loader/copy.h"
#include "loader/link.h"

static void destroy(struct owner *owner) {
    struct module *module = CONTAINER_OF(owner, struct module, owner);
    if (module->handle && module->unloadable) mapped_close(module->handle);
    arena_free(&module->arena);
    host_free(module);
}

/* Leaves the object as it is if its folder cannot be written. */
static oph_error *use_copy(struct module *module, struct bundle *bundle, struct object *object) {
    const char *path = NULL;
    int file = -1;
    TRY(copy_create(&module->arena, object->path, object->elf.file, &path, &file));
    if (file < 0) return NULL;
    uint64_t digest = object->elf.digest;
    object->is_copy = true;
    TRY(bundle_read_object(bundle, object, path, file));
    return object->elf.digest == digest
               ? NULL
               : error_new(OPH_BAD_FILE, "the file changed while it was read; load it again");
}

/* Sets the object's `reach` and `links_digest`. `reached` has room for all the bundle's objects. */
static void follow_links(struct object *object, const struct object **reached) {
    reached[0] = object;
    object->reach = 1;
    object->links_digest = 0;
    for (int64_t i = 0; i < object->reach; i++) {
        /* A sum, since another bundle may reach the same files in another order. */
        object->links_digest += hash_add(reached[i]->elf.digest, reached[i]->file.inode);
        for (int64_t j = 0; j < reached[i]->uses.count; j++) {
            int64_t k = 0;
            while (k < object->reach && reached[k] != reached[i]->uses.items[j]) k++;
            if (k == object->reach) reached[object->reach++] = reached[i]->uses.items[j];
        }
    }
}

static bool is_stale(const struct object *object) {
    struct mapping mapping;
    return mapped_find(object->file, &mapping) && mapping.links_digest != object->links_digest;
}

static oph_error *replace_stale(struct module *module, struct bundle *bundle, struct object *stale,
                                const struct object **reached) {
    assert(!stale->is_copy); /* nothing has mapped a new copy, so this ends */
    TRY(use_copy(module, bundle, stale));
    if (stale->is_copy) return NULL;
    struct text *names = TEXT(512);
    for (int64_t i = 0; i < stale->reach; i++) {
        text_separate(names, ", ");
        text_append(names, path_file_name(reached[i]->path));
    }
    return error_new(OPH_ALREADY_EXISTS,
                     "it is in use with other builds of some of these files: %s; a second copy "
                     "cannot be made, since its folder cannot be written",
                     names->data);
}

/* A copy is another file, so those that use it are looked at again. */
static oph_error *choose_files(struct module *module, struct bundle *bundle) {
    const struct object **reached =
        ARENA_NEW(&bundle->arena, const struct object *, bundle->objects.count);
    NEED(reached);
    for (int64_t i = 0; i < bundle->objects.count;) {
        struct object *object = bundle->objects.items[i++];
        follow_links(object, reached);
        if (!is_stale(object)) continue;
        TRY(object_error(object, replace_stale(module, bundle, object, reached)));
        i = 0;
    }
    return NULL;
}

static oph_error *map(struct module *module, struct bundle *bundle) {
    if (module->arena.host->options.flags & OPH_HOST_RELOAD)
        TRY(use_copy(module, bundle, bundle->objects.items[0]));
    bool needs_binding = false;
    TRY(bind_prepare(bundle, &needs_binding));
    TRY(choose_files(module, bundle));
    return link_bundle(bundle, needs_binding, &module->handle);
}

oph_error *module_create(const struct bundle *bundle, struct module **out_module) {
    struct module *module = host_allocate(bundle->arena.host, sizeof *module);
    NEED(*out_module = module);
    owner_init(&module->owner, destroy);
    module->arena.host = bundle->arena.host;
    module->digest = bundle->digest;
    module->plugin_digest = bundle->objects.items[0]->elf.digest;
    module->file = bundle->objects.items[0]->file;
    return NULL;
}

oph_error *module_open(struct bundle *bundle, struct module **out_module) {
    struct module *module = NULL;
    TRY(module_create(bundle, &module));
    oph_error *error = map(module, bundle);
    if (error)
        owner_release(&module->owner);
    else
        *out_module = module;
    return error;
}
