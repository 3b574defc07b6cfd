/* The mock devices. */
#include "mock_device.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    DEVICE_BYTES = 256 << 20,
    /* Long enough for the host to run ahead, and so to show a wait that is missing. */
    DELAY_MICROSECONDS = 200,
};

struct block {
    struct block *next;
    int64_t device;
    char *hidden;
    char *real;
    size_t bytes;
};

struct event {
    int64_t recorded; /* marks queued */
    int64_t reached;
};

struct task {
    struct task *next;
    struct mock_work work;
    char *staged;                                    /* a copy of host memory, or of a job */
    void (*run_job)(const void *job, int64_t count); /* in place of the work's `run` */
    int64_t item_count;
    size_t array_count;
    int32_t device;
    struct event *event;
    int64_t mark;
    bool is_wait;
};

struct stream {
    pthread_t thread;
    struct task *tasks; /* the first is running or about to */
    bool is_closing;
    const char *fault;
};

/* One lock guards all of this, every stream and every event; work runs outside it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct block *blocks;
static uint64_t used_bytes[MOCK_DEVICE_COUNT];
static struct mock_counts counts;
static int64_t allocation_limit = -1;
static _Thread_local int64_t current_device = -1;

static void unlock_and_tell(void) {
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

struct mock_counts mock_counts(void) {
    pthread_mutex_lock(&lock);
    struct mock_counts copy = counts;
    pthread_mutex_unlock(&lock);
    return copy;
}

/* ---- Memory ---- */

void mock_limit_allocations(int64_t count) {
    pthread_mutex_lock(&lock);
    allocation_limit = count;
    pthread_mutex_unlock(&lock);
}

static oph_code count(oph_call *call, int64_t *out_count) {
    (void)call;
    *out_count = MOCK_DEVICE_COUNT;
    return OPH_OK;
}

static oph_code allocate(oph_call *call, uint64_t bytes, void **out_memory) {
    pthread_mutex_lock(&lock);
    struct block *block = bytes <= DEVICE_BYTES - used_bytes[call->device_index] &&
                                  counts.allocations != allocation_limit
                              ? malloc(sizeof *block)
                              : NULL;
    if (block) {
        *block = (struct block){blocks, call->device_index,
                                mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                                malloc(bytes), bytes};
        if (block->hidden == MAP_FAILED || !block->real) abort();
        memset(block->real, 0xff, bytes); /* NaN, should anything read it unwritten */
        blocks = block;
        used_bytes[block->device] += bytes;
        counts.allocations++;
        counts.live_blocks++;
        *out_memory = block->hidden;
    }
    pthread_mutex_unlock(&lock);
    return block ? OPH_OK : oph_fail(call, OPH_OUT_OF_MEMORY, "the device is out of memory");
}

static void free_memory(oph_call *call, void *memory) {
    pthread_mutex_lock(&lock);
    struct block **link = &blocks;
    while ((*link)->hidden != memory) link = &(*link)->next;
    struct block *block = *link;
    *link = block->next;
    used_bytes[call->device_index] -= block->bytes;
    counts.live_blocks--;
    pthread_mutex_unlock(&lock);
    munmap(block->hidden, block->bytes);
    free(block->real);
    free(block);
}

/* Called with the lock held, when the work is about to run. */
static bool reveal(oph_tensor *tensor) {
    if (tensor->device_type != OPH_DEVICE_OTHER || !oph_count(tensor)) return true;
    for (const struct block *block = blocks; block; block = block->next) {
        uintptr_t offset = (uintptr_t)tensor->data - (uintptr_t)block->hidden;
        if (block->device != tensor->device_index || offset >= block->bytes ||
            (size_t)oph_bytes(tensor) > block->bytes - offset)
            continue;
        tensor->data = block->real + offset;
        return true;
    }
    return false;
}

