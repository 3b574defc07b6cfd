/* The function table that plugins call. A slot that is used from the wrong callback, or with a bad
 * index, fails with a message. */
#include <inttypes.h>

#include "base/pool.h"
#include "op/infer.h"
#include "op/load.h"
#include "op/upload.h"
#include "resource/saved_state.h"

static oph_code fail_format(oph_call *base, oph_code code, const char *format, va_list arguments) {
    return call_fail(call_of(base), error_new_list(error_known_code(code), format, arguments));
}

static oph_code fail(oph_call *base, oph_code code, const char *message) {
    return oph_fail(base, code, "%s", message ? message : "the op failed");
}

static void log_format(oph_call *base, int32_t level, const char *format, va_list arguments) {
    host_log_list(call_host(call_of(base)), level, format, arguments);
}

static void log_message(oph_call *base, int32_t level, const char *message) {
    oph_log(base, level, "%s", message ? message : "");
}

static void *allocate(oph_call *base, uint64_t bytes) {
    const struct call *call = call_of(base);
    void *memory = host_allocate_counted(call_host(call), bytes, &call->library->allocated);
    /* Tasks on several threads may be here at once, so there is no message. */
    if (!memory) __atomic_store_n(&call_of(base)->refusal, CALL_REFUSED, __ATOMIC_RELAXED);
    return memory;
}

static void free_memory(oph_call *base, void *memory) {
    (void)base;
    host_free(memory);
}

static void *scratch(oph_call *base, uint64_t bytes) {
    void *memory = NULL;
    call_refuse(call_of(base), call_scratch(call_of(base), bytes, &memory));
    return memory;
}

static oph_code cancelled(oph_call *base) {
    struct stop *stop = call_of(base)->workspace->stop;
    return stop ? stop_check(stop) : OPH_OK;
}

static void parallel_for(oph_call *base, int64_t count, int64_t grain, oph_task task,
                         void *context) {
    pool_run(call_host(call_of(base))->pool, base->thread_count, count, grain, task, context);
}

static const oph_attribute *find_attribute(oph_call *base, const char *name) {
    return attribute_find(base->attributes, base->attribute_count, name);
}

static oph_error *check_output(const struct call *call, const char *function, int64_t output) {
    if (!call->outputs) return error_misuse("%s can be called only in `compute`", function);
    if (output >= 0 && output < call->base.output_count && call->base.outputs[output]) return NULL;
    return error_misuse("%s was called for output %" PRId64 ", which is absent", function, output);
}

static const oph_tensor *allocate_output(oph_call *base, int64_t output, int32_t rank,
                                         const int64_t *shape) {
    struct call *call = call_of(base);
    oph_error *error = check_output(call, "oph_allocate_output", output);
    if (!error) error = call->outputs->allocate(call, output, rank, shape);
    return call_refuse(call, error) ? NULL : base->outputs[output];
}

static void *allocate_prepared(oph_call *base, uint64_t bytes) {
    struct call *call = call_of(base);
    if (!call->prepared || call->prepared->storage) {
        call_refuse(call_of(base),
                    error_misuse("oph_allocate_prepared can be called only in `prepare`, once"));
        return NULL;
    }
    /* A blob is shared between sessions, so it counts against none of them. */
    struct budget unlimited = {.host = call_host(call)};
    if (call_refuse(call, buffer_replace(call->prepared, &unlimited, bytes, 0))) return NULL;
    return call->prepared->storage->data;
}

static const char *dtype_text(oph_call *base, oph_dtype dtype) {
    (void)base;
    return oph_dtype_name(dtype);
}

static const char *shape_text(oph_call *base, int32_t rank, const oph_dim *dims) {
    enum { CAPACITY = 256 };
    const struct inferring *inferring = call_of(base)->inferring;
    char *buffer = scratch(base, CAPACITY);
    if (!buffer) return "[...]";
    struct text text = text_in(buffer, CAPACITY);
    return shape_format(&text, rank, dims, inferring ? inferring->symbols : NULL);
}

