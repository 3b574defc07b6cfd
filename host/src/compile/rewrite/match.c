/* Matching a pattern, node by node, with backtracking. Each attempt has a budget of steps. */
#include <string.h>

#include "compile/rewrite/rewriter.h"
#include "compile/rewrite/values.h"

enum { STEPS_PER_NODE = 64 };

struct attempt {
    struct rewriter *rewriter;
    struct pattern *pattern;
    int64_t budget;
    bool is_fused;
    oph_error *error;
};

/* One node of the pattern, and an operation that it is being compared with. */
struct pair {
    const struct pattern_node *node;
    const struct operation *operation;
    int32_t depth;
};

static const oph_attribute absent = {0};

/* ---- What is known of ONNX's ops ---- */

enum { BROADCASTS = 1, COMMUTES = 2 };

static int traits_of(const struct op *op) {
    static const struct {
        const char *name;
        int traits;
    } table[] = {
        {"Add", BROADCASTS | COMMUTES},
        {"Mul", BROADCASTS | COMMUTES},
        {"Div", BROADCASTS},
        {"Sub", BROADCASTS},
        {"Pow", BROADCASTS},
        {"Clip", BROADCASTS},
        {"Where", BROADCASTS},
        {"Max", BROADCASTS | COMMUTES},
        {"Min", BROADCASTS | COMMUTES},
        {"Sum", BROADCASTS | COMMUTES},
        {"Mean", BROADCASTS | COMMUTES},
        {"And", BROADCASTS | COMMUTES},
        {"Or", BROADCASTS | COMMUTES},
        {"Xor", BROADCASTS | COMMUTES},
        {"BitwiseAnd", BROADCASTS | COMMUTES},
        {"BitwiseOr", BROADCASTS | COMMUTES},
        {"BitwiseXor", BROADCASTS | COMMUTES},
        {"Equal", BROADCASTS | COMMUTES},
        {"Less", BROADCASTS},
        {"LessOrEqual", BROADCASTS},
        {"Greater", BROADCASTS},
        {"GreaterOrEqual", BROADCASTS},
    };
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (strcmp(op->full_name, table[i].name) == 0) return table[i].traits;
    return 0;
}

/* The rank that an argument's numbers are axes of, or zero. Where the output has more axes than the
 * input, as with Unsqueeze, they may count along either. */
static int32_t rank_of_axes(const struct operation *operation, const char *name) {
    const struct site *site = &operation->site;
    if (*site->op->info.domain || (strcmp(name, "axis") != 0 && strcmp(name, "axes") != 0) ||
        !site->input_count || !operation->inputs[0] || !operation->outputs[0])
        return 0;
    int32_t rank = operation->inputs[0]->fact.type.rank;
    int32_t output_rank = operation->outputs[0]->fact.type.rank;
    return output_rank >= 0 && output_rank <= rank ? rank : 0;
}

/* Two versions of an op that have one kernel mean the same by arguments of the same name. A
 * definition may depend on the signature too. */
static bool ops_agree(const struct op *a, const struct op *b) {
    const oph_op *first = &a->descriptor;
    const oph_op *second = &b->descriptor;
    if (a == b) return true;
    if (strcmp(a->full_name, b->full_name) != 0 || first->compute != second->compute ||
        first->user_data != second->user_data)
        return false;
    if (first->compute) return true;
    if (op_has(a, OPH_OP_ALIASES_INPUT)) return first->infer && first->infer == second->infer;
    return first->define == second->define && strcmp(first->signature, second->signature) == 0 &&
           (first->define || (first->definition && second->definition &&
                              strcmp(first->definition, second->definition) == 0));
}

/* ---- Binding ---- */

static void unbind(struct pattern *pattern, int32_t depth) {
    for (int64_t i = 0; i < pattern->terms.count; i++)
        if (pattern->terms.items[i]->depth >= depth) pattern->terms.items[i]->depth = 0;
    for (int64_t i = 0; i < pattern->op->signature.attributes.count; i++)
        if (pattern->settings[i].depth >= depth) pattern->settings[i].depth = 0;
}

static bool bind_term(struct term *term, struct variable *variable, int32_t depth) {
    if (term->depth) return term->variable == variable;
    term->depth = depth;
    term->variable = variable;
    return true;
}

