/* The cache of a session's most recently used plans. */
#include "session/plan_cache.h"

#include <inttypes.h>
#include <string.h>

#include "session/session.h"

/* An embedder that fetches ever new lists must not fill the memory. */
enum { PLAN_LIMIT = 32 };

static void destroy(struct owner *owner) {
    struct cached_plan *cached = CONTAINER_OF(owner, struct cached_plan, owner);
    runner_pool_free(&cached->runners);
    arena_free(&cached->arena);
    host_free(cached);
}

static oph_error *fill(const oph_session *session, struct cached_plan *cached,
                       const char *const *names, int64_t count, const bool *watched) {
    if (names && count < 0)
        return error_new(OPH_INVALID_ARGUMENT, "%" PRId64 " outputs were asked for", count);
    const struct program *program = session->program;
    const struct block *block = &program->block;
    int flags = session->options.flags & OPH_SESSION_KEEP_ON_DEVICE ? PLAN_KEEP_ON_DEVICE : 0;
    cached->is_full_run = !names;
    if (!names)
        return plan_create(&cached->arena, program, block, block->outputs.items,
                           block->outputs.count, flags | PLAN_ALL_EFFECTS, watched, &cached->plan);
    struct variable **results = ARENA_NEW(&cached->arena, struct variable *, count);
    NEED(results);
    for (int64_t i = 0; i < count; i++) {
        TRY(program_find(program, names[i], &results[i]));
        const char *name = arena_string(&cached->arena, names[i]);
        NEED(name && LIST_APPEND(&cached->arena, &cached->names, name));
    }
    return plan_create(&cached->arena, program, block, results, count, flags, watched,
                       &cached->plan);
}

oph_error *plan_cache_create_private(oph_session *session, const char *const *names, int64_t count,
                                     const bool *watched, struct cached_plan **out_plan) {
    struct cached_plan *cached = host_allocate(session->arena.host, sizeof *cached);
    NEED(cached);
    owner_init(&cached->owner, destroy);
    cached->arena.host = session->arena.host;
    oph_error *error = fill(session, cached, names, count, watched);
    if (error) {
        owner_release(&cached->owner);
        return error;
    }
    cached->runners = (struct runner_pool){.session = session, .plan = cached->plan};
    *out_plan = cached;
    return NULL;
}

static bool fetches(const struct cached_plan *cached, const char *const *names, int64_t count) {
    if (cached->is_full_run || !names) return cached->is_full_run && !names;
    if (cached->names.count != count) return false;
    for (int64_t i = 0; i < count; i++)
        if (!names[i] || strcmp(cached->names.items[i], names[i]) != 0) return false;
    return true;
}

/* Moves the plan for these names to the front of the cache, and retains it. If the cache has none,
 * it takes `fresh`, which may be NULL. */
static struct cached_plan *find_or_add(oph_session *session, const char *const *names,
                                       int64_t count, struct cached_plan *fresh) {
    lock_acquire(&session->lock);
    struct cached_plan **link = &session->plans;
    while (*link && !fetches(*link, names, count)) link = &(*link)->next;
    struct cached_plan *cached = *link ? *link : fresh;
    if (*link) *link = cached->next;
    if (cached) {
        cached->next = session->plans;
        session->plans = cached;
        owner_retain(&cached->owner);
    }
    lock_release(&session->lock);
    return cached;
}

static void keep_only(oph_session *session, int kept) {
    lock_acquire(&session->lock);
    struct cached_plan **link = &session->plans;
    for (; *link && kept; kept--) link = &(*link)->next;
    struct cached_plan *dropped = *link;
    *link = NULL;
    lock_release(&session->lock);
    for (struct cached_plan *next; dropped; dropped = next) {
        next = dropped->next;
        owner_release(&dropped->owner);
    }
}

void plan_cache_clear(oph_session *session) {
    keep_only(session, 0);
}

oph_error *plan_cache_acquire(oph_session *session, const char *const *names, int64_t count,
                              struct cached_plan **out_plan) {
    if ((*out_plan = find_or_add(session, names, count, NULL))) return NULL;
    /* Planning takes no lock, so another thread may add the same plan meanwhile. */
    struct cached_plan *fresh = NULL;
    TRY(plan_cache_create_private(session, names, count, NULL, &fresh));
    *out_plan = find_or_add(session, names, count, fresh);
    if (*out_plan != fresh) owner_release(&fresh->owner);
    keep_only(session, PLAN_LIMIT);
    return NULL;
}
