/* One load of a model: a session for each version in its folder. */
#ifndef OPHOST_SERVE_VERSIONS_H
#define OPHOST_SERVE_VERSIONS_H

#include "plugins.h"

enum { VERSION_DIGITS = 18 };

typedef struct model_version {
    char number[VERSION_DIGITS + 1];
    oph_session *session;
} model_version;

/* Zero is an empty list. */
typedef struct version_list {
    model_version *items; /* oldest first */
    int count;
} version_list;

/* Loads all or nothing. A model with no numbered folders is version 1. */
bool versions_load(plugin_list *plugins, const char *folder, const oph_session_options *options,
                   version_list *out_versions, problem *why);

/* The version of that number, or the newest for ""; or NULL. */
const model_version *versions_find(const version_list *versions, const char *number);

/* A list with references of its own; it is empty if memory ran out. */
version_list versions_copy(const version_list *versions);
void versions_release(version_list *versions);

#endif
