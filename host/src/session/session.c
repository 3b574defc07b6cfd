/* Sessions: their life, and the plain way to run one. */
#include "session/session.h"

#include <inttypes.h>
#include <string.h>

#include "base/pool.h"
#include "base/sized.h"
#include "base/suggestion.h"
#include "op/load.h"

static void destroy(struct owner *owner) {
    oph_session *session = CONTAINER_OF(owner, oph_session, owner);
    oph_host *host = session->arena.host;
    route_free_all(session);
    for (int64_t i = session->states ? session->program->stateful.count : 0; i-- > 0;) {
        struct node_state *state = &session->states[i];
        if (state->has_state)
            call_destroy_state(&session->program->stateful.items[i]->site, state->state);
        resource_release(state->resource, HOLDER_SESSION);
        pthread_mutex_destroy(&state->lock);
    }
    if (session->scope) container_clear(host, session->scope, NULL);
    arena_free(&session->arena);
    oph_inference_release(session->inference);
    pthread_mutex_destroy(&session->lock);
    host->session_count--;
    owner_release(&host->users);
    host_free(session);
}

static oph_error *create_state(const struct site *site, struct workspace *workspace,
                               struct node_state *state) {
    if (op_has(site->op, OPH_OP_HAS_STATE)) {
        TRY(call_create_state(site, workspace, &state->state));
        state->has_state = true;
        return NULL;
    }
    oph_resource *resource = NULL;
    TRY(load_site(site, workspace, &(struct shared_memo){0}, &resource));
    if (!*load_origin(site).name) resource_retain(state->resource = resource, HOLDER_SESSION);
    resource_release(resource, HOLDER_RUN);
    return NULL;
}

static oph_error *create_states(oph_session *session) {
    const struct program *program = session->program;
    NEED(session->states = ARENA_NEW(&session->arena, struct node_state, program->stateful.count));
    for (int64_t i = 0; i < program->stateful.count; i++)
        pthread_mutex_init(&session->states[i].lock, NULL);
    struct workspace *workspace = WORKSPACE(session->arena.host);
    workspace->threads = session->options.threads;
    workspace->scope = session->scope;
    oph_error *error = NULL;
    for (int64_t i = 0; i < program->stateful.count && !error; i++) {
        const struct site *site = &program->stateful.items[i]->site;
        error = location_error(&site->location, create_state(site, workspace, &session->states[i]));
    }
    workspace_free(workspace);
    return error;
}

/* Prepares the constants of a full run now, and keeps the blobs while runners come and go. */
static oph_error *prepare_constants(oph_session *session, const struct plan *plan) {
    for (int64_t i = 0; i < plan->steps.count; i++) {
        const struct planned_step *step = &plan->steps.items[i];
        const struct operation *operation = step->operation;
        const struct site *site = &operation->site;
        for (int j = 0; j < 2 && step->bodies[j]; j++)
            TRY(prepare_constants(session, step->bodies[j]));
        if (!site->op || site->device || !op_has(site->op, OPH_OP_PREPARES)) continue;
        void *state =
            operation->state_index < 0 ? NULL : session->states[operation->state_index].state;
        for (int64_t j = 0; j < site->input_count; j++) {
            struct prepared *prepared = NULL;
            if (!operation->inputs[j] || !operation->inputs[j]->constant) continue;
            oph_error *error = prepared_acquire(site, state, session->options.threads, j,
                                                operation->inputs[j]->constant, &prepared);
            if (error) return location_error(&site->location, error);
            NEED(arena_adopt(&session->arena, &prepared->owner));
        }
    }
    return NULL;
}

/* Pairs each named axis of an input with the first that has its name. */
static oph_error *pair_axes(oph_session *session) {
    const struct program *program = session->program;
    struct axis_pair *firsts = ARENA_NEW(&session->arena, struct axis_pair, program->symbols.count);
    NEED(firsts);
    for (int64_t i = 0; i < program->symbols.count; i++) firsts[i].inputs[0] = NO_INDEX;
    for (int64_t i = 0; i < program->block.inputs.count; i++) {
        const oph_type *type = &program->block.inputs.items[i]->fact.type;
        for (int32_t axis = 0; axis < type->rank; axis++) {
            if (!symbol_name(&program->symbols, type->dims[axis])) continue;
            struct axis_pair *pair = &firsts[type->dims[axis] - OPH_DIM_UNKNOWN - 1];
            int side = pair->inputs[0] != NO_INDEX;
            pair->inputs[side] = i;
            pair->axes[side] = axis;
            if (side) NEED(LIST_APPEND(&session->arena, &session->axis_pairs, *pair));
        }
    }
    return NULL;
}

