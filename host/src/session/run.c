/* What a run does around its steps: reading parameters, waiting for devices, and recovering. */
#include "session/run.h"

#include "session/declared.h"
#include "session/flight.h"
#include "session/inputs.h"
#include "session/outputs.h"
#include "session/queue.h"
#include "session/session.h"

/* A value stays on its device if the program uses that one. After a reload, a device of the same
 * name is another, which cannot read the old one's memory. */
static oph_error *bind_parameter(struct slot *slot, oph_value *value) {
    struct device *device = device_of_value(value);
    if (!slot->planned->is_on_any_device ||
        device != thread_device_of(slot->frame->thread, &value->tensor)) {
        TRY(device_value_on_host(value, &value));
        device = NULL;
    }
    tensor_set_device(&slot->tensor, device);
    TRY(slot_bind(slot, &value->tensor));
    slot_set_source(slot, value);
    return NULL;
}

static oph_error *read_parameters(oph_runner *runner) {
    const struct plan *plan = runner->plan;
    for (int64_t i = 0; i < plan->parameters.count; i++) {
        struct slot *slot = &runner->frame->slots[plan->parameters.items[i]];
        oph_parameter *parameter = slot->planned->variable->parameter;
        oph_value **kept = &runner->parameter_values[i];
        if (slot->source && *kept == atomic_load_explicit(&parameter->value, memory_order_relaxed))
            continue;
        slot_set_source(slot, NULL);
        oph_value_release(*kept);
        *kept = parameter_current(parameter);
        TRY(bind_parameter(slot, *kept));
    }
    return NULL;
}

oph_error *run_prepare(oph_runner *runner) {
    bool must_repeat = runner->plan->parameters.count > 0;
    outputs_release(runner);
    TRY(inputs_check(runner, &must_repeat));
    TRY(read_parameters(runner));
    runner->is_ready = !must_repeat;
    return NULL;
}

/* Waits for the devices, or else leaves to the flight the resources that the run holds. */
static oph_error *end_work(struct thread_context *thread) {
    if (!thread->flight || thread->device_error) return queue_drain_all(thread);
    for (const struct slot *slot = thread->holding; slot; slot = slot->next_holding)
        TRY(flight_keep_held(thread->flight, slot));
    return NULL;
}

oph_error *run_finish(oph_runner *runner) {
    struct thread_context *thread = &runner->thread;
    struct workspace *workspace = &thread->workspace;
    if (runner->frame->checked_changes != runner->frame->changes) outputs_note_handles(runner);
    TRY(declared_check(runner->frame));
    if (thread->queues) TRY(graph_error(thread->program->graph, end_work(thread)));
    if (runner->needs_delivery) TRY(outputs_deliver(runner));
    if (workspace->scratch.has_outgrown)
        TRY(scratch_settle(&workspace->scratch, workspace->budget));
    if (thread->holding) slot_release_held(thread);
    return NULL;
}

/* After a failure for want of memory, what the run took is given back, or the session could be
 * left too full for a smaller one. */
static oph_error *clean_up(oph_runner *runner, oph_error *error) {
    oph_code code = oph_error_code(error);
    if (code == OPH_CANCELLED) runner->stop.flags &= ~STOP_REQUESTED;
    struct thread_context *thread = &runner->thread;
    bool trims = (code == OPH_OUT_OF_MEMORY || code == OPH_LIMIT_EXCEEDED) &&
                 !(thread->flight && thread->flight->is_captured);
    if (!thread->flight || trims || thread->holding) oph_error_release(queue_drain_all(thread));
    oph_error_release(thread->device_error);
    thread->device_error = NULL;
    slot_release_held(thread);
    runner->is_warm = true;
    thread->is_device_short = false;
    if (trims) runner_trim(runner);
    return error;
}

/* Whether to try a run again once its buffers are freed: it reached the memory limit, earlier runs
 * may have filled that memory, and it has no effect, state or observer to show the repeat. */
static bool may_repeat(const oph_runner *runner, const oph_error *error) {
    const oph_session *session = runner->session;
    return oph_error_code(error) == OPH_LIMIT_EXCEEDED && session->family->budget.limit &&
           runner->is_warm && !session->family->program->block.is_serial &&
           !runner->thread.is_observed;
}

/* A library such as cuBLAS cannot reach the memory in the pools. Says whether they had any for it,
 * and nothing would show that the run is repeated. */
static bool empty_pools(const oph_runner *runner) {
    const struct program *program = runner->thread.program;
    bool had_any = false;
    for (int64_t i = 0; runner->thread.is_device_short && i < program->devices.count; i++)
        had_any |= device_empty_pool(program->devices.items[i]);
    return had_any && !program_changes_state(program) && !runner->thread.is_observed;
}

oph_error *run_recover(oph_runner *runner, oph_error *error) {
    if (!may_repeat(runner, error) && !empty_pools(runner)) return clean_up(runner, error);
    oph_error_release(clean_up(runner, error));
    error = run_attempt(runner);
    return error ? clean_up(runner, error) : NULL;
}

oph_error *oph_runner_run(oph_runner *runner) {
    REQUIRE(runner);
    return run(runner);
}
