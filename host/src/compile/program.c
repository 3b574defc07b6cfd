/* The life of a program. It is lowered again whenever an input turns out to be a handle. */
#include "compile/program.h"

#include "base/suggestion.h"
#include "compile/lowering.h"

enum { FIRST_FOLD_ALLOWANCE = 64 << 20, WORK_LIMIT = 16 * NODE_LIMIT };

oph_error *program_too_large(void) {
    return error_new(OPH_LIMIT_EXCEEDED,
                     "with its functions and gradients expanded, the graph is past the limit of %d "
                     "nodes or %d levels",
                     NODE_LIMIT, NESTING_LIMIT);
}

oph_error *lowering_spend(struct lowering *lowering, int64_t work) {
    lowering->work += work;
    return lowering->work > WORK_LIMIT ? program_too_large() : NULL;
}

oph_error *graph_error(const oph_graph *graph, oph_error *error) {
    return error && graph->source ? error_prefix(error, "%s: ", graph->source) : error;
}

static oph_error *lower_until_settled(struct survey *survey, oph_graph *graph,
                                      struct program **out_program) {
    const char **handle_inputs = ARENA_NEW(&survey->arena, const char *, graph->inputs.count);
    NEED(handle_inputs);
    /* Each pass can follow a handle back through one more If or loop. */
    for (int pass = 0; pass <= NESTING_LIMIT; pass++) {
        struct lowering lowering = {
            .survey = survey,
            .workspace = WORKSPACE(graph->arena.host),
            .fold_allowance = FIRST_FOLD_ALLOWANCE,
            .handle_inputs = handle_inputs,
        };
        oph_error *error = lower_model(&lowering, graph);
        workspace_free(lowering.workspace);
        if (!error && !lowering.found_handle) {
            *out_program = lowering.program;
            return NULL;
        }
        program_free(lowering.program);
        if (!lowering.found_handle || oph_error_code(error) == OPH_OUT_OF_MEMORY) return error;
        oph_error_release(error);
    }
    return graph_error(
        graph,
        error_new(
            OPH_LIMIT_EXCEEDED,
            "handles that are fed pass through a longer chain of choices than the limit of %d",
            NESTING_LIMIT));
}

oph_error *program_create(oph_graph *graph, const char *device, struct program **out_program) {
    graph->frozen = true;
    struct survey survey = {0};
    oph_error *error = graph_error(graph, survey_run(&survey, graph, device));
    if (!error) error = lower_until_settled(&survey, graph, out_program);
    arena_free(&survey.arena);
    return error;
}

void program_free(struct program *program) {
    if (!program) return;
    arena_free(&program->arena);
    host_free(program);
}

oph_error *program_find(const struct program *program, const char *name,
                        struct variable **out_variable) {
    if ((*out_variable = name ? map_get(&program->names, name) : NULL)) return NULL;
    struct suggestion suggestion = {.wanted = name ? name : ""};
    for (int64_t i = 0; i < program->names.count; i++)
        suggestion_offer(&suggestion, program->names.entries[i].key);
    return graph_error(program->graph,
                       error_new(OPH_NOT_FOUND, "no value \"%s\"%s", suggestion.wanted,
                                 suggestion_text(&suggestion, TEXT(128))));
}
