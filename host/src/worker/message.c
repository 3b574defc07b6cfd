/* The encoding of messages. */
#include "worker/message.h"

#include <string.h>

#include "tensor/view.h"

enum { WORD = sizeof(int64_t) };
static const int64_t guard = INT64_C(0x5a6f70686f7374a5);

bool message_require(struct message *message, bool condition) {
    if (!condition && !message->status) message->status = OPH_BAD_FILE;
    return !message->status;
}

void *message_allocate(struct message *message, int64_t count, size_t item_size) {
    if (message->status) return NULL;
    void *memory = arena_allocate(message->arena, (size_t)count, item_size);
    if (!memory) message->status = OPH_OUT_OF_MEMORY;
    return memory;
}

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) & ~(unit - 1);
}

/* These two move past `bytes` and their padding, and give where they start, or NULL. */
static char *extend(struct message *message, size_t bytes) {
    if (message->status) return NULL;
    size_t start = message->at;
    if (bytes > INT64_MAX / 2 ||
        !channel_reach(message->channel, start + round_up(bytes, WORD), true)) {
        message->status = OPH_OUT_OF_MEMORY;
        return NULL;
    }
    message->at += round_up(bytes, WORD);
    return message->channel->memory + start;
}

static char *consume(struct message *message, size_t bytes) {
    size_t start = message->at;
    if (!message_require(message, start <= message->end && bytes <= message->end - start))
        return NULL;
    message->at += round_up(bytes, WORD);
    return message->channel->memory + start;
}

/* ---- Numbers and bytes ---- */

void put_number(struct message *message, int64_t number) {
    char *at = extend(message, WORD);
    if (at) memcpy(at, &number, WORD);
}

/* Volatile, so that what is checked is what is used, whatever the other side writes meanwhile. */
int64_t get_number(struct message *message) {
    const volatile int64_t *at = (void *)consume(message, WORD);
    return at ? *at : 0;
}

int64_t get_count(struct message *message) {
    int64_t count = get_number(message);
    bool fits = !message->status && (uint64_t)count <= (message->end - message->at) / WORD;
    return message_require(message, fits) ? count : 0;
}

void put_bytes(struct message *message, const void *data, int64_t length) {
    if (length > 0 && !data) length = -1;
    put_number(message, length);
    char *at = length < 0 ? NULL : extend(message, (size_t)length + 1);
    if (!at) return;
    if (length) memcpy(at, data, (size_t)length);
    at[length] = '\0';
}

const char *get_bytes(struct message *message, int64_t *out_length) {
    *out_length = get_number(message);
    const char *data = *out_length < 0 ? NULL : consume(message, (size_t)*out_length + 1);
    if (message->status) *out_length = 0;
    return data;
}

void put_string(struct message *message, const char *string) {
    put_bytes(message, string, string ? (int64_t)strlen(string) : -1);
}

const char *get_string(struct message *message) {
    int64_t length = 0;
    const char *data = get_bytes(message, &length);
    char *copy = data ? message_allocate(message, length + 1, 1) : NULL;
    return copy ? memcpy(copy, data, (size_t)length) : NULL;
}

/* ---- Tensors ---- */

static size_t padding_before_room(const struct message *message) {
    return round_up(message->at + WORD, DATA_ALIGNMENT) - message->at;
}

size_t put_room(struct message *message, size_t bytes) {
    extend(message, padding_before_room(message));
    size_t offset = message->at;
    char *room = extend(message, bytes + WORD);
    if (!room) return 0;
    memcpy(room - WORD, &guard, WORD);
    memcpy(room + bytes, &guard, WORD);
    return offset;
}

void *get_room(struct message *message, size_t bytes) {
    consume(message, padding_before_room(message));
    return consume(message, bytes + WORD);
}

bool room_is_intact(const struct channel *channel, size_t offset, size_t bytes) {
    return !memcmp(channel->memory + offset - WORD, &guard, WORD) &&
           !memcmp(channel->memory + offset + bytes, &guard, WORD);
}

void put_shape(struct message *message, int32_t rank, const int64_t *dims) {
    put_number(message, rank);
    for (int32_t i = 0; rank <= OPH_MAX_RANK && i < rank; i++) put_number(message, dims[i]);
}

void get_shape(struct message *message, struct shape *out_shape) {
    int32_t rank = out_shape->rank = (int32_t)get_number(message);
    for (int32_t i = 0; rank <= OPH_MAX_RANK && i < rank; i++)
        out_shape->dims[i] = get_number(message);
}

static void put_strings(struct message *message, const oph_string *strings, int64_t count) {
    for (int64_t i = 0; i < count; i++) put_bytes(message, strings[i].data, strings[i].length);
}

static oph_string *get_strings(struct message *message, int64_t count) {
    oph_string *strings = message_allocate(message, count, sizeof *strings);
    for (int64_t i = 0; strings && i < count; i++)
        strings[i].data = get_bytes(message, &strings[i].length);
    return strings;
}

