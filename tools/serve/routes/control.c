/* The routes of the model repository extension: index, load and unload. */
#include "common/json_write.h"
#include "exchange.h"

static json_value *parse_body(http_exchange *exchange) {
    const request_body body = exchange_body(exchange);
    return request_parse_object(&body, &exchange->why);
}

/* `version` is NULL for a model that serves nothing. */
static void write_entry(FILE *stream, bool is_first, const served_model *model,
                        const model_version *version, bool is_ready, const char *reason) {
    (void)fputs(is_first ? "{\"name\":" : ",{\"name\":", stream);
    write_json_text(stream, model_name(model));
    if (version) (void)fprintf(stream, ",\"version\":\"%s\"", version->number);
    (void)fprintf(stream, ",\"state\":\"%s\",\"reason\":", is_ready ? "READY" : "UNAVAILABLE");
    write_json_text(stream, reason);
    (void)fputc('}', stream);
}

http_status handle_index(http_exchange *exchange) {
    bool ready_only = false;
    json_value *json = parse_body(exchange);
    bool read = json && request_read_flag(json, "ready", &ready_only, &exchange->why);
    json_release(json);
    if (!read) return HTTP_BAD_REQUEST;
    if (!repository_scan(exchange->repository, &exchange->why)) return HTTP_INTERNAL_ERROR;

    int64_t written = 0;
    (void)fputc('[', exchange->reply);
    for (served_model *model = NULL; (model = repository_next(exchange->repository, model));) {
        problem reason;
        version_list versions = model_versions(model, &reason);
        for (int i = 0; i < versions.count; i++) {
            problem fault;
            bool is_ready = model_check_version(model, versions.items[i], &fault);
            if (!is_ready && *reason.text)
                problem_prefix(&fault, "its last load failed: %s; and ", reason.text);
            if (is_ready || !ready_only)
                write_entry(exchange->reply, !written++, model, versions.items[i], is_ready,
                            is_ready ? reason.text : fault.text);
        }
        if (!versions.count && !ready_only)
            write_entry(exchange->reply, !written++, model, NULL, false, reason.text);
        versions_release(&versions);
    }
    (void)fputc(']', exchange->reply);
    return HTTP_OK;
}

/* In Triton, the parameters of a load carry a configuration and files. */
static bool check_load_request(http_exchange *exchange) {
    json_value *json = parse_body(exchange);
    const json_value *parameters = json_member(json, "parameters");
    bool is_plain = json && !(json_is(parameters, JSON_OBJECT) && parameters->count);
    if (json && !is_plain)
        problem_set(&exchange->why,
                    "a load takes no parameters; models come only from the server's folder");
    json_release(json);
    return is_plain;
}

http_status handle_load(http_exchange *exchange) {
    if (!check_load_request(exchange)) return HTTP_BAD_REQUEST;
    if (!repository_scan(exchange->repository, &exchange->why)) return HTTP_INTERNAL_ERROR;
    served_model *model = exchange_find_model(exchange);
    if (!model) return HTTP_NOT_FOUND;
    return repository_load(exchange->repository, model, &exchange->why) ? HTTP_OK
                                                                        : HTTP_BAD_REQUEST;
}

/* Its one parameter, "unload_dependents", changes nothing: no model depends on another. */
http_status handle_unload(http_exchange *exchange) {
    json_value *json = parse_body(exchange);
    if (!json) return HTTP_BAD_REQUEST;
    json_release(json);
    served_model *model = exchange_find_model(exchange);
    if (!model) return HTTP_NOT_FOUND;
    repository_unload(exchange->repository, model);
    return HTTP_OK;
}
