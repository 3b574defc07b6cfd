/* Making a node's caller, and making it again after a reset. */
#include "state.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A caller, which the runs that began before a reset keep. */
struct generation {
    atomic_int references;
    int64_t reset_count; /* when it was made */
    oph_caller *caller;
};

struct state {
    struct recipe recipe;
    struct generation *current; /* under the lock */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t reset_count;

BRIDGE_HOLD_OVER_FORK(lock)

void oph_bridge_reset_states(void) {
    reset_count++;
}

bridge_error *recipe_open(const struct recipe *recipe, oph_caller **out_caller) {
    const oph_session_options options = {.size = sizeof options, .threads = recipe->threads};
    oph_session *session = NULL;
    oph_error *error = oph_session_create(recipe->graph, &options, &session);
    if (!error) error = oph_caller_create(session, &recipe->options, out_caller);
    oph_session_release(session);
    return oph_bridge_host_error(error);
}

static void release(struct generation *generation) {
    if (!generation || --generation->references) return;
    oph_caller_release(generation->caller);
    free(generation);
}

/* Of the threads that do this at once, the first to finish has its way. */
static bridge_error *renew(struct state *state) {
    struct generation *spare = malloc(sizeof *spare);
    if (!spare) return oph_bridge_no_memory();
    *spare = (struct generation){.references = 1, .reset_count = reset_count};
    bridge_error *error = recipe_open(&state->recipe, &spare->caller);
    pthread_mutex_lock(&lock);
    struct generation *old = state->current;
    if (!error && (!old || old->reset_count < spare->reset_count)) {
        state->current = spare;
        spare = old;
    }
    pthread_mutex_unlock(&lock);
    release(spare);
    return error; /* NOLINT(clang-analyzer-unix.Malloc): it cannot follow an atomic count */
}

/* NULL if there has been a reset since it was made. */
static struct generation *acquire(const struct state *state) {
    pthread_mutex_lock(&lock);
    struct generation *found = state->current->reset_count == reset_count ? state->current : NULL;
    if (found) found->references++;
    pthread_mutex_unlock(&lock);
    return found;
}

bridge_error *state_create(const struct recipe *recipe, struct state **out_state) {
    struct state *state = *out_state = malloc(sizeof *state);
    if (!state) return oph_bridge_no_memory();
    *state = (struct state){.recipe = *recipe};
    oph_graph_retain(recipe->graph);
    return renew(state);
}

void state_release(struct state *state) {
    if (!state) return;
    release(state->current);
    oph_graph_release(state->recipe.graph);
    free(state);
}

static bridge_error *explain(oph_error *error) {
    if (oph_error_code(error) != OPH_STATE_LOST ||
        !strstr(oph_error_message(error), "the node's state"))
        return oph_bridge_host_error(error);
    bridge_error *explained =
        oph_bridge_error(OPH_STATE_LOST, "%s, or call reset_states() of the bridge's Python module",
                         oph_error_message(error));
    oph_error_release(error);
    return explained;
}

bridge_error *state_call(struct state *state, const oph_tensor *const *inputs, int64_t input_count,
                         void *user_data) {
    struct generation *generation = NULL;
    while (!(generation = acquire(state))) BRIDGE_TRY(renew(state));
    oph_error *error = oph_caller_call(generation->caller, inputs, input_count, NULL, 0, user_data);
    release(generation);
    return explain(error);
}
