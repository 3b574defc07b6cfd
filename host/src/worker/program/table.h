/* The function table that plugins get in a worker. */
#ifndef OPHOST_WORKER_PROGRAM_TABLE_H
#define OPHOST_WORKER_PROGRAM_TABLE_H

#include <ophost/plugin.h>

extern const oph_api worker_api;

#endif
