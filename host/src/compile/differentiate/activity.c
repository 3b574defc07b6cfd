/* Activity. The flow of values becomes a directed graph, through which one mark spreads forwards
 * from the x's and another backwards from y. Loops are only cycles in it. */
#include "compile/differentiate/activity.h"

#include "compile/build.h"

enum direction { FORWARDS, BACKWARDS };

struct edge {
    struct vertex *end;
    struct edge *next;
};

/* A variable; or an op, so that its inputs need no edge to each of its outputs. */
struct vertex {
    int64_t round;
    struct edge *edges[2]; /* by direction */
    bool is_marked[2];
    struct vertex *next_pending;
};

struct flow {
    struct activity *activity;
    struct arena *arena;
    int64_t size; /* in operations and edges */
};

/* NULL for a variable that no gradient passes through. */
static struct vertex *vertex_of(const struct activity *activity, const struct variable *variable) {
    if (!variable || variable->constant || !variable_may_be_float(variable)) return NULL;
    struct vertex *vertex = &activity->vertices.items[variable->id];
    if (vertex->round != activity->round) *vertex = (struct vertex){.round = activity->round};
    return vertex;
}

/* ---- Edges ---- */

static oph_error *add_edge(struct flow *flow, struct vertex *from, struct vertex *to) {
    flow->size++;
    if (!from || !to) return NULL;
    struct edge *edges = ARENA_NEW(flow->arena, struct edge, 2);
    NEED(edges);
    edges[FORWARDS] = (struct edge){to, from->edges[FORWARDS]};
    edges[BACKWARDS] = (struct edge){from, to->edges[BACKWARDS]};
    from->edges[FORWARDS] = &edges[FORWARDS];
    to->edges[BACKWARDS] = &edges[BACKWARDS];
    return NULL;
}

/* The value of `from` goes into `to`. */
static oph_error *connect(struct flow *flow, const struct variable *from,
                          const struct variable *to) {
    return add_edge(flow, vertex_of(flow->activity, from), vertex_of(flow->activity, to));
}

static oph_error *connect_op(struct flow *flow, const struct operation *operation) {
    struct vertex *op = ARENA_NEW(flow->arena, struct vertex, 1);
    NEED(op);
    for (int64_t i = 0; i < operation->site.input_count; i++)
        if (!op_reads_only_shape(operation->site.op, i))
            TRY(add_edge(flow, vertex_of(flow->activity, operation->inputs[i]), op));
    for (int64_t i = 0; i < operation->site.output_count; i++)
        TRY(add_edge(flow, op, vertex_of(flow->activity, operation->outputs[i])));
    return NULL;
}

static oph_error *connect_body(struct flow *flow, const struct operation *operation,
                               const struct block *body) {
    int64_t first_input = operation_first_input(operation);
    int64_t first_result = operation_first_result(operation);
    for (int64_t i = 0; i < body->captures.count; i++)
        TRY(connect(flow, body->captures.items[i]->outer, body->captures.items[i]));
    for (int64_t i = first_input; i < body->inputs.count; i++)
        TRY(connect(flow, operation->inputs[i], body->inputs.items[i]));
    for (int64_t i = 0; i < operation->site.output_count; i++)
        TRY(connect(flow, body->outputs.items[first_result + i], operation->outputs[i]));
    for (int64_t i = 0; i < operation->carried_count; i++) {
        const struct variable *state = body->inputs.items[first_input + i];
        TRY(connect(flow, body->outputs.items[first_result + i], state));
        TRY(connect(flow, state, operation->outputs[i])); /* with no steps */
    }
    return NULL;
}

static oph_error *connect_all(struct flow *flow, const operation_list *operations) {
    flow->size += operations->count;
    for (int64_t i = 0; i < operations->count; i++) {
        const struct operation *operation = operations->items[i];
        if (operation->kind == OPERATION_OP) TRY(connect_op(flow, operation));
        for (int j = 0; j < 2 && operation->bodies[j]; j++) {
            TRY(connect_body(flow, operation, operation->bodies[j]));
            TRY(connect_all(flow, &operation->bodies[j]->operations));
        }
    }
    return NULL;
}

/* ---- Marks ---- */

static void mark(struct vertex *vertex, enum direction direction, struct vertex **pending) {
    if (!vertex || vertex->is_marked[direction]) return;
    vertex->is_marked[direction] = true;
    vertex->next_pending = *pending;
    *pending = vertex;
}

static void spread(struct vertex *start, enum direction direction) {
    struct vertex *pending = NULL;
    mark(start, direction, &pending);
    while (pending) {
        const struct edge *edge = pending->edges[direction];
        pending = pending->next_pending;
        for (; edge; edge = edge->next) mark(edge->end, direction, &pending);
    }
}

oph_error *activity_mark(struct activity *activity, const operation_list *slice,
                         const variable_list *xs, const variable_list *ys, struct arena *arena) {
    enum { SIZE_PER_WORK = 8 }; /* an edge is cheap beside the lowering of a node */
    activity->vertices.count = activity->compiler->program->variables.count;
    NEED(LIST_RESERVE(activity->scratch, &activity->vertices, activity->vertices.count));
    struct flow flow = {activity, arena, 0};
    TRY(connect_all(&flow, slice));
    for (int64_t i = 0; i < xs->count; i++) spread(vertex_of(activity, xs->items[i]), FORWARDS);
    for (int64_t i = 0; i < ys->count; i++) spread(vertex_of(activity, ys->items[i]), BACKWARDS);
    return compiler_spend(activity->compiler, flow.size / SIZE_PER_WORK);
}

bool activity_includes(const struct activity *activity, const struct variable *variable) {
    if (!variable || variable->id >= activity->vertices.count) return false;
    const struct vertex *vertex = &activity->vertices.items[variable->id];
    return vertex->round == activity->round && vertex->is_marked[FORWARDS] &&
           vertex->is_marked[BACKWARDS];
}