static void reclaim(struct budget *budget) {
    route_free_idle(CONTAINER_OF(budget, oph_session, budget));
}

static oph_error *fill(oph_session *session, oph_graph *graph, const oph_session_options *options) {
    oph_session_options *ours = &session->options;
    TRY(SIZED_READ(oph_session_options, ours, options));
    TRY(sized_check_flags("oph_session_options", ours->flags,
                          OPH_SESSION_OWN_CONTAINERS | OPH_SESSION_KEEP_ON_DEVICE));
    if (ours->flags & OPH_SESSION_OWN_CONTAINERS) session->scope = session;
    if (ours->threads < 0 || ours->deadline_microseconds < 0)
        return error_new(OPH_INVALID_ARGUMENT, "the %s is negative",
                         ours->threads < 0 ? "number of threads" : "deadline");
    if (!ours->threads) ours->threads = session->arena.host->options.threads;
    if (ours->threads > THREAD_LIMIT) ours->threads = THREAD_LIMIT;
    session->budget = (struct budget){
        .host = session->arena.host, .limit = ours->memory_limit, .reclaim = reclaim};

    TRY(inference_create(graph, ours->device ? ours->device : "", &session->inference));
    ours->device = NULL; /* borrowed */
    session->program = session->inference->program;
    TRY(pair_axes(session));
    TRY(create_states(session));
    struct route *full = NULL;
    TRY(route_acquire(session, NULL, 0, &full));
    oph_error *error = prepare_constants(session, full->plan);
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
    pthread_mutex_init(&session->lock, NULL);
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
    pthread_mutex_lock(&session->lock);
    for (oph_runner *runner = session->runners; runner; runner = runner->next)
        runner->stop.flags |= STOP_THIS_RUN;
    pthread_mutex_unlock(&session->lock);
}

/* ---- Running ---- */

static oph_error *find_input(const struct program *program, const char *name, int64_t *out_index) {
    const variable_list *inputs = &program->block.inputs;
    const struct variable *variable = name ? map_get(&program->names, name) : NULL;
    /* The inputs are the block's first variables. */
    if (variable && variable->index < inputs->count && strcmp(variable->name, name) == 0) {
        *out_index = variable->index;
        return NULL;
    }
    struct suggestion suggestion = {.wanted = name ? name : ""};
    struct text *names = TEXT(512);
    for (int64_t i = 0; i < inputs->count; i++) {
        suggestion_offer(&suggestion, inputs->items[i]->name);
        text_separate(names, ", ");
        text_add(names, "%s", inputs->items[i]->name);
    }
    return graph_error(program->graph,
                       error_new(OPH_NOT_FOUND, "no input \"%s\"%s; the graph takes %s",
                                 suggestion.wanted, suggestion_text(&suggestion, TEXT(128)),
                                 inputs->count ? names->data : "none"));
}

static oph_error *feed(oph_runner *runner, const char *const *names,
                       const oph_tensor *const *inputs, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t index = i;
        if (names) TRY(find_input(runner->session->program, names[i], &index));
        if (names && runner->bindings[index].is_bound)
            return error_new(OPH_INVALID_ARGUMENT, "input \"%s\" is given twice", names[i]);
        TRY(oph_runner_bind_input(runner, index, inputs[i]));
    }
    return NULL;
}

oph_error *oph_session_run(oph_session *session, const char *const *input_names,
                           const oph_tensor *const *inputs, int64_t input_count,
                           const char *const *output_names, oph_value **out_outputs,
                           int64_t output_count) {
    if (output_count > 0) REQUIRE(out_outputs);
    for (int64_t i = 0; i < output_count; i++) out_outputs[i] = NULL;
    REQUIRE(session);
    if (input_count > 0) REQUIRE(inputs);
    int64_t graph_outputs = session->program->block.outputs.count;
    if (!output_names && output_count != graph_outputs)
        return error_new(OPH_INVALID_ARGUMENT,
                         "the graph has %" PRId64 " output%s, but there is room for %" PRId64,
                         graph_outputs, plural(graph_outputs), output_count);

    oph_session_retain(session);
    oph_runner *runner = NULL;
    oph_error *error = route_borrow_runner(session, output_names, output_count, &runner);
    if (!error) error = feed(runner, input_names, inputs, input_count);
    if (!error) error = oph_runner_run(runner);
    for (int64_t i = 0; !error && i < output_count; i++)
        error = oph_runner_take_output(runner, i, &out_outputs[i]);
    for (int64_t i = 0; error && i < output_count; i++) {
        oph_value_release(out_outputs[i]);
        out_outputs[i] = NULL;
    }
    if (runner) route_return_runner(runner);
    oph_session_release(session);
    return error;
}
