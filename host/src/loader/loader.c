/* The loader. */
#include "loader/loader.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/float_mode.h"
#include "base/lock.h"
#include "base/path.h"
#include "base/sized.h"
#include "loader/module.h"
#include "op/call.h"

struct loader {
    /* Makes looking for a file among the loaded ones, and adding it, one step. */
    struct lock lock;
    _Atomic(struct isolation *) isolation; /* for all but the shipped plugins; set at most once */
    const char *own_folder;
    char folders[]; /* the embedder's, then those of the environment, then ours; colons between */
};

/* The folder that holds this library, which is how the installed tree can be moved. */
static const char *own_folder(char buffer[PATH_MAX]) {
    Dl_info info;
    struct link_map *map = NULL;
    if (!dladdr1(&call_api, &info, (void **)&map, RTLD_DL_LINKMAP)) return NULL;
    /* A program that is linked statically has no name here, and its argv[0] is no sure path. */
    if (!realpath(*map->l_name ? map->l_name : "/proc/self/exe", buffer)) return NULL;
    *strrchr(buffer, '/') = '\0';
    return buffer;
}

static size_t list_folders(struct text text, const char *given, const char *environment,
                           const char *own) {
    text_add(&text, "%s:%s:", given ? given : "", environment ? environment : "");
    if (own) text_add(&text, "%s/" OPHOST_PLUGIN_SUBDIR, own);
    return text.length + 1;
}

struct loader *loader_create(oph_host *host) {
    char buffer[PATH_MAX];
    const char *own = own_folder(buffer);
    const char *environment = secure_getenv("OPHOST_PLUGIN_PATH");
    size_t bytes = list_folders(text_in(NULL, 0), host->options.plugin_path, environment, own);
    struct loader *loader =
        host_allocate(host, sizeof *loader + bytes + (own ? strlen(own) : 0) + 1);
    if (!loader) return NULL;
    loader->own_folder = loader->folders + bytes;
    if (own) memcpy(loader->folders + bytes, own, strlen(own) + 1);
    lock_init(&loader->lock);
    list_folders(text_in(loader->folders, bytes), host->options.plugin_path, environment, own);
    return loader;
}

void loader_destroy(struct loader *loader) {
    if (!loader) return;
    lock_destroy(&loader->lock);
    host_free(loader);
}

const char *loader_own_folder(const oph_host *host) {
    return host->loader->own_folder;
}

oph_error *loader_set_isolation(oph_host *host, const struct isolation *isolation) {
    const char *folder = isolation->options.save_crashes;
    size_t folder_bytes = folder ? strlen(folder) + 1 : 0;
    struct isolation *copy = host_allocate(host, sizeof *copy + folder_bytes);
    NEED(copy);
    *copy = *isolation;
    if (folder) copy->options.save_crashes = memcpy(copy + 1, folder, folder_bytes);
    if (atomic_compare_exchange_strong(&host->loader->isolation, &(struct isolation *){NULL}, copy))
        return NULL;
    host_free(copy);
    return error_new(OPH_ALREADY_EXISTS, "the host isolates its plugins already");
}

void loader_close(struct loader *loader) {
    host_free(atomic_exchange(&loader->isolation, NULL));
}

const char *loader_file_name(struct text *text, const char *domain) {
    return text_add(text, "%s.so", *domain ? domain : "std");
}

/* Writes the path of the domain's plugin, and says whether there is one. A domain comes from a
 * model, so it must not be able to name a file outside the folders. An empty entry, which to a
 * shell means the current folder, is passed over. */
static bool search(const oph_host *host, const char *domain, char path[PATH_MAX]) {
    if (strchr(domain, '/') || *domain == '.') return false;
    for (const char *folder = host->loader->folders; *folder;) {
        size_t length = strcspn(folder, ":");
        struct text text = text_in(path, PATH_MAX);
        text_add(&text, "%.*s/", (int)length, folder);
        loader_file_name(&text, domain);
        if (length && text.length < PATH_MAX && access(path, F_OK) == 0) return true;
        folder += length + (folder[length] == ':');
    }
    const oph_host_options *options = &host->options;
    if (!options->find_plugin) return false;
    uint64_t length = options->find_plugin(options->user_data, domain, path, PATH_MAX);
    return length > 0 && length < PATH_MAX;
}

