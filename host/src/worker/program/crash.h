/* A worker's last words: which call it died in, of what, and where. */
#ifndef OPHOST_WORKER_PROGRAM_CRASH_H
#define OPHOST_WORKER_PROGRAM_CRASH_H

#include <pthread.h>
#include <stdint.h>

void crash_install_handlers(void);

/* From now on, what goes wrong on this thread is blamed on the call on that channel. */
void crash_watch_thread(int32_t channel);

/* Makes a call of exit() a report, which comes before the handlers that plugins have registered so
 * far. The worker's own exit is crash_quit. */
void crash_watch_exit(void);
_Noreturn void crash_quit(void);

/* Has a thread report where it is, and the worker die. */
void crash_abandon(pthread_t thread);

/* For a worker that cannot go on. */
_Noreturn void crash_with_cause(const char *cause);

#endif
