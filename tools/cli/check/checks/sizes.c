/* Checks that sizes do no harm: none, one, those beside a vector's or a buffer's, and large ones.
 */
#include <inttypes.h>
#include <string.h>

#include "checks.h"
#include "child.h"
#include "keep.h"
#include "monitor/callback.h"
#include "probe.h"

enum {
    BUDGET_MILLISECONDS = 1200,
    QUICK_MILLISECONDS = 200, /* for one probe */
    MOST_USUAL = 1 << 18,     /* elements, unless the user gives a limit */
    MOST_IN_ALL_AXES = 1 << 14,
    LARGEST_USUAL = 70001,   /* beyond 16 bits, and enough for most ops to use their threads */
    STACK_FILLING = 3000017, /* so many floats do not fit on the stack */
    NOTABLE_STACK_KIB = 64,
    WATCHED_LOOPS = 4,
};

struct sizing {
    const struct subject *subject;
    const struct example *base;
    struct axis axis;
    unsigned flags;
    int64_t most_elements;
    int64_t last_size, largest;
    double last_cost; /* in milliseconds */
};

static int64_t at_most(const struct sizing *sizing, int64_t elements) {
    const int64_t most = sizing->subject->settings->most_elements;
    return most < elements ? most : elements;
}

/* Work may grow with the square of a size, or worse. */
static bool stays_quick(const struct sizing *sizing, int64_t size) {
    const double ratio = sizing->last_size ? (double)size / (double)sizing->last_size : 1;
    return ratio <= 1 || sizing->last_cost * ratio * ratio < QUICK_MILLISECONDS;
}

static enum reply try_size(void *context, int64_t size) {
    struct sizing *sizing = context;
    const bool is_quick = stays_quick(sizing, size);
    if (!is_quick && !sizing->subject->settings->has_most_elements) return REPLY_TOO_COSTLY;
    const void *mark = keep_mark();
    struct example *example = example_derive(sizing->base, size ? "resized" : "empty");
    if (!example_resize(example, sizing->axis, size, sizing->most_elements)) example = NULL;
    if (!is_quick)
        child_excuse("a large input kept it busy, so the rest were not tried", INT32_MAX);
    const double start = child_clock();
    const enum reply reply = probe_and_drop(sizing->subject, example, sizing->flags, mark);
    child_excuse(NULL, 0);
    if (reply != REPLY_ACCEPTED) return reply;
    sizing->last_cost = child_clock() - start;
    sizing->last_size = size;
    if (size > sizing->largest) sizing->largest = size;
    return reply;
}

/* ---- Small sizes ---- */

static void try_each_axis(struct sizing *sizing, const struct example *base, bool is_thorough) {
    struct axis axes[MOST_AXES];
    sizing->base = base;
    for (int i = 0, count = example_axes(base, axes); i < count; i++) {
        sizing->axis = axes[i];
        sizing->last_size = 0;
        if (is_thorough && !axes[i].is_alone)
            CLIMB(try_size, sizing, 0, 1, 2, 5, 8, 16, 19, 33, 64, 67, 131);
        else if (is_thorough || i == count - 1)
            CLIMB(try_size, sizing, 0, 1, 19);
    }
}

/* A kernel that works in tiles has a tail in each of their dimensions. */
static void try_all_axes(struct sizing *sizing, const struct example *base, int64_t size) {
    struct axis axes[MOST_AXES];
    const void *mark = keep_mark();
    struct example *example = example_derive(base, "resized");
    const int count = example_axes(base, axes);
    for (int i = 0; i < count; i++)
        if (!axes[i].is_alone)
            example_resize(example, axes[i], size + 2 * (int64_t)(count - i),
                           at_most(sizing, MOST_IN_ALL_AXES));
    probe_and_drop(sizing->subject, count > 1 ? example : NULL, sizing->flags, mark);
}

