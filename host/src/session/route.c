/* The cache of plans, and of the runners that oph_session_run borrows. */
#include <inttypes.h>

#include "session/session.h"

/* A caller that fetches ever new lists must not fill the memory. */
enum { ROUTE_LIMIT = 32 };

static void destroy(struct owner *owner) {
    struct route *route = CONTAINER_OF(owner, struct route, owner);
    arena_free(&route->arena);
    host_free(route);
}

static oph_error *plan_route(const oph_session *session, struct route *route,
                             const char *const *names, int64_t count, const bool *watched) {
    if (names && count < 0)
        return error_new(OPH_INVALID_ARGUMENT, "%" PRId64 " outputs were asked for", count);
    const struct program *program = session->program;
    const struct block *block = &program->block;
    int flags = session->options.flags & OPH_SESSION_KEEP_ON_DEVICE ? PLAN_KEEP_ON_DEVICE : 0;
    route->is_full = !names;
    if (!names)
        return plan_create(&route->arena, program, block, block->outputs.items,
                           block->outputs.count, flags | PLAN_ALL_EFFECTS, watched, &route->plan);
    struct variable **results = ARENA_NEW(&route->arena, struct variable *, count);
    NEED(results);
    for (int64_t i = 0; i < count; i++) {
        TRY(program_find(program, names[i], &results[i]));
        const char *name = arena_string(&route->arena, names[i]);
        NEED(name && LIST_APPEND(&route->arena, &route->names, name));
    }
    return plan_create(&route->arena, program, block, results, count, flags, watched, &route->plan);
}

oph_error *route_create(oph_session *session, const char *const *names, int64_t count,
                        const bool *watched, struct route **out_route) {
    struct route *route = host_allocate(session->arena.host, sizeof *route);
    NEED(route);
    owner_init(&route->owner, destroy);
    route->arena.host = session->arena.host;
    oph_error *error = plan_route(session, route, names, count, watched);
    if (error)
        owner_release(&route->owner);
    else
        *out_route = route;
    return error;
}

static bool serves(const struct route *route, const char *const *names, int64_t count) {
    if (route->is_full || !names) return route->is_full && !names;
    if (route->names.count != count) return false;
    for (int64_t i = 0; i < count; i++)
        if (!names[i] || strcmp(route->names.items[i], names[i]) != 0) return false;
    return true;
}

/* Called with the session's lock held. Moves what it finds to the front. */
static struct route *find(oph_session *session, const char *const *names, int64_t count) {
    struct route **link = &session->routes;
    while (*link && !serves(*link, names, count)) link = &(*link)->next;
    struct route *route = *link;
    if (route && link != &session->routes) {
        *link = route->next;
        route->next = session->routes;
        session->routes = route;
    }
    return route;
}

static void free_runners(oph_runner *runner) {
    for (oph_runner *next; runner; runner = next) {
        next = runner->next_idle;
        runner_free(runner);
    }
}

/* Keeps the first `kept` routes. The others go with the last runner that uses them. */
static void drop_routes(oph_session *session, int kept) {
    pthread_mutex_lock(&session->lock);
    struct route **link = &session->routes;
    for (; *link && kept; kept--) link = &(*link)->next;
    struct route *dropped = *link;
    *link = NULL;
    for (struct route *route = dropped; route; route = route->next) route->is_listed = false;
    pthread_mutex_unlock(&session->lock);
    for (struct route *next; dropped; dropped = next) {
        next = dropped->next;
        free_runners(dropped->idle);
        owner_release(&dropped->owner);
    }
}

void route_free_all(oph_session *session) {
    drop_routes(session, 0);
}

void route_free_idle(oph_session *session) {
    oph_runner *idle = NULL;
    pthread_mutex_lock(&session->lock);
    for (struct route *route = session->routes; route; route = route->next) {
        for (oph_runner *runner; (runner = route->idle);) {
            route->idle = runner->next_idle;
            runner->next_idle = idle;
            idle = runner;
        }
    }
    pthread_mutex_unlock(&session->lock);
    free_runners(idle);
}

/* The listed route, retained; or else `fresh`, which is then listed, if there is one. */
static struct route *find_or_list(oph_session *session, const char *const *names, int64_t count,
                                  struct route *fresh) {
    pthread_mutex_lock(&session->lock);
    struct route *route = find(session, names, count);
    if (!route && fresh) {
        fresh->next = session->routes;
        fresh->is_listed = true;
        route = session->routes = fresh;
    }
    if (route) owner_retain(&route->owner);
    pthread_mutex_unlock(&session->lock);
    return route;
}

oph_error *route_acquire(oph_session *session, const char *const *names, int64_t count,
                         struct route **out_route) {
    if ((*out_route = find_or_list(session, names, count, NULL))) return NULL;
    struct route *fresh = NULL;
    TRY(route_create(session, names, count, NULL, &fresh));
    *out_route = find_or_list(session, names, count, fresh);
    if (*out_route != fresh) owner_release(&fresh->owner);
    drop_routes(session, ROUTE_LIMIT);
    return NULL;
}

oph_error *route_borrow_runner(oph_session *session, const char *const *names, int64_t count,
                               oph_runner **out_runner) {
    pthread_mutex_lock(&session->lock);
    struct route *route = find(session, names, count);
    *out_runner = route ? route->idle : NULL;
    if (*out_runner) route->idle = (*out_runner)->next_idle;
    pthread_mutex_unlock(&session->lock);
    if (*out_runner) return NULL;
    TRY(route_acquire(session, names, count, &route));
    return runner_create(session, route, &(oph_runner_options){0}, out_runner);
}

void route_return_runner(oph_runner *runner) {
    oph_session *session = runner->session;
    struct route *route = runner->route;
    runner_reset(runner);
    pthread_mutex_lock(&session->lock);
    bool is_listed = route->is_listed;
    if (is_listed) {
        runner->next_idle = route->idle;
        route->idle = runner;
    }
    pthread_mutex_unlock(&session->lock);
    if (!is_listed) runner_free(runner);
}
