/* Keeps forks and calls of OpenBLAS apart. OpenBLAS stops its threads before each fork, and if they
 * are at work for another thread, that hangs the process. */
#ifndef STD_NN_FORK_GUARD_H
#define STD_NN_FORK_GUARD_H

/* A fork waits until no thread is between these two. [any thread] */
void nn_block_forks(void);
void nn_allow_forks(void);

#endif
