/* The host of the fuzz targets. */
#include "capped_host.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

enum { MEMORY_CAP = 64 << 20 };

static uint64_t live_bytes;

static void *allocate(void *user_data, uint64_t bytes, uint64_t alignment) {
    (void)user_data;
    void *memory = bytes <= MEMORY_CAP - live_bytes ? memalign(alignment, bytes) : NULL;
    if (memory) live_bytes += bytes;
    return memory;
}

static void deallocate(void *user_data, void *memory, uint64_t bytes) {
    (void)user_data;
    live_bytes -= bytes;
    free(memory);
}

_Noreturn void report(const char *finding, const char *detail) {
    (void)fprintf(stderr, "%s%s\n", finding, detail);
    abort();
}

oph_host *capped_host_create(void) {
    const oph_host_options options = {
        .size = sizeof options,
        .flags = OPH_HOST_NO_SEARCH,
        .threads = 1,
        .allocate = allocate,
        .free = deallocate,
    };
    oph_host *host = NULL;
    if (!succeeded(oph_host_create(&options, &host))) report("no host", "");
    return host;
}

void capped_host_release(oph_host *host) {
    oph_host_release(host);
    if (live_bytes) report("memory of the host has leaked", "");
}

int succeeded(oph_error *error) {
    if (!error) return 1;
    if (!*oph_error_message(error)) report("an error has no message", "");
    oph_error_release(error);
    return 0;
}
