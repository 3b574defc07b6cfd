/* The served folder: its models, and the one host that runs them all. [any thread]
 *
 * One host means one thread pool, and one mapping of each generation of a plugin. What must not
 * outlast a load belongs to its sessions: each has its own containers, and keeps the code that it
 * was made with. So a reload only swaps sessions, and a request that has retained one runs wholly
 * on it. The old code and resources go with the last such request or sequence. */
#ifndef OPHOST_SERVE_REPOSITORY_H
#define OPHOST_SERVE_REPOSITORY_H

#include "sequence_table.h"
#include "traffic.h"
#include "versions.h"
#include "workers.h"

typedef struct model_repository model_repository;

/* A name that has been seen in the folder, loaded or not. It lasts as long as the repository. */
typedef struct served_model served_model;

/* Loads every model. One that is broken is logged, and is no failure of this. */
bool repository_open(const server_settings *settings, model_repository **out_repository,
                     problem *why);

/* Nothing may be using it. Logs what the host still holds. NULL is ignored. */
void repository_close(model_repository *repository);

oph_host *repository_host(const model_repository *repository);
worker_table *repository_workers(model_repository *repository);

/* Of all models. */
int64_t repository_count_stuck_runs(const model_repository *repository);

/* Takes note of new folders, without loading them. */
bool repository_scan(model_repository *repository, problem *why);

/* Loads the plugins and models again, but for models that were unloaded on request. A version
 * that has not changed, and can answer, stays as it is. */
bool repository_reload(model_repository *repository, problem *why);

/* After a failure the model serves what it served before. */
bool repository_load(model_repository *repository, served_model *model, problem *why);
void repository_unload(model_repository *repository, served_model *model);

served_model *repository_find(const model_repository *repository, const char *name); /* or NULL */

/* The model after `previous` by name, or the first for NULL; NULL at the end. */
served_model *repository_next(const model_repository *repository, const served_model *previous);

const char *model_name(const served_model *model);
model_traffic *model_traffic_of(served_model *model);
sequence_table *model_sequences(served_model *model);

/* The version of that number, or the newest for "", which the caller releases; or NULL. */
model_version *model_find_version(served_model *model, const char *number);

/* What the model serves now, which the caller releases. `out_reason` says why that is nothing, or
 * is not what the last load asked for; otherwise it is "". */
version_list model_versions(served_model *model, problem *out_reason);

/* Whether a version that the model serves can answer now. It cannot while a run of it is stuck,
 * while a worker of its waits to start, or once it has lost state with a worker. */
bool model_check_version(served_model *model, const model_version *version, problem *why);

#endif
