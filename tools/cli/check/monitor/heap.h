/* An allocator that names memory faults. No address is used twice, and new memory holds known
 * bytes. A block has pages of its own, between two that cannot be touched, and canaries fill what
 * is left beside it. Where that would cost too much, it is packed between canaries alone. */
#ifndef OPHOST_CHECK_HEAP_H
#define OPHOST_CHECK_HEAP_H

#include <stddef.h>
#include <stdint.h>

#include "stack.h"

/* What a plugin must free comes first. */
enum block_kind {
    BLOCK_MALLOC,
    BLOCK_ALLOCATE,
    BLOCK_STATIC,
    BLOCK_SCRATCH,
    BLOCK_INPUT,
    BLOCK_OUTPUT,
    BLOCK_DESCRIPTION,
    BLOCK_STATE,
    BLOCK_HOST_DATA,
    BLOCK_HOST_OBJECT
};

struct block {
    uint8_t *start;
    size_t bytes;
    uint8_t *low, *high; /* what can be touched: its pages, or it and its canaries */
    const char *name;    /* of an input or output, as the op's description has it */
    const struct stack *allocated, *freed; /* or NULL */
    struct block *older, *newer;           /* in the list of live ones that a plugin can write */
    struct block *next;                    /* for whoever holds a list of blocks */
    int64_t serial;
    enum block_kind kind;
    uint8_t canary;
    bool is_packed, is_freed, is_read_only;
    bool is_runtimes; /* the C library asked for it, as for a FILE */
    bool is_helpers;  /* from a helper thread */
    bool is_reached;
};

static inline bool block_is_plugins(const struct block *block) {
    return block->kind <= BLOCK_ALLOCATE;
}

/* "memory from malloc", "scratch memory" */
const char *block_kind_text(enum block_kind kind);

void heap_start(void);

/* Two ways to lay out memory, on which no result may depend. In the first, new memory reads as tiny
 * floats and each block ends at a guard page. In the second it reads as NaN, and starts at one. */
enum layout { LAYOUT_FIRST, LAYOUT_SECOND };
enum { FIRST_FILL = 0xa5, SECOND_FILL = 0xff };
void heap_set_layout(enum layout layout);
uint8_t heap_fill(void);

/* Opening and closing pages is most of a check's time. While this is on, the pages of what the host
 * only lends are used again, with their guards, and inputs are not made read-only. So a pointer
 * that is kept to one goes unnoticed. */
void heap_set_recycling(bool recycles);

/* Lets plugins have so many bytes more than they have now; zero means plenty. */
void heap_set_allowance(int64_t bytes);
bool heap_allows(size_t bytes);

/* `stack` may be NULL. Returns NULL when there is no room left. [any thread] */
struct block *heap_allocate(enum block_kind kind, size_t bytes, size_t alignment,
                            const struct stack *stack);
void heap_clear(const struct block *block); /* of a new one */
void heap_set_read_only(struct block *block, bool is_read_only);

/* Frees what starts at `memory`, with the function that goes with `kind`. [any thread] */
void heap_free(struct block *block, const void *memory, enum block_kind kind);

/* The block that `address` is in or beside, live or not; or NULL. [any thread] */
struct block *heap_find(const void *address);

/* Fails the check for an access that faulted at `address`. */
_Noreturn void heap_explain(const struct block *block, const uint8_t *address, bool is_write);

/* Fails the check if a live block's canaries, or a packed one that was freed, have changed. */
void heap_verify(void);

/* Calls `visit` for each live block that a plugin can write, newest first, until it is false. It
 * must not allocate from this heap. */
void heap_visit(bool (*visit)(struct block *block, void *context), void *context);

/* Each block has a higher serial than those before it. */
int64_t heap_next_serial(void);

/* What plugins hold, but for what they got on helper threads. */
int64_t heap_live_blocks(void);
int64_t heap_live_bytes(enum block_kind kind);

#endif
