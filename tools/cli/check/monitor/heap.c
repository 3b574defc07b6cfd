/* Cuts blocks in order from two reserved ranges, and keeps a record of each for good. */
#include "heap.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "child.h"
#include "monitor.h"
#include "tracer.h"

enum {
    MOST_BLOCKS = 1 << 21,     /* in each arena */
    MOST_LIVE_PAGED = 20000,   /* each is two mappings, and Linux allows about 65,000 */
    LEAST_ALWAYS_PAGED = 2048, /* bytes, whatever the thread's allowance */
    PACKED_BYTES = 1 << 28,
    MOST_FILLED = 1 << 20, /* of a block that is not an output */
    MOST_VERIFIED = 4096,  /* of the newest live blocks, at a time */
    MOST_SPARE = 128,
    PAGED_CANARIES = 64, /* the most on each side */
    PACKED_CANARIES = 16,
    POISON = 0xdd, /* of a packed block that was freed; no pointer is made of it */
};
#define DEFAULT_ALLOWANCE (INT64_C(8) << 30)

struct arena {
    uint8_t *start, *unused, *end;
    struct block *blocks; /* in order of address */
    _Atomic int64_t count;
};

static struct {
    spin_lock lock;
    struct arena paged, packed;
    struct stack *stacks;
    _Atomic int64_t stack_count;
    struct block *newest;
    struct block *poisoned; /* packed blocks that were freed since the last heap_verify */
    struct block *spare;    /* freed ones whose pages are still open */
    int spare_count;
    bool recycles;
    size_t page;
    enum layout layout;
    int64_t serial, live_paged, limit;
    _Atomic int64_t live_blocks, live_bytes[BLOCK_ALLOCATE + 1];
} heap;

static const struct {
    const char *text, *freer;
} kinds[] = {
    [BLOCK_MALLOC] = {"memory from malloc or new", "free or delete"},
    [BLOCK_ALLOCATE] = {"memory from oph_allocate", "oph_free"},
    [BLOCK_STATIC] = {"the static buffer of strtok, localtime or gmtime", NULL},
    [BLOCK_SCRATCH] = {"scratch memory", NULL},
    [BLOCK_INPUT] = {"an input", NULL},
    [BLOCK_OUTPUT] = {"an output", NULL},
    [BLOCK_DESCRIPTION] = {"the text that describe fills", NULL},
    [BLOCK_STATE] = {"the data that restore is given", NULL},
    [BLOCK_HOST_DATA] = {"memory from the host, such as a constant or what prepare made", NULL},
    [BLOCK_HOST_OBJECT] = {"a handle or argument that was only borrowed", NULL},
};

const char *block_kind_text(enum block_kind kind) {
    return kinds[kind].text;
}

static bool open_arena(struct arena *arena, size_t bytes, int protection) {
    arena->blocks = monitor_reserve(MOST_BLOCKS * sizeof(struct block), PROT_READ | PROT_WRITE);
    while (bytes >= 1 << 20 && !(arena->start = monitor_reserve(bytes, protection))) bytes /= 4;
    arena->unused = arena->start;
    arena->end = arena->start ? arena->start + bytes : NULL;
    return arena->blocks && arena->start;
}

void heap_start(void) {
    heap.page = (size_t)getpagesize();
    heap.stacks = monitor_reserve(MOST_BLOCKS * sizeof *heap.stacks, PROT_READ | PROT_WRITE);
    if (!heap.stacks || !open_arena(&heap.packed, PACKED_BYTES, PROT_READ | PROT_WRITE) ||
        !open_arena(&heap.paged, (size_t)1 << 36, PROT_NONE))
        child_give_up("there is no address space for guard pages");
    heap_set_allowance(0);
}

void heap_set_layout(enum layout layout) {
    heap.layout = layout;
}

void heap_set_recycling(bool recycles) {
    heap.recycles = recycles;
}

uint8_t heap_fill(void) {
    return heap.layout == LAYOUT_FIRST ? FIRST_FILL : SECOND_FILL;
}

int64_t heap_live_blocks(void) {
    return heap.live_blocks;
}

