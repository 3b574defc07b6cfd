/* Each side counts itself in and then looks for the other, so at least one of them sees it. Unlike
 * a lock, the counts can simply be reset in the child. */
#include "fork_guard.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

static atomic_int calls, forks;

static void wait_for_none(atomic_int *count) {
    while (*count) nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

void nn_block_forks(void) {
    for (calls++; forks; calls++) {
        calls--;
        wait_for_none(&forks);
    }
}

void nn_allow_forks(void) {
    calls--;
}

static void prepare_fork(void) {
    forks++;
    wait_for_none(&calls);
}

static void resume_parent(void) {
    forks--;
}

static void resume_child(void) {
    calls = 0;
    forks = 0;
}

/* OpenBLAS has registered its handler by now, so ours runs before that one. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(prepare_fork, resume_parent, resume_child);
}
