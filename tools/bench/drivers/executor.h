/* The data that both sides of the executor's benchmark run on. */
#ifndef OPHOST_BENCH_EXECUTOR_H
#define OPHOST_BENCH_EXECUTOR_H

#include "driver.h"

enum { MAX_ROWS = 1000 };

typedef struct buffers {
    int64_t shape[2];
    float input[MAX_ROWS];
    float output[MAX_ROWS];
} buffers;

static inline buffers make_buffers(const char *rows) {
    buffers data = {.shape = {strtoll(rows, NULL, 10), 1}};
    if (data.shape[0] < 1 || data.shape[0] > MAX_ROWS) bench_fail("ROWS is out of range");
    for (int i = 0; i < MAX_ROWS; i++) data.input[i] = (float)i + 3;
    return data;
}

static inline void print_output(void *context) {
    const buffers *data = context;
    for (int64_t i = 0; i < data->shape[0]; i++) printf("%c%.9e", i ? ',' : '[', data->output[i]);
    putchar(']');
}

#endif