int64_t heap_live_bytes(enum block_kind kind) {
    return heap.live_bytes[kind];
}

static int64_t all_live_bytes(void) {
    return heap.live_bytes[BLOCK_MALLOC] + heap.live_bytes[BLOCK_ALLOCATE];
}

void heap_set_allowance(int64_t bytes) {
    heap.limit = all_live_bytes() + (bytes ? bytes : DEFAULT_ALLOWANCE);
}

bool heap_allows(size_t bytes) {
    return bytes <= (size_t)heap.limit && (int64_t)bytes + all_live_bytes() <= heap.limit;
}

int64_t heap_next_serial(void) {
    return heap.serial;
}

static const struct stack *keep_stack(const struct stack *stack) {
    if (!stack || !stack->count) return NULL;
    const int64_t index = heap.stack_count++;
    return index < MOST_BLOCKS ? memcpy(&heap.stacks[index], stack, sizeof *stack) : NULL;
}

/* ---- Allocating ---- */

static uint8_t *align_up(uint8_t *address, size_t alignment) {
    return address + (-(uintptr_t)address & (alignment - 1));
}

static struct block *add_block(struct arena *arena, struct block block, uint8_t *end) {
    arena->unused = end;
    arena->blocks[arena->count] = block;
    return &arena->blocks[arena->count++];
}

static bool has_room(const struct arena *arena, size_t bytes) {
    return arena->count < MOST_BLOCKS && bytes < (size_t)(arena->end - arena->unused);
}

static struct block lay_out(uint8_t *low, size_t span, size_t bytes, size_t alignment) {
    uint8_t *start = heap.layout == LAYOUT_FIRST ? low + ((span - bytes) & -alignment) : low;
    return (struct block){start, bytes, .low = low, .high = low + span};
}

static bool is_recycled(enum block_kind kind) {
    return heap.recycles && kind >= BLOCK_SCRATCH;
}

static struct block *place_on_spare_pages(size_t bytes, size_t alignment) {
    for (struct block **link = &heap.spare, *block; (block = *link); link = &block->next) {
        const size_t span = (size_t)(block->high - block->low);
        if (bytes > span || span > 2 * bytes + heap.page) continue;
        *link = block->next;
        heap.spare_count--;
        *block = lay_out(block->low, span, bytes, alignment);
        return block;
    }
    return NULL;
}

static struct block *place_on_pages(size_t bytes, size_t alignment) {
    const size_t span = (bytes + heap.page - 1) & -heap.page;
    if (heap.live_paged == MOST_LIVE_PAGED || bytes > span ||
        !has_room(&heap.paged, span + alignment + 2 * heap.page))
        return NULL;
    uint8_t *low = align_up(heap.paged.unused + heap.page, alignment);
    if (mprotect(low, span, PROT_READ | PROT_WRITE) != 0) return NULL;
    heap.live_paged++;
    return add_block(&heap.paged, lay_out(low, span, bytes, alignment), low + span + heap.page);
}

static struct block *place_packed(size_t bytes, size_t alignment) {
    if (bytes > PACKED_BYTES || !has_room(&heap.packed, bytes + alignment + 2 * PACKED_CANARIES))
        return NULL;
    uint8_t *start = align_up(heap.packed.unused + PACKED_CANARIES, alignment);
    uint8_t *high = start + bytes + PACKED_CANARIES;
    return add_block(&heap.packed,
                     (struct block){start, bytes, start - PACKED_CANARIES, high, .is_packed = true},
                     high);
}

static uint8_t *first_canary(const struct block *block) {
    return block->start - block->low > PAGED_CANARIES ? block->start - PAGED_CANARIES : block->low;
}

static uint8_t *canaries_end(const struct block *block) {
    uint8_t *end = block->start + block->bytes;
    return block->high - end > PAGED_CANARIES ? end + PAGED_CANARIES : block->high;
}

static bool is_listed(const struct block *block) {
    return block->kind <= BLOCK_SCRATCH || block->kind == BLOCK_OUTPUT;
}

static bool is_counted(const struct block *block) {
    return block_is_plugins(block) && !block->is_helpers;
}

