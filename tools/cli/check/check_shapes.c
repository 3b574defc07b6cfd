/* Checks that inference is right however little it knows, and that unusual sizes do no harm. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "checks.h"
#include "child.h"

/* ---- Inference ---- */

static const char *const declarations[DECLARATION_COUNT] = {
    [DECLARE_SHAPES] = "with known shapes",
    [DECLARE_NAMED_DIMENSIONS] = "with named dimensions",
    [DECLARE_RANKS] = "with unknown dimensions",
    [DECLARE_DTYPES] = "with unknown ranks",
    [DECLARE_NOTHING] = "with unknown types",
};

static bool dimension_fits(const oph_type *type, int32_t axis, int64_t size) {
    if (oph_dim_is_known(type->dims[axis])) return type->dims[axis] == size;
    const char *name = type->dim_names ? type->dim_names[axis] : NULL;
    if (!name || name[0] != 'n') return true;
    char *end = NULL;
    int64_t named = strtoll(name + 1, &end, 10);
    return end == name + 1 || *end || named == size;
}

static bool type_fits(const oph_type *type, const oph_tensor *tensor) {
    if (type->dtype != OPH_DTYPE_UNKNOWN && type->dtype != tensor->dtype) return false;
    if (type->rank == OPH_RANK_UNKNOWN) return true;
    bool fits = type->rank == tensor->rank;
    for (int32_t axis = 0; fits && axis < type->rank; axis++)
        fits = dimension_fits(type, axis, tensor->shape[axis]);
    return fits;
}

static void require_inferred(const struct trial *trial, const struct outcome *outcome) {
    const oph_graph_info *graph = oph_session_describe(trial->session);
    for (int i = 0; i < outcome->count; i++) {
        const oph_tensor *tensor = oph_value_tensor(outcome->values[i]);
        if (type_fits(graph->outputs[i]->type, tensor)) continue;
        char inferred[256], actual[256];
        oph_type_format(graph->outputs[i]->type, inferred, sizeof inferred);
        oph_tensor_format(tensor, actual, sizeof actual);
        child_fail("shape disagrees with inference: %s, \"%s\" is inferred as %s, but is %s",
                   declarations[trial->options.declaration], outcome->outputs[i]->name, inferred,
                   actual);
    }
}

static void try_declaration(const struct subject *subject, oph_host *host,
                            const struct example *example, struct trial_options options) {
    struct trial trial;
    struct outcome outcome;
    oph_error *error = trial_open(&trial, subject, host, example, options);
    if (!error) error = trial_run_example(&trial, host, example, &outcome);
    if (!op_is_pure(example->op))
        require_success(example, error, declarations[options.declaration]);
    if (error)
        child_fail("shape disagrees with inference: a run that worked fails %s%s: %s",
                   declarations[options.declaration], options.constants ? " and constants" : "",
                   oph_error_message(error));
    require_inferred(&trial, &outcome);
    outcome_clear(&outcome);
    trial_close(&trial);
}

void check_inference(const struct subject *subject) {
    oph_host *host = subject_open_host(subject);
    for (const struct example *example = NULL; (example = next_main_example(subject, example));)
        for (int constants = 0; constants <= (example->input_count > 1); constants++)
            for (enum declaration known = 0; known < DECLARATION_COUNT; known++)
                try_declaration(subject, host, example,
                                (struct trial_options){known, .constants = constants});
    close_host(host);
    child_pass("%s", "");
}

/* ---- Sizes ---- */

enum size_kind { SIZE_EMPTY, SIZE_SCALAR, SIZE_ODD, SIZE_KIND_COUNT };

static const char *const size_kinds[SIZE_KIND_COUNT] = {"empty", "scalar", "odd-sized"};

enum { SAME_RANK = -1 };

