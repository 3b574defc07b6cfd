/* What the command line and the environment decide. */
#ifndef OPHOST_SERVE_SETTINGS_H
#define OPHOST_SERVE_SETTINGS_H

#include "common/isolation.h"

enum { TOKEN_CAPACITY = 1024 };

/* The options that are numbers: X(field, option, kind, lowest, highest, default, help). The kinds
 * are in common/number_option.h. */
#define NUMBER_SETTINGS(X)                                                                         \
    X(port, "port", COUNT, 0, 65535, "8000", "the port; 0 takes a free one")                       \
    X(threads, "threads", COUNT, 0, 1024, "0", "threads for one run; 0 is one a processor")        \
    X(runs, "runs", COUNT, 0, 1024, "0", "runs of a model at once; 0 is one a processor")          \
    X(queue, "queue", COUNT, 0, 65536, "128", "requests that may wait for a model")                \
    X(sequences, "sequences", COUNT, 0, 1 << 20, "1024", "open sequences of a model")              \
    X(connections, "connections", COUNT, 1, 65536, "512", "open connections")                      \
    X(body_bytes, "body-size", BYTES, 1, INT64_C(1) << 40, "128M", "the largest body")             \
    X(request_bytes, "request-memory", BYTES, 0, INT64_C(1) << 50, "0",                            \
      "for bodies, inputs and replies; 0 follows --memory-limit")                                  \
    X(json_depth, "json-depth", COUNT, 4, 2048, "64", "how deep JSON may nest")                    \
    X(memory_bytes, "memory-limit", BYTES, 0, INT64_C(1) << 50, "2G",                              \
      "for a model's runs; 0 is no limit")                                                         \
    X(deadline_milliseconds, "deadline", SECONDS, 1, 86400000, "30",                               \
      "for a run, and for its wait")                                                               \
    X(idle_milliseconds, "idle-time", SECONDS, 1000, 86400000, "60",                               \
      "until a silent connection is closed")                                                       \
    X(request_milliseconds, "request-time", SECONDS, 0, 86400000, "0",                             \
      "to send a request and read its reply; 0 is twice the idle time")                            \
    X(drain_milliseconds, "drain-time", SECONDS, 0, 86400000, "30",                                \
      "for requests to finish at the end")

typedef struct server_settings {
    const char *folder;
    const char *address;
    char token[TOKEN_CAPACITY]; /* or "" */
    bool protects_inference;
    bool logs_requests;
    bool has_strict_shapes;
    bool rewrites;
    isolation_settings isolation;
#define DECLARE_SETTING(field, ...) int64_t field;
    NUMBER_SETTINGS(DECLARE_SETTING)
#undef DECLARE_SETTING
} server_settings;

/* `ophost serve`, but for its `run`. */
extern const command serve_description;

/* Returns a status. The settings borrow from the command line. */
int settings_read(const arguments *given, server_settings *out_settings, problem *why);

#endif
