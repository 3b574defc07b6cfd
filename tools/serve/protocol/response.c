/* Writes the body of an inference response. */
#include "response.h"

#include <inttypes.h>

#include "common/json_write.h"
#include "datatypes.h"

static int64_t binary_size(const oph_tensor *tensor) {
    if (tensor->dtype != OPH_STRING) return oph_bytes(tensor);
    int64_t size = 0;
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++)
        size += (int64_t)sizeof(uint32_t) + oph_strings(tensor)[i].length;
    return size;
}

static void write_bytes(FILE *stream, const void *data, int64_t length) {
    if (length) (void)fwrite(data, 1, (size_t)length, stream);
}

static void write_binary(FILE *stream, const oph_tensor *tensor) {
    if (tensor->dtype != OPH_STRING) {
        write_bytes(stream, tensor->data, oph_bytes(tensor));
        return;
    }
    for (int64_t i = 0, count = oph_count(tensor); i < count; i++) {
        oph_string string = oph_strings(tensor)[i];
        uint32_t length = (uint32_t)string.length;
        write_bytes(stream, &length, sizeof length);
        write_bytes(stream, string.data, string.length);
    }
}

/* `before` is the punctuation and the key. */
static void write_field(FILE *stream, const char *before, const char *text) {
    (void)fputs(before, stream);
    write_json_text(stream, text);
}

static void write_output(FILE *stream, const response_output *output) {
    const oph_tensor *tensor = output->tensor;
    write_field(stream, "{\"name\":", output->name);
    write_field(stream, ",\"datatype\":", datatype_name(tensor->dtype));
    (void)fputs(",\"shape\":", stream);
    write_json_shape(stream, tensor);
    if (output->is_binary) {
        (void)fprintf(stream, ",\"parameters\":{\"binary_data_size\":%" PRId64 "}}",
                      binary_size(tensor));
        return;
    }
    const int64_t count = oph_count(tensor);
    const oph_tensor flat = {
        .data = tensor->data, .dtype = tensor->dtype, .rank = 1, .shape = &count};
    (void)fputs(",\"data\":", stream);
    write_json_tensor(stream, &flat);
    (void)fputc('}', stream);
}

long response_write(FILE *stream, const inference_response *response) {
    write_field(stream, "{\"model_name\":", response->model);
    write_field(stream, ",\"model_version\":", response->version);
    if (response->id) write_field(stream, ",\"id\":", response->id);
    (void)fputs(",\"outputs\":[", stream);
    for (int64_t i = 0; i < response->output_count; i++) {
        if (i) (void)fputc(',', stream);
        write_output(stream, &response->outputs[i]);
    }
    (void)fputs("]}", stream);

    long json_length = 0;
    for (int64_t i = 0; i < response->output_count; i++) {
        if (!response->outputs[i].is_binary) continue;
        if (!json_length) json_length = ftell(stream);
        write_binary(stream, response->outputs[i].tensor);
    }
    return json_length;
}
