/* A run that would pass the session's memory limit fails, and the next one works. */
#include "example.h"

int main(void) {
    oph_host *host = NULL;
    check(oph_host_create(NULL, &host));
    const oph_session_options options = {.size = sizeof options, .memory_limit = 1 << 20};
    oph_session *session = open_text(host, SUM_MODEL, &options);

    int64_t total = 0;
    oph_error *error = run_scalar(session, 1000000, &total);
    puts(oph_code_name(oph_error_code(error)));
    oph_error_release(error);

    check(run_scalar(session, 100, &total));
    printf("%d\n", (int)total);
    oph_session_release(session);
    oph_host_release(host);
    return 0;
}
