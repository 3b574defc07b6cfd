/* Guarded blocks, cut in order from one reserved range, and the handler that explains a fault. */
#include "guard.h"

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "child.h"

enum {
    MOST_BLOCKS = 1 << 22,
    MOST_LIVE_BLOCKS = 20000, /* each is two mappings, and Linux allows about 65,000 */
    LARGEST_FILLED = 1 << 26,
    DATA_ALIGNMENT = 64, /* of all that the host gives a plugin */
    CANARY = 0xc7,
    CANARY_BYTES = 64, /* the most that are kept on each side */
};

enum role { ROLE_INPUT, ROLE_OUTPUT, ROLE_DATA, ROLE_HOST_OBJECT };

/* It lies in [pages, fence), and the page at `fence` cannot be touched. */
struct block {
    uint8_t *pages, *start, *end, *fence;
    const char *name;
    enum role role;
    bool freed;
};

static struct {
    pthread_mutex_t lock; /* for adding a block */
    uint8_t *range, *unused, *range_end;
    struct block *blocks; /* in order of address */
    _Atomic int64_t block_count, live_count;
    size_t page_size;
    int fill;
    bool host_objects;
    _Atomic int64_t host_blocks, host_bytes, allocation_count, failing_allocation;
} guard = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The block whose pages or fence hold `address`, or NULL. */
static struct block *find_block(const void *address) {
    uintptr_t wanted = (uintptr_t)address;
    if (wanted < (uintptr_t)guard.range || wanted >= (uintptr_t)guard.range_end) return NULL;
    int64_t low = 0, high = guard.block_count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *((uintptr_t)guard.blocks[middle].pages <= wanted ? &low : &high) = middle;
    }
    return high ? &guard.blocks[low] : NULL;
}

static _Noreturn void fail_freed(const struct block *block, const uint8_t *address) {
    if (block->role == ROLE_INPUT || block->role == ROLE_OUTPUT)
        child_fail_in_phase("used after release: \"%s\" of an earlier run was touched",
                            block->name);
    if (block->role == ROLE_HOST_OBJECT)
        child_fail_in_phase("used after release: a handle or argument that was only borrowed, or "
                            "was already released, was touched");
    /* The host's note of a block lies before what the plugin got, and only freeing reads it. */
    if (address < block->start + DATA_ALIGNMENT)
        child_fail_in_phase("released twice: memory from oph_allocate was freed again");
    child_fail_in_phase("used after release: memory from the host was touched after it was freed");
}

static _Noreturn void fail_outside(const struct block *block, const uint8_t *address) {
    const char *side = address < block->start ? "before" : "past";
    if (block->role == ROLE_INPUT && address < block->end)
        child_fail_in_phase("changed input: \"%s\" was written to", block->name);
    if (block->role == ROLE_INPUT)
        child_fail_in_phase("read past an input: byte %td of \"%s\", which has %td, was touched",
                            address - block->start, block->name, block->end - block->start);
    if (block->role == ROLE_OUTPUT)
        child_fail_in_phase("write %s an output: byte %td of \"%s\", which has %td, was touched",
                            side, address - block->start, block->name, block->end - block->start);
    child_fail_in_phase("write %s a block: the edge of memory from the host (an output, scratch "
                        "memory or oph_allocate) was crossed",
                        side);
}

/* The process is about to end, so it matters little that formatting is not safe in a handler. */
static void explain_fault(int number, siginfo_t *information, void *context) {
    (void)context;
    const struct block *block = find_block(information->si_addr);
    if (block && block->freed) fail_freed(block, information->si_addr);
    if (block) fail_outside(block, information->si_addr);
    if (information->si_code == SI_KERNEL)
        child_fail_in_phase("crash: a wild pointer, such as one read from memory that is "
                            "uninitialised or used after release, was followed");
    if ((uintptr_t)information->si_addr < guard.page_size)
        child_advise("NULL is also what a kernel gets for an absent optional argument, and for the "
                     "data of an output whose shape is not inferred (call oph_allocate_output)");
    child_fail_in_phase("crash: %s at address 0x%" PRIxPTR, strsignal(number),
                        (uintptr_t)information->si_addr);
}

static void *reserve(void *address, size_t bytes, int protection) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    void *memory = mmap(address, bytes, protection, flags, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void guard_start(void) {
    guard.page_size = (size_t)sysconf(_SC_PAGESIZE);
    guard.blocks = reserve(NULL, MOST_BLOCKS * sizeof(struct block), PROT_READ | PROT_WRITE);
    size_t bytes = (size_t)1 << 36;
    while (bytes && !(guard.range = reserve(NULL, bytes, PROT_NONE))) bytes /= 4;
    if (!guard.blocks || !guard.range) child_give_up("there is no address space for guard pages");
    guard.unused = guard.range + guard.page_size;
    guard.range_end = guard.range + bytes;
    guard_set_fill(FIRST_FILL);

    static char stack[1 << 16]; /* so that a stack overflow is explained too */
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = explain_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, NULL);
}

