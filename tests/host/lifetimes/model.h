/* A model of what must be alive, and random steps that are taken on it and on a real host alike.
 *
 * The model counts no references. It lists what the embedder holds, and whatever can be reached
 * from that is alive. Each actor has its own plugin file, domain and containers, so its model stays
 * exact while other threads use the same host. */
#ifndef LIFETIMES_MODEL_H
#define LIFETIMES_MODEL_H

#include "cells.h"

enum { SLOTS = 5, MOST_ENTRIES = 512, MOST_GENERATIONS = 1 << 14, MOST_INSTANCES = 1 << 16 };

/* One load of the plugin. Number zero is none. */
struct generation {
    int64_t number, layout;
    int64_t host; /* hosts are numbered from 1 */
};

struct cell {
    struct generation maker;
    int64_t id; /* among the actor's instances; zero is none */
};

/* What lies behind a cell, and changes when its worker dies. */
struct instance {
    int64_t host;
    int64_t serial; /* as the plugin counts them, from 1 in each generation and worker */
    bool is_loaded; /* by a loading op, so that it can be loaded again */
    bool is_gone;
};

/* What a graph says. */
struct plot {
    enum source source;
    int container, name;
};

struct actor {
    char domain[8];
    uint64_t seed, random;
    int64_t step;
    int64_t proven_host; /* whose worker has served a run, so that its death brings no delay */
    int64_t death_count;

    oph_host *host; /* NULL while it is closed */
    int64_t host_number;
    struct generation current;
    int64_t generation_count;
    struct {
        int64_t host, last_serial;
    } generations[MOST_GENERATIONS];
    struct instance instances[MOST_INSTANCES];
    int64_t instance_count;

    struct held_library {
        oph_library *real;
        struct generation generation;
    } libraries[SLOTS];
    struct held_graph {
        oph_graph *real;
        struct plot plot;
        int64_t host;
    } graphs[SLOTS];
    struct held_session {
        oph_session *real;
        struct plot plot;
        struct generation code;
        struct cell own;
        bool has_run, is_state_gone;
    } sessions[SLOTS];
    struct held_handle {
        oph_value *real;
        struct cell cell;
    } handles[SLOTS];
    struct entry {
        int container, name;
        struct cell cell;
    } entries[MOST_ENTRIES]; /* of the containers */
    int entry_count;
    /* Its generations have one resource type, so all that are alive in a host share a worker. */
    bool is_isolated;

    /* From the plugin's log. Another thread may release the last user of a closed host. */
    _Atomic int64_t live_cells, live_states;
};

uint64_t next_random(uint64_t *state);

/* Takes one step, and ends the process if the host then disagrees with the model. */
void actor_step(struct actor *actor);
void actor_verify(const struct actor *actor);
void actor_release_all(struct actor *actor);

bool actor_uses_host(const struct actor *actor, int64_t host);

/* Drops the shared cells of a host: all of them for a negative container. */
void actor_forget_entries(struct actor *actor, int64_t host, int container);

/* What is alive in the open host, as its ledger should say. */
oph_ledger_info actor_expected_counts(const struct actor *actor);

#endif
