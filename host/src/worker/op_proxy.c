/* Running an op's callbacks in a worker. Tensors are copied there and back. */
#include "worker/op_proxy.h"

#include <string.h>

#include "worker/resource_proxy.h"
#include "worker/save.h"

struct node_proxy op_proxy_node(const oph_call *base) {
    const struct op *op = call_of((oph_call *)base)->site->op;
    struct part_proxy *part = base->user_data;
    return (struct node_proxy){.op = op->library->worker ? op->descriptor.user_data : NULL,
                               .kernel = part->is_kernel ? part : NULL,
                               .state = base->state,
                               .attributes = base->attributes,
                               .attribute_count = base->attribute_count,
                               .input_count = base->input_count,
                               .output_count = base->output_count,
                               .thread_count = base->thread_count};
}

static void put_part(struct message *message, const struct part_proxy *part) {
    put_number(message, part ? part->plugin->remote.token : 0);
    put_number(message, part ? part->index : 0);
}

oph_error *op_proxy_begin(struct request *request, enum request_kind kind,
                          const struct node_proxy *node, struct exchange *exchange) {
    if (node->op) TRY(plugin_proxy_ensure(request, node->op->plugin));
    if (node->kernel) TRY(plugin_proxy_ensure(request, node->kernel->plugin));
    TRY(exchange_begin(request, kind, exchange));
    struct message *message = &exchange->message;
    put_part(message, node->op);
    put_part(message, node->kernel);
    put_number(message, node->input_count);
    put_number(message, node->output_count);
    put_number(message, node->thread_count);
    put_number(message, node->state ? node->state->token : 0);
    /* A state has kept them. */
    if (!node->state) put_attributes(message, node->attributes, node->attribute_count);
    return NULL;
}

/* One callback of the host's. */
struct forwarding {
    struct request request;
    oph_call *base;
    struct node_proxy node;
    oph_code code;
    const char **out_definition; /* of `define` */
    /* What `create` or `prepare` makes, and of what. */
    struct remote *made;
    int64_t input;
    const oph_tensor *value;
};

static struct forwarding forwarding_for(oph_call *base) {
    struct call *call = call_of(base);
    return (struct forwarding){.request =
                                   part_request(base->user_data, call, call->site->op->full_name),
                               .base = base,
                               .node = op_proxy_node(base)};
}

static oph_code forward(struct forwarding *forwarding, request_body *body) {
    oph_error *error = request_run(&forwarding->request, body, forwarding);
    return request_finish(&forwarding->request, error, forwarding->code);
}

/* Runs an exchange whose reply is the token of what `made` stands for. */
static oph_error *run_making(struct exchange *exchange, struct remote *made) {
    oph_error *error = NULL;
    if (exchange_run(exchange, &error)) {
        int64_t token = get_number(&exchange->message);
        if (message_require(&exchange->message, token)) remote_set(exchange->request, made, token);
    }
    return exchange_end_checked(exchange, error);
}

/* ---- Shapes ---- */

void op_proxy_put_type(struct message *message, const oph_type *type) {
    put_number(message, type != NULL);
    if (!type) return;
    put_number(message, type->dtype);
    put_shape(message, type->rank, type->dims);
    put_string(message, type->resource_type);
}

static oph_error *receive_text(struct exchange *exchange, const char **out_text) {
    const char *text = get_string(&exchange->message);
    void *copy = NULL;
    if (text) TRY(call_scratch(exchange->request->call, strlen(text) + 1, &copy));
    *out_text = text ? memcpy(copy, text, strlen(text) + 1) : NULL;
    return NULL;
}

static oph_error *send_infer(struct request *request, void *context) {
    struct forwarding *forwarding = context;
    oph_call *base = forwarding->base;
    struct exchange exchange;
    TRY(op_proxy_begin(request, REQUEST_INFER, &forwarding->node, &exchange));
    put_number(&exchange.message, forwarding->out_definition != NULL);
    put_number(&exchange.message, base->values_wanted);
    for (int64_t i = 0; i < base->input_count; i++)
        op_proxy_put_type(&exchange.message, oph_input_type(base, i));
    for (int64_t i = 0; i < base->output_count; i++)
        op_proxy_put_type(&exchange.message, oph_output_type(base, i));
    oph_error *error = NULL;
    if (exchange_run(&exchange, &error) && forwarding->out_definition)
        error = receive_text(&exchange, forwarding->out_definition);
    forwarding->code = exchange.code;
    return exchange_end(&exchange, error);
}

