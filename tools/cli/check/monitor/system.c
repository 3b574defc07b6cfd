/* Records of what a plugin holds, each with the backtrace of where it got it. */
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "child.h"
#include "monitor.h"

enum { MOST_DESCRIPTORS = 512, MOST_RECORDS = 1 << 18, MOST_WAITED_MILLISECONDS = 200 };

struct mapping {
    uint8_t *start, *end;
    int64_t live_bytes;
    struct stack mapped, unmapped;
};

static struct records {
    struct descriptor {
        bool is_foreign;
        struct stack opened, closed;
    } descriptors[MOST_DESCRIPTORS];
    struct stack keys[PTHREAD_KEYS_MAX];
    struct mapping mappings[MOST_RECORDS];
    struct thread_record threads[MOST_RECORDS];
    struct thread_record *held_threads;
    int64_t mapping_count, thread_count, mapped_bytes;
    pid_t process;
    spin_lock lock;
} * records;

/* ---- Descriptors ---- */

/* poll says of many at once whether they are open. */
static int64_t visit_descriptors(void (*visit)(int descriptor)) {
    struct pollfd all[MOST_DESCRIPTORS];
    const int total = getdtablesize() < MOST_DESCRIPTORS ? getdtablesize() : MOST_DESCRIPTORS;
    for (int i = 0; i < total; i++) all[i] = (struct pollfd){.fd = i};
    while (poll(all, (nfds_t)total, 0) < 0 && errno == EINTR) continue;
    int64_t count = 0;
    for (int i = 0; i < total; i++) {
        if (all[i].revents & POLLNVAL) continue;
        count++;
        if (visit) visit(i);
    }
    return count;
}

static void mark_foreign(int descriptor) {
    records->descriptors[descriptor].is_foreign = true;
}

void system_start(void) {
    records = monitor_reserve(sizeof *records, PROT_READ | PROT_WRITE);
    if (!records) child_give_up("out of memory");
    records->process = getpid();
    visit_descriptors(mark_foreign);
}

int64_t descriptors_open(void) {
    return visit_descriptors(NULL);
}

static int highest;

static void note_highest(int descriptor) {
    if (!records->descriptors[descriptor].is_foreign && descriptor > highest) highest = descriptor;
}

const char *descriptor_cite_newest(void) {
    static char target[256];
    char path[64];
    visit_descriptors(note_highest);
    child_cite("opened", &records->descriptors[highest].opened);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", highest);
    return readlink(path, target, sizeof target - 1) > 0 ? target : "a file";
}

void descriptor_opened(int descriptor) {
    if (descriptor < 0 || descriptor >= MOST_DESCRIPTORS) return;
    stack_capture(&records->descriptors[descriptor].opened);
    records->descriptors[descriptor].closed.count = 0;
}

void descriptor_closing(int descriptor) {
    /* A process that a plugin forks may close what it likes. */
    if (descriptor < 0 || descriptor >= MOST_DESCRIPTORS || getpid() != records->process) return;
    struct descriptor *record = &records->descriptors[descriptor];
    if (record->is_foreign)
        child_fail_here("wrong close: descriptor %d is not the plugin's to close", descriptor);
    if (fcntl(descriptor, F_GETFD) >= 0) {
        stack_capture(&record->closed);
        return;
    }
    child_cite("closed", &record->closed);
    child_cite("opened", &record->opened);
    child_fail_here("closed twice: descriptor %d is not open, and by now it could be another "
                    "file's (a double close)",
                    descriptor);
}

/* ---- Mappings ---- */

static size_t whole_pages(size_t bytes) {
    const size_t page = (size_t)getpagesize();
    return (bytes + page - 1) & -page;
}

static struct mapping *find_mapping(const uint8_t *address) {
    for (int64_t i = records->mapping_count - 1; i >= 0; i--)
        if (address >= records->mappings[i].start && address < records->mappings[i].end)
            return &records->mappings[i];
    return NULL;
}

int64_t mapped_bytes(void) {
    return records->mapped_bytes;
}

void mapping_cite_newest(void) {
    int64_t i = records->mapping_count - 1;
    while (i > 0 && !records->mappings[i].live_bytes) i--;
    if (i >= 0) child_cite("mapped", &records->mappings[i].mapped);
}

