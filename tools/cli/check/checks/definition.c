/* Compares an op's kernel with its definition, and with each of its spellings. */
#include <math.h>

#include "checks.h"
#include "child.h"
#include "common/elements.h"
#include "keep.h"
#include "monitor/twins.h"
#include "probe.h"
#include "scene.h"

enum { BUDGET_MILLISECONDS = 1500, NUDGES = 6, MOST_ELEMENTS_COMPARED = 1 << 15, THREADS = 4 };

struct comparison {
    const struct subject *subject;
    struct twin twin;
    double deadline;
    int count;           /* of the examples that both have run */
    const char *refusal; /* the twin's first */
};

/* ---- How close is close ---- */

/* The fewest bits of fraction among the floats that go in and come out. A float64 op may well
 * compute in float32. */
static int precision_of(const struct example *example, oph_dtype output) {
    int bits = dtype_traits(OPH_FLOAT32).fraction_bits;
    for (int i = -1; i < example->input_count; i++) {
        const oph_tensor *input = i < 0 ? NULL : example->inputs[i].tensor;
        const oph_dtype dtype = input ? input->dtype : output;
        if (dtype_is_float(dtype) && dtype_traits(dtype).fraction_bits < bits)
            bits = dtype_traits(dtype).fraction_bits;
    }
    return bits;
}

static void scale_floats(struct example *example, double factor, double jitter) {
    for (int i = 0; i < example->input_count; i++) {
        if (!example->inputs[i].tensor || !dtype_is_float(example->inputs[i].tensor->dtype))
            continue;
        const oph_tensor *tensor = example_edit(example, i);
        for (int64_t j = 0, count = oph_count(tensor); j < count; j++)
            element_set_float(tensor, j,
                              element_float(tensor, j) * factor *
                                  (random_chance(50) ? 1 + jitter : 1 - jitter));
    }
}

static oph_error *run_twin(const struct comparison *comparison, const struct example *example,
                           struct outcome *outcome) {
    return trial_once(comparison->subject, example,
                      (struct trial_options){.domain = comparison->twin.domain}, outcome);
}

/* Adds to each margin what the definition's result moves by when its inputs move in their last
 * bits. Where sums cancel or a function is steep, a sound kernel may be off by as much. */
static void allow_for_conditioning(const struct comparison *comparison,
                                   const struct example *example, int output,
                                   const oph_tensor *expected, double *margins) {
    const double jitter = fmax(ldexp(1, -precision_of(example, expected->dtype)), 0x1p-20);
    for (int round = 0; round < NUDGES; round++) {
        struct example *nudged = example_derive(example, "nudged");
        struct outcome outcome;
        scale_floats(nudged, 1, jitter);
        oph_error_release(run_twin(comparison, nudged, &outcome));
        const oph_tensor *moved = outcome.count ? oph_value_tensor(outcome.values[output]) : NULL;
        for (int64_t i = 0;
             moved && oph_count(moved) == oph_count(expected) && i < oph_count(moved); i++) {
            const double change = fabs(element_float(moved, i) - element_float(expected, i));
            margins[i] += isnan(change) ? INFINITY : change;
        }
        outcome_clear(&outcome);
    }
    scene_show(example);
}

/* A definition rounds after each node, and may overflow where a kernel need not. */
static double *find_margins(const struct example *example, const oph_tensor *expected) {
    const int bits = precision_of(example, expected->dtype);
    const bool is_short = bits < dtype_traits(OPH_FLOAT32).fraction_bits;
    const double part = is_short ? ldexp(4, -bits) : 1e-4;
    const double floor = 1e-6 + largest_finite(expected) * part / (is_short ? 4 : 10);
    double *margins = keep((size_t)oph_count(expected) * sizeof *margins);
    for (int64_t i = 0; i < oph_count(expected); i++) {
        const double size = fabs(element_float(expected, i));
        margins[i] = isfinite(size) ? floor + part * size : INFINITY;
    }
    return margins;
}

static void require_agreement(const struct comparison *comparison, const struct example *example,
                              const struct outcome *kernel, const struct outcome *twin) {
    const char *link = keep_text("but %s gives", comparison->twin.title);
    for (int i = 0; i < kernel->count; i++) {
        const oph_tensor *actual = oph_value_tensor(kernel->values[i]);
        const oph_tensor *expected = oph_value_tensor(twin->values[i]);
        if (actual->dtype == OPH_HANDLE) continue;
        const char *name = kernel->outputs[i]->name;
        double *margins = dtype_is_float(expected->dtype) ? find_margins(example, expected) : NULL;
        if (margins && difference_beyond(name, actual, expected, margins, link))
            allow_for_conditioning(comparison, example, i, expected, margins);
        const char *words = difference_beyond(name, actual, expected, margins, link);
        if (words) child_fail("wrong result: %s", words);
    }
}