/* The odd sizes leave a tail after any vector width. */
static const struct unusual_shape {
    enum size_kind kind;
    int rank;
    int64_t sizes[RECIPE_SIZES];
} unusual_shapes[] = {
    {SIZE_EMPTY, SAME_RANK, {0, 3, 2, 2}}, {SIZE_EMPTY, SAME_RANK, {3, 0, 2, 2}},
    {SIZE_EMPTY, SAME_RANK, {2, 3, 0, 0}}, {SIZE_EMPTY, 1, {0, 0, 0, 0}},
    {SIZE_SCALAR, 0, {1, 1, 1, 1}},        {SIZE_ODD, SAME_RANK, {1, 1, 1, 1}},
    {SIZE_ODD, 1, {67, 3, 1, 1}},          {SIZE_ODD, 3, {1, 7, 3, 3}},
    {SIZE_ODD, 5, {3, 1, 2, 3}},           {SIZE_ODD, SAME_RANK, {7, 19, 3, 5}},
};

struct size_search {
    const struct subject *subject;
    oph_host *host;
    const struct example *base;
    struct trial reused; /* one session that sees every size, as a server's would */
    int tried[SIZE_KIND_COUNT], accepted[SIZE_KIND_COUNT];
};

static void try_size(struct size_search *search, enum size_kind kind, struct example *example) {
    if (!example) return;
    example->origin = child_text("%s, %s", example->origin, size_kinds[kind]);
    search->tried[kind]++;
    if (is_refusal(example, check_written(search->subject, search->host, example))) return;
    search->accepted[kind]++;
    require_success(example, trial_run_example(&search->reused, search->host, example, NULL),
                    "in a session that has run on other shapes");
}

static void try_recipe_sizes(struct size_search *search, bool all) {
    size_t count = sizeof unusual_shapes / sizeof *unusual_shapes;
    for (size_t i = all ? 0 : count - 1; i < count; i++) {
        struct recipe recipe = search->base->recipe;
        if (unusual_shapes[i].rank != SAME_RANK) recipe.rank = unusual_shapes[i].rank;
        memcpy(recipe.sizes, unusual_shapes[i].sizes, sizeof recipe.sizes);
        try_size(search, unusual_shapes[i].kind, example_from_recipe(search->subject, &recipe));
    }
    struct recipe recipe = search->base->recipe;
    recipe.wide_integers = true;
    const struct example *wide = all ? example_from_recipe(search->subject, &recipe) : NULL;
    if (wide) is_refusal(wide, check_written(search->subject, search->host, wide));
}

/* Changes each dimension of the sample's first tensor in turn. */
static void try_sample_sizes(struct size_search *search) {
    const struct example *sample = search->base;
    const oph_tensor *first = NULL;
    for (int i = 0; !first && i < sample->input_count; i++) first = sample->inputs[i].tensor;
    for (int32_t axis = 0; first && axis < first->rank; axis++) {
        int64_t size = first->shape[axis];
        bool seen = false;
        for (int32_t earlier = 0; earlier < axis; earlier++) seen |= first->shape[earlier] == size;
        if (seen) continue;
        try_size(search, SIZE_EMPTY, example_resize(sample, size, 0));
        try_size(search, SIZE_ODD, example_resize(sample, size, 1));
        try_size(search, SIZE_ODD, example_resize(sample, size, (size + 4) | 1));
    }
}

void check_sizes(const struct subject *subject) {
    struct size_search search = {subject, subject_open_host(subject), .base = NULL};
    for (search.base = subject->accepted; search.base; search.base = search.base->next) {
        struct trial_options options = {.declaration = DECLARE_DTYPES};
        oph_error *error = trial_open(&search.reused, subject, search.host, search.base, options);
        if (!error) error = trial_run_example(&search.reused, search.host, search.base, NULL);
        require_success(search.base, error, declarations[options.declaration]);
        if (search.base->is_sample)
            try_sample_sizes(&search);
        else if (search.base->input_count)
            try_recipe_sizes(&search, search.base == first_made_up(subject));
        trial_close(&search.reused);
    }
    close_host(search.host);
    const char *refused = "";
    for (int kind = 0; kind < SIZE_KIND_COUNT; kind++)
        if (search.tried[kind] && !search.accepted[kind])
            refused = child_text("%s%s%s", refused, refused[0] ? ", " : "", size_kinds[kind]);
    child_pass("%s%s", refused[0] ? "refused with a message: " : "", refused);
}
