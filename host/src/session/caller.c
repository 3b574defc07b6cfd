/* Callers: a pool of runners behind one call that binds, runs and hands over the outputs. */
#include "base/sized.h"
#include "session/inputs.h"
#include "session/outputs.h"
#include "session/plan_cache.h"
#include "session/run.h"
#include "session/session.h"

struct oph_caller {
    struct runner_pool runners;
    void (*receive)(void *user_data, oph_runner *runner);
    struct cached_plan *cached_plan;
};

oph_error *oph_caller_create(oph_session *session, const oph_caller_options *options,
                             oph_caller **out_caller) {
    REQUIRE(out_caller);
    *out_caller = NULL;
    REQUIRE(session);
    oph_caller_options ours;
    TRY(SIZED_READ(oph_caller_options, &ours, options));
    if (ours.allocate_output) TRY(session_check_host_outputs(session));
    oph_caller *caller = host_allocate(session->arena.host, sizeof *caller);
    NEED(caller);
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
    caller->receive = ours.receive;
    *out_caller = caller;
    return NULL;
}

void oph_caller_release(oph_caller *caller) {
    if (!caller) return;
    oph_session *session = caller->runners.session;
    runner_pool_free(&caller->runners);
    owner_release(&caller->cached_plan->owner);
    host_free(caller);
    oph_session_release(session);
}

COLD static oph_error *wrong_count(const char *what, int64_t given, int64_t expected) {
    return error_new(OPH_INVALID_ARGUMENT, "the call has %" PRId64 " %s%s, but must have %" PRId64,
                     given, what, plural(given), expected);
}

static inline oph_error *bind_all(oph_runner *runner, const oph_tensor *const *inputs,
                                  int64_t input_count, const oph_tensor *const *outputs,
                                  int64_t output_count) {
    if (UNLIKELY(input_count != runner->input_count))
        return wrong_count("input", input_count, runner->input_count);
    if (UNLIKELY(output_count != runner->output_count && output_count))
        return wrong_count("output", output_count, runner->output_count);
    for (int64_t i = 0; i < input_count; i++) TRY(inputs_bind(runner, i, inputs[i]));
    for (int64_t i = 0; i < runner->output_count; i++)
        TRY(outputs_bind(runner, i, output_count ? outputs[i] : NULL));
    return NULL;
}

oph_error *oph_caller_call(oph_caller *caller, const oph_tensor *const *inputs, int64_t input_count,
                           const oph_tensor *const *outputs, int64_t output_count,
                           void *user_data) {
    REQUIRE(caller);
    if (UNLIKELY(!inputs) && input_count) REQUIRE(inputs);
    if (!outputs && output_count) REQUIRE(outputs);
    oph_runner *runner = NULL;
    TRY(runner_pool_borrow(&caller->runners, &runner));
    runner->thread.user_data = runner->stop.user_data = user_data;
    oph_error *error = bind_all(runner, inputs, input_count, outputs, output_count);
    if (!error) error = run(runner);
    if (caller->receive && !error) caller->receive(user_data, runner);
    runner_pool_return(runner);
    return error;
}
