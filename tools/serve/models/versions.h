/* One load of a model: a session for each version in its folder. */
#ifndef OPHOST_SERVE_VERSIONS_H
#define OPHOST_SERVE_VERSIONS_H

#include "batch_axis.h"
#include "plugins.h"
#include "statistics.h"

enum { VERSION_DIGITS = 18 };

/* Those that still take requests, oldest first; see batching.h. */
typedef struct open_batches {
    pthread_mutex_t lock;
    struct batch *first;
} open_batches;

/* It is counted, so that requests and sequences keep the one that they began with. */
typedef struct model_version {
    _Atomic int64_t references;
    char number[VERSION_DIGITS + 1];
    oph_session *session;
    model_config config;
    batch_axis batch;
    open_batches open_batches;
    char *stamp; /* of its files, or NULL */
    model_statistics statistics;
} model_version;

/* Both take NULL. */
model_version *version_retain(model_version *version);
void version_release(model_version *version);

/* Whether two loads of a version are known to be of the same files and the same plugins' code. */
bool version_is_same(const model_version *one, const model_version *other);

/* Zero is an empty list. */
typedef struct version_list {
    model_version **items; /* oldest first */
    int count;
} version_list;

/* Loads all or nothing. A model with no numbered folders is version 1. */
bool versions_load(plugin_list *plugins, const char *folder, const oph_session_options *options,
                   version_list *out_versions, problem *why);

/* The version of that number, or the newest for ""; or NULL. */
model_version *versions_find(const version_list *versions, const char *number);

/* A list with references of its own; it is empty if memory ran out. */
version_list versions_copy(const version_list *versions);
void versions_release(version_list *versions);

#endif