static void try_ranks(const struct subject *subject, const struct example *base) {
    static const struct shape {
        const char *name;
        int rank;
        int64_t sizes[RECIPE_SIZES];
    } shapes[] = {{"scalar", 0, {1, 1, 1, 1}},     {"empty", 1, {0, 0, 0, 0}},
                  {"odd-sized", 1, {67, 3, 1, 1}}, {"odd-sized", 3, {1, 7, 3, 3}},
                  {"odd-sized", 5, {3, 1, 2, 3}},  {"of a high rank", 9, {2, 3, 1, 1}}};
    for (size_t i = 0; base->input_count && i < sizeof shapes / sizeof *shapes; i++) {
        const void *mark = keep_mark();
        struct recipe recipe = base->recipe;
        recipe.rank = shapes[i].rank;
        memcpy(recipe.sizes, shapes[i].sizes, sizeof recipe.sizes);
        const struct example *example =
            example_from_recipe(subject, own_examples(subject), &recipe);
        probe_and_drop(subject, example_derive(example, shapes[i].name), 0, mark);
    }
}

/* ---- Large sizes ---- */

/* The base, with every other axis as small as the op lets it be. */
static const struct example *make_thin(const struct subject *subject, const struct example *base,
                                       const struct axis *axes, int count, int kept) {
    for (int i = 0; i < count; i++) {
        if (i == kept || axes[i].is_alone || example_size(base, axes[i]) <= 2) continue;
        struct example *thinner = example_derive(base, NULL);
        if (example_resize(thinner, axes[i], 2, MOST_ELEMENTS) &&
            !is_refusal(thinner, trial_once(subject, thinner, (struct trial_options){0}, NULL)))
            base = thinner;
    }
    return base;
}

static void grow_axis(struct sizing *sizing) {
    const int64_t stack_before = process_status("VmStk:");
    sizing->last_size = 0;
    CLIMB(try_size, sizing, 131, 263, 1031, 4099, 16411, LARGEST_USUAL);
    const bool uses_stack = process_status("VmStk:") - stack_before >= NOTABLE_STACK_KIB;
    const int64_t usual = sizing->most_elements;
    sizing->most_elements = sizing->subject->settings->most_elements;
    for (int64_t size = 4 * LARGEST_USUAL + 1; sizing->last_size > size / 5; size = 4 * size + 1)
        if (!sizing->subject->settings->has_most_elements || try_size(sizing, size)) break;
    if (uses_stack && sizing->last_size == LARGEST_USUAL &&
        sizing->last_cost < QUICK_MILLISECONDS / 4.0) {
        sizing->last_size = 0;
        probe_set_budget(0);
        expect_large_numbers(true);
        try_size(sizing, STACK_FILLING);
        expect_large_numbers(false);
    }
    sizing->most_elements = usual;
}

static void grow_each_axis(struct sizing *sizing, const struct example *base) {
    struct axis axes[MOST_AXES];
    for (int i = 0, count = example_axes(base, axes); i < count; i++) {
        if (axes[i].is_alone) continue;
        probe_set_budget(
            sizing->subject->settings->has_most_elements ? 0 : BUDGET_MILLISECONDS / count);
        sizing->base = make_thin(sizing->subject, base, axes, count, i);
        sizing->axis = axes[i];
        grow_axis(sizing);
    }
}

void check_sizes(const struct subject *subject) {
    const struct examples *examples = own_examples(subject);
    const struct example *made_up = first_made_up(examples), *example = NULL;
    const struct example *variants = find_variants(subject, subject->op);
    struct sizing sizing = {subject, .flags = PROBE_PREPARED};
    sizing.most_elements =
        at_most(&sizing, subject->settings->has_most_elements ? INT64_MAX : MOST_USUAL);
    probe_set_budget(BUDGET_MILLISECONDS);
    if (made_up) try_ranks(subject, made_up);
    const struct example *chief = examples->filled ? examples->filled
                                  : made_up        ? made_up
                                                   : examples->accepted;
    for (example = examples->accepted; example; example = example->next)
        try_each_axis(&sizing, example, example == examples->accepted || example == chief);
    for (example = variants; example; example = example->next)
        try_each_axis(&sizing, example, false);
    sizing.flags |= PROBE_THREADS;
    tasks_watch(WATCHED_LOOPS);
    try_all_axes(&sizing, chief, 5);
    try_all_axes(&sizing, chief, 65);
    grow_each_axis(&sizing, chief);
    tasks_watch(0);
    if (sizing.largest)
        child_pass("up to %" PRId64, sizing.largest);
    else
        child_pass("%s", "");
}
