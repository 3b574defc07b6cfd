/* Memory and threads are the worker's own. Every other function is an upcall, so that the host
 * checks it as it does in its own process. */
#include "worker/program/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "tensor/type.h"
#include "worker/program/callbacks.h"
#include "worker/program/crash.h"
#include "worker/program/memory_limit.h"

static struct job *job_of(oph_call *call) {
    return (struct job *)call;
}

/* Has the host fail the callback, and gives NULL. */
static void *misuse(oph_call *call, enum misuse kind, int64_t id) {
    struct message *message = upcall_begin(job_of(call), UPCALL_MISUSE);
    put_number(message, kind);
    put_number(message, id);
    upcall_call(job_of(call));
    upcall_end(job_of(call));
    return NULL;
}

/* ---- In every callback ---- */

static void send_text(oph_call *call, enum upcall_kind kind, int64_t number, const char *text) {
    struct message *message = upcall_begin(job_of(call), kind);
    put_number(message, number);
    put_string(message, text);
    upcall_call(job_of(call));
    upcall_end(job_of(call));
}

OPH_PRINTF(4, 0)
static void send_formatted(oph_call *call, enum upcall_kind kind, int64_t number,
                           const char *format, va_list arguments) {
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0) text = NULL;
    send_text(call, kind, number, text ? text : format);
    free(text);
}

static oph_code fail(oph_call *call, oph_code code, const char *message) {
    send_text(call, UPCALL_FAIL, code, message);
    return code;
}

OPH_PRINTF(3, 0)
static oph_code fail_format(oph_call *call, oph_code code, const char *format, va_list arguments) {
    send_formatted(call, UPCALL_FAIL, code, format, arguments);
    return error_known_code(code);
}

static void log_message(oph_call *call, int32_t level, const char *message) {
    send_text(call, UPCALL_LOG, level, message);
}

OPH_PRINTF(3, 0)
static void log_format(oph_call *call, int32_t level, const char *format, va_list arguments) {
    send_formatted(call, UPCALL_LOG, level, format, arguments);
}

static void *allocate_counted(struct job *job, uint64_t bytes, struct tally *tally) {
    void *memory = host_allocate_counted(job->host, bytes, tally);
    if (!memory) job->was_refused = true;
    return memory;
}

static void *allocate(oph_call *call, uint64_t bytes) {
    return allocate_counted(job_of(call), bytes, job_of(call)->tally);
}

static void free_memory(oph_call *call, void *memory) {
    (void)call;
    host_free(memory);
}

static void *scratch(oph_call *call, uint64_t bytes) {
    struct job *job = job_of(call);
    void *memory = NULL;
    oph_error *error = scratch_allocate(&job->scratch, &job->budget, bytes, &memory);
    if (error) job->was_refused = true;
    oph_error_release(error);
    return memory;
}

static oph_code cancelled(oph_call *call) {
    const struct channel *channel = &job_of(call)->channel;
    /* Many threads may poll in a tight loop, and should not fight over the cache line. */
    if (!atomic_load_explicit(&channel->ours->has_polled, memory_order_relaxed))
        channel->ours->has_polled = 1;
    return atomic_load_explicit(&channel->theirs->stop_code, memory_order_relaxed);
}

struct loop {
    oph_task task;
    void *context;
    int32_t channel;
};

/* A crash on a thread of the pool is that of the call whose loop it runs. */
static void run_part(void *context, int64_t begin, int64_t end, int64_t worker) {
    const struct loop *loop = context;
    crash_watch_thread(loop->channel);
    loop->task(loop->context, begin, end, worker);
}

static void parallel_for(oph_call *call, int64_t count, int64_t grain, oph_task task,
                         void *context) {
    const struct job *job = job_of(call);
    int64_t parts = count / (grain > 1 ? grain : 1);
    memory_limit_allow_loop(parts < call->thread_count ? parts : call->thread_count);
    pool_run(job->host->pool, call->thread_count, count, grain, run_part,
             &(struct loop){task, context, job->index});
}

static const oph_attribute *find_attribute(oph_call *call, const char *name) {
    return attribute_find(call->attributes, call->attribute_count, name);
}

static const char *dtype_text(oph_call *call, oph_dtype dtype) {
    (void)call;
    return oph_dtype_name(dtype);
}

static const char *shape_text(oph_call *call, int32_t rank, const oph_dim *dims) {
    struct message *message = upcall_begin(job_of(call), UPCALL_SHAPE_TEXT);
    put_shape(message, rank, dims);
    upcall_call(job_of(call));
    const char *text = get_string(message);
    upcall_end(job_of(call));
    return text;
}

