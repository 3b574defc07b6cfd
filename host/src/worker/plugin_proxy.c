/* Loading a plugin in a worker, and registering proxies for all that it declares. */
#include "worker/plugin_proxy.h"

#include <string.h>

#include "base/path.h"
#include "loader/loader.h"
#include "worker/description.h"
#include "worker/exchange.h"

struct loading {
    struct plugin_proxy *plugin;
    struct arena *arena; /* for the description, or NULL if it is known */
};

/* The request has the path, both digests, and whether to prefer a hidden copy. The reply has a
 * token, the bundle's digest and the description; or after a failure, its message. */
static oph_error *load(struct request *request, void *context) {
    struct loading *loading = context;
    struct plugin_proxy *plugin = loading->plugin;
    struct exchange exchange;
    struct message *message = &exchange.message;
    TRY(exchange_begin(request, REQUEST_LOAD, &exchange));
    exchange.loading = plugin;
    put_string(message, plugin->path);
    put_number(message, (int64_t)plugin->code_digest);
    put_number(message, (int64_t)plugin->bundle_digest);
    put_number(message, (int64_t)(request->arena.host->options.flags & OPH_HOST_RELOAD));
    oph_error *error = NULL;
    if (exchange_run(&exchange, &error)) {
        int64_t token = get_number(message);
        uint64_t digest = (uint64_t)get_number(message);
        if (loading->arena) {
            message->arena = loading->arena;
            plugin->description = description_read(message, plugin);
            plugin->bundle_digest = digest;
        }
        if (!message->status) remote_set(request, &plugin->remote, token);
    } else if (!error) {
        const char *text = get_string(message);
        error = error_new(error_known_code(exchange.code), "%s", text ? text : "it did not load");
    }
    return exchange_end(&exchange, error);
}

static oph_error *load_again(struct request *request, void *context) {
    oph_error *error = load(request, &(struct loading){.plugin = context});
    const struct plugin_proxy *plugin = context;
    return error ? error_prefix(error, "%s cannot be loaded in a new worker: ", plugin->name)
                 : NULL;
}

oph_error *plugin_proxy_ensure(struct request *request, struct plugin_proxy *plugin) {
    return remote_ensure(request, &plugin->remote, load_again, plugin);
}

static oph_error *send_unload(struct request *request, void *context) {
    const struct plugin_proxy *plugin = context;
    struct exchange exchange;
    oph_error *error = NULL;
    TRY(exchange_begin(request, REQUEST_UNLOAD, &exchange));
    put_number(&exchange.message, plugin->remote.token);
    exchange_run(&exchange, &error);
    return exchange_end(&exchange, error);
}

static void leave_worker(void *context) {
    struct plugin_proxy *plugin = context;
    struct request request = {
        .worker = plugin->worker, .name = "the unloading of a plugin", .plugin = plugin->name};
    request_run_if_alive(&request, &plugin->remote, send_unload, plugin);
    owner_release(&plugin->worker->owner);
}

static oph_error *load_first(struct loading *loading) {
    struct request request = {.worker = loading->plugin->worker,
                              .name = "the loading of a plugin",
                              .plugin = loading->plugin->name};
    return request_run(&request, load, loading);
}

/* ---- Sharing a worker ---- */

static bool share_a_type(const oph_plugin *a, const oph_plugin *b) {
    for (const oph_resource_type *const *x = a->resource_types; *x; x++)
        for (const oph_resource_type *const *y = b->resource_types; *y; y++)
            if ((*x)->name && (*y)->name && strcmp((*x)->name, (*y)->name) == 0) return true;
    return false;
}

/* Neither description need have been checked. */
static bool has_kernel_for(const oph_plugin *plugin, const oph_plugin *owner) {
    for (const oph_op *const *op = owner->ops; *op && *plugin->kernels; op++) {
        const char *domain = (*op)->domain ? (*op)->domain : owner->domain;
        const char *signature = (*op)->signature;
        if (!domain || !signature) continue;
        signature += strspn(signature, " \t\n");
        const char *name =
            text_add(TEXT(256), "%s.%.*s", domain, (int)strcspn(signature, "<( \t\n"), signature);
        for (const oph_kernel *const *kernel = plugin->kernels; *kernel; kernel++)
            if ((*kernel)->op && strcmp((*kernel)->op, name) == 0) return true;
    }
    return false;
}

/* An instance or a state can be used only in the process that made it. So a plugin belongs with any
 * that has a resource type of the same name, such as its own last generation; and a kernel belongs
 * with its op, whichever was loaded first. This retains that partner's worker, or gives NULL. */
static struct worker *find_partner(oph_host *host, const oph_plugin *plugin) {
    struct worker *worker = NULL;
    lock_acquire(&host->isolated_lock);
    for (const struct plugin_proxy *other = host->isolated; other && !worker; other = other->next)
        if (share_a_type(plugin, other->description)) worker = other->worker;
    for (const struct plugin_proxy *other = host->isolated; other && !worker; other = other->next)
        if (has_kernel_for(plugin, other->description) ||
            has_kernel_for(other->description, plugin))
            worker = other->worker;
    if (worker) owner_retain(&worker->owner);
    lock_release(&host->isolated_lock);
    return worker;
}

static oph_error *move_to(struct loading *loading, struct worker *worker) {
    struct plugin_proxy *plugin = loading->plugin;
    leave_worker(plugin);
    plugin->worker = worker;
    plugin->remote.process_number = 0;
    plugin->bundle_digest = 0;
    worker_forget_failures(worker);
    return load_first(loading);
}

