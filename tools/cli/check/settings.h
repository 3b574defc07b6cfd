/* What the command line asks for. */
#ifndef OPHOST_CHECK_SETTINGS_H
#define OPHOST_CHECK_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

enum { MOST_PLUGINS = 16, MOST_OVERRIDES = 64, MOST_STEPS = 400, MOST_ELEMENTS = 1 << 24 };

/* An --attr OP.NAME=VALUE. */
struct override {
    const char *op, *name, *value;
};

/* An --only CHECK[:HISTORY:STEP,...]. */
struct selection {
    const char *check; /* NULL for all */
    int history;       /* zero for all, each with all its steps */
    bool steps[MOST_STEPS];
};

struct settings {
    const char *plugins[MOST_PLUGINS]; /* those that it needs, then the one to check */
    int plugin_count;
    struct pip_plugins *installed; /* where a domain is sought last */
    struct override overrides[MOST_OVERRIDES];
    int override_count;
    const char *only_op; /* or NULL */
    struct selection only;
    const char *user_folder; /* where the paths in overrides start from */
    const char *save_folder; /* absolute, or NULL */
    uint64_t seed;
    int64_t seconds;
    int64_t most_elements;  /* of a made-up input */
    bool has_most_elements; /* the user has chosen that, so sizes grow however slow the op is */
};

#endif
