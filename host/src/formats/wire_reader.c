/* Reading the wire format. Every length is checked against the message around it. */
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "formats/wire.h"

static COLD bool fail(struct wire_reader *reader, uint64_t at, const char *what) {
    if (!reader->error)
        reader->error =
            error_new(OPH_BAD_FILE, "not a valid ONNX model: %s at byte %" PRIu64, what, at);
    return false;
}

static COLD bool overrun(struct wire_reader *reader, struct span span) {
    if (!reader->error && span.end == reader->input->size)
        reader->error =
            error_new(OPH_BAD_FILE,
                      "the file is truncated, or is not ONNX: the field at byte %" PRIu64
                      " runs past its end at byte %" PRIu64,
                      span.at, span.end);
    return fail(reader, span.at, "a field runs past the end of its message");
}

void wire_copy(struct wire_reader *reader, struct span span, void *to) {
    if (!reader->error) reader->error = input_read(reader->input, span.at, to, span_size(span));
}

static bool take_varint(struct wire_reader *reader, struct span *span, uint64_t *out_value) {
    const struct input *input = reader->input;
    *out_value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (span->at == span->end) return overrun(reader, *span);
        uint8_t byte = 0;
        if (span->at - input->window_start < input->window_size)
            byte = (uint8_t)input->window[span->at - input->window_start];
        else
            wire_copy(reader, (struct span){span->at, span->at + 1}, &byte);
        span->at++;
        *out_value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return !reader->error;
    }
    return fail(reader, span->at, "a number is longer than 64 bits");
}

static bool take_bytes(struct wire_reader *reader, struct span *span, uint64_t length,
                       struct span *out_bytes) {
    if (length > span_size(*span)) return overrun(reader, *span);
    *out_bytes = (struct span){span->at, span->at + length};
    span->at += length;
    return true;
}

bool wire_next(struct wire_reader *reader, struct span *message, struct field *out_field) {
    assert(message->at <= message->end && message->end <= reader->input->size);
    uint64_t start = message->at;
    uint64_t tag = 0;
    if (start == message->end || !take_varint(reader, message, &tag)) return false;
    *out_field = (struct field){tag >> 3, tag & 7, {message->at, message->at}};
    if (out_field->number == 0) return fail(reader, start, "a field has the number 0");
    uint64_t value = 0;
    switch (out_field->type) {
    case WIRE_VARINT:
        if (!take_varint(reader, message, &value)) return false;
        out_field->payload.end = message->at;
        return true;
    case WIRE_BYTES:
        return take_varint(reader, message, &value) &&
               take_bytes(reader, message, value, &out_field->payload);
    case WIRE_FIXED32: return take_bytes(reader, message, 4, &out_field->payload);
    case WIRE_FIXED64: return take_bytes(reader, message, 8, &out_field->payload);
    }
    return fail(reader, start, "a field has an unknown wire type");
}

static struct span payload_of_type(struct wire_reader *reader, const struct field *field,
                                   enum wire_type type) {
    if (field->type != type) fail(reader, field->payload.at, "a field has the wrong wire type");
    return reader->error ? (struct span){0, 0} : field->payload;
}

struct span wire_message(struct wire_reader *reader, const struct field *field) {
    return payload_of_type(reader, field, WIRE_BYTES);
}

struct span wire_elements(struct wire_reader *reader, const struct field *field,
                          enum wire_type type) {
    return payload_of_type(reader, field, field->type == WIRE_BYTES ? WIRE_BYTES : type);
}

bool wire_next_integer(struct wire_reader *reader, struct span *elements, int64_t *out_integer) {
    uint64_t value = 0;
    bool found = elements->at < elements->end && take_varint(reader, elements, &value);
    *out_integer = found ? (int64_t)value : 0;
    return found;
}

bool wire_next_float(struct wire_reader *reader, struct span *elements, float *out_float) {
    *out_float = 0;
    struct span bytes = {0, 0};
    if (elements->at == elements->end || !take_bytes(reader, elements, sizeof(float), &bytes))
        return false;
    wire_copy(reader, bytes, out_float);
    return !reader->error;
}

int64_t wire_integer(struct wire_reader *reader, const struct field *field) {
    struct span payload = payload_of_type(reader, field, WIRE_VARINT);
    int64_t value = 0;
    (void)wire_next_integer(reader, &payload, &value);
    return value;
}

oph_string wire_bytes(struct wire_reader *reader, const struct field *field, struct arena *arena) {
    struct span payload = wire_message(reader, field);
    if (!span_size(payload)) return (oph_string){"", 0};
    char *data = arena_allocate(arena, span_size(payload) + 1, 1);
    if (!data) reader->error = error_no_memory();
    wire_copy(reader, payload, data);
    if (!data || reader->error) return (oph_string){"", 0};
    return (oph_string){data, (int64_t)span_size(payload)};
}

const char *wire_name(struct wire_reader *reader, const struct field *field, struct arena *arena) {
    oph_string name = wire_bytes(reader, field, arena);
    if (strlen(name.data) == (size_t)name.length) return name.data;
    fail(reader, field->payload.at, "a name holds a zero byte");
    return "";
}
