/* The rewrite pass: finding the nodes that an op can stand for. Each pattern is tried once a round
 * at each node that has its last op, so the cost is in proportion to the graph. */
#include "compile/rewrite/rewriter.h"

/* A pattern may name the op of another, and so on, to this depth. */
enum { ROUND_LIMIT = 4 };

/* ---- The program as a full run sees it ---- */

bool variable_is_checked(const struct program *program, const struct variable *variable) {
    for (const struct declared_type *each = variable->declared_types; each; each = each->next)
        if (!each->is_hint || program->flags & OPH_SESSION_STRICT_SHAPES) return true;
    return false;
}

static oph_error *add_link(struct rewriter *rewriter, struct link **list,
                           struct operation *operation) {
    struct link link = {operation, *list};
    NEED(*list = arena_copy(rewriter->scratch, &link, sizeof link));
    return NULL;
}

static oph_error *add_root(struct rewriter *rewriter, struct operation *operation) {
    operation_list *namesakes = map_get(&rewriter->by_op, operation->site.op->full_name);
    NEED(!namesakes || LIST_APPEND(rewriter->scratch, namesakes, operation));
    return NULL;
}

oph_error *rewriter_add(struct rewriter *rewriter, struct operation *operation,
                        struct operation_use use) {
    NEED(LIST_RESERVE(rewriter->scratch, &rewriter->operations, operation->id + 1));
    *use_of(rewriter, operation) = use;
    for (int64_t i = 0; i < operation_read_count(operation); i++) {
        if (!operation_read_at(operation, i)) continue;
        struct variable_use *read = &rewriter->variables[operation_read_at(operation, i)->id];
        TRY(add_link(rewriter, &read->readers, operation));
        read->read_count++;
    }
    if (operation->kind != OPERATION_OP) return NULL;
    for (int64_t i = 0; i < operation->site.output_count; i++)
        if (operation->outputs[i])
            rewriter->variables[operation->outputs[i]->id].producer = operation;
    return add_root(rewriter, operation);
}

static struct variable *before_idle_cast(const struct program *program, struct variable *variable) {
    const struct operation *cast = variable ? variable->producer : NULL;
    if (!cast || cast->kind != OPERATION_OP || cast->is_refused || cast->wanted_device ||
        cast->names_device || variable_is_checked(program, variable) ||
        !cast_kind_of(cast->site.op->info.domain, cast->site.op->info.name))
        return variable;
    oph_dtype dtype = variable->fact.type.dtype;
    return dtype && dtype_is_plain(dtype) && dtype == cast->inputs[0]->fact.type.dtype
               ? cast->inputs[0]
               : variable;
}

/* Exporters leave casts that change nothing. Their readers take the cast's input instead, and the
 * cast stays for whoever fetches it. */
static void bypass_idle_casts(const struct program *program, const struct block *block) {
    for (int64_t i = 0; i < block->operations.count; i++) {
        struct operation *operation = block->operations.items[i];
        for (int64_t j = 0; operation->kind == OPERATION_OP && j < operation->site.input_count; j++)
            operation->inputs[j] = before_idle_cast(program, operation->inputs[j]);
        for (int j = 0; j < 2 && operation->bodies[j]; j++)
            bypass_idle_casts(program, operation->bodies[j]);
    }
}

/* A definition may end in an idle cast. Its op then takes the cast's input for its output, so that
 * its check is still needed by those who read that. */
static oph_error *add_expanded(struct rewriter *rewriter, struct operation *operation) {
    const struct site *site = &operation->site;
    for (int64_t i = 0; i < site->input_count; i++)
        if (operation->inputs[i] && operation->inputs[i]->block)
            operation->inputs[i] = before_idle_cast(rewriter->program, operation->inputs[i]);
    for (int64_t i = 0; i < site->output_count; i++) {
        struct variable **output = &operation->outputs[i];
        if (!*output || !(*output)->block) continue;
        *output = before_idle_cast(rewriter->program, *output);
        TRY(add_link(rewriter, &rewriter->variables[(*output)->id].expanded, operation));
    }
    return add_root(rewriter, operation);
}

static bool is_live(const struct rewriter *rewriter, const struct operation *operation) {
    bool is = operation->has_effect || operation->bodies[0];
    for (int64_t i = 0; i < operation->site.output_count; i++)
        is |= operation->outputs[i] && rewriter->variables[operation->outputs[i]->id].read_count;
    return is;
}

