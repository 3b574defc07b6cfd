/* Compares an op's declared gradient with finite differences.
 *
 * For each float input and output, a graph multiplies the output by random weights, and takes the
 * gradient of the sum.
 *
 * Differences in float16 are mostly rounding, so its gradient is compared with those of the same
 * numbers in float32. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "checks.h"
#include "child.h"
#include "common/elements.h"
#include "keep.h"
#include "monitor/callback.h"
#include "scene.h"

enum { MOST_PROBES = 12, LEAST_DIFFERENCES = 3, MOST_DIFFERENCES = 8, BUDGET_MILLISECONDS = 1500 };
#define TOLERANCE 0.01
#define HALF_TOLERANCE 0.03 /* of the largest element of a float16 gradient */

/* One input and one output of an example. */
struct pair {
    const struct subject *subject;
    const struct example *example;
    int input, output; /* the output is counted among those that are present */
    const char *input_name, *output_name;
    const oph_tensor *weights;
    const oph_tensor *x; /* a copy of the input, which is moved */
    const oph_tensor *y; /* at the input's first place */
    double margin;       /* by which the declared gradient may be off, as it is less precise */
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
    for (int i = 0; i < subject->library_count; i++) {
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
                            .inputs = (const char *[]){keep_text("%s'", pair->output_name), "w''"},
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
    oph_error *error = oph_value_copy(pair->subject->host, pair->weights, NULL, &weights);
    if (!error) error = oph_graph_add_constant(graph, "w''", weights);
    oph_value_release(weights);
    if (!error && pair->subject->op->domain[0]) error = oph_graph_import(graph, "", 13);
    if (!error) error = oph_graph_import(graph, training, 1);
    if (!error) error = oph_graph_add_node(graph, &weigh);
    if (!error) error = oph_graph_add_node(graph, &gradient);
    return error ? error : oph_graph_add_output(graph, gradient.outputs[0], NULL);
}

static oph_error *run_pair(const struct pair *pair) {
    oph_error *error = oph_runner_run(pair->runner);
    table_free_scratch();
    return error;
}

static void close_pair(const struct pair *pair) {
    oph_runner_release(pair->runner);
    oph_session_release(pair->session);
}

static oph_error *open_pair(struct pair *pair, const struct feed *feed) {
    const struct trial trial = {.subject = pair->subject,
                                .example = pair->example,
                                .options.version = last_version(pair->subject)};
    const oph_session_options options = {.size = sizeof options, .threads = 1};
    oph_graph *graph = NULL;
    child_phase("taking the gradient");
    oph_error *error = oph_graph_create(pair->subject->host, NULL, &graph);
    if (!error) error = trial_build_graph(&trial, graph);
    if (!error) error = add_gradient(pair, graph);
    if (!error) error = oph_session_create(graph, &options, &pair->session);
    oph_graph_release(graph);
    if (!error) error = oph_runner_create(pair->session, NULL, &pair->runner);
    for (int i = 0, index = 0; !error && i < pair->example->input_count; i++) {
        if (!pair->example->inputs[i].present) continue;
        error = oph_runner_bind_input(pair->runner, index++,
                                      i == pair->input ? pair->x : &feed->views[i]);
    }
    return error ? error : run_pair(pair);
}

/* ---- Finite differences ---- */

struct slope {
    double value;
    double noise; /* what rounding alone could make of it */
};

static double epsilon_of(oph_dtype dtype) {
    /* A float64 op may well compute in float32. */
    return fmax(ldexp(1, -dtype_traits(dtype).fraction_bits), 0x1p-23);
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
    oph_error *error = run_pair(pair);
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
    for (int i = 0; i < MOST_DIFFERENCES; i++, step /= 4) {
        const struct slope left = slope_towards(pair, element, -step);
        const struct slope right = slope_towards(pair, element, step);
        const double central = (left.value + right.value) / 2;
        if (!isfinite(central)) return false;
        if (i == 0) first = central;
        const double doubt = fabs(left.value - right.value) + fmax(left.noise, right.noise) +
                             TOLERANCE * fabs(central) + pair->margin;
        if (fabs(declared - central) <= doubt) return true;
        const double gap = isfinite(declared) ? fabs(declared - central) : fabs(central);
        if (fabs(central - first) > gap / 2) return false;
        if (i + 1 >= LEAST_DIFFERENCES && 16 * right.noise >= gap) break;
    }
    child_fail("wrong gradient: for element %" PRId64 " of \"%s\", which is %g, %s gives %g, but "
               "finite differences of \"%s\" give %g",
               element, pair->input_name, element_float(pair->x, element),
               pair->subject->op->gradient, declared, pair->output_name, first);
}

/* ---- The check ---- */

/* An input may have no gradient by the author's word, and an attribute may rule one out. */
static bool is_taken(oph_error *error, bool must_be) {
    if (!error) return true;
    if (must_be && oph_error_code(error) != OPH_UNSUPPORTED)
        child_fail("its gradient cannot be taken: %s", oph_error_message(error));
    require_no_fault(error);
    oph_error_release(error);
    return false;
}

static const oph_tensor *convert(const oph_tensor *tensor, oph_dtype dtype) {
    const oph_tensor *converted = tensor_new(dtype, tensor->rank, tensor->shape, INT64_MAX);
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++)
        element_set_float(converted, i, element_float(tensor, i));
    return converted;
}