/* ---- In `compute` and `prepare` ---- */

static const oph_tensor *allocate_output(oph_call *call, int64_t output, int32_t rank,
                                         const int64_t *shape) {
    struct job *job = job_of(call);
    /* An output whose shape was inferred stays where it is, with what has been written to it. */
    if (output >= 0 && output < call->output_count && job->outputs[output].was_inferred &&
        shape_equal(call->outputs[output], rank, shape))
        return call->outputs[output];
    struct message *message = upcall_begin(job, UPCALL_ALLOCATE_OUTPUT);
    put_number(message, output);
    put_shape(message, rank, shape);
    upcall_call(job);
    const oph_tensor *tensor = get_number(message) ? callbacks_get_output(job, output) : NULL;
    upcall_end(job);
    return tensor;
}

static void *device_scratch(oph_call *call, uint64_t bytes) {
    (void)bytes;
    return misuse(call, MISUSE_DEVICE_SCRATCH, 0);
}

static const void *upload(oph_call *call, oph_resource *resource, const void *data,
                          uint64_t bytes) {
    (void)resource, (void)data, (void)bytes;
    return misuse(call, MISUSE_UPLOAD, 0);
}

static void *allocate_prepared(oph_call *call, uint64_t bytes) {
    struct job *job = job_of(call);
    if (job->kind != REQUEST_PREPARE || *job->blob)
        return misuse(call, MISUSE_ALLOCATE_PREPARED, 0);
    return *job->blob = allocate_counted(job, bytes, NULL);
}

/* ---- In `infer` ---- */

static const oph_type *input_type(oph_call *call, int64_t input) {
    const struct job *job = job_of(call);
    return job->kind == REQUEST_INFER && input >= 0 && input < call->input_count &&
                   job->inputs[input].is_present
               ? &job->inputs[input].type
               : NULL;
}

static const oph_type *output_type(oph_call *call, int64_t output) {
    const struct job *job = job_of(call);
    return job->kind == REQUEST_INFER && output >= 0 && output < call->output_count &&
                   job->outputs[output].is_present
               ? &job->outputs[output].type
               : NULL;
}

static const oph_tensor *input_constant(oph_call *call, int64_t input) {
    struct job *job = job_of(call);
    if (!input_type(call, input)) return NULL;
    struct message *message = upcall_begin(job, UPCALL_INPUT_CONSTANT);
    put_number(message, input);
    upcall_call(job);
    bool is_known = get_number(message);
    int64_t handle = get_number(message);
    const oph_tensor *tensor = !is_known ? NULL
                               : handle  ? callbacks_view_handle(&job->inputs[input], handle)
                                         : get_tensor(message);
    upcall_end(job);
    return tensor;
}

static const oph_dim *input_values(oph_call *call, int64_t input, int64_t *out_count) {
    *out_count = 0;
    if (!input_type(call, input)) return NULL;
    struct message *message = upcall_begin(job_of(call), UPCALL_INPUT_VALUES);
    put_number(message, input);
    upcall_call(job_of(call));
    int64_t bytes = 0;
    const void *values = get_bytes(message, &bytes);
    upcall_end(job_of(call));
    if (values) *out_count = bytes / (int64_t)sizeof(oph_dim);
    return values;
}

static struct message *begin_setting(oph_call *call, enum upcall_kind kind, int64_t output) {
    struct message *message = upcall_begin(job_of(call), kind);
    put_number(message, output);
    return message;
}

static oph_code end_setting(oph_call *call, int64_t output) {
    struct job *job = job_of(call);
    upcall_call(job);
    oph_code code = (oph_code)get_number(&job->message);
    if (output_type(call, output)) callbacks_get_type(job, &job->outputs[output]);
    upcall_end(job);
    return code;
}

static oph_code set_output_dtype(oph_call *call, int64_t output, oph_dtype dtype) {
    put_number(begin_setting(call, UPCALL_SET_OUTPUT_DTYPE, output), dtype);
    return end_setting(call, output);
}

static oph_code set_output_shape(oph_call *call, int64_t output, int32_t rank,
                                 const oph_dim *dims) {
    put_shape(begin_setting(call, UPCALL_SET_OUTPUT_SHAPE, output), rank, dims);
    return end_setting(call, output);
}

static oph_code set_output_values(oph_call *call, int64_t output, int64_t count,
                                  const oph_dim *values) {
    if (count < 0 || count > OPH_MAX_VALUES) return OPH_OK;
    struct message *message = begin_setting(call, UPCALL_SET_OUTPUT_VALUES, output);
    put_number(message, count);
    for (int64_t i = 0; i < count; i++) put_number(message, values[i]);
    return end_setting(call, output);
}

