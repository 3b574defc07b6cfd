/* Writing a watch folder: a .npy file for each value, and watch.json, which lists them in the order
 * of computation. docs/comparing.md gives the format, which later releases must go on reading. */
#ifndef OPHOST_WATCH_FOLDER_H
#define OPHOST_WATCH_FOLDER_H

#include "base/arena.h"

struct saved_value {
    oph_watch_point point; /* with no tensor */
    const char *file;
    int64_t order; /* the index is sorted by this, and then by `number` */
    int64_t number;
};

/* What one run has saved so far. */
struct folder {
    struct arena *arena;
    const char *path;
    LIST(struct saved_value) values;
};

/* The point's strings must last until the index is written. */
MUST_USE oph_error *folder_save(struct folder *folder, const oph_watch_point *point, int64_t order);

MUST_USE oph_error *folder_write_index(struct folder *folder, bool is_complete);

#endif
