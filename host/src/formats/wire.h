/* The wire format of Protocol Buffers. A message is a run of fields, each a number and a wire type
 * followed by a varint, a fixed-size number, or a length and that many bytes.
 *
 * The reader and the writer both keep their first failure, and do nothing after it, so that their
 * callers check once at the end. */
#ifndef OPHOST_FORMATS_WIRE_H
#define OPHOST_FORMATS_WIRE_H

#include "base/input.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

/* ---- Reading ---- */

struct wire_reader {
    struct input *input;
    oph_error *error; /* the caller's to release */
};

/* The part of the input that is left of a message. It always lies inside the input. */
struct span {
    uint64_t at;
    uint64_t end;
};

struct field {
    uint64_t number;
    enum wire_type type;
    struct span payload; /* the bytes of its value, whatever the type */
};

static inline uint64_t span_size(struct span span) {
    return span.end - span.at;
}

/* Takes the next field from the message; false at its end, or after a failure. */
bool wire_next(struct wire_reader *reader, struct span *message, struct field *out_field);

/* A field's value. After a failure they give zero, an empty span or an empty string. */
int64_t wire_integer(struct wire_reader *reader, const struct field *field);
struct span wire_message(struct wire_reader *reader, const struct field *field);
oph_string wire_bytes(struct wire_reader *reader, const struct field *field, struct arena *arena);
const char *wire_name(struct wire_reader *reader, const struct field *field, struct arena *arena);

/* The elements that one field adds to a list of numbers of `type`: one, or many if it is packed. */
struct span wire_elements(struct wire_reader *reader, const struct field *field,
                          enum wire_type type);

/* Take the next of those elements; false at their end. */
bool wire_next_integer(struct wire_reader *reader, struct span *elements, int64_t *out_integer);
bool wire_next_float(struct wire_reader *reader, struct span *elements, float *out_float);

void wire_copy(struct wire_reader *reader, struct span span, void *to);

/* ---- Writing ---- */

/* A large value is not copied, but spliced in when the message is emitted. */
struct splice {
    uint64_t position;
    const void *data;
    uint64_t length;
};

/* Start one as `{.arena = {.host = host}}`. */
struct wire_writer {
    struct arena arena;
    oph_error *error; /* the caller's to release */
    char *bytes;
    uint64_t length;
    uint64_t capacity;
    LIST(struct splice) splices;
    uint64_t spliced_length;
};

/* Where a nested message began. */
struct wire_mark {
    uint64_t position;
    int64_t splice_count;
    uint64_t spliced_length;
};

void wire_writer_free(struct wire_writer *writer);

void wire_put_integer(struct wire_writer *writer, int number, int64_t value);
void wire_put_float(struct wire_writer *writer, int number, float value);

/* The data is borrowed until the message has been emitted. */
void wire_put_bytes(struct wire_writer *writer, int number, const void *data, uint64_t length);

/* Fails on text that is not UTF-8, as a field of type `string` must be. */
void wire_put_string(struct wire_writer *writer, int number, const char *text);

struct wire_mark wire_begin(struct wire_writer *writer, int number);
void wire_end(struct wire_writer *writer, struct wire_mark mark);

static inline uint64_t wire_size(const struct wire_writer *writer) {
    return writer->length + writer->spliced_length;
}

/* Hands the whole message to `sink`, part by part. */
void wire_emit(const struct wire_writer *writer,
               void (*sink)(void *context, const void *data, uint64_t length), void *context);

#endif
