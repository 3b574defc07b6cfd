/* The life of a session. */
#include "session/session.h"

#include <assert.h>

#include "base/pool.h"
#include "base/sized.h"
#include "op/prepared.h"
#include "resource/container.h"
#include "session/plan_cache.h"

static void destroy(struct owner *owner) {
    oph_session *session = CONTAINER_OF(owner, oph_session, owner);
    oph_host *host = session->arena.host;
    plan_cache_clear(session);
    assert(!session->runners); /* the others retain it */
    states_destroy(session->program, session->states);
    if (session->scope) container_clear(host, session->scope, NULL);
    arena_free(&session->arena);
    oph_inference_release(session->inference);
    lock_destroy(&session->lock);
    host->session_count--;
    owner_release(&host->users);
    host_free(session);
}

static oph_error *create_states(oph_session *session) {
    struct workspace *workspace = WORKSPACE(session->arena.host);
    workspace->threads = session->options.threads;
    workspace->scope = session->scope;
    oph_error *error =
        states_create(&session->arena, session->program, workspace, &session->states);
    workspace_free(workspace);
    return error;
}

static oph_error *prepare_inputs(oph_session *session, const struct operation *operation,
                                 uint64_t *bytes_left) {
    const struct site *site = &operation->site;
    void *state = operation->state_index < 0 ? NULL : session->states[operation->state_index].state;
    for (int64_t i = 0; i < site->input_count; i++) {
        oph_value *constant = operation->inputs[i] ? operation->inputs[i]->constant : NULL;
        if (!constant || (uint64_t)oph_bytes(&constant->tensor) > *bytes_left) continue;
        struct prepared *prepared = NULL;
        oph_error *error =
            prepared_acquire(site, state, session->options.threads, i, constant, &prepared);
        if (error) return location_error(&site->location, error);
        /* A new blob is taken to be as large as its constant. */
        if (prepared->blob && owner_is_sole(&prepared->owner))
            *bytes_left -= (uint64_t)oph_bytes(&constant->tensor);
        NEED(arena_adopt(&session->arena, &prepared->owner));
    }
    return NULL;
}

/* Prepares the constants of a full run now, and keeps the blobs while runners come and go. A small
 * model may ask for one constant in countless forms, so those past the budget are left for the run.
 */
static oph_error *prepare_constants(oph_session *session, const struct plan *plan,
                                    uint64_t *bytes_left) {
    for (int64_t i = 0; i < plan->steps.count; i++) {
        const struct planned_step *step = &plan->steps.items[i];
        const struct site *site = &step->operation->site;
        for (int j = 0; j < 2 && step->bodies[j]; j++)
            TRY(prepare_constants(session, step->bodies[j], bytes_left));
        if (step->operation->kind == OPERATION_OP && op_has(site->op, OPH_OP_PREPARES) &&
            !site->device && !step->operation->is_refused)
            TRY(prepare_inputs(session, step->operation, bytes_left));
    }
    return NULL;
}

/* Before the memory limit refuses a run: frees the buffers of the runners that wait in pools. */
static void reclaim(struct budget *budget) {
    oph_session *session = CONTAINER_OF(budget, oph_session, budget);
    lock_acquire(&session->lock);
    for (oph_runner *runner = session->runners; runner; runner = runner->next) {
        if (!runner_try_claim(runner)) continue;
        runner_trim(runner);
        runner_unclaim(runner);
    }
    lock_release(&session->lock);
}

static oph_error *fill(oph_session *session, oph_graph *graph, const oph_session_options *options) {
    oph_session_options *ours = &session->options;
    TRY(SIZED_READ(oph_session_options, ours, options));
    TRY(sized_check_flags("oph_session_options", ours->flags,
                          OPH_SESSION_OWN_CONTAINERS | OPH_SESSION_KEEP_ON_DEVICE |
                              OPH_SESSION_STRICT_SHAPES | OPH_SESSION_NO_REWRITES));
    session->hints.is_strict = ours->flags & OPH_SESSION_STRICT_SHAPES;
    if (ours->flags & OPH_SESSION_OWN_CONTAINERS) session->scope = session;
    if (ours->threads < 0 || ours->deadline_microseconds < 0)
        return error_new(OPH_INVALID_ARGUMENT, "the %s is negative",
                         ours->threads < 0 ? "number of threads" : "deadline");
    if (!ours->threads) ours->threads = session->arena.host->options.threads;
    if (ours->threads > THREAD_LIMIT) ours->threads = THREAD_LIMIT;
    session->budget = (struct budget){
        .host = session->arena.host, .limit = ours->memory_limit, .reclaim = reclaim};

    TRY(inference_create(graph, ours, &session->inference));
    ours->device = NULL; /* borrowed */
    session->program = session->inference->program;
    TRY(create_states(session));
    struct cached_plan *full = NULL;
    TRY(plan_cache_acquire(session, NULL, 0, &full));
    oph_error *error =
        prepare_constants(session, full->plan, &(uint64_t){session->program->load_bytes});
    owner_release(&full->owner);
    return error;
}

oph_error *oph_session_create(oph_graph *graph, const oph_session_options *options,
                              oph_session **out_session) {
    REQUIRE(out_session);
    *out_session = NULL;
    REQUIRE(graph);
    oph_host *host = graph->arena.host;
    if (!owner_try_retain(&host->users))
        return error_new(OPH_INVALID_ARGUMENT, "the host has been closed");
    oph_session *session = host_allocate(host, sizeof *session);
    if (!session) {
        owner_release(&host->users);
        return error_no_memory();
    }
    owner_init(&session->owner, destroy);
    session->arena.host = host;
    lock_init(&session->lock);
    host->session_count++;
    oph_error *error = fill(session, graph, options);
    if (error)
        oph_session_release(session);
    else
        *out_session = session;
    return error;
}

const oph_graph_info *oph_session_describe(const oph_session *session) {
    return session ? &session->inference->info : NULL;
}

void oph_session_retain(oph_session *session) {
    if (session) owner_retain(&session->owner);
}

void oph_session_release(oph_session *session) {
    if (session) owner_release(&session->owner);
}

void oph_session_cancel(oph_session *session) {
    if (!session) return;
    lock_acquire(&session->lock);
    for (oph_runner *runner = session->runners; runner; runner = runner->next)
        runner->stop.flags |= STOP_THIS_RUN;
    lock_release(&session->lock);
}

oph_error *session_check_host_outputs(const oph_session *session) {
    if (!(session->options.flags & OPH_SESSION_KEEP_ON_DEVICE)) return NULL;
    return error_new(
        OPH_INVALID_ARGUMENT,
        "the session keeps its outputs on their devices, so they cannot be given memory");
}
