/* Finds out, with no run, whether the deaths of workers keep a session from running. */
#include <inttypes.h>
#include <string.h>

#include "op/load.h"
#include "session/session.h"
#include "worker/resource_proxy.h"

static bool has_node_for(const struct program *program, const oph_resource *resource) {
    for (int64_t i = 0; i < program->stateful.count; i++) {
        struct resource_origin origin = load_origin(&program->stateful.items[i]->site);
        if (!strcmp(origin.name, resource->name) && !strcmp(origin.container, resource->container))
            return true;
    }
    return false;
}

static oph_error *check_shared_resources(const oph_session *session, struct arena *arena) {
    resource_list shared = {0};
    TRY(container_list(arena, session->family->scope, &shared));
    for (int64_t i = 0; i < shared.count; i++)
        if (session->family->scope || has_node_for(session->family->program, shared.items[i]))
            TRY(resource_proxy_check(shared.items[i]));
    return NULL;
}

static oph_error *check_node(const struct site *site, const struct node_state *state) {
    if (state->resource) return resource_proxy_check(state->resource);
    struct worker *worker = site->op->library->worker;
    return worker && state->has_state ? op_proxy_check_state(worker, state->state) : NULL;
}

static oph_error *check_losses(const oph_session *session) {
    for (int64_t i = 0; i < session->family->program->stateful.count; i++) {
        const struct site *site = &session->family->program->stateful.items[i]->site;
        TRY(location_error(&site->location, check_node(site, &session->states[i])));
    }
    struct arena arena = {.host = session->arena.host};
    oph_error *error = check_shared_resources(session, &arena);
    arena_free(&arena);
    return error;
}

oph_error *oph_session_check_workers(const oph_session *session) {
    REQUIRE(session);
    const oph_graph_info *info = oph_session_describe(session);
    bool has_had_death = false;
    const struct worker *waiting = NULL;
    int64_t longest = 0;
    for (int64_t i = 0; i < info->library_count; i++) {
        struct worker *worker = info->libraries[i]->worker;
        if (!worker) continue;
        oph_worker_info now = worker_poll(worker);
        has_had_death |= now.restart_count || !now.process_id;
        if (now.delay_microseconds <= longest) continue;
        longest = now.delay_microseconds;
        waiting = worker;
    }
    if (has_had_death) TRY(check_losses(session));
    if (!waiting) return NULL;
    return error_new(OPH_UNAVAILABLE,
                     "the worker of %s has died again and again, and starts again in %" PRId64
                     " ms",
                     waiting->name, (longest + 999) / 1000);
}