static void remove_from_host(void *context) {
    const struct plugin_proxy *plugin = context;
    oph_host *host = plugin->worker->arena.host;
    lock_acquire(&host->isolated_lock);
    struct plugin_proxy **link = &host->isolated;
    while (*link != plugin) link = &(*link)->next;
    *link = plugin->next;
    lock_release(&host->isolated_lock);
}

static oph_error *add_to_host(struct arena *arena, struct plugin_proxy *plugin) {
    oph_host *host = arena->host;
    lock_acquire(&host->isolated_lock);
    plugin->next = host->isolated;
    host->isolated = plugin;
    lock_release(&host->isolated_lock);
    NEED(arena_defer(arena, remove_from_host, plugin));
    return NULL;
}

/* ---- Loading ---- */

static oph_error *fill(struct module *module, const oph_worker_options *options,
                       const struct plugin_file *file, struct loading *loading) {
    struct arena *arena = loading->arena = &module->arena;
    const struct elf *elf = &file->bundle->objects.items[0]->elf;
    struct plugin_proxy *plugin = loading->plugin = ARENA_NEW(arena, struct plugin_proxy, 1);
    NEED(plugin && (plugin->path = arena_string(arena, file->bundle->objects.items[0]->path)) &&
         (plugin->name = arena_string(arena, path_file_name(file->path))));
    plugin->module = &module->owner;
    plugin->code_bytes = (int64_t)elf->size;
    plugin->code_digest = elf->digest;
    TRY(elf_copy(arena, elf, 0, elf->size, 1, &plugin->code));
    TRY(worker_create(arena->host, plugin->name, options, &plugin->worker));
    NEED(arena_defer(arena, leave_worker, plugin));
    TRY(load_first(loading));
    struct worker *partner = find_partner(arena->host, plugin->description);
    if (partner) TRY(move_to(loading, partner));
    return add_to_host(arena, plugin);
}

static oph_error *open_isolated(const struct isolation *isolation, const struct plugin_file *file,
                                oph_library **out_library) {
    struct module *module = NULL;
    struct loading loading = {0};
    TRY(module_create(file->bundle, &module));
    oph_error *error = fill(module, &isolation->options, file, &loading);
    if (error) {
        owner_release(&module->owner);
        return error;
    }
    struct library_source source = {.path = file->path,
                                    .generation = file->generation,
                                    .reload_warning = file->reload_warning,
                                    .module = &module->owner,
                                    .worker = loading.plugin->worker};
    return library_create(module->arena.host, loading.plugin->description, source, out_library);
}

oph_error *oph_host_load_isolated(oph_host *host, const char *plugin,
                                  const oph_worker_options *options, oph_library **out_library) {
    if (out_library) *out_library = NULL;
    REQUIRE(host);
    REQUIRE(plugin);
    struct arena arena = {.host = host};
    struct isolation isolation = {.open = open_isolated};
    oph_error *error = worker_read_options(&arena, options, &isolation.options);
    if (!error) error = loader_load(host, plugin, &isolation, out_library);
    arena_free(&arena);
    return error;
}

oph_error *oph_host_isolate(oph_host *host, const oph_worker_options *options) {
    REQUIRE(host);
    struct arena arena = {.host = host};
    struct isolation isolation = {.open = open_isolated};
    oph_error *error = worker_read_options(&arena, options, &isolation.options);
    if (!error) error = loader_set_isolation(host, &isolation);
    arena_free(&arena);
    return error;
}

int32_t oph_library_describe_worker(const oph_library *library, oph_worker_info *out_info) {
    if (!library || !library->worker) return 0;
    if (!out_info || out_info->size <= sizeof out_info->size) return 1;
    oph_worker_info info;
    worker_describe(library->worker, &info);
    if (out_info->size < info.size) info.size = out_info->size;
    memcpy(out_info, &info, info.size);
    return 1;
}

/* ---- Measuring ---- */

struct measuring {
    const struct plugin_proxy *plugin;
    uint64_t bytes;
};

static oph_error *send_measure(struct request *request, void *context) {
    struct measuring *measuring = context;
    struct exchange exchange;
    oph_error *error = NULL;
    TRY(exchange_begin(request, REQUEST_MEASURE_PLUGIN, &exchange));
    put_number(&exchange.message, measuring->plugin->remote.token);
    if (exchange_run(&exchange, &error)) {
        int64_t bytes = get_number(&exchange.message);
        if (message_require(&exchange.message, bytes >= 0)) measuring->bytes = (uint64_t)bytes;
    }
    return exchange_end(&exchange, error);
}

/* A worker that is not running holds nothing, and is not started for this. */
static uint64_t measure_isolated(oph_host *host, const oph_library *library) {
    lock_acquire(&host->isolated_lock);
    const struct plugin_proxy *plugin = host->isolated;
    while (plugin->module != library->module) plugin = plugin->next;
    lock_release(&host->isolated_lock);
    struct measuring measuring = {.plugin = plugin};
    struct request request = {
        .worker = plugin->worker, .name = "the measuring of a plugin", .plugin = plugin->name};
    request_run_if_alive(&request, &plugin->remote, send_measure, &measuring);
    return measuring.bytes;
}

void oph_host_measure_plugins(oph_host *host,
                              void (*visit)(void *user_data, const oph_library_info *plugin,
                                            uint64_t bytes),
                              void *user_data) {
    if (!host || !visit) return;
    for (oph_library *library = NULL; (library = library_next(host, library));)
        visit(user_data, &library->info,
              library->worker ? measure_isolated(host, library) : library->allocated.bytes);
}
