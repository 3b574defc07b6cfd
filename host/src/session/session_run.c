/* oph_session_run: one run on a borrowed runner, with values given and fetched by name. */
#include <string.h>

#include "base/suggestion.h"
#include "session/inputs.h"
#include "session/plan_cache.h"
#include "session/session.h"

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

static oph_error *feed_in_order(oph_runner *runner, const oph_tensor *const *inputs,
                                int64_t count) {
    if (count > runner->input_count)
        return runner_check_index("input", runner->input_count, runner->input_count);
    for (int64_t i = 0; i < runner->input_count; i++)
        TRY(inputs_bind(runner, i, i < count ? inputs[i] : NULL));
    return NULL;
}

static oph_error *feed_by_name(oph_runner *runner, const char *const *names,
                               const oph_tensor *const *inputs, int64_t count) {
    for (int64_t i = 0; i < runner->input_count; i++) TRY(inputs_bind(runner, i, NULL));
    for (int64_t i = 0; i < count; i++) {
        int64_t index = 0;
        TRY(find_input(runner->session->family->program, names[i], &index));
        if (runner->bindings[index].is_bound)
            return error_new(OPH_INVALID_ARGUMENT, "input \"%s\" is given twice", names[i]);
        TRY(inputs_bind(runner, index, inputs[i]));
    }
    return NULL;
}

static oph_error *run_borrowed(struct runner_pool *pool, const char *const *names,
                               const oph_tensor *const *inputs, int64_t count,
                               oph_value **out_outputs) {
    oph_runner *runner = NULL;
    TRY(runner_pool_borrow(pool, &runner));
    oph_error *error =
        names ? feed_by_name(runner, names, inputs, count) : feed_in_order(runner, inputs, count);
    if (!error) error = oph_runner_run(runner);
    for (int64_t i = 0; !error && i < runner->output_count; i++)
        error = oph_runner_take_output(runner, i, &out_outputs[i]);
    for (int64_t i = 0; error && i < runner->output_count; i++) {
        oph_value_release(out_outputs[i]);
        out_outputs[i] = NULL;
    }
    runner_pool_return(runner);
    return error;
}

oph_error *oph_session_run(oph_session *session, const char *const *input_names,
                           const oph_tensor *const *inputs, int64_t input_count,
                           const char *const *output_names, oph_value **out_outputs,
                           int64_t output_count) {
    if (output_count > 0) REQUIRE(out_outputs);
    for (int64_t i = 0; i < output_count; i++) out_outputs[i] = NULL;
    REQUIRE(session);
    if (input_count > 0) REQUIRE(inputs);
    int64_t graph_outputs = session->family->program->block.outputs.count;
    if (!output_names && output_count != graph_outputs)
        return error_new(OPH_INVALID_ARGUMENT,
                         "the graph has %" PRId64 " output%s, but there is room for %" PRId64,
                         graph_outputs, plural(graph_outputs), output_count);

    oph_session_retain(session);
    struct cached_plan *cached = NULL;
    oph_error *error = plan_cache_acquire(session, output_names, output_count, &cached);
    if (!error) {
        error = run_borrowed(&cached->runners, input_names, inputs, input_count, out_outputs);
        owner_release(&cached->owner);
    }
    oph_session_release(session);
    return error;
}
