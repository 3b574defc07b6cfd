/* The routes that describe the server and a model. */
#include <inttypes.h>

#include "common/json_write.h"
#include "datatypes.h"
#include "exchange.h"

http_status handle_server_metadata(http_exchange *exchange) {
    (void)fprintf(exchange->reply,
                  "{\"name\":\"ophost\",\"version\":\"%s\","
                  "\"extensions\":[\"binary_tensor_data\",\"model_repository\"]}",
                  oph_version());
    return HTTP_OK;
}

/* The protocol has -1 for a size that varies, but no word for a type or rank that does. Those are
 * given as "" and [-1]. */
static void write_type(FILE *stream, const oph_type *type) {
    const char *datatype = datatype_name(type->dtype);
    (void)fprintf(stream, "\"datatype\":\"%s\",\"shape\":[%s", datatype ? datatype : "",
                  type->rank == OPH_RANK_UNKNOWN ? "-1" : "");
    for (int32_t axis = 0; axis < type->rank; axis++)
        (void)fprintf(stream, "%s%" PRId64, axis ? "," : "",
                      type->dims[axis] < 0 ? -1 : type->dims[axis]);
    (void)fputc(']', stream);
}

/* Leaves out handles, and values that have one of the flags `hidden`. */
static void write_tensors(FILE *stream, const char *key, const oph_value_info *const *values,
                          int64_t count, uint64_t hidden) {
    (void)fprintf(stream, ",\"%s\":[", key);
    for (int64_t i = 0, written = 0; i < count; i++) {
        if (values[i]->type->dtype == OPH_HANDLE || values[i]->flags & hidden) continue;
        (void)fputs(written++ ? ",{\"name\":" : "{\"name\":", stream);
        write_json_text(stream, values[i]->name);
        (void)fputc(',', stream);
        write_type(stream, values[i]->type);
        (void)fputc('}', stream);
    }
    (void)fputc(']', stream);
}

http_status handle_model_metadata(http_exchange *exchange) {
    FILE *stream = exchange->reply;
    version_list versions;
    const model_version *version = exchange_find_version(exchange, &versions);
    http_status status = version ? HTTP_OK : HTTP_NOT_FOUND;
    if (version) {
        const oph_graph_info *info = oph_session_describe(version->session);
        (void)fputs("{\"name\":", stream);
        write_json_text(stream, exchange->model);
        (void)fputs(",\"versions\":[", stream);
        for (int i = 0; i < versions.count; i++)
            (void)fprintf(stream, "%s\"%s\"", i ? "," : "", versions.items[i]->number);
        (void)fputs("],\"platform\":\"ophost_onnx\"", stream);
        write_tensors(stream, "inputs", info->inputs, info->input_count, OPH_VALUE_CONSTANT);
        write_tensors(stream, "outputs", info->outputs, info->output_count, 0);
        (void)fputc('}', stream);
    }
    versions_release(&versions);
    return status;
}