void mapping_added(void *start, size_t bytes) {
    struct mapping mapping = {start, (uint8_t *)start + whole_pages(bytes),
                              .live_bytes = (int64_t)whole_pages(bytes)};
    stack_capture(&mapping.mapped);
    spin_acquire(&records->lock);
    if (records->mapping_count < MOST_RECORDS) {
        records->mappings[records->mapping_count++] = mapping;
        records->mapped_bytes += mapping.live_bytes;
    }
    spin_release(&records->lock);
}

static void cite_mapping(const struct mapping *mapping) {
    child_cite("unmapped", &mapping->unmapped);
    child_cite("mapped", &mapping->mapped);
}

bool mapping_removed(void *start, size_t bytes) {
    struct mapping *mapping = find_mapping(start);
    if (!mapping || (uintptr_t)start % (uintptr_t)getpagesize() || !bytes) return false;
    int64_t removed = (int64_t)whole_pages(bytes);
    const bool is_too_long = removed > mapping->end - (uint8_t *)start;
    if (!mapping->live_bytes || is_too_long) cite_mapping(mapping);
    if (!mapping->live_bytes) child_fail_here("released twice: a mapping was unmapped again");
    if (is_too_long) child_fail_here("wrong free: munmap was given more bytes than were mapped");
    stack_capture(&mapping->unmapped);
    spin_acquire(&records->lock);
    if (removed > mapping->live_bytes) removed = mapping->live_bytes;
    mapping->live_bytes -= removed;
    records->mapped_bytes -= removed;
    spin_release(&records->lock);
    return true;
}

void mapping_explain(const void *address) {
    const struct mapping *mapping = find_mapping(address);
    if (!mapping || mapping->live_bytes) return;
    cite_mapping(mapping);
    child_fail_here("used after release: a mapping was touched after munmap");
}

/* ---- Threads ---- */

/* Forgets the threads that have gone, and counts the rest. */
static int64_t count_threads(bool only_running) {
    int64_t count = 0;
    spin_acquire(&records->lock);
    for (struct thread_record **link = &records->held_threads, *thread; (thread = *link);) {
        const bool is_held = thread->is_running || thread->is_joinable;
        count += only_running ? thread->is_running : is_held;
        if (is_held)
            link = &thread->older;
        else
            *link = thread->older;
    }
    spin_release(&records->lock);
    return count;
}

int64_t threads_running(void) {
    return count_threads(true);
}

int64_t threads_held(void) {
    return count_threads(false);
}

void threads_await(int64_t count) {
    const double start = child_clock();
    for (int turn = 0; turn < 10 * MOST_WAITED_MILLISECONDS && threads_running() > count &&
                       child_clock() - start < MOST_WAITED_MILLISECONDS;
         turn++)
        usleep(1000);
}

void thread_cite_newest(void) {
    if (threads_held()) child_cite("started", &records->held_threads->started);
}

struct thread_record *thread_added(const struct stack *started, bool is_joinable) {
    struct thread_record *thread = NULL;
    spin_acquire(&records->lock);
    if (records->thread_count < MOST_RECORDS) {
        thread = &records->threads[records->thread_count++];
        *thread = (struct thread_record){.is_running = true,
                                         .is_joinable = is_joinable,
                                         .started = *started,
                                         .older = records->held_threads};
        records->held_threads = thread;
    }
    spin_release(&records->lock);
    return thread;
}

void thread_let_go(unsigned long identity) {
    if (!records) return;
    spin_acquire(&records->lock);
    for (struct thread_record *thread = records->held_threads; thread; thread = thread->older)
        if (thread->identity == identity) thread->is_joinable = false;
    spin_release(&records->lock);
}

/* ---- Keys ---- */

void key_added(unsigned key) {
    if (key < PTHREAD_KEYS_MAX) stack_capture(&records->keys[key]);
}

void key_removed(unsigned key) {
    if (records && key < PTHREAD_KEYS_MAX) records->keys[key].count = 0;
}

bool key_cite_any(void) {
    for (unsigned key = 0; key < PTHREAD_KEYS_MAX; key++) {
        if (!records->keys[key].count) continue;
        child_cite("created", &records->keys[key]);
        return true;
    }
    return false;
}
