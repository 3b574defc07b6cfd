/* Saving and restoring a resource in a worker, also one that a dead process took with it. */
#include "worker/state_proxy.h"

#include "worker/resource_proxy.h"

struct transfer {
    struct resource_proxy *proxy;
    oph_code code;

    /* In restoring. */
    const void *data;
    uint64_t bytes;
    int64_t version;
    struct remote stand_in; /* a new instance for a resource that was lost */
};

static oph_error *send_save(struct request *request, void *context) {
    struct transfer *transfer = context;
    int64_t token = 0;
    struct exchange exchange;
    TRY(resource_proxy_token(request, transfer->proxy->resource, false, &token));
    TRY(resource_proxy_begin(request, REQUEST_SAVE, token, &exchange));
    oph_error *error = NULL;
    if (exchange_run(&exchange, &error)) {
        int64_t bytes = 0;
        const char *data = get_bytes(&exchange.message, &bytes);
        if (message_require(&exchange.message, data))
            exchange.code = oph_write_state(&request->call->base, data, (uint64_t)bytes);
    }
    transfer->code = exchange.code;
    return exchange_end(&exchange, error);
}

oph_code state_proxy_save(oph_call *base, const void *instance) {
    struct request request = resource_proxy_request(base);
    struct transfer transfer = {.proxy = (struct resource_proxy *)instance};
    oph_error *error = request_run(&request, send_save, &transfer);
    return request_finish(&request, error, transfer.code);
}

static oph_error *load_stand_in(struct request *request, void *context) {
    struct transfer *transfer = context;
    return resource_proxy_load(request, transfer->proxy, &transfer->stand_in);
}

/* A lost resource gets its new instance only once that has the state. If the restore fails, it must
 * stay lost, and not seem to start afresh. */
static oph_error *send_restore(struct request *request, void *context) {
    struct transfer *transfer = context;
    struct resource_proxy *proxy = transfer->proxy;
    bool is_lost = proxy->loader && proxy->remote.change_count &&
                   !remote_is_in(&proxy->remote, request->process);
    int64_t token = 0;
    if (is_lost) {
        TRY(remote_ensure(request, &transfer->stand_in, load_stand_in, transfer));
        token = transfer->stand_in.token;
    } else {
        TRY(resource_proxy_token(request, proxy->resource, true, &token));
    }
    struct exchange exchange;
    TRY(resource_proxy_begin(request, REQUEST_RESTORE, token, &exchange));
    put_number(&exchange.message, transfer->version);
    put_bytes(&exchange.message, transfer->data, (int64_t)transfer->bytes);
    oph_error *error = NULL;
    if (exchange_run(&exchange, &error) && is_lost && !request->call->refusal) {
        remote_set(request, &proxy->remote, token);
        transfer->stand_in.process_number = 0;
    }
    transfer->code = exchange.code;
    return exchange_end(&exchange, error);
}

oph_code state_proxy_restore(oph_call *base, void *instance, const void *data, uint64_t bytes,
                             int64_t version) {
    struct request request = resource_proxy_request(base);
    struct transfer transfer = {
        .proxy = instance, .data = data, .bytes = bytes, .version = version};
    oph_error *error = request_run(&request, send_restore, &transfer);
    if (transfer.stand_in.process_number) resource_proxy_destroy_instance(base, &transfer.stand_in);
    return request_finish(&request, error, transfer.code);
}
