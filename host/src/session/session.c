/* The life of a session. */
#include "session/session.h"

#include "op/prepared.h"

static void destroy(struct owner *owner) {
    oph_session *session = CONTAINER_OF(owner, oph_session, owner);
    struct family *family = session->family;
    plan_cache_clear(family, &session->plans);
    states_destroy(family->program, session->states);
    arena_free(&session->arena);
    session->arena.host->session_count--;
    host_free(session);
    owner_release(&family->owner);
}

/* `parent` is NULL for the family's first session. */
static oph_error *create(struct family *family, const oph_session *parent,
                         oph_session **out_session) {
    oph_host *host = family->arena.host;
    oph_session *session = host_allocate(host, sizeof *session);
    NEED(session);
    owner_init(&session->owner, destroy);
    session->arena.host = host;
    session->family = family;
    owner_retain(&family->owner);
    host->session_count++;

    struct workspace *workspace = WORKSPACE(host);
    workspace->threads = family->options.threads;
    workspace->scope = family->scope;
    oph_error *error = states_create(&session->arena, family->program,
                                     parent ? parent->states : NULL, workspace, &session->states);
    workspace_free(workspace);
    if (error)
        oph_session_release(session);
    else
        *out_session = session;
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
            prepared_acquire(site, state, session->family->options.threads, i, constant, &prepared);
        if (error) return location_error(&site->location, error);
        /* A new blob is taken to be as large as its constant. */
        if (prepared->blob && owner_is_sole(&prepared->owner))
            *bytes_left -= (uint64_t)oph_bytes(&constant->tensor);
        NEED(arena_adopt(&session->family->arena, &prepared->owner));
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

static oph_error *plan_full_run(oph_session *session) {
    struct cached_plan *full = NULL;
    TRY(plan_cache_acquire(session, NULL, 0, &full));
    oph_error *error =
        prepare_constants(session, full->plan, &(uint64_t){session->family->program->load_bytes});
    owner_release(&full->owner);
    return error;
}

oph_error *oph_session_create(oph_graph *graph, const oph_session_options *options,
                              oph_session **out_session) {
    REQUIRE(out_session);
    *out_session = NULL;
    REQUIRE(graph);
    struct family *family = NULL;
    TRY(family_create(graph, options, &family));
    oph_session *session = NULL;
    oph_error *error = create(family, NULL, &session);
    owner_release(&family->owner);
    if (!error) error = plan_full_run(session);
    if (error)
        oph_session_release(session);
    else
        *out_session = session;
    return error;
}

oph_error *oph_session_fork(oph_session *session, oph_session **out_fork) {
    REQUIRE(out_fork);
    *out_fork = NULL;
    REQUIRE(session);
    return create(session->family, session, out_fork);
}

const oph_graph_info *oph_session_describe(const oph_session *session) {
    return session ? &session->family->inference->info : NULL;
}

void oph_session_retain(oph_session *session) {
    if (session) owner_retain(&session->owner);
}

void oph_session_release(oph_session *session) {
    if (session) owner_release(&session->owner);
}

void oph_session_cancel(oph_session *session) {
    if (!session) return;
    struct family *family = session->family;
    lock_acquire(&family->lock);
    for (oph_runner *runner = family->runners; runner; runner = runner->next)
        if (runner->session == session) runner->stop.flags |= STOP_THIS_RUN;
    lock_release(&family->lock);
}

oph_error *session_check_host_outputs(const oph_session *session) {
    if (!(session->family->options.flags & OPH_SESSION_KEEP_ON_DEVICE)) return NULL;
    return error_new(
        OPH_INVALID_ARGUMENT,
        "the session keeps its outputs on their devices, so they cannot be given memory");
}