/* The last part stays as it is, so that a link that is turned to a new build is a reload. */
static oph_error *make_absolute(const char *path, char absolute[PATH_MAX]) {
    const char *name = path_file_name(path);
    char folder[PATH_MAX];
    if (!realpath(text_add(TEXT(PATH_MAX), "%.*s.", (int)(name - path), path), folder))
        return error_from_errno(errno, "cannot open it");
    struct text text = text_in(absolute, PATH_MAX);
    text_add(&text, "%s/%s", strcmp(folder, "/") ? folder : "", name);
    return text.length < PATH_MAX ? NULL : error_from_errno(ENAMETOOLONG, "cannot open it");
}

static struct module *module_of(const oph_library *library) {
    return library->module ? CONTAINER_OF(library->module, struct module, owner) : NULL;
}

static oph_library *find_by_path(const struct catalog *catalog, const char *path) {
    for (int64_t i = 0; i < catalog->count; i++)
        if (catalog->libraries[i]->module && strcmp(catalog->libraries[i]->info.path, path) == 0)
            return catalog->libraries[i];
    return NULL;
}

/* The loaded plugin whose own file has the same contents, whatever its libraries have. */
static oph_library *find_twin(const struct catalog *catalog, const struct bundle *bundle) {
    for (int64_t i = 0; i < catalog->count; i++) {
        const struct module *module = module_of(catalog->libraries[i]);
        if (module && module->plugin_digest == bundle->objects.items[0]->elf.digest)
            return catalog->libraries[i];
    }
    return NULL;
}

static oph_error *refuse_twin(const oph_library *twin, const struct bundle *bundle) {
    struct text *names = TEXT(512);
    for (int64_t i = 1; i < bundle->objects.count; i++) {
        text_separate(names, ", ");
        text_append(names, bundle->objects.items[i]->name);
    }
    return error_new(OPH_ALREADY_EXISTS,
                     "it is already registered as %s, but with other libraries than it finds here "
                     "(%s); nothing was loaded",
                     twin->info.path, names->length ? names->data : "none");
}

/* NULL if nothing in the plugin would outlive its generation. */
static const char *reload_warning(struct text *text, const struct elf *elf) {
    for (const Elf64_Sym *symbol = elf->symbols; symbol < elf->symbols + elf->symbol_count;
         symbol++)
        if (ELF64_ST_BIND(symbol->st_info) == STB_GNU_UNIQUE && symbol->st_shndx != SHN_UNDEF)
            return text_add(text,
                            "it exports STB_GNU_UNIQUE symbols such as %.95s, which keep it mapped "
                            "and may carry C++ statics into the next generation; build it with "
                            "-fvisibility=hidden or -fno-gnu-unique",
                            elf_symbol_name(elf, symbol));
    return NULL;
}

static oph_error *enter(struct module *module, const oph_plugin **out_plugin) {
    const oph_plugin *(*entry)(const oph_api *api) = NULL;
    void *symbol = dlsym(module->handle, "oph_plugin_entry");
    if (!symbol)
        return error_new(OPH_BAD_FILE,
                         "it has no entry point oph_plugin_entry, so it is not an ophost plugin; "
                         "define one with OPH_PLUGIN");
    memcpy(&entry, &symbol, sizeof entry);
    const oph_plugin *plugin = *out_plugin = entry(&call_api);
    if (!plugin)
        return error_new(OPH_FAILED, "its oph_plugin_entry returned NULL: it cannot work here");
    module->unloadable =
        SIZED_HAS(oph_plugin, plugin, flags) && plugin->flags & OPH_PLUGIN_UNLOADABLE;
    return NULL;
}

/* A plugin that is linked with -Ofast or -mpc32 changes the floating-point environment as it loads.
 */
oph_error *loader_open(const struct plugin_file *file, oph_library **out_library) {
    struct bundle *bundle = file->bundle;
    struct module *module = NULL;
    const oph_plugin *plugin = NULL;
    fenv_t environment = float_environment_get();
    oph_error *error = module_open(bundle, &module);
    if (!error) error = enter(module, &plugin);
    float_environment_set(&environment);
    if (error) {
        if (module) owner_release(&module->owner);
        return error;
    }
    struct library_source source = {.path = file->path,
                                    .generation = file->generation,
                                    .reload_warning = file->reload_warning,
                                    .module = &module->owner};
    return library_create(bundle->arena.host, plugin, source, out_library);
}

