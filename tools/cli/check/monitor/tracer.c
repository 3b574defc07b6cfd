/* Closes and opens pages, and keeps the record. */
#include "tracer.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "child.h"
#include "machine.h"
#include "monitor.h"
#include "system.h"

enum { MOST_REGIONS = 400, MOST_OPEN_PAGES = 8, COMPARED_BYTES = 16 };

struct region {
    uint8_t *low, *high;
    const struct block *block;
    int faults;
    bool is_closed;
};

static struct {
    spin_lock lock; /* for closing and opening */
    _Atomic bool is_on;
    int closed_protection;
    struct region regions[MOST_REGIONS];
    int region_count;
} tracer;

static _Thread_local struct {
    struct trace *trace;
    bool after_exchange;
    const uint8_t *retried; /* the last address that faulted although its page was open */
    /* Of the instruction that is being stepped */
    struct {
        uint8_t *page;
        const struct region *region;
    } open[MOST_OPEN_PAGES];
    int open_count;
    struct access *writing;
    uint8_t before[COMPARED_BYTES];
} own;

static size_t page_size(void) {
    return (size_t)getpagesize();
}

static uint8_t *page_of(const uint8_t *address) {
    return (uint8_t *)address - (uintptr_t)address % page_size();
}

static void set_closed(struct region *region, bool is_closed) {
    if (region->is_closed == is_closed) return;
    region->is_closed = is_closed;
    mprotect(region->low, (size_t)(region->high - region->low),
             is_closed ? tracer.closed_protection : PROT_READ | PROT_WRITE);
}

static void open_region(struct region *region) {
    spin_acquire(&tracer.lock);
    set_closed(region, false);
    spin_release(&tracer.lock);
}

static bool add_region(uint8_t *low, uint8_t *high, const struct block *block) {
    if (low < high && tracer.region_count < MOST_REGIONS)
        tracer.regions[tracer.region_count++] = (struct region){low, high, block, 0, false};
    return tracer.region_count < MOST_REGIONS;
}

static bool add_block(struct block *block, void *unused) {
    (void)unused;
    return block->is_packed || block->is_runtimes || add_region(block->low, block->high, block);
}

static void add_static_data(const struct object *object) {
    if (object->owner == OWNER_PLUGIN) add_region(object->data_start, object->data_end, NULL);
}

bool trace_is_possible(void) {
    static int is_debugged = -1; /* a debugger takes the signals for its own */
    if (is_debugged < 0) is_debugged = is_being_debugged();
    return machine_can_step() && !is_sanitized() && !is_debugged && !threads_running();
}

void trace_start(uint8_t *stack_low, uint8_t *stack_high, bool only_writes) {
    tracer.closed_protection = only_writes ? PROT_READ : PROT_NONE;
    tracer.region_count = 0;
    if (stack_low) add_region(page_of(stack_low), page_of(stack_high) + page_size(), NULL);
    objects_visit_loaded(add_static_data);
    heap_visit(add_block, NULL);
    tracer.is_on = true;
}

void trace_record(struct trace *trace) {
    own.trace = trace;
    own.after_exchange = false;
    spin_acquire(&tracer.lock);
    for (struct region *region = tracer.regions; region < tracer.regions + tracer.region_count;
         region++) {
        region->faults = 0;
        if (tracer.is_on && !(region->block && region->block->is_freed)) set_closed(region, true);
    }
    spin_release(&tracer.lock);
}

void trace_stop(void) {
    own.trace = NULL;
    if (!tracer.is_on) return;
    spin_acquire(&tracer.lock);
    for (int i = 0; i < tracer.region_count; i++) set_closed(&tracer.regions[i], false);
    tracer.is_on = false;
    spin_release(&tracer.lock);
}

bool trace_is_on(void) {
    return tracer.is_on;
}

