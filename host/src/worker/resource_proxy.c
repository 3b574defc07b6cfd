/* Making, describing and destroying resources in a worker, and loading them again in its next
 * process. */
#include "worker/resource_proxy.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "worker/state_proxy.h"

/* ---- The callbacks of a type ---- */

struct asking {
    const struct remote *remote;
    enum request_kind kind;
    struct text text;
    uint64_t bytes;
};

oph_error *resource_proxy_begin(struct request *request, enum request_kind kind, int64_t token,
                                struct exchange *exchange) {
    const struct part_proxy *type = request->call->base.user_data;
    TRY(plugin_proxy_ensure(request, type->plugin));
    TRY(exchange_begin(request, kind, exchange));
    put_number(&exchange->message, type->plugin->remote.token);
    put_number(&exchange->message, type->index);
    put_number(&exchange->message, token);
    return NULL;
}

struct request resource_proxy_request(oph_call *base) {
    const struct part_proxy *type = base->user_data;
    struct call *call = call_of(base);
    return part_request(type, call, call->library->info.resource_types[type->index]->name);
}

static oph_error *send_question(struct request *request, void *context) {
    struct asking *asking = context;
    struct exchange exchange;
    struct message *message = &exchange.message;
    TRY(resource_proxy_begin(request, asking->kind, asking->remote->token, &exchange));
    oph_error *error = NULL;
    if (exchange_run(&exchange, &error) && asking->kind != REQUEST_DESTROY_RESOURCE) {
        asking->bytes = (uint64_t)get_number(message);
        const char *words = get_string(message);
        text_append(&asking->text, words ? words : "");
    }
    return exchange_end(&exchange, error);
}

static bool ask(oph_call *base, struct asking *asking) {
    struct request request = resource_proxy_request(base);
    return request_run_if_alive(&request, asking->remote, send_question, asking);
}

void resource_proxy_destroy_instance(oph_call *base, const struct remote *remote) {
    ask(base, &(struct asking){.remote = remote, .kind = REQUEST_DESTROY_RESOURCE});
}

static void free_proxy(struct resource_proxy *proxy) {
    arena_free(&proxy->arena);
    host_free(proxy);
}

static void destroy(oph_call *base, void *instance) {
    struct resource_proxy *proxy = instance;
    resource_proxy_destroy_instance(base, &proxy->remote);
    free_proxy(proxy);
}

static bool can_load_again(const struct resource_proxy *proxy) {
    return proxy->loader && !proxy->remote.change_count;
}

static void describe(oph_call *base, const void *instance, char *text, uint64_t capacity) {
    const struct resource_proxy *proxy = instance;
    struct asking asking = {
        .remote = &proxy->remote, .kind = REQUEST_DESCRIBE, .text = text_in(text, capacity)};
    if (!ask(base, &asking))
        text_append(&asking.text, can_load_again(proxy)
                                      ? "to be loaded again, since its worker died"
                                      : "lost, since its worker died");
}

static uint64_t measure(oph_call *base, const void *instance) {
    const struct resource_proxy *proxy = instance;
    struct asking asking = {.remote = &proxy->remote, .kind = REQUEST_MEASURE};
    return ask(base, &asking) ? asking.bytes : 0;
}

const oph_resource_type resource_proxy_callbacks = {.size = sizeof(oph_resource_type),
                                                    .destroy = destroy,
                                                    .describe = describe,
                                                    .bytes = measure,
                                                    .save = state_proxy_save,
                                                    .restore = state_proxy_restore};

/* ---- Loading again ---- */

static uint64_t stamp_files(const struct node_proxy *node) {
    uint64_t stamp = 0;
    for (int64_t i = 0; i < node->attribute_count; i++) {
        const oph_attribute *attribute = node->attributes[i];
        struct stat file;
        if (!attribute || attribute->kind != OPH_ATTRIBUTE_PATH ||
            stat(attribute->strings[0].data, &file) != 0)
            continue;
        stamp = hash_add(hash_add(stamp, file.st_ino), (uint64_t)file.st_size);
        stamp = hash_add(hash_add(stamp, (uint64_t)file.st_mtim.tv_sec),
                         (uint64_t)file.st_mtim.tv_nsec);
    }
    return stamp;
}

static oph_error *remember_loader(struct resource_proxy *proxy, const struct call *call) {
    struct arena *arena = &proxy->arena;
    proxy->node = op_proxy_node(&call->base);
    oph_attribute **copies = ARENA_NEW(arena, oph_attribute *, call->base.attribute_count);
    NEED(copies && arena_retain(arena, &call->library->owner));
    for (int64_t i = 0; i < call->base.attribute_count; i++)
        if (call->base.attributes[i])
            TRY(attribute_copy(arena, call->base.attributes[i], &copies[i]));
    proxy->node.attributes = (const oph_attribute *const *)copies;
    proxy->files_stamp = stamp_files(&proxy->node);
    proxy->loader = call->site->op;
    return NULL;
}

