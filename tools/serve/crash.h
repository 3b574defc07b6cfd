/* The server's last words, when code in its own process crashes, calls exit() or is stuck. */
#ifndef OPHOST_SERVE_CRASH_H
#define OPHOST_SERVE_CRASH_H

#include "serve/models/repository.h"

/* How long last words may take, before an alarm ends the process. */
enum { CRASH_ALARM_SECONDS = 10 };

/* Installs the handlers. The process still ends as it would have without them. */
void crash_watch(void);

/* Whose runs are listed after a crash that is in no op; may be NULL. */
void crash_set_repository(const model_repository *repository);

/* Names the model and the op of each run in progress, and stops its thread for good. Returns
 * whether there was one. */
bool crash_log_stuck_runs(const model_repository *repository);

#endif
