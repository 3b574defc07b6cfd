/* Writing the wire format. A nested message is written first, and then moved up to make room for
 * its length. */
#include <assert.h>
#include <string.h>

#include "base/utf8.h"
#include "formats/wire.h"

enum { LONGEST_VARINT = 10, SPLICED_FROM = 256 };

void wire_writer_free(struct wire_writer *writer) {
    host_free(writer->bytes);
    arena_free(&writer->arena);
    *writer = (struct wire_writer){.arena = writer->arena};
}

static bool reserve(struct wire_writer *writer, uint64_t more) {
    if (writer->error) return false;
    if (more <= writer->capacity - writer->length) return true;
    uint64_t capacity = 2 * (writer->length + more) + SPLICED_FROM;
    char *larger = host_allocate_data(writer->arena.host, capacity);
    if (!larger) {
        writer->error = error_no_memory();
        return false;
    }
    if (writer->length) memcpy(larger, writer->bytes, writer->length);
    host_free(writer->bytes);
    writer->bytes = larger;
    writer->capacity = capacity;
    return true;
}

static void append(struct wire_writer *writer, const void *data, uint64_t length) {
    if (!length || !reserve(writer, length)) return;
    memcpy(writer->bytes + writer->length, data, length);
    writer->length += length;
}

static size_t encode_varint(uint64_t value, uint8_t *to) {
    size_t length = 0;
    for (; value >= 0x80; value >>= 7) to[length++] = (uint8_t)(value | 0x80);
    to[length++] = (uint8_t)value;
    return length;
}

static void append_varint(struct wire_writer *writer, uint64_t value) {
    uint8_t bytes[LONGEST_VARINT];
    append(writer, bytes, encode_varint(value, bytes));
}

static void append_tag(struct wire_writer *writer, int number, enum wire_type type) {
    append_varint(writer, (uint64_t)number << 3 | type);
}

void wire_put_integer(struct wire_writer *writer, int number, int64_t value) {
    append_tag(writer, number, WIRE_VARINT);
    append_varint(writer, (uint64_t)value);
}

void wire_put_float(struct wire_writer *writer, int number, float value) {
    append_tag(writer, number, WIRE_FIXED32);
    append(writer, &value, sizeof value);
}

static void append_length(struct wire_writer *writer, int number, uint64_t length) {
    append_tag(writer, number, WIRE_BYTES);
    append_varint(writer, length);
}

void wire_put_bytes(struct wire_writer *writer, int number, const void *data, uint64_t length) {
    append_length(writer, number, length);
    if (length < SPLICED_FROM || writer->error)
        append(writer, data, length);
    else if (LIST_APPEND(&writer->arena, &writer->splices,
                         (struct splice){writer->length, data, length}))
        writer->spliced_length += length;
    else
        writer->error = error_no_memory();
}

void wire_put_string(struct wire_writer *writer, int number, const char *text) {
    size_t length = strlen(text);
    if (!writer->error && utf8_count((oph_string){text, (int64_t)length}) < 0)
        writer->error = error_new(OPH_INVALID_ARGUMENT, "\"%s\" is not UTF-8, as ONNX needs", text);
    append_length(writer, number, length);
    append(writer, text, length);
}

struct wire_mark wire_begin(struct wire_writer *writer, int number) {
    append_tag(writer, number, WIRE_BYTES);
    return (struct wire_mark){writer->length, writer->splices.count, writer->spliced_length};
}

void wire_end(struct wire_writer *writer, struct wire_mark mark) {
    assert(mark.position <= writer->length && mark.splice_count <= writer->splices.count);
    uint64_t moved = writer->length - mark.position;
    uint8_t prefix[LONGEST_VARINT];
    size_t prefix_length =
        encode_varint(moved + writer->spliced_length - mark.spliced_length, prefix);
    if (!reserve(writer, prefix_length)) return;
    char *start = writer->bytes + mark.position;
    memmove(start + prefix_length, start, moved);
    memcpy(start, prefix, prefix_length);
    writer->length += prefix_length;
    for (int64_t i = mark.splice_count; i < writer->splices.count; i++)
        writer->splices.items[i].position += prefix_length;
}

void wire_emit(const struct wire_writer *writer,
               void (*sink)(void *context, const void *data, uint64_t length), void *context) {
    assert(!writer->error);
    uint64_t done = 0;
    for (int64_t i = 0; i < writer->splices.count; i++) {
        struct splice splice = writer->splices.items[i];
        assert(done <= splice.position && splice.position <= writer->length);
        sink(context, writer->bytes + done, splice.position - done);
        sink(context, splice.data, splice.length);
        done = splice.position;
    }
    sink(context, writer->bytes + done, writer->length - done);
}