static bool reveal_task(struct task *task) {
    bool revealed = true;
    for (int i = 0; i < MOCK_MOST_TENSORS; i++) revealed &= reveal(&task->work.tensors[i]);
    for (size_t i = 0; i < task->array_count; i++) {
        oph_tensor first_byte = {NULL, OPH_DEVICE_OTHER, task->device, .dtype = OPH_UINT8};
        char *pointer = task->staged + i * sizeof(void *);
        memcpy(&first_byte.data, pointer, sizeof(void *));
        revealed &= !first_byte.data || reveal(&first_byte);
        memcpy(pointer, &first_byte.data, sizeof(void *));
    }
    return revealed;
}

/* ---- Streams ---- */

/* Called with the lock held, which it gives up meanwhile. */
static void run_task(struct stream *stream, struct task *task) {
    while (task->is_wait && task->event->reached < task->mark) pthread_cond_wait(&changed, &lock);
    if (task->event && !task->is_wait) task->event->reached = task->mark;
    if (task->event) return;
    pthread_mutex_unlock(&lock);
    usleep(DELAY_MICROSECONDS);
    pthread_mutex_lock(&lock);
    if (!reveal_task(task))
        stream->fault = "queued work used memory that was freed, or is not the device's";
    if (stream->fault) return;
    pthread_mutex_unlock(&lock);
    if (task->run_job)
        task->run_job(task->staged, task->item_count);
    else
        task->work.run(&task->work);
    pthread_mutex_lock(&lock);
}

