/* Keeping RLIMIT_DATA at the plugins' share and the stacks of the worker's threads. */
#include "worker/program/memory_limit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

static uint64_t plugin_bytes;
static size_t stack_bytes;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t job_count;
static _Atomic int64_t pool_thread_count;

static void apply(void) {
    struct rlimit limit;
    if (!plugin_bytes || getrlimit(RLIMIT_DATA, &limit) != 0) return;
    uint64_t bytes = (uint64_t)(job_count + pool_thread_count) * stack_bytes;
    if (__builtin_add_overflow(bytes, plugin_bytes, &bytes)) bytes = UINT64_MAX;
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_DATA, &limit);
}

void memory_limit_set(uint64_t bytes) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &stack_bytes);
    pthread_attr_destroy(&attributes);
    plugin_bytes = bytes;
    apply();
}

void memory_limit_allow_job(void) {
    pthread_mutex_lock(&lock);
    job_count++;
    apply();
    pthread_mutex_unlock(&lock);
}

void memory_limit_allow_loop(int64_t thread_count) {
    int64_t wanted = thread_count - 1; /* the job's own is one */
    if (wanted <= pool_thread_count) return;
    pthread_mutex_lock(&lock);
    if (wanted > pool_thread_count) pool_thread_count = wanted;
    apply();
    pthread_mutex_unlock(&lock);
}
