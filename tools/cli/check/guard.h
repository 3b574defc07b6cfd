/* An allocator that names memory faults. Each block ends at a page that cannot be touched, starts
 * with known bytes, and is never used again once it is freed. A fault fails the current check. */
#ifndef OPHOST_CHECK_GUARD_H
#define OPHOST_CHECK_GUARD_H

#include <ophost/host.h>
#include <stdbool.h>

/* What new memory holds. As floats, the first is tiny and the second is NaN. */
enum { FIRST_FILL = 0xa5, SECOND_FILL = 0xff };

/* Reserves address space and handles SIGSEGV. Call it once, in the child. */
void guard_start(void);

/* Sets what new memory holds from now on, and changes what malloc leaves in new and freed memory.
 */
void guard_set_fill(int fill);

/* Memory for a tensor, with no slack after it. `name` must last. An input is read-only. */
void *guard_new_input(const char *name, const oph_tensor *tensor);
void *guard_new_output(const char *name, const oph_tensor *like);
void guard_free_tensor(void *memory);

/* For oph_host_options. Only memory that a plugin can reach is guarded, which is cheaper, unless
 * guard_host_objects asks for the host's own too. */
void *guard_allocate(void *user_data, uint64_t bytes, uint64_t alignment);
void guard_free(void *user_data, void *memory, uint64_t bytes);
void guard_host_objects(bool guarded);

struct usage {
    int64_t blocks, bytes; /* live, from guard_allocate */
    int64_t malloc_bytes;  /* live in the whole process */
};
struct usage guard_usage(void);

/* Lets `skipped` calls of guard_allocate succeed, and fails the next. */
void guard_fail_allocation(int64_t skipped);

/* Calls that off, and says whether the allocation was reached. */
bool guard_stop_failing(void);

#endif
