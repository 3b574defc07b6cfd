/* The mock devices. */
#include "mock_caller.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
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
    size_t staged_bytes; /* of a job */
    size_t array_count;
    int32_t device;
    struct event *event;
    int64_t mark;
    bool is_wait;
};

struct watcher {
    struct watcher *next;
    void (*ended)(void *context);
    void *context;
};

struct graph {
    uint64_t number;
    struct task *tasks;
    struct watcher *watchers;
    bool is_broken;
};

struct stream {
    pthread_t thread;
    struct task *tasks; /* the first is running or about to */
    bool is_closing;
    int64_t hold; /* it stands still while this is `current_hold` */
    struct graph *capture;
    const char *fault;
};

/* One lock guards all of this, every stream and every event; work runs outside it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct block *blocks;
static uint64_t used_bytes[MOCK_DEVICE_COUNT];
static struct mock_counts counts;
static int64_t allocation_limit = -1;
static int64_t current_hold = 1;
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

/* NULL if the device is full. */
static void *create_block(int64_t device, uint64_t bytes) {
    pthread_mutex_lock(&lock);
    struct block *block =
        bytes <= MOCK_DEVICE_BYTES - used_bytes[device] && counts.allocations != allocation_limit
            ? malloc(sizeof *block)
            : NULL;
    if (block) {
        *block = (struct block){blocks, device,
                                mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                                malloc(bytes), bytes};
        if (block->hidden == MAP_FAILED || !block->real) abort();
        memset(block->real, 0xff, bytes); /* NaN, should anything read it unwritten */
        blocks = block;
        used_bytes[block->device] += bytes;
        counts.allocations++;
        counts.live_blocks++;
    }
    pthread_mutex_unlock(&lock);
    return block ? block->hidden : NULL;
}

static oph_code allocate(oph_call *call, uint64_t bytes, void **out_memory) {
    *out_memory = create_block(call->device_index, bytes);
    return *out_memory ? OPH_OK : oph_fail(call, OPH_OUT_OF_MEMORY, "the device is out of memory");
}

static void free_memory(oph_call *call, void *memory) {
    (void)call;
    pthread_mutex_lock(&lock);
    struct block **link = &blocks;
    while ((*link)->hidden != memory) link = &(*link)->next;
    struct block *block = *link;
    *link = block->next;
    used_bytes[block->device] -= block->bytes;
    counts.live_blocks--;
    pthread_mutex_unlock(&lock);
    munmap(block->hidden, block->bytes);
    free(block->real);
    free(block);
}

