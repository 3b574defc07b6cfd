/* Bytes that grow, and that count against a request's account. */
#ifndef OPHOST_SERVE_BUFFER_H
#define OPHOST_SERVE_BUFFER_H

#include "budget.h"

/* It starts as zero but for the first two. */
typedef struct byte_buffer {
    budget_account *account;
    bool may_wait; /* for room in the budget */
    char *data;
    size_t length;
    size_t capacity;
} byte_buffer;

/* Both make room for `bytes` more. If the buffer must grow, it does to at least `capacity`. */
bool buffer_reserve(byte_buffer *buffer, size_t bytes, size_t capacity, problem *why);
bool buffer_append(byte_buffer *buffer, const void *data, size_t bytes, size_t capacity,
                   problem *why);

/* The next capacity for a buffer whose final length is not known. */
static inline size_t buffer_next_capacity(const byte_buffer *buffer) {
    return buffer->capacity + buffer->capacity / 2;
}

/* Frees the bytes. The buffer can be used again. */
void buffer_clear(byte_buffer *buffer);

#endif
