/* The memory of a channel, and taking turns through a futex. */
#include "worker/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    FIRST_SIZE = 1 << 16,
    KEPT_SIZE = 64 << 20,        /* touching new pages takes longer than filling them */
    FIRST_SEQUENCE = 0x6f70686f, /* so that memory which was cleared does not pass for a count */
    /* About what it costs to wake a thread on another processor. */
    SPIN_NANOSECONDS = 50000,
};

static bool map(struct channel *channel, size_t size) {
    if (channel->mapping_count == CHANNEL_MAPPING_LIMIT) return false;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, channel->file, 0);
    if (memory == MAP_FAILED) return false;
    channel->mappings[channel->mapping_count].start = channel->memory = memory;
    channel->mappings[channel->mapping_count++].size = channel->size = size;
    return true;
}

static oph_error *open_side(struct channel *channel, int file, int side) {
    *channel = (struct channel){.file = file, .sent = FIRST_SEQUENCE, .received = FIRST_SEQUENCE};
    if (!map(channel, FIRST_SIZE)) {
        oph_error *error = error_from_errno(errno, "cannot map memory to share with a worker");
        close(file);
        return error;
    }
    channel->ours = (struct channel_side *)channel->memory + side;
    channel->theirs = (struct channel_side *)channel->memory + !side;
    return NULL;
}

oph_error *channel_create(struct channel *channel) {
    int file = memfd_create("ophost-channel", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || ftruncate(file, FIRST_SIZE) != 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
        oph_error *error = error_from_errno(errno, "cannot make memory to share with a worker");
        if (file >= 0) close(file);
        return error;
    }
    TRY(open_side(channel, file, 0));
    channel->ours->sequence = channel->theirs->sequence = FIRST_SEQUENCE;
    channel->ours->processor = channel->theirs->processor = -1;
    return NULL;
}

oph_error *channel_attach(struct channel *channel, int file) {
    return open_side(channel, file, 1);
}

void channel_close(struct channel *channel) {
    for (int i = 0; i < channel->mapping_count; i++)
        munmap(channel->mappings[i].start, channel->mappings[i].size);
    close(channel->file);
}

bool channel_reach(struct channel *channel, size_t end, bool is_writing) {
    if (end <= channel->size) return true;
    struct stat status;
    if (end > INT64_MAX / 2 || fstat(channel->file, &status) != 0) return false;
    /* Both sides double, so what one has grown is a size that the other arrives at. */
    size_t size = channel->size;
    while (size < end) size *= 2;
    if ((size_t)status.st_size < size &&
        !(is_writing && ftruncate(channel->file, (off_t)size) == 0))
        return false;
    return map(channel, size);
}

void channel_trim(struct channel *channel) {
    if (channel->mapping_count <= 2) return;
    for (int i = 1; i + 1 < channel->mapping_count; i++)
        munmap(channel->mappings[i].start, channel->mappings[i].size);
    channel->mappings[1] = channel->mappings[channel->mapping_count - 1];
    channel->mapping_count = 2;
}

void channel_discard(const struct channel *channel, size_t end) {
    if (end > KEPT_SIZE)
        (void)!fallocate(channel->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, KEPT_SIZE,
                         (off_t)channel->size);
}

/* ---- Turns ---- */

static void wake(const struct channel *channel) {
    syscall(SYS_futex, &channel->ours->sequence, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void channel_send(struct channel *channel, size_t end) {
    atomic_store_explicit(&channel->ours->end, end, memory_order_relaxed);
    atomic_store_explicit(&channel->ours->processor, sched_getcpu(), memory_order_relaxed);
    channel->ours->sequence = ++channel->sent;
    if (channel->theirs->is_sleeping) wake(channel);
}

static bool is_silent(const struct channel *channel) {
    return channel->theirs->sequence == channel->received;
}

/* On one processor, spinning would only keep the other side from running. */
static void spin(const struct channel *channel) {
    enum { LOOKS_PER_CLOCK = 32 };
    if (channel->theirs->processor == sched_getcpu()) return;
    for (int64_t until = 0; is_silent(channel);) {
        for (int i = 0; i < LOOKS_PER_CLOCK; i++) {
            if (!is_silent(channel)) return;
#if defined(__x86_64__)
            __builtin_ia32_pause();
#endif
        }
        int64_t now = clock_precise();
        if (!until) until = now + SPIN_NANOSECONDS;
        if (now > until) return;
    }
}

enum channel_status channel_wait(struct channel *channel, int64_t nanoseconds, size_t *out_end) {
    spin(channel);
    if (is_silent(channel)) {
        const struct timespec timeout = {nanoseconds / 1000000000, nanoseconds % 1000000000};
        channel->ours->is_sleeping = 1;
        syscall(SYS_futex, &channel->theirs->sequence, FUTEX_WAIT, channel->received,
                nanoseconds < 0 ? NULL : &timeout, NULL, 0);
        atomic_store_explicit(&channel->ours->is_sleeping, 0, memory_order_relaxed);
    }
    uint32_t sequence = channel->theirs->sequence;
    if (channel->ours->sequence != channel->sent) return CHANNEL_OVERWRITTEN;
    if (sequence == channel->received) {
        wake(channel); /* in case the other side's `is_sleeping` was overwritten */
        return CHANNEL_SILENT;
    }
    *out_end = atomic_load_explicit(&channel->theirs->end, memory_order_relaxed);
    if (sequence != ++channel->received || !channel_reach(channel, *out_end, false))
        return CHANNEL_OVERWRITTEN;
    return CHANNEL_READY;
}
