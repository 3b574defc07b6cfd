/* The commands of `ophost`, and what they share. Each is defined in the file of its name. */
#ifndef OPHOST_CLI_COMMANDS_H
#define OPHOST_CLI_COMMANDS_H

#include "common/options.h"

/* X(name), in the order of the help */
#define COMMANDS(X)                                                                                \
    X(run)                                                                                         \
    X(bench)                                                                                       \
    X(inspect)                                                                                     \
    X(new)                                                                                         \
    X(check)                                                                                       \
    X(compare)                                                                                     \
    X(serve)

#define DECLARE_COMMAND(name) extern const command name##_command;
COMMANDS(DECLARE_COMMAND)
#undef DECLARE_COMMAND

#define COMMAND_INDEX(name) COMMAND_INDEX_##name,
enum { COMMANDS(COMMAND_INDEX) COMMAND_COUNT };
#undef COMMAND_INDEX
extern const command *const commands[COMMAND_COUNT];

/* What "ophost --help" and the man page both say. */
#define OVERVIEW_PURPOSE "Runs ONNX models whose operators come from plugins."
#define OVERVIEW_STATUS "The exit status is 0 for success, 1 for failure and 2 for wrong usage."

/* Rows for the tables of options. */
#define PLUGIN_OPTION                                                                              \
    { "plugin", 'p', true, "PLUGIN", "load a .so file, or a domain" }
#define DEVICE_OPTION                                                                              \
    { "device", 0, false, "DEVICE", "the default for nodes, such as cuda:0" }
#define REWRITES_OPTION                                                                            \
    { "no-rewrites", 0, false, NULL, "let no op replace the nodes of its definition" }
#define JSON_OPTION                                                                                \
    { "json", 0, false, NULL, "print the results as JSON" }

/* Creates a host that logs to standard error, and follows REWRITES_OPTION. Zero threads means one
 * for each processor. */
bool create_host(const arguments *given, int64_t threads, oph_host **out_host, problem *why);

/* Also loads the plugin of each PLUGIN_OPTION. The caller releases it, whatever the outcome. */
bool open_host(const arguments *given, int64_t threads, oph_host **out_host, problem *why);

bool has_suffix(const char *text, const char *suffix);

#endif
