/* Putting a host together, and taking it apart in three stages: when the embedder closes it, when
 * its last session has gone, and when its last allocation is freed. */
#include <sched.h>

#include "base/pool.h"
#include "base/sized.h"
#include "compile/program.h"
#include "loader/loader.h"
#include "op/prepared.h"
#include "resource/container.h"

const char *oph_version(void) {
    return OPHOST_VERSION;
}

/* The host is freed when its count of allocations reaches zero, so the count leaves out its own
 * parts. free_host adds them back before it frees them. */
enum { PART_COUNT = 5 };

static void free_host(struct owner *owner) {
    oph_host *host = CONTAINER_OF(owner, oph_host, allocations);
    host->allocations.count = PART_COUNT + 1;
    host_free(host->pool);
    resource_manager_destroy(host->resources);
    prepared_cache_destroy(host->prepared);
    registry_destroy(host->registry);
    loader_destroy(host->loader);
    lock_destroy(&host->isolated_lock);
    lock_destroy(&host->streams_lock);
    host->options.free(host->options.user_data, host, sizeof *host);
}

/* A session that outlived the closing may have filled a container again. */
static void end_use(struct owner *owner) {
    oph_host *host = CONTAINER_OF(owner, oph_host, users);
    container_clear(host, NULL, NULL);
    pool_stop(host->pool);
    loader_close(host->loader);
    owner_release(&host->allocations);
}

static int64_t processor_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : THREAD_LIMIT;
}

static oph_error *read_options(oph_host_options *ours, const oph_host_options *theirs) {
    TRY(SIZED_READ(oph_host_options, ours, theirs));
    TRY(sized_check_flags("oph_host_options", ours->flags,
                          OPH_HOST_RELOAD | OPH_HOST_NO_SEARCH | OPH_HOST_NO_REWRITES));
    if (ours->threads < 0)
        return error_new(OPH_INVALID_ARGUMENT, "the number of threads is negative");
    if (!ours->allocate != !ours->free)
        return error_new(OPH_INVALID_ARGUMENT, "give both `allocate` and `free`, or neither");
    if (!ours->threads) ours->threads = processor_count();
    if (!ours->allocate) {
        ours->allocate = host_default_allocate;
        ours->free = host_default_free;
    }
    return NULL;
}

oph_error *oph_host_create(const oph_host_options *options, oph_host **out_host) {
    REQUIRE(out_host);
    *out_host = NULL;
    oph_host_options ours;
    TRY(read_options(&ours, options));
    oph_host *host = ours.allocate(ours.user_data, sizeof *host, _Alignof(max_align_t));
    NEED(host);
    *host = (oph_host){.options = ours};
    owner_init(&host->allocations, free_host);
    owner_init(&host->users, end_use);
    lock_init(&host->isolated_lock);
    lock_init(&host->streams_lock);
    if (!(host->pool = pool_create(host)) || !(host->resources = resource_manager_create(host)) ||
        !(host->prepared = prepared_cache_create(host)) ||
        !(host->registry = registry_create(host, library_check_definitions)) ||
        !(host->loader = loader_create(host))) {
        free_host(&host->allocations);
        return error_no_memory();
    }
    host->options.plugin_path = NULL; /* borrowed; the loader has a copy */
    host->allocations.count -= PART_COUNT;
    *out_host = host;
    return NULL;
}

void oph_host_release(oph_host *host) {
    if (!host) return;
    host_settle(host, SETTLE_WAITING);
    container_clear(host, NULL, NULL);
    registry_close(host->registry);
    ledger_report(host);
    owner_release(&host->users);
}
