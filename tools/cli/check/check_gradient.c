/* Compares an op's declared gradient with finite differences.
 *
 * For each float input and output, a graph multiplies the output by random weights, and takes the
 * gradient of the sum. It runs on the catalog, since the gradient op has checks of its own. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "checks.h"
#include "child.h"
#include "common/elements.h"

enum { MOST_EXAMPLES = 4, MOST_PROBES = 12, LEAST_STEPS = 3, MOST_STEPS = 8 };
#define TOLERANCE 0.01

/* One input and one output of an example. */
struct pair {
    const struct subject *subject;
    const struct example *example;
    int input, output; /* the output is counted among those that are present */
    const char *input_name, *output_name;
    const oph_tensor *weights;
    const oph_tensor *x; /* a copy of the input, which is moved */
    const oph_tensor *y; /* at the input's first place */
    bool has_gaps;       /* some of `y` is not finite, and has no weight */
    oph_session *session;
    oph_runner *runner;
};

/* ---- The graph ---- */

/* The newest version of its domain in which the op has this definition. With ONNX's own ops, the
 * oldest may have no Mul. */
static int64_t last_version(const struct subject *subject) {
    const oph_op_info *op = subject->op;
    int64_t last = op->since;
    for (int i = 0; i < subject->settings->plugin_count; i++) {
        const oph_library_info *library = subject->libraries[i];
        if (strcmp(library->domain, op->domain) != 0) continue;
        if (library->domain_version > last) last = library->domain_version;
        for (int64_t j = 0; j < library->op_count; j++) {
            const oph_op_info *other = library->ops[j];
            if (strcmp(other->domain, op->domain) == 0 && strcmp(other->name, op->name) == 0 &&
                other->since > op->since && other->since <= last)
                last = other->since - 1;
        }
    }
    return last;
}

static oph_error *add_gradient(const struct pair *pair, oph_graph *graph) {
    const char *training = "ai.onnx.preview.training";
    const oph_string x = {pair->input_name, (int64_t)strlen(pair->input_name)}, y = {"y''", 3};
    const oph_attribute xs = {sizeof xs, "xs", OPH_ATTRIBUTE_STRINGS, 1, .strings = &x};
    const oph_attribute of = {sizeof of, "y", OPH_ATTRIBUTE_STRING, 1, .strings = &y};
    const oph_node weigh = {.size = sizeof weigh,
                            .op = "Mul",
                            .inputs = (const char *[]){child_text("%s'", pair->output_name), "w''"},
                            .input_count = 2,
                            .outputs = &y.data,
                            .output_count = 1};
    const oph_node gradient = {.size = sizeof gradient,
                               .domain = training,
                               .op = "Gradient",
                               .inputs = &x.data,
                               .input_count = 1,
                               .outputs = (const char *[]){"gradient''"},
                               .output_count = 1,
                               .attributes = (const oph_attribute *[]){&xs, &of},
                               .attribute_count = 2};
    oph_value *weights = NULL;
    oph_error *error = oph_value_copy(pair->subject->catalog, pair->weights, NULL, &weights);
    if (!error) error = oph_graph_add_constant(graph, "w''", weights);
    oph_value_release(weights);
    if (!error && pair->subject->op->domain[0]) error = oph_graph_import(graph, "", 13);
    if (!error) error = oph_graph_import(graph, training, 1);
    if (!error) error = oph_graph_add_node(graph, &weigh);
    if (!error) error = oph_graph_add_node(graph, &gradient);
    return error ? error : oph_graph_add_output(graph, gradient.outputs[0], NULL);
}

