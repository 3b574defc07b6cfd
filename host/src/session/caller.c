/* Callers: a pool of runners behind one call that binds, runs and hands over the outputs. */
#include "base/sized.h"
#include "session/enqueue.h"
#include "session/inputs.h"
#include "session/outputs.h"
#include "session/plan_cache.h"
#include "session/run.h"
#include "session/session.h"
#include "session/shortcut.h"

struct oph_caller {
    /* What each call reads comes first, to share a cache line with the pool's first runner. */
    int64_t input_count;
    int64_t output_count;
    struct shortcut *shortcut; /* or NULL */
    void *(*allocate_output)(void *user_data, int64_t output, const oph_tensor *like);
    void (*receive)(void *user_data, oph_runner *runner);
    struct runner_pool runners;
    struct cached_plan *cached_plan;
    struct stream_pool stream_runners;
};

oph_error *oph_caller_create(oph_session *session, const oph_caller_options *options,
                             oph_caller **out_caller) {
    REQUIRE(out_caller);
    *out_caller = NULL;
    REQUIRE(session);
    oph_caller_options ours;
    TRY(SIZED_READ(oph_caller_options, &ours, options));
    if (ours.allocate_output) TRY(session_check_host_outputs(session));
    oph_caller *caller = host_allocate_data(session->arena.host, sizeof *caller);
    NEED(caller);
    *caller = (oph_caller){0};
    oph_error *error =
        plan_cache_acquire(session, ours.output_names, ours.output_count, &caller->cached_plan);
    if (error) {
        host_free(caller);
        return error;
    }
    oph_session_retain(session);
    caller->runners = (struct runner_pool){
        .session = session,
        .plan = caller->cached_plan->plan,
        .options = {.allocate_output = ours.allocate_output, .interrupted = ours.interrupted}};
    caller->input_count = session->family->program->block.inputs.count;
    caller->output_count = caller->runners.plan->results.count;
    caller->receive = ours.receive;
    caller->stream_runners = (struct stream_pool){&caller->runners, caller->cached_plan, NULL};
    caller->allocate_output = ours.allocate_output;
    if (!ours.receive) error = shortcut_create(&caller->runners, &caller->shortcut);
    if (error)
        oph_caller_release(caller);
    else
        *out_caller = caller;
    return error;
}

void oph_caller_release(oph_caller *caller) {
    if (!caller) return;
    oph_session *session = caller->runners.session;
    stream_pool_free(&caller->stream_runners);
    runner_pool_free(&caller->runners);
    host_free(caller->shortcut);
    owner_release(&caller->cached_plan->owner);
    host_free(caller);
    oph_session_release(session);
}

COLD static oph_error *wrong_count(const char *what, int64_t given, int64_t expected) {
    return error_new(OPH_INVALID_ARGUMENT, "the call has %" PRId64 " %s%s, but must have %" PRId64,
                     given, what, plural(given), expected);
}

/* Whether the call is like the runner's last but for the addresses, which are then bound. */
static inline bool move_all(oph_runner *runner, const oph_tensor *const *inputs,
                            const oph_tensor *const *outputs) {
    for (int64_t i = 0; i < runner->input_count; i++)
        if (UNLIKELY(!inputs_move(runner, i, inputs[i]))) return false;
    for (int64_t i = 0; i < runner->output_count; i++)
        if (UNLIKELY(!outputs_move(runner, i, outputs ? outputs[i] : NULL))) return false;
    return true;
}

static oph_error *bind_all(oph_runner *runner, const oph_tensor *const *inputs,
                           const oph_tensor *const *outputs) {
    for (int64_t i = 0; i < runner->input_count; i++) TRY(inputs_bind(runner, i, inputs[i]));
    for (int64_t i = 0; i < runner->output_count; i++)
        TRY(outputs_bind(runner, i, outputs ? outputs[i] : NULL));
    return NULL;
}

/* `first` is the pool's first runner, if this thread has claimed it. */
__attribute__((noinline)) static oph_error *
call_through_frame(oph_caller *caller, oph_runner *first, const oph_tensor *const *inputs,
                   const oph_tensor *const *outputs, void *user_data) {
    oph_runner *runner = first;
    if (UNLIKELY(!runner)) {
        oph_runner *other = NULL;
        TRY(runner_pool_borrow(&caller->runners, &other));
        runner = other;
    }
    runner->thread.user_data = runner->stop.user_data = user_data;
    oph_error *error = move_all(runner, inputs, outputs) ? NULL : bind_all(runner, inputs, outputs);
    if (!error) error = run(runner);
    if (caller->receive && !error) caller->receive(runner->thread.user_data, runner);
    if (caller->shortcut && runner == caller->runners.first)
        shortcut_record(caller->shortcut, runner, !error);
    runner_pool_return(runner);
    return error;
}

