/* Activity: marks spread forwards from the x's and backwards from y, until they stop. Only loops
 * make more than one sweep necessary. */
#include "compile/activity.h"

/* A visit to a variable is cheap beside the lowering of a node. */
enum { VISITS_PER_WORK = 16 };

struct sweep {
    int64_t mark;
    bool is_backwards;
    bool has_changed;
    int64_t visits;
};

bool can_have_gradient(const struct variable *variable) {
    oph_dtype dtype = variable->fact.type.dtype;
    return !dtype || dtype == OPH_FLOAT16 || dtype == OPH_FLOAT32 || dtype == OPH_FLOAT64;
}

static int64_t *mark_of(const struct sweep *sweep, struct variable *variable) {
    return sweep->is_backwards ? &variable->matters : &variable->varies;
}

static bool is_marked(const struct sweep *sweep, struct variable *variable) {
    return variable && *mark_of(sweep, variable) == sweep->mark;
}

static void set_mark(struct sweep *sweep, struct variable *variable) {
    if (!variable || is_marked(sweep, variable) || !can_have_gradient(variable)) return;
    *mark_of(sweep, variable) = sweep->mark;
    sweep->has_changed = true;
}

/* The value of `from` goes into `to`. */
static void flow(struct sweep *sweep, struct variable *from, struct variable *to) {
    if (is_marked(sweep, sweep->is_backwards ? to : from))
        set_mark(sweep, sweep->is_backwards ? from : to);
}

static void sweep_op(struct sweep *sweep, const struct operation *operation) {
    struct variable *const *sides[] = {operation->inputs, operation->outputs};
    const int64_t counts[] = {operation->site.input_count, operation->site.output_count};
    int from = sweep->is_backwards;
    bool is_reached = false;
    for (int64_t i = 0; i < counts[from]; i++)
        is_reached |= is_marked(sweep, sides[from][i]) &&
                      (from || !op_reads_only_shape(operation->site.op, i));
    for (int64_t i = 0; is_reached && i < counts[!from]; i++)
        if (!from || !op_reads_only_shape(operation->site.op, i)) set_mark(sweep, sides[!from][i]);
}

static void flow_around(struct sweep *sweep, const struct operation *operation,
                        const struct block *body) {
    int64_t first_input = operation_first_input(operation);
    int64_t first_result = operation_first_result(operation);
    for (int64_t i = 0; i < body->captures.count; i++)
        flow(sweep, body->captures.items[i]->outer, body->captures.items[i]);
    for (int64_t i = first_input; i < body->inputs.count; i++)
        flow(sweep, operation->inputs[i], body->inputs.items[i]);
    for (int64_t i = 0; i < operation->site.output_count; i++)
        flow(sweep, body->outputs.items[first_result + i], operation->outputs[i]);
    for (int64_t i = 0; i < operation->carried_count; i++) {
        flow(sweep, body->outputs.items[first_result + i], body->inputs.items[first_input + i]);
        flow(sweep, body->inputs.items[first_input + i], operation->outputs[i]); /* with no steps */
    }
}

static void sweep_block(struct sweep *sweep, const struct block *block) {
    sweep->visits += block->variable_count;
    for (int64_t i = 0, count = block->operations.count; i < count; i++) {
        const struct operation *operation =
            block->operations.items[sweep->is_backwards ? count - 1 - i : i];
        sweep->visits += 1 + operation->site.input_count;
        if (operation->kind == OPERATION_OP) sweep_op(sweep, operation);
        for (int j = 0; j < 2 && operation->bodies[j]; j++) {
            flow_around(sweep, operation, operation->bodies[j]);
            sweep_block(sweep, operation->bodies[j]);
            flow_around(sweep, operation, operation->bodies[j]);
        }
    }
}

static oph_error *spread(struct lowering *lowering, struct sweep sweep,
                         struct variable *const *starts, int64_t count) {
    for (int64_t i = 0; i < count; i++) set_mark(&sweep, starts[i]);
    while (sweep.has_changed) {
        sweep.has_changed = false;
        sweep.visits = 0;
        sweep_block(&sweep, &lowering->program->block);
        TRY(lowering_spend(lowering, 1 + sweep.visits / VISITS_PER_WORK));
    }
    return NULL;
}

oph_error *activity_mark(struct lowering *lowering, struct variable *const *xs, int64_t x_count,
                         struct variable *y, int64_t mark) {
    TRY(spread(lowering, (struct sweep){.mark = mark}, xs, x_count));
    return spread(lowering, (struct sweep){.mark = mark, .is_backwards = true}, &y, 1);
}