/* ---- Resources ---- */

/* If this fails, the host has the instance destroyed meanwhile, on another channel. */
static oph_code output_resource(oph_call *call, int64_t output, void *pointer) {
    struct job *job = job_of(call);
    struct instance *instance = host_allocate(job->host, sizeof *instance);
    if (!instance) crash_with_cause("it ran out of memory");
    instance->pointer = pointer;
    struct message *message = upcall_begin(job, UPCALL_OUTPUT_RESOURCE);
    put_number(message, output);
    put_number(message, token_of(instance));
    upcall_call(job);
    oph_code code = (oph_code)get_number(message);
    if (code == OPH_OK) {
        instance->id = get_number(message);
        job->outputs[output].handle = token_of(instance);
    }
    upcall_end(job);
    return code;
}

static void *resource_instance(oph_call *call, oph_resource *resource) {
    int64_t handle = token_of(resource);
    if (handle & 1) return misuse(call, MISUSE_FOREIGN_INSTANCE, handle_id(handle));
    return resource ? ((struct instance *)resource)->pointer : NULL;
}

static void send_handle(oph_call *call, enum upcall_kind kind, const oph_resource *resource) {
    if (!resource) return;
    int64_t id = handle_id(token_of(resource));
    put_number(upcall_begin(job_of(call), kind), id);
    upcall_call(job_of(call));
    upcall_end(job_of(call));
}

static void retain(oph_call *call, oph_resource *resource) {
    send_handle(call, UPCALL_RETAIN, resource);
}

static void release(oph_call *call, oph_resource *resource) {
    send_handle(call, UPCALL_RELEASE, resource);
}

static oph_code fail_with(oph_call *call, oph_error *error) {
    oph_code code = fail(call, oph_error_code(error), oph_error_message(error));
    oph_error_release(error);
    return code;
}

static oph_code load_resource(oph_call *call, const char *op,
                              const oph_attribute *const *attributes, int64_t count,
                              oph_resource **out_resource) {
    struct job *job = job_of(call);
    *out_resource = NULL;
    oph_attribute **copies = ARENA_NEW(&job->arena, oph_attribute *, count);
    if (!copies) return fail_with(call, error_no_memory());
    for (int64_t i = 0; i < count; i++) {
        oph_error *error = attribute_copy(&job->arena, attributes[i], &copies[i]);
        if (!error && copies[i]->kind == OPH_ATTRIBUTE_GRAPH)
            error = error_new(OPH_INVALID_ARGUMENT, "no op takes a graph");
        if (error) return fail_with(call, error);
    }
    struct message *message = upcall_begin(job, UPCALL_LOAD_RESOURCE);
    put_string(message, op);
    put_attributes(message, (const oph_attribute *const *)copies, count);
    upcall_call(job);
    oph_code code = (oph_code)get_number(message);
    if (code == OPH_OK) *out_resource = object_of(get_number(message));
    upcall_end(job);
    return code;
}

static oph_code write_state(oph_call *call, const void *data, uint64_t bytes) {
    struct job *job = job_of(call);
    if (!job->saving) {
        misuse(call, MISUSE_WRITE_STATE, 0);
        return OPH_INVALID_ARGUMENT;
    }
    oph_error *error = state_writer_add(job->saving, data, bytes);
    if (!error) return cancelled(call); /* which shows the host that it is not stuck */
    oph_error_release(error);
    job->was_refused = true;
    return OPH_OUT_OF_MEMORY;
}

const oph_api worker_api = {
    .size = sizeof(oph_api),
    .version = OPH_API_VERSION,
    .fail = fail,
    .fail_format = fail_format,
    .log = log_message,
    .log_format = log_format,
    .allocate = allocate,
    .free = free_memory,
    .scratch = scratch,
    .cancelled = cancelled,
    .parallel_for = parallel_for,
    .find_attribute = find_attribute,
    .dtype_text = dtype_text,
    .shape_text = shape_text,
    .allocate_output = allocate_output,
    .device_scratch = device_scratch,
    .upload = upload,
    .allocate_prepared = allocate_prepared,
    .input_type = input_type,
    .output_type = output_type,
    .input_constant = input_constant,
    .input_values = input_values,
    .set_output_dtype = set_output_dtype,
    .set_output_shape = set_output_shape,
    .set_output_values = set_output_values,
    .output_resource = output_resource,
    .resource_instance = resource_instance,
    .retain = retain,
    .release = release,
    .load_resource = load_resource,
    .write_state = write_state,
};

_Static_assert(offsetof(oph_api, write_state) + sizeof(void *) == sizeof(oph_api),
               "a new slot of the table needs a function here too");
