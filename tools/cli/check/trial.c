/* Builds the graph of an example, feeds it and runs it, telling the parent of each phase. */
#include "trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "child.h"
#include "guard.h"

/* Made-up numbers may be sizes, and then the op should be refused, not kept busy. */
enum { MADE_UP_MEMORY_LIMIT = 16 << 20, NAME_CAPACITY = 80 };

/* ---- The graph ---- */

static bool is_constant(const struct trial *trial, int input) {
    return trial->options.constants && input > 0 && trial->example->inputs[input].tensor;
}

static oph_error *add_input(oph_graph *graph, const struct operand *input,
                            enum declaration declaration) {
    const oph_tensor *tensor = input->tensor;
    if (!tensor || declaration == DECLARE_NOTHING)
        return oph_graph_add_input(graph, input->name, NULL);
    oph_dim dims[OPH_MAX_RANK];
    char texts[OPH_MAX_RANK][24];
    const char *names[OPH_MAX_RANK];
    for (int32_t i = 0; i < tensor->rank; i++) {
        dims[i] = declaration == DECLARE_SHAPES ? tensor->shape[i] : OPH_DIM_UNKNOWN;
        (void)snprintf(texts[i], sizeof texts[i], "n%" PRId64, tensor->shape[i]);
        names[i] = texts[i];
    }
    oph_type type = {.size = sizeof type,
                     .dtype = tensor->dtype,
                     .rank = declaration == DECLARE_DTYPES ? OPH_RANK_UNKNOWN : tensor->rank,
                     .dims = dims,
                     .dim_names = declaration == DECLARE_NAMED_DIMENSIONS ? names : NULL};
    return oph_graph_add_input(graph, input->name, &type);
}

static oph_error *add_constant(oph_host *host, oph_graph *graph, const struct operand *input) {
    oph_value *value = NULL;
    oph_error *error = oph_value_copy(host, input->tensor, NULL, &value);
    if (!error) error = oph_graph_add_constant(graph, input->name, value);
    oph_value_release(value);
    return error;
}

static int64_t list_attributes(const struct trial *trial, const oph_attribute **attributes) {
    static const oph_string texts[] = {{"", 0}, {"check", 5}};
    static const oph_attribute sharing[] = {
        {sizeof(oph_attribute), "container", OPH_ATTRIBUTE_STRING, 1, .strings = &texts[0]},
        {sizeof(oph_attribute), "shared_name", OPH_ATTRIBUTE_STRING, 1, .strings = &texts[1]}};
    const oph_op_info *op = trial->example->op;
    int64_t count = 0;
    for (int64_t i = 0; i < op->attribute_count; i++) {
        const oph_attribute *attribute = trial->example->attributes[i];
        for (int j = 0; trial->options.shared && j < 2; j++)
            if (strcmp(op->attributes[i]->name, sharing[j].name) == 0) attribute = &sharing[j];
        if (attribute) attributes[count++] = attribute;
    }
    return count;
}

static oph_error *add_node(const struct trial *trial, oph_graph *graph) {
    const struct example *example = trial->example;
    const char *inputs[MOST_OPERANDS], *outputs[MOST_OPERANDS];
    char output_names[MOST_OPERANDS][NAME_CAPACITY];
    const oph_attribute *attributes[MOST_ATTRIBUTES];
    oph_node node = {.size = sizeof node,
                     .domain = example->op->domain,
                     .op = example->op->name,
                     .name = "check",
                     .device = trial->options.device,
                     .inputs = inputs,
                     .outputs = outputs,
                     .attributes = attributes,
                     .attribute_count = list_attributes(trial, attributes)};
    for (int i = 0; i < example->input_count; i++) {
        inputs[i] = example->inputs[i].present ? example->inputs[i].name : "";
        if (example->inputs[i].present) node.input_count = i + 1;
    }
    for (int i = 0; i < example->output_count; i++) {
        outputs[i] = "";
        if (!example->outputs[i].present) continue;
        /* An output may have the name of an input. */
        (void)snprintf(output_names[i], NAME_CAPACITY, "%s'", example->outputs[i].name);
        outputs[i] = output_names[i];
        node.output_count = i + 1;
        oph_error *error = oph_graph_add_output(graph, outputs[i], NULL);
        if (error) return error;
    }
    return oph_graph_add_node(graph, &node);
}

oph_error *trial_build_graph(const struct trial *trial, oph_host *host, oph_graph *graph) {
    const struct example *example = trial->example;
    const int64_t version = trial->options.version ? trial->options.version : example->op->since;
    oph_error *error = oph_graph_import(graph, example->op->domain, version);
    for (int i = 0; !error && i < example->input_count; i++) {
        const struct operand *input = &example->inputs[i];
        if (is_constant(trial, i))
            error = add_constant(host, graph, input);
        else if (input->present)
            error = add_input(graph, input, trial->options.declaration);
    }
    return error ? error : add_node(trial, graph);
}

/* ---- Trials ---- */

static void *allocate_output(void *user_data, int64_t output, const oph_tensor *like) {
    struct trial *trial = user_data;
    guard_free_tensor(trial->output_memory[output]);
    return trial->output_memory[output] = guard_new_output(trial->outputs[output]->name, like);
}

static oph_error *open_runner(struct trial *trial) {
    oph_runner_options options = {
        .size = sizeof options, .allocate_output = allocate_output, .user_data = trial};
    return oph_runner_create(trial->session, &options, &trial->runner);
}

