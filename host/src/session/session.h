/* A session: a program, the states of its nodes, and the plans and runners that run it. */
#ifndef OPHOST_SESSION_SESSION_H
#define OPHOST_SESSION_SESSION_H

#include "base/lock.h"
#include "session/state.h"
#include "session/thread_context.h"

struct oph_session {
    struct owner owner;
    struct arena arena;
    oph_inference *inference;
    const struct program *program;
    oph_session_options options;
    const void *scope; /* itself if it has its own containers, otherwise NULL */
    struct budget budget;
    struct node_state *states;
    struct hint_policy hints;

    struct lock lock;          /* guards these two lists */
    struct cached_plan *plans; /* see session/plan_cache.h */
    oph_runner *runners;       /* every one that exists, to cancel it or to free its memory */
};

/* Refuses the embedder's own memory for outputs that may stay on a device. */
MUST_USE oph_error *session_check_host_outputs(const oph_session *session);

#endif
