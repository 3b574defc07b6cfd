/* The caches of the most recently used plans. */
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

static oph_error *make_plan(const struct family *family, struct cached_plan *cached,
                            const char *const *names, int64_t count, int flags,
                            const bool *watched) {
    if (names && count < 0)
        return error_new(OPH_INVALID_ARGUMENT, "%" PRId64 " outputs were asked for", count);
    const struct program *program = family->program;
    const struct block *block = &program->block;
    if (family->options.flags & OPH_SESSION_KEEP_ON_DEVICE) flags |= PLAN_KEEP_ON_DEVICE;
    if (!names)
        return plan_create(&cached->arena, program, block, block->outputs.items,
                           block->outputs.count, flags | PLAN_ALL_EFFECTS, watched, &cached->plan);
    struct variable **results = ARENA_NEW(&cached->arena, struct variable *, count);
    const char **copies = ARENA_NEW(&cached->arena, const char *, count);
    NEED(results && copies);
    for (int64_t i = 0; i < count; i++) {
        TRY(program_find(program, names[i], &results[i]));
        NEED(copies[i] = arena_string(&cached->arena, names[i]));
    }
    cached->names = copies;
    cached->name_count = count;
    return plan_create(&cached->arena, program, block, results, count, flags, watched,
                       &cached->plan);
}

static struct cached_plan *allocate(const struct family *family) {
    struct cached_plan *cached = host_allocate(family->arena.host, sizeof *cached);
    if (!cached) return NULL;
    owner_init(&cached->owner, destroy);
    cached->arena.host = family->arena.host;
    return cached;
}

oph_error *plan_cache_create_private(const struct family *family, const char *const *names,
                                     int64_t count, int flags, const bool *watched,
                                     struct cached_plan **out_plan) {
    struct cached_plan *cached = allocate(family);
    NEED(cached);
    oph_error *error = make_plan(family, cached, names, count, flags, watched);
    if (error)
        owner_release(&cached->owner);
    else
        *out_plan = cached;
    return error;
}

static bool fetches(const struct cached_plan *cached, const char *const *names, int64_t count) {
    if (!cached->names || !names) return !cached->names && !names;
    if (cached->name_count != count) return false;
    for (int64_t i = 0; i < count; i++)
        if (!names[i] || strcmp(cached->names[i], names[i]) != 0) return false;
    return true;
}

/* Moves the plan for these names to the front of a cache, and retains it. If the cache has none, it
 * takes `fresh`, which may be NULL. */
static struct cached_plan *find_or_add(struct family *family, struct cached_plan **cache,
                                       const char *const *names, int64_t count,
                                       struct cached_plan *fresh) {
    lock_acquire(&family->lock);
    struct cached_plan **link = cache;
    while (*link && !fetches(*link, names, count)) link = &(*link)->next;
    struct cached_plan *cached = *link ? *link : fresh;
    if (*link) *link = cached->next;
    if (cached) {
        cached->next = *cache;
        *cache = cached;
        owner_retain(&cached->owner);
    }
    lock_release(&family->lock);
    return cached;
}

static void keep_only(struct family *family, struct cached_plan **cache, int kept) {
    lock_acquire(&family->lock);
    struct cached_plan **link = cache;
    for (; *link && kept; kept--) link = &(*link)->next;
    struct cached_plan *dropped = *link;
    *link = NULL;
    lock_release(&family->lock);
    for (struct cached_plan *next; dropped; dropped = next) {
        next = dropped->next;
        owner_release(&dropped->owner);
    }
}

void plan_cache_clear(struct family *family, struct cached_plan **cache) {
    keep_only(family, cache, 0);
}

/* Planning takes no lock, so another thread may have added the same plan meanwhile. This takes over
 * `fresh`, and retains the one that stays. */
static struct cached_plan *add(struct family *family, struct cached_plan **cache,
                               struct cached_plan *fresh) {
    struct cached_plan *cached = find_or_add(family, cache, fresh->names, fresh->name_count, fresh);
    if (cached != fresh) owner_release(&fresh->owner);
    keep_only(family, cache, PLAN_LIMIT);
    return cached;
}

static oph_error *borrow_from_family(oph_session *session, const char *const *names, int64_t count,
                                     struct cached_plan *cached) {
    struct family *family = session->family;
    struct cached_plan *shared = find_or_add(family, &family->plans, names, count, NULL);
    if (!shared) {
        TRY(plan_cache_create_private(family, names, count, 0, NULL, &shared));
        shared = add(family, &family->plans, shared);
    }
    NEED(arena_adopt(&cached->arena, &shared->owner));
    cached->names = shared->names;
    cached->name_count = shared->name_count;
    cached->plan = shared->plan;
    cached->runners = (struct runner_pool){.session = session, .plan = shared->plan};
    return NULL;
}

oph_error *plan_cache_acquire(oph_session *session, const char *const *names, int64_t count,
                              struct cached_plan **out_plan) {
    struct family *family = session->family;
    if ((*out_plan = find_or_add(family, &session->plans, names, count, NULL))) return NULL;
    struct cached_plan *fresh = allocate(family);
    NEED(fresh);
    oph_error *error = borrow_from_family(session, names, count, fresh);
    if (error)
        owner_release(&fresh->owner);
    else
        *out_plan = add(family, &session->plans, fresh);
    return error;
}