/* An example with its feed and its results. */
struct side {
    struct feed feed;
    struct outcome outcome;
};

/* The gradient is declared for `narrow`, and differences are taken in `wide`, which may be it. */
struct comparison {
    const struct subject *subject;
    struct side *narrow, *wide;
    bool must_be_taken;
};

static bool open_side(struct side *side, const struct subject *subject,
                      const struct example *example) {
    oph_error *error = feed_open(&side->feed, subject, example);
    if (!error) error = trial_once(subject, example, (struct trial_options){0}, &side->outcome);
    return !is_refusal(example, error);
}

static void close_side(struct side *side) {
    outcome_clear(&side->outcome);
    if (side->feed.example) feed_close(&side->feed);
}

static bool open_pair_on(struct pair *pair, const struct side *side, bool must_be_taken) {
    pair->example = side->feed.example;
    pair->x = tensor_copy(pair->example->inputs[pair->input].tensor);
    pair->y = oph_value_tensor(side->outcome.values[pair->output]);
    pair->weights = convert(pair->weights, pair->y->dtype);
    return is_taken(open_pair(pair, &side->feed), must_be_taken);
}

static double largest_of(const oph_tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++)
        if (isfinite(element_float(tensor, i)))
            largest = fmax(largest, fabs(element_float(tensor, i)));
    return largest;
}

/* Returns how many elements were confirmed, of a few that include the first and the last. */
static int64_t compare_pair(const struct comparison *comparison, struct pair narrow) {
    struct pair wide = narrow;
    const bool is_widened = comparison->wide != comparison->narrow;
    int64_t confirmed = 0;
    if (open_pair_on(&narrow, comparison->narrow, comparison->must_be_taken) &&
        (!is_widened || open_pair_on(&wide, comparison->wide, false))) {
        const oph_tensor *gradient =
            tensor_copy(oph_runner_output(narrow.runner, comparison->narrow->outcome.count));
        wide.margin = HALF_TOLERANCE * (1 + largest_of(gradient));
        const int64_t count = oph_count(narrow.x),
                      probes = count < MOST_PROBES ? count : MOST_PROBES;
        for (int64_t i = 0; i < probes; i++) {
            const int64_t element = i == 0 ? 0 : i * (count - 1) / (probes - 1);
            const double declared = element_float(gradient, element);
            if (!is_widened || !isinf(declared)) /* which may be too large for float16 */
                confirmed += confirm(is_widened ? &wide : &narrow, element, declared);
        }
    }
    close_pair(&narrow);
    close_pair(&wide);
    return confirmed;
}

static bool has_floats(const oph_tensor *tensor) {
    return tensor && dtype_is_float(tensor->dtype) && oph_count(tensor) > 0;
}

