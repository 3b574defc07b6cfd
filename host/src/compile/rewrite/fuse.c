/* Deciding whether an op can stand for the nodes that match its pattern, and putting it there. */
#include "base/running.h"
#include "compile/rewrite/rewriter.h"
#include "compile/rewrite/values.h"

struct candidate {
    struct rewriter *rewriter;
    const struct pattern *pattern;
    struct operation *members[PATTERN_NODE_LIMIT]; /* each once, and none that has been folded */
    int member_count;
    struct operation *last;
    struct operation fused;
    struct variable *inputs[SIGNATURE_LIMIT];
    struct variable *outputs[SIGNATURE_LIMIT];
};

/* ---- The nodes ---- */

static bool add_member(struct candidate *candidate, struct operation *operation) {
    const struct rewriter *rewriter = candidate->rewriter;
    struct operation_use *use = use_of(rewriter, operation);
    if (!use->block || use->is_member) return true;
    if (candidate->member_count == PATTERN_NODE_LIMIT) return false;
    use->is_member = true;
    candidate->members[candidate->member_count++] = operation;
    if (!candidate->last || use->position > use_of(rewriter, candidate->last)->position)
        candidate->last = operation;
    return true;
}

/* Adds the operations by which the definition of `expanded` computes a variable from the op's
 * inputs. All must be there still, as they were before any was fused. */
static bool add_parts(struct candidate *candidate, const struct operation *expanded,
                      const struct variable *variable) {
    const struct rewriter *rewriter = candidate->rewriter;
    if (!variable || variable->constant) return true;
    for (int64_t i = 0; i < expanded->site.input_count; i++)
        if (expanded->inputs[i] == variable) return true;
    struct operation *part = rewriter->variables[variable->id].producer;
    if (!part || part->id >= rewriter->first_fused_id || !use_of(rewriter, part)->block ||
        !operation_is_pure(part))
        return false;
    if (use_of(rewriter, part)->is_member) return true;
    bool is_added = add_member(candidate, part);
    for (int64_t i = 0; is_added && i < part->site.input_count; i++)
        is_added = add_parts(candidate, expanded, part->inputs[i]);
    return is_added;
}

static bool list_members(struct candidate *candidate) {
    for (int32_t i = 0; i < candidate->pattern->node_count; i++) {
        struct operation *node = candidate->pattern->nodes[i].operation;
        if (node && !add_member(candidate, node)) return false;
        for (int64_t j = 0; node && node->kind == OPERATION_CHECK && j < node->site.output_count;
             j++) {
            const struct variable *output = node->outputs[j];
            if (output && candidate->rewriter->variables[output->id].read_count &&
                !add_parts(candidate, node, output))
                return false;
        }
    }
    return true;
}

static bool is_made_within(const struct candidate *candidate, const struct variable *variable) {
    const struct operation *producer = candidate->rewriter->variables[variable->id].producer;
    return producer && use_of(candidate->rewriter, producer)->is_member;
}

static int64_t reads_within(const struct candidate *candidate, const struct variable *variable) {
    int64_t count = 0;
    for (int i = 0; i < candidate->member_count; i++)
        for (int64_t j = 0; j < candidate->members[i]->site.input_count; j++)
            count += candidate->members[i]->inputs[j] == variable;
    return count;
}

static bool bind_inputs(struct candidate *candidate) {
    const struct pattern *pattern = candidate->pattern;
    const struct block *block = use_of(candidate->rewriter, candidate->last)->block;
    for (int64_t i = 0; i < pattern->op->signature.inputs.count; i++) {
        const struct term *term = pattern->inputs[i];
        if (term && !term->depth) return false;
        struct variable *input = candidate->inputs[i] = term ? term->variable : NULL;
        if (input && (input->block != block || is_made_within(candidate, input) ||
                      (!input->constant && !reads_within(candidate, input))))
            return false;
    }
    return true;
}

/* The op runs where the last member would have, so nothing else may read an output before that. */
static bool is_read_early(const struct candidate *candidate, const struct variable *output,
                          int64_t *budget) {
    const struct rewriter *rewriter = candidate->rewriter;
    const struct variable_use *variable = &rewriter->variables[output->id];
    int64_t position = use_of(rewriter, candidate->last)->position;
    if (variable->producer == candidate->last) return false;
    for (const struct link *link = variable->readers; link; link = link->next) {
        const struct operation_use *use = use_of(rewriter, link->operation);
        if (--*budget < 0 || (use->block && !use->is_member && use->position < position))
            return true;
    }
    return false;
}

