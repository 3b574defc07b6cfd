/* The native half of a benchmark, for C and C++: serves cases to the harness.
 *
 * The harness writes a line to standard input, and reads one line of JSON from standard output:
 *     time CASE REPEATS    the seconds that `run` took for that many repeats
 *     result CASE          what `print` wrote, after one repeat */
#ifndef OPHOST_BENCH_DRIVER_H
#define OPHOST_BENCH_DRIVER_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <ophost/host.h>

typedef struct bench_case {
    const char *name;                            /* one word */
    void (*run)(void *context, int64_t repeats); /* may be NULL for a case that only prints */
    void (*print)(void *context);                /* JSON on standard output, with no newline */
    void *context;
} bench_case;

static inline void bench_fail(const char *message) {
    (void)fprintf(stderr, "driver: %s\n", message);
    exit(EXIT_FAILURE);
}

/* Ends the driver if a call to the host failed. */
static inline void bench_check(oph_error *error) {
    if (error) bench_fail(oph_error_message(error));
}

static inline double bench_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Answers requests until standard input ends, and returns the status for main. */
static inline int bench_serve(const bench_case *cases, size_t count) {
    char line[256];
    while (fgets(line, sizeof line, stdin)) {
        const char *verb = strtok(line, " \n");
        const char *name = strtok(NULL, " \n");
        const char *repeats = strtok(NULL, " \n");
        const bench_case *chosen = cases;
        while (chosen < cases + count && !(name && strcmp(chosen->name, name) == 0)) chosen++;
        if (chosen == cases + count) bench_fail("no such case");

        double start = bench_seconds();
        if (chosen->run) chosen->run(chosen->context, repeats ? strtoll(repeats, NULL, 10) : 1);
        double seconds = bench_seconds() - start;
        if (strcmp(verb, "time") == 0)
            printf("%.9f", seconds);
        else
            chosen->print(chosen->context);
        if (putchar('\n') == EOF || fflush(stdout) != 0) return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

#endif