static oph_error *open_pair(struct pair *pair, const struct feed *feed) {
    const struct trial trial = {.example = pair->example,
                                .options.version = last_version(pair->subject)};
    const oph_session_options options = {.size = sizeof options, .threads = 1};
    oph_graph *graph = NULL;
    child_phase("taking the gradient");
    oph_error *error = oph_graph_create(pair->subject->catalog, NULL, &graph);
    if (!error) error = trial_build_graph(&trial, pair->subject->catalog, graph);
    if (!error) error = add_gradient(pair, graph);
    if (!error) error = oph_session_create(graph, &options, &pair->session);
    oph_graph_release(graph);
    if (!error) error = oph_runner_create(pair->session, NULL, &pair->runner);
    for (int i = 0, index = 0; !error && i < pair->example->input_count; i++) {
        if (!pair->example->inputs[i].present) continue;
        error = oph_runner_bind_input(pair->runner, index++,
                                      i == pair->input ? pair->x : &feed->views[i]);
    }
    return error ? error : oph_runner_run(pair->runner);
}

/* ---- Finite differences ---- */

struct slope {
    double value;
    double noise; /* what rounding alone could make of it */
};

static double epsilon_of(oph_dtype dtype) {
    /* A float64 op may well compute in float32. */
    return dtype == OPH_FLOAT16 ? 0x1p-10 : 0x1p-23;
}

static struct slope slope_to(const struct pair *pair, const oph_tensor *moved, double start,
                             double step) {
    const int64_t count = oph_count(pair->y);
    if (!moved || oph_count(moved) != count) return (struct slope){NAN, NAN};
    double change = 0, largest = fabs(start), changed = 1;
    for (int64_t i = 0; i < count; i++) {
        const double weight = element_float(pair->weights, i), before = element_float(pair->y, i);
        if (weight == 0) continue;
        change += weight * (element_float(moved, i) - before);
        changed += element_float(moved, i) != before;
        largest = fmax(largest, fabs(before));
    }
    const double epsilon = fmax(epsilon_of(pair->x->dtype), epsilon_of(pair->y->dtype));
    return (struct slope){change / step, 2 * epsilon * largest * sqrt(changed) / fabs(step)};
}

/* On one side of an element. It is NaN if the op refuses the moved input, or answers in another
 * shape or with a number that is not finite. */
static struct slope slope_towards(const struct pair *pair, int64_t element, double step) {
    const double start = element_float(pair->x, element);
    element_set_float(pair->x, element, start + step);
    oph_error *error = oph_runner_run(pair->runner);
    const struct slope slope =
        slope_to(pair, error ? NULL : oph_runner_output(pair->runner, pair->output), start,
                 element_float(pair->x, element) - start);
    oph_error_release(error);
    element_set_float(pair->x, element, start); /* only now, as the output may be a view of it */
    return slope;
}

/* Whether `declared` is confirmed. At a kink or a jump the two sides disagree, or the estimate
 * changes with the step; so the check fails only if every step gives one clear other answer. Steps
 * shrink for as long as rounding allows, since a long one may span many jumps. */
static bool confirm(const struct pair *pair, int64_t element, double declared) {
    if (!isfinite(declared) && pair->has_gaps) return false;
    double step = 0x1p-6 * fmax(1, fabs(element_float(pair->x, element))), first = NAN;
    for (int i = 0; i < MOST_STEPS; i++, step /= 4) {
        const struct slope left = slope_towards(pair, element, -step);
        const struct slope right = slope_towards(pair, element, step);
        const double central = (left.value + right.value) / 2;
        if (!isfinite(central)) return false;
        if (i == 0) first = central;
        const double doubt = fabs(left.value - right.value) + fmax(left.noise, right.noise) +
                             TOLERANCE * fabs(central);
        if (fabs(declared - central) <= doubt) return true;
        const double gap = isfinite(declared) ? fabs(declared - central) : fabs(central);
        if (fabs(central - first) > gap / 2) return false;
        if (i + 1 >= LEAST_STEPS && 16 * right.noise >= gap) break;
    }
    child_fail("wrong gradient: for element %" PRId64 " of \"%s\", which is %g, %s gives %g, but "
               "finite differences of \"%s\" give %g",
               element, pair->input_name, element_float(pair->x, element),
               pair->subject->op->gradient, declared, pair->output_name, first);
}

/* ---- The check ---- */

