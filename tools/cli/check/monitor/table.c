/* The slots of the function table that the monitor serves itself. To make one fail, it asks the
 * host for more than there can be, so that the host's own way of failing follows. */

#include "callback.h"
#include "child.h"

enum { DATA_ALIGNMENT = 64 };
#define TOO_MUCH (UINT64_C(1) << 62)

static const oph_api *host;
static oph_api table;
static _Thread_local struct block *scratch_blocks;

static struct block *allocate_block(enum block_kind kind, uint64_t bytes) {
    struct stack stack = {0};
    if (this_thread.page_allowance > 0) stack_capture(&stack);
    return heap_allocate(kind, bytes, DATA_ALIGNMENT, &stack);
}

static void *allocate(oph_call *call, uint64_t bytes) {
    if (!heap_allows(bytes) || failure_is_due("oph_allocate was made to fail", true))
        return host->allocate(call, TOO_MUCH);
    const struct block *block = allocate_block(BLOCK_ALLOCATE, bytes);
    return block ? block->start : host->allocate(call, bytes);
}

static void free_memory(oph_call *call, void *memory) {
    struct block *block = heap_find(memory);
    if (block && block->kind != BLOCK_HOST_DATA)
        heap_free(block, memory, BLOCK_ALLOCATE);
    else
        (host->free)(call, memory);
}

static void *scratch(oph_call *call, uint64_t bytes) {
    require_outside_task("oph_scratch");
    if (!heap_allows(bytes) || failure_is_due("oph_scratch was made to fail", true))
        return host->scratch(call, TOO_MUCH);
    struct block *block = allocate_block(BLOCK_SCRATCH, bytes);
    if (!block) return host->scratch(call, bytes);
    block->next = scratch_blocks;
    scratch_blocks = block;
    return block->start;
}

void table_free_scratch(void) {
    for (struct block *block; (block = scratch_blocks);) {
        scratch_blocks = block->next;
        heap_free(block, block->start, BLOCK_SCRATCH);
    }
}

static oph_code cancelled(oph_call *call) {
    struct callback *callback = callback_current();
    if (!callback || !(callback->flags & CALLBACK_IN_RUN)) return host->cancelled(call);
    callback->is_cancelled |= failure_is_due("the run was cancelled", false);
    return callback->is_cancelled ? OPH_CANCELLED : host->cancelled(call);
}

static oph_code fail_format(oph_call *call, oph_code code, const char *format, va_list arguments) {
    require_outside_task("oph_fail");
    return host->fail_format(call, code, format, arguments);
}

static struct stack last_retain;
static spin_lock last_retain_lock;

static void note_retain(void) {
    struct stack stack;
    stack_capture(&stack);
    spin_acquire(&last_retain_lock);
    last_retain = stack;
    spin_release(&last_retain_lock);
}

static void retain(oph_call *call, oph_resource *resource) {
    note_retain();
    host->retain(call, resource);
}

static oph_code load_resource(oph_call *call, const char *op,
                              const oph_attribute *const *attributes, int64_t attribute_count,
                              oph_resource **out_resource) {
    note_retain();
    return host->load_resource(call, op, attributes, attribute_count, out_resource);
}

static oph_code write_state(oph_call *call, const void *data, uint64_t bytes) {
    bool must_fail = failure_is_due("oph_write_state was made to fail", true);
    return host->write_state(call, data, must_fail ? TOO_MUCH : bytes);
}

void table_cite_retain(void) {
    child_cite("last retained", &last_retain);
}

/* The first callback of all runs on the first thread, before there is another. */
const oph_api *table_for_plugins(const oph_api *host_table) {
    if (host) return &table;
    host = host_table;
    table = *host;
    table.allocate = allocate;
    table.free = free_memory;
    table.scratch = scratch;
    table.cancelled = cancelled;
    table.fail_format = fail_format;
    table.parallel_for = run_tasks;
    table.retain = retain;
    table.load_resource = load_resource;
    table.write_state = write_state;
    return &table;
}