void guard_set_fill(int fill) {
    guard.fill = fill;
    mallopt(M_PERTURB, fill == FIRST_FILL ? 0x5a : 0x3c);
}

static uint8_t *first_canary(const struct block *block) {
    return block->start - block->pages > CANARY_BYTES ? block->start - CANARY_BYTES : block->pages;
}

/* NULL once the range or the system's mappings have run out. */
static struct block *new_block(enum role role, const char *name, size_t bytes, size_t alignment) {
    size_t span = (bytes + guard.page_size - 1) & -guard.page_size;
    struct block *block = NULL;
    pthread_mutex_lock(&guard.lock);
    uint8_t *pages = guard.unused;
    if (guard.block_count < MOST_BLOCKS && span < (size_t)(guard.range_end - pages) &&
        mprotect(pages, span, PROT_READ | PROT_WRITE) == 0) {
        uint8_t *start = pages + ((span - bytes) & -alignment);
        block = &guard.blocks[guard.block_count];
        *block = (struct block){pages, start, start + bytes, pages + span, name, role, false};
        guard.unused = block->fence + guard.page_size;
        guard.block_count++;
        guard.live_count++;
    }
    pthread_mutex_unlock(&guard.lock);
    if (!block) return NULL;
    memset(first_canary(block), CANARY, (size_t)(block->start - first_canary(block)));
    memset(block->start, guard.fill, bytes < LARGEST_FILLED ? bytes : LARGEST_FILLED);
    memset(block->end, CANARY, (size_t)(block->fence - block->end));
    return block;
}

static void free_block(struct block *block) {
    if (block->freed) fail_freed(block, block->start);
    for (const uint8_t *byte = first_canary(block); byte < block->start; byte++)
        if (*byte != CANARY) fail_outside(block, byte);
    for (const uint8_t *byte = block->end; byte < block->fence; byte++)
        if (*byte != CANARY) fail_outside(block, byte);
    block->freed = true;
    guard.live_count--;
    if (block->fence > block->pages)
        reserve(block->pages, (size_t)(block->fence - block->pages), PROT_NONE);
}

void *guard_new_input(const char *name, const oph_tensor *tensor) {
    size_t bytes = (size_t)oph_bytes(tensor);
    struct block *block = new_block(ROLE_INPUT, name, bytes, 1);
    if (!block) child_give_up("there is no address space for guard pages");
    if (bytes) memcpy(block->start, tensor->data, bytes);
    mprotect(block->pages, (size_t)(block->fence - block->pages), PROT_READ);
    return block->start;
}

void *guard_new_output(const char *name, const oph_tensor *like) {
    struct block *block = new_block(ROLE_OUTPUT, name, (size_t)oph_bytes(like), 1);
    return block ? block->start : NULL;
}

void guard_free_tensor(void *memory) {
    struct block *block = find_block(memory);
    if (block) free_block(block);
}

void *guard_allocate(void *user_data, uint64_t bytes, uint64_t alignment) {
    (void)user_data;
    if (++guard.allocation_count == guard.failing_allocation) return NULL;
    enum role role = alignment == DATA_ALIGNMENT ? ROLE_DATA : ROLE_HOST_OBJECT;
    struct block *block = NULL;
    if ((role == ROLE_DATA || guard.host_objects) && guard.live_count < MOST_LIVE_BLOCKS)
        block = new_block(role, "", bytes, alignment);
    void *memory = block ? block->start : memalign(alignment, bytes);
    if (!memory) return NULL;
    guard.host_blocks++;
    guard.host_bytes += (int64_t)bytes;
    return memory;
}

void guard_free(void *user_data, void *memory, uint64_t bytes) {
    (void)user_data;
    struct block *block = find_block(memory);
    if (block)
        free_block(block);
    else
        free(memory);
    guard.host_blocks--;
    guard.host_bytes -= (int64_t)bytes;
}

void guard_host_objects(bool guarded) {
    guard.host_objects = guarded;
}

/* A sanitizer replaces malloc, and mallinfo2 then sees nothing. */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

struct usage guard_usage(void) {
    struct usage usage = {.blocks = guard.host_blocks, .bytes = guard.host_bytes};
    if (__sanitizer_get_current_allocated_bytes) {
        usage.malloc_bytes = (int64_t)__sanitizer_get_current_allocated_bytes();
    } else {
        struct mallinfo2 heap = mallinfo2();
        usage.malloc_bytes = (int64_t)(heap.uordblks + heap.hblkhd);
    }
    return usage;
}

void guard_fail_allocation(int64_t skipped) {
    guard.failing_allocation = guard.allocation_count + skipped + 1;
}

bool guard_stop_failing(void) {
    return atomic_exchange(&guard.failing_allocation, 0) <= guard.allocation_count;
}