static bool is_output(const struct candidate *candidate, const struct variable *variable) {
    for (int64_t i = 0; i < candidate->pattern->op->signature.outputs.count; i++)
        if (candidate->outputs[i] == variable) return true;
    return false;
}

static bool bind_outputs(struct candidate *candidate, int64_t *budget) {
    const struct argument_list *list = &candidate->pattern->op->signature.outputs;
    for (int64_t i = 0; i < list->count; i++) {
        const struct term *term = candidate->pattern->outputs[i];
        struct variable *output = term && term->depth ? term->variable : NULL;
        if (output ? !is_made_within(candidate, output) || is_output(candidate, output) ||
                         is_read_early(candidate, output, budget)
                   : !argument_has(&list->items[i], OPH_ARGUMENT_OPTIONAL))
            return false;
        candidate->outputs[i] = output;
    }
    return true;
}

static bool can_absorb(const struct candidate *candidate, const struct operation *member) {
    const struct rewriter *rewriter = candidate->rewriter;
    for (int64_t i = 0; i < member->site.output_count; i++) {
        const struct variable *inner = member->outputs[i];
        if (inner && !is_output(candidate, inner) &&
            (rewriter->variables[inner->id].read_count > reads_within(candidate, inner) ||
             variable_is_checked(rewriter->program, inner)))
            return false;
    }
    /* A user's kernel for a standard op goes before std's fusions, too. */
    if (candidate->pattern->is_standard && !member->wanted_device &&
        operation_cpu_library(member) != candidate->pattern->op->library)
        return false;
    return member->wanted_device == candidate->last->wanted_device;
}

static bool is_closed(struct candidate *candidate, int64_t *budget) {
    bool is = candidate->last && bind_inputs(candidate) && bind_outputs(candidate, budget);
    for (int i = 0; is && i < candidate->member_count; i++)
        is = can_absorb(candidate, candidate->members[i]);
    return is;
}

/* ---- The op ---- */

/* Consumes an error of the op's. Most say only that it does not take these inputs. */
static oph_error *refuse(oph_error *error) {
    oph_code code = oph_error_code(error);
    if (code == OPH_OUT_OF_MEMORY || code == OPH_CANCELLED || code == OPH_CRASHED ||
        code == OPH_UNAVAILABLE)
        return error;
    oph_error_release(error);
    return NULL;
}

static oph_error *bind_site(const struct candidate *candidate, struct arena *arena,
                            struct site *site) {
    const struct op *op = candidate->pattern->op;
    const struct signature *signature = &op->signature;
    const oph_attribute *given[SIGNATURE_LIMIT];
    int64_t count = 0;
    for (int64_t i = 0; i < signature->attributes.count; i++) {
        const struct setting *setting = &candidate->pattern->settings[i];
        const oph_attribute_info *info = &signature->attributes.items[i];
        oph_attribute *attribute = NULL;
        if (!setting->depth || (!setting->value.kind && !info->default_value)) continue;
        if (setting->value.kind) TRY(values_convert(arena, &setting->value, info, &attribute));
        if (!attribute)
            return error_new(OPH_UNSUPPORTED, "\"%s\" cannot have that value", info->name);
        given[count++] = attribute;
    }
    *site = (struct site){.location = candidate->last->site.location,
                          .op = op,
                          .input_count = signature->inputs.count,
                          .output_count = signature->outputs.count};
    site->location.domain = op->info.domain;
    site->location.op = op->info.name;
    return site_bind_attributes(site, arena, given, count, NULL);
}

/* Whether an input that the signature lets have any shape could stretch one that is not known. */
static bool may_be_stretched(const struct operation *fused, const oph_type *type) {
    bool is_vague = type->rank < 0;
    for (int32_t i = 0; i < type->rank; i++) is_vague |= type->dims[i] == OPH_DIM_UNKNOWN;
    for (int64_t i = 0; is_vague && i < fused->site.input_count; i++)
        if (fused->inputs[i] && fused->inputs[i]->fact.type.rank != 0 &&
            fused->site.op->signature.inputs.items[i].info.dim_count < 0)
            return true;
    return false;
}