/* Called with the lock held, when the work is about to run. */
static bool reveal(oph_tensor *tensor) {
    if (tensor->device_type != MOCK_TYPE || !oph_count(tensor)) return true;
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
        oph_tensor first_byte = {NULL, MOCK_TYPE, task->device, .dtype = OPH_UINT8};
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
        if (!task || stream->hold == current_hold) {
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

/* Called with the lock held. */
static struct stream *stream_of(void *opaque) {
    static struct stream legacy;
    static bool is_started;
    if (opaque) return opaque;
    if (!is_started && pthread_create(&legacy.thread, NULL, serve, &legacy)) abort();
    is_started = true;
    return &legacy;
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

/* A wait that a held stream would make endless lets all of them go. */
const char *mock_stream_finish(void *opaque) {
    pthread_mutex_lock(&lock);
    struct stream *stream = stream_of(opaque);
    if (stream->capture) stream->capture->is_broken = true;
    for (const struct task *task; (task = stream->tasks); pthread_cond_wait(&changed, &lock)) {
        if (stream->hold == current_hold)
            stream->hold = 0;
        else if (task->is_wait && task->event->reached < task->mark)
            current_hold++;
        else
            continue;
        pthread_cond_broadcast(&changed);
    }
    const char *fault = stream->fault;
    stream->fault = NULL;
    stream->hold = 0;
    pthread_mutex_unlock(&lock);
    return fault;
}

static oph_code synchronize(oph_call *call, void *stream) {
    pthread_mutex_lock(&lock);
    counts.waits++;
    pthread_mutex_unlock(&lock);
    const char *fault = mock_stream_finish(stream);
    return fault ? oph_fail(call, OPH_FAILED, "%s", fault) : OPH_OK;
}

static struct task *create_task(void) {
    struct task *task = calloc(1, sizeof *task);
    if (!task) abort();
    return task;
}

/* Called with the lock held, which it gives up. */
static oph_code enqueue(void *opaque, struct task *task) {
    struct stream *stream = stream_of(opaque);
    struct graph *graph = stream->capture;
    if (graph)
        graph->is_broken |= task->event || task->work.tensors[0].device_type == OPH_DEVICE_CPU ||
                            (task->staged && !task->run_job);
    struct task **link = graph ? &graph->tasks : &stream->tasks;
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
        if (tensor->device_type == MOCK_TYPE && tensor->device_index == call->device_index)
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
    task->staged_bytes = bytes;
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

static oph_code query_event(oph_call *call, void *opaque, int64_t *out_reached) {
    const struct event *event = opaque;
    (void)call;
    pthread_mutex_lock(&lock);
    *out_reached = event->reached == event->recorded;
    pthread_mutex_unlock(&lock);
    return OPH_OK;
}

/* ---- Captures ---- */

static oph_code find_capture(oph_call *call, void *stream, uint64_t *out_capture) {
    (void)call;
    pthread_mutex_lock(&lock);
    const struct graph *graph = stream_of(stream)->capture;
    *out_capture = graph ? graph->number : 0;
    pthread_mutex_unlock(&lock);
    return OPH_OK;
}

static oph_code watch_capture(oph_call *call, void *stream, void (*ended)(void *context),
                              void *context) {
    (void)call;
    struct watcher *watcher = malloc(sizeof *watcher);
    if (!watcher) abort();
    pthread_mutex_lock(&lock);
    struct graph *graph = stream_of(stream)->capture;
    *watcher = (struct watcher){graph->watchers, ended, context};
    graph->watchers = watcher;
    pthread_mutex_unlock(&lock);
    return OPH_OK;
}

void mock_capture_begin(void *stream) {
    static uint64_t capture_count;
    struct graph *graph = calloc(1, sizeof *graph);
    if (!graph) abort();
    pthread_mutex_lock(&lock);
    graph->number = ++capture_count;
    stream_of(stream)->capture = graph;
    pthread_mutex_unlock(&lock);
}

void *mock_capture_end(void *stream) {
    pthread_mutex_lock(&lock);
    struct graph *graph = stream_of(stream)->capture;
    stream_of(stream)->capture = NULL;
    pthread_mutex_unlock(&lock);
    if (!graph->is_broken) return graph;
    mock_graph_destroy(graph);
    return NULL;
}

void mock_graph_replay(void *graph, void *stream) {
    for (const struct task *task = ((struct graph *)graph)->tasks; task; task = task->next) {
        struct task *again = create_task();
        *again = *task;
        again->next = NULL;
        for (int i = 0; i < MOCK_MOST_TENSORS; i++)
            again->work.tensors[i].shape = again->work.shapes[i];
        if (task->staged && !(again->staged = malloc(task->staged_bytes))) abort();
        if (task->staged) memcpy(again->staged, task->staged, task->staged_bytes);
        pthread_mutex_lock(&lock);
        enqueue(stream, again);
    }
}

/* No replay may be running. */
void mock_graph_destroy(void *opaque) {
    struct graph *graph = opaque;
    for (struct task *task; (task = graph->tasks); free(task)) {
        graph->tasks = task->next;
        free(task->staged);
    }
    for (struct watcher *watcher; (watcher = graph->watchers); free(watcher)) {
        graph->watchers = watcher->next;
        watcher->ended(watcher->context);
    }
    free(graph);
}

/* ---- The test's own streams and memory ---- */

void *mock_stream_create(void) {
    void *stream = NULL;
    create_stream(NULL, &stream);
    return stream;
}

void mock_stream_destroy(void *stream) {
    mock_stream_finish(stream);
    destroy_stream(NULL, stream);
}

void mock_stream_hold(void *stream) {
    pthread_mutex_lock(&lock);
    stream_of(stream)->hold = current_hold;
    pthread_mutex_unlock(&lock);
}

void *mock_memory_create(int64_t device, uint64_t bytes) {
    return create_block(device, bytes ? bytes : 1);
}

void mock_memory_destroy(void *memory) {
    free_memory(NULL, memory);
}

void *mock_memory_peek(void *memory) {
    oph_tensor first_byte = {memory, MOCK_TYPE, .dtype = OPH_UINT8};
    pthread_mutex_lock(&lock);
    while (first_byte.device_index < MOCK_DEVICE_COUNT && !reveal(&first_byte))
        first_byte.device_index++;
    pthread_mutex_unlock(&lock);
    return first_byte.device_index < MOCK_DEVICE_COUNT ? first_byte.data : NULL;
}

/* ---- The kind of device ---- */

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
    .name = MOCK_KIND,
    .type = MOCK_TYPE,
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
    .query_event = query_event,
    .find_capture = find_capture,
    .watch_capture = watch_capture,
};
