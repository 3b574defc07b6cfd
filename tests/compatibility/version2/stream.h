/* A stream that program.c makes for the device of device.c. */
#ifndef OPHOST_TESTS_STREAM_H
#define OPHOST_TESTS_STREAM_H

#include <stdint.h>

typedef struct heap_stream {
    int64_t device_index; /* all that the device's own streams have */
    uint64_t capture;
    void (*ended)(void *context);
    void *context;
} heap_stream;

#endif
