/* Creating and destroying the states of a session's nodes. */
#include "session/state.h"

#include "op/load.h"

static oph_error *create_state(const struct operation *operation, const struct node_state *parent,
                               struct workspace *workspace, struct node_state *state) {
    const struct site *site = &operation->site;
    if (op_has(site->op, OPH_OP_HAS_STATE)) {
        TRY(call_create_state(site, workspace, &state->state));
        state->has_state = true;
        return NULL;
    }
    if (parent && !parent->resource) return NULL; /* it is in a container */
    if (parent && !operation_loads_mutable(operation)) {
        resource_retain(state->resource = parent->resource, HOLDER_SESSION);
        return NULL;
    }
    oph_resource *resource = NULL;
    TRY(load_site(site, workspace, &(struct shared_memo){0}, &resource));
    if (!*load_origin(site).name) resource_retain(state->resource = resource, HOLDER_SESSION);
    resource_release(resource, HOLDER_RUN);
    return NULL;
}

oph_error *states_create(struct arena *arena, const struct program *program,
                         const struct node_state *parent, struct workspace *workspace,
                         struct node_state **out_states) {
    struct node_state *states = ARENA_NEW(arena, struct node_state, program->stateful.count);
    NEED(*out_states = states);
    for (int64_t i = 0; i < program->stateful.count; i++) kernel_lock_init(&states[i].lock);
    for (int64_t i = 0; i < program->stateful.count; i++) {
        const struct operation *operation = program->stateful.items[i];
        TRY(location_error(
            &operation->site.location,
            create_state(operation, parent ? &parent[i] : NULL, workspace, &states[i])));
    }
    return NULL;
}

void states_destroy(const struct program *program, struct node_state *states) {
    for (int64_t i = states ? program->stateful.count : 0; i-- > 0;) {
        if (states[i].has_state)
            call_destroy_state(&program->stateful.items[i]->site, states[i].state);
        resource_release(states[i].resource, HOLDER_SESSION);
        kernel_lock_destroy(&states[i].lock);
    }
}

bool program_changes_state(const struct program *program) {
    bool changes = program->block.has_effect;
    for (int64_t i = 0; i < program->stateful.count; i++)
        changes |= op_has(program->stateful.items[i]->site.op, OPH_OP_HAS_STATE);
    return changes;
}
