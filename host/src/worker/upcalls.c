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

static void misuse(struct exchange *exchange) {
    const char *function = get_string(&exchange->message);
    if (message_require(&exchange->message, function) && exchange_start_answer(exchange))
        call_refuse(exchange->request->call,
                    error_misuse("%s was called where it cannot be", function));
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
    if (exchange_start_answer(exchange))
        oph_log(base_of(exchange), level, "%.*s",
                !text              ? 0
                : length < INT_MAX ? (int)length
                                   : INT_MAX,
                text ? text : "");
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
    if (!message_require(&exchange->message, exchange->rooms) || !exchange_start_answer(exchange))
        return;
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
    put_number(message, call_fail(request->call, error));
    put_number(message, token);
}

void upcall_serve(struct exchange *exchange, int64_t kind) {
    static const struct {
        void (*serve)(struct exchange *exchange);
        bool is_for_infer;
    } upcalls[UPCALL_KIND_COUNT] = {
        [UPCALL_READ_CODE] = {read_code, false},
        [UPCALL_MISUSE] = {misuse, false},
        [UPCALL_FAIL] = {fail, false},
        [UPCALL_LOG] = {log_line, false},
        [UPCALL_SHAPE_TEXT] = {shape_text, false},
        [UPCALL_ALLOCATE_OUTPUT] = {allocate_output, false},
        [UPCALL_INPUT_CONSTANT] = {input_constant, true},
        [UPCALL_INPUT_VALUES] = {input_values, true},
        [UPCALL_SET_OUTPUT_DTYPE] = {set_output_dtype, true},
        [UPCALL_SET_OUTPUT_SHAPE] = {set_output_shape, true},
        [UPCALL_SET_OUTPUT_VALUES] = {set_output_values, true},
        [UPCALL_OUTPUT_RESOURCE] = {output_resource, false},
        [UPCALL_RETAIN] = {retain, false},
        [UPCALL_RELEASE] = {release, false},
        [UPCALL_LOAD_RESOURCE] = {load_resource, false},
    };
    struct message *message = &exchange->message;
    if (!message_require(message,
                         kind > UPCALL_REPLY && kind < UPCALL_KIND_COUNT &&
                             (kind == UPCALL_READ_CODE || exchange->request->call) &&
                             (!upcalls[kind].is_for_infer || exchange->kind == REQUEST_INFER)))
        return;
    /* A kernel may log for as long as it runs, so what an upcall copies goes when it is answered.
     */
    struct arena *lasting = message->arena;
    struct arena arena = {.host = lasting->host};
    message->arena = &arena;
    upcalls[kind].serve(exchange);
    message->arena = lasting;
    arena_free(&arena);
}
