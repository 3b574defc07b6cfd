/* Checks that an op's kernel on each kind of device gives what the CPU's does. */
#include <string.h>

#include "checks.h"
#include "child.h"
#include "keep.h"

/* Of the largest float in a tensor. It allows two roundings of a float16. */
#define DEVICE_TOLERANCE 0.002

enum { MOST_KINDS = 8 };

struct comparison {
    const struct subject *subject;
    const char *device;
    int count; /* of the examples that both have run */
};

static int find_kinds(const struct subject *subject, const char *out_kinds[MOST_KINDS]) {
    int count = 0;
    for (int i = 0; i < subject->settings->plugin_count; i++) {
        const oph_library_info *library = subject->libraries[i];
        for (int64_t j = 0; j < library->kernel_count && count < MOST_KINDS; j++) {
            const oph_kernel *kernel = library->kernels[j];
            bool is_new = strcmp(kernel->device, "cpu") != 0;
            for (int k = 0; k < count; k++) is_new &= strcmp(kernel->device, out_kinds[k]) != 0;
            if (is_new && kernel_serves(kernel, subject->op)) out_kinds[count++] = kernel->device;
        }
    }
    return count;
}

/* A device's kernels may be for other types, which shows when the node is placed. */
static void compare_on_device(struct comparison *comparison, const struct example *example,
                              const struct outcome *on_cpu) {
    const struct trial_options options = {.device = comparison->device};
    struct trial trial;
    struct outcome on_device = {.count = 0};
    oph_error *error = trial_open(&trial, comparison->subject, example, options);
    if (oph_error_code(error) == OPH_UNSUPPORTED) {
        oph_error_release(error);
    } else {
        if (!error) error = trial_run_example(&trial, example, &on_device);
        require_success(example, error, keep_text("on %s", options.device));
        if (op_is_pure(example->op))
            outcome_require_same(on_cpu, &on_device, DEVICE_TOLERANCE,
                                 keep_text("between cpu and %s", options.device));
        comparison->count++;
    }
    trial_close(&trial);
    outcome_clear(&on_device);
}

static void compare_example(struct comparison *comparison, const struct example *example) {
    if (example->obstacle) return;
    struct outcome on_cpu;
    oph_error *error = trial_once(comparison->subject, example, (struct trial_options){0}, &on_cpu);
    if (!is_refusal(example, error)) compare_on_device(comparison, example, &on_cpu);
    outcome_clear(&on_cpu);
}

/* Also on no elements, and on more than one block of threads takes, with a tail. */
static void compare_examples(struct comparison *comparison) {
    static const int64_t sizes[][RECIPE_SIZES] = {{0, 2, 1, 1}, {1031, 2, 1, 1}};
    for (const struct example *example = own_examples(comparison->subject)->accepted; example;
         example = example->next) {
        const int before = comparison->count;
        compare_example(comparison, example);
        if (example->is_sample || comparison->count == before) continue;
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
            struct recipe recipe = example->recipe;
            memcpy(recipe.sizes, sizes[i], sizeof recipe.sizes);
            compare_example(comparison,
                            example_from_recipe(comparison->subject,
                                                own_examples(comparison->subject), &recipe));
        }
    }
}

void check_devices(const struct subject *subject) {
    const char *kinds[MOST_KINDS], *compared = "", *obstacle = NULL;
    const int count = find_kinds(subject, kinds);
    if (count == 0) {
        child_skip();
        return;
    }
    for (int i = 0; i < count; i++) {
        struct comparison comparison = {subject, keep_text("%s:0", kinds[i]), 0};
        child_phase("looking for a device");
        oph_error *error = oph_host_find_device(subject->host, comparison.device, NULL, NULL);
        if (!error) compare_examples(&comparison);
        if (comparison.count)
            compared = keep_text("%s%s%s: %d", compared, *compared ? ", " : "", comparison.device,
                                 comparison.count);
        else if (error)
            obstacle = keep_text("%s", oph_error_message(error));
        else
            obstacle = keep_text("no input had a type that %s takes; add a sample", kinds[i]);
        oph_error_release(error);
    }
    if (obstacle) child_give_up("%s", obstacle);
    child_pass("examples on %s", compared);
}
