/* Running the passes. */
#include "compile/compiler.h"

static compiler_pass *const passes[] = {
    lower, find_handles, infer,          expand, inline_ifs,   differentiate,
    fold,  rewrite,      assign_devices, finish, find_mutable,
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

static oph_error *run_passes(struct compiler *compiler, bool is_lowered) {
    for (size_t i = is_lowered; i < sizeof passes / sizeof *passes; i++) {
        struct arena scratch = {.host = compiler->arena.host};
        oph_error *error = passes[i](compiler, &scratch);
        arena_free(&scratch);
        TRY(error);
    }
    return NULL;
}

static oph_error *start(struct compiler *compiler, oph_graph *graph, struct workspace *workspace) {
    oph_host *host = graph->arena.host;
    struct program *program = host_allocate(host, sizeof *program);
    NEED(program);
    *program = (struct program){.arena.host = host, .graph = graph, .block_count = 1};
    *compiler = (struct compiler){.program = program, .arena.host = host, .workspace = workspace};
    compiler->capturer = (struct capturer){.program = program, .scratch = &compiler->arena};
    evaluator_init(&compiler->evaluator, program);
    return NULL;
}

/* Passes `error` on, and keeps the program only if there is none. */
static oph_error *end(struct compiler *compiler, oph_error *error, struct program **out_program) {
    evaluator_free(&compiler->evaluator);
    workspace_free(compiler->workspace);
    arena_free(&compiler->arena);
    if (error)
        program_free(compiler->program);
    else
        *out_program = compiler->program;
    return error;
}

static oph_error *compile_model(struct compiler *compiler, const oph_session_options *options) {
    struct program *program = compiler->program;
    NEED(arena_retain(&program->arena, &program->graph->owner));
    program->flags = options ? options->flags : 0;
    const char *device = !options ? NULL : options->device ? options->device : "";
    TRY(graph_error(program->graph,
                    survey_run(&compiler->survey, &compiler->arena, program, device)));
    evaluator_allow(&compiler->evaluator, options, compiler->survey.node_count,
                    compiler->survey.data_bytes);
    return run_passes(compiler, false);
}

oph_error *program_create(oph_graph *graph, const oph_session_options *options,
                          struct program **out_program) {
    graph->frozen = true;
    struct compiler compiler;
    struct workspace *workspace = WORKSPACE(graph->arena.host);
    TRY(start(&compiler, graph, workspace));
    return end(&compiler, compile_model(&compiler, options), out_program);
}

static oph_error *compile_call(struct compiler *compiler, const struct program *outer,
                               const struct operation *deferred, const oph_call *call) {
    struct program *program = compiler->program;
    struct block *block = &program->block;
    program->flags = outer->flags;
    compiler->survey = (struct survey){.arena = &compiler->arena,
                                       .program = program,
                                       .catalog = outer->catalog,
                                       .has_definition = true,
                                       .finds_devices = true};
    evaluator_allow(&compiler->evaluator, NULL, 1, 0);
    struct operation *operation = NULL;
    TRY(block_add_operation(program, block, OPERATION_OP, &deferred->site, &operation));
    for (int64_t i = 0; i < call->input_count; i++) {
        if (!call->inputs[i]) continue;
        oph_type type = type_of(call->inputs[i]);
        NEED(operation->inputs[i] = block_add_input(program, block, deferred->inputs[i]->name));
        TRY(variable_set_type(program, operation->inputs[i], &type));
    }
    for (int64_t i = 0; i < call->output_count; i++) {
        if (!call->outputs[i]) continue;
        TRY(operation_add_output(program, block, operation, i, deferred->outputs[i]->name));
        NEED(LIST_APPEND(&program->arena, &block->outputs, operation->outputs[i]));
    }
    return run_passes(compiler, true);
}

oph_error *program_create_for_call(const struct program *outer, const struct operation *operation,
                                   const oph_call *call, struct program **out_program) {
    struct compiler compiler;
    struct workspace *workspace = WORKSPACE(outer->arena.host);
    TRY(start(&compiler, outer->graph, workspace));
    return end(&compiler, compile_call(&compiler, outer, operation, call), out_program);
}
