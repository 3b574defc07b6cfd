/* Saving a model to a file, with its large tensors beside it if need be, or to memory. */
#include <assert.h>
#include <string.h>

#include "base/output.h"
#include "base/path.h"
#include "base/sized.h"
#include "formats/write_parts.h"

/* No reader of Protocol Buffers takes a longer message. */
enum { MESSAGE_LIMIT = INT32_MAX };

struct saving {
    struct arena arena;
    struct encoding encoding;
    struct output model_file;
    struct output data_file;
};

static void to_file(void *output, const void *data, uint64_t length) {
    output_write(output, data, length);
}

static void to_memory(void *next, const void *data, uint64_t length) {
    *(char **)next = mempcpy(*(char **)next, data, length);
}

static oph_error *write_data_file(struct saving *saving, const char *path) {
    TRY(output_open(saving->arena.host, path, &saving->data_file));
    uint64_t size = 0;
    for (int64_t i = 0; i < saving->encoding.external_parts.count; i++) {
        struct external_part part = saving->encoding.external_parts.items[i];
        assert(part.offset >= size);
        output_write(&saving->data_file, NULL, part.offset - size);
        output_write(&saving->data_file, part.data, part.length);
        size = part.offset + part.length;
    }
    return output_finish(&saving->data_file);
}

static oph_error *encode_once(oph_graph *graph, const char *external_name, struct ties *ties,
                              struct encoding *encoding) {
    wire_writer_free(&encoding->wire);
    *encoding = (struct encoding){
        .wire.arena.host = graph->arena.host, .external_name = external_name, .ties = ties};
    return write_model(graph, encoding);
}

static oph_error *encode(oph_graph *graph, const char *external_name, struct encoding *encoding) {
    struct ties ties = {.arena.host = graph->arena.host};
    oph_error *error = encode_once(graph, external_name, &ties, encoding);
    if (!error && ties.parameters.count) error = encode_once(graph, external_name, &ties, encoding);
    encoding->ties = NULL;
    arena_free(&ties.arena);
    return error;
}

static oph_error *save(struct saving *saving, oph_graph *graph, const char *path, uint64_t flags) {
    TRY(sized_check_flags("oph_graph_save", flags, OPH_SAVE_EXTERNAL_DATA));
    if (names_text_model(path))
        return error_new(OPH_UNSUPPORTED, "only binary ONNX is written; end the name in .onnx");
    const char *data_path = arena_format(&saving->arena, "%s.data", path);
    NEED(data_path);
    struct encoding *encoding = &saving->encoding;
    bool is_external = flags & OPH_SAVE_EXTERNAL_DATA;
    if (!is_external) TRY(encode(graph, NULL, encoding));
    if (is_external || wire_size(&encoding->wire) > MESSAGE_LIMIT)
        TRY(encode(graph, path_file_name(data_path), encoding));
    if (wire_size(&encoding->wire) > MESSAGE_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED,
                         "even without its large tensors, the model is past ONNX's limit of 2 GiB");

    TRY(output_open(saving->arena.host, path, &saving->model_file));
    if (encoding->external_parts.count && !*saving->model_file.file.temporary_path)
        return error_new(OPH_INVALID_ARGUMENT,
                         "external data cannot lie beside a pipe or a device");
    wire_emit(&encoding->wire, to_file, &saving->model_file);
    TRY(output_finish(&saving->model_file));
    if (encoding->external_parts.count) {
        oph_error *error = write_data_file(saving, data_path);
        if (!error) error = output_publish(&saving->data_file);
        if (error) return error_prefix(error, "external data \"%s\": ", encoding->external_name);
    }
    return output_publish(&saving->model_file);
}

oph_error *oph_graph_save(oph_graph *graph, const char *path, uint64_t flags) {
    REQUIRE(graph);
    REQUIRE(path);
    struct saving saving = {.arena.host = graph->arena.host};
    oph_error *error = save(&saving, graph, path, flags);
    output_close(&saving.model_file);
    output_close(&saving.data_file);
    wire_writer_free(&saving.encoding.wire);
    arena_free(&saving.arena);
    return error ? error_prefix(error, "%s: ", path) : NULL;
}

static oph_error *serialize(oph_graph *graph, struct encoding *encoding, oph_value **out_bytes) {
    TRY(encode(graph, NULL, encoding));
    int64_t size = (int64_t)wire_size(&encoding->wire);
    if (size > MESSAGE_LIMIT)
        return error_new(OPH_LIMIT_EXCEEDED,
                         "the model is past ONNX's limit of 2 GiB; save it to a "
                         "file, which can have its large tensors beside it");
    TRY(value_allocate(graph->arena.host, OPH_UINT8, 1, &size, out_bytes));
    char *next = (*out_bytes)->tensor.data;
    wire_emit(&encoding->wire, to_memory, &next);
    assert(next == (char *)(*out_bytes)->tensor.data + size);
    return NULL;
}

oph_error *oph_graph_serialize(oph_graph *graph, oph_value **out_bytes) {
    REQUIRE(out_bytes);
    *out_bytes = NULL;
    REQUIRE(graph);
    struct encoding encoding = {0};
    oph_error *error = serialize(graph, &encoding, out_bytes);
    wire_writer_free(&encoding.wire);
    return error;
}