static void fill(struct block *block) {
    /* It differs between the layouts, so that reading one changes a result. */
    block->canary = heap_fill() ^ 0x62;
    uint8_t *end = block->start + block->bytes;
    const bool is_whole = block->kind == BLOCK_OUTPUT || block->bytes < MOST_FILLED;
    memset(first_canary(block), block->canary, (size_t)(block->start - first_canary(block)));
    memset(block->start, heap_fill(), is_whole ? block->bytes : MOST_FILLED);
    memset(end, block->canary, (size_t)(canaries_end(block) - end));
}

struct block *heap_allocate(enum block_kind kind, size_t bytes, size_t alignment,
                            const struct stack *stack) {
    const bool wants_pages =
        kind >= BLOCK_INPUT || bytes >= LEAST_ALWAYS_PAGED || this_thread.page_allowance > 0;
    if (kind < BLOCK_INPUT && this_thread.page_allowance > 0) this_thread.page_allowance--;
    spin_acquire(&heap.lock);
    struct block *block = is_recycled(kind) ? place_on_spare_pages(bytes, alignment) : NULL;
    if (!block && wants_pages) block = place_on_pages(bytes, alignment);
    if (!block) block = place_packed(bytes, alignment);
    if (block) {
        block->kind = kind;
        block->serial = heap.serial++;
        block->allocated = keep_stack(stack);
        block->is_helpers = this_thread.is_helper;
        fill(block);
    }
    if (block && is_listed(block)) {
        block->older = heap.newest;
        if (heap.newest) heap.newest->newer = block;
        heap.newest = block;
    }
    if (block && is_counted(block)) {
        heap.live_blocks++;
        heap.live_bytes[kind] += (int64_t)bytes;
    }
    spin_release(&heap.lock);
    return block;
}

void heap_clear(const struct block *block) {
    memset(block->start, 0, block->bytes < MOST_FILLED ? block->bytes : MOST_FILLED);
}

void heap_set_read_only(struct block *block, bool is_read_only) {
    if (block->is_packed || block->is_read_only == is_read_only || (is_read_only && heap.recycles))
        return;
    block->is_read_only = is_read_only;
    mprotect(block->low, (size_t)(block->high - block->low),
             is_read_only ? PROT_READ : PROT_READ | PROT_WRITE);
}

/* ---- Finding and explaining ---- */

/* Each block's share of the arena starts `margin` before its `low`. */
static struct block *find_in(const struct arena *arena, const uint8_t *address, size_t margin) {
    if (address < arena->start || address >= arena->end) return NULL;
    int64_t low = 0, high = arena->count;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        *(arena->blocks[middle].low - margin <= address ? &low : &high) = middle;
    }
    return high ? &arena->blocks[low] : NULL;
}

struct block *heap_find(const void *address) {
    struct block *block = find_in(&heap.paged, address, heap.page);
    return block ? block : find_in(&heap.packed, address, 0);
}

static void cite(const struct block *block) {
    child_cite("freed", block->freed);
    child_cite("allocated", block->allocated);
}

void heap_explain(const struct block *block, const uint8_t *address, bool is_write) {
    const ptrdiff_t offset = address - block->start;
    const char *verb = is_write ? "write" : "read", *side = offset < 0 ? "before" : "past";
    const char *text = kinds[block->kind].text;
    cite(block);
    if (block->is_freed && block->name)
        child_fail_here("used after release: \"%s\", %s of an earlier run, was touched",
                        block->name, text);
    if (block->is_freed)
        child_fail_here("used after release: %s was %s after it was freed", text,
                        is_write ? "written" : "read");
    if (block->kind == BLOCK_INPUT && offset >= 0 && (size_t)offset < block->bytes)
        child_fail_here("changed input: \"%s\" was written to", block->name);
    if (block->name)
        child_fail_here("%s %s %s: byte %td of \"%s\", which has %zu, is out of bounds", verb, side,
                        text, offset, block->name, block->bytes);
    child_fail_here("%s %s a block: byte %td of %s, which has %zu, is out of bounds (%s)", verb,
                    side, offset, text, block->bytes, offset < 0 ? "an underrun" : "an overrun");
}

