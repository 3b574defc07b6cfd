/* A service with a thread and a state for each client, which outlives its plugin's crashes and
 * moves to a new build. Usage: service PLUGIN NEW_BUILD, both of sdk/examples/counter.c */
#include <pthread.h>
#include <stdbool.h>

#include "example.h"

enum { CLIENTS = 4, REQUESTS = 20 };

static const char MODEL[] = "count (int64 amount) => (int64 total) {"
                            "    handle = counter.Counter()"
                            "    total = counter.Increment(handle, amount)"
                            "}";

typedef struct client {
    pthread_t thread;
    oph_session *model; /* only ever forked, so it has no state to lose */
    oph_session *fork;  /* or NULL */
    oph_value *saved;   /* the state after the last answer, or NULL */
    int64_t total;
    int refusals;
} client;

static void drop_fork(client *self) {
    oph_session_release(self->fork);
    self->fork = NULL;
}

static oph_error *resume(client *self) {
    oph_error *error = oph_session_fork(self->model, &self->fork);
    if (error || !self->saved) return error;
    const oph_tensor *state = oph_value_tensor(self->saved);
    return oph_session_restore_state(self->fork, NULL, 0, state->data, (uint64_t)oph_bytes(state));
}

/* A request counts only once its state is saved, so one that fails can be sent again. */
static oph_error *try_request(client *self, int64_t amount) {
    int64_t total = 0;
    oph_value *state = NULL;
    oph_error *error = self->fork ? NULL : resume(self);
    if (!error) error = run_scalar(self->fork, amount, &total);
    if (!error) error = oph_session_save_state(self->fork, NULL, 0, &state);
    if (error) {
        drop_fork(self);
        return error;
    }
    oph_value_release(self->saved);
    self->saved = state;
    self->total = total;
    return NULL;
}

/* A crash takes every client's state. The request at fault gets OPH_CRASHED, and is refused. */
static bool answer(client *self, int64_t amount) {
    for (;;) {
        oph_error *error = try_request(self, amount);
        const oph_code code = oph_error_code(error);
        oph_error_release(error);
        if (code != OPH_UNAVAILABLE && code != OPH_STATE_LOST) return code == OPH_OK;
    }
}

static void *serve(void *argument) {
    client *self = argument;
    self->refusals = 0;
    for (int64_t amount = 1; amount <= REQUESTS; amount++) self->refusals += !answer(self, amount);
    drop_fork(self);
    return NULL;
}

/* A fork has the code of its session, so a reload needs a new session. */
static void load_and_serve(oph_host *host, const char *plugin, client *clients) {
    check(oph_host_load_isolated(host, plugin, NULL, NULL));
    oph_session *model = open_text(host, MODEL, NULL);
    for (int i = 0; i < CLIENTS; i++) {
        clients[i].model = model;
        if (pthread_create(&clients[i].thread, NULL, serve, &clients[i]) != 0) exit(1);
    }
    for (int i = 0; i < CLIENTS; i++) {
        pthread_join(clients[i].thread, NULL);
        printf("total %d, refused %d\n", (int)clients[i].total, clients[i].refusals);
    }
    oph_session_release(model);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    /* Without this flag, loading the file again would give the old code. */
    const oph_host_options options = {.size = sizeof options, .flags = OPH_HOST_RELOAD};
    oph_host *host = NULL;
    check(oph_host_create(&options, &host));

    client clients[CLIENTS] = {0};
    load_and_serve(host, argv[1], clients);
    if (rename(argv[2], argv[1]) != 0) {
        perror(argv[2]);
        return 1;
    }
    load_and_serve(host, argv[1], clients);

    for (int i = 0; i < CLIENTS; i++) oph_value_release(clients[i].saved);
    oph_host_release(host);
    return 0;
}
