/* The embedder's own allocator and logger. */
#include <stdatomic.h>

#include "example.h"

static void *allocate(void *live_bytes, uint64_t bytes, uint64_t alignment) {
    void *memory = aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
    if (memory) *(atomic_ullong *)live_bytes += bytes;
    return memory;
}

static void deallocate(void *live_bytes, void *memory, uint64_t bytes) {
    *(atomic_ullong *)live_bytes -= bytes;
    free(memory);
}

static void log_line(void *user_data, int32_t level, const char *message) {
    (void)user_data;
    if (level >= OPH_LOG_WARNING) printf("ophost: %s\n", message);
}

/* The argument is the plugin built from sdk/examples/counter.c. */
int main(int argc, char **argv) {
    if (argc != 2) return 2;
    atomic_ullong live_bytes = 0;
    const oph_host_options options = {.size = sizeof options,
                                      .allocate = allocate,
                                      .free = deallocate,
                                      .log = log_line,
                                      .user_data = &live_bytes};
    oph_host *host = NULL;
    check(oph_host_create(&options, &host));
    check(oph_host_load_plugin(host, argv[1], NULL));
    oph_session *session =
        open_text(host, "make () => (int64 handle) { handle = counter.Counter() }", NULL);

    oph_host_release(host); /* warns that the session still holds a counter */
    puts(live_bytes ? "some memory is in use" : "no memory is in use");
    oph_session_release(session);
    puts(live_bytes ? "some memory is in use" : "no memory is in use");
    return 0;
}
