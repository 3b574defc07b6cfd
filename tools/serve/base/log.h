/* The log: one JSON object a line on standard error, so that no text can forge a line. */
#ifndef OPHOST_SERVE_LOG_H
#define OPHOST_SERVE_LOG_H

#include <ophost/host.h>

/* `level` is an OPH_LOG_ constant. [any thread] */
OPH_PRINTF(2, 3) void log_event(int32_t level, const char *format, ...);

/* The host's logger. */
void log_from_host(void *user_data, int32_t level, const char *message);

#endif