/* The first byte in [from, to) that is not `expected`, or NULL. */
static const uint8_t *find_change(const uint8_t *from, const uint8_t *to, uint8_t expected) {
    if (from == to || (*from == expected && memcmp(from, from + 1, (size_t)(to - from - 1)) == 0))
        return NULL;
    while (*from == expected && from < to - 1) from++;
    return from;
}

static const uint8_t *find_damage(const struct block *block) {
    const uint8_t *end = block->start + block->bytes;
    const uint8_t *damage = find_change(end, canaries_end(block), block->canary);
    if (!damage) damage = find_change(first_canary(block), block->start, block->canary);
    return damage || !block->is_freed ? damage : find_change(block->start, end, POISON);
}

/* No page caught this write, so its line is not known. A sanitizer watches only malloc's blocks. */
static _Noreturn void explain_damage(const struct block *block, const uint8_t *damage,
                                     bool is_freeing) {
    if (block->kind == BLOCK_MALLOC)
        child_advise("it was found afterwards, so for its line build with -fsanitize=address");
    else if (is_freeing)
        child_advise("it was found when the memory was freed");
    heap_explain(block, damage, true);
}

void heap_verify(void) {
    const struct block *block = NULL;
    const uint8_t *damage = NULL;
    spin_acquire(&heap.lock);
    for (; heap.poisoned && !damage; heap.poisoned = heap.poisoned->next)
        damage = find_damage(block = heap.poisoned);
    const struct block *live = heap.newest;
    for (int i = 0; live && !damage && i < MOST_VERIFIED; i++, live = live->older)
        damage = find_damage(block = live);
    spin_release(&heap.lock);
    if (damage) explain_damage(block, damage, false);
}

void heap_visit(bool (*visit)(struct block *block, void *context), void *context) {
    spin_acquire(&heap.lock);
    for (struct block *block = heap.newest; block && visit(block, context);) block = block->older;
    spin_release(&heap.lock);
}

/* ---- Freeing ---- */

static void require_freeable(const struct block *block, const void *memory, enum block_kind kind) {
    if (!block->is_freed && memory == block->start && kind == block->kind) return;
    const char *text = kinds[block->kind].text;
    cite(block);
    if (block->is_freed)
        child_fail_here("released twice: %s was freed again (a double free)", text);
    if (kind != block->kind && kinds[kind].freer)
        child_fail_here("wrong free: %s was given to %s", text, kinds[kind].freer);
    child_fail_here("wrong free: a pointer into the middle of %s was freed", text);
}

static void retire(struct block *block) {
    if (is_listed(block)) {
        if (block->older) block->older->newer = block->newer;
        *(block->newer ? &block->newer->older : &heap.newest) = block->older;
    }
    if (is_counted(block)) {
        heap.live_blocks--;
        heap.live_bytes[block->kind] -= (int64_t)block->bytes;
    }
    if (block->is_packed) {
        memset(block->start, POISON, block->bytes);
        block->next = heap.poisoned;
        heap.poisoned = block;
        return;
    }
    if (is_recycled(block->kind) && !block->is_read_only && heap.spare_count < MOST_SPARE) {
        block->next = heap.spare;
        heap.spare = block;
        heap.spare_count++;
        return;
    }
    heap.live_paged--;
    if (block->high > block->low)
        (void)mmap(block->low, (size_t)(block->high - block->low), PROT_NONE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

void heap_free(struct block *block, const void *memory, enum block_kind kind) {
    trace_note_free(block);
    require_freeable(block, memory, kind);
    const uint8_t *damage = find_damage(block);
    if (damage) explain_damage(block, damage, true);
    struct stack stack = {0};
    if (block_is_plugins(block) && !block->is_packed) stack_capture(&stack);
    spin_acquire(&heap.lock);
    const bool was_freed = block->is_freed; /* by another thread, just now */
    block->is_freed = true;
    if (!was_freed) {
        block->freed = keep_stack(&stack);
        retire(block);
    }
    spin_release(&heap.lock);
    if (was_freed) require_freeable(block, memory, kind);
}
