/* Each upcall is checked, and then passed to the table function that a plugin in this process would
 * have called. */
#include "worker/upcalls.h"

#include <inttypes.h>
#include <limits.h>

#include "op/infer.h"
#include "op/load.h"
#include "worker/op_proxy.h"
#include "worker/resource_proxy.h"

static oph_call *base_of(const struct exchange *exchange) {
    return &exchange->request->call->base;
}

static void need(struct exchange *exchange, oph_error *error) {
    if (error) exchange->message.status = OPH_OUT_OF_MEMORY;
    oph_error_release(error);
}

static void read_code(struct exchange *exchange) {
    const struct plugin_proxy *plugin = exchange->loading;
    if (message_require(&exchange->message, plugin) && exchange_start_answer(exchange))
        put_bytes(&exchange->message, plugin->code, plugin->code_bytes);
}

/* ---- In every callback ---- */

static void refuse_instance(struct exchange *exchange, int64_t id) {
    struct request *request = exchange->request;
    oph_resource *resource = NULL;
    need(exchange, request_find_handle(request, id, &resource));
    if (!message_require(&exchange->message, resource) || !resource) return;
    const struct resource_type *type = resource->type;
    call_refuse(request->call,
                resource_elsewhere(type->descriptor.name, type->worker, request->worker));
}

/* No kernel of a worker is on a device, and the proxy of `prepare` has taken the one blob. */
static void misuse(struct exchange *exchange) {
    int64_t kind = get_number(&exchange->message);
    int64_t id = get_number(&exchange->message);
    if (!exchange_start_answer(exchange)) return;
    switch (kind) {
    case MISUSE_DEVICE_SCRATCH: oph_device_scratch(base_of(exchange), 0); break;
    case MISUSE_UPLOAD: oph_upload(base_of(exchange), NULL, NULL, 0); break;
    case MISUSE_ALLOCATE_PREPARED: oph_allocate_prepared(base_of(exchange), 0); break;
    case MISUSE_WRITE_STATE: oph_write_state(base_of(exchange), NULL, 0); break;
    default: refuse_instance(exchange, id);
    }
}

static void fail(struct exchange *exchange) {
    oph_code code = (oph_code)get_number(&exchange->message);
    const char *text = get_string(&exchange->message);
    if (exchange_start_answer(exchange)) call_api.fail(base_of(exchange), code, text);
}

/* It allocates nothing, since a callback that cannot fail may log. */
static void log_line(struct exchange *exchange) {
    int32_t level = (int32_t)get_number(&exchange->message);
    int64_t length = 0;
    const char *text = get_bytes(&exchange->message, &length);
    if (!exchange_start_answer(exchange)) return;
    int shown = length < INT_MAX ? (int)length : INT_MAX;
    oph_log(base_of(exchange), level, "%.*s", shown, text ? text : "");
}

/* A dimension that claims a name which the model does not have is not known. */
static void forget_false_names(const struct exchange *exchange, oph_dim *dims, int64_t count) {
    const struct inferring *inferring = exchange->request->call->inferring;
    int64_t names = inferring && inferring->symbols ? inferring->symbols->count : 0;
    for (int64_t i = 0; i < count; i++)
        if (!oph_dim_is_known(dims[i]) &&
            (dims[i] < OPH_DIM_UNKNOWN || dims[i] > OPH_DIM_UNKNOWN + names))
            dims[i] = OPH_DIM_UNKNOWN;
}

static void get_dims(struct exchange *exchange, struct shape *shape) {
    get_shape(&exchange->message, shape);
    if (shape->rank <= OPH_MAX_RANK) forget_false_names(exchange, shape->dims, shape->rank);
}

static void shape_text(struct exchange *exchange) {
    struct shape shape;
    get_dims(exchange, &shape);
    if (shape.rank > OPH_MAX_RANK) shape.rank = OPH_RANK_UNKNOWN;
    if (exchange_start_answer(exchange))
        put_string(&exchange->message, oph_shape_text(base_of(exchange), shape.rank, shape.dims));
}

/* ---- In `compute` ---- */

static void allocate_output(struct exchange *exchange) {
    int64_t output = get_number(&exchange->message);
    struct shape shape;
    get_shape(&exchange->message, &shape);
    if (!exchange_start_answer(exchange)) return;
    bool is_allocated = oph_allocate_output(base_of(exchange), output, shape.rank, shape.dims);
    put_number(&exchange->message, is_allocated);
    if (is_allocated) op_proxy_put_output(exchange, output);
}

/* ---- In `infer` ---- */

static void input_constant(struct exchange *exchange) {
    struct message *message = &exchange->message;
    int64_t input = get_number(message);
    if (!exchange_start_answer(exchange)) return;
    const oph_tensor *tensor = oph_input_constant(base_of(exchange), input);
    int64_t handle = 0;
    if (tensor && tensor->dtype == OPH_HANDLE &&
        call_refuse(exchange->request->call,
                    resource_proxy_token(exchange->request, handle_of(tensor), false, &handle)))
        tensor = NULL;
    put_number(message, tensor != NULL);
    put_number(message, handle);
    if (tensor && !handle) put_tensor(message, tensor);
}

static void input_values(struct exchange *exchange) {
    int64_t input = get_number(&exchange->message);
    if (!exchange_start_answer(exchange)) return;
    int64_t count = 0;
    const oph_dim *values = oph_input_values(base_of(exchange), input, &count);
    put_bytes(&exchange->message, values, values ? count * (int64_t)sizeof *values : -1);
}

