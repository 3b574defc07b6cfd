/* A family: what a session and its forks share. */
#ifndef OPHOST_SESSION_FAMILY_H
#define OPHOST_SESSION_FAMILY_H

#include "session/plan_cache.h"
#include "session/thread_context.h"

struct family {
    struct owner owner;
    struct arena arena; /* keeps the prepared constants */
    oph_inference *inference;
    const struct program *program;
    oph_session_options options;
    const void *scope; /* itself if it has its own containers, otherwise NULL */
    struct budget budget;
    struct hint_policy hints;

    struct lock lock;          /* guards these two lists, and each session's `plans` */
    struct cached_plan *plans; /* with no runners; see session/plan_cache.h */
    oph_runner *runners;       /* every one that exists, to cancel it or to free its memory */
};

/* Checks the options, and compiles the graph. */
MUST_USE oph_error *family_create(oph_graph *graph, const oph_session_options *options,
                                  struct family **out_family);

#endif