void put_tensor(struct message *message, const oph_tensor *tensor) {
    put_number(message, tensor->dtype);
    put_shape(message, tensor->rank, tensor->shape);
    if (tensor->dtype == OPH_STRING) {
        put_number(message, oph_count(tensor));
        put_strings(message, tensor->data, oph_count(tensor));
        return;
    }
    size_t bytes = (size_t)oph_bytes(tensor);
    size_t offset = put_room(message, bytes);
    if (offset && bytes) memcpy(message->channel->memory + offset, tensor->data, bytes);
}

const oph_tensor *get_tensor(struct message *message) {
    struct {
        oph_tensor tensor;
        struct shape shape;
    } *read = message_allocate(message, 1, sizeof *read);
    if (!read) return NULL;
    oph_dtype dtype = (oph_dtype)get_number(message);
    get_shape(message, &read->shape);
    size_t bytes = 0;
    oph_error *error = shape_bytes(dtype, read->shape.rank, read->shape.dims, &bytes);
    oph_error_release(error);
    if (!message_require(message, !error && dtype != OPH_HANDLE)) return NULL;
    read->tensor = (oph_tensor){.device_type = OPH_DEVICE_CPU,
                                .rank = read->shape.rank,
                                .dtype = dtype,
                                .shape = read->shape.dims};
    if (dtype != OPH_STRING)
        read->tensor.data = get_room(message, bytes);
    else if (message_require(message, get_count(message) == oph_count(&read->tensor)))
        read->tensor.data = get_strings(message, oph_count(&read->tensor));
    return message->status ? NULL : &read->tensor;
}

/* ---- Attributes ---- */

static void put_attribute(struct message *message, const oph_attribute *attribute) {
    put_string(message, attribute->name);
    put_number(message, attribute->kind);
    if (attribute->kind == OPH_ATTRIBUTE_TENSOR) {
        put_tensor(message, attribute->tensor);
    } else if (attribute->kind == OPH_ATTRIBUTE_INT || attribute->kind == OPH_ATTRIBUTE_INTS) {
        put_bytes(message, attribute->ints, attribute->count * (int64_t)sizeof(int64_t));
    } else if (attribute->kind == OPH_ATTRIBUTE_FLOAT || attribute->kind == OPH_ATTRIBUTE_FLOATS) {
        put_bytes(message, attribute->floats, attribute->count * (int64_t)sizeof(float));
    } else {
        put_number(message, attribute->count);
        put_strings(message, attribute->strings, attribute->count);
    }
}

static const oph_attribute *get_attribute(struct message *message) {
    oph_attribute *attribute = message_allocate(message, 1, sizeof *attribute);
    if (!attribute) return NULL;
    attribute->size = sizeof *attribute;
    attribute->name = get_string(message);
    int64_t kind = attribute->kind = get_number(message);
    int64_t bytes = 0;
    if (kind == OPH_ATTRIBUTE_TENSOR) {
        attribute->tensor = get_tensor(message);
        attribute->count = 1;
    } else if (kind == OPH_ATTRIBUTE_INT || kind == OPH_ATTRIBUTE_INTS) {
        attribute->ints = (const void *)get_bytes(message, &bytes);
        attribute->count = bytes / (int64_t)sizeof(int64_t);
    } else if (kind == OPH_ATTRIBUTE_FLOAT || kind == OPH_ATTRIBUTE_FLOATS) {
        attribute->floats = (const void *)get_bytes(message, &bytes);
        attribute->count = bytes / (int64_t)sizeof(float);
    } else {
        attribute->count = get_count(message);
        oph_string *strings = get_strings(message, attribute->count);
        for (int64_t i = 0; strings && i < attribute->count; i++)
            message_require(message, strings[i].data);
        attribute->strings = strings;
    }
    bool is_list =
        kind == OPH_ATTRIBUTE_INTS || kind == OPH_ATTRIBUTE_FLOATS || kind == OPH_ATTRIBUTE_STRINGS;
    message_require(message, attribute->name && attribute_kind_name(kind) &&
                                 kind != OPH_ATTRIBUTE_GRAPH && bytes >= 0 &&
                                 (is_list || attribute->count == 1));
    return attribute;
}

void put_attributes(struct message *message, const oph_attribute *const *attributes,
                    int64_t count) {
    put_number(message, count);
    for (int64_t i = 0; i < count; i++) {
        put_number(message, attributes[i] != NULL);
        if (attributes[i]) put_attribute(message, attributes[i]);
    }
}

const oph_attribute **get_attributes(struct message *message, int64_t *out_count) {
    *out_count = get_count(message);
    if (!*out_count) return NULL;
    const oph_attribute **attributes = message_allocate(message, *out_count, sizeof(void *));
    for (int64_t i = 0; attributes && i < *out_count; i++)
        if (get_number(message)) attributes[i] = get_attribute(message);
    return attributes;
}
