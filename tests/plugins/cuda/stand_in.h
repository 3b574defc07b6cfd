/* A stand-in for the CUDA runtime and cuBLAS. It does no work: it writes down what it was asked,
 * and can fail any one call. */
#ifndef TESTS_CUDA_STAND_IN_H
#define TESTS_CUDA_STAND_IN_H

#include <stdbool.h>

struct stand_in {
    int device; /* the current one, or -1 */
    /* Each call that acts on a device, as "name@device details; ". */
    char calls[1024];
    int call_count;   /* of all calls */
    int failing_call; /* counted from 1; it fails for lack of memory */
    int live_handles;
    bool source_is_pinned, reads_pageable;
    int old_device; /* one that is sm_70, unless this is zero; the others are sm_75 */
    bool is_event_pending;
    /* The stream "captured" is in a capture, which a call on it, or an unsafe one, breaks. */
    bool is_relaxed, is_capture_broken;
    void (*end_graph)(void *context); /* of the user object that the graph has */
    void *graph_context;
};

extern struct stand_in stand_in;

#endif
