/* Runners: their life, and one run. */
#include <inttypes.h>

#include "base/sized.h"
#include "session/session.h"

static void init_result(oph_runner *runner, int64_t index, const oph_runner_options *options) {
    struct result *result = &runner->results[index];
    struct slot *slot = result->slot = frame_result(runner->frame, index);
    /* The destination marks a slot that an earlier result has claimed. */
    result->target = slot->home && !slot->destination ? slot : &runner->frame->cells[index];
    result->destination = (struct destination){
        .output = index, .allocate = options->allocate_output, .user_data = options->user_data};
    result->target->destination = &result->destination;
    result->handle =
        (oph_tensor){.data = &result->resource, .device_type = OPH_DEVICE_CPU, .dtype = OPH_HANDLE};
    oph_dtype dtype = slot->planned->variable->fact.type.dtype;
    runner->has_ending |=
        !dtype || dtype == OPH_HANDLE || (options->allocate_output && result->target != slot);
}

static oph_error *fill(oph_runner *runner, const oph_runner_options *options) {
    const struct plan *plan = runner->route->plan;
    runner->input_count = plan->block->inputs.count;
    runner->bindings = ARENA_NEW(&runner->arena, struct binding, runner->input_count);
    runner->results = ARENA_NEW(&runner->arena, struct result, plan->results.count);
    runner->parameter_values = ARENA_NEW(&runner->arena, oph_value *, plan->parameters.count);
    runner->lane.sizes = runner->sizes =
        ARENA_NEW(&runner->arena, int64_t, runner->session->program->symbols.count);
    NEED(runner->bindings && runner->results && runner->parameter_values && runner->sizes);
    TRY(frame_create(plan, &runner->lane, plan->results.count, 0, &runner->frame));
    for (int64_t i = 0; i < plan->results.count; i++) init_result(runner, i, options);
    for (int64_t i = 0; !options->allocate_output && i < plan->results.count; i++)
        runner->results[i].target->destination = NULL;
    return NULL;
}

/* The session lists its runners, so that it can cancel them. */
static void enlist(oph_runner *runner) {
    oph_session *session = runner->session;
    pthread_mutex_lock(&session->lock);
    runner->next = session->runners;
    if (runner->next) runner->next->previous = runner;
    session->runners = runner;
    pthread_mutex_unlock(&session->lock);
}

static void delist(oph_runner *runner) {
    oph_session *session = runner->session;
    pthread_mutex_lock(&session->lock);
    *(runner->previous ? &runner->previous->next : &session->runners) = runner->next;
    if (runner->next) runner->next->previous = runner->previous;
    pthread_mutex_unlock(&session->lock);
}

oph_error *runner_create(oph_session *session, struct route *route,
                         const oph_runner_options *options, oph_runner **out_runner) {
    oph_runner *runner = host_allocate(session->arena.host, sizeof *runner);
    if (!runner) {
        owner_release(&route->owner);
        return error_no_memory();
    }
    runner->arena.host = session->arena.host;
    runner->session = session;
    runner->route = route;
    stop_init(&runner->stop,
              options->deadline_microseconds ? options->deadline_microseconds
                                             : session->options.deadline_microseconds,
              options->interrupted, options->user_data);
    runner->lane = (struct lane){
        .workspace = {.stop = &runner->stop,
                      .budget = &session->budget,
                      .scope = session->scope,
                      .threads = session->options.threads},
        .program = session->program,
        .states = session->states,
        .observe = options->observe,
        .user_data = options->user_data,
    };
    enlist(runner);

    oph_error *error = fill(runner, options);
    if (error)
        runner_free(runner);
    else
        *out_runner = runner;
    return error;
}

void runner_free(oph_runner *runner) {
    delist(runner);
    if (runner->lane.watcher) runner->lane.watcher->free(runner->lane.watcher);
    runner_reset(runner);
    frame_free(runner->frame);
    lane_close_queues(&runner->lane);
    workspace_free(&runner->lane.workspace);
    for (int64_t i = 0; runner->parameter_values && i < runner->route->plan->parameters.count; i++)
        oph_value_release(runner->parameter_values[i]);
    arena_free(&runner->arena);
    owner_release(&runner->route->owner);
    host_free(runner);
}

oph_error *runner_open(oph_session *session, const oph_runner_options *options,
                       struct watcher *watcher, oph_runner **out_runner) {
    oph_runner_options ours;
    TRY(SIZED_READ(oph_runner_options, &ours, options));
    if (ours.deadline_microseconds < 0)
        return error_new(OPH_INVALID_ARGUMENT, "the deadline is negative");
    if (ours.allocate_output) TRY(session_check_host_outputs(session));
    struct route *route = NULL;
    TRY(watcher
            ? route_create(session, ours.output_names, ours.output_count, watcher->watched, &route)
            : route_acquire(session, ours.output_names, ours.output_count, &route));
    TRY(runner_create(session, route, &ours, out_runner));
    (*out_runner)->lane.watcher = watcher;
    (*out_runner)->lane.is_observed = watcher || ours.observe;
    oph_session_retain(session);
    return NULL;
}

