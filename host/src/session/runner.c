/* The life of a runner. */
#include "session/runner.h"

#include "base/sized.h"
#include "session/inputs.h"
#include "session/outputs.h"
#include "session/plan_cache.h"
#include "session/queue.h"
#include "session/session.h"

const int64_t no_data = 0;

static oph_error *fill(oph_runner *runner) {
    const struct plan *plan = runner->plan;
    runner->bindings = ARENA_NEW(&runner->arena, struct binding, plan->block->inputs.count);
    runner->results = ARENA_NEW(&runner->arena, struct result, plan->results.count);
    runner->parameter_values = ARENA_NEW(&runner->arena, oph_value *, plan->parameters.count);
    runner->thread.sizes = runner->sizes =
        ARENA_NEW(&runner->arena, int64_t, runner->session->family->program->symbols.count);
    NEED(runner->bindings && runner->results && runner->parameter_values && runner->sizes);
    TRY(frame_create(plan, &runner->thread, plan->results.count, 0, &runner->frame));
    runner->input_count = plan->block->inputs.count;
    runner->output_count = plan->results.count;
    outputs_init(runner);
    return NULL;
}

static void add_to_family(oph_runner *runner) {
    struct family *family = runner->session->family;
    lock_acquire(&family->lock);
    runner->next = family->runners;
    if (runner->next) runner->next->previous = runner;
    family->runners = runner;
    lock_release(&family->lock);
}

static void remove_from_family(oph_runner *runner) {
    struct family *family = runner->session->family;
    lock_acquire(&family->lock);
    *(runner->previous ? &runner->previous->next : &family->runners) = runner->next;
    if (runner->next) runner->next->previous = runner->previous;
    lock_release(&family->lock);
}

oph_error *runner_create(oph_session *session, const struct plan *plan,
                         const oph_runner_options *options, oph_runner **out_runner) {
    struct family *family = session->family;
    oph_runner *runner = host_allocate(session->arena.host, sizeof *runner);
    NEED(runner);
    runner->arena.host = session->arena.host;
    runner->session = session;
    runner->plan = plan;
    atomic_init(&runner->is_busy, true);
    stop_init(&runner->stop,
              options->deadline_microseconds ? options->deadline_microseconds
                                             : family->options.deadline_microseconds,
              options->interrupted, options->user_data);
    runner->thread = (struct thread_context){
        .workspace = {.stop = &runner->stop,
                      .budget = &family->budget,
                      .scope = family->scope,
                      .threads = family->options.threads},
        .program = family->program,
        .states = session->states,
        .hints = &family->hints,
        .observe = options->observe,
        .allocate_output = options->allocate_output,
        .user_data = options->user_data,
    };
    add_to_family(runner);

    oph_error *error = fill(runner);
    if (error)
        runner_free(runner);
    else
        *out_runner = runner;
    return error;
}

void runner_trim(oph_runner *runner) {
    frame_trim(runner->frame);
    queue_trim_all(&runner->thread);
    workspace_free(&runner->thread.workspace);
    runner->is_warm = false;
}

void runner_release_values(oph_runner *runner) {
    inputs_release_copies(runner);
    outputs_release(runner);
    runner->holds_values = runner->is_ready = runner->has_outputs = false;
}

void runner_free(oph_runner *runner) {
    remove_from_family(runner);
    if (runner->thread.watcher) runner->thread.watcher->free(runner->thread.watcher);
    runner_release_values(runner);
    frame_free(runner->frame);
    queue_close_all(&runner->thread);
    workspace_free(&runner->thread.workspace);
    for (int64_t i = 0; runner->parameter_values && i < runner->plan->parameters.count; i++)
        oph_value_release(runner->parameter_values[i]);
    arena_free(&runner->arena);
    host_free(runner);
}

oph_error *runner_open(oph_session *session, const oph_runner_options *options,
                       struct watcher *watcher, oph_runner **out_runner) {
    oph_runner_options ours;
    TRY(SIZED_READ(oph_runner_options, &ours, options));
    if (ours.deadline_microseconds < 0)
        return error_new(OPH_INVALID_ARGUMENT, "the deadline is negative");
    if (ours.allocate_output) TRY(session_check_host_outputs(session));
    struct cached_plan *cached = NULL;
    TRY(watcher ? plan_cache_create_private(session->family, ours.output_names, ours.output_count,
                                            0, watcher->watched, &cached)
                : plan_cache_acquire(session, ours.output_names, ours.output_count, &cached));
    oph_error *error = runner_create(session, cached->plan, &ours, out_runner);
    if (error) {
        owner_release(&cached->owner);
        return error;
    }
    (*out_runner)->cached_plan = cached;
    (*out_runner)->thread.watcher = watcher;
    (*out_runner)->thread.is_observed = watcher || ours.observe;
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
    struct cached_plan *cached = runner->cached_plan;
    runner_free(runner);
    owner_release(&cached->owner);
    oph_session_release(session);
}

void oph_runner_cancel(oph_runner *runner) {
    if (runner) runner->stop.flags |= STOP_REQUESTED;
}
