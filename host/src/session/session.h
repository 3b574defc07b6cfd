/* A session: the states of a program's nodes, and the runners that use them. */
#ifndef OPHOST_SESSION_SESSION_H
#define OPHOST_SESSION_SESSION_H

#include "session/family.h"
#include "session/state.h"

struct oph_session {
    struct owner owner;
    struct arena arena;
    struct family *family;
    struct node_state *states;
    struct cached_plan *plans; /* the family's, each with a pool of this session's runners */
};

/* Refuses the embedder's own memory for outputs that may stay on a device. */
MUST_USE oph_error *session_check_host_outputs(const oph_session *session);

#endif