oph_code op_proxy_infer(oph_call *base) {
    struct forwarding forwarding = forwarding_for(base);
    return forward(&forwarding, send_infer);
}

oph_code op_proxy_define(oph_call *base, const char **out_definition) {
    struct forwarding forwarding = forwarding_for(base);
    forwarding.out_definition = out_definition;
    return forward(&forwarding, send_infer);
}

/* ---- State ---- */

/* Only a kernel that has never run is known to have left its state as `create` made it. */
oph_error *op_proxy_check_state(struct worker *worker, const struct remote *state) {
    if (!state->change_count || !remote_is_gone(state, worker)) return NULL;
    return worker_lost(worker, "the node's state", "create the session again");
}

static oph_error *send_create(struct request *request, void *context) {
    const struct forwarding *forwarding = context;
    TRY(op_proxy_check_state(request->worker, forwarding->made));
    struct node_proxy node = forwarding->node;
    node.kernel = NULL;
    node.state = NULL;
    struct exchange exchange;
    TRY(op_proxy_begin(request, REQUEST_CREATE, &node, &exchange));
    return run_making(&exchange, forwarding->made);
}

static oph_error *ensure_state(struct request *request, const struct forwarding *user) {
    struct forwarding forwarding = {.node = user->node, .made = user->node.state};
    return forwarding.made ? remote_ensure(request, forwarding.made, send_create, &forwarding)
                           : NULL;
}

static oph_error *send_destroy(struct request *request, void *context) {
    const struct forwarding *forwarding = context;
    struct exchange exchange;
    oph_error *error = NULL;
    TRY(op_proxy_begin(request, REQUEST_DESTROY, &forwarding->node, &exchange));
    exchange_run(&exchange, &error);
    return exchange_end(&exchange, error);
}

void op_proxy_destroy(oph_call *base, void *state) {
    struct forwarding forwarding = forwarding_for(base);
    forwarding.node.state = state;
    request_run_if_alive(&forwarding.request, state, send_destroy, &forwarding);
    host_free(state);
}

oph_code op_proxy_create(oph_call *base, void **out_state) {
    struct forwarding forwarding = forwarding_for(base);
    forwarding.made = host_allocate(call_host(call_of(base)), sizeof *forwarding.made);
    if (!forwarding.made) return OPH_OUT_OF_MEMORY;
    oph_code code = forward(&forwarding, send_create);
    if (code)
        op_proxy_destroy(base, forwarding.made);
    else
        *out_state = forwarding.made;
    return code;
}

/* ---- Prepared inputs ---- */

/* The host's blob. The worker keeps the real one with a copy of the value, which is then not sent
 * in each call. */
struct prepared_proxy {
    struct storage storage;
    struct remote remote;
    const struct part_proxy *op;
};

static oph_error *send_prepare(struct request *request, void *context) {
    const struct forwarding *forwarding = context;
    struct node_proxy node = forwarding->node;
    node.kernel = NULL;
    struct exchange exchange;
    TRY(ensure_state(request, forwarding));
    TRY(op_proxy_begin(request, REQUEST_PREPARE, &node, &exchange));
    put_number(&exchange.message, forwarding->input);
    put_tensor(&exchange.message, forwarding->value);
    return run_making(&exchange, forwarding->made);
}

static oph_error *send_free_prepared(struct request *request, void *context) {
    const struct remote *remote = context;
    struct exchange exchange;
    oph_error *error = NULL;
    TRY(exchange_begin(request, REQUEST_FREE_PREPARED, &exchange));
    put_number(&exchange.message, remote->token);
    exchange_run(&exchange, &error);
    return exchange_end(&exchange, error);
}

static void free_prepared(struct owner *owner) {
    struct prepared_proxy *prepared = CONTAINER_OF(owner, struct prepared_proxy, storage.owner);
    struct request request = part_request(prepared->op, NULL, "the freeing of a prepared input");
    request_run_if_alive(&request, &prepared->remote, send_free_prepared, &prepared->remote);
    host_free(prepared);
}

