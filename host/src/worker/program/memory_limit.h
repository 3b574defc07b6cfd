/* The worker's limit on private writable memory, which leaves out code and the channels.
 *
 * The system counts the whole stack of each thread, used or not. So the limit is raised for each
 * thread that the worker itself starts, and what was asked for is left to the plugins. */
#ifndef OPHOST_WORKER_PROGRAM_MEMORY_LIMIT_H
#define OPHOST_WORKER_PROGRAM_MEMORY_LIMIT_H

#include <stdint.h>

/* Zero is no limit. Called once, before any thread starts. */
void memory_limit_set(uint64_t bytes);

/* Before a job's thread starts, and before a loop runs on that many threads. [any thread] */
void memory_limit_allow_job(void);
void memory_limit_allow_loop(int64_t thread_count);

#endif