static bool is_file_at(const char *path, struct file_id file) {
    struct stat status;
    return stat(path, &status) == 0 && file_id_equal(file, file_id_of(&status));
}

static oph_error *check_same_process(oph_library *library, const struct isolation *isolation) {
    if (!library->worker == !isolation) return NULL;
    oph_error *error = error_new(
        OPH_ALREADY_EXISTS, "it is already loaded %s; unload it first, or use another host",
        library->worker ? "in a worker" : "in this process, without isolation");
    return error_with_rival(error, library);
}

static oph_error *reuse(oph_library *library, oph_library **out_library) {
    oph_library_retain(*out_library = library);
    return NULL;
}

/* On failure `*out_library` may still need releasing. */
static oph_error *load_path(struct bundle *bundle, const struct catalog *catalog, const char *path,
                            const struct isolation *isolation, oph_library **out_library) {
    oph_host *host = bundle->arena.host;
    assert(lock_is_held(&host->loader->lock));
    oph_library *old = find_by_path(catalog, path);
    if (old) TRY(check_same_process(old, isolation));
    bool reloads = host->options.flags & OPH_HOST_RELOAD;
    if (old && !reloads && is_file_at(path, module_of(old)->file)) return reuse(old, out_library);
    TRY(bundle_read(bundle, path));
    oph_library *known = old ? old : find_twin(catalog, bundle);
    if (known) TRY(check_same_process(known, isolation));
    if (known && module_of(known)->digest == bundle->digest) return reuse(known, out_library);
    if (old && !reloads) {
        host_log(host, OPH_LOG_WARNING,
                 "%s has changed, but this host does not reload, and goes on with the old code",
                 path);
        return reuse(old, out_library);
    }
    if (known != old) return SURELY(error_with_rival(refuse_twin(known, bundle), known));
    const struct plugin_file file = {bundle, path, old ? old->info.generation + 1 : 1,
                                     reload_warning(TEXT(512), &bundle->objects.items[0]->elf)};
    TRY(isolation ? isolation->open(isolation, &file, out_library)
                  : loader_open(&file, out_library));
    return registry_replace(host, old, *out_library);
}

/* With `domain` set, loads nothing if another thread has supplied that domain meanwhile. */
static oph_error *load_file(oph_host *host, const char *given, const char *domain,
                            const struct isolation *isolation, oph_library **out_library) {
    char path[PATH_MAX];
    TRY(make_absolute(given, path));
    struct bundle bundle = {.arena = {.host = host}};
    struct catalog *catalog = NULL;
    lock_acquire(&host->loader->lock);
    oph_error *error = registry_read(host, &catalog);
    if (!error && !(domain && catalog_domain_version(catalog, domain)))
        error = load_path(&bundle, catalog, path, isolation, out_library);
    arena_free(&bundle.arena);
    lock_release(&host->loader->lock);
    /* Last, since this may run the destructors of the generation that went out. */
    if (catalog) owner_release(&catalog->owner);
    return error;
}

/* Ends each way of loading: names the plugin in an error, or hands the library over. */
static oph_error *finish(oph_error *error, const char *name, oph_library *library,
                         oph_library **out_library) {
    if (!error && out_library)
        *out_library = library;
    else
        oph_library_release(library);
    return error ? error_prefix(error, "%s: ", name) : NULL;
}

oph_error *loader_supply_domain(oph_host *host, const char *domain) {
    char path[PATH_MAX];
    if (host->options.flags & OPH_HOST_NO_SEARCH || !search(host, domain, path)) return NULL;
    oph_library *library = NULL;
    const char *shipped =
        text_add(TEXT(PATH_MAX), "%s/" OPHOST_PLUGIN_SUBDIR "/", host->loader->own_folder);
    bool is_shipped = strncmp(path, shipped, strlen(shipped)) == 0;
    oph_error *error =
        load_file(host, path, domain, is_shipped ? NULL : host->loader->isolation, &library);
    return finish(error, path, library, NULL);
}

/* The library that serves a domain already, if there is one, so that asking for a
 * domain never brings in a second plugin for it. */