static bool meets(struct expectation expectation, const oph_attribute *actual, int32_t rank,
                  int32_t depth) {
    struct setting *setting = expectation.setting;
    if (!actual) actual = &absent;
    if (setting && !setting->depth) {
        *setting = (struct setting){depth, *actual};
        return true;
    }
    const oph_attribute *expected = setting ? &setting->value : expectation.value;
    return values_equal(expected ? expected : &absent, actual, rank);
}

/* ---- Arguments ---- */

static oph_attribute value_of(const struct variable *constant) {
    return (oph_attribute){
        .kind = OPH_ATTRIBUTE_TENSOR, .count = 1, .tensor = &constant->constant->tensor};
}

/* Exporters write a scalar as [1] or [1, 1, 1] too, which is the same beside a larger operand. */
static bool constant_shape_fits(struct pair pair, const struct term *term,
                                const oph_tensor *actual) {
    const oph_attribute *literal = term->constant.value;
    const oph_tensor *expected = literal ? literal->tensor : NULL;
    if (expected ? shape_equal(expected, actual->rank, actual->shape)
                 : term->constant_rank < 0 || term->constant_rank == actual->rank)
        return true;
    if (oph_count(actual) != 1 || !(traits_of(pair.node->op) & BROADCASTS)) return false;
    for (int64_t i = 0; i < pair.operation->site.input_count; i++) {
        const struct variable *other = pair.operation->inputs[i];
        if (other && !other->constant && other->fact.type.rank >= actual->rank &&
            other->fact.type.rank >= term->constant_rank)
            return true;
    }
    return false;
}

static struct term *input_term(const struct pattern_node *node, int64_t position) {
    return position >= 0 && position < node->node->spec.input_count ? node->inputs[position] : NULL;
}

static bool is_index_type(oph_dtype dtype) {
    return dtype == OPH_INT32 || dtype == OPH_INT64;
}

/* A constant's type may be part of a node's meaning, as that of QuantizeLinear's zero point is. It
 * is not for an index, for an exponent, or where it follows from another input. */
static bool constant_type_fits(struct pair pair, const struct term *term, int64_t position) {
    const struct site *site = &pair.operation->site;
    const struct argument_list *arguments = &site->op->signature.inputs;
    oph_dtype actual = pair.operation->inputs[position]->fact.type.dtype;
    if (!term->constant_dtype || term->constant_dtype == actual ||
        (is_index_type(term->constant_dtype) && is_index_type(actual)) ||
        (position == 1 && strcmp(site->op->full_name, "Pow") == 0))
        return true;
    int32_t variable = argument_at(arguments, position)->variable;
    for (int64_t i = 0; variable >= 0 && i < site->input_count; i++) {
        const struct term *other = input_term(pair.node, i);
        if (other && !other->is_constant && argument_at(arguments, i)->variable == variable)
            return true;
    }
    return false;
}

static bool match_input(struct pair pair, struct term *term, int64_t position) {
    const struct site *site = &pair.operation->site;
    struct variable *input = position < site->input_count ? pair.operation->inputs[position] : NULL;
    if (!term) return !input;
    if (!term->is_constant) return bind_term(term, input, pair.depth);
    if (!input || !input->constant || !constant_type_fits(pair, term, position) ||
        !constant_shape_fits(pair, term, &input->constant->tensor))
        return false;
    oph_attribute value = value_of(input);
    const char *name = argument_at(&site->op->signature.inputs, position)->info.name;
    return meets(term->constant, &value, rank_of_axes(pair.operation, name), pair.depth);
}

/* An input of one version of an op may be an attribute of the other. */
static bool is_attribute_of(const struct op *other, const struct op *op, int64_t input) {
    return op != other && input < op->signature.inputs.count &&
           signature_find_attribute(&other->signature,
                                    op->signature.inputs.items[input].info.name) >= 0;
}

static bool match_inputs(struct pair pair, bool is_swapped) {
    const struct op *ours = pair.node->op;
    const struct op *theirs = pair.operation->site.op;
    int64_t count = pair.node->node->spec.input_count;
    if (count < pair.operation->site.input_count) count = pair.operation->site.input_count;
    for (int64_t i = 0; i < count; i++)
        if (!is_attribute_of(theirs, ours, i) && !is_attribute_of(ours, theirs, i) &&
            !match_input(pair, input_term(pair.node, i), is_swapped && i < 2 ? 1 - i : i))
            return false;
    return true;
}