oph_code op_proxy_prepare(oph_call *base, int64_t input, const oph_tensor *value) {
    struct call *call = call_of(base);
    struct prepared_proxy *prepared = host_allocate(call_host(call), sizeof *prepared);
    if (!prepared) return OPH_OUT_OF_MEMORY;
    owner_init(&prepared->storage.owner, free_prepared);
    prepared->storage.data = (char *)prepared;
    prepared->op = base->user_data;
    call->prepared->storage = &prepared->storage;

    struct forwarding forwarding = forwarding_for(base);
    forwarding.made = &prepared->remote;
    forwarding.input = input;
    forwarding.value = value;
    return forward(&forwarding, send_prepare);
}

/* ---- Kernels ---- */

static bool is_alias(const struct call *call, int64_t output) {
    return output == 0 && op_has(call->site->op, OPH_OP_ALIASES_INPUT);
}

/* The token of an input that the worker has already, or zero. */
static oph_error *find_token(struct request *request, const struct forwarding *user, int64_t input,
                             int64_t *out_token) {
    const oph_call *base = user->base;
    const oph_tensor *tensor = base->inputs[input];
    if (tensor && tensor->dtype == OPH_HANDLE) {
        const struct argument_list *inputs = &request->call->site->op->signature.inputs;
        bool changes = argument_has(argument_at(inputs, input), OPH_ARGUMENT_MUTABLE);
        return resource_proxy_token(request, handle_of(tensor), changes, out_token);
    }
    if (!tensor || !user->node.op || !base->prepared || !base->prepared[input]) return NULL;
    struct remote *remote = &((struct prepared_proxy *)base->prepared[input])->remote;
    struct forwarding forwarding = {
        .node = user->node, .made = remote, .input = input, .value = tensor};
    TRY(remote_ensure(request, remote, send_prepare, &forwarding));
    *out_token = remote->token;
    return NULL;
}

static void put_input(struct message *message, const struct call *call, int64_t input,
                      int64_t token) {
    const oph_tensor *tensor = call->base.inputs[input];
    enum argument_form form = !tensor                                      ? FORM_ABSENT
                              : tensor->dtype == OPH_HANDLE                ? FORM_HANDLE
                              : token                                      ? FORM_PREPARED
                              : op_reads_only_shape(call->site->op, input) ? FORM_NO_DATA
                                                                           : FORM_DATA;
    put_number(message, form);
    if (form == FORM_HANDLE || form == FORM_PREPARED) put_number(message, token);
    if (form == FORM_DATA) put_tensor(message, tensor);
    if (form != FORM_NO_DATA) return;
    put_number(message, tensor->dtype);
    put_shape(message, tensor->rank, tensor->shape);
}

void op_proxy_put_output(struct exchange *exchange, int64_t output) {
    const struct call *call = exchange->request->call;
    const oph_tensor *tensor = call->base.outputs[output];
    struct message *message = &exchange->message;
    enum argument_form form = !tensor                  ? FORM_ABSENT
                              : is_alias(call, output) ? FORM_ALIAS
                              : tensor->data           ? FORM_DATA
                                                       : FORM_NO_DATA;
    put_number(message, form);
    exchange->rooms[output] = 0;
    if (!tensor) return;
    put_number(message, tensor->dtype);
    put_shape(message, tensor->rank, tensor->shape);
    if (form == FORM_DATA && dtype_is_plain(tensor->dtype))
        exchange->rooms[output] = put_room(message, (size_t)oph_bytes(tensor));
}

static oph_error *receive_numbers(struct exchange *exchange, const oph_tensor *tensor,
                                  size_t room) {
    const struct channel *channel = exchange->message.channel;
    size_t bytes = (size_t)oph_bytes(tensor);
    if (!room_is_intact(channel, room, bytes))
        return exchange_kill(exchange, "wrote outside an output");
    memcpy(tensor->data, channel->memory + room, bytes);
    return NULL;
}

