/* The options that run plugins in worker processes, for every command that has them. */
#ifndef OPHOST_COMMON_ISOLATION_H
#define OPHOST_COMMON_ISOLATION_H

#include "common/options.h"

/* clang-format off */
#define ISOLATION_OPTIONS                                                                          \
    {"isolate", 0, false, NULL, "run plugins in worker processes"},                                \
    {"worker-memory-limit", 0, false, "BYTES", "for each worker, such as 512M (default none)"},    \
    {"save-crashes", 0, false, "DIR", "save each call that kills a worker, with its inputs"}
/* clang-format on */

typedef struct isolation_settings {
    bool is_on;
    oph_worker_options worker; /* borrows from the command line */
} isolation_settings;

/* A failure is one of usage. */
bool isolation_read(const arguments *given, isolation_settings *out_settings, problem *why);

/* Comes before the host loads any plugin. Makes the folder for crashes if it is missing. */
bool isolation_apply(const isolation_settings *settings, oph_host *host, problem *why);

#endif
