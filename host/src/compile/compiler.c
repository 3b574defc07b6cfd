/* Running the passes. */
#include "compile/compiler.h"

static compiler_pass *const passes[] = {
    lower,
    find_handles,
    infer,
    inline_ifs,
    differentiate,
    fold,
    /* Other rewrites go here, where constants are known and no device is chosen. */
    assign_devices,
    finish,
};

enum { WORK_LIMIT = 16 * NODE_LIMIT };

oph_error *compiler_spend(struct compiler *compiler, int64_t work) {
    compiler->work += work;
    if (compiler->work <= WORK_LIMIT) return NULL;
    return error_new(OPH_LIMIT_EXCEEDED,
                     "with its functions and gradients expanded, the graph is past the limit of %d "
                     "names, arguments and attributes to check",
                     WORK_LIMIT);
}

static oph_error *compile(struct compiler *compiler, const oph_session_options *options) {
    struct program *program = compiler->program;
    NEED(arena_retain(&program->arena, &program->graph->owner));
    const char *device = !options ? NULL : options->device ? options->device : "";
    TRY(graph_error(program->graph,
                    survey_run(&compiler->survey, &compiler->arena, program, device)));
    evaluator_allow(&compiler->evaluator, options, compiler->survey.node_count,
                    compiler->survey.data_bytes);
    for (size_t i = 0; i < sizeof passes / sizeof *passes; i++) {
        struct arena scratch = {.host = program->arena.host};
        oph_error *error = passes[i](compiler, &scratch);
        arena_free(&scratch);
        TRY(error);
    }
    return NULL;
}

oph_error *program_create(oph_graph *graph, const oph_session_options *options,
                          struct program **out_program) {
    graph->frozen = true;
    oph_host *host = graph->arena.host;
    struct program *program = host_allocate(host, sizeof *program);
    NEED(program);
    *program = (struct program){.arena.host = host, .graph = graph, .block_count = 1};
    struct compiler compiler = {
        .program = program, .arena.host = host, .workspace = WORKSPACE(host)};
    evaluator_init(&compiler.evaluator, program);
    oph_error *error = compile(&compiler, options);
    evaluator_free(&compiler.evaluator);
    workspace_free(compiler.workspace);
    arena_free(&compiler.arena);
    if (error)
        program_free(program);
    else
        *out_program = program;
    return error;
}