static oph_error *add_block(struct rewriter *rewriter, struct block *block) {
    for (int64_t i = 0; i < block->outputs.count; i++)
        rewriter->variables[block->outputs.items[i]->id].read_count++;
    for (int64_t i = block->operations.count; i-- > 0;) {
        struct operation *operation = block->operations.items[i];
        if (!is_live(rewriter, operation)) continue;
        TRY(rewriter_add(rewriter, operation, (struct operation_use){block, i, false}));
        for (int j = 0; j < 2 && operation->bodies[j]; j++)
            TRY(add_block(rewriter, operation->bodies[j]));
    }
    return NULL;
}

/* ---- Trying the patterns ---- */

enum { ROOT_LIMIT = 4 };

/* The ops that a match may end in. If the pattern ends in casts, the model may do without them. */
static void list_roots(const struct pattern *pattern, const char *out_names[ROOT_LIMIT]) {
    int32_t last = 0;
    while (last + 1 < pattern->node_count && pattern->nodes[last].cast) last++;
    if (pattern->nodes[0].cast) {
        *out_names++ = "Cast";
        *out_names++ = "CastLike";
    }
    *out_names++ = pattern->nodes[last].op->full_name;
    *out_names = NULL;
}

static oph_error *list_by_op(struct rewriter *rewriter, const struct pattern *pattern) {
    const char *names[ROOT_LIMIT];
    list_roots(pattern, names);
    for (const char **name = names; *name; name++) {
        if (map_get(&rewriter->by_op, *name)) continue;
        operation_list *list = ARENA_NEW(rewriter->scratch, operation_list, 1);
        NEED(list && map_put(rewriter->scratch, &rewriter->by_op, *name, list));
    }
    return NULL;
}

/* The lists were filled from the end of the program, so this goes from its start. */
static oph_error *try_pattern(struct rewriter *rewriter, struct pattern *pattern) {
    const char *names[ROOT_LIMIT];
    list_roots(pattern, names);
    for (const char **name = names; *name; name++) {
        const operation_list *roots = map_get(&rewriter->by_op, *name);
        for (int64_t i = roots->count; i-- > 0;)
            if (use_of(rewriter, roots->items[i])->block ||
                roots->items[i]->kind == OPERATION_CHECK)
                TRY(match_at(rewriter, pattern, roots->items[i]));
    }
    return NULL;
}

/* ---- The result ---- */

static oph_error *add_member(struct program *program, struct block *block,
                             struct operation *member) {
    /* A fused op that another has absorbed hands its members on. */
    while (member->fusion->operation.fusion) member->fusion = member->fusion->operation.fusion;
    struct fusion *fusion = member->fusion;
    if (!fusion->members.count) {
        fusion->index = block->fusions.count;
        NEED(LIST_APPEND(&program->arena, &block->fusions, fusion) &&
             LIST_APPEND(&program->arena, &program->fusions, fusion));
    }
    NEED(LIST_APPEND(&program->arena, &fusion->members, member));
    return NULL;
}

static oph_error *list_fusions(struct program *program, struct block *block) {
    for (int64_t i = 0; i < block->operations.count; i++) {
        struct operation *operation = block->operations.items[i];
        if (operation->fusion) TRY(add_member(program, block, operation));
        for (int j = 0; j < 2 && operation->bodies[j]; j++)
            TRY(list_fusions(program, operation->bodies[j]));
    }
    return NULL;
}

oph_error *rewrite(struct compiler *compiler, struct arena *scratch) {
    struct program *program = compiler->program;
    /* Whoever calls one op wants that op. */
    if (program->flags & OPH_SESSION_NO_REWRITES ||
        scratch->host->options.flags & OPH_HOST_NO_REWRITES ||
        (program->graph->is_lone_op && program->operation_count == 1))
        return NULL;
    pattern_list patterns = {0};
    TRY(patterns_choose(&compiler->survey, scratch, &patterns));
    if (!patterns.count) return NULL;
    struct rewriter rewriter = {
        .compiler = compiler,
        .program = program,
        .scratch = scratch,
        .first_fused_id = program->operation_count,
        .variables = ARENA_NEW(scratch, struct variable_use, program->variables.count)};
    NEED(rewriter.variables &&
         LIST_RESERVE(scratch, &rewriter.operations, program->operation_count));
    for (int64_t i = 0; i < patterns.count; i++) TRY(list_by_op(&rewriter, patterns.items[i]));
    bypass_idle_casts(program, &program->block);
    for (int64_t i = compiler->expanded.count; i-- > 0;)
        TRY(add_expanded(&rewriter, compiler->expanded.items[i]));
    TRY(add_block(&rewriter, &program->block));
    int64_t before = -1;
    for (int round = 0; round < ROUND_LIMIT && before < rewriter.fusion_count; round++) {
        before = rewriter.fusion_count;
        for (int64_t i = 0; i < patterns.count; i++) TRY(try_pattern(&rewriter, patterns.items[i]));
    }
    return list_fusions(program, &program->block);
}
