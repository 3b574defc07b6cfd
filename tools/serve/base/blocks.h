/* The allocator of bodies, replies and all that the host holds. [any thread]
 *
 * malloc cannot both bound and reuse large blocks: each thread's arena keeps what was freed in it,
 * and small blocks split the free ones, so that the next request needs new pages all the same. Here
 * each large block is a mapping, and one cache for all threads keeps some of those that are freed.
 */
#ifndef OPHOST_SERVE_BLOCKS_H
#define OPHOST_SERVE_BLOCKS_H

#include <stddef.h>

enum { LARGE_BLOCK_BYTES = 64 << 10 };

/* Makes malloc give its own large blocks back to the system. Call it before there are threads. */
void blocks_prepare(void);

/* Says that so many bytes of small blocks were freed together. If they are many, they go back to
 * the system too. */
void blocks_trim(size_t small_bytes);

/* Memory with undefined contents, or NULL. `alignment` is a power of two up to 64, or zero. */
void *block_allocate(size_t bytes, size_t alignment);

/* Both need the size that the block has. The first is as realloc, for a greater size. */
void *block_grow(void *block, size_t bytes, size_t new_bytes);
void block_free(void *block, size_t bytes);

#endif
