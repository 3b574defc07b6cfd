/* Running a frame while the embedder or a watcher is told of each step. */
#ifndef OPHOST_SESSION_OBSERVE_H
#define OPHOST_SESSION_OBSERVE_H

#include "session/step.h"

/* An observer that the host provides. Unlike the embedder's, it sees slots, and can fail a run. */
struct watcher {
    const bool *watched; /* by label */
    /* Before the first step of each frame, and after each step. */
    oph_error *(*enter)(struct watcher *watcher, const struct frame *frame);
    oph_error *(*follow)(struct watcher *watcher, const struct step *step);
    /* After the outermost frame, whatever the outcome. */
    oph_error *(*finish)(struct watcher *watcher, bool succeeded);
    void (*free)(struct watcher *watcher);
};

/* frame_run, for a thread that is observed. */
MUST_USE oph_error *observe_run(struct frame *frame);

#endif