oph_error *resource_proxy_load(struct request *request, struct resource_proxy *proxy,
                               struct remote *remote) {
    struct exchange exchange;
    struct message *message = &exchange.message;
    TRY(op_proxy_begin(request, REQUEST_COMPUTE, &proxy->node, &exchange));
    exchange.reloading = proxy;
    put_number(message, FORM_DATA);
    put_number(message, OPH_HANDLE);
    put_shape(message, 0, NULL);
    oph_error *error = NULL;
    if (exchange_run(&exchange, &error) && message_require(message, exchange.reloaded_token))
        remote_set(request, remote, exchange.reloaded_token);
    return exchange_end_checked(&exchange, error);
}

static const char *format_name(struct text *text, const oph_resource *resource) {
    return text_add(text, "%s #%" PRId64, resource->type->descriptor.name, resource->id);
}

oph_error *resource_proxy_check(const oph_resource *resource) {
    struct worker *worker = (struct worker *)resource->type->worker;
    const struct resource_proxy *proxy = resource->instance;
    if (!worker) return NULL;
    bool has_other_files = can_load_again(proxy) && remote_is_gone(&proxy->remote, worker) &&
                           stamp_files(&proxy->node) != proxy->files_stamp;
    if (!has_other_files && (can_load_again(proxy) || !remote_is_gone(&proxy->remote, worker)))
        return NULL;
    bool can_restore = proxy->loader && resource->type->descriptor.restore;
    return worker_lost(
        worker, format_name(TEXT(256), resource),
        text_add(TEXT(128), "%s%s",
                 has_other_files ? "its file has changed since, so "
                 : can_restore   ? "restore it, or "
                                 : "",
                 *resource->name ? "clear its container, and load it anew" : "make it anew"));
}

static oph_error *load_again(struct request *request, void *context) {
    struct resource_proxy *proxy = context;
    TRY(resource_proxy_check(proxy->resource));
    return error_prefix(resource_proxy_load(request, proxy, &proxy->remote),
                        "loading %s in a new worker: ", format_name(TEXT(256), proxy->resource));
}

oph_error *resource_proxy_token(struct request *request, oph_resource *resource, bool is_changed,
                                int64_t *out_token) {
    TRY(request_hold(request, resource));
    if (resource->type->worker != request->worker) {
        *out_token = foreign_handle(resource->id);
        return NULL;
    }
    struct resource_proxy *proxy = resource->instance;
    TRY(remote_ensure(request, &proxy->remote, load_again, proxy));
    *out_token = proxy->remote.token;
    return is_changed ? remote_note_change(request, &proxy->remote) : NULL;
}

/* ---- For upcalls ---- */

oph_error *resource_proxy_output(struct exchange *exchange, int64_t output, int64_t token,
                                 oph_code *out_code, int64_t *out_id) {
    struct request *request = exchange->request;
    struct call *call = request->call;
    if (exchange->reloading) {
        exchange->reloaded_token = token;
        *out_id = exchange->reloading->resource->id;
        return NULL;
    }
    if (!call->site || output < 0 || output >= call->base.output_count ||
        !argument_at(&call->site->op->signature.outputs, output)->resource) {
        *out_code = oph_output_resource(&call->base, output, NULL); /* which refuses */
        return NULL;
    }
    struct resource_proxy *proxy = host_allocate(call_host(call), sizeof *proxy);
    NEED(proxy);
    proxy->arena.host = call_host(call);
    remote_set(request, &proxy->remote, token);
    oph_error *error =
        op_has(call->site->op, OPH_OP_LOADS_RESOURCE) ? remember_loader(proxy, call) : NULL;
    if (error) {
        free_proxy(proxy);
        return error;
    }
    if ((*out_code = oph_output_resource(&call->base, output, proxy))) return NULL;
    oph_resource *resource = handle_of(call->base.outputs[output]);
    proxy->resource = resource;
    *out_id = resource->id;
    return request_hold(request, resource);
}

static bool some_op_changes(const struct resource_type *type) {
    const oph_library_info *info = &CONTAINER_OF(type->code, oph_library, owner)->info;
    for (int64_t i = 0; i < info->op_count; i++) {
        const struct argument_list *inputs =
            &CONTAINER_OF(info->ops[i], struct op, info)->signature.inputs;
        for (int64_t j = 0; j < inputs->count; j++)
            if (inputs->items[j].resource == type &&
                argument_has(&inputs->items[j], OPH_ARGUMENT_MUTABLE))
                return true;
    }
    return false;
}

oph_error *resource_proxy_retain(struct request *request, oph_resource *resource) {
    /* The host cannot see what a plugin does with a reference of its own. */
    if (resource->type->worker == request->worker && some_op_changes(resource->type))
        ((struct resource_proxy *)resource->instance)->remote.change_count++;
    return worker_retain(request->worker, request->process, resource, request->name);
}