/* A shape that a signature gives may not hold for nodes that broadcast, so it must be the very one
 * that they were inferred to have. */
static bool gives_same_type(const struct operation *fused, int64_t output, const oph_type *ours) {
    const struct argument *argument = &fused->site.op->signature.outputs.items[output];
    const oph_type *theirs = &fused->outputs[output]->fact.type;
    if (!ours->dtype || ours->dtype != theirs->dtype) return false;
    if (argument->info.dim_count < 0)
        return shapes_agree(ours->rank, ours->dims, theirs->rank, theirs->dims);
    return types_equal(ours, theirs) && !(argument->has_pack && may_be_stretched(fused, ours));
}

static oph_error *check_types(struct compiler *compiler, const struct operation *fused,
                              bool *out_fits) {
    struct call call = call_for(&fused->site, compiler->workspace);
    RUNNING(&call);
    struct inferring inferring;
    TRY(operation_infer_types(fused, &call, &compiler->program->symbols, &inferring));
    *out_fits = operation_surely_fits(fused);
    for (int64_t i = 0; i < fused->site.output_count; i++)
        if (fused->outputs[i])
            *out_fits &= gives_same_type(fused, i, &inferring.outputs[i]->fact.type);
    return NULL;
}

static oph_error *try_op(struct candidate *candidate, struct arena *trial, bool *out_fits) {
    struct compiler *compiler = candidate->rewriter->compiler;
    struct operation *fused = &candidate->fused;
    *fused = (struct operation){.inputs = candidate->inputs,
                                .outputs = candidate->outputs,
                                .state_index = -1,
                                .wanted_device = candidate->last->wanted_device};
    TRY(bind_site(candidate, trial, &fused->site));
    TRY(catalog_find_kernels(compiler->survey.catalog, fused->site.op, trial,
                             &fused->site.kernels));
    return operation_has_kernel(fused) ? check_types(compiler, fused, out_fits) : NULL;
}

/* ---- Fusing ---- */

static oph_error *commit(struct candidate *candidate) {
    struct rewriter *rewriter = candidate->rewriter;
    struct program *program = rewriter->program;
    struct fusion *fusion = ARENA_NEW(&program->arena, struct fusion, 1);
    NEED(fusion);
    struct operation *fused = &fusion->operation;
    *fused = candidate->fused;
    TRY(bind_site(candidate, &program->arena, &fused->site));
    TRY(survey_find_kernels(&rewriter->compiler->survey, fused->site.op, &fused->site.kernels));
    NEED((fused->inputs = arena_copy(&program->arena, candidate->inputs,
                                     (size_t)fused->site.input_count * sizeof *fused->inputs)) &&
         (fused->outputs = arena_copy(&program->arena, candidate->outputs,
                                      (size_t)fused->site.output_count * sizeof *fused->outputs)));
    fused->id = program->operation_count++;
    struct operation_use use = *use_of(rewriter, candidate->last);
    use.is_member = false;
    for (int i = 0; i < candidate->member_count; i++) {
        struct operation *member = candidate->members[i];
        member->fusion = fusion;
        use_of(rewriter, member)->block = NULL;
        for (int64_t j = 0; j < member->site.input_count; j++)
            if (member->inputs[j]) rewriter->variables[member->inputs[j]->id].read_count--;
    }
    rewriter->fusion_count++;
    return rewriter_add(rewriter, fused, use);
}

oph_error *fuse(struct rewriter *rewriter, const struct pattern *pattern, int64_t *budget,
                bool *out_fused) {
    struct candidate candidate = {.rewriter = rewriter, .pattern = pattern};
    struct arena trial = {.host = rewriter->scratch->host};
    *out_fused = false;
    oph_error *error = list_members(&candidate) && is_closed(&candidate, budget)
                           ? refuse(try_op(&candidate, &trial, out_fused))
                           : NULL;
    arena_free(&trial);
    for (int i = 0; i < candidate.member_count; i++)
        use_of(rewriter, candidate.members[i])->is_member = false;
    if (error) return location_error(&candidate.last->site.location, error);
    return *out_fused ? commit(&candidate) : NULL;
}