oph_error *trial_open(struct trial *trial, const struct subject *subject, oph_host *host,
                      const struct example *example, struct trial_options options) {
    *trial = (struct trial){.subject = subject, .example = example, .options = options};
    for (int i = 0; i < example->output_count; i++)
        if (example->outputs[i].present)
            trial->outputs[trial->output_count++] = &example->outputs[i];
    oph_session_options limits = {.size = sizeof limits,
                                  .threads = options.threads ? options.threads : 1,
                                  .memory_limit = example->is_sample ? 0 : MADE_UP_MEMORY_LIMIT};
    if (example->op == subject->op) child_example(example_label(example));
    child_phase(example->op == subject->op ? "creating a session (infer, create or prepare)"
                                           : "making a resource for it");
    oph_graph *graph = NULL;
    oph_error *error = oph_graph_create(host, NULL, &graph);
    if (!error) error = trial_build_graph(trial, host, graph);
    if (!error) error = oph_session_create(graph, &limits, &trial->session);
    oph_graph_release(graph);
    return error ? error : open_runner(trial);
}

oph_error *trial_open_twin(struct trial *twin, const struct trial *trial) {
    *twin = *trial;
    memset(twin->output_memory, 0, sizeof twin->output_memory);
    oph_session_retain(twin->session);
    return open_runner(twin);
}

void trial_close(struct trial *trial) {
    child_phase("releasing the session (destroy)");
    oph_runner_release(trial->runner);
    oph_session_release(trial->session);
}

static oph_error *collect_outputs(const struct trial *trial, struct outcome *outcome) {
    for (int i = 0; i < trial->output_count; i++) {
        const oph_tensor *view = oph_runner_output(trial->runner, i);
        oph_error *error =
            view->dtype == OPH_HANDLE
                ? oph_runner_take_output(trial->runner, i, &outcome->values[i])
                : oph_value_copy(trial->subject->catalog, view, NULL, &outcome->values[i]);
        if (error) return error;
        outcome->outputs[outcome->count++] = trial->outputs[i];
    }
    return NULL;
}

oph_error *trial_run(struct trial *trial, const struct feed *feed, struct outcome *outcome) {
    if (outcome) outcome->count = 0;
    if (trial->example->op == trial->subject->op) child_phase("running (compute)");
    oph_error *error = NULL;
    for (int i = 0, index = 0; !error && i < feed->example->input_count; i++)
        if (feed->example->inputs[i].present && !is_constant(trial, i))
            error = oph_runner_bind_input(trial->runner, index++, &feed->views[i]);
    if (!error) error = oph_runner_run(trial->runner);
    if (!error && outcome) error = collect_outputs(trial, outcome);
    for (int i = 0; i < trial->output_count; i++) {
        guard_free_tensor(trial->output_memory[i]);
        trial->output_memory[i] = NULL;
    }
    return error;
}

oph_error *trial_run_example(struct trial *trial, oph_host *host, const struct example *example,
                             struct outcome *outcome) {
    if (outcome) outcome->count = 0;
    struct feed feed;
    oph_error *error = feed_open(&feed, trial->subject, host, example);
    if (!error) error = trial_run(trial, &feed, outcome);
    feed_close(&feed);
    return error;
}

oph_error *trial_once(const struct subject *subject, oph_host *host, const struct example *example,
                      struct trial_options options, struct outcome *outcome) {
    if (outcome) outcome->count = 0;
    struct trial trial;
    oph_error *error = trial_open(&trial, subject, host, example, options);
    if (!error) error = trial_run_example(&trial, host, example, outcome);
    trial_close(&trial);
    return error;
}

/* ---- Feeds ---- */

static oph_error *make_handle(const struct subject *subject, oph_host *host,
                              const struct operand *input, oph_value **out_handle) {
    struct outcome made;
    oph_error *error = trial_once(subject, host, input->maker, (struct trial_options){0}, &made);
    for (int i = 0; !error && !*out_handle && i < made.count; i++) {
        const char *type = made.outputs[i]->argument->resource_type;
        if (type && strcmp(type, input->argument->resource_type) == 0)
            oph_value_retain(*out_handle = made.values[i]);
    }
    outcome_clear(&made);
    if (!error && !*out_handle)
        child_fail("the sample for \"%s\" does not ask for a handle", input->name);
    return error;
}

oph_error *feed_open(struct feed *feed, const struct subject *subject, oph_host *host,
                     const struct example *example) {
    *feed = (struct feed){.example = example};
    for (int i = 0; i < example->input_count; i++) {
        const struct operand *input = &example->inputs[i];
        if (input->tensor) {
            feed->views[i] = *input->tensor;
            feed->views[i].data = guard_new_input(input->name, input->tensor);
        } else if (input->maker) {
            oph_error *error = make_handle(subject, host, input, &feed->handles[i]);
            if (error) return error;
            feed->views[i] = *oph_value_tensor(feed->handles[i]);
        }
    }
    return NULL;
}

void feed_close(struct feed *feed) {
    child_phase("releasing a handle (a resource's destroy)");
    for (int i = 0; i < feed->example->input_count; i++) {
        if (feed->example->inputs[i].tensor) guard_free_tensor(feed->views[i].data);
        oph_value_release(feed->handles[i]);
    }
}

/* ---- Errors ---- */

static void require_no_fault(const oph_error *error) {
    const char *fault = oph_error_fault(error);
    if (fault) child_fail("%s: %s", fault, oph_error_message(error));
}

bool is_refusal(const struct example *example, oph_error *error) {
    if (!error) return false;
    require_no_fault(error);
    if (example->is_sample) child_fail("a sample was refused: %s", oph_error_message(error));
    oph_error_release(error);
    return true;
}

void require_success(const struct example *example, oph_error *error, const char *when) {
    if (!error) return;
    const char *message = oph_error_message(error);
    require_no_fault(error);
    if (op_is_pure(example->op)) child_fail("a run that worked fails %s: %s", when, message);
    child_give_up("it has an effect, and refuses to run %s (%s); add a sample that can be repeated",
                  when, message);
}
