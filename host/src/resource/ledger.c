/* The ledger: what is alive, and who holds it. */
#include <inttypes.h>

#include "resource/resource.h"

struct oph_ledger {
    struct arena arena;
    oph_ledger_info info;
};

/* Called with the manager's lock held. */
static const char *format_holders(struct text *text, const oph_resource *resource) {
    static const char *const names[HOLDER_COUNT] = {
        [HOLDER_SESSION] = "session", [HOLDER_RUN] = "run", [HOLDER_HANDLE] = "handle"};
    for (int holder = 0; holder < HOLDER_COUNT; holder++) {
        int64_t count = resource->references[holder];
        if (count <= 0) continue;
        text_separate(text, ", ");
        if (holder == HOLDER_CONTAINER)
            text_add(text, "container \"%s\"", resource->container);
        else if (holder == HOLDER_PLUGIN)
            text_add(text, "%" PRId64 " plugin reference%s (last retained by %s)", count,
                     plural(count), resource->retainer);
        else
            text_add(text, "%" PRId64 " %s%s", count, names[holder], plural(count));
    }
    return text->data;
}

/* Retains the next live resource, and releases `resource`. So the plugin's callbacks and the logger
 * can run with no lock held. */
static oph_resource *advance(struct resource_manager *manager, oph_resource *resource,
                             struct text *holders) {
    lock_acquire(&manager->lock);
    oph_resource *next = resource ? resource->newer : manager->oldest;
    while (next && !owner_try_retain(&next->owner)) next = next->newer;
    *holders = text_in(holders->data, holders->capacity);
    if (next) format_holders(holders, next);
    lock_release(&manager->lock);
    if (resource) owner_release(&resource->owner);
    return next;
}

void ledger_report(oph_host *host) {
    if (!host->options.log) return;
    struct text *holders = TEXT(512);
    for (oph_resource *resource = NULL; (resource = advance(host->resources, resource, holders));)
        host_log(host, OPH_LOG_WARNING,
                 "the host is closing, but %s #%" PRId64 ", made by %s, is still held by %s",
                 resource->type->descriptor.name, resource->id, resource->creator, holders->data);
}

static oph_resource_info *describe(struct arena *arena, oph_resource *resource,
                                   const char *holders) {
    oph_resource_info *info = ARENA_NEW(arena, oph_resource_info, 1);
    if (!info) return NULL;
    struct text *description = TEXT(512);
    uint64_t bytes = 0;
    resource_describe(resource, description, &bytes);
    *info = (oph_resource_info){
        .size = sizeof *info,
        .id = resource->id,
        .type = arena_string(arena, resource->type->descriptor.name),
        .type_version = resource->type->descriptor.version,
        .container = arena_string(arena, resource->container),
        .name = arena_string(arena, resource->name),
        .creator = arena_string(arena, resource->creator),
        .description = arena_string(arena, description->data),
        .bytes = bytes,
        .container_references = resource->references[HOLDER_CONTAINER],
        .session_references = resource->references[HOLDER_SESSION],
        .run_references = resource->references[HOLDER_RUN],
        .handle_references = resource->references[HOLDER_HANDLE],
        .plugin_references = resource->references[HOLDER_PLUGIN],
        .holders = arena_string(arena, holders),
        .device = arena_string(arena, *resource->device ? resource->device : "cpu"),
    };
    bool whole = info->type && info->container && info->name && info->creator &&
                 info->description && info->holders && info->device;
    return whole ? info : NULL;
}

static oph_error *fill(oph_host *host, oph_ledger *ledger) {
    struct resource_manager *manager = host->resources;
    lock_acquire(&manager->lock);
    ledger->info = (oph_ledger_info){
        .size = sizeof ledger->info,
        .created_count = manager->created_count,
        .destroyed_count = manager->destroyed_count,
        .state_count = host->state_count,
        .session_count = host->session_count,
        .library_count = host->library_count,
    };
    lock_release(&manager->lock);

    LIST(const oph_resource_info *) list = {0};
    struct text *holders = TEXT(512);
    for (oph_resource *resource = NULL; (resource = advance(manager, resource, holders));) {
        /* Stopping at those made meanwhile keeps a busy host from making this endless. */
        bool is_newer = resource->id > ledger->info.created_count;
        const oph_resource_info *info =
            is_newer ? NULL : describe(&ledger->arena, resource, holders->data);
        if (info && LIST_APPEND(&ledger->arena, &list, info)) continue;
        owner_release(&resource->owner);
        NEED(is_newer);
        break;
    }
    ledger->info.resources = list.items;
    ledger->info.resource_count = list.count;
    return NULL;
}

oph_error *oph_ledger_create(oph_host *host, oph_ledger **out_ledger) {
    REQUIRE(out_ledger);
    *out_ledger = NULL;
    REQUIRE(host);
    host_settle(host, SETTLE_POLLING);
    oph_ledger *ledger = host_allocate(host, sizeof *ledger);
    NEED(ledger);
    ledger->arena.host = host;
    oph_error *error = fill(host, ledger);
    if (error)
        oph_ledger_release(ledger);
    else
        *out_ledger = ledger;
    return error;
}

const oph_ledger_info *oph_ledger_describe(const oph_ledger *ledger) {
    return ledger ? &ledger->info : NULL;
}

void oph_ledger_release(oph_ledger *ledger) {
    if (!ledger) return;
    arena_free(&ledger->arena);
    host_free(ledger);
}
