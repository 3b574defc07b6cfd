/* Checks that inference is right however little it knows. */
#include <stdlib.h>

#include "checks.h"
#include "child.h"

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

static void try_declaration(const struct subject *subject, const struct example *example,
                            struct trial_options options) {
    struct trial trial;
    struct outcome outcome;
    oph_error *error = trial_open(&trial, subject, example, options);
    if (!error) error = trial_run_example(&trial, example, &outcome);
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
    for (const struct example *example = NULL;
         (example = next_main_example(own_examples(subject), example));)
        for (int has_constants = 0; has_constants <= (example->input_count > 1); has_constants++)
            for (enum declaration known = 0; known < DECLARATION_COUNT; known++)
                try_declaration(subject, example,
                                (struct trial_options){known, .constants = has_constants
                                                                               ? CONSTANTS_BUT_FIRST
                                                                               : NO_CONSTANTS});
    child_pass("%s", "");
}