static oph_error *find_serving(oph_host *host, const char *domain, oph_library **out_library) {
    struct catalog *catalog = NULL;
    TRY(registry_read(host, &catalog));
    for (int64_t i = 0; i < catalog->count && !*out_library; i++)
        if (map_get(&catalog->libraries[i]->domains, domain))
            oph_library_retain(*out_library = catalog->libraries[i]);
    owner_release(&catalog->owner);
    return NULL;
}

static oph_error *no_plugin(const char *name, const char *domain) {
    static const char *const sources[] = {".c", ".cc", ".cpp", ".cu", ".rs"};
    const char *suffix = strrchr(name, '.');
    for (size_t i = 0; suffix && i < sizeof sources / sizeof *sources; i++)
        if (strcmp(suffix, sources[i]) == 0)
            return error_new(OPH_NOT_FOUND,
                             "%s: this is the name of a source file; build it, and give the path "
                             "of the .so",
                             name);
    return error_new(OPH_NOT_FOUND,
                     "no plugin for domain \"%s\": %s is not on OPHOST_PLUGIN_PATH or among the "
                     "installed plugins; %s",
                     name, loader_file_name(TEXT(256), domain),
                     *domain ? "to load a file, give its path"
                             : "it is built only where OpenBLAS is installed");
}

static oph_error *load_domain(oph_host *host, const char *name, const struct isolation *isolation,
                              oph_library **out_library) {
    const char *domain = strcmp(name, "std") ? domain_canonical(name) : "";
    oph_library *serving = NULL;
    TRY(find_serving(host, domain, &serving));
    oph_library *library = NULL;
    if (serving && !(serving->module && host->options.flags & OPH_HOST_RELOAD))
        return finish(isolation ? check_same_process(serving, isolation) : NULL, name, serving,
                      out_library);
    char path[PATH_MAX];
    if (serving) {
        struct text text = text_in(path, sizeof path);
        text_add(&text, "%s", serving->info.path);
        oph_library_release(serving);
    } else if (!search(host, domain, path)) {
        return no_plugin(name, domain);
    }
    oph_error *error = load_file(host, path, NULL, isolation, &library);
    return finish(error, path, library, out_library);
}

oph_error *loader_load(oph_host *host, const char *plugin, const struct isolation *isolation,
                       oph_library **out_library) {
    size_t length = strlen(plugin);
    if (!strchr(plugin, '/') && (length < 3 || strcmp(plugin + length - 3, ".so") != 0))
        return load_domain(host, plugin, isolation, out_library);
    oph_library *library = NULL;
    oph_error *error = load_file(host, plugin, NULL, isolation, &library);
    if (!error && library->info.reload_warning && host->options.flags & OPH_HOST_RELOAD)
        host_log(host, OPH_LOG_WARNING, "%s: %s", plugin, library->info.reload_warning);
    return finish(error, plugin, library, out_library);
}

oph_error *oph_host_load_plugin(oph_host *host, const char *plugin, oph_library **out_library) {
    if (out_library) *out_library = NULL;
    REQUIRE(host);
    REQUIRE(plugin);
    return loader_load(host, plugin, host->loader->isolation, out_library);
}

oph_error *oph_host_register_plugin(oph_host *host, const char *name, const oph_plugin *plugin,
                                    oph_library **out_library) {
    if (out_library) *out_library = NULL;
    REQUIRE(host);
    REQUIRE(name);
    REQUIRE(plugin);
    oph_library *library = NULL;
    oph_error *error = library_create(
        host, plugin, (struct library_source){.path = name, .generation = 1}, &library);
    if (!error) error = registry_replace(host, NULL, library);
    return finish(error, name, library, out_library);
}

static oph_error *check_host(const oph_host *host, const oph_library *library) {
    if (library->arena.host == host) return NULL;
    return error_new(OPH_INVALID_ARGUMENT, "%s belongs to another host", library->info.path);
}

oph_error *oph_host_unload_plugin(oph_host *host, oph_library *library) {
    REQUIRE(host);
    REQUIRE(library);
    TRY(check_host(host, library));
    return registry_replace(host, library, NULL);
}

oph_error *oph_host_restore_plugin(oph_host *host, oph_library *library) {
    REQUIRE(host);
    REQUIRE(library);
    TRY(check_host(host, library));
    return registry_replace(host, library, library);
}
