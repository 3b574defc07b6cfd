/* Vectors in the memory of the mock devices, and counts of what the host did with them. */
#ifndef TESTS_VECTORS_H
#define TESTS_VECTORS_H

#include <ophost/testing.h>

#include "mock_caller.h"

enum { MOST_VECTORS = 32 };

static struct {
    oph_tensor view;
    int64_t length;
} vectors[MOST_VECTORS];
static int vector_count;

/* `length` floats on a device, each `value`, until free_vectors. */
static inline oph_tensor *vector_on(int32_t device, int64_t length, float value) {
    assert_true(vector_count < MOST_VECTORS);
    void *memory = mock_memory_create(device, (uint64_t)length * sizeof value);
    float *elements = mock_memory_peek(memory);
    for (int64_t i = 0; i < length; i++) elements[i] = value;
    vectors[vector_count].length = length;
    vectors[vector_count].view = (oph_tensor){
        memory, MOCK_TYPE, device, 1, OPH_FLOAT32, &vectors[vector_count].length, NULL, 0};
    return &vectors[vector_count++].view;
}

static inline oph_tensor *vector(int64_t length, float value) {
    return vector_on(0, length, value);
}

static inline void free_vectors(void) {
    while (vector_count) mock_memory_destroy(vectors[--vector_count].view.data);
}

static inline float last_of(const oph_tensor *view) {
    return ((const float *)mock_memory_peek(view->data))[oph_count(view) - 1];
}

#define assert_holds(view, value) assert_float_equal(last_of(view), value, 1e-6)
#define assert_finishes(stream) assert_null(mock_stream_finish(stream))

static struct mock_counts before;
#define SINCE_BEFORE(field) (mock_counts().field - before.field)
#define assert_no_copy_or_wait()                                                                   \
    assert_int_equal(SINCE_BEFORE(uploads) + SINCE_BEFORE(downloads) +                             \
                         SINCE_BEFORE(device_copies) + SINCE_BEFORE(waits),                        \
                     0)

#endif