static void *serve(void *argument) {
    struct stream *stream = argument;
    pthread_mutex_lock(&lock);
    while (stream->tasks || !stream->is_closing) {
        struct task *task = stream->tasks;
        if (!task) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        run_task(stream, task);
        stream->tasks = task->next;
        free(task->staged);
        free(task);
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static oph_code create_stream(oph_call *call, void **out_stream) {
    (void)call;
    struct stream *stream = *out_stream = calloc(1, sizeof *stream);
    if (!stream || pthread_create(&stream->thread, NULL, serve, stream)) abort();
    pthread_mutex_lock(&lock);
    counts.live_streams++;
    pthread_mutex_unlock(&lock);
    return OPH_OK;
}

static void destroy_stream(oph_call *call, void *opaque) {
    struct stream *stream = opaque;
    pthread_mutex_lock(&lock);
    if (stream->tasks) oph_log(call, OPH_LOG_ERROR, "a stream was destroyed before it was drained");
    stream->is_closing = true;
    counts.live_streams--;
    unlock_and_tell();
    pthread_join(stream->thread, NULL);
    free(stream);
}

static oph_code synchronize(oph_call *call, void *opaque) {
    struct stream *stream = opaque;
    pthread_mutex_lock(&lock);
    counts.waits++;
    while (stream->tasks) pthread_cond_wait(&changed, &lock);
    const char *fault = stream->fault;
    stream->fault = NULL;
    pthread_mutex_unlock(&lock);
    return fault ? oph_fail(call, OPH_FAILED, "%s", fault) : OPH_OK;
}

static struct task *create_task(void) {
    struct task *task = calloc(1, sizeof *task);
    if (!task) abort();
    return task;
}

/* Called with the lock held, which it gives up. */
static oph_code enqueue(struct stream *stream, struct task *task) {
    struct task **link = &stream->tasks;
    while (*link) link = &(*link)->next;
    *link = task;
    unlock_and_tell();
    return OPH_OK;
}

static void keep_tensor(struct mock_work *work, int64_t index, const oph_tensor *tensor) {
    work->tensors[index] = *tensor;
    work->tensors[index].shape = work->shapes[index];
    for (int32_t i = 0; i < tensor->rank; i++) work->shapes[index][i] = tensor->shape[i];
}

static void copy_now(const struct mock_work *work) {
    memcpy(work->tensors[0].data, work->tensors[1].data, (size_t)oph_bytes(&work->tensors[1]));
}

static oph_code copy(oph_call *call, void *stream, const oph_tensor *to, const oph_tensor *from) {
    (void)call;
    struct task *task = create_task();
    task->work.run = copy_now;
    keep_tensor(&task->work, 0, to);
    keep_tensor(&task->work, 1, from);
    bool is_upload = from->device_type == OPH_DEVICE_CPU;
    if (is_upload) {
        if (!(task->staged = malloc((size_t)oph_bytes(from)))) abort();
        task->work.tensors[1].data = memcpy(task->staged, from->data, (size_t)oph_bytes(from));
    }
    pthread_mutex_lock(&lock);
    ++*(is_upload                           ? &counts.uploads
        : to->device_type == OPH_DEVICE_CPU ? &counts.downloads
                                            : &counts.device_copies);
    if (is_upload) counts.uploaded_bytes += oph_bytes(from);
    if (to->device_type == OPH_DEVICE_CPU) counts.downloaded_bytes += oph_bytes(from);
    return enqueue(stream, task);
}

oph_code mock_launch(oph_call *call, void (*run)(const struct mock_work *work),
                     uint32_t host_inputs, const oph_tensor *extra, const int64_t numbers[4]) {
    int64_t total = call->input_count + call->output_count;
    if (total >= MOCK_MOST_TENSORS)
        return oph_fail(call, OPH_UNSUPPORTED, "the mock device takes fewer arguments");
    if (current_device != call->device_index)
        return oph_fail(call, OPH_FAILED, "the device is not the current one");
    struct task *task = create_task();
    task->work.run = run;
    if (numbers) memcpy(task->work.numbers, numbers, sizeof task->work.numbers);
    if (extra) keep_tensor(&task->work, total, extra);
    for (int64_t i = 0; i < total; i++) {
        bool is_input = i < call->input_count;
        const oph_tensor *tensor =
            is_input ? call->inputs[i] : call->outputs[i - call->input_count];
        if (!tensor || (is_input && host_inputs >> i & 1)) continue;
        keep_tensor(&task->work, i, tensor);
        if (tensor->device_type == OPH_DEVICE_OTHER && tensor->device_index == call->device_index)
            continue;
        free(task);
        return oph_fail(call, OPH_FAILED, "argument %d is not on the kernel's device", (int)i);
    }
    pthread_mutex_lock(&lock);
    return enqueue(call->stream, task);
}

oph_code mock_launch_job(oph_call *call, void (*run)(const void *job, int64_t count),
                         const void *job, size_t bytes, size_t array_count, int64_t count) {
    if (current_device != call->device_index)
        return oph_fail(call, OPH_FAILED, "the device is not the current one");
    struct task *task = create_task();
    if (!(task->staged = malloc(bytes))) abort();
    memcpy(task->staged, job, bytes);
    task->run_job = run;
    task->item_count = count;
    task->array_count = array_count;
    task->device = (int32_t)call->device_index;
    pthread_mutex_lock(&lock);
    return enqueue(call->stream, task);
}

/* ---- Events ---- */

static oph_code create_event(oph_call *call, void **out_event) {
    (void)call;
    if (!(*out_event = calloc(1, sizeof(struct event)))) abort();
    return OPH_OK;
}

static void destroy_event(oph_call *call, void *event) {
    (void)call;
    free(event);
}

static oph_code enqueue_mark(struct event *event, struct stream *stream, bool is_wait) {
    struct task *task = create_task();
    pthread_mutex_lock(&lock);
    event->recorded += !is_wait;
    task->event = event;
    task->mark = event->recorded;
    task->is_wait = is_wait;
    return enqueue(stream, task);
}

static oph_code record_event(oph_call *call, void *event, void *stream) {
    (void)call;
    return enqueue_mark(event, stream, false);
}

static oph_code wait_event(oph_call *call, void *event, void *stream) {
    (void)call;
    return enqueue_mark(event, stream, true);
}

static oph_code enter(oph_call *call, int64_t *out_saved) {
    *out_saved = current_device;
    current_device = call->device_index;
    return OPH_OK;
}

static oph_code leave(oph_call *call, int64_t saved) {
    (void)call;
    current_device = saved;
    return OPH_OK;
}

const oph_device mock_device = {
    .size = sizeof(oph_device),
    .name = "mock",
    .type = OPH_DEVICE_OTHER,
    .count = count,
    .allocate = allocate,
    .free = free_memory,
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
    .synchronize = synchronize,
    .copy = copy,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record_event = record_event,
    .wait_event = wait_event,
    .enter = enter,
    .leave = leave,
    .user_data = NULL,
};