/* An attribute of the model's node. */
static bool match_given(struct pair pair, int64_t index) {
    const struct signature *ours = &pair.node->op->signature;
    const struct site *site = &pair.operation->site;
    const oph_attribute_info *info = &site->op->signature.attributes.items[index];
    const oph_attribute *actual = site->attributes[index];
    int64_t attribute =
        site->op == pair.node->op ? index : signature_find_attribute(ours, info->name);
    int64_t input = argument_find(&ours->inputs, info->name);
    /* An absent input need not mean what the attribute's default does, as DFT's axis shows. */
    struct expectation expectation = {.value = input < 0 ? info->default_value : NULL};
    const struct term *term = input_term(pair.node, input);
    if (attribute >= 0)
        expectation = pair.node->attributes[attribute];
    else if (term && !term->is_constant)
        return false;
    else if (term)
        expectation = term->constant;
    /* The type of a tensor, such as that of ConstantOfShape, is part of its meaning. */
    if (info->kind == OPH_ATTRIBUTE_TENSOR && !expectation.setting)
        return attribute_equal(expectation.value, actual);
    return meets(expectation, actual, rank_of_axes(pair.operation, info->name), pair.depth);
}

/* An attribute of the pattern's node, which the model's version of the op lacks. */
static bool match_expected(struct pair pair, int64_t index) {
    const oph_attribute_info *info = &pair.node->op->signature.attributes.items[index];
    const struct operation *operation = pair.operation;
    int64_t position = argument_find(&operation->site.op->signature.inputs, info->name);
    const struct variable *input = position < 0 ? NULL : operation->inputs[position];
    if (input && !input->constant) return false;
    oph_attribute value = input ? value_of(input) : absent;
    return meets(pair.node->attributes[index], position < 0 ? info->default_value : &value,
                 rank_of_axes(operation, info->name), pair.depth);
}

static bool match_attributes(struct pair pair) {
    const struct signature *ours = &pair.node->op->signature;
    const struct signature *theirs = &pair.operation->site.op->signature;
    for (int64_t i = 0; i < theirs->attributes.count; i++)
        if (!match_given(pair, i)) return false;
    for (int64_t i = 0; ours != theirs && i < ours->attributes.count; i++)
        if (signature_find_attribute(theirs, ours->attributes.items[i].name) < 0 &&
            !match_expected(pair, i))
            return false;
    return true;
}

static bool match_outputs(struct pair pair) {
    const struct site *site = &pair.operation->site;
    int64_t count = pair.node->node->spec.output_count;
    /* How many outputs Split has decides what is in each. */
    if (arguments_are_variadic(&site->op->signature.outputs) && count != site->output_count)
        return false;
    for (int64_t i = 0; i < count; i++)
        if (pair.node->outputs[i] &&
            !bind_term(pair.node->outputs[i],
                       i < site->output_count ? pair.operation->outputs[i] : NULL, pair.depth))
            return false;
    return true;
}

/* ---- Casts ---- */

static bool bind_cast(const struct pattern_node *node, struct variable *input,
                      struct variable *output, int32_t depth) {
    if (!input || !output || !output->fact.type.dtype) return false;
    int64_t number = dtype_traits(output->fact.type.dtype).onnx;
    int64_t to = signature_find_attribute(&node->op->signature, "to");
    return bind_term(node->inputs[0], input, depth) && bind_term(node->outputs[0], output, depth) &&
           (to < 0 ||
            meets(node->attributes[to],
                  &(oph_attribute){.kind = OPH_ATTRIBUTE_INT, .count = 1, .ints = &number}, 0,
                  depth));
}

/* The type of CastLike's second input is known only once all the nodes have been matched. */
static bool casts_fit(const struct pattern *pattern) {
    for (int32_t i = 0; i < pattern->node_count; i++) {
        const struct pattern_node *node = &pattern->nodes[i];
        if (node->cast != CAST_LIKE && node->cast != IDENTITY) continue;
        const struct term *like = node->inputs[node->cast == CAST_LIKE];
        if (!like->depth || !like->variable ||
            like->variable->fact.type.dtype != node->outputs[0]->variable->fact.type.dtype)
            return false;
    }
    return true;
}