/* Weights are positive, so that kinks do not cancel. */
static void choose_weights(struct pair *pair, const oph_tensor *y) {
    pair->weights = tensor_new(y->dtype, y->rank, y->shape, INT64_MAX);
    tensor_randomize(pair->weights, VALUES_POSITIVE);
    for (int64_t i = 0, count = oph_count(y); i < count; i++) {
        const bool is_finite = isfinite(element_float(y, i));
        element_set_float(pair->weights, i, is_finite ? 0.5 + element_float(pair->weights, i) : 0);
        pair->has_gaps |= !is_finite;
    }
}

static int64_t compare_sides(const struct comparison *comparison) {
    const struct outcome *outcome = &comparison->narrow->outcome;
    const struct example *example = comparison->narrow->feed.example;
    int64_t confirmed = 0;
    scene_show(example);
    for (int output = 0; output < outcome->count; output++) {
        struct pair pair = {comparison->subject, .output = output,
                            .output_name = outcome->outputs[output]->name};
        const oph_tensor *y = oph_value_tensor(outcome->values[output]);
        if (!has_floats(y) ||
            oph_count(y) != oph_count(oph_value_tensor(comparison->wide->outcome.values[output])))
            continue;
        choose_weights(&pair, y);
        for (; pair.input < example->input_count; pair.input++) {
            pair.input_name = example->inputs[pair.input].name;
            if (has_floats(example->inputs[pair.input].tensor))
                confirmed += compare_pair(comparison, pair);
        }
    }
    return confirmed;
}

/* NULL if it has no input of fewer bits. */
static const struct example *widen(const struct example *example) {
    struct example *wide = NULL;
    for (int i = 0; i < example->input_count; i++) {
        const oph_tensor *tensor = example->inputs[i].tensor;
        if (!has_floats(tensor) || !dtype_is_short_float(tensor->dtype)) continue;
        if (!wide) wide = example_derive(example, "in float32");
        wide->inputs[i].tensor = convert(tensor, OPH_FLOAT32);
    }
    return wide;
}

static int64_t compare_example(const struct subject *subject, const struct example *example,
                               bool must_be_taken) {
    struct side narrow = {0}, wide = {0};
    struct comparison comparison = {subject, &narrow, &narrow, must_be_taken};
    const struct example *widened = widen(example);
    if (widened && open_side(&wide, subject, widened)) comparison.wide = &wide;
    const int64_t confirmed = open_side(&narrow, subject, example) ? compare_sides(&comparison) : 0;
    close_side(&narrow);
    close_side(&wide);
    return confirmed;
}

/* A gradient is often right for one row, or for no tail after a vector's width, and no more. */
static int64_t compare_sizes(const struct subject *subject, const struct example *example) {
    struct axis axes[MOST_AXES];
    int64_t confirmed = 0;
    for (int i = example_axes(example, axes); i-- > 0;) {
        struct example *resized = example_derive(example, "resized");
        if (example_resize(resized, axes[i], 19, subject->settings->most_elements))
            confirmed += compare_example(subject, resized, false);
    }
    return confirmed;
}

void check_gradient(const struct subject *subject) {
    if (!subject->op->gradient) {
        child_skip();
        return;
    }
    oph_error *error = oph_host_load_plugin(subject->host, "std", NULL);
    if (oph_error_code(error) == OPH_NOT_FOUND)
        child_give_up("it needs the standard ops: %s", oph_error_message(error));
    oph_error_release(error); /* the plugin under check may be a build of them */
    const double deadline = child_clock() + BUDGET_MILLISECONDS;
    const struct example *example = own_examples(subject)->accepted, *first = NULL;
    int64_t confirmed = 0;
    for (; example; example = example->next) {
        confirmed += compare_example(subject, example, true);
        if (confirmed && !first) first = example;
    }
    if (!first)
        child_give_up(
            "no input gave both a gradient and steady differences; add a sample that does");
    for (example = find_variants(subject, subject->op); example && child_clock() < deadline;
         example = example->next)
        confirmed += compare_example(subject, example, false);
    if (child_clock() < deadline) confirmed += compare_sizes(subject, first);
    child_pass("elements compared: %" PRId64, confirmed);
}
