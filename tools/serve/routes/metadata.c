/* The routes that describe the server and its models. */
#include <inttypes.h>
#include <string.h>

#include "common/json_write.h"
#include "exchange.h"
#include "serve/protocol/datatypes.h"

http_status handle_server_metadata(http_exchange *exchange) {
    (void)fprintf(exchange->reply,
                  "{\"name\":\"ophost\",\"version\":\"%s\","
                  "\"extensions\":[\"binary_tensor_data\",\"model_repository\","
                  "\"model_configuration\",\"statistics\",\"sequence\",\"sequence(string_id)\"]}",
                  oph_version());
    return HTTP_OK;
}

/* ---- Metadata and configuration ---- */

#define PLATFORM "\"platform\":\"ophost_onnx\""

/* The protocol has -1 for a size that varies, but no word for a rank that does. That is [-1]. */
static void write_dims(FILE *stream, const oph_type *type, int32_t first_axis) {
    (void)fputs(type->rank == OPH_RANK_UNKNOWN ? "[-1" : "[", stream);
    for (int32_t axis = first_axis; axis < type->rank; axis++)
        (void)fprintf(stream, "%s%" PRId64, axis > first_axis ? "," : "",
                      type->dims[axis] < 0 ? -1 : type->dims[axis]);
    (void)fputc(']', stream);
}

typedef void type_writer(FILE *stream, const oph_type *type, bool has_batch_axis);

static void write_metadata_type(FILE *stream, const oph_type *type, bool has_batch_axis) {
    (void)has_batch_axis;
    const char *datatype = datatype_name(type->dtype);
    (void)fprintf(stream, ",\"datatype\":\"%s\",\"shape\":", datatype ? datatype : "");
    write_dims(stream, type, 0);
}

/* A configuration has names of its own for types, and leaves out the axis of a batch. */
static void write_config_type(FILE *stream, const oph_type *type, bool has_batch_axis) {
    const char *datatype = type->dtype == OPH_STRING ? "STRING" : datatype_name(type->dtype);
    (void)fprintf(stream, ",\"data_type\":\"TYPE_%s\",\"dims\":", datatype ? datatype : "INVALID");
    write_dims(stream, type, has_batch_axis);
}

/* Leaves out handles, and inputs that have a default. */
static void write_tensors(FILE *stream, const char *key, const model_version *version,
                          bool are_inputs, type_writer *write_type) {
    const oph_graph_info *info = oph_session_describe(version->session);
    const oph_value_info *const *values = are_inputs ? info->inputs : info->outputs;
    int64_t count = are_inputs ? info->input_count : info->output_count;
    (void)fprintf(stream, ",\"%s\":[", key);
    for (int64_t i = 0, written = 0; i < count; i++) {
        if (values[i]->type->dtype == OPH_HANDLE ||
            (are_inputs && values[i]->flags & OPH_VALUE_CONSTANT))
            continue;
        (void)fputs(written++ ? ",{\"name\":" : "{\"name\":", stream);
        write_json_text(stream, values[i]->name);
        bool is_shared = are_inputs && version->batch.in_input && !version->batch.in_input[i];
        write_type(stream, values[i]->type, version->config.max_batch_size && !is_shared);
        (void)fputc('}', stream);
    }
    (void)fputc(']', stream);
}

/* Leaves the object open for more members. */
static void write_name(FILE *stream, const char *name) {
    (void)fputs("{\"name\":", stream);
    write_json_text(stream, name);
}

http_status handle_model_metadata(http_exchange *exchange) {
    FILE *stream = exchange->reply;
    version_list versions;
    const model_version *version = exchange_find_version(exchange, &versions);
    http_status status = version ? HTTP_OK : HTTP_NOT_FOUND;
    if (version) {
        write_name(stream, exchange->model);
        (void)fputs(",\"versions\":[", stream);
        for (int i = 0; i < versions.count; i++)
            (void)fprintf(stream, "%s\"%s\"", i ? "," : "", versions.items[i]->number);
        (void)fputs("]," PLATFORM, stream);
        write_tensors(stream, "inputs", version, true, write_metadata_type);
        write_tensors(stream, "outputs", version, false, write_metadata_type);
        (void)fputc('}', stream);
    }
    versions_release(&versions);
    return status;
}

http_status handle_model_config(http_exchange *exchange) {
    FILE *stream = exchange->reply;
    version_list versions;
    const model_version *version = exchange_find_version(exchange, &versions);
    http_status status = version ? HTTP_OK : HTTP_NOT_FOUND;
    if (version) {
        write_name(stream, exchange->model);
        (void)fputs("," PLATFORM ",\"backend\":\"ophost\",\"version_policy\":{\"all\":{}}", stream);
        write_tensors(stream, "input", version, true, write_config_type);
        write_tensors(stream, "output", version, false, write_config_type);
        model_config_write(stream, &version->config, oph_session_describe(version->session));
        (void)fputc('}', stream);
    }
    versions_release(&versions);
    return status;
}

/* ---- Statistics ---- */

/* Of the version that the path names, or else of all. */
static void write_statistics(const http_exchange *exchange, const char *model,
                             const version_list *versions, int64_t *written) {
    FILE *stream = exchange->reply;
    for (int i = 0; i < versions->count; i++) {
        const model_version *version = versions->items[i];
        if (*exchange->version && strcmp(exchange->version, version->number) != 0) continue;
        if ((*written)++) (void)fputc(',', stream);
        write_name(stream, model);
        (void)fprintf(stream, ",\"version\":\"%s\"", version->number);
        statistics_write(stream, &version->statistics);
        (void)fputc('}', stream);
    }
}

http_status handle_model_statistics(http_exchange *exchange) {
    version_list versions;
    http_status status = exchange_find_version(exchange, &versions) ? HTTP_OK : HTTP_NOT_FOUND;
    (void)fputs("{\"model_stats\":[", exchange->reply);
    write_statistics(exchange, exchange->model, &versions, &(int64_t){0});
    (void)fputs("]}", exchange->reply);
    versions_release(&versions);
    return status;
}

/* A model that is called "stats" has this path for its metadata. */
http_status handle_all_statistics(http_exchange *exchange) {
    if (repository_find(exchange->repository, "stats")) {
        (void)snprintf(exchange->model, sizeof exchange->model, "stats");
        return handle_model_metadata(exchange);
    }
    int64_t written = 0;
    (void)fputs("{\"model_stats\":[", exchange->reply);
    for (served_model *model = NULL; (model = repository_next(exchange->repository, model));) {
        problem reason;
        version_list versions = model_versions(model, &reason);
        write_statistics(exchange, model_name(model), &versions, &written);
        versions_release(&versions);
    }
    (void)fputs("]}", exchange->reply);
    return HTTP_OK;
}
