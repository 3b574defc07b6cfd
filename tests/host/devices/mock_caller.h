/* The mock devices as a framework sees a GPU: streams, memory and graphs of the test's own. */
#ifndef TESTS_MOCK_CALLER_H
#define TESTS_MOCK_CALLER_H

#include "mock_device.h"

/* NULL is a stream too, as CUDA's legacy default one is. */
void *mock_stream_create(void);
void mock_stream_destroy(void *stream);

/* Nothing runs on the stream from now on, until the host or the test waits for it. */
void mock_stream_hold(void *stream);

/* Waits, without counting that, and gives NULL or what went wrong on the stream. */
const char *mock_stream_finish(void *stream);

/* Memory that faults if the host touches it. `mock_memory_peek` gives its bytes as they are now. */
void *mock_memory_create(int64_t device, uint64_t bytes);
void mock_memory_destroy(void *memory);
void *mock_memory_peek(void *memory);

/* Between these two, work is recorded instead of run. The graph is NULL if something was done that
 * breaks a CUDA capture: a wait, an event or a copy of host memory on that stream. */
void mock_capture_begin(void *stream);
void *mock_capture_end(void *stream);
void mock_graph_replay(void *graph, void *stream);
void mock_graph_destroy(void *graph);

#endif