/* ---- Examples ---- */

/* Says whether the two were compared. */
static bool compare(struct comparison *comparison, const struct example *example, int64_t threads) {
    if (example->obstacle || child_clock() > comparison->deadline) return false;
    struct outcome kernel = {.count = 0}, twin;
    oph_error *error = run_twin(comparison, example, &twin);
    require_no_fault(error);
    if (error && !comparison->refusal)
        comparison->refusal = keep_text("%s", oph_error_message(error));
    const bool is_compared =
        !error &&
        !is_refusal(example, trial_once(comparison->subject, example,
                                        (struct trial_options){.threads = threads}, &kernel));
    oph_error_release(error);
    if (is_compared) require_agreement(comparison, example, &kernel, &twin);
    comparison->count += is_compared;
    outcome_clear(&kernel);
    outcome_clear(&twin);
    return is_compared;
}

/* Small numbers show a misplaced epsilon, and large ones an overflow. */
static void compare_scaled(struct comparison *comparison, const struct example *base) {
    static const double factors[] = {0.003, 60};
    if (precision_of(base, OPH_FLOAT32) < dtype_traits(OPH_FLOAT32).fraction_bits) return;
    for (size_t i = 0; i < sizeof factors / sizeof *factors; i++) {
        struct example *example = example_derive(base, keep_text("times %g", factors[i]));
        scale_floats(example, factors[i], 0);
        compare(comparison, example, 1);
    }
}

static void compare_resized(struct comparison *comparison, const struct example *base,
                            int64_t size) {
    struct axis axes[MOST_AXES];
    const int64_t most = comparison->subject->settings->most_elements;
    for (int i = 0, count = example_axes(base, axes); i < count; i++) {
        struct example *example = example_derive(base, "resized");
        if (!axes[i].is_alone &&
            example_resize(example, axes[i], size,
                           most < MOST_ELEMENTS_COMPARED ? most : MOST_ELEMENTS_COMPARED) &&
            compare(comparison, example, size > 1000 ? THREADS : 1) && size == 67)
            compare_scaled(comparison, example);
    }
}

static void compare_twin(struct comparison *comparison) {
    static const int64_t sizes[] = {67, 1, 16, 1031, 0, 5, 259, 4099};
    const struct subject *subject = comparison->subject;
    const struct example *const lists[] = {own_examples(subject)->accepted,
                                           find_variants(subject, subject->op)};
    enum { MOST_BASES = 32 };
    const struct example *bases[MOST_BASES];
    int count = 0;
    for (int i = 0; i < 2; i++)
        for (const struct example *example = lists[i]; example; example = example->next)
            if (compare(comparison, example, 1) && count < MOST_BASES) bases[count++] = example;
    for (int i = 0; i < count; i++) compare_scaled(comparison, bases[i]);
    for (size_t size = 0; size < sizeof sizes / sizeof *sizes; size++)
        for (int i = 0; i < count && child_clock() < comparison->deadline; i++)
            compare_resized(comparison, bases[i], sizes[size]);
}

void check_definition(const struct subject *subject) {
    const int twin_count = op_is_pure(subject->op) ? twins_count(subject->op) : 0;
    if (twin_count == 0) {
        child_skip();
        return;
    }
    int compared = 0, unmet = 0;
    const char *refusal = NULL;
    for (int i = 0; i < twin_count; i++) {
        struct comparison comparison = {subject, twins_get(subject->op, i),
                                        .deadline = child_clock() +
                                                    (double)BUDGET_MILLISECONDS / twin_count};
        compare_twin(&comparison);
        if (!comparison.count && !comparison.twin.is_spelling)
            child_fail("its definition runs on none of the inputs that its kernel takes: %s",
                       comparison.refusal ? comparison.refusal : "there was no time");
        compared += comparison.count;
        unmet += !comparison.count;
        if (!comparison.count) refusal = comparison.refusal;
    }
    if (!compared) child_give_up("no example fits a spelling (%s); add a sample", refusal);
    child_pass("examples compared: %d%s", compared,
               unmet ? keep_text("; spellings that no example fits: %d", unmet) : "");
}
