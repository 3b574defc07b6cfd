/* Finds what a request holds, and what its path names. */
#include "exchange.h"

request_body exchange_body(http_exchange *exchange) {
    const byte_buffer *bytes = &exchange->body.bytes;
    return (request_body){bytes->data ? bytes->data : (char *)"", bytes->length,
                          exchange->json_length, exchange->json_depth, &exchange->account};
}

served_model *exchange_find_model(http_exchange *exchange) {
    served_model *model = repository_find(exchange->repository, exchange->model);
    if (!model) problem_set(&exchange->why, "there is no model \"%s\"", exchange->model);
    return model;
}

const model_version *exchange_find_version(http_exchange *exchange, version_list *out_versions) {
    served_model *model = exchange_find_model(exchange);
    *out_versions = model ? model_versions(model, &exchange->why) : (version_list){0};
    const model_version *version = versions_find(out_versions, exchange->version);
    if (model && !out_versions->count)
        problem_prefix(&exchange->why, "model \"%s\" is not ready: ", exchange->model);
    else if (model && !version)
        problem_set(&exchange->why, "model \"%s\" has no version \"%s\"; its newest is %s",
                    exchange->model, exchange->version, versions_find(out_versions, "")->number);
    return version;
}
