/* Serving the requests that load, measure and unload a plugin, whose token is its oph_library. */
#ifndef OPHOST_WORKER_PROGRAM_PLUGINS_H
#define OPHOST_WORKER_PROGRAM_PLUGINS_H

#include "worker/program/job.h"

void plugins_load(struct job *job);
void plugins_measure(struct job *job);
void plugins_unload(struct job *job);

#endif