oph_error *oph_runner_create(oph_session *session, const oph_runner_options *options,
                             oph_runner **out_runner) {
    REQUIRE(out_runner);
    *out_runner = NULL;
    REQUIRE(session);
    return runner_open(session, options, NULL, out_runner);
}

void oph_runner_release(oph_runner *runner) {
    if (!runner) return;
    oph_session *session = runner->session;
    runner_free(runner);
    oph_session_release(session);
}

void oph_runner_cancel(oph_runner *runner) {
    if (runner) runner->stop.flags |= STOP_REQUESTED;
}

/* ---- A run ---- */

static oph_error *read_parameters(oph_runner *runner) {
    const struct plan *plan = runner->route->plan;
    for (int64_t i = 0; i < plan->parameters.count; i++) {
        struct slot *slot = &runner->frame->slots[plan->parameters.items[i]];
        oph_parameter *parameter = slot->planned->variable->parameter;
        oph_value **kept = &runner->parameter_values[i];
        if (*kept && slot->source == atomic_load_explicit(&parameter->value, memory_order_relaxed))
            continue;
        oph_value *value = oph_parameter_read(parameter);
        slot_set_source(slot, NULL);
        oph_value_release(*kept);
        *kept = value;
        TRY(slot_bind(slot, &value->tensor));
        slot_set_source(slot, value);
    }
    return NULL;
}

static oph_error *get_ready(oph_runner *runner) {
    const struct plan *plan = runner->route->plan;
    for (int64_t i = 0; i < plan->results.count; i++) {
        struct result *result = &runner->results[i];
        struct slot *root = &runner->frame->slots[result->slot->planned->root];
        if (root->home) slot_unshare(root);
        resource_release(result->resource, HOLDER_RUN);
        result->resource = NULL;
    }
    TRY(runner_check_inputs(runner));
    TRY(read_parameters(runner));
    runner->is_ready = !plan->parameters.count;
    return NULL;
}

static oph_error *deliver(oph_runner *runner) {
    for (int64_t i = 0; i < runner->route->plan->results.count; i++) {
        struct result *result = &runner->results[i];
        const oph_tensor *tensor = &result->slot->tensor;
        const struct destination *destination = result->target->destination;
        if (result->target != result->slot && destination &&
            (destination->is_bound || dtype_is_plain(tensor->dtype)))
            TRY(graph_error(runner->session->program->graph,
                            slot_assign(result->target, result->slot)));
    }
    for (int64_t i = 0; i < runner->route->plan->results.count; i++) {
        struct result *result = &runner->results[i];
        if (result->slot->tensor.dtype != OPH_HANDLE) continue;
        resource_retain(result->resource = handle_of(&result->slot->tensor), HOLDER_RUN);
        runner->is_ready = false;
    }
    return NULL;
}

/* After a failure for want of memory, what the run took is given back, or the session could be
 * left too full for a smaller one. */
COLD static oph_error *fail(oph_runner *runner, oph_error *error) {
    oph_code code = oph_error_code(error);
    if (code == OPH_CANCELLED) runner->stop.flags &= ~STOP_REQUESTED;
    oph_error_release(lane_drain(&runner->lane));
    lane_release(&runner->lane);
    runner->is_warm = code != OPH_OUT_OF_MEMORY && code != OPH_LIMIT_EXCEEDED;
    if (!runner->is_warm) {
        frame_trim(runner->frame);
        lane_trim_queues(&runner->lane);
        workspace_free(&runner->lane.workspace);
    }
    return error;
}

static inline oph_error *attempt(oph_runner *runner) {
    oph_error *error = runner->is_ready ? NULL : get_ready(runner);
    if (!error) error = frame_run(runner->frame);
    if (UNLIKELY(runner->checked_changes != runner->frame->changes) && !error)
        error = runner_check_promises(runner);
    if (UNLIKELY(runner->lane.queues) && !error)
        error = graph_error(runner->session->program->graph, lane_drain(&runner->lane));
    if (UNLIKELY(runner->has_ending) && !error) error = deliver(runner);
    struct workspace *workspace = &runner->lane.workspace;
    if (UNLIKELY(workspace->scratch.has_outgrown) && !error)
        error = scratch_settle(&workspace->scratch, workspace->budget);
    return error;
}

/* Whether it may be the buffers of earlier runs that filled the memory, and a second attempt
 * without them would go unseen. */
COLD static bool may_repeat(const oph_runner *runner, const oph_error *error) {
    const oph_session *session = runner->session;
    return oph_error_code(error) == OPH_LIMIT_EXCEEDED && session->budget.limit &&
           runner->is_warm && !session->program->block.is_serial && !runner->lane.is_observed;
}

oph_error *oph_runner_run(oph_runner *runner) {
    REQUIRE(runner);
    runner->has_outputs = false;
    stop_start(&runner->stop);
    for (oph_error *error; UNLIKELY(error = attempt(runner));) {
        if (!may_repeat(runner, error)) return fail(runner, error);
        oph_error_release(fail(runner, error));
    }
    if (UNLIKELY(runner->lane.holding)) lane_release(&runner->lane);
    runner->has_outputs = runner->is_warm = true;
    return NULL;
}