static const oph_tensor *copy_of(const oph_tensor *tensor) {
    const oph_tensor *copy = tensor_new(tensor->dtype, tensor->rank, tensor->shape);
    if (!copy) child_give_up("its tensors are too large to take differences of; add a sample");
    memcpy(copy->data, tensor->data, (size_t)oph_bytes(tensor));
    return copy;
}

/* An input may have no gradient by the author's word, and an attribute may rule one out. */
static void require_good_reason(oph_error *error) {
    if (oph_error_code(error) != OPH_UNSUPPORTED)
        child_fail("its gradient cannot be taken: %s", oph_error_message(error));
    oph_error_release(error);
}

/* Returns how many elements were confirmed, of a few that include the first and the last. */
static int64_t compare_pair(struct pair pair, const struct feed *feed, int output_count) {
    pair.input_name = pair.example->inputs[pair.input].name;
    pair.x = copy_of(pair.example->inputs[pair.input].tensor);
    oph_error *error = open_pair(&pair, feed);
    int64_t confirmed = 0;
    if (error) {
        require_good_reason(error);
    } else {
        const oph_tensor *gradient = copy_of(oph_runner_output(pair.runner, output_count));
        const int64_t count = oph_count(pair.x), probes = count < MOST_PROBES ? count : MOST_PROBES;
        for (int64_t i = 0; i < probes; i++) {
            const int64_t element = i == 0 ? 0 : i * (count - 1) / (probes - 1);
            confirmed += confirm(&pair, element, element_float(gradient, element));
        }
    }
    oph_runner_release(pair.runner);
    oph_session_release(pair.session);
    return confirmed;
}

static bool has_floats(const oph_tensor *tensor) {
    return tensor && dtype_is_float(tensor->dtype) && oph_count(tensor) > 0;
}

/* Weights are positive, so that kinks do not cancel. */
static void choose_weights(struct pair *pair) {
    const oph_tensor *y = pair->y;
    pair->weights = tensor_random(pair->subject, y->dtype, y->rank, y->shape, false);
    for (int64_t i = 0, count = oph_count(y); i < count; i++) {
        const bool is_finite = isfinite(element_float(y, i));
        element_set_float(pair->weights, i,
                          is_finite ? 1 + element_float(pair->weights, i) / 4 : 0);
        pair->has_gaps |= !is_finite;
    }
}

static int64_t compare_example(const struct subject *subject, const struct example *example) {
    struct outcome outcome;
    struct feed feed;
    oph_error *error =
        trial_once(subject, subject->catalog, example, (struct trial_options){0}, &outcome);
    if (!error) error = feed_open(&feed, subject, subject->catalog, example);
    require_success(example, error, "a second time");
    int64_t confirmed = 0;
    for (int output = 0; output < outcome.count; output++) {
        struct pair pair = {subject, example, .output = output,
                            .output_name = outcome.outputs[output]->name,
                            .y = oph_value_tensor(outcome.values[output])};
        if (!has_floats(pair.y)) continue;
        pair.y = copy_of(pair.y);
        choose_weights(&pair);
        for (; pair.input < example->input_count; pair.input++) {
            if (has_floats(example->inputs[pair.input].tensor))
                confirmed += compare_pair(pair, &feed, outcome.count);
        }
    }
    feed_close(&feed);
    outcome_clear(&outcome);
    return confirmed;
}

void check_gradient(const struct subject *subject) {
    if (!subject->op->gradient) {
        child_skip();
        return;
    }
    oph_error *error = oph_host_load_plugin(subject->catalog, "std", NULL);
    if (oph_error_code(error) == OPH_NOT_FOUND)
        child_give_up("it needs the standard ops: %s", oph_error_message(error));
    oph_error_release(error); /* the plugin under check may be a build of them */
    int64_t confirmed = 0;
    int examples = 0;
    for (const struct example *example = subject->accepted; example && examples < MOST_EXAMPLES;
         example = example->next) {
        const int64_t more = compare_example(subject, example);
        confirmed += more;
        examples += more > 0;
    }
    if (!confirmed)
        child_give_up(
            "no input gave both a gradient and steady differences; add a sample that does");
    child_pass("elements compared: %" PRId64, confirmed);
}