/* The declared type of an output; NULL if it is not a resource. */
static const struct resource_type *output_resource_type(const struct call *call, int64_t output) {
    if (!call->site || output < 0 || output >= call->site->output_count) return NULL;
    return argument_at(&call->site->op->signature.outputs, output)->resource;
}

static oph_code output_resource(oph_call *base, int64_t output, void *instance) {
    struct call *call = call_of(base);
    const struct resource_type *type = output_resource_type(call, output);
    if (!type)
        return call_refuse(call_of(base),
                           error_misuse("oph_output_resource was called for output %" PRId64
                                        ", which is not a resource",
                                        output));
    oph_error *error = check_output(call, "oph_output_resource", output);
    if (error) {
        type->destroy(type, instance);
        return call_refuse(call, error);
    }
    struct resource_origin origin = load_origin(call->site);
    origin.creator = location_format(TEXT(512), &call->site->location);
    oph_resource *resource = NULL;
    error = resource_create(call_host(call), type, instance, origin, &resource);
    if (!error) call->outputs->keep_resource(call, output, resource);
    return call_refuse(call, error);
}

static void *resource_instance(oph_call *base, oph_resource *resource) {
    if (!resource) return NULL;
    if (!resource->type->worker) return resource->instance;
    call_refuse(call_of(base),
                resource_elsewhere(resource->type->descriptor.name, resource->type->worker, NULL));
    return NULL;
}

static void retain(oph_call *base, oph_resource *resource) {
    if (resource) resource_retain_for_plugin(resource, call_name(call_of(base)));
}

static void release(oph_call *base, oph_resource *resource) {
    if (!resource || resource_release_for_plugin(resource)) return;
    oph_log(base, OPH_LOG_ERROR, "%s released %s #%" PRId64 ", to which it holds no reference",
            call_name(call_of(base)), resource->type->descriptor.name, resource->id);
}

static oph_code load_resource(oph_call *base, const char *op,
                              const oph_attribute *const *attributes, int64_t attribute_count,
                              oph_resource **out_resource) {
    struct call *call = call_of(base);
    *out_resource = NULL;
    oph_error *error = load_by_name(call, op, attributes, attribute_count, out_resource);
    /* The plugin may go on without the resource, so only a lack of memory refuses the call. */
    if (error)
        return (oph_error_code(error) == OPH_OUT_OF_MEMORY ? call_refuse : call_fail)(call, error);
    retain(base, *out_resource);
    resource_release(*out_resource, HOLDER_RUN);
    return OPH_OK;
}

static oph_code write_state(oph_call *base, const void *data, uint64_t bytes) {
    struct call *call = call_of(base);
    return call_refuse(call, call->saving
                                 ? state_writer_add(call->saving, data, bytes)
                                 : error_misuse("oph_write_state can be called only in `save`"));
}

/* The device of a kernel that runs on one; otherwise NULL, with a message. */
static struct device *kernel_device(oph_call *base, const char *function) {
    const struct call *call = call_of(base);
    if (call->outputs && call->site->device) return call->site->device;
    call_refuse(call_of(base),
                error_misuse("%s can be called only by a kernel on a device", function));
    return NULL;
}

static void *device_scratch(oph_call *base, uint64_t bytes) {
    struct call *call = call_of(base);
    void *memory = NULL;
    if (kernel_device(base, "oph_device_scratch"))
        call_refuse(call, call->outputs->device_scratch(call, bytes, &memory));
    return memory;
}

static const void *upload(oph_call *base, oph_resource *resource, const void *data,
                          uint64_t bytes) {
    struct device *device = kernel_device(base, "oph_upload");
    const void *copy = NULL;
    if (device) call_refuse(call_of(base), upload_acquire(resource, device, data, bytes, &copy));
    return copy;
}

const oph_api call_api = {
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
    .input_type = infer_input_type,
    .output_type = infer_output_type,
    .input_constant = infer_input_constant,
    .input_values = infer_input_values,
    .set_output_dtype = infer_set_output_dtype,
    .set_output_shape = infer_set_output_shape,
    .set_output_values = infer_set_output_values,
    .output_resource = output_resource,
    .resource_instance = resource_instance,
    .retain = retain,
    .release = release,
    .load_resource = load_resource,
    .write_state = write_state,
};