static void put_outcome(struct exchange *exchange, int64_t output, oph_code code) {
    put_number(&exchange->message, code);
    op_proxy_put_type(&exchange->message, oph_output_type(base_of(exchange), output));
}

static void set_output_dtype(struct exchange *exchange) {
    int64_t output = get_number(&exchange->message);
    oph_dtype dtype = (oph_dtype)get_number(&exchange->message);
    if (exchange_start_answer(exchange))
        put_outcome(exchange, output, oph_set_output_dtype(base_of(exchange), output, dtype));
}

static void set_output_shape(struct exchange *exchange) {
    int64_t output = get_number(&exchange->message);
    struct shape shape;
    get_dims(exchange, &shape);
    if (exchange_start_answer(exchange))
        put_outcome(exchange, output,
                    oph_set_output_shape(base_of(exchange), output, shape.rank, shape.dims));
}

static void set_output_values(struct exchange *exchange) {
    struct message *message = &exchange->message;
    int64_t output = get_number(message);
    int64_t count = get_count(message);
    oph_dim values[OPH_MAX_VALUES];
    if (!message_require(message, count <= OPH_MAX_VALUES)) return;
    for (int64_t i = 0; i < count; i++) values[i] = get_number(message);
    forget_false_names(exchange, values, count);
    if (exchange_start_answer(exchange))
        put_outcome(exchange, output,
                    oph_set_output_values(base_of(exchange), output, count, values));
}

/* ---- Resources ---- */

static void output_resource(struct exchange *exchange) {
    struct message *message = &exchange->message;
    int64_t output = get_number(message);
    int64_t token = get_number(message);
    if (!message_require(message, token && !(token & 1)) || !exchange_start_answer(exchange))
        return;
    int64_t id = 0;
    oph_code code = OPH_OK;
    need(exchange, resource_proxy_output(exchange, output, token, &code, &id));
    put_number(message, code);
    put_number(message, id);
}

static void retain(struct exchange *exchange) {
    int64_t id = get_number(&exchange->message);
    if (!exchange_start_answer(exchange)) return;
    oph_resource *resource = NULL;
    need(exchange, request_find_handle(exchange->request, id, &resource));
    if (message_require(&exchange->message, resource) && resource)
        need(exchange, resource_proxy_retain(exchange->request, resource));
}

static void release(struct exchange *exchange) {
    const struct request *request = exchange->request;
    int64_t id = get_number(&exchange->message);
    if (exchange_start_answer(exchange) && !worker_release(request->worker, request->process, id) &&
        !request->process->is_dead)
        oph_log(base_of(exchange), OPH_LOG_ERROR,
                "%s released resource #%" PRId64 ", to which it holds no reference", request->name,
                id);
}

static void load_resource(struct exchange *exchange) {
    struct request *request = exchange->request;
    struct message *message = &exchange->message;
    const char *op = get_string(message);
    int64_t count = 0;
    const oph_attribute **attributes = get_attributes(message, &count);
    for (int64_t i = 0; !message->status && i < count; i++) message_require(message, attributes[i]);
    if (!exchange_start_answer(exchange)) return;
    oph_resource *resource = NULL;
    int64_t token = 0;
    oph_error *error = load_by_name(request->call, op, attributes, count, &resource);
    if (!error) error = resource_proxy_token(request, resource, false, &token);
    if (!error) error = resource_proxy_retain(request, resource);
    resource_release(resource, HOLDER_RUN);
    /* A plugin may well do without a resource that is not to be had. */
    bool is_refusal = oph_error_code(error) == OPH_OUT_OF_MEMORY;
    put_number(message, (is_refusal ? call_refuse : call_fail)(request->call, error));
    put_number(message, token);
}

void upcall_serve(struct exchange *exchange, int64_t kind) {
    static void (*const upcalls[UPCALL_KIND_COUNT])(struct exchange * exchange) = {
        [UPCALL_READ_CODE] = read_code,
        [UPCALL_MISUSE] = misuse,
        [UPCALL_FAIL] = fail,
        [UPCALL_LOG] = log_line,
        [UPCALL_SHAPE_TEXT] = shape_text,
        [UPCALL_ALLOCATE_OUTPUT] = allocate_output,
        [UPCALL_INPUT_CONSTANT] = input_constant,
        [UPCALL_INPUT_VALUES] = input_values,
        [UPCALL_SET_OUTPUT_DTYPE] = set_output_dtype,
        [UPCALL_SET_OUTPUT_SHAPE] = set_output_shape,
        [UPCALL_SET_OUTPUT_VALUES] = set_output_values,
        [UPCALL_OUTPUT_RESOURCE] = output_resource,
        [UPCALL_RETAIN] = retain,
        [UPCALL_RELEASE] = release,
        [UPCALL_LOAD_RESOURCE] = load_resource,
    };
    struct message *message = &exchange->message;
    if (!message_require(message, kind > UPCALL_REPLY && kind < UPCALL_KIND_COUNT &&
                                      (kind == UPCALL_READ_CODE || exchange->request->call)))
        return;
    /* A kernel may make any number of upcalls, so what one copies goes when it is answered. */
    struct arena *lasting = message->arena;
    struct arena arena = {.host = lasting->host};
    message->arena = &arena;
    upcalls[kind](exchange);
    message->arena = lasting;
    arena_free(&arena);
}
