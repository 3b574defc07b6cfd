/* A plugin that crashes in a worker fails one run, and the next one works. Usage: isolated PLUGIN
 */
#include "example.h"

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    oph_host *host = NULL;
    check(oph_host_create(NULL, &host));
    const oph_worker_options options = {.size = sizeof options, .memory_limit = 256 << 20};
    check(oph_host_load_isolated(host, argv[1], &options, NULL));
    oph_session *session = open_text(host, "m (int64 x) => (y) { y = risky.LookUp(x) }", NULL);

    for (int i = 0; i < 3; i++) {
        int64_t y = 0;
        oph_error *error = run_scalar(session, i != 1, &y);
        if (error)
            puts(oph_error_message(error));
        else
            printf("%d\n", (int)y);
        oph_error_release(error);
    }
    oph_session_release(session);
    oph_host_release(host);
    return 0;
}