/* ---- Searching ---- */

/* Each of these says whether the attempt is over. */
static bool match_from(struct attempt *attempt, int32_t index);

static bool go_on(struct attempt *attempt, int32_t index, struct operation *operation,
                  bool has_matched) {
    attempt->pattern->nodes[index].operation = operation;
    bool is_over = --attempt->budget < 0 || (has_matched && match_from(attempt, index + 1));
    unbind(attempt->pattern, index + 1);
    return is_over;
}

bool operation_is_pure(const struct operation *operation) {
    return (operation->kind == OPERATION_OP || operation->kind == OPERATION_CHECK) &&
           !operation->is_refused &&
           !op_has(operation->site.op, OPH_OP_EFFECT | OPH_OP_HAS_STATE | OPH_OP_LOADS_RESOURCE);
}

/* A node may have been evaluated, or replaced by its definition, but a model still spells it out.
 */
static bool can_match(const struct rewriter *rewriter, const struct operation *operation) {
    return operation && operation_is_pure(operation) &&
           (use_of(rewriter, operation)->block || operation_is_spent(operation) ||
            operation->kind == OPERATION_CHECK);
}

static bool try_operation(struct attempt *attempt, int32_t index, struct operation *operation) {
    struct pair pair = {&attempt->pattern->nodes[index], operation, index + 1};
    const struct pattern_node *node = pair.node;
    if (!can_match(attempt->rewriter, operation)) return --attempt->budget < 0;
    const struct op *op = operation->site.op;
    if (node->cast)
        return go_on(attempt, index, operation,
                     cast_kind_of(op->info.domain, op->info.name) &&
                         bind_cast(node, operation->inputs[0], operation->outputs[0], pair.depth));
    if (!ops_agree(node->op, op)) return --attempt->budget < 0;
    int orders = traits_of(op) & COMMUTES && operation->site.input_count == 2 ? 2 : 1;
    for (int order = 0; order < orders; order++)
        if (go_on(attempt, index, operation,
                  match_outputs(pair) && match_inputs(pair, order) && match_attributes(pair)))
            return true;
    return false;
}

/* A model need not cast a value that already has the type. */
static bool try_without(struct attempt *attempt, int32_t index, struct variable *variable) {
    const struct pattern_node *node = &attempt->pattern->nodes[index];
    return node->cast &&
           go_on(attempt, index, NULL, bind_cast(node, variable, variable, index + 1));
}

static struct variable *first_bound(struct term *const *terms, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (terms[i] && terms[i]->depth && terms[i]->variable) return terms[i]->variable;
    return NULL;
}

static bool match_from(struct attempt *attempt, int32_t index) {
    struct rewriter *rewriter = attempt->rewriter;
    const struct pattern *pattern = attempt->pattern;
    if (index == pattern->node_count) {
        if (casts_fit(pattern))
            attempt->error = fuse(rewriter, pattern, &attempt->budget, &attempt->is_fused);
        return attempt->error || attempt->is_fused;
    }
    const struct pattern_node *node = &pattern->nodes[index];
    struct variable *output = first_bound(node->outputs, node->node->spec.output_count);
    if (output) {
        const struct variable_use *use = &rewriter->variables[output->id];
        for (struct link *link = use->expanded; link; link = link->next)
            if (try_operation(attempt, index, link->operation)) return true;
        return try_operation(attempt, index,
                             output->constant ? output->folded_from : use->producer) ||
               try_without(attempt, index, output);
    }
    struct variable *input = first_bound(node->inputs, node->node->spec.input_count);
    if (!input) return false;
    for (struct link *link = rewriter->variables[input->id].readers; link; link = link->next)
        if (try_operation(attempt, index, link->operation)) return true;
    return try_without(attempt, index, input);
}

oph_error *match_at(struct rewriter *rewriter, struct pattern *pattern, struct operation *root) {
    struct attempt attempt = {rewriter, pattern, (int64_t)STEPS_PER_NODE * pattern->node_count,
                              false, NULL};
    if (!try_operation(&attempt, 0, root) && root->site.output_count)
        try_without(&attempt, 0, root->outputs[0]);
    return attempt.error;
}