static inline oph_error *check_counts(const oph_caller *caller, int64_t input_count,
                                      int64_t output_count) {
    if (UNLIKELY(input_count != caller->input_count))
        return wrong_count("input", input_count, caller->input_count);
    if (UNLIKELY(output_count != caller->output_count) && output_count)
        return wrong_count("output", output_count, caller->output_count);
    return NULL;
}

oph_error *oph_caller_call(oph_caller *caller, const oph_tensor *const *inputs, int64_t input_count,
                           const oph_tensor *const *outputs, int64_t output_count,
                           void *user_data) {
    REQUIRE(caller);
    TRY(check_counts(caller, input_count, output_count));
    if (input_count) REQUIRE(inputs);
    if (output_count) REQUIRE(outputs);
    if (!output_count) outputs = NULL;

    struct shortcut *shortcut = caller->shortcut;
    if (shortcut) shortcut_prefetch(shortcut);
    oph_runner *first = runner_pool_try_first(&caller->runners);
    if (!first || !shortcut || !(outputs || caller->allocate_output) ||
        !shortcut_bind(shortcut, first, inputs, outputs))
        return call_through_frame(caller, first, inputs, outputs, user_data);
    oph_error *error =
        shortcut_run(shortcut, first, outputs ? NULL : caller->allocate_output, user_data);
    runner_unclaim(first);
    return error;
}

static oph_error *elsewhere(const char *what, const char *name, const oph_tensor *view,
                            const struct device *device) {
    const char *theirs =
        tensor_is_on_host(view) ? "cpu"
        : view->device_type == device->kind->descriptor.type
            ? text_add(TEXT(64), "%s:%d", device->kind->descriptor.name, view->device_index)
            : "another kind of device";
    return error_new(OPH_INVALID_ARGUMENT, "%s \"%s\" is on %s, but the call is on %s; move it",
                     what, name, theirs, device->name);
}

static oph_error *bind_on_device(oph_runner *runner, const oph_tensor *const *inputs,
                                 const oph_tensor *const *outputs) {
    const struct program *program = runner->thread.program;
    const struct device *device = program->devices.items[0];
    for (int64_t i = 0; i < runner->input_count; i++) {
        const struct planned_slot *slot = runner->frame->slots[i].planned;
        if (inputs[i] && !tensor_is_on_host(inputs[i]) && !tensor_is_on(inputs[i], device))
            return graph_error(program->graph,
                               elsewhere("input", slot->variable->name, inputs[i], device));
        TRY(inputs_bind(runner, i, inputs[i]));
    }
    for (int64_t i = 0; i < runner->output_count; i++) {
        const oph_tensor *view = outputs ? outputs[i] : NULL;
        if (view && !tensor_is_on(view, device))
            return graph_error(program->graph,
                               elsewhere("output", runner->results[i].slot->planned->variable->name,
                                         view, device));
        /* Only its address and its layout are kept. */
        oph_tensor as_if_on_host = view ? *view : (oph_tensor){0};
        tensor_set_device(&as_if_on_host, NULL);
        TRY(outputs_bind(runner, i, view ? &as_if_on_host : NULL));
    }
    return NULL;
}

oph_error *oph_caller_enqueue(oph_caller *caller, void *stream, const oph_tensor *const *inputs,
                              int64_t input_count, const oph_tensor *const *outputs,
                              int64_t output_count, void *user_data) {
    REQUIRE(caller);
    TRY(check_counts(caller, input_count, output_count));
    if (input_count) REQUIRE(inputs);
    if (output_count) REQUIRE(outputs);
    struct stream_runner *borrowed = NULL;
    oph_runner *runner = NULL;
    TRY(enqueue_begin(&caller->stream_runners, stream, &borrowed, &runner));
    runner->thread.user_data = runner->stop.user_data = user_data;
    oph_error *error = bind_on_device(runner, inputs, output_count ? outputs : NULL);
    if (!error) error = oph_runner_run(runner);
    if (caller->receive && !error) caller->receive(user_data, runner);
    return enqueue_end(borrowed, error);
}
