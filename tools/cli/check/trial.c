/* Builds the graph of an example, feeds it and runs it. */
#include "trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "child.h"
#include "monitor/callback.h"
#include "scene.h"

enum {
    /* Made-up numbers may be sizes, and then the op should be refused, not kept busy. */
    MADE_UP_MEMORY_LIMIT = 16 << 20,
    REUSED_MEMORY_LIMIT = 64 << 20,
    MOST_GROWTH = 8, /* of the inputs' bytes, which are allowed beyond that */
    NAME_CAPACITY = 80,
    MOST_SEPARATE_STRINGS = 16,
};

/* ---- The graph ---- */

static bool is_constant(const struct trial *trial, int input) {
    const struct example *example = trial->example;
    int fed = trial->options.constants == CONSTANTS_BUT_LAST ? example->input_count - 1 : 0;
    while (fed > 0 && !example->inputs[fed].present) fed--;
    return trial->options.constants && example->inputs[input].tensor && input != fed;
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

static const char *domain_of(const struct trial *trial) {
    return trial->options.domain ? trial->options.domain : trial->example->op->domain;
}

static oph_error *add_node(const struct trial *trial, oph_graph *graph) {
    const struct example *example = trial->example;
    const char *inputs[MOST_OPERANDS], *outputs[MOST_OPERANDS];
    char output_names[MOST_OPERANDS][NAME_CAPACITY];
    const oph_attribute *attributes[MOST_ATTRIBUTES];
    oph_node node = {.size = sizeof node,
                     .domain = domain_of(trial),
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

oph_error *trial_build_graph(const struct trial *trial, oph_graph *graph) {
    oph_host *host = trial->subject->host;
    const struct example *example = trial->example;
    const int64_t version = trial->options.version ? trial->options.version : example->op->since;
    oph_error *error = oph_graph_import(graph, domain_of(trial), version);
    for (int i = 0; !error && i < example->input_count; i++) {
        const struct operand *input = &example->inputs[i];
        if (is_constant(trial, i))
            error = add_constant(host, graph, input);
        else if (input->present)
            error = add_input(graph, input, trial->options.declaration);
    }
    return error ? error : add_node(trial, graph);
}

/* ---- Sessions ---- */

static uint64_t memory_limit(const struct trial *trial) {
    const struct example *example = trial->example;
    uint64_t bytes = 0;
    for (int i = 0; i < example->input_count; i++)
        if (example->inputs[i].tensor) bytes += (uint64_t)oph_bytes(example->inputs[i].tensor);
    if (!example->is_sample) return MADE_UP_MEMORY_LIMIT + MOST_GROWTH * bytes;
    return trial->options.is_reused ? REUSED_MEMORY_LIMIT + MOST_GROWTH * bytes : 0;
}

static void free_output(struct trial *trial, int64_t output) {
    struct block *block = trial->output_blocks[output];
    trial->output_blocks[output] = NULL;
    if (block) heap_free(block, block->start, BLOCK_OUTPUT);
}

static void *allocate_output(void *user_data, int64_t output, const oph_tensor *like) {
    struct trial *trial = user_data;
    const uint64_t bytes = (uint64_t)oph_bytes(like), limit = memory_limit(trial);
    free_output(trial, output);
    if ((limit && bytes > limit) ||
        (bytes && failure_is_due("oph_allocate_output was made to fail", true)))
        return NULL;
    struct block *block =
        heap_allocate(BLOCK_OUTPUT, bytes, (size_t)oph_dtype_size(like->dtype), NULL);
    if (!block) return NULL;
    block->name = trial->outputs[output]->argument->name;
    trial->output_blocks[output] = block;
    return block->start;
}

static oph_error *open_runner(struct trial *trial) {
    oph_runner_options options = {
        .size = sizeof options, .allocate_output = allocate_output, .user_data = trial};
    return oph_runner_create(trial->session, &options, &trial->runner);
}

oph_error *trial_open(struct trial *trial, const struct subject *subject,
                      const struct example *example, struct trial_options options) {
    *trial = (struct trial){.subject = subject, .example = example, .options = options};
    for (int i = 0; i < example->output_count; i++)
        if (example->outputs[i].present)
            trial->outputs[trial->output_count++] = &example->outputs[i];
    child_require_time();
    if (!options.is_supporting) scene_show(example);
    oph_error *error = oph_graph_create(subject->host, NULL, &trial->graph);
    if (!error) error = trial_build_graph(trial, trial->graph);
    return error ? error : trial_open_session(trial);
}

oph_error *trial_open_session(struct trial *trial) {
    const oph_session_options limits = {.size = sizeof limits,
                                        .threads =
                                            trial->options.threads ? trial->options.threads : 1,
                                        .memory_limit = memory_limit(trial)};
    oph_session *session = NULL;
    oph_error *error = oph_session_create(trial->graph, &limits, &session);
    table_free_scratch();
    oph_runner_release(trial->runner);
    oph_session_release(trial->session);
    trial->runner = NULL;
    trial->session = session;
    return error ? error : open_runner(trial);
}

oph_error *trial_open_twin(struct trial *twin, const struct trial *trial) {
    *twin = *trial;
    memset(twin->output_blocks, 0, sizeof twin->output_blocks);
    twin->graph = NULL;
    oph_session_retain(twin->session);
    return open_runner(twin);
}

void trial_close(struct trial *trial) {
    oph_runner_release(trial->runner);
    oph_session_release(trial->session);
    oph_graph_release(trial->graph);
    *trial = (struct trial){0};
}

/* ---- Runs ---- */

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

static void require_bools(const struct trial *trial) {
    for (int i = 0; i < trial->output_count; i++) {
        const oph_tensor *view = oph_runner_output(trial->runner, i);
        for (int64_t j = 0; view->dtype == OPH_BOOL && j < oph_count(view); j++)
            if (oph_u8(view)[j] > 1)
                child_fail("%s: element %" PRId64 " of \"%s\" is the byte %d, not 0 or 1",
                           oph_u8(view)[j] == heap_fill() ? "unwritten output" : "bad bool", j,
                           trial->outputs[i]->name, oph_u8(view)[j]);
    }
}

oph_error *trial_run(struct trial *trial, const struct feed *feed, struct outcome *outcome) {
    if (outcome) outcome->count = 0;
    oph_error *error = NULL;
    for (int i = 0, index = 0; !error && i < feed->example->input_count; i++)
        if (feed->example->inputs[i].present && !is_constant(trial, i))
            error = oph_runner_bind_input(trial->runner, index++, &feed->views[i]);
    const char *outer = child_phase("taking the kernel's results");
    if (!error) error = oph_runner_run(trial->runner);
    if (!error) require_bools(trial);
    if (!error && outcome) error = collect_outputs(trial, outcome);
    child_phase("running (compute)");
    table_free_scratch();
    for (int i = 0; i < trial->output_count; i++) free_output(trial, i);
    child_phase(outer);
    return error;
}

oph_error *trial_run_example(struct trial *trial, const struct example *example,
                             struct outcome *outcome) {
    if (outcome) outcome->count = 0;
    struct feed feed;
    oph_error *error = feed_open(&feed, trial->subject, example);
    if (!error) error = trial_run(trial, &feed, outcome);
    heap_verify();
    feed_close(&feed);
    return error;
}

oph_error *trial_once(const struct subject *subject, const struct example *example,
                      struct trial_options options, struct outcome *outcome) {
    if (outcome) outcome->count = 0;
    struct trial trial;
    oph_error *error = trial_open(&trial, subject, example, options);
    if (!error) error = trial_run_example(&trial, example, outcome);
    trial_close(&trial);
    return error;
}

/* ---- Feeds ---- */

static struct block *add_input_block(struct feed *feed, const struct operand *input,
                                     const void *data, size_t bytes, size_t alignment) {
    struct block *block = heap_allocate(BLOCK_INPUT, bytes, alignment, NULL);
    if (!block) child_give_up("there is no address space for guard pages");
    if (data && bytes) memcpy(block->start, data, bytes);
    block->name = input->argument->name;
    block->next = feed->blocks;
    return feed->blocks = block;
}

/* No zero follows a string. The first few have a block each, and the rest share one. */
static void guard_strings(struct feed *feed, const struct operand *input, oph_string *strings) {
    for (int64_t first = 0, count = oph_count(input->tensor); first < count;) {
        const int64_t end = first < MOST_SEPARATE_STRINGS ? first + 1 : count;
        size_t bytes = 0;
        for (int64_t i = first; i < end; i++) bytes += (size_t)strings[i].length;
        struct block *block = add_input_block(feed, input, NULL, bytes, 1);
        for (char *at = (char *)block->start; first < end; at += strings[first++].length)
            strings[first].data = memcpy(at, strings[first].data, (size_t)strings[first].length);
        heap_set_read_only(block, true);
    }
}

static void *guard_input(struct feed *feed, const struct operand *input) {
    const oph_tensor *tensor = input->tensor;
    const size_t size = (size_t)oph_dtype_size(tensor->dtype);
    struct block *block =
        add_input_block(feed, input, tensor->data, (size_t)oph_bytes(tensor), size);
    if (tensor->dtype == OPH_STRING) guard_strings(feed, input, (oph_string *)block->start);
    heap_set_read_only(block, true);
    return block->start;
}

static oph_error *prime(const struct subject *subject, const struct operand *input,
                        const oph_value *handle) {
    struct example primer = *input->primer;
    struct operand *filled = primer.inputs;
    while (!filled->maker ||
           strcmp(filled->argument->resource_type, input->argument->resource_type) != 0)
        if (++filled == primer.inputs + primer.input_count) return NULL;
    filled->handle = handle;
    return trial_once(subject, &primer, (struct trial_options){.is_supporting = true}, NULL);
}

static oph_error *make_handle(const struct subject *subject, const struct operand *input,
                              oph_value **out_handle) {
    struct outcome made;
    oph_error *error =
        trial_once(subject, input->maker, (struct trial_options){.is_supporting = true}, &made);
    for (int i = 0; !error && !*out_handle && i < made.count; i++) {
        const char *type = made.outputs[i]->argument->resource_type;
        if (type && strcmp(type, input->argument->resource_type) == 0)
            oph_value_retain(*out_handle = made.values[i]);
    }
    outcome_clear(&made);
    if (!error && !*out_handle)
        child_fail("the sample for \"%s\" does not ask for a handle", input->name);
    return error || !input->primer ? error : prime(subject, input, *out_handle);
}

oph_error *feed_open(struct feed *feed, const struct subject *subject,
                     const struct example *example) {
    *feed = (struct feed){.example = example};
    for (int i = 0; i < example->input_count; i++) {
        const struct operand *input = &example->inputs[i];
        if (input->tensor) {
            feed->views[i] = *input->tensor;
            feed->views[i].data = guard_input(feed, input);
        } else if (input->maker) {
            oph_error *error =
                input->handle ? NULL : make_handle(subject, input, &feed->handles[i]);
            if (error) return error;
            feed->views[i] = *oph_value_tensor(input->handle ? input->handle : feed->handles[i]);
        }
    }
    return NULL;
}

void feed_overwrite(struct feed *feed, const struct example *example) {
    for (int i = 0; i < example->input_count; i++) {
        const oph_tensor *tensor = example->inputs[i].tensor;
        if (!tensor || tensor->dtype == OPH_STRING || !oph_count(tensor)) continue;
        struct block *block = heap_find(feed->views[i].data);
        heap_set_read_only(block, false);
        memcpy(block->start, tensor->data, block->bytes);
        heap_set_read_only(block, true);
    }
    feed->example = example;
}

/* For an input that was not read-only. */
static void require_unchanged(const struct operand *input, const oph_tensor *view) {
    const oph_tensor *tensor = input->tensor;
    bool is_same =
        tensor->dtype == OPH_STRING || !memcmp(view->data, tensor->data, (size_t)oph_bytes(tensor));
    for (int64_t i = 0; tensor->dtype == OPH_STRING && i < oph_count(tensor); i++) {
        const oph_string ours = oph_strings(tensor)[i], theirs = oph_strings(view)[i];
        is_same &=
            ours.length == theirs.length && !memcmp(ours.data, theirs.data, (size_t)ours.length);
    }
    if (!is_same) child_fail("changed input: \"%s\" was written to", input->name);
}

void feed_close(struct feed *feed) {
    for (int i = 0; i < feed->example->input_count; i++)
        if (feed->example->inputs[i].tensor && feed->views[i].data)
            require_unchanged(&feed->example->inputs[i], &feed->views[i]);
    for (struct block *block; (block = feed->blocks);) {
        feed->blocks = block->next;
        heap_free(block, block->start, BLOCK_INPUT);
    }
    for (int i = 0; i < feed->example->input_count; i++) oph_value_release(feed->handles[i]);
}

/* ---- Errors ---- */

void require_no_fault(const oph_error *error) {
    const char *fault = error ? oph_error_fault(error) : NULL;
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
