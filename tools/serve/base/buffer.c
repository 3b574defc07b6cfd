/* Bytes that grow, and that count against a request's account. */
#include "buffer.h"

#include <string.h>

#include "blocks.h"

bool buffer_reserve(byte_buffer *buffer, size_t bytes, size_t capacity, problem *why) {
    if (bytes <= buffer->capacity - buffer->length) return true;
    if (capacity < buffer->length + bytes) capacity = buffer->length + bytes;
    size_t more = capacity - buffer->capacity;
    if (!(buffer->may_wait ? account_wait_for : account_take)(buffer->account, more, why))
        return false;
    char *data = block_grow(buffer->data, buffer->capacity, capacity);
    if (!data) {
        account_give(buffer->account, more);
        return problem_set(why, "out of memory");
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool buffer_append(byte_buffer *buffer, const void *data, size_t bytes, size_t capacity,
                   problem *why) {
    if (!buffer_reserve(buffer, bytes, capacity, why)) return false;
    if (bytes) memcpy(buffer->data + buffer->length, data, bytes);
    buffer->length += bytes;
    return true;
}

void buffer_clear(byte_buffer *buffer) {
    block_free(buffer->data, buffer->capacity);
    account_give(buffer->account, buffer->capacity);
    *buffer = (byte_buffer){.account = buffer->account, .may_wait = buffer->may_wait};
}
