/* The life of a family of sessions. */
#include "session/family.h"

#include <assert.h>

#include "base/pool.h"
#include "base/sized.h"
#include "resource/container.h"

static void destroy(struct owner *owner) {
    struct family *family = CONTAINER_OF(owner, struct family, owner);
    oph_host *host = family->arena.host;
    plan_cache_clear(family, &family->plans);
    assert(!family->runners);
    if (family->scope) container_clear(host, family->scope, NULL);
    arena_free(&family->arena);
    oph_inference_release(family->inference);
    lock_destroy(&family->lock);
    owner_release(&host->users);
    host_free(family);
}

/* Before the memory limit refuses a run: frees the buffers of the runners that wait in pools. */
static void reclaim(struct budget *budget) {
    struct family *family = CONTAINER_OF(budget, struct family, budget);
    lock_acquire(&family->lock);
    for (oph_runner *runner = family->runners; runner; runner = runner->next) {
        if (!runner_try_claim(runner)) continue;
        runner_trim(runner);
        runner_unclaim(runner);
    }
    lock_release(&family->lock);
}

static oph_error *fill(struct family *family, oph_graph *graph,
                       const oph_session_options *options) {
    oph_session_options *ours = &family->options;
    TRY(SIZED_READ(oph_session_options, ours, options));
    TRY(sized_check_flags("oph_session_options", ours->flags,
                          OPH_SESSION_OWN_CONTAINERS | OPH_SESSION_KEEP_ON_DEVICE |
                              OPH_SESSION_STRICT_SHAPES | OPH_SESSION_NO_REWRITES));
    family->hints.is_strict = ours->flags & OPH_SESSION_STRICT_SHAPES;
    if (ours->flags & OPH_SESSION_OWN_CONTAINERS) family->scope = family;
    if (ours->threads < 0 || ours->deadline_microseconds < 0)
        return error_new(OPH_INVALID_ARGUMENT, "the %s is negative",
                         ours->threads < 0 ? "number of threads" : "deadline");
    if (!ours->threads) ours->threads = family->arena.host->options.threads;
    if (ours->threads > THREAD_LIMIT) ours->threads = THREAD_LIMIT;
    family->budget = (struct budget){
        .host = family->arena.host, .limit = ours->memory_limit, .reclaim = reclaim};

    TRY(inference_create(graph, ours, &family->inference));
    ours->device = NULL; /* borrowed */
    family->program = family->inference->program;
    return NULL;
}

oph_error *family_create(oph_graph *graph, const oph_session_options *options,
                         struct family **out_family) {
    oph_host *host = graph->arena.host;
    if (!owner_try_retain(&host->users))
        return error_new(OPH_INVALID_ARGUMENT, "the host has been closed");
    struct family *family = host_allocate(host, sizeof *family);
    if (!family) {
        owner_release(&host->users);
        return error_no_memory();
    }
    owner_init(&family->owner, destroy);
    family->arena.host = host;
    lock_init(&family->lock);
    oph_error *error = fill(family, graph, options);
    if (error)
        owner_release(&family->owner);
    else
        *out_family = family;
    return error;
}