/* A string that is not valid stays so, for the host to report as it does in its own process. */
static oph_error *receive_strings(struct exchange *exchange, const oph_tensor *tensor) {
    struct message *message = &exchange->message;
    size_t bytes = message->at < message->end ? message->end - message->at : 0;
    void *memory = NULL;
    TRY(call_scratch(exchange->request->call, bytes, &memory));
    char *at = memory;
    for (int64_t i = 0, count = oph_count(tensor); i < count && !message->status; i++) {
        oph_string *string = &oph_strings(tensor)[i];
        const char *data = get_bytes(message, &string->length);
        string->data = data ? memcpy(at, data, (size_t)string->length) : NULL;
        if (data) at += string->length;
    }
    return NULL;
}

static oph_error *receive_handle(struct exchange *exchange, int64_t output) {
    struct call *call = exchange->request->call;
    int64_t id = get_number(&exchange->message);
    oph_resource *resource = NULL;
    if (!id) return NULL;
    TRY(request_find_handle(exchange->request, id, &resource));
    if (!message_require(&exchange->message, resource) ||
        resource == handle_of(call->base.outputs[output]))
        return NULL;
    /* A loading op must make its resource. */
    if (op_has(call->site->op, OPH_OP_LOADS_RESOURCE)) return NULL;
    resource_retain(resource, HOLDER_RUN);
    call->outputs->keep_resource(call, output, resource);
    return NULL;
}

static oph_error *receive_outputs(struct exchange *exchange) {
    const struct call *call = exchange->request->call;
    for (int64_t i = 0; i < call->base.output_count; i++) {
        const oph_tensor *tensor = call->base.outputs[i];
        if (exchange->rooms[i])
            TRY(receive_numbers(exchange, tensor, exchange->rooms[i]));
        else if (tensor && tensor->data && !is_alias(call, i))
            TRY(tensor->dtype == OPH_STRING ? receive_strings(exchange, tensor)
                                            : receive_handle(exchange, i));
    }
    return NULL;
}

/* A death counts towards a loop of crashes unless this kernel has worked in the process, or another
 * session has. An earlier node of the same model proves nothing. */
static bool has_worked(const struct part_proxy *part, const struct request *request) {
    const struct process *process = request->process;
    const void *served = process->served;
    return part->worked_in == process->number || process->has_served_others ||
           (served && served != request->call->workspace->budget);
}

static void note_success(struct part_proxy *part, const struct request *request) {
    struct process *process = request->process;
    const void *session = request->call->workspace->budget;
    const void *served = process->served;
    if (part->worked_in != process->number) part->worked_in = process->number;
    if (!served)
        process->served = session;
    else if (served != session && !process->has_served_others)
        process->has_served_others = true;
}

static oph_error *send_compute(struct request *request, void *context) {
    struct forwarding *forwarding = context;
    const oph_call *base = forwarding->base;
    int64_t *tokens = ARENA_NEW(&request->arena, int64_t, base->input_count);
    size_t *rooms = ARENA_NEW(&request->arena, size_t, base->output_count);
    NEED(tokens && rooms);
    request->has_worked = has_worked(base->user_data, request);
    TRY(ensure_state(request, forwarding));
    for (int64_t i = 0; i < base->input_count; i++)
        TRY(find_token(request, forwarding, i, &tokens[i]));
    if (base->state) TRY(remote_note_change(request, base->state));

    struct exchange exchange;
    TRY(op_proxy_begin(request, REQUEST_COMPUTE, &forwarding->node, &exchange));
    exchange.rooms = rooms;
    for (int64_t i = 0; i < base->input_count; i++)
        put_input(&exchange.message, request->call, i, tokens[i]);
    for (int64_t i = 0; i < base->output_count; i++) op_proxy_put_output(&exchange, i);
    oph_error *error = NULL;
    if (exchange_run(&exchange, &error) && !request->call->refusal) {
        error = receive_outputs(&exchange);
        if (!error) note_success(base->user_data, request);
    }
    forwarding->code = exchange.code;
    return exchange_end(&exchange, error);
}

oph_code op_proxy_compute(oph_call *base) {
    struct forwarding forwarding = forwarding_for(base);
    struct request *request = &forwarding.request;
    oph_error *error = request_run(request, send_compute, &forwarding);
    if (UNLIKELY(error) && request->caused_death && request->worker->options.save_crashes)
        save_failing_call(request->worker, request->call, error);
    return request_finish(request, error, forwarding.code);
}
