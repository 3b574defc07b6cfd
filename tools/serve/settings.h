/* What the command line and the environment decide. */
#ifndef OPHOST_SERVE_SETTINGS_H
#define OPHOST_SERVE_SETTINGS_H

#include "common/options.h"

enum { TOKEN_CAPACITY = 1024 };

/* The options that are numbers: X(field, option, value, lowest, highest, default, help). */
#define NUMBER_SETTINGS(X)                                                                         \
    X(port, "port", "N", 0, 65535, 8000, "the port; 0 takes a free one")                           \
    X(threads, "threads", "N", 0, 1024, 0, "threads for one run; 0 is one a processor")            \
    X(runs, "runs", "N", 0, 1024, 0, "runs of a model at once; 0 is one a processor")              \
    X(queue, "queue", "N", 0, 65536, 128, "requests that may wait for a model")                    \
    X(connections, "connections", "N", 1, 65536, 512, "open connections")                          \
    X(body_bytes, "body-size", "BYTES", 1, INT64_C(1) << 40, 16777216, "the largest body")         \
    X(json_depth, "json-depth", "N", 4, 2048, 64, "how deep JSON may nest")                        \
    X(memory_megabytes, "memory", "MIB", 0, 1 << 30, 2048, "for a model's runs; 0 is no limit")    \
    X(deadline_milliseconds, "deadline", "MS", 1, 86400000, 30000, "for a run, and for its wait")  \
    X(idle_seconds, "idle-time", "SECONDS", 1, 86400, 60, "until a silent connection is closed")   \
    X(drain_seconds, "drain-time", "SECONDS", 0, 86400, 30, "for requests to finish at the end")

typedef struct server_settings {
    const char *folder;
    const char *address;
    char token[TOKEN_CAPACITY]; /* or "" */
    bool protects_inference;
    bool logs_requests;
#define DECLARE_SETTING(field, ...) int64_t field;
    NUMBER_SETTINGS(DECLARE_SETTING)
#undef DECLARE_SETTING
} server_settings;

/* `ophost serve`, but for its `run`. */
extern const command serve_description;

/* Returns a status. The settings borrow from the command line. */
int settings_read(const arguments *given, server_settings *out_settings, problem *why);

#endif
