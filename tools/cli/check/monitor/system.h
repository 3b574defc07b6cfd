/* What a plugin holds of the system's: descriptors, mappings, threads and keys. */
#ifndef OPHOST_CHECK_SYSTEM_H
#define OPHOST_CHECK_SYSTEM_H

#include "stack.h"

void system_start(void);

/* ---- Descriptors ---- */

/* Of the whole process, however they were opened. */
int64_t descriptors_open(void);

/* Cites where the newest was opened, if that is known, and gives what it is open on. */
const char *descriptor_cite_newest(void);

void descriptor_opened(int descriptor);

/* Fails the check unless it is open, and is not one that the process had before any plugin. */
void descriptor_closing(int descriptor);

/* ---- Mappings ---- */

int64_t mapped_bytes(void);
void mapping_cite_newest(void);
void mapping_added(void *start, size_t bytes);

/* Returns whether the range lay in a mapping of a plugin's. Fails the check if that has gone. */
bool mapping_removed(void *start, size_t bytes);

/* Fails the check if `address` is in a mapping that has gone. */
void mapping_explain(const void *address);

/* ---- Threads and keys ---- */

int64_t threads_running(void);

/* Those that run, or have ended and are neither joined nor detached. */
int64_t threads_held(void);

/* Gives the threads that are about to end a moment to do so, until `count` or fewer run. */
void threads_await(int64_t count);

void thread_cite_newest(void);

/* A thread of a plugin's is noted before it starts, and the record is then its own. */
struct thread_record {
    void *(*run)(void *argument);
    void *argument;
    _Atomic unsigned long identity;
    _Atomic bool is_running, is_joinable;
    struct stack started;
    struct thread_record *older;
};
struct thread_record *thread_added(const struct stack *started, bool is_joinable);
void thread_let_go(unsigned long identity);

/* Of pthread_key_create, with a destructor in a plugin. */
void key_added(unsigned key);
void key_removed(unsigned key);
bool key_cite_any(void);

#endif