/* Returns the record, or NULL if there is none to complete. */
static struct access *note(struct access access) {
    struct trace *trace = own.trace;
    if (!trace || !tracer.is_on || trace->count == trace->capacity) return NULL;
    locks_read(&access.locks);
    access.after_exchange = own.after_exchange;
    struct access *noted = &trace->accesses[trace->count++];
    *noted = access;
    if (!trace->pause || trace->count - 1 != trace->pause_at) return noted;
    const bool was_in_plugin = this_thread.in_plugin;
    this_thread.in_plugin = false;
    trace->pause(trace->context, noted);
    this_thread.in_plugin = was_in_plugin;
    return NULL;
}

static struct region *find_region(const uint8_t *address) {
    for (int i = 0; i < tracer.region_count; i++)
        if (address >= tracer.regions[i].low && address < tracer.regions[i].high)
            return &tracer.regions[i];
    return NULL;
}

void trace_note_free(const struct block *block) {
    struct region *region = tracer.is_on ? find_region(block->low) : NULL;
    if (!region) return;
    if (block_is_plugins(block))
        note((struct access){ACCESS_FREE, block->start, .block = block, .has_changed = true});
    open_region(region);
}

void trace_note_lock(const void *lock, const void *caller) {
    note((struct access){ACCESS_LOCK, lock, .instruction = caller});
}

static size_t compared_bytes(const uint8_t *address) {
    const size_t left = (size_t)(page_of(address) + page_size() - address);
    return left < COMPARED_BYTES ? left : COMPARED_BYTES;
}

static struct access *note_fault(const struct region *region, const uint8_t *address,
                                 const void *context) {
    static const enum access_kind kinds[] = {[WRITE_STORE] = ACCESS_STORE,
                                             [WRITE_UPDATE] = ACCESS_UPDATE,
                                             [WRITE_ATOMIC] = ACCESS_ATOMIC,
                                             [WRITE_EXCHANGE] = ACCESS_ATOMIC};
    struct access access = {ACCESS_READ, address, machine_instruction(context),
                            .block = region->block};
    stack_note_interruption(access.instruction);
    if (machine_was_writing(context)) {
        const enum write_kind kind = machine_classify_write(access.instruction);
        access.kind = kinds[kind];
        own.after_exchange |= kind == WRITE_EXCHANGE;
    }
    struct access *noted = note(access);
    return access.kind == ACCESS_READ ? NULL : noted;
}

static bool step_with_page_open(const struct region *region, uint8_t *address, void *context) {
    spin_acquire(&tracer.lock);
    const bool steps = region->is_closed;
    if (steps) {
        mprotect(page_of(address), page_size(), PROT_READ | PROT_WRITE);
        own.open[own.open_count].page = page_of(address);
        own.open[own.open_count++].region = region;
        machine_set_stepping(context, true);
    }
    spin_release(&tracer.lock);
    return steps;
}

bool trace_take_fault(uint8_t *address, void *context) {
    struct region *region = find_region(address);
    if (!region) return false;
    /* Another thread may have opened it since the fault, or be opening it now. */
    spin_acquire(&tracer.lock);
    const bool is_closed = region->is_closed;
    spin_release(&tracer.lock);
    if (!is_closed && own.retried == address) return false;
    own.retried = is_closed ? NULL : address;
    if (!is_closed) return true;
    const int reason = errno;
    struct access *write = this_thread.in_lock ? NULL : note_fault(region, address, context);
    region->faults += !this_thread.in_lock;
    if (!own.trace || region->faults > own.trace->most_per_region ||
        own.open_count == MOST_OPEN_PAGES)
        open_region(region);
    if (step_with_page_open(region, address, context) && write) {
        own.writing = write;
        memcpy(own.before, address, compared_bytes(address));
    }
    errno = reason;
    return true;
}

bool trace_take_step(void *context) {
    if (!own.open_count) return false;
    const int reason = errno;
    machine_set_stepping(context, false);
    if (own.writing) {
        const uint8_t *address = own.writing->address;
        own.writing->has_changed = memcmp(own.before, address, compared_bytes(address)) != 0;
        own.writing = NULL;
    }
    spin_acquire(&tracer.lock);
    while (own.open_count > 0)
        if (own.open[--own.open_count].region->is_closed)
            mprotect(own.open[own.open_count].page, page_size(), tracer.closed_protection);
    spin_release(&tracer.lock);
    errno = reason;
    return true;
}
